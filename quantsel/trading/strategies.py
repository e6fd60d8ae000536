"""The strategy interface: forecasts and prices in, target weights out."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError, PluginError, unknown
from quantsel.lookahead import refuse_leaks
from quantsel.panel import is_panel, row_name, times_of
from quantsel.plugins import blame
from quantsel.trading.checks import checked
from quantsel.trading.market import Market, between, carried, refuse_leverage, widen

MODEL_PREFIX = "model."
STALE_AFTER = pd.Timedelta(days=10)  # outlasts the longest regular market holidays

Needs = Literal["score", "volatility", "any"]


@dataclass(frozen=True)
class Strategy:
    """A rule with its parameters' defaults, and the grid that a search tries by default."""

    function: Callable[..., Any]
    name: str
    defaults: dict[str, Any]
    grid: dict[str, Any]
    needs: Needs = "any"

    def __call__(self, forecasts: pd.DataFrame, prices: pd.DataFrame, **parameters: Any) -> Any:
        """Apply the rule to time x symbol tables, as one strategy does to build on another."""
        return self.function(forecasts, prices, **self.defaults | parameters)

    @property
    def builtin(self) -> bool:
        return getattr(self.function, "__module__", None) == "quantsel.trading.builtin"

    def check(self, name: str, value: Any) -> Any:
        """Return a parameter's value if the strategy takes it."""
        if name not in self.defaults:
            if not self.defaults:
                raise ConfigError(f"strategy {self.name!r} takes no parameters, so not {name!r}")
            raise ConfigError(unknown(f"{self.name} parameter", name, self.defaults))
        if not self.builtin:
            return value
        return checked(value, self.function.__annotations__[name], f"{self.name} parameter {name}")

    def with_params(self, params: Mapping[str, Any]) -> "Strategy":
        """Fix some parameters, which takes them out of the default grid."""
        fixed = {name: self.check(name, value) for name, value in params.items()}
        grid = {name: values for name, values in self.grid.items() if name not in fixed}
        return replace(self, defaults=self.defaults | fixed, grid=grid)


def strategy(
    function: Callable[..., Any] | None = None,
    *,
    grid: Mapping[str, Any] | None = None,
    needs: Needs = "any",
) -> Any:
    """Make a strategy of `function(forecasts, prices, *, parameter=default, ...)`.

    `forecasts` and `prices["close"]` (or any other price column) are time x symbol tables. The
    function returns one of the same shape, with each symbol's target share of equity.

    Parameters
    ----------
    grid
        The values of each parameter that a search tries unless it is given others.
    needs
        The forecast that the rule understands: "score" (positive means up), "volatility" or "any".
    """
    if function is None:
        return lambda function: strategy(function, grid=grid, needs=needs)
    name = getattr(function, "__name__", type(function).__name__)
    try:
        signature = inspect.signature(function)
        signature.bind("forecasts", "prices")
    except (TypeError, ValueError):
        raise PluginError(
            f"strategy {name!r} must be a function of (forecasts, prices) whose other "
            "parameters all have defaults"
        ) from None
    parameters = list(signature.parameters.values())[2:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    for key in (grid or {}).keys() - defaults.keys():
        raise PluginError(f"strategy {name!r}: {unknown('grid parameter', key, defaults)}")
    return Strategy(function, name, defaults, dict(grid or {}), checked(needs, Needs, "needs"))


class Inputs:
    """A strategy with what it is shown, laid out once for any number of parameter sets.

    A symbol's prices and forecast carry over its holidays, so that rolling windows stay whole and
    its place in the portfolio is not given away. Nothing after the last forecast is included.
    """

    def __init__(self, strategy: Strategy, forecasts: pd.Series, prices: pd.DataFrame) -> None:
        if not isinstance(forecasts, pd.Series) or forecasts.empty:
            raise DataError("forecasts must be a Series on rows of the prices, with at least one")
        self.strategy, self.market = strategy, Market.spanning(prices, forecasts.index)
        start, end = self.market.times[[0, -1]]
        # Built-ins read no prices, so a long past would only slow every window down.
        prices = between(prices, start if strategy.builtin else None, end)
        if not forecasts.index.is_unique:
            raise DataError("forecasts must have one row for each bar of each symbol")
        if (absent := prices.index.get_indexer(forecasts.index) < 0).any():
            row = row_name(forecasts.index[absent][0])
            raise DataError(f"there is a forecast for {row}, but no price")
        tables = {name: widen(prices[name]) for name in prices}
        close = tables["close"]
        self.prices = pd.concat(tables, axis=1).ffill()
        self.first = close.index.get_loc(start)
        self.has_bar = close.notna().to_numpy()

        given = widen(forecasts).reindex_like(close).to_numpy(float)
        rows = np.maximum.accumulate(self.has_bar * np.arange(len(close))[:, None])
        stamps = close.index.tz_localize(None).to_numpy()
        fresh = stamps[:, None] - stamps[rows] <= STALE_AFTER.to_timedelta64()
        latest = np.where(fresh, np.take_along_axis(given, rows, axis=0), np.nan)
        self.forecasts = pd.DataFrame(latest, close.index, close.columns)
        self.unforecast = np.isnan(latest)

    def weights(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """The targets from the first forecast on: 0 without a forecast, NaN without a bar."""
        strategy, own = self.strategy, _own(parameters)
        what = f"strategy {strategy.name!r}"
        with blame(f"{what} with {own}" if own else what):
            # Copies are lazy, and keep a rule that edits its inputs from spoiling the next call.
            result = strategy(self.forecasts.copy(deep=False), self.prices.copy(deep=False), **own)
        weights = carried(
            np.where(self.unforecast, 0.0, self._as_array(result, what))[self.first :]
        )
        refuse_leverage(weights, self.market.times, f"the weights of {what}")
        return np.where(self.has_bar[self.first :], weights, np.nan)

    def _as_array(self, result: Any, what: str) -> np.ndarray:
        like = self.forecasts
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

    def on_rows(self, weights: np.ndarray, rows: pd.Index) -> pd.Series:
        """Turn the array that `weights` returned into a Series on `rows`."""
        bars = self.forecasts.index.get_indexer(times_of(rows)) - self.first
        symbols = (
            self.forecasts.columns.get_indexer(rows.get_level_values(1)) if is_panel(rows) else 0
        )
        return pd.Series(weights[bars, symbols], rows, name="weight")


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
    inputs = Inputs(strategy.with_params(_own(parameters or {})), forecasts, prices)
    return inputs.on_rows(inputs.weights({}), forecasts.index)


def _own(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in parameters.items() if not key.startswith(MODEL_PREFIX)}


def audit_strategy(
    strategy: Strategy,
    forecasts: pd.Series,
    prices: pd.DataFrame,
    parameters: Mapping[str, Any] | None = None,
) -> None:
    """Raise LookAheadError if a weight depends on later prices or later forecasts."""
    times = times_of(forecasts.index)

    def weights_until(recent: pd.DataFrame) -> pd.Series:
        known = forecasts[times <= times_of(recent.index)[-1]]
        return target_weights(strategy, known, prices, parameters).rename("")

    traded = between(prices, times.min(), times.max())
    refuse_leaks(weights_until, traded, f"strategy {strategy.name!r}")
