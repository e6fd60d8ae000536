"""The built-in strategies, and finding a strategy by name."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from quantsel.plugins import load_plugin
from quantsel.trading.books import SIDES, SMOOTHING, quantile, rank, smoothed, top_k
from quantsel.trading.strategies import Count, Positive, Prices, Side, Strategy, strategy


@strategy(
    needs="score",
    grid={"threshold": [0.0, 0.025, 0.05, 0.1, 0.15, 0.2], "smoothing": SMOOTHING, "side": SIDES},
)
def threshold(
    forecasts: pd.DataFrame,
    prices: Prices,
    *,
    threshold: Annotated[float, Field(ge=0)] = 0.05,
    smoothing: Count = 1,
    side: Side = "long",
) -> np.ndarray:
    """Long above the threshold, short below its negative, and flat in the dead band between."""
    score = smoothed(forecasts, smoothing)
    return _shared(np.sign(score) * (np.abs(score) > threshold), side)


@strategy(
    needs="score", grid={"full_at": [0.05, 0.1, 0.2, 0.4], "smoothing": SMOOTHING, "side": SIDES}
)
def confidence(
    forecasts: pd.DataFrame,
    prices: Prices,
    *,
    full_at: Positive = 0.2,
    smoothing: Count = 1,
    side: Side = "long",
) -> np.ndarray:
    """A position in proportion to the forecast, which is whole at a forecast of `full_at`."""
    return _shared(smoothed(forecasts, smoothing) / full_at, side)


@strategy(
    needs="volatility", grid={"target": [0.05, 0.075, 0.1, 0.15, 0.2, 0.3], "smoothing": SMOOTHING}
)
def volatility_target(
    forecasts: pd.DataFrame, prices: Prices, *, target: Positive = 0.1, smoothing: Count = 1
) -> np.ndarray:
    """Long, and small enough that the forecast annual volatility does not exceed `target`."""
    return _shared(target / np.maximum(smoothed(forecasts, smoothing), target), "long")


def _shared(positions: np.ndarray, side: Side) -> np.ndarray:
    """Give each symbol that has a forecast an equal share of equity to take its position with."""
    live = np.maximum((~np.isnan(positions)).sum(axis=1, keepdims=True), 1)
    return positions.clip(0 if side == "long" else -1, 1) / live


BUILTIN: dict[str, Strategy] = {
    one.name: one for one in (threshold, confidence, volatility_target, top_k, quantile, rank)
}


def load_strategy(
    name: str | Callable[..., Any] = "threshold",
    params: dict[str, Any] | None = None,
    *,
    kind: str | None = None,
) -> Strategy:
    """Find a strategy by a built-in's name, a plugin's location or an entry point.

    `params` are fixed, so its grid leaves them alone. `kind` is a forecast that it must understand.

    Returns
    -------
    Strategy
        A `Rule`, if the plugin is one.

    Examples
    --------
    >>> list(load_strategy("threshold", {"side": "long"}).grid)
    ['threshold', 'smoothing']
    """
    found: Any = name
    if isinstance(name, str):
        found = BUILTIN.get(name) or load_plugin(name, "strategy", _is_plugin, builtins=BUILTIN)
    found = found if isinstance(found, Strategy) else strategy(found)
    found.require(kind or found.needs)
    return found.with_params(params or {})


def _is_plugin(value: Any) -> bool:
    """A file may import a built-in strategy to build on."""
    return isinstance(value, Strategy) and not value.builtin
