"""Statistics that discount a search, and the uncertainty of a holdout."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from quantsel.trading.metrics import ratio, sharpe_ratio

PBO_BLOCKS = 12  # 924 ways to halve the period
RESAMPLES = 1_000
MAX_POINTS = 1_000  # longer series are resampled as this many averages of consecutive bars


def block_means(values: np.ndarray, blocks: int) -> np.ndarray:
    """Average the last axis over consecutive stretches that are as nearly equal as can be."""
    edges = np.linspace(0, values.shape[-1], min(blocks, values.shape[-1]) + 1).astype(int)
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges)


def deflate(
    sharpe: float, *, bars: int, trials: int, variance: float, skew: float, kurtosis: float
) -> float:
    """Bailey and López de Prado's deflated Sharpe ratio; for one trial, the probabilistic one.

    `sharpe`, and its `variance` across the trials, are per bar. A normal `kurtosis` is 3.
    """
    from scipy.special import ndtr, ndtri

    quantiles = -ndtri([1 / trials, 1 / (trials * np.e)]) if trials > 1 else np.zeros(2)
    expected_best = variance**0.5 * (quantiles @ [1 - np.euler_gamma, np.euler_gamma])
    error = np.sqrt((1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (bars - 1))
    return float(ndtr((sharpe - expected_best) / error))


def deflated_sharpe(returns: pd.Series, sharpes: np.ndarray, trials: int) -> float:
    """Deflate a winner's `returns` by the spread of the per-bar `sharpes` of those that traded."""
    if not returns.std() > 0:
        return np.nan
    return deflate(
        returns.mean() / returns.std(),
        bars=len(returns),
        trials=trials,
        variance=sharpes.var(ddof=1) if len(sharpes) > 1 else 0.0,
        skew=returns.skew(),
        kurtosis=returns.kurt() + 3,
    )


def overfit_probability(moments: np.ndarray) -> float:
    """The probability of backtest overfitting, by combinatorially symmetric cross-validation.

    `moments` is candidates x (mean, mean square) x blocks. For every way of halving the blocks,
    the best Sharpe ratio on one half is ranked on the other (Bailey, Borwein, López de Prado, Zhu).
    """
    count, _, blocks = moments.shape
    if count < 2 or blocks < 2:
        return np.nan
    halves = np.array([np.isin(range(blocks), c) for c in combinations(range(blocks), blocks // 2)])
    by_block = moments.transpose(1, 2, 0).copy()
    failures = 0.0
    for part in np.array_split(halves, min(count // 200 + 1, len(halves))):
        inside, outside = (
            sharpe_ratio(*(half / half[0].sum()) @ by_block) for half in (part, ~part)
        )
        later = np.take_along_axis(outside, inside.argmax(axis=1, keepdims=True), axis=1)
        lead = (outside > later).sum(axis=1) - (outside < later).sum(axis=1)
        failures += ((np.sign(lead) + 1) / 2).sum()  # landing on the median counts half
    return failures / len(halves)


@dataclass(frozen=True)
class Estimate:
    """A statistic with its bootstrap standard error and that error's degrees of freedom."""

    value: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        from scipy.special import stdtrit

        reach = float(stdtrit(self.freedom, 0.975)) * self.error
        return self.value - reach, self.value + reach

    @property
    def p_value(self) -> float:
        """The one-sided chance of so high a value if the true one is zero."""
        from scipy.special import stdtr

        return float(stdtr(self.freedom, -self.value / self.error)) if self.error > 1e-9 else 1.0


def joint_moments(returns: np.ndarray, market: np.ndarray, passive: np.ndarray) -> np.ndarray:
    """Series whose means give both Sharpe ratios, the regression of one on the other, and timing.

    `passive` holds the returns of the strategy's average positions.
    """
    return np.array([returns, returns**2, market, market**2, returns * market, passive])


def compare(means: np.ndarray, bars_per_year: float) -> dict[str, np.ndarray]:
    """The annual Sharpe ratio, its lead, alpha, beta and timing, from means of `joint_moments`."""
    own, own_square, market, market_square, product, passive = means
    sharpe = sharpe_ratio(own, own_square) * bars_per_year**0.5
    deviation = np.sqrt(np.maximum(market_square - market**2, 0.0))
    beta = ratio(ratio(product - own * market, deviation), deviation)
    return {
        "sharpe": sharpe,
        "difference": sharpe - ratio(market, deviation) * bars_per_year**0.5,
        "alpha": (own - beta * market) * bars_per_year,
        "beta": beta,
        "timing": (own - passive) * bars_per_year,
    }


def bootstrap(moments: np.ndarray, bars_per_year: float) -> dict[str, Estimate]:
    """Estimate each figure of `compare`, resampling `joint_moments` in circular blocks.

    Blocks are twice the cube root of the length, which keeps volatility clusters and held
    positions together. The seed is fixed, so the same returns always get the same verdict.
    """
    points = block_means(moments, MAX_POINTS)
    bars, length = moments.shape[1], points.shape[1]
    block = int(np.clip(round(2 * bars ** (1 / 3) * length / bars), 1, length / 2))
    starts = np.random.default_rng(0).integers(length, size=(RESAMPLES, -(-length // block), 1))
    picks = (starts + np.arange(block)).reshape(RESAMPLES, -1)[:, :length] % length
    sums = [points @ np.bincount(picked, minlength=length) for picked in picks]
    draws = compare(np.transpose(sums) / length, bars_per_year)
    freedom = length / block - 1
    inflation = (1 + 1 / freedom) ** 0.5  # resampled blocks vary less than new ones would
    return {
        name: Estimate(float(value), float(draws[name].std() * inflation), freedom)
        for name, value in compare(moments.mean(axis=1), bars_per_year).items()
    }
