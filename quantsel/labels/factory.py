"""Build a label of a named kind, or from the user's function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError, LookAheadError, PluginError, unknown
from quantsel.labels import outcomes
from quantsel.labels.kinds import KINDS, Kind, label_kind
from quantsel.labels.outcomes import Holding
from quantsel.lookahead import find_leaks
from quantsel.panel import Panel, require_positive, row_name
from quantsel.plugins import blame, load_plugin

_ENTRIES = ("next_open", "close")


@dataclass(frozen=True)
class Labels:
    """A target for each row (NaN if unknown), and the last bar on which it depends (else NaT)."""

    values: pd.Series
    end_time: pd.Series
    kind: Kind
    horizon: int

    @property
    def has_classes(self) -> bool:
        """A user's label holds classes if its values are a few whole numbers."""
        if self.kind.classes is not None:
            return self.kind.classes
        distinct = self.values.dropna().unique()
        return len(distinct) <= 10 and bool((distinct % 1 == 0).all())

    @property
    def task(self) -> Literal["classification", "regression"]:
        """How to screen for what a score forecasts, which is the label's mean.

        Three classes are screened as numbers. Otherwise a feature would be confirmed for telling
        when a triple barrier times out, which says nothing of direction.
        """
        two = self.has_classes and self.values.nunique() <= 2
        return "classification" if two else "regression"


def make_labels(
    prices: pd.DataFrame | Panel,
    kind: str | Callable[..., Any] = "direction",
    horizon: int = 5,
    **options: Any,
) -> pd.Series:
    """The values of `build_labels`, which describes the options, without their end times.

    Returns
    -------
    pandas.Series
        On the rows of `prices`; NaN where the outcome is not yet known.

    Examples
    --------
    >>> bars = pd.DataFrame({"close": [1.0, 2, 3, 2]}, pd.bdate_range("2020-01-06", periods=4))
    >>> make_labels(bars, "direction", horizon=1).tolist()
    [1.0, 0.0, nan, nan]
    """
    return build_labels(prices, kind, horizon=horizon, **options).values


def build_labels(
    prices: pd.DataFrame | Panel,
    kind: str | Callable[..., Any] = "direction",
    *,
    horizon: int = 5,
    entry: Literal["next_open", "close"] = "next_open",
    barrier: float = 1.0,
    volatility_window: int = 20,
    benchmark: str | Path | pd.DataFrame | None = None,
    skip_ties: bool = False,
) -> Labels:
    """Say for each row what followed it, from the first price at which it could be traded.

    Parameters
    ----------
    prices
        One symbol's bars or a panel.
    kind
        What to predict: direction, return, volatility, triple_barrier, excess_return, or your own
        function, as "file.py:name" or an entry point.
    horizon
        How many bars the position is held.
    entry
        Where the label starts: at the next bar's open (its close if it has no open), as a trade
        would, or at the row's own close, which no trade can get.
    barrier
        For triple_barrier, each barrier's distance in standard deviations of the horizon's return.
    volatility_window
        For triple_barrier, how many past bars measure that standard deviation.
    benchmark
        For excess_return, a symbol of the panel or a price file. Without it, the panel's mean.
    skip_ties
        For direction, give an unchanged price no label, as a run does. Otherwise it counts as 0.

    Returns
    -------
    Labels
        Their `values`, and the `end_time` at which each becomes known.

    Examples
    --------
    >>> bars = pd.DataFrame({"close": [1.0, 2, 3, 2]}, pd.bdate_range("2020-01-06", periods=4))
    >>> labels = build_labels(bars, "return", horizon=1)
    >>> float(labels.values.iloc[0]), labels.end_time.iloc[0].day
    (0.5, 8)
    """
    panel = Panel.of(prices, "labels")
    for name, bars, least in (("horizon", horizon, 1), ("volatility_window", volatility_window, 2)):
        if not isinstance(bars, Integral) or bars < least:
            raise ConfigError(f"{name} must be a whole number, {least} or more, not {bars!r}")
    if not (isinstance(barrier, Real) and 0 < barrier < np.inf):
        raise ConfigError(f"barrier must be a positive number, not {barrier!r}")
    if entry not in _ENTRIES:
        raise ConfigError(unknown("entry", entry, _ENTRIES))
    if benchmark is not None and kind != "excess_return":
        raise ConfigError(f"a benchmark is used only by excess_return labels, not by {kind!r}")
    if kind not in KINDS:
        function = kind if callable(kind) else load_plugin(kind, "label", builtins=KINDS)
        return _user_labels(function, panel, horizon)

    require_positive(panel.frame, f"{kind} labels")
    holding = Holding(panel, int(horizon), entry == "next_open")
    ends = holding.closes
    match kind:
        case "direction":
            values = np.heaviside(outcomes.forward_return(holding), np.nan if skip_ties else 0)
        case "return":
            values = outcomes.forward_return(holding)
        case "volatility":
            values = outcomes.forward_volatility(holding)
        case "triple_barrier":
            values, ends = outcomes.triple_barrier(holding, barrier, volatility_window)
        case _:
            values = outcomes.forward_return(holding) - _market_return(holding, benchmark)
    end_times = panel.times[panel.cells[0][ends]].where(ends >= 0)
    return _labels(panel, values, end_times, label_kind(kind), horizon)


def _labels(panel: Panel, values: np.ndarray, ends: pd.Index, kind: Kind, horizon: int) -> Labels:
    known = np.isfinite(values) & ends.notna() & (panel.member & ~panel.halted)[panel.cells]
    return Labels(
        pd.Series(np.where(known, values, np.nan), index=panel.index, name=kind.name),
        pd.Series(ends.where(known), index=panel.index, name="end_time"),
        kind,
        horizon,
    )


def _market_return(holding: Holding, benchmark: str | Path | pd.DataFrame | None) -> np.ndarray:
    symbols = list(holding.panel.symbols) if holding.panel.shape[1] > 1 else []
    if benchmark is None:
        if not symbols:
            raise ConfigError("excess_return needs a benchmark, or a panel of several symbols")
        return outcomes.cross_section_return(holding)
    if isinstance(benchmark, str) and benchmark in symbols:
        return outcomes.benchmark_return(holding, holding.panel.select([benchmark]))
    if isinstance(benchmark, str | Path) and not Path(benchmark).exists():
        choices = [*symbols, "the path of a price file"]
        raise ConfigError(unknown("benchmark", str(benchmark), choices))
    from quantsel.data import load_prices

    bars = Panel.of(load_prices(benchmark))
    if bars.shape[1] > 1:
        raise DataError("the benchmark must be a single symbol's prices")
    require_positive(bars.frame, "benchmark returns")
    return outcomes.benchmark_return(holding, bars)


def _user_labels(function: Callable[..., Any], panel: Panel, horizon: int) -> Labels:
    kind = label_kind(function)
    what = f"label {kind.name!r}"

    def one_symbol(bars: pd.DataFrame) -> pd.DataFrame:
        with blame(what):
            wants_horizon = "horizon" in inspect.signature(function).parameters
            result = function(
                bars.copy(deep=False), **({"horizon": horizon} if wants_horizon else {})
            )
        latest = bars.index.to_series().shift(-horizon - 1)
        values, ends = (
            result if isinstance(result, tuple) and len(result) == 2 else (result, latest)
        )
        if isinstance(values, np.ndarray) and values.shape == (len(bars),):  # as np.where gives
            values = pd.Series(values, bars.index)
        for part in (values, ends):
            if not isinstance(part, pd.Series) or not (
                part.index.is_unique and part.index.isin(bars.index).all()
            ):
                raise PluginError(
                    f"{what} must return a Series on the prices' index, or two: (values, end_time)"
                )
        try:
            table = pd.DataFrame({"value": values.astype(float), "end": ends}).reindex(bars.index)
            early = table["end"] < bars.index
        except (TypeError, ValueError):
            raise PluginError(f"{what} must return numbers, and times as end times") from None
        if early.any():
            raise PluginError(f"{what} ends before it starts on {row_name(early.idxmax())}")
        return table

    def all_symbols(prices: pd.DataFrame | Panel) -> pd.DataFrame:
        part = Panel.of(prices)
        table = pd.concat([one_symbol(bars) for _, bars in part.each_symbol()])
        # The table goes symbol by symbol, and is put back in the order of the prices.
        return table.iloc[np.argsort(part.cells[1], kind="stable").argsort()].set_axis(part.index)

    table = all_symbols(panel)
    # Purging trusts the end times, so hold the function to them.
    leaks = find_leaks(lambda p: all_symbols(p)["value"], panel.frame, known_at=table["end"])
    if leaks:
        raise LookAheadError(
            f"{what} reaches past its end time: {leaks[0].reason}; "
            "raise the horizon, or return (values, end_time)"
        )
    return _labels(panel, table["value"].to_numpy(), pd.Index(table["end"]), kind, horizon)
