"""What a holdout is judged against, and what else may stand between it and an edge."""

import numpy as np
import pandas as pd
import pytest

import quantsel as qs
from quantsel.data import doubtful_jumps
from quantsel.errors import ConfigError, DataError
from quantsel.optimization import judge, optimize
from quantsel.trading import (
    Terms,
    evaluate,
    load_strategy,
    rule_trades,
    target_weights,
    unfiltered_weights,
)
from tests.markets import random_bars
from tests.optimization.test_verdict import PRICES, seer

FREE = Terms(fees=0, borrow_fee=0)
QUANTILE = load_strategy("quantile")


def bull_market(seed, skill, bars=500):
    """Twenty stocks with unequal betas, a factor that foretells their own moves, and the betas."""
    rng = np.random.default_rng(seed)
    factor, betas = rng.normal(size=(bars, 20)), np.linspace(0.5, 1.5, 20)
    own = rng.normal(size=(bars, 20)) + skill * np.roll(factor, 2, axis=0)
    close = 100 * np.cumprod(1 + 0.01 * own + np.outer(rng.normal(0.004, 0.01, bars), betas), 0)
    rows = pd.MultiIndex.from_product(
        [pd.bdate_range("2020", periods=bars), map(chr, range(65, 85))]
    )
    fields = {"close": close, "factor": factor, "beta": betas + 0.3 * factor}
    return pd.DataFrame({name: values.ravel() for name, values in fields.items()}, rows)


def test_a_neutral_book_is_judged_against_cash_though_it_trails_a_bull_market():
    prices = bull_market(0, 0.07)
    weights = target_weights(QUANTILE, prices["factor"], prices)
    found, against_market = (
        judge(prices, weights, terms=FREE, benchmark=b) for b in (None, "buy_and_hold")
    )
    assert (found.verdict, found.benchmark_name) == ("edge", "cash")
    assert (found.benchmark.returns == 0).all()
    assert (against_market.verdict, "trailed" in against_market.reason) == ("inconclusive", True)


def test_a_neutral_book_that_leans_on_a_rising_market_is_no_edge():
    found = []
    for seed in range(100, 140):
        prices = bull_market(seed, 0)
        found.append(judge(prices, target_weights(QUANTILE, prices["beta"], prices), terms=FREE))
    assert all(one.benchmark_name == "cash" and one.sharpe_interval[0] > 0 for one in found)
    assert sum(one.verdict == "edge" for one in found) <= 2


def test_the_benchmark_is_decided_in_sample():
    prices = bull_market(0, 0, bars=200)
    past, unseen = prices["factor"].iloc[:2000], prices["factor"].iloc[2000:]
    weights = target_weights(QUANTILE, unseen, prices)
    for side, name in [("long", "buy-and-hold"), ("long_short", "cash")]:
        search = optimize(prices, past, load_strategy("top_k", {"side": side, "k": 3}))
        assert judge(prices, weights, [search]).benchmark_name == name


def test_a_benchmark_may_be_a_symbol_or_other_prices():
    prices = bull_market(0, 0, bars=100)
    prices["member"] = prices.index.get_level_values(1) != "T"
    weights, close = pd.Series(0.05, prices.index), prices["close"].xs("T", level=1)
    for named, name in [("T", "T"), (close, "the benchmark"), (close.to_frame(), "the benchmark")]:
        found = judge(prices, weights, terms=Terms(fees=0.01, cash_rate=0.05), benchmark=named)
        growth = close.iloc[-1] / close.iloc[1] / 1.01 * (1 + 0.05 / 365.25)
        assert found.benchmark.equity.iloc[-1] == pytest.approx(growth)
        assert found.benchmark_name == name
    with pytest.raises(ConfigError, match="did you mean 'cash'"):
        judge(prices, weights, benchmark="cahs")
    with pytest.raises(DataError, match="needs prices on the holdout's bars"):
        judge(prices, weights, benchmark=close[:50])


@qs.rule
def coin(bars):
    """Long or short for a few bars, by the cents of the close."""
    cents = (bars["close"] * 100).round() % 4
    return cents == 0, cents == 1, cents == 2, cents == 1


def judge_filter(prices, score):
    trades = rule_trades(coin, prices, terms=FREE)
    weights = target_weights(coin, score(trades).reindex(prices.index), prices, terms=FREE)
    unfiltered = unfiltered_weights(coin, prices.index, prices, terms=FREE)
    return judge(prices, weights, terms=coin.terms_for(FREE, {}), unfiltered=unfiltered)


def test_a_filter_is_judged_against_the_unfiltered_rule():
    noise = np.random.default_rng(0).normal(0, 0.03, 1000)
    found = judge_filter(PRICES, lambda trades: trades["return"] + noise[: len(trades)])
    assert (found.verdict, found.benchmark_name) == ("edge", "the unfiltered rule")
    assert "beat the unfiltered rule" in found.reason
    assert found.benchmark.metrics["trades"] > 1.5 * found.holdout.metrics["trades"]


def test_a_filter_need_not_time_the_market_better_than_holding_it():
    prices = random_bars(2000, drift=0.001)
    # Long on the eve of most falls, so that even a good filter leaves no more than a market's rise.
    ahead = prices["open"].shift(-2) / prices["open"].shift(-1) - 1
    rng = np.random.default_rng(0)
    unfiltered = ((ahead + rng.normal(0, 0.02, 2000)) < 0.01).astype(float)
    filtered = unfiltered * (ahead + rng.normal(0, 0.015, 2000) > -0.01)
    assert judge(prices, filtered, terms=FREE).timing_interval[0] < 0
    assert judge(prices, filtered, terms=FREE, unfiltered=unfiltered).verdict == "edge"


def test_a_filter_that_only_skips_shorts_in_a_rising_market_is_no_edge():
    found = judge_filter(random_bars(2000, drift=0.002), lambda trades: trades["side"])
    assert min(found.sharpe_interval[0], found.difference_interval[0], found.alpha_interval[0]) > 0
    assert found.verdict == "inconclusive"


def test_earlier_looks_raise_the_bar_and_are_stated():
    tries = (seer(PRICES, 0.2, seed) for seed in range(1, 100))
    narrow = next(w for w in tries if 0.003 < judge(PRICES, w).p_value < 0.006)
    first, second, third = (judge(PRICES, narrow, looks=n) for n in (1, 2, 3))
    assert [one.verdict for one in (first, second, third)] == ["edge", "edge", "inconclusive"]
    assert "earlier" not in first.reason
    assert "1 earlier look " in second.reason
    assert "2 earlier looks" in third.reason
    assert judge(PRICES, seer(PRICES, 1), looks=20).verdict == "edge"


def test_a_doubtful_jump_that_the_result_rests_on_bars_an_edge():
    weights, time = seer(PRICES, 1), PRICES.index[500]
    halved = PRICES.copy()
    halved.loc[time:, ["open", "high", "low", "close"]] /= 2
    assert judge(halved, weights, jumps=doubtful_jumps(PRICES)).verdict == "edge"
    found = judge(halved, weights, jumps=doubtful_jumps(halved))
    assert found.verdict == "inconclusive"
    assert f"on {time.date()}, which may be an unadjusted split" in found.reason
    assert judge(halved, weights[510:], jumps=doubtful_jumps(halved)).verdict == "edge"


def test_a_jump_in_a_symbol_that_was_barely_held_does_not_matter():
    prices = bull_market(0, 0.1)
    time = prices.index[5000][0]
    jumps = pd.DataFrame({"time": [time], "symbol": ["A"], "ratio": [0.5]})
    weights = target_weights(QUANTILE, prices["factor"], prices).unstack()
    for weight, verdict in [(0.005, "edge"), (0.1, "inconclusive")]:
        found = judge(prices, (0.9 * weights).assign(A=weight), terms=FREE, jumps=jumps)
        assert (found.verdict, "(A)" in found.reason) == (verdict, verdict != "edge")


@pytest.mark.parametrize(("fall", "verdict"), [(0.0, "edge"), (0.01, "inconclusive")])
def test_a_large_holding_that_vanishes_after_a_collapse_bars_an_edge(fall, verdict):
    prices = bull_market(0, 0.2)
    close = prices["close"].unstack()
    close["A"] = np.where(np.arange(500) < 150, 100 * (1 - fall) ** np.arange(500), np.nan)
    weights = 0.8 * target_weights(QUANTILE, prices["factor"], prices).unstack().assign(A=0.0)
    weights.loc[close.index[147:150], "A"] = 0.2
    found = judge(close.stack().dropna().to_frame("close"), weights, terms=FREE)
    assert (found.verdict, "A stopped trading" in found.reason) == (verdict, bool(fall))


def test_a_profit_below_the_cash_rate_is_no_edge():
    weights = seer(PRICES, 0.5) * 0.01
    assert judge(PRICES, weights).verdict == "edge"
    found = judge(PRICES, weights, terms=Terms(cash_rate=0.05, borrow_fee=5))
    assert found.holdout.metrics["total_return"] > 0
    assert (found.verdict, "less than cash" in found.reason) == ("no edge", True)


def test_the_edge_is_gone_at_the_stated_size_of_account():
    weights = seer(PRICES, 0.5)
    size = judge(PRICES, weights).capacity
    below, above = (
        judge(PRICES, weights, terms=Terms(impact=1, cash=size * f)) for f in (0.9, 1.1)
    )
    assert min(below.alpha, below.holdout.metrics["total_return"]) > 0
    assert min(above.alpha, above.holdout.metrics["total_return"]) < 0
    assert below.capacity == pytest.approx(size, rel=0.03)
    assert judge(PRICES, -weights).capacity == 0
    assert np.isnan(judge(PRICES.drop(columns="volume"), weights).capacity)


@pytest.mark.parametrize("costs", [{"fees": -0.0001}, {"spread": PRICES["volume"] * 1e-9}])
def test_the_cost_table_holds_the_rebates_and_spreads_that_were_paid(costs):
    weights = seer(PRICES, 0.5)
    table = judge(PRICES, weights, terms=Terms(**costs)).costs
    assert table["sharpe"].is_monotonic_decreasing
    assert evaluate(PRICES, weights, Terms(**costs)).metrics["sharpe"] in list(table["sharpe"])
