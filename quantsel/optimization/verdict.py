"""Say whether a holdout shows an edge: a profit that neither luck nor the market explains."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from quantsel.optimization.search import SearchResult
from quantsel.optimization.statistics import Estimate, bootstrap, compare, joint_moments
from quantsel.panel import Panel
from quantsel.trading.harness import DEFAULT_TERMS, Broker, Performance, buy_and_hold, evaluate
from quantsel.trading.market import carried
from quantsel.trading.metrics import measure, ratio
from quantsel.trading.terms import Terms

LEVEL = 0.025  # one-sided, so it matches the 95% intervals
STRICT_LEVEL = 0.005  # for a search whose winner may be luck
CONVINCING_SEARCH = 0.95  # deflated Sharpe ratio
MIN_BARS, MIN_TRADES = 60, 5
COSTS = (0.0, 0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005)
MAX_COST = 0.05
# Each is earned without skill in some market, so an edge must show all four: a Sharpe ratio by
# being long in a rise, its lead by being short in a fall, both and alpha by holding more of a
# steady rise in calm times, and timing by holding more where risk is better paid.
TESTED = ("sharpe", "difference", "alpha", "timing")

Decision = Literal["edge", "inconclusive", "no edge"]


@dataclass(frozen=True, eq=False)
class Verdict:
    """The judgement on a holdout. Ratios and alpha are annual, and intervals are 95%.

    Attributes
    ----------
    verdict, reason
        The outcome, and one sentence why.
    holdout, benchmark
        The strategy and buy-and-hold, over the same bars at the same costs.
    sharpe_interval, difference_interval
        For the holdout's Sharpe ratio, and for its lead over buy-and-hold's.
    alpha, alpha_interval, beta
        The return that exposure to buy-and-hold (beta) leaves unexplained.
    timing, timing_interval
        The return beyond that of holding the strategy's average positions throughout.
    p_value
        The largest one-sided p-value of the four figures with intervals. It is below 2.5% when
        all the intervals lie above zero.
    deflated_sharpe, overfit_probability, candidates
        In-sample, from the searches: the median over windows, or NaN, and the total tried.
    break_even_cost
        The cost a side at which the profit or the alpha is gone: 0 if there is none even without
        costs, and infinite if it outlasts 5%.
    costs
        Total return, Sharpe ratio and alpha at several costs a side.
    """

    verdict: Decision
    reason: str
    holdout: Performance
    benchmark: Performance
    sharpe_interval: tuple[float, float]
    difference_interval: tuple[float, float]
    alpha: float
    alpha_interval: tuple[float, float]
    beta: float
    timing: float
    timing_interval: tuple[float, float]
    p_value: float
    deflated_sharpe: float
    overfit_probability: float
    candidates: int
    break_even_cost: float
    costs: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        """The scalars and intervals, ready for JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: None if isinstance(value, float) and not np.isfinite(value) else value
            for name, value in values.items()
            if not isinstance(value, Performance | pd.DataFrame)
        }


def judge(
    prices: pd.DataFrame | Panel,
    weights: pd.Series | pd.DataFrame,
    searches: Sequence[SearchResult] = (),
    terms: Terms = DEFAULT_TERMS,
) -> Verdict:
    """Trade `weights` once, beside buy-and-hold, and judge the result.

    Parameters
    ----------
    prices
        One symbol's bars or a panel.
    weights
        Targets for a period that had no say in them: a holdout, or joined walk-forward windows.
    searches
        The search behind each window's parameters.
    terms
        Costs and trading rules.
    """
    prices = Panel.of(prices, "backtests")
    holdout = evaluate(prices, weights, terms)
    benchmark = buy_and_hold(prices, weights.index, terms)
    rivals = benchmark.returns.to_numpy(), _passive_returns(holdout)
    moments = joint_moments(holdout.returns.to_numpy(), *rivals)
    found = bootstrap(moments, holdout.market.bars_per_year)
    deflated = _median([search.deflated_sharpe for search in searches])
    verdict, reason = _decide(holdout, benchmark, found, searches, deflated)
    costs, break_even = _cost_sensitivity(holdout, rivals)
    return Verdict(
        verdict=verdict,
        reason=reason,
        holdout=holdout,
        benchmark=benchmark,
        sharpe_interval=found["sharpe"].interval,
        difference_interval=found["difference"].interval,
        alpha=found["alpha"].value,
        alpha_interval=found["alpha"].interval,
        beta=found["beta"].value,
        timing=found["timing"].value,
        timing_interval=found["timing"].interval,
        p_value=_chance(found),
        deflated_sharpe=deflated,
        overfit_probability=_median([search.overfit_probability for search in searches]),
        candidates=sum(len(search.candidates) for search in searches),
        break_even_cost=break_even,
        costs=costs,
    )


def _passive_returns(holdout: Performance) -> np.ndarray:
    """What each symbol's average holding, over the bars that it has, earns on each of them."""
    close = holdout.market.quotes.close
    moves = ratio(np.diff(carried(close), axis=0), carried(close)[:-1])
    average = holdout.holdings.where(~np.isnan(close)).mean().fillna(0.0)
    return np.r_[0.0, moves @ average.to_numpy()]


def _chance(found: dict[str, Estimate], names: Sequence[str] = TESTED) -> float:
    """The p-value of the claim that all of these figures are above zero."""
    return max(found[name].p_value for name in names)


def _decide(
    holdout: Performance,
    benchmark: Performance,
    found: dict[str, Estimate],
    searches: Sequence[SearchResult],
    deflated: float,
) -> tuple[Decision, str]:
    """The outcome, and the first thing that stands between the holdout and an edge."""
    own, alpha = holdout.metrics, found["alpha"]
    sharpes = f"Sharpe {own['sharpe']:.2f} against {benchmark.metrics['sharpe']:.2f}"
    extra = f"{alpha.value:.1%} a year beyond its market exposure"
    if own["trades"] == 0:
        return "no edge", "The strategy never traded on unseen data."
    if holdout.equity.iloc[-1] < 1e-5:
        return "no edge", "The strategy lost all its equity on unseen data."
    if own["total_return"] <= 0:
        loss = abs(own["total_return"])
        return "no edge", f"The strategy lost {loss:.1%} after costs on unseen data."
    beats = found["difference"].value > 1e-6
    significant = alpha.value > 1e-6 and alpha.p_value <= LEVEL
    if not beats and not significant:
        return (
            "no edge",
            f"The strategy did no better than buy-and-hold on unseen data ({sharpes}).",
        )
    if not significant and alpha.value <= 0.1 * holdout.returns.mean() * own["bars_per_year"]:
        return "no edge", "Exposure to the market explains the strategy's profit on unseen data."
    if own["bars"] < MIN_BARS or own["trades"] < MIN_TRADES:
        sample = f"{own['trades']} trade{'s' * (own['trades'] > 1)} in {own['bars']} bars"
        return "inconclusive", f"The strategy made money, but {sample} cannot tell skill from luck."
    if not beats:
        return "inconclusive", f"The strategy earned {extra} but trailed buy-and-hold ({sharpes})."
    lead = f"The strategy beat buy-and-hold on unseen data ({sharpes})"
    if (chance := _chance(found, ("sharpe", "difference", "alpha"))) > LEVEL:
        return "inconclusive", f"{lead}, but luck alone does as well {chance:.0%} of the time."
    if (chance := _chance(found)) > LEVEL:
        return "inconclusive", f"{lead}, but sizing a steady trend by its risk may explain that."
    if searches and not any(search.found for search in searches):
        return "inconclusive", f"{lead}, but no candidate traded enough in-sample to be chosen."
    if searches and not deflated >= CONVINCING_SEARCH and chance > STRICT_LEVEL:
        return "inconclusive", f"{lead}, but too narrowly for a search whose winner may be luck."
    return "edge", f"{lead} and earned {extra} after costs, which luck is unlikely to explain."


def _cost_sensitivity(
    holdout: Performance, rivals: tuple[np.ndarray, np.ndarray]
) -> tuple[pd.DataFrame, float]:
    """Trade the same targets at other costs, split between fees and slippage as they were."""
    from scipy.optimize import brentq

    terms, per_year = holdout.terms, holdout.market.bars_per_year
    paid = terms.fees + terms.slippage
    slipped = terms.slippage / paid if paid else 0.0

    @cache
    def at(cost: float) -> dict[str, float]:
        costly = terms.replace(fees=cost * (1 - slipped), slippage=cost * slipped)
        returns = holdout.returns.to_numpy()
        if cost != paid:
            returns = Broker(holdout.market, costly).trade(holdout.weights)[0]
        figures = measure(returns[None], per_year)
        alpha = compare(joint_moments(returns, *rivals).mean(axis=1), per_year)["alpha"]
        kept = {name: float(figures[name][0]) for name in ("total_return", "sharpe")}
        return {"cost": cost, **kept, "alpha": float(alpha)}

    def edge(cost: float) -> float:
        return min(at(cost)["total_return"], at(cost)["alpha"])

    levels = sorted({*(cost for cost in COSTS if not np.isclose(cost, paid)), paid})
    table = pd.DataFrame([at(cost) for cost in levels])
    gone = next((cost for cost in [*levels, MAX_COST] if edge(cost) <= 0), np.inf)
    if 0 < gone < np.inf:
        gone = brentq(edge, max(cost for cost in levels if cost < gone), gone, xtol=1e-7)
    return table, float(gone)


def _median(values: list[float]) -> float:
    return float(pd.Series(values, dtype=float).dropna().median())
