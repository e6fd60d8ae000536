"""Performance figures, computed the same way for a search's candidates and for the holdout."""

from typing import Any

import numpy as np


def sharpe_ratio(mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    """The Sharpe ratio a bar from two moments; 0 where returns never vary."""
    return ratio(mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0)))


def ratio(reward: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Reward over risk, or 0 without risk, where vectorbt's NaN would spoil a whole grid."""
    return np.where(risk > 1e-12, reward / np.maximum(risk, 1e-12), 0.0)


def trades_made(trades: Any, rebalances: Any) -> Any:
    """What a minimum number of trades counts: round trips, and resizing orders at two for one."""
    return trades + rebalances // 2


def measure(
    returns: np.ndarray, bars_per_year: float, risk_free: float = 0.0
) -> dict[str, np.ndarray]:
    """Measure each row of `returns` (portfolios x bars). Every figure is finite.

    Sharpe and Sortino ratios are in excess of `risk_free`, a bar's mean return on cash.
    """
    length = returns.shape[1]
    mean, deviation = returns.mean(axis=1) - risk_free, returns.std(axis=1, ddof=1)
    losses = np.minimum(returns - risk_free, 0.0)
    downside = np.sqrt(np.einsum("ij,ij->i", losses, losses) / length)
    equity = np.cumprod(1 + returns, axis=1)
    drawdown = (equity / np.maximum.accumulate(equity, axis=1)).min(axis=1) - 1
    with np.errstate(over="ignore"):  # a few lucky minutes, compounded for a year
        annual = np.minimum(equity[:, -1] ** (bars_per_year / length) - 1, 1e12)
    return {
        "total_return": equity[:, -1] - 1,
        "annual_return": annual,
        "volatility": deviation * bars_per_year**0.5,
        "sharpe": ratio(mean, deviation) * bars_per_year**0.5,
        "sortino": ratio(mean, downside) * bars_per_year**0.5,
        "calmar": ratio(annual, -drawdown),
        "max_drawdown": drawdown,
    }
