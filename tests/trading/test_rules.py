from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import quantsel as qs
from quantsel.errors import ConfigError, DataError, LookAheadError, PluginError
from quantsel.optimization import Search, optimize
from quantsel.trading import (
    Rule,
    Terms,
    audit_strategy,
    evaluate,
    load_strategy,
    rule_trades,
    target_weights,
    unfiltered_weights,
)
from tests.markets import ragged_panel, random_bars, replace_after
from tests.trading.ledgers import bars

PRICES = random_bars(600)
STOPS = {"stop_loss": 0.015, "trailing_stop": 0.02, "take_profit": 0.03, "max_hold": 6}


@qs.rule(grid={"fall": [0.005, 0.01]})
def swing(bars, *, fall=0.01):
    move = bars["close"].pct_change()
    return move < -fall, move > 0.01, move > 0.015, move < -0.004


def traded(rule, prices, forecasts=None, parameters=None, **options):
    terms, parameters = Terms(**options), parameters or {}
    if forecasts is None:
        weights = unfiltered_weights(rule, prices.index, prices, parameters, terms)
    else:
        weights = target_weights(rule, forecasts, prices, parameters, terms)
    return evaluate(prices, weights, rule.terms_for(terms, parameters))


@pytest.mark.parametrize("rules", [{}, STOPS, STOPS | {"min_hold": 3}, STOPS | {"rebalance": 2}])
def test_a_rules_weights_and_trades_are_those_of_its_signals(rules):
    signals = dict(
        zip(("entries", "exits", "short_entries", "short_exits"), swing(PRICES), strict=True)
    )
    direct = qs.backtest(PRICES, **signals, **rules, slippage=0.001)
    result = traded(swing, PRICES, **rules, slippage=0.001)
    np.testing.assert_allclose(result.equity * 1e5, direct.value())
    table = rule_trades(swing, PRICES, terms=Terms(**rules, slippage=0.001)).dropna()
    closed = result.trades.query("status == 'closed'")
    np.testing.assert_allclose(table["return"], closed["return"], atol=1e-12)
    assert list(table["end_time"]) == list(closed["exit_time"])
    assert len(table) > 40


def test_a_trade_is_labelled_by_its_net_return_where_it_was_decided():
    prices = bars(10, 9, 10, 11, 12, 9, 9.5)
    dip = qs.rule(lambda bars: (bars["close"] < 9.2, bars["close"] > 10.5))
    table = rule_trades(dip, prices, terms=Terms(fees=0.01))
    assert list(table.index) == list(prices.index[[1, 5]])
    assert table["return"].iloc[0] == pytest.approx((12 * 0.99 - 10 * 1.01) / 10)
    assert table["end_time"].iloc[0] == prices.index[4]
    assert table.iloc[1][["return", "end_time"]].isna().all()


@pytest.mark.parametrize("prices", [PRICES, ragged_panel(300, ragged=False)], ids=["one", "panel"])
def test_a_filter_takes_or_skips_each_trade_whole(prices):
    forecasts = pd.Series(np.random.default_rng(0).normal(size=len(prices)), prices.index)
    table = rule_trades(swing, prices, terms=Terms(**STOPS)).dropna()
    taken = table[forecasts[table.index] > 0.3]
    result = traded(swing, prices, forecasts, {"min_score": 0.3}, **STOPS)
    closed = result.trades.query("status == 'closed'")
    np.testing.assert_allclose(np.sort(closed["return"]), np.sort(taken["return"]), atol=1e-12)
    assert result.metrics["rebalances"] == 0
    assert 10 < len(taken) < len(table) / 2


def test_a_forecast_at_entry_may_size_the_trade():
    prices = bars(9, 10, 11, 9, 10, 11, 9, 10)
    dip = qs.rule(lambda bars: (bars["close"] < 9.5, bars["close"] > 10.5))
    forecasts = pd.Series([0.2, 9, 9, 0.9, -9, 0, np.nan, 9], prices.index)
    weights = target_weights(dip, forecasts, prices, {"min_score": 0.1, "full_at": 0.4})
    np.testing.assert_allclose(weights, [0.25, 0.25, 0, 1, 1, 0, 0, 0])


def test_a_rule_of_wide_tables_equals_one_of_each_symbols_bars():
    prices = ragged_panel(200, 3)
    wide = qs.rule(swing.function, wide=True)
    pd.testing.assert_frame_equal(rule_trades(wide, prices), rule_trades(swing, prices))
    assert traded(swing, prices).holdings.abs().sum(axis=1).max() > 0.8


def test_a_wide_rule_may_label_its_columns_as_vectorbts_indicators_do():
    @qs.rule(wide=True)
    def cross(prices):
        above = pd.concat({(5, 20): prices["close"].diff(5) > 0}, axis=1).iloc[:, ::-1]
        return above, ~above

    plain = qs.rule(lambda bars: (bars["close"].diff(5) > 0, bars["close"].diff(5) <= 0))
    prices = ragged_panel(200, 2, ragged=False)
    pd.testing.assert_frame_equal(rule_trades(cross, prices), rule_trades(plain, prices))


def test_later_prices_change_no_finished_trade():
    cut, terms = PRICES.index[400], Terms(**STOPS)
    before, after = (
        rule_trades(swing, p, terms=terms) for p in (PRICES, replace_after(PRICES, cut))
    )
    pd.testing.assert_frame_equal(before[before["end_time"] < cut], after[after["end_time"] < cut])


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda b: (b["close"].shift(-1) > b["close"], None),
        lambda b: (b["close"].diff() < -1, b["close"] > b["close"].mean()),
    ],
)
def test_a_rule_that_looks_ahead_is_refused(function, wide):
    with pytest.raises(LookAheadError, match="rule '<lambda>' looks ahead"):
        optimize(ragged_panel(200), None, qs.rule(function, wide=wide))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda b: b["close"] > 0, PluginError, r"must return \(entries, exits\)"),
        (lambda b: (b["close"], None), DataError, "True or False"),
        (lambda b: (b["close"][1:] > 0, None), PluginError, "entries must have the shape"),
        (lambda b: b["Close"], PluginError, "KeyError"),
        (lambda b, n: None, PluginError, "defaults"),
        (lambda b, min_score=1: None, PluginError, "filter's parameter"),
    ],
)
def test_a_faulty_rule_is_named(function, error, message):
    with pytest.raises(error, match=message):
        rule_trades(qs.rule(function), PRICES)


def test_the_shipped_rule_loads_is_causal_and_travels_to_workers():
    file = Path(__file__).parents[2] / "strategies/dip_buying.py"
    dip = cloudpickle.loads(cloudpickle.dumps(load_strategy(str(file))))
    assert isinstance(dip, Rule)
    audit_strategy(dip, None, ragged_panel(400))
    assert len(rule_trades(dip, qs.sample_prices())) > 100


def test_a_rule_alone_is_searched_with_its_stops():
    search = Search(grid={"fall": [0.005, 0.01], "backtest.stop_loss": [0.01, 0.02, None]})
    result = optimize(PRICES, None, swing, search)
    assert result.candidates["sharpe"].nunique() == 6
    for _, row in result.candidates.iterrows():
        stop = None if np.isnan(row["backtest.stop_loss"]) else row["backtest.stop_loss"]
        alone = traded(swing, PRICES, None, {"fall": row["fall"]}, stop_loss=stop)
        assert row["sharpe"] == pytest.approx(alone.metrics["sharpe"])
    assert optimize(PRICES, None, swing).searched == ["fall"]
    with pytest.raises(ConfigError, match="no model"):
        optimize(PRICES, None, swing, Search(grid={"min_score": [0, 1]}))


def test_a_search_relabels_once_for_each_rule_and_stop_and_counts_every_candidate():
    calls = []

    def foresight(upstream):
        calls.append(upstream)
        return rule_trades(swing, PRICES, upstream)["return"].reindex(PRICES.index)

    grid = {"min_score": [-1, 0], "fall": [0.005, 0.01], "backtest.max_hold": [2, 5]}
    result = optimize(PRICES, foresight, swing, Search(grid=grid, prefer="peak"))
    assert calls == [{"fall": f, "backtest.max_hold": n} for f in grid["fall"] for n in (2, 5)]
    assert (len(result.candidates), result.parameters["min_score"]) == (8, 0)
    assert result.upstream in calls
    winner = evaluate(PRICES, result.weights, swing.terms_for(Terms(), result.parameters))
    assert winner.metrics == result.in_sample
    assert (winner.trades.query("status == 'closed'")["pnl"] > 0).all()
