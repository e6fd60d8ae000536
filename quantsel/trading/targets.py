"""Apply a strategy: lay out what it may see, check what it returns, and audit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantsel.errors import DataError, PluginError
from quantsel.lookahead import refuse_leaks
from quantsel.panel import is_panel, row_name, times_of
from quantsel.plugins import blame
from quantsel.trading.market import between, carried, refuse_leverage, span, widen
from quantsel.trading.strategies import Prices, Strategy

MODEL_PREFIX = "model."
STALE_AFTER = pd.Timedelta(days=10)  # outlasts the longest regular market holidays


def target_weights(
    strategy: Strategy,
    forecasts: pd.Series,
    prices: pd.DataFrame,
    parameters: Mapping[str, Any] | None = None,
) -> pd.Series:
    """The strategy's target weight on each row of `forecasts`.

    `prices` may start earlier, to let a rule's own indicators warm up. Parameters that are left
    out take their defaults, and those of the model are ignored.
    """
    inputs = Inputs.of(strategy.with_params(_own(parameters or {})), forecasts, prices)
    return inputs.on_rows({}, forecasts.index)


def audit_strategy(
    strategy: Strategy,
    forecasts: pd.Series,
    prices: pd.DataFrame,
    parameters: Mapping[str, Any] | None = None,
    *,
    cuts: int = 16,
) -> None:
    """Raise LookAheadError if a weight depends on later prices, forecasts or listings."""
    inputs = Inputs.of(strategy.with_params(_own(parameters or {})), forecasts, prices)

    def weights_on(recent: pd.DataFrame) -> pd.Series:
        return inputs.until(times_of(recent.index)[-1]).on_rows({}, recent.index).rename("")

    traded = span(prices, forecasts.index).dropna(subset="close")
    refuse_leaks(weights_on, traded, f"strategy {strategy.name!r}", cuts=cuts)


@dataclass(frozen=True, eq=False)
class Inputs:
    """A strategy with what it is shown, laid out once for any number of parameter sets.

    A symbol's prices and forecast carry over its holidays, so that rolling windows stay whole and
    its place in the portfolio is not given away. Nothing after the last forecast is included.
    """

    strategy: Strategy
    forecasts: pd.DataFrame
    prices: Prices
    has_bar: np.ndarray
    first: int  # the row of the first forecast

    @classmethod
    def of(cls, strategy: Strategy, forecasts: pd.Series, prices: pd.DataFrame) -> "Inputs":
        """Lay out forecasts and prices that have a row for each bar of each symbol."""
        if not isinstance(forecasts, pd.Series) or not forecasts.index.is_unique:
            raise DataError("forecasts must be a Series with one value for a row of the prices")
        period = span(prices, forecasts.index)
        if (absent := period.index.get_indexer(forecasts.index) < 0).any():
            row = row_name(forecasts.index[absent][0])
            raise DataError(f"there is a forecast for {row}, but no price")
        times = times_of(period.index)
        # Built-ins read no prices, so a long past would only slow every window down.
        shown = {"close": period["close"]} if strategy.builtin else between(prices, None, times[-1])
        tables = {name: widen(values) for name, values in shown.items()}
        close = tables["close"]
        has_bar = close.notna().to_numpy()

        given = widen(forecasts).reindex_like(close).to_numpy(float)
        rows = np.maximum.accumulate(has_bar * np.arange(len(close))[:, None])
        stamps = close.index.tz_localize(None).to_numpy()
        fresh = stamps[:, None] - stamps[rows] <= STALE_AFTER.to_timedelta64()
        latest = np.where(fresh, np.take_along_axis(given, rows, axis=0), np.nan)
        return cls(
            strategy,
            pd.DataFrame(latest, close.index, close.columns),
            {name: table.ffill() for name, table in tables.items()},
            has_bar,
            close.index.get_loc(times[0]),
        )

    def until(self, time: pd.Timestamp) -> "Inputs":
        """These inputs as they stood at `time`, without the symbols that listed later."""
        rows = slice(self.forecasts.index.get_loc(time) + 1)
        listed = self.has_bar[rows].any(axis=0)
        past = rows if listed.all() else (rows, listed)
        prices = {name: table.iloc[past] for name, table in self.prices.items()}
        forecasts = self.forecasts.iloc[past]
        return Inputs(self.strategy, forecasts, prices, self.has_bar[past], self.first)

    def weights(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """Time x symbol targets from the first forecast: 0 with no forecast, NaN with no bar."""
        own, what = _own(parameters), f"strategy {self.strategy.name!r}"
        # Copies are lazy, and keep a rule that edits its inputs from spoiling the next call.
        prices = {name: table.copy(deep=False) for name, table in self.prices.items()}
        with blame(f"{what} with {own}" if own else what):
            result = self.strategy(self.forecasts.copy(deep=False), prices, **own)
        weights = _as_array(result, self.forecasts, what)
        weights = carried(np.where(self._unforecast, 0.0, weights)[self.first :])
        refuse_leverage(weights, self._times, f"the weights of {what}")
        return np.where(self.has_bar[self.first :], weights, np.nan)

    def on_rows(self, parameters: Mapping[str, Any], rows: pd.Index) -> pd.Series:
        """The same targets as a Series on `rows`."""
        bars, columns = self._times.get_indexer(times_of(rows)), self.forecasts.columns
        symbols = columns.get_indexer(rows.get_level_values(1)) if is_panel(rows) else 0
        return pd.Series(self.weights(parameters)[bars, symbols], rows, name="weight")

    @cached_property
    def _unforecast(self) -> np.ndarray:
        return np.isnan(self.forecasts.to_numpy())

    @cached_property
    def _times(self) -> pd.Index:
        return self.forecasts.index[self.first :]


def _own(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in parameters.items() if not key.startswith(MODEL_PREFIX)}


def _as_array(result: Any, like: pd.DataFrame, what: str) -> np.ndarray:
    """Check what a strategy returned against the forecasts that it was given."""
    if isinstance(result, pd.Series):
        result = widen(result)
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
