"""The built-in strategies, and finding a strategy by name."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from quantsel.plugins import load_plugin
from quantsel.trading.strategies import Prices, Strategy, strategy

Side = Literal["long", "long_short"]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]

SIDES = ["long", "long_short"]
SMOOTHING = [1, 3, 10]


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
    score = _smoothed(forecasts, smoothing)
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
    return _shared(_smoothed(forecasts, smoothing) / full_at, side)


@strategy(
    needs="volatility", grid={"target": [0.05, 0.075, 0.1, 0.15, 0.2, 0.3], "smoothing": SMOOTHING}
)
def volatility_target(
    forecasts: pd.DataFrame, prices: Prices, *, target: Positive = 0.1, smoothing: Count = 1
) -> np.ndarray:
    """Long, and small enough that the forecast annual volatility does not exceed `target`."""
    return _shared(target / np.maximum(_smoothed(forecasts, smoothing), target), "long")


@strategy(needs="score", grid={"k": [1, 2, 3, 5, 10], "smoothing": SMOOTHING, "side": SIDES})
def top_k(
    forecasts: pd.DataFrame,
    prices: Prices,
    *,
    k: Count = 3,
    smoothing: Count = 1,
    side: Side = "long",
) -> np.ndarray:
    """Equal parts of the `k` best symbols; if long-short, against the `k` worst."""
    score = _smoothed(forecasts, smoothing)
    live = (~np.isnan(score)).sum(axis=1, keepdims=True)
    places = np.minimum(live if side == "long" else live // 2, min(k, score.shape[1])).clip(1)
    best = _highest(score, places)
    return (best if side == "long" else (best - _highest(-score, places)) / 2) / places


def _highest(score: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Mark each row's best with 1. Ties share the places left, so that names never decide."""
    cutoff = -np.take_along_axis(np.sort(-score, axis=1), places - 1, axis=1)  # NaN sorts last
    above, tied = score > cutoff, score == cutoff
    left = places - above.sum(axis=1, keepdims=True)
    return above + tied * (left / tied.sum(axis=1, keepdims=True).clip(1))


def _smoothed(forecasts: pd.DataFrame, bars: int) -> np.ndarray:
    """The mean of the latest forecasts, which cuts turnover."""
    values = forecasts.to_numpy()
    if bars == 1:
        return values
    return np.where(np.isnan(values), np.nan, forecasts.rolling(bars, min_periods=1).mean())


def _shared(positions: np.ndarray, side: Side) -> np.ndarray:
    """Give each symbol that has a forecast an equal share of equity to take its position with."""
    live = np.maximum((~np.isnan(positions)).sum(axis=1, keepdims=True), 1)
    return positions.clip(0 if side == "long" else -1, 1) / live


BUILTIN: dict[str, Strategy] = {
    rule.name: rule for rule in (threshold, confidence, volatility_target, top_k)
}


def load_strategy(
    name: str | Callable[..., Any] = "threshold",
    params: dict[str, Any] | None = None,
    *,
    kind: str | None = None,
) -> Strategy:
    """Find a strategy by a built-in's name, a plugin's location or an entry point.

    `params` are fixed, so its grid leaves them alone. `kind` is a forecast that it must understand.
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
