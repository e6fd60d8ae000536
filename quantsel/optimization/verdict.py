"""Say whether a holdout shows an edge: a profit that neither luck nor the market explains."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pandas as pd

from quantsel.optimization.benchmarks import (
    BUY_AND_HOLD,
    CASH,
    UNFILTERED,
    Benchmark,
    hold_benchmark,
    is_neutral,
    passive_returns,
)
from quantsel.optimization.doubts import delisting_doubt, jump_doubt
from quantsel.optimization.search import SearchResult
from quantsel.optimization.sensitivity import capacity, cost_sensitivity
from quantsel.optimization.statistics import Estimate, bootstrap, joint_moments
from quantsel.options import checked
from quantsel.panel import Panel
from quantsel.trading.calendar import may_close_at_weekends
from quantsel.trading.harness import buy_and_hold, evaluate
from quantsel.trading.market import lay_out
from quantsel.trading.metrics import trades_made
from quantsel.trading.performance import Performance
from quantsel.trading.strategies import Count
from quantsel.trading.terms import DEFAULT_TERMS, TermsByTime

LEVEL = 0.025  # one-sided, so it matches the 95% intervals
STRICT_LEVEL = 0.005  # for a search whose winner may be luck
CONVINCING_SEARCH = 0.95  # deflated Sharpe ratio
MIN_BARS, MIN_TRADES = 60, 5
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
    holdout, benchmark, benchmark_name
        The strategy and what it is judged against, over the same bars at the same costs.
    sharpe_interval, difference_interval
        For the holdout's Sharpe ratio, and for its lead over the benchmark's.
    alpha, alpha_interval, beta
        The return that exposure to the benchmark (beta) leaves unexplained. Against cash, the
        exposure is that to buy-and-hold.
    timing, timing_interval
        The return beyond that of holding the strategy's average positions throughout. Against
        cash, only their net sum is held, in buy-and-hold; against a rule, its own trades are.
    p_value
        The largest one-sided p-value of the four figures with intervals. It is below 2.5% when
        all the intervals lie above zero.
    deflated_sharpe, overfit_probability, candidates
        In-sample, from the searches: the median over windows, or NaN, and the total tried.
    break_even_cost
        The cost a side at which the profit or the alpha is gone: 0 if there is none even without
        costs, and infinite if it outlasts 5%.
    capacity
        The size of account at which market impact does the same. NaN if there is no volume.
    looks
        How many times this holdout has been judged, this time included.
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
    benchmark_name: str = BUY_AND_HOLD
    capacity: float = np.nan
    looks: int = 1

    def summary(self) -> dict[str, Any]:
        """The scalars and intervals, ready for JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: None if isinstance(value, float) and not np.isfinite(value) else value
            for name, value in values.items()
            if not isinstance(value, Performance | pd.DataFrame)
        }


def level_of_look(place: Any) -> Any:
    """The level for the nth look at one holdout. Over any number of looks these add up to 4.1%."""
    return LEVEL / place**2


def judge(
    prices: pd.DataFrame | Panel,
    weights: pd.Series | pd.DataFrame,
    searches: Sequence[SearchResult] = (),
    terms: TermsByTime = DEFAULT_TERMS,
    *,
    benchmark: Benchmark = None,
    unfiltered: pd.Series | pd.DataFrame | None = None,
    looks: int = 1,
    jumps: pd.DataFrame | None = None,
) -> Verdict:
    """Trade `weights` once, beside what they would replace, and judge the result.

    Parameters
    ----------
    prices
        One symbol's bars or a panel.
    weights
        Targets for a period that had no say in them: a holdout, or joined walk-forward windows.
    searches
        The search behind each window's parameters.
    terms
        Costs and trading rules, as `evaluate` takes them.
    benchmark
        "cash", "buy_and_hold", a symbol of the prices, or other prices. By default the unfiltered
        rule if it is given, cash for a book that was neutral in-sample, and else buy-and-hold.
    unfiltered
        The weights of a rule that takes every trade, if `weights` are its filtered trades.
    looks
        This look's place among those at the same holdout. The nth is tested at 1/n² of the level,
        so any number of them give a false edge less than 5% of the time.
    jumps
        Price jumps that may be unadjusted splits, as `quantsel.data.doubtful_jumps` lists them.

    Returns
    -------
    Verdict

    Examples
    --------
    >>> import quantsel as qs
    >>> prices = qs.sample_prices()
    >>> judge(prices, pd.Series(1.0, prices.index[-1000:])).verdict
    'no edge'
    """
    looks, holdout = checked(looks, Count, "looks"), evaluate(prices, weights, terms)
    market = buy_and_hold(holdout.market.history, weights.index, holdout.terms)
    if benchmark is None and unfiltered is not None:
        everything = lay_out(holdout.market.panel, unfiltered, "unfiltered weights")
        name, rival = UNFILTERED, Performance(holdout.broker, everything)
    else:
        default = CASH if is_neutral(holdout, searches) else BUY_AND_HOLD
        name, rival = hold_benchmark(default if benchmark is None else benchmark, market)
    # Cash explains nothing, but a neutral book may still lean on the market.
    exposure = (market if name == CASH else rival).excess_returns
    moments = joint_moments(
        holdout.excess_returns, exposure, passive_returns(holdout, name, rival, market)
    )
    found = bootstrap(moments, holdout.market.bars_per_year)
    if name == CASH:
        found["difference"] = found["sharpe"]
    deflated = _median([search.deflated_sharpe for search in searches])
    verdict, reason = _decide(holdout, name, rival, found, searches, deflated, level_of_look(looks))
    if looks > 1:
        earlier = f"{looks - 1} earlier look{'s' * (looks > 2)}"
        reason += f" This allows for {earlier} at the same data."
    if may_close_at_weekends(holdout.market.history.times):
        reason += " The data has no weekend; if this market closes then, ratios are 15% lower."
    if doubt := jump_doubt(jumps, {"the strategy": holdout, name: rival}) or delisting_doubt(
        holdout
    ):
        verdict, reason = "inconclusive" if verdict == "edge" else verdict, f"{reason} {doubt}"
    costs, break_even = cost_sensitivity(holdout, exposure)
    return Verdict(
        verdict=verdict,
        reason=reason,
        holdout=holdout,
        benchmark=rival,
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
        benchmark_name=name,
        capacity=capacity(holdout, exposure),
        looks=looks,
    )


def _chance(found: dict[str, Estimate], names: Sequence[str] = TESTED) -> float:
    """The p-value of the claim that all of these figures are above zero."""
    return max(found[name].p_value for name in names)


def _decide(
    holdout: Performance,
    name: str,
    benchmark: Performance,
    found: dict[str, Estimate],
    searches: Sequence[SearchResult],
    deflated: float,
    level: float,
) -> tuple[Decision, str]:
    """The outcome, and the first thing that stands between the holdout and an edge."""
    own, alpha = holdout.metrics, found["alpha"]
    sharpes = f"Sharpe {own['sharpe']:.2f}"
    sharpes += "" if name == CASH else f" against {benchmark.metrics['sharpe']:.2f}"
    market = "the market" if name in (CASH, BUY_AND_HOLD) else name
    extra = f"{alpha.value:.1%} a year beyond its exposure to {market}"
    if own["trades"] == 0:
        return "no edge", "The strategy never traded on unseen data."
    if holdout.equity.iloc[-1] < 1e-5:
        return "no edge", "The strategy lost all its equity on unseen data."
    if own["total_return"] <= 0:
        loss = abs(own["total_return"])
        return "no edge", f"The strategy lost {loss:.1%} after costs on unseen data ({sharpes})."
    if holdout.equity.iloc[-1] <= np.prod(1 + holdout.broker.risk_free):
        return "no edge", "The strategy earned less than cash on unseen data."
    beats = found["difference"].value > 1e-6
    significant = alpha.value > 1e-6 and alpha.p_value <= LEVEL
    if not beats and not significant:
        return (
            "no edge",
            f"The strategy did no better than {name} on unseen data ({sharpes}).",
        )
    if (
        not significant
        and alpha.value <= 0.1 * holdout.excess_returns.mean() * own["bars_per_year"]
    ):
        return "no edge", f"Exposure to {market} explains the strategy's profit on unseen data."
    trades = trades_made(own["trades"], own["rebalances"])
    if own["bars"] < MIN_BARS or trades < MIN_TRADES:
        sample = f"{trades} trade{'s' * (trades > 1)} in {own['bars']} bars"
        return "inconclusive", f"The strategy made money, but {sample} cannot tell skill from luck."
    if not beats:
        return "inconclusive", f"The strategy earned {extra} but trailed {name} ({sharpes})."
    lead = f"The strategy beat {name} on unseen data ({sharpes})"
    if _chance(found, ("difference", "alpha")) <= level and found["sharpe"].p_value > LEVEL:
        return "inconclusive", f"{lead} by more than luck would, but its own profit may be luck."
    if (chance := _chance(found, ("sharpe", "difference", "alpha"))) > LEVEL:
        return "inconclusive", f"{lead}, but luck alone does as well {chance:.0%} of the time."
    if (chance := _chance(found)) > LEVEL:
        cause = "sizing a steady trend by its risk, or a fixed preference,"
        return "inconclusive", f"{lead}, but {cause} may explain that."
    if chance > level:
        return "inconclusive", f"{lead}, but too narrowly for a holdout that has been seen before."
    if searches and not any(search.found for search in searches):
        return "inconclusive", f"{lead}, but no candidate traded enough in-sample to be chosen."
    if searches and not deflated >= CONVINCING_SEARCH and chance > STRICT_LEVEL:
        return "inconclusive", f"{lead}, but too narrowly for a search whose winner may be luck."
    return "edge", f"{lead} and earned {extra} after costs, which luck is unlikely to explain."


def _median(values: list[float]) -> float:
    return float(pd.Series(values, dtype=float).dropna().median())
