"""Entries and exits, and the exits that stops and holding times add."""

import numpy as np
import pandas as pd
import pytest
import vectorbt as vbt

from quantsel.errors import ConfigError, DataError
from quantsel.trading import Terms, backtest, evaluate
from tests.markets import random_bars
from tests.trading.ledgers import bars, orders, panel

NAMES = ("entries", "exits", "short_entries", "short_exits")


@pytest.mark.parametrize("sides", [NAMES[:2], NAMES[2:], NAMES], ids=["long", "short", "both"])
def test_signals_equal_vectorbts_filled_at_the_next_open(sides):
    for seed in range(5):
        prices, rng = random_bars(300, seed=seed), np.random.default_rng(seed)
        signals = {name: pd.Series(rng.random(300) < 0.2, prices.index) for name in sides}
        costs = {"fees": 0.001, "slippage": 0.002}
        ours = backtest(prices, **signals, **costs, borrow_fee=0)
        never = pd.Series(False, prices.index)
        shifted = {name: signals.get(name, never).shift(fill_value=False) for name in NAMES}
        theirs = vbt.Portfolio.from_signals(
            prices["close"], **shifted, **costs, price=prices["open"], init_cash=1e5
        )
        np.testing.assert_allclose(ours.value(), theirs.value(), rtol=1e-9)
        assert ours.orders.count() == theirs.orders.count() > 20


def trade_by_trade(prices, entries, side, trailing_stop=np.inf, max_hold=np.inf):
    """Each order of a rule that has no exit signal."""
    found, best, since = [], None, 0
    for t, bar in enumerate(prices.itertuples()):
        if best is None and t and entries.iloc[t - 1]:
            found.append((t, bar.open))
            best, since = bar.open, t
        elif best is not None and t - since >= max_hold:
            found.append((t, bar.open))
            best = None
        if best is not None:
            level = best * (1 - side * trailing_stop)
            if side > 0 and bar.low <= level or side < 0 and bar.high >= level:  # noqa: RUF021
                found.append((t, min(level, bar.open) if side > 0 else max(level, bar.open)))
                best = None
            else:
                best = max(best, bar.high) if side > 0 else min(best, bar.low)
    return found


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    "exits", [{"trailing_stop": 0.02}, {"max_hold": 4}, {"trailing_stop": 0.015, "max_hold": 3}]
)
def test_trailing_stops_and_holding_times_match_a_ledger(exits, side):
    prices = random_bars(400, seed=4)
    entries = pd.Series(np.random.default_rng(0).random(400) < 0.3, prices.index)
    expected = trade_by_trade(prices, entries, side, **exits)
    signal = {"entries" if side > 0 else "short_entries": entries}
    found = orders(prices, **signal, **exits)
    np.testing.assert_allclose([(bar, price) for bar, _, price in found], expected, atol=1e-6)
    cash = 1e5
    for (_, entry), (_, leave) in zip(expected[::2], expected[1::2], strict=False):
        cash += side * cash / entry * (leave - entry)
    value = backtest(prices, **signal, **exits, fees=0, borrow_fee=0).value()
    assert value.iloc[expected[len(expected) // 2 * 2 - 1][0]] == pytest.approx(cash)


def test_a_stopped_trade_waits_for_a_new_entry():
    prices, entries = bars(100, 100, *[80] * 38), [t in (0, 30) for t in range(40)]
    found = orders(prices, entries=entries, stop_loss=0.05, cooldown=3)
    assert found == [(1, "B", 100), (2, "S", 80), (31, "B", 80)]


def test_a_target_sits_out_the_cooldown_after_the_longest_hold():
    found = orders(bars(*[10] * 8), [1] * 8, max_hold=2, cooldown=3)
    assert [order[0] for order in found] == [1, 3, 7]


def test_a_panels_entries_take_equal_shares_and_leave_the_others_alone():
    prices = panel(A=bars(10, 10, 12, 12), B=bars(20, 20, 20, 20))
    entries = pd.DataFrame({"A": [1, 1, 1, 0], "B": [0, 0, 1, 0]}, prices.index.levels[0])
    assert list(backtest(prices, entries=entries, fees=0).assets().iloc[-1]) == [5000, 2500]
    sized = backtest(prices, entries=entries, size=0.1, fees=0)
    np.testing.assert_allclose(sized.assets().iloc[-1], [1000, 510])


def test_signals_may_label_their_columns_as_vectorbts_indicators_do():
    prices = panel(A=bars(10, 10), B=bars(20, 20))
    entries = pd.DataFrame({(14, "B"): True, (14, "A"): False}, prices.index.levels[0])
    assert orders(prices, entries=entries) == [(1, "B", 20)]


def test_a_missing_signal_is_false_and_other_numbers_are_refused():
    prices = bars(10, 11, 12)
    assert orders(prices, entries=[np.nan, 1, np.nan]) == [(2, "B", 12)]
    with pytest.raises(DataError, match="exits must be True or False, but one is -1 on 2020-01-07"):
        backtest(prices, entries=[1, 0, 0], exits=[0, -1, 0])
    for given in ({}, {"exits": [1] * 3}, {"weights": [1] * 3, "entries": [1] * 3}):
        with pytest.raises(ConfigError, match="either weights"):
            backtest(prices, **given)


def test_round_trips_are_counted_apart_from_rebalances():
    prices = bars(*[10] * 6)
    result = evaluate(prices, pd.Series([0.5, 1, 0.4, -0.5, 0, 0], prices.index), Terms(fees=0))
    metrics = result.metrics
    assert (metrics["trades"], metrics["rebalances"], len(result.trades)) == (2, 2, 2)
    traded, years = 0.5 + 0.5 + 0.6 + 0.9 + 0.5, 6 / metrics["bars_per_year"]
    assert metrics["turnover"] == pytest.approx(traded / 2 / years, rel=1e-4)


def test_each_period_may_have_its_own_trading_rules():
    prices = bars(100, 100, 90, 90, 88, 88)
    terms = {prices.index[0]: Terms(), prices.index[4]: Terms(stop_loss=0.05)}
    trade = evaluate(prices, pd.Series(1.0, prices.index), terms).trades.iloc[0]
    assert (trade["exit_time"], trade["exit_price"]) == (prices.index[4], 88)
