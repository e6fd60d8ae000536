"""A researcher's own rule: a function of the prices that returns entries and exits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantsel.errors import DataError, PluginError
from quantsel.options import checked
from quantsel.panel import Panel, row_name
from quantsel.trading.market import STUCK_DAYS, carried, over_holidays
from quantsel.trading.strategies import Positive, Strategy, parameters_of
from quantsel.trading.terms import Terms

SIGNALS = ("entries", "exits", "short_entries", "short_exits")
# The filter's parameters, which every rule has beside its own.
FILTER = {"min_score": 0.0, "full_at": None}
FILTER_GRID = {"min_score": [-0.1, -0.05, 0.0, 0.05, 0.1, 0.2]}


@dataclass(frozen=True)
class Rule(Strategy):
    """A strategy whose trades come from signals. A forecast at entry only skips or sizes them.

    A trade is taken if its forecast is above `min_score`. With `full_at`, its size grows with the
    forecast, and is whole at that much above `min_score`.
    """

    wide: bool = False

    def __call__(self, bars: Any, **parameters: Any) -> Any:  # type: ignore[override]
        """The function's own result."""
        return self.function(bars, **without_filter(self.defaults | parameters))

    def check(self, name: str, value: Any) -> Any:
        if name in FILTER:
            return checked(value, Positive | None if name == "full_at" else float, name)
        return super().check(name, value)

    def is_upstream(self, name: str) -> bool:
        """Its own parameters and its stops decide the trades, and so the labels."""
        return name not in FILTER

    def terms_for(self, terms: Terms, parameters: Mapping[str, Any]) -> Terms:
        """Its weights already keep to the schedule and holding times, so only stops remain."""
        done = {"rebalance": "never", "band": 0.0, "min_hold": 0, "max_hold": None, "cooldown": 0}
        return super().terms_for(terms, parameters).model_copy(update=done)


def rule(
    function: Callable[..., Any] | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    wide: bool = False,
) -> Any:
    """Make a rule of `function(bars, *, parameter=default, ...)`.

    It returns `entries, exits`, or `entries, exits, short_entries, short_exits`. Each is True on
    the bar at whose close it is decided, or is None.

    Parameters
    ----------
    grid
        The values that a search tries unless it is given others: of each parameter, and of stops
        such as "backtest.stop_loss".
    wide
        By default `bars` is one symbol's DataFrame. If set, it is a dict of time x symbol tables,
        as vectorbt's indicators take them, which is much faster on many symbols.

    Returns
    -------
    Rule

    Examples
    --------
    >>> @rule(grid={"days": [3, 5]})
    ... def dip(bars, *, days=3):
    ...     close = bars["close"]
    ...     return close <= close.rolling(days).min(), close >= close.rolling(days).max()
    >>> list(dip.grid)
    ['days', 'min_score']
    """
    if function is None:
        return lambda function: rule(function, grid=grid, wide=wide)
    name, defaults = parameters_of(function, "rule", ["bars"], grid or {}, FILTER)
    for taken in defaults.keys() & FILTER.keys():
        raise PluginError(f"rule {name!r}: {taken} is the filter's parameter; use another name")
    tried = {**(grid or {}), **{k: v for k, v in FILTER_GRID.items() if k not in (grid or {})}}
    return Rule(function, name, defaults | FILTER, tried, "score", wide)


def without_filter(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name not in FILTER}


def resolve_signals(signals: Mapping[str, np.ndarray], panel: Panel) -> np.ndarray:
    """One time x symbol array from those of `SIGNALS`: 1 or -1 to enter, 0 to exit, else NaN.

    As in vectorbt, signals that contradict each other on a bar are all ignored.
    """
    flags = dict.fromkeys(SIGNALS, np.zeros(panel.shape, bool))
    for name, values in signals.items():
        # vectorbt would take NaN and -1 for True, which is seldom what was meant.
        if (odd := (np.abs(values) > 0) & (values != 1)).any():
            row, column = np.argwhere(odd)[0]
            place = f"{values[row, column]:g} on {row_name(panel.times[row])}"
            raise DataError(f"{name} must be True or False, but one is {place}")
        flags[name] = (values == 1) & panel.has_bar
    buy, sell, short, cover = flags.values()
    buy, sell, short, cover = buy & ~sell, sell & ~buy, short & ~cover, cover & ~short
    entered = np.where(buy == short, np.nan, buy * 2.0 - 1)
    if short.any():  # an exit only ends a trade of its own side
        sell = np.where(carried(entered) > 0, sell, cover)
    return np.where(sell & (buy == short), 0.0, entered)


def equal_share(panel: Panel) -> np.ndarray:
    """One over the number of members at each time, those on a holiday included."""
    members = over_holidays(panel, panel.member, STUCK_DAYS) == 1
    return 1 / np.maximum(members.sum(axis=1, keepdims=True), 1)
