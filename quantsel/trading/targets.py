"""Apply a strategy: lay out what it may see, check what it returns, and audit it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import PluginError
from quantsel.lookahead import refuse_leaks
from quantsel.panel import Panel, times_of
from quantsel.plugins import blame
from quantsel.trading.market import carried, lay_out, period_of, refuse_leverage
from quantsel.trading.strategies import Prices, Strategy

MODEL_PREFIX = "model."
STALE_AFTER = pd.Timedelta(days=10)  # outlasts the longest regular market holidays


def target_weights(
    strategy: Strategy,
    forecasts: pd.Series,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None = None,
) -> pd.Series:
    """The strategy's target weight on every bar in the period of `forecasts`.

    A bar with no forecast has weight 0. `prices` may start earlier, to let a rule's own indicators
    warm up. Parameters that are left out take their defaults, and those of the model are ignored.
    """
    return Allocator(strategy.with_params(_own(parameters or {})), forecasts, prices).series({})


def audit_strategy(
    strategy: Strategy,
    forecasts: pd.Series,
    prices: pd.DataFrame | Panel,
    parameters: Mapping[str, Any] | None = None,
    *,
    cuts: int = 16,
) -> None:
    """Raise LookAheadError if a weight depends on later prices, forecasts or listings."""
    panel = Panel.of(prices, "strategies")

    def weights_on(recent: pd.DataFrame) -> pd.Series:
        past = panel.between(last=times_of(recent.index)[-1])
        listed = past.select(past.symbols[past.has_bar.any(axis=0)])
        known = forecasts.reindex(recent.index)
        return target_weights(strategy, known, listed, parameters).rename("")

    traded = period_of(panel, forecasts.index).frame.dropna(subset="close")
    refuse_leaks(weights_on, traded, f"strategy {strategy.name!r}", cuts=cuts)


class Allocator:
    """A strategy with what it is shown, laid out once for any number of parameter sets.

    A symbol's prices and forecast carry over its holidays, so that rolling windows stay whole and
    its place in the portfolio is not given away. Nothing after the last forecast is included.
    """

    def __init__(
        self, strategy: Strategy, forecasts: pd.Series, prices: pd.DataFrame | Panel
    ) -> None:
        history = Panel.of(prices, "strategies")
        self.strategy, self.period = strategy, period_of(history, forecasts.index)
        # Built-ins read no prices, so a long past would only slow every window down.
        shown = self.period if strategy.builtin else history.between(last=self.period.times[-1])
        self._shown, self._first = shown, len(shown.times) - len(self.period.times)

        rows = np.maximum.accumulate(shown.has_bar * np.arange(len(shown.times))[:, None])
        stamps = shown.times.tz_localize(None).to_numpy()
        fresh = stamps[:, None] - stamps[rows] <= STALE_AFTER.to_timedelta64()
        latest = np.take_along_axis(lay_out(shown, forecasts, "forecasts"), rows, axis=0)
        self._forecasts = shown.table(np.where(fresh, latest, np.nan))
        self._unforecast = ~fresh | np.isnan(latest)

    def weights(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """Time x symbol targets over the period: 0 with no forecast, NaN with no bar."""
        own, what = _own(parameters), f"strategy {self.strategy.name!r}"
        # Copies are lazy, and keep a rule that edits its inputs from spoiling the next call.
        prices = {name: table.copy(deep=False) for name, table in self._prices.items()}
        with blame(f"{what} with {own}" if own else what):
            result = self.strategy(self._forecasts.copy(deep=False), prices, **own)
        weights = _as_array(result, self._forecasts, what)
        weights = carried(np.where(self._unforecast, 0.0, weights)[self._first :])
        refuse_leverage(weights, self.period.times, f"the weights of {what}")
        return np.where(self.period.has_bar, weights, np.nan)

    def series(self, parameters: Mapping[str, Any]) -> pd.Series:
        """The same targets on the rows of the prices."""
        return self.period.long(self.weights(parameters), "weight")

    @cached_property
    def _prices(self) -> Prices:
        panel, fields = self._shown, () if self.strategy.builtin else self._shown.frame.items()
        return {name: panel.table(panel.wide(values)).ffill() for name, values in fields}


def _own(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in parameters.items() if not key.startswith(MODEL_PREFIX)}


def _as_array(result: Any, like: pd.DataFrame, what: str) -> np.ndarray:
    """Check what a strategy returned against the forecasts that it was given."""
    if isinstance(result, pd.Series):
        result = result.unstack() if result.index.nlevels > 1 else result.to_frame()
    shape = getattr(result, "shape", None)
    if shape == (len(like),) and like.shape[1] == 1:
        result, shape = result[:, None], like.shape
    if shape != like.shape:
        got = f"shape {shape}" if shape else type(result).__name__
        raise PluginError(
            f"{what} returned {got}, but weights must have the forecasts' shape {like.shape}: "
            "a row for each bar and a column for each symbol"
        )
    if isinstance(result, pd.DataFrame):
        if not result.index.equals(like.index):
            raise PluginError(f"{what} returned weights on other times than its forecasts")
        if like.shape[1] > 1 and not result.columns.equals(like.columns):
            if set(result.columns) != set(like.columns):
                raise PluginError(f"{what} returned columns that are not the symbols")
            result = result[like.columns]
    try:
        return np.asarray(result, float)
    except (TypeError, ValueError) as error:
        raise PluginError(f"{what} returned weights that are not numbers: {error}") from None
