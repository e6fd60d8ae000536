"""Built-in strategies that rank a panel's symbols. Only the order of the forecasts counts."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from quantsel.errors import DataError, unknown
from quantsel.trading.metrics import ratio
from quantsel.trading.strategies import Count, Positive, Prices, Side, strategy

SIDES = ["long", "long_short"]
SMOOTHING = [1, 3, 10]
Buffer = Annotated[float, Field(ge=0, le=1000)]
# Given scores, with NaN for the symbols that are left out, how much of each is bought.
Leg = Callable[[np.ndarray], np.ndarray]


@strategy(needs="score", grid={"k": [1, 2, 3, 5, 10], "smoothing": SMOOTHING, "side": SIDES})
def top_k(
    forecasts: pd.DataFrame,
    prices: Prices,
    *,
    k: Count = 3,
    smoothing: Count = 1,
    side: Side = "long",
    buffer: Buffer = 0.0,
    neutral: str | None = None,
    cap: Positive | None = None,
    leverage: Positive = 1.0,
) -> np.ndarray:
    """Equal parts of the `k` best symbols; if long-short, against the `k` worst."""
    leg = _best(lambda live: k, side, buffer)
    return _book(leg, smoothed(forecasts, smoothing), prices, side, neutral, cap, leverage)


@strategy(needs="score", grid={"share": [0.1, 0.2, 0.3], "smoothing": SMOOTHING})
def quantile(
    forecasts: pd.DataFrame,
    prices: Prices,
    *,
    share: Annotated[float, Field(gt=0, le=1)] = 0.2,
    smoothing: Count = 1,
    side: Side = "long_short",
    buffer: Buffer = 0.0,
    neutral: str | None = None,
    cap: Positive | None = None,
    leverage: Positive = 1.0,
) -> np.ndarray:
    """Equal parts of the best `share` of the symbols; if long-short, against the worst."""
    leg = _best(lambda live: np.floor(share * live + 0.5).astype(int), side, buffer)
    return _book(leg, smoothed(forecasts, smoothing), prices, side, neutral, cap, leverage)


@strategy(needs="score", grid={"smoothing": SMOOTHING})
def rank(
    forecasts: pd.DataFrame,
    prices: Prices,
    *,
    smoothing: Count = 1,
    side: Side = "long_short",
    neutral: str | None = None,
    cap: Positive | None = None,
    leverage: Positive = 1.0,
) -> np.ndarray:
    """Each symbol in proportion to its rank's distance from the middle."""

    def leg(score: np.ndarray) -> np.ndarray:
        ranks = pd.DataFrame(score).rank(axis=1).to_numpy()
        return np.fmax(ranks - (_live(score) + 1) / 2, 0.0)

    return _book(leg, smoothed(forecasts, smoothing), prices, side, neutral, cap, leverage)


def smoothed(forecasts: pd.DataFrame, bars: int) -> np.ndarray:
    """The mean of the latest forecasts, which cuts turnover."""
    values = forecasts.to_numpy()
    if bars == 1:
        return values
    return np.where(np.isnan(values), np.nan, forecasts.rolling(bars, min_periods=1).mean())


def _book(
    leg: Leg,
    score: np.ndarray,
    prices: Prices,
    side: Side,
    neutral: str | None,
    cap: float | None,
    leverage: float,
) -> np.ndarray:
    """Weights whose absolute values add up to `leverage`, less what the cap leaves in cash.

    Each group of the field `neutral` is a book of its own, with capital in proportion to its size.
    """
    score = np.ascontiguousarray(score)
    capital = leverage / np.maximum(_live(score), 1)  # for each symbol that has a forecast
    if neutral is None:
        return _legs(leg, score, side, capital * _live(score), cap)
    if neutral not in prices:
        raise DataError(f"neutral: {unknown('field', neutral, prices)}")
    # Symbols with no value make a group too.
    groups = pd.factorize(prices[neutral].to_numpy().ravel())[0].reshape(score.shape)
    weights = np.zeros(score.shape)
    for group in np.unique(groups[~np.isnan(score)]):
        columns = (groups == group).any(axis=0) if group >= 0 else slice(None)
        own = np.where(groups[:, columns] == group, score[:, columns], np.nan)
        weights[:, columns] += _legs(leg, own, side, capital * _live(own), cap)
    return weights


def _legs(
    leg: Leg, score: np.ndarray, side: Side, capital: np.ndarray, cap: float | None
) -> np.ndarray:
    def bought(score: np.ndarray, money: np.ndarray) -> np.ndarray:
        parts = leg(score)
        return parts * ratio(money, _total(parts))

    if side == "long":
        return np.minimum(bought(score, capital), cap or np.inf)
    weights = bought(score, capital / 2) - bought(-score, capital / 2)
    if cap is None:
        return weights
    longs, shorts = weights.clip(0, cap), (-weights).clip(0, cap)
    each = np.minimum(_total(longs), _total(shorts))  # the cap may have cut one leg more
    return longs * ratio(each, _total(longs)) - shorts * ratio(each, _total(shorts))


def _best(count: Callable[[np.ndarray], np.ndarray | int], side: Side, buffer: float) -> Leg:
    """The leg that holds the `count(live symbols)` best."""

    def leg(score: np.ndarray) -> np.ndarray:
        live = _live(score)
        most = (live if side == "long" else live // 2).clip(1)
        places = np.clip(count(live), 1, most)
        if not buffer:
            return _highest(score, places)
        from quantsel.trading.buffer import hold_within

        reach = np.minimum((places * (1 + buffer) + 1e-9).astype(int), most)
        order = np.ascontiguousarray(np.argsort(-score, axis=1))
        ranked = np.ascontiguousarray(np.take_along_axis(score, order, axis=1))
        return hold_within(ranked, order, places.ravel(), reach.ravel())

    return leg


def _highest(score: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Mark each row's best with 1. Ties share the places left, so that names never decide."""
    cutoff = -np.take_along_axis(np.sort(-score, axis=1), places - 1, axis=1)  # NaN sorts last
    above, tied = score > cutoff, score == cutoff
    return above + tied * ((places - _total(above)) / _total(tied).clip(1))


def _live(score: np.ndarray) -> np.ndarray:
    return _total(~np.isnan(score))


def _total(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=1, keepdims=True)
