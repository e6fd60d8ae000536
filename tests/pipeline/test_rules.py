"""A researcher's own rule through the whole pipeline, and searches that change what is learnt."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import quantsel as qs
from quantsel.errors import ConfigError, DataError
from quantsel.trading import rule_trades
from tests.markets import ragged_panel, random_bars, replace_after

RULE = """
import quantsel as qs

@qs.rule(grid={"fall": [0.002, 0.004, 0.5], "backtest.max_hold": [2, 3]})
def dip(bars, *, fall=0.002, both=False):
    move = bars["close"].pct_change()
    return move < -fall, None, (move > fall) & both, None
"""


@pytest.fixture(scope="module")
def market():
    """Returns follow `mood`, a slow field that the rule knows nothing of."""
    rng = np.random.default_rng(0)
    mood = pd.Series(rng.normal(size=4000)).ewm(alpha=0.05).mean().to_numpy() * 6
    moves = 0.01 * (rng.normal(size=4000) + 0.8 * np.r_[0, 0, mood[:-2]])
    days = pd.bdate_range("2005-01-03", periods=4000, name="time")
    return pd.DataFrame({"close": 100 * np.exp(moves.cumsum()), "mood": mood}, days)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    file = tmp_path_factory.mktemp("code") / "dip.py"
    file.write_text(RULE)
    return {
        "features": {"names": ["rsi", "volatility"], "formulas": {"feel": "mood"}},
        "strategy": {"name": str(file)},
        "model": {"params": {"n_estimators": 15}},
        "compare_all_features": False,
    }


@pytest.fixture(scope="module")
def result(config, market, tmp_path_factory):
    return qs.run(config, tmp_path_factory.mktemp("runs") / "run", prices=market)


def test_a_filter_is_learnt_from_trades_and_judged_against_the_unfiltered_rule(result, market):
    assert result.selection.loc["feel", "status"] == "confirmed"
    assert result.judgement.benchmark_name == "the unfiltered rule"
    assert result.judgement.difference_interval[0] > 0
    assert len(result.windows[0].search.candidates) == 3 * 2 * 6
    assert result.parameters["fall"] < 0.5  # which leaves no trade to learn from
    every = rule_trades(result.system.rule, market, result.parameters)
    every = every.loc[result.windows[0].test_start : market.index[-2]]
    assert len(result.judgement.benchmark.trades) == len(every)
    taken = every[result.forecasts[every.index] > result.parameters["min_score"]]
    assert 0 < len(result.trades) == len(taken) < len(every)
    assert result.skill.table.loc[("rank_ic", "model"), "low"] > 0


def test_the_holdout_has_no_say_in_the_filter(result, config, market):
    other = qs.run(config, prices=replace_after(market, result.windows[0].test_start))
    assert_frame_equal(other.windows[0].search.candidates, result.windows[0].search.candidates)
    assert_frame_equal(other.selection, result.selection)


def test_a_saved_filter_gives_its_signal_and_refits(result, market, tmp_path):
    today = qs.signal(result.folder, market)
    assert_series_equal(today.history["weight"], result.weights)
    assert today.notes == ()
    assert qs.refit(result.folder, tmp_path / "refit", market).time == market.index[-1]


def test_a_filter_tells_longs_from_shorts(config, market, tmp_path):
    both = {"strategy": config["strategy"] | {"params": {"both": True, "fall": 0.004}}}
    result = qs.run(config | both, tmp_path / "run", prices=market)
    assert {"trade_side", "feel"} <= set(result.selected)
    assert set(result.trades["direction"]) == {"long", "short"}
    assert_series_equal(qs.signal(result.folder, market).history["weight"], result.weights)
    # On the day of an entry its trade is not filled yet, and its side must be known all the same.
    entries = rule_trades(result.system.rule, market, result.parameters).iloc[-6:]
    for day, side in entries["side"].items():
        assert result.system.inputs(market.loc[:day])["trade_side"].iloc[-1] == side
        assert qs.signal(result.folder, market.loc[:day]).notes == ()


def test_with_no_model_the_rule_alone_is_searched_and_judged(config, tmp_path):
    panel, alone = ragged_panel(500), config | {"model": False}
    result = qs.run(
        alone | {"walk_forward": {"train": 200, "test": 150}}, tmp_path / "run", prices=panel
    )
    assert (result.selected, result.skill) == ([], None)
    assert result.judgement.benchmark_name == "buy-and-hold"
    assert result.judgement.candidates == 2 * 6
    assert len(result.trades) > 20
    assert qs.signal(result.folder, panel).notes == ()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"label": {"horizon": 3}}, "leave the label out"),
        ({"model": False, "strategy": {}}, "needs a rule"),
        ({"optimize": {"grid": {"label.horizon": [1, 2]}}}, "trades are its labels"),
        ({"strategy": {}, "optimize": {"grid": {"label.horizn": [1]}}}, "did you mean 'horizon'"),
        ({"strategy": {}, "optimize": {"grid": {"label.horizon": [0]}}}, "horizon"),
    ],
)
def test_settings_at_odds_are_refused_before_any_price_is_read(config, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        qs.run(config | {"data": {"path": "missing.csv"}} | settings)


def test_too_few_trades_to_learn_from_are_counted(config, market):
    with pytest.raises(DataError, match=r"closed \d+ trades .* model: false"):
        qs.run(config, prices=market.iloc[:300])


def test_a_search_over_windows_and_horizons_fits_the_winners(tmp_path):
    bars = random_bars(900, clustering=0.6)
    base = {
        "features": {"names": ["natr", "rsi"]},
        "label": {"kind": "volatility"},
        "selection": False,
        "model": {"params": {"n_estimators": 5}},
    }
    grid = {"features.windows": [[4, 9], 30], "label.horizon": [3, 8]}
    result = qs.run(base | {"optimize": {"grid": grid}}, tmp_path / "run", prices=bars)
    candidates, won = result.windows[0].search.candidates, result.parameters
    assert result.judgement.candidates == candidates["sharpe"].nunique() == 4
    windows = np.ravel(won["features.windows"]).tolist()
    fixed = base | {"features": base["features"] | {"windows": windows}}
    fixed["label"] = base["label"] | {"horizon": won["label.horizon"]}
    direct = qs.run(fixed, prices=bars)
    assert_series_equal(result.forecasts, direct.forecasts)
    assert_frame_equal(result.skill.table, direct.skill.table)
    assert qs.signal(result.folder, bars).notes == ()


def test_the_benchmark_can_be_named(tmp_path):
    panel = ragged_panel(400, 3, ragged=False)
    panel.xs("S2", level=1).to_csv(tmp_path / "index.csv")
    config = {"features": {"names": ["rsi"]}, "selection": False}
    symbol, file, cash = (
        qs.run(config | {"benchmark": name}, prices=panel).judgement
        for name in ("S2", tmp_path / "index.csv", "cash")
    )
    assert (symbol.benchmark_name, cash.benchmark_name) == ("S2", "cash")
    np.testing.assert_allclose(symbol.benchmark.returns, file.benchmark.returns)
    assert not cash.benchmark.returns.any()
    table = panel.xs("S2", level=1).rename(columns=str.title)
    given = qs.run(config | {"benchmark": table}, prices=panel).judgement
    np.testing.assert_allclose(given.benchmark.returns, file.benchmark.returns)
    with pytest.raises(ConfigError, match="unknown benchmark 'S22'"):  # too short to fit on
        qs.run(config | {"benchmark": "S22"}, prices=panel.iloc[:30])
