"""How much dearer trading, or how much larger an account, it takes to remove an edge."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from quantsel.trading.broker import Broker
from quantsel.trading.costs import has_volume, illiquidity
from quantsel.trading.metrics import measure, ratio
from quantsel.trading.performance import Performance

COSTS = (0.0, 0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005)
MAX_COST = 0.05
SMALLEST_ACCOUNT, LARGEST_ACCOUNT = 1e2, 1e14


def cost_sensitivity(holdout: Performance, market: np.ndarray) -> tuple[pd.DataFrame, float]:
    """Trade the same targets at other costs a side: the table, and the break-even cost.

    Fees and slippage keep their proportions. `market` is the excess return that alpha is net of.
    """
    costs = holdout.broker.costs
    each = np.broadcast_to(costs.fees + costs.slippage, holdout.weights.shape)
    paid = float(
        each[0, 0] if each.strides == (0, 0) else each[holdout.market.panel.has_bar].mean()
    )

    @cache
    def at(cost: float) -> dict[str, float]:
        fees, slippage = np.full((1, 1), cost), np.zeros((1, 1))
        if cost == paid or (paid > 0 and costs.fees.min() >= 0):
            scale = cost / paid if paid else 1.0
            fees, slippage = costs.fees * scale, costs.slippage * scale
        return _figures(holdout.broker.charging(fees=fees, slippage=slippage), holdout, market)

    levels = sorted({*(cost for cost in COSTS if not np.isclose(cost, paid)), paid})
    table = pd.DataFrame([{"cost": cost, **at(cost)} for cost in levels]).drop(columns="edge")
    gone = _first_zero(lambda cost: at(cost)["edge"], [*levels, MAX_COST], 1e-7)
    return table, gone if gone > levels[0] else 0.0


def capacity(holdout: Performance, market: np.ndarray) -> float:
    """The starting cash at which market impact removes the profit or the alpha.

    Impact follows the square-root law, with the terms' coefficient or else 1.
    """
    if not has_volume(holdout.market.history):
        return np.nan
    broker = holdout.broker
    if not holdout.terms.impact:
        broker = broker.charging(impact=illiquidity(holdout.market))

    @cache
    def edge(digits: float) -> float:
        # Impact grows with the root of an order, so scaling it is the same as scaling the account.
        impact = broker.costs.impact * np.sqrt(10**digits / holdout.terms.cash)
        return _figures(broker.charging(impact=impact), holdout, market)["edge"]

    sizes = np.arange(np.log10(SMALLEST_ACCOUNT), np.log10(LARGEST_ACCOUNT) + 1, 2).tolist()
    digits = _first_zero(edge, sizes, 0.005)
    return 10**digits if digits > sizes[0] else 0.0


def _figures(broker: Broker, holdout: Performance, market: np.ndarray) -> dict[str, float]:
    returns, per_year = broker.trade(holdout.weights).returns, broker.market.bars_per_year
    figures = measure(returns[None], per_year, broker.risk_free.mean())
    excess, centred = returns - broker.risk_free, market - market.mean()
    beta = ratio(excess @ centred, centred @ centred)
    alpha = float(excess.mean() - beta * market.mean()) * per_year
    profit = figures["total_return"][0] + 1 - np.prod(1 + broker.risk_free)
    kept = {name: float(figures[name][0]) for name in ("total_return", "sharpe")}
    return {**kept, "alpha": alpha, "edge": min(float(profit), alpha)}


def _first_zero(edge: Callable[[float], float], levels: list[float], precision: float) -> float:
    """Where a falling `edge` reaches zero: the first level if at once, infinity if never."""
    from scipy.optimize import brentq

    for place, level in enumerate(levels):
        if edge(level) <= 0:
            return float(brentq(edge, levels[place - 1], level, xtol=precision)) if place else level
    return np.inf
