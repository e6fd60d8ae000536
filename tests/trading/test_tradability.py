"""No position or profit that no one could have had."""

import numpy as np
import pandas as pd
import pytest

from quantsel.panel import Panel
from quantsel.trading import Terms, buy_and_hold, evaluate, load_strategy, target_weights
from tests.markets import ragged_panel
from tests.trading.ledgers import bars, orders, panel

FREE = Terms(fees=0, margin_rate=0)


def ranged(*closes, **columns):
    """Bars with a range and volume, but for those whose volume is given as under 10."""
    table = bars(*closes, **{"volume": [900] * len(closes)} | columns)
    wide = np.where(table["volume"] >= 10, 0.01, 0.0)
    return table.assign(high=table["high"] * (1 + wide), low=table["low"] * (1 - wide))


def test_an_order_waits_out_a_suspension():
    prices = ranged(10, 10, 10, 10, 13, 13, volume=[900, 800, 0, 0, 5000, 900])
    assert orders(prices, [0, 1, 1, 1, 1, 1]) == [(4, "B", 13)]


def test_an_order_waits_while_the_price_is_locked_at_its_limit():
    prices = ranged(10, 11, 12.1, 13.31, 13.4, volume=[900, 800, 3, 2, 5000])
    assert orders(prices, [0, 1, 1, 1, 1]) == [(4, "B", 13.4)]


def test_a_bar_with_a_range_but_no_volume_still_trades():
    prices = ranged(10, 10, 11, 12).assign(volume=[900, 800, 0, 700])
    assert orders(prices, [0, 1, 1, 1]) == [(2, "B", 11)]


@pytest.mark.parametrize("reopens", [7.5, 9.9])
def test_a_stop_that_a_locked_bar_passes_fills_at_the_next_tradable_open(reopens):
    prices = ranged(10, 10, 9, 8.1, reopens, volume=[900, 900, 1, 1, 900])
    assert orders(prices, [1] * 5, stop_loss=0.05) == [(1, "B", 10), (4, "S", reopens)]


@pytest.mark.parametrize("rules", [{}, {"rebalance": "monthly"}, {"min_hold": 50}, {"band": 1}])
def test_leaving_the_index_sells_whatever_the_rules(rules):
    prices = bars(10, 10, 11, 12, 13, 14, member=[1, 1, 1, 0, 0, 0])
    assert orders(prices, [1] * 6, **rules) == [(1, "B", 10), (4, "S", 13)]
    assert orders(prices, entries=[True] * 6, **rules) == [(1, "B", 10), (4, "S", 13)]


def test_non_members_get_no_position_and_no_share_of_the_benchmark():
    prices = panel(
        A=bars(10, 10, 10, 10, 10, 10, member=[1] * 6),
        B=bars(10, 20, 40, 80, 80, 120, member=[0, 0, 0, 1, 1, 1]),
    )
    asked = evaluate(prices, pd.Series(0.5, prices.index), FREE)
    assert list(asked.holdings["B"] > 0) == [False] * 4 + [True] * 2
    held = buy_and_hold(prices, prices.index, FREE)
    np.testing.assert_allclose(held.holdings["A"].iloc[1:5], [1, 1, 1, 0.5])
    assert asked.equity.iloc[-1] == held.equity.iloc[-1] == pytest.approx(1.25)
    best = target_weights(load_strategy("top_k"), prices["close"], prices, {"k": 1})
    assert list(best.unstack()["A"]) == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("missing", [True, False], ids=["no bars", "suspended bars"])
def test_a_long_halt_frees_the_book_and_its_owner_still_bears_the_gap(missing):
    pause = [np.nan if missing else 20] * 16
    halted = ranged(20, 20, 20, *pause, 5, 5, volume=[900] * 3 + [0] * 16 + [900] * 2)
    prices = panel(A=ranged(*[50] * 21), B=halted)
    weights = pd.DataFrame({"A": [0, 0] + [1] * 19, "B": [1, 1] + [0] * 19}, halted.index)
    result = evaluate(prices, weights, FREE)
    assert list(result.holdings["A"].iloc[7:9]) == [0, pytest.approx(1)]
    assert result.holdings["B"].iloc[-1] == 0
    assert result.equity.iloc[-1] == pytest.approx(0.25)
    np.testing.assert_allclose(result.portfolio.value(), result.equity * 1e5)


def test_a_waiting_order_does_not_make_the_others_trade_off_schedule():
    halted = ranged(*[20] * 5, volume=[900, 0, 0, 900, 900])
    prices = panel(A=ranged(10, 10, 11, 12, 13), B=halted)
    found = orders(prices, pd.Series(0.4, prices.index), rebalance="monthly")
    assert found == [(1, "B", 10), (3, "B", 20)]


@pytest.mark.parametrize("seed", range(12))
def test_any_terms_on_a_troubled_panel_keep_the_books_and_read_no_later_bar(seed):
    rng = np.random.default_rng(seed)
    prices = ragged_panel(90, seed=seed, volatility=rng.choice([0.02, 0.25]))
    times, symbols = (prices.index.get_level_values(level) for level in (0, 1))
    halted = (symbols == "S0") & (times > "2015-02-01") & (times < "2015-02-18")
    prices.loc[halted] = [prices.loc[("2015-01-30", "S0"), "close"]] * 4 + [0]
    prices["member"] = rng.random(len(prices)) > 0.03
    prices = prices[(symbols != "S1") | (times < "2015-03-01") | (times > "2015-03-20")]
    draws = rng.normal(size=(30, 4)).repeat(3, axis=0)
    weights = Panel.of(prices).table(3 * draws / np.abs(draws).sum(axis=1, keepdims=True))
    options = {"band": 0.05, "rebalance": "weekly", "min_hold": 4, "max_hold": 7, "impact": 1}
    options |= {"stop_loss": 0.1, "trailing_stop": 0.15, "cash_rate": 0.05, "funding_rate": 0.3}
    terms = Terms(max_leverage=3, **{k: v for k, v in options.items() if rng.random() < 0.5})

    whole, cut = evaluate(prices, weights, terms), weights.index[rng.integers(20, 85)]
    np.testing.assert_allclose(whole.portfolio.value() / 1e5, whole.equity, atol=1e-8)
    part = evaluate(prices.loc[:cut], weights.loc[:cut, prices.loc[:cut].index.unique(1)], terms)
    np.testing.assert_allclose(part.returns, whole.returns[:cut], atol=1e-12)
