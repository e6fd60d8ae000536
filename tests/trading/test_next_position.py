"""Fed one bar at a time, a backtest foretells its own positions."""

import numpy as np
import pandas as pd
import pytest

from quantsel.panel import Panel
from quantsel.trading import Terms, evaluate, rule, unfiltered_weights
from tests.markets import ragged_panel
from tests.trading.ledgers import bars, orders

RULES = {
    "band": 0.03,
    "min_hold": 3,
    "max_hold": 9,
    "stop_loss": 0.03,
    "trailing_stop": 0.04,
    "take_profit": 0.04,
    "cooldown": 2,
}


def market(seed):
    """Listings, gaps, a delisting, a spell out of the index, and a holiday on a Friday."""
    prices = ragged_panel(70, seed=seed, volatility=0.02).drop(pd.Timestamp("2015-02-13"), level=0)
    times, symbols = (prices.index.get_level_values(level) for level in (0, 1))
    member = ~((symbols == "S0") & (times > "2015-01-20") & (times < "2015-02-05"))
    return Panel.of(prices.assign(member=member))


def check_each_bar(panel, backtest):
    """What was announced at each close, with its stop levels, is what the next bar did."""
    whole = backtest(panel)
    shares = whole.portfolio.assets().to_numpy()
    records, seen = whole.portfolio.orders.values, 0
    for t in range(2, len(panel.times) - 1):
        part = backtest(panel.between(last=panel.times[t]))
        np.testing.assert_array_equal(part.returns, whole.returns.iloc[: t + 1])
        np.testing.assert_array_equal(part.holdings, whole.holdings.iloc[: t + 1])
        plan = part.next_position
        np.testing.assert_allclose(plan["held"], whole.holdings.iloc[t], atol=1e-9)
        # The next bar as the plan takes it: every symbol opens at its last close.
        if not panel.has_bar[t + 1][plan["trades"]].all():
            continue
        for column, row in enumerate(plan.itertuples()):
            if not panel.has_bar[t + 1, column]:
                continue
            side, (low, high) = (
                np.sign(row.weight),
                (panel[f][t + 1, column] for f in ("low", "high")),
            )
            floor, ceiling = (row.stop_loss, row.take_profit)[:: int(side) or 1]
            stopped = low <= floor or high >= ceiling
            assert np.sign(shares[t + 1, column].round(6)) == (0 if stopped else side)
            traded = ((records["idx"] == t + 1) & (records["col"] == column)).any()
            assert traded == (row.trades or stopped)
            seen += row.trades
    assert seen > 5


def gapless(panel):
    """Each bar opens at the close before, so that sizes and levels are known exactly."""
    frame = panel.frame.assign(open=panel.frame["close"].groupby(level=1).shift())
    frame["open"] = frame["open"].fillna(frame["close"])
    ends = frame[["open", "high", "low"]]
    return Panel.of(frame.assign(high=ends.max(axis=1), low=ends.min(axis=1)))


@pytest.mark.parametrize("rebalance", [None, 3, "weekly"])
@pytest.mark.parametrize("rules", [{}, RULES], ids=["plain", "every rule"])
def test_weights(rules, rebalance):
    panel, rng = gapless(market(1)), np.random.default_rng(0)
    weights = panel.long(rng.choice([-0.2, 0, 0.1, 0.2], (24, 4)).repeat(3, axis=0)[:69])
    terms = Terms(rebalance=rebalance, cash_rate=0.03, **rules)
    check_each_bar(panel, lambda past: evaluate(past, weights[past.index], terms))


@rule
def swing(bars):
    move = bars["close"].pct_change()
    return move < -0.015, move > 0.02, move > 0.025, move < -0.01


@pytest.mark.parametrize("rebalance", [None, 2])
def test_a_rule(rebalance):
    terms = Terms(rebalance=rebalance, **RULES)

    def backtest(past):
        weights = unfiltered_weights(swing, past.index, past, {}, terms)
        return evaluate(past, weights, swing.terms_for(terms, {}))

    check_each_bar(gapless(market(2)), backtest)


def test_the_plan_keeps_a_held_position_against_its_target_and_gives_its_levels():
    prices = bars(100, 100, 110, 108)
    terms = Terms(fees=0, min_hold=5, stop_loss=0.1, trailing_stop=0.05, take_profit=0.2)
    plan = evaluate(prices, pd.Series([1, 1, -1, -1], prices.index), terms).next_position
    assert list(plan.iloc[0]) == pytest.approx([1, 1, False, 104.5, 120])
    plan = evaluate(prices, pd.Series([0, 0, 0, -0.5], prices.index), terms).next_position
    assert list(plan.iloc[0]) == pytest.approx([-0.5, 0, True, 108 * 1.05, 108 * 0.8])


def test_a_schedule_keeps_to_first_bars_over_a_monday_holiday_and_is_a_bar_late_after_a_friday():
    prices = bars(*[10] * 20).drop(pd.to_datetime(["2020-01-13", "2020-01-24"]))
    found = orders(prices, np.linspace(0.1, 1, 18), rebalance="weekly")
    assert [prices.index[order[0]].day for order in found] == [7, 14, 20, 28]
