import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from quantsel.labels import build_labels
from quantsel.optimization import judge, optimize
from quantsel.splits import time_split
from quantsel.trading import (
    Terms,
    evaluate,
    fit_model,
    load_strategy,
    target_weights,
    walk_forward_forecasts,
)
from tests.markets import ragged_panel, random_bars

PRICES = random_bars(1000)


def seer(prices, skill, seed=0):
    """Long or short by a noisy look at the move that each weight will earn."""
    move = (prices["open"].shift(-2) / prices["open"].shift(-1) - 1).fillna(0) * 100
    return np.sign(skill * move + np.random.default_rng(seed).normal(size=len(prices)))


def study(seed, strength, drift, bars):
    """Fit, search and judge on a market whose drift follows a persistent series."""
    rng = np.random.default_rng([7, seed])
    prices = random_bars(bars, seed=seed, drift=drift, clustering=0.3)
    X = pd.DataFrame(lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(bars, 3)), axis=0))
    X.index = prices.index
    trend = np.exp((0.01 * strength * X[0]).shift(fill_value=0).cumsum())
    prices = (
        prices[["close"]].mul(trend, axis=0).assign(open=prices["open"] * trend.shift().bfill())
    )
    labels = build_labels(prices, horizon=5)
    train, test = time_split(X.index, end_time=labels.end_time)
    past, rule = (X.loc[train], labels.values[train]), load_strategy()
    search = optimize(prices, walk_forward_forecasts(*past, ends=labels.end_time), rule)
    forecasts = fit_model(*past).predict(X.loc[test])
    return judge(prices, target_weights(rule, forecasts, prices, search.parameters), [search])


def test_noise_is_seldom_called_an_edge():
    drifts = [0, 0.001, -0.001] * 10
    verdicts = [study(seed, 0, drift, 1500).verdict for seed, drift in enumerate(drifts)]
    assert verdicts.count("edge") <= 1


def test_a_planted_signal_is_called_an_edge():
    assert [study(seed, 0.2, 0, 10_000).verdict for seed in range(5)] == ["edge"] * 5


@pytest.mark.parametrize("weight", [1.0, 0.5, -1.0])
@pytest.mark.parametrize("seed", range(4))
def test_riding_the_market_is_no_edge(weight, seed):
    prices = random_bars(1000, seed=seed, drift=0.002 * np.sign(weight))
    found = judge(prices, pd.Series(weight, prices.index), terms=Terms(band=0.02))
    assert found.sharpe_interval[0] > 0
    assert found.verdict == "no edge"


def test_a_sharpe_ratio_raised_by_sizing_a_steady_rise_is_no_edge():
    found = []
    for seed in range(20):
        prices = random_bars(2000, seed=seed, drift=0.002, clustering=0.5)
        risk = prices["close"].pct_change().rolling(20).std()
        found.append(judge(prices, (0.005 / risk).clip(upper=1), terms=Terms(fees=0)))
    assert sum(min(one.alpha_interval[0], one.difference_interval[0]) > 0 for one in found) >= 10
    assert not any(one.verdict == "edge" for one in found)
    assert any("steady trend" in one.reason for one in found)


def test_staying_in_the_one_symbol_that_rises_is_no_edge():
    rising, flat = random_bars(1500, drift=0.003), random_bars(1500, seed=1, volatility=0.03)
    prices = pd.concat({"A": rising, "B": flat}, names=["symbol"]).swaplevel().sort_index()
    weights = pd.DataFrame({"A": np.resize([0.9, 1.0], 1500), "B": 0.0}, rising.index)
    found = judge(prices, weights, terms=Terms(fees=0))
    assert min(found.alpha_interval[0], found.difference_interval[0]) > 0
    assert found.verdict == "inconclusive"


def test_an_edge_is_called_exactly_when_all_four_intervals_lie_above_zero():
    verdicts = set()
    for seed in range(30):
        found = judge(PRICES, seer(PRICES, 0.17, seed))
        names = ("sharpe", "difference", "alpha", "timing")
        above = all(getattr(found, f"{name}_interval")[0] > 0 for name in names)
        assert (found.verdict == "edge") == above == (found.p_value < 0.025)
        verdicts.add(found.verdict)
    assert {"edge", "inconclusive"} <= verdicts


def test_being_long_at_random_in_rising_markets_is_seldom_an_edge():
    verdicts = []
    for seed in range(40):
        prices = ragged_panel(400, seed=seed, drift=0.002)
        weights = pd.Series(np.random.default_rng(seed).random(len(prices)) / 4, prices.index)
        verdicts.append(judge(prices, weights, terms=Terms(fees=0)).verdict)
    assert verdicts.count("edge") <= 2


@pytest.mark.parametrize(
    ("bars", "skill", "verdict", "words"),
    [
        (1000, 0.5, "edge", "luck is unlikely"),
        (1000, 0.1, "inconclusive", "luck alone"),
        (40, 9, "inconclusive", "in 40 bars"),
        (1000, -0.5, "no edge", "lost"),
    ],
)
def test_the_verdict_follows_the_evidence(bars, skill, verdict, words):
    found = judge(PRICES, seer(PRICES, skill, seed=1)[:bars])
    assert (found.verdict, words in found.reason) == (verdict, True)
    assert found.holdout.metrics["end"] == found.benchmark.metrics["end"] == PRICES.index[bars - 1]
    assert np.mean(found.sharpe_interval) == pytest.approx(
        found.holdout.metrics["sharpe"], rel=0.02
    )


def test_alpha_with_a_lower_sharpe_than_the_market_is_inconclusive():
    prices = random_bars(3000, drift=0.003)
    found = judge(prices, seer(prices, 0.3), terms=Terms(fees=0))
    assert (found.verdict, "trailed" in found.reason) == ("inconclusive", True)


def test_a_search_that_may_be_luck_needs_a_stronger_holdout():
    search = optimize(PRICES, seer(PRICES, 1), "threshold")
    tries = (seer(PRICES, 0.2, seed) for seed in range(1, 100))
    narrow = next(w for w in tries if 0.008 < judge(PRICES, w).p_value < 0.015)
    lucky = replace(search, deflated_sharpe=0.6)
    assert judge(PRICES, narrow, [search]).verdict == "edge"
    assert judge(PRICES, narrow, [lucky]).verdict == "inconclusive"
    strong = judge(PRICES, seer(PRICES, 1), [lucky, lucky, search])
    assert (strong.verdict, strong.deflated_sharpe, strong.candidates) == ("edge", 0.6, 108)
    assert judge(PRICES, seer(PRICES, 1), [replace(search, note="none")]).verdict == "inconclusive"


def test_the_edge_is_gone_at_the_break_even_cost():
    weights = seer(PRICES, 0.5)
    found = judge(PRICES, weights)
    below, above = (
        judge(PRICES, weights, terms=Terms(fees=found.break_even_cost * factor))
        for factor in (0.99, 1.01)
    )
    assert min(below.alpha, below.holdout.metrics["total_return"]) > 0
    assert min(above.alpha, above.holdout.metrics["total_return"]) < 0
    assert judge(PRICES, -weights).break_even_cost == 0


def test_the_cost_table_holds_real_backtests_and_the_cost_paid():
    weights = seer(PRICES, 0.5)
    found = judge(PRICES, weights, terms=Terms(fees=0.0002, slippage=0.0006))
    sharpes = found.costs.set_index(found.costs["cost"].round(6))["sharpe"]
    assert sharpes.is_monotonic_decreasing
    assert sharpes[0.0008] == found.holdout.metrics["sharpe"]
    dearer = evaluate(PRICES, weights, Terms(fees=0.0005, slippage=0.0015))
    assert sharpes[0.002] == pytest.approx(dearer.metrics["sharpe"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("prices", "weight", "words"),
    [
        (PRICES, 0, "never traded"),
        (PRICES[:2], 1, ""),
        (PRICES * 0 + 5, 1, "lost"),
        (random_bars(300, drift=0.01), -1, "all its equity"),
    ],
)
def test_degenerate_holdouts_get_a_verdict_fit_for_json(prices, weight, words):
    found = judge(prices, pd.Series(weight, prices.index))
    assert words in found.reason
    assert json.loads(json.dumps(found.summary(), allow_nan=False))["verdict"] == "no edge"
