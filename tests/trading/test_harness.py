import warnings

import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, DataError
from quantsel.trading import Terms, backtest, buy_and_hold, evaluate
from tests.markets import ragged_panel, random_bars
from tests.trading.ledgers import bars, orders, panel

FREE = Terms(fees=0)


def ledger(prices, weights, fees, slippage, stop_loss=None, take_profit=None, cooldown=0):
    """Plain bookkeeping for symbols that trade on every bar: equity by bar, and every fill."""
    cash, equity, fills = 100_000.0, [], []
    size, entry, served = (dict.fromkeys(weights, 0.0) for _ in range(3))
    stopped = {}  # symbol: the side that was closed, and the last bar to sit out

    def fill(time, symbol, amount, price):
        nonlocal cash
        price *= 1 + np.sign(amount) * slippage
        cash -= amount * price + abs(amount) * price * fees
        before, size[symbol] = size[symbol], size[symbol] + amount
        if before * size[symbol] <= 0:
            entry[symbol] = price
        elif before * amount > 0:
            entry[symbol] = (entry[symbol] * before + price * amount) / size[symbol]
        fills.append((time, symbol, amount, price))

    def stop(row, time, symbol, open_, high, low):
        if not size[symbol] or stop_loss is None:
            return
        long = size[symbol] > 0
        floor = entry[symbol] * (1 - (stop_loss if long else take_profit))
        ceiling = entry[symbol] * (1 + (take_profit if long else stop_loss))
        if hits := [floor] * int(low <= floor) + [ceiling] * int(high >= ceiling):
            gapped = not floor < open_ < ceiling
            fill(time, symbol, -size[symbol], open_ if gapped else hits[0 if long else -1])
            stopped[symbol] = 1 if long else -1, row + cooldown

    for row, (time, target) in enumerate(weights.shift(fill_value=0.0).iterrows()):
        bar = {s: prices.loc[(time, s)] for s in size}
        back = [s for s, (side, last) in stopped.items() if target[s] * side <= 0 or row > last]
        for s in back:
            del stopped[s]
        due = back or any(target[s] != served[s] for s in size if s not in stopped)
        for s in size:
            stop(row, time, s, *[bar[s].open] * 3)
        if due:
            worth = cash + sum(size[s] * bar[s].open for s in size)
            free = [s for s in size if s not in stopped or stopped[s][0] * target[s] < 0]
            goal = {s: target[s] * worth / bar[s].open for s in free}
            for s in goal:
                if (size[s] - goal[s]) * bar[s].open > 1e-3:
                    fill(time, s, goal[s] - size[s], bar[s].open)
            buys = {s: goal[s] - size[s] for s in goal if (goal[s] - size[s]) * bar[s].open > 1e-3}
            bill = sum(buys[s] * bar[s].open for s in buys) * (1 + slippage) * (1 + fees)
            share = min(1, cash / bill) if buys else 0
            for s in buys:
                fill(time, s, buys[s] * share, bar[s].open)
            served = dict(target)
        for s in size:
            stop(row, time, s, bar[s].open, bar[s].high, bar[s].low)
        equity.append(cash + sum(size[s] * bar[s].close for s in size))
    return np.array(equity), pd.DataFrame(fills, columns=["time", "symbol", "size", "price"])


def held_choices(prices, choices, seed):
    """Rows of `choices` drawn at random, each kept for four bars."""
    close = prices["close"].unstack()
    picks = np.random.default_rng(seed).integers(len(choices), size=len(close)).repeat(4)
    return pd.DataFrame(np.array(choices, float)[picks[: len(close)]], close.index, close.columns)


CASES = {
    "long": [[0], [1], [0.4]],
    "short": [[0], [-1], [-0.5]],
    "reversal": [[1], [-1]],
    "long panel": [[0.5, 0.5, 0], [0, 0.3, 0.7], [0.2, 0, 0], [1, 0, 0]],
    "long-short panel": [[0.5, -0.5, 0], [-0.3, 0.3, 0.3], [0, 0, 0], [0, 0.2, -0.8]],
}


@pytest.mark.parametrize("stops", [{}, {"stop_loss": 0.01, "take_profit": 0.015, "cooldown": 6}])
@pytest.mark.parametrize("case", CASES)
def test_equity_and_fills_match_a_ledger(case, stops):
    prices = ragged_panel(150, len(CASES[case][0]), ragged=False, seed=3)
    weights = held_choices(prices, CASES[case], seed=1)
    equity, fills = ledger(prices, weights, 0.001, 0.002, **stops)
    result = evaluate(prices, weights, Terms(fees=0.001, slippage=0.002, borrow_fee=0, **stops))
    portfolio = backtest(prices, weights, **result.terms.options())
    records = portfolio.orders.values

    np.testing.assert_allclose(portfolio.value(), equity, rtol=1e-9)
    np.testing.assert_allclose(result.equity * 100_000, equity, rtol=1e-9)
    assert list(weights.index[records["idx"]]) == list(fills["time"])
    np.testing.assert_allclose(records["size"] * (1 - 2 * records["side"]), fills["size"])
    np.testing.assert_allclose(records["price"], fills["price"])
    assert result.trades["pnl"].sum() == pytest.approx(equity[-1] - 100_000)
    assert len(result.trades) == result.metrics["trades"] == portfolio.positions.count() > 5


def test_agrees_with_backtesting_py():
    import backtesting

    prices = random_bars(400, seed=2)
    weights = (prices["close"] > prices["close"].rolling(20).mean()).astype(float)
    weights.iloc[-3:] = 0.0

    class Follow(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            if not weights.iloc[len(self.data) - 1]:
                self.position.close()
            elif not self.position:
                self.buy()

    with warnings.catch_warnings(action="ignore"):
        peer = backtesting.Backtest(
            prices.rename(columns=str.title), Follow, cash=1e12, commission=0.001
        ).run()
    ours = evaluate(prices, weights, Terms(fees=0.001, cash=1e12))
    np.testing.assert_allclose(ours.equity * 1e12, peer._equity_curve["Equity"], rtol=1e-7)
    assert list(ours.trades["entry_time"]) == list(peer._trades["EntryTime"])
    np.testing.assert_allclose(ours.trades["exit_price"], peer._trades["ExitPrice"])


def test_metrics_are_vectorbts_own():
    prices = ragged_panel(300)
    result = evaluate(prices, held_choices(prices, [[0.25] * 4, [0.5, 0, -0.2, 0.3]], seed=0))
    portfolio = result.portfolio
    expected = {
        "total_return": portfolio.total_return(),
        "annual_return": portfolio.annualized_return(),
        "volatility": portfolio.annualized_volatility(),
        "sharpe": portfolio.sharpe_ratio(),
        "sortino": portfolio.sortino_ratio(),
        "calmar": portfolio.calmar_ratio(),
        "max_drawdown": portfolio.max_drawdown(),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("freq", "per_year"), [("B", 260.9), ("D", 365.25), ("h", 8766)])
def test_the_portfolio_is_annualised_by_its_calendar(freq, per_year):
    import vectorbt as vbt

    prices = random_bars(600, freq=freq).asfreq(freq)
    portfolio = backtest(prices, np.ones(600))
    returns = portfolio.returns()
    expected = returns.mean() / returns.std() * per_year**0.5
    assert portfolio.sharpe_ratio() == pytest.approx(expected, rel=1e-3)
    assert portfolio.stats("sharpe_ratio").iloc[0] == pytest.approx(expected, rel=1e-3)
    assert pd.Timedelta(vbt.settings["returns"]["year_freq"]) == pd.Timedelta(days=365)


def test_fills_come_at_the_next_open_or_else_the_next_close():
    prices = bars(10, 11, 12, 13, open=[9, 10.5, np.nan, 12.5])
    assert orders(prices, [1, 0, 0, 1]) == [(1, "B", 10.5), (2, "S", 12)]
    assert orders(prices[["close"]], [1, 1, 0, 0]) == [(1, "B", 11), (3, "S", 13)]


def test_nan_is_no_signal():
    assert orders(bars(10, 11, 12, 13, 14), [np.nan, 1, np.nan, 0, 0]) == [
        (2, "B", 12),
        (4, "S", 14),
    ]


@pytest.mark.parametrize("weight", [-1.0, 0.5, 1.0])
def test_a_constant_target_trades_once(weight):
    assert len(orders(random_bars(100), [weight] * 100, fees=0.001)) == 1


@pytest.mark.parametrize("weight", [2.0, -2.0, np.inf])
def test_leverage_is_refused(weight):
    with pytest.raises(DataError, match="leverage on 2020-01-07"):
        backtest(bars(10, 11, 12), [0, weight, 0])


def test_leverage_counts_every_symbol_and_carried_weights():
    prices = ragged_panel(10, 2, ragged=False)
    weights = prices["close"].unstack() * np.nan
    weights.iloc[0, 0], weights.iloc[4, 1] = 0.7, -0.7
    with pytest.raises(DataError, match=r"1\.4x leverage"):
        backtest(prices, weights)


def test_an_exit_waits_out_a_missing_bar():
    assert orders(bars(10, 11, np.nan, 13), [1, 0, 0, 0]) == [(1, "B", 11), (3, "S", 13)]


def test_a_purchase_waits_for_the_sale_that_pays_for_it():
    prices = panel(A=bars(10, 10, np.nan, 12, 12), B=bars(20, 20, 20, 20, 20))
    weights = pd.DataFrame({"A": [1, 0, 0, 0, 0], "B": [0, 1, 1, 1, 1]}, prices.index.levels[0])
    assert orders(prices, weights) == [(1, "B", 10), (3, "S", 12), (3, "B", 20)]
    assert backtest(prices, weights, fees=0).assets().iloc[-1]["B"] == pytest.approx(6000)


def test_a_delisted_symbol_is_booked_as_sold_at_its_last_price_after_a_week():
    prices = panel(A=bars(10, 10, 5, *[np.nan] * 8), B=bars(*[20] * 10, 40))
    weights = pd.Series([1, 0] * 3 + [1] * 8, prices.index)
    assert orders(prices, weights) == [(1, "B", 10), (7, "S", 5), (8, "B", 20)]
    result = evaluate(prices, weights, FREE)
    assert result.equity.iloc[-1] == pytest.approx(1.0)
    assert list(result.trades["status"]) == ["closed", "open"]


@pytest.mark.parametrize("opens", [[10, 10, 30, 5, 5], [10, 10, 11, 5, 5]])
def test_wiped_out_equity_stays_at_zero(opens):
    prices = bars(10, 10, 30, 5, 5, open=opens)
    result = evaluate(prices, pd.Series([-1, -1, -1, 1, 1], prices.index), Terms(slippage=0.01))
    np.testing.assert_allclose(result.portfolio.value().iloc[2:], 0, atol=1e-6)
    assert result.portfolio.total_return() == pytest.approx(-1)
    assert result.metrics["max_drawdown"] == pytest.approx(-1)
    assert np.isfinite([result.metrics[key] for key in ("sharpe", "annual_return")]).all()


def test_an_account_that_fees_have_drained_is_closed():
    prices = random_bars(2000)
    result = evaluate(prices, pd.Series([1, -1] * 1000, prices.index), Terms(fees=0.02))
    assert 0 < result.equity.iloc[-1] <= 1e-6
    assert result.metrics["trades"] < 500
    np.testing.assert_allclose(result.portfolio.returns(), result.returns, atol=1e-6)


def test_stops_are_measured_from_the_fill_and_act_on_the_entry_bar():
    prices = bars(100, 120, 120, open=[100, 110, 120], low=[100, 98, 120])
    assert orders(prices, [1, 1, 1], stop_loss=0.1) == [(1, "B", 110), (1, "S", 99)]
    assert orders(prices, [1, 1, 1], take_profit=0.05) == [(1, "B", 110), (1, "S", 115.5)]
    assert orders(prices, [1, 1, 1], stop_loss=0.1, take_profit=0.05)[1] == (1, "S", 99)


def test_a_gap_fills_beyond_the_stop_and_a_new_target_re_enters():
    found = orders(bars(100, 100, 80, 80, 80, 80), [1, 1, 1, 0, 1, 1], stop_loss=0.05)
    assert found == [(1, "B", 100), (2, "S", 80), (5, "B", 80)]


@pytest.mark.parametrize(
    ("terms", "back"),
    [({}, 23), ({"cooldown": 0}, 3), ({"min_hold": 5}, 23), ({"rebalance": 8}, 25)],
)
def test_a_resized_target_sits_out_the_cooldown_after_a_stop(terms, back):
    prices, weights = bars(100, 100, *[80] * 28), np.linspace(0.5, 0.9, 30)
    found = orders(prices, weights, stop_loss=0.05, **terms)
    assert found[:3] == [(1, "B", 100), (2, "S", 80), (back, "B", 80)]


def test_buying_more_at_a_gap_does_not_dodge_the_stop():
    prices = bars(100, 100, 90, 90)
    assert orders(prices, [0.1, 1, 1, 1], stop_loss=0.05) == [(1, "B", 100), (2, "S", 90)]
    assert orders(prices, [1, -1, -1, -1], stop_loss=0.05)[1:] == [(2, "S", 90), (2, "S", 90)]


def test_holdings_are_vectorbts_asset_values_over_equity():
    prices = ragged_panel(200)
    weights = held_choices(prices, [[0.25] * 4, [0.5, 0, -0.2, 0.3]], seed=0)
    result = evaluate(prices, weights, Terms(stop_loss=0.01))
    values = result.portfolio.asset_value(group_by=False).fillna(0)
    expected = values.div(result.portfolio.value(), axis=0)
    np.testing.assert_allclose(result.holdings, expected, atol=1e-9)


def test_a_band_skips_small_changes_and_restores_large_drifts():
    flat = bars(*[10] * 6)
    weights = [0.5, 0.55, 0.7, 0.05, 0, 0]
    assert [order[0] for order in orders(flat, weights, band=0.1)] == [1, 3, 4, 5]
    assert orders(bars(10, 10, 11, 20, 21), [0.5] * 5, band=0.1) == [(1, "B", 10), (4, "S", 21)]


def test_drifts_within_the_band_do_not_crowd_out_an_entry():
    prices = panel(**{name: bars(10, 10, 10) for name in "ABCDE"})
    rows = [[0.25] * 4 + [0], [0.2] * 5, [0.2] * 5]
    weights = pd.DataFrame(rows, prices.index.levels[0], list("ABCDE"))
    held = backtest(prices, weights, fees=0, band=0.1).assets().iloc[-1]
    np.testing.assert_allclose(held, 2000)


@pytest.mark.parametrize(
    ("rebalance", "expected"),
    [(7, [1, 8, 15, 22]), ("weekly", [1, 5, 10, 15, 20]), ("monthly", [1, 20])],
)
def test_a_schedule_limits_trading_to_its_bars(rebalance, expected):
    found = orders(bars(*[10] * 25), np.linspace(0.1, 1, 25), rebalance=rebalance)
    assert [order[0] for order in found] == expected


def test_a_minimum_hold_delays_the_exit_but_not_a_stop():
    prices, weights = bars(10, 10, 9, 9, 9, 9), [1, 0, 0, 0, 0, 0]
    assert orders(prices, weights, min_hold=3)[1] == (4, "S", 9)
    assert orders(prices, weights, min_hold=3, stop_loss=0.05)[1] == (2, "S", 9)


def test_a_held_position_leaves_no_room_for_leverage():
    prices = panel(A=bars(*[10] * 5), B=bars(*[10] * 5))
    weights = pd.DataFrame({"A": [1, 0, 0, 0, 0], "B": [0, -1, -1, -1, -1]}, prices.index.levels[0])
    assets = backtest(prices, weights, fees=0, min_hold=3).assets()
    assert list(assets["B"]) == [0, 0, 0, 0, -10_000]


@pytest.mark.parametrize("seed", range(12))
def test_any_terms_keep_the_books_and_ignore_column_order(seed):
    rng = np.random.default_rng(seed)
    prices = ragged_panel(120, seed=seed, volatility=rng.choice([0.02, 0.3]))
    choices = rng.normal(size=(6, 4)) * (rng.random((6, 4)) < 0.8) + seed % 2
    weights = held_choices(prices, choices / np.abs(choices).sum(axis=1, keepdims=True), seed)
    options = {"band": 0.05, "rebalance": 3, "min_hold": 6, "stop_loss": 0.2, "take_profit": 0.3}
    terms = Terms(slippage=0.001, **{k: v for k, v in options.items() if rng.random() < 0.5})
    result = evaluate(prices, weights, terms)
    np.testing.assert_allclose(result.portfolio.value() / 1e5, result.equity, atol=1e-9)
    assert result.equity.min() >= 0

    names = dict(zip(weights, weights.columns[::-1], strict=True))
    renamed = prices.rename(names, level="symbol").sort_index()
    mirror = evaluate(renamed, weights.rename(columns=names), terms)
    np.testing.assert_allclose(mirror.equity, result.equity, atol=1e-9)


def test_buy_and_hold_pays_the_same_costs_and_obeys_no_rules():
    prices = random_bars(100)
    terms = Terms(fees=0.01, slippage=0.02, stop_loss=0.001)
    result = buy_and_hold(prices, prices.index[50:], terms)
    growth = prices["close"].iloc[-1] / (prices["open"].iloc[51] * 1.01 * 1.02)
    assert result.equity.iloc[-1] == pytest.approx(growth)
    assert result.metrics["start"] == prices.index[50]


def test_buy_and_hold_follows_listings_on_a_panel():
    prices = ragged_panel(200)
    portfolio = buy_and_hold(prices, prices.index).portfolio
    assert list((portfolio.assets().iloc[[10, 100, 190]] > 0).sum(axis=1)) == [3, 4, 3]
    assert len(set(portfolio.orders.values["idx"])) <= 7


def test_no_trades_give_zeros():
    prices = random_bars(50)
    result = evaluate(prices, pd.Series(0.0, prices.index))
    assert result.trades.empty
    assert {result.metrics[k] for k in ("sharpe", "sortino", "calmar", "total_return")} == {0.0}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p, w: (p, w.shift(1, freq="h")), "the prices lack"),
        (lambda p, w: (p, w.reset_index(drop=True)), "the prices lack"),
        (lambda p, w: (p, w.tz_localize("UTC")), "the prices lack"),
        (lambda p, w: (p, pd.concat([w, w])), "twice"),
        (lambda p, w: (p, w.to_numpy()[1:]), "Series or DataFrame"),
        (lambda p, w: (p, w.map(lambda _: "long")), "numbers"),
        (lambda p, w: (p, pd.DataFrame({"A": w, "B": w})), "symbol A"),
        (lambda p, w: (ragged_panel(20), w), "several symbols"),
        (lambda p, w: (p - 100, w), "positive prices"),
        (lambda p, w: (p[::-1], w), "oldest first"),
        (lambda p, w: (p[:1], w[:1]), "two bars"),
    ],
)
def test_bad_input_is_named(spoil, message):
    prices = random_bars(20)
    with pytest.raises(DataError, match=message):
        backtest(*spoil(prices, pd.Series(1.0, prices.index)))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"fees": -0.1}, "fees"),
        ({"fees": np.nan}, "fees"),
        ({"stop_loss": 5}, "less than 1"),
        ({"rebalance": "M"}, "monthly"),
        ({"stoploss": 0.1}, "did you mean 'stop_loss'"),
    ],
)
def test_bad_terms_are_named(option, message):
    with pytest.raises(ConfigError, match=message):
        backtest(bars(1, 2), [1, 1], **option)
