import tracemalloc

import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, LookAheadError
from quantsel.optimization import Search, optimize, scoring
from quantsel.optimization.search import plateau
from quantsel.trading import Terms, evaluate, load_strategy, strategy, target_weights
from tests.markets import ragged_panel, random_bars, replace_after

PRICES = random_bars(600)
MOVE = (PRICES["open"].shift(-2) / PRICES["open"].shift(-1) - 1).fillna(0) * 100
NOISE = pd.Series(np.random.default_rng(1).normal(size=600), PRICES.index)
FORECASTS = 0.03 * MOVE + 0.1 * NOISE
THRESHOLD = load_strategy("threshold")


def run(forecasts=FORECASTS, rule=THRESHOLD, **search):
    return optimize(PRICES, forecasts, rule, Search(**search))


@pytest.mark.parametrize("prices", [PRICES, ragged_panel(200)], ids=["one", "panel"])
def test_each_candidate_scores_as_its_own_backtest_would(prices, monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK_CELLS", 3000)
    forecasts = pd.Series(np.random.default_rng(0).normal(0, 0.1, len(prices)), prices.index)[80:]
    terms = Terms(slippage=0.001, stop_loss=0.02, min_hold=2)
    result = optimize(prices, forecasts, "threshold", terms=terms)
    assert len(result.candidates) == 36
    for row in result.candidates.to_dict("records"):
        weights = target_weights(THRESHOLD, forecasts, prices, {k: row[k] for k in result.searched})
        alone = evaluate(prices, weights, terms).metrics
        for name in ("sharpe", "total_return", "max_drawdown", "trades"):
            assert row[name] == pytest.approx(alone[name])
    assert result.candidates.query("chosen")["sharpe"].item() == result.in_sample["sharpe"]


def test_later_prices_have_no_say():
    before = optimize(PRICES, FORECASTS[:400], THRESHOLD)
    after = optimize(replace_after(PRICES, PRICES.index[400]), FORECASTS[:400], THRESHOLD)
    assert before.candidates.equals(after.candidates)


@pytest.mark.parametrize("objective", ["sharpe", "sortino", "calmar", "return"])
def test_the_peak_maximises_the_objective(objective):
    result = run(objective=objective, prefer="peak")
    metric = result.in_sample["total_return" if objective == "return" else objective]
    assert metric == pytest.approx(result.candidates.query("eligible")["objective"].max())


def test_a_plateau_beats_a_lone_peak():
    skill = [0, 0, 5, 0, 0, 0, 0.5, 0.5, 0.5, 0.5, 0]

    def forecasts(params):
        return skill[params["model.n"]] * MOVE + NOISE

    grid = {"model.n": range(len(skill))}
    assert run(forecasts, grid=grid, prefer="peak").model_params == {"n": 2}
    assert run(forecasts, grid=grid).model_params["n"] in (7, 8)


def test_neighbours_are_one_step_away_on_one_axis():
    positions = np.array([(x, y) for x in range(3) for y in range(3)], float)
    objective = np.array([-9, 1, -9, 1, 1, 1, -9, -4, -9], float)
    assert plateau(positions, objective)[4] == pytest.approx((1 + 1 + 1 + 1 - 4) / 5)


def test_unrelated_choices_are_not_neighbours():
    table = run(grid={"side": ["long", "long_short"]}).candidates
    assert table["score"].equals(table["objective"])


def test_a_candidate_that_never_trades_cannot_win():
    result = run(-MOVE, grid={"threshold": [0.1, 99]})
    assert result.parameters["threshold"] == 0.1
    assert result.in_sample["sharpe"] < 0
    assert np.isfinite(result.deflated_sharpe)


def test_the_minimum_trade_count_rules_candidates_out():
    result = run(MOVE, grid={"threshold": [0, 1, 2]}, min_trades=100)
    assert list(result.candidates["eligible"]) == [True, False, False]


def test_a_market_with_no_trades_ends_in_a_stated_result():
    result = run(FORECASTS * 0)
    assert not result.found
    assert "No candidate made 10 trades" in result.note
    assert result.parameters == THRESHOLD.defaults
    assert np.isnan([result.deflated_sharpe, result.overfit_probability]).all()


@pytest.mark.parametrize("method", ["grid", "optuna"])
def test_a_strategy_without_parameters_is_its_own_only_candidate(method):
    result = run(rule=lambda forecasts, prices: forecasts > 0, method=method)
    assert result.found
    assert list(result.candidates["chosen"]) == [True]


@pytest.mark.parametrize("method", ["grid", "optuna"])
def test_forecasts_are_made_once_for_each_model_setting(method):
    calls = []

    def spy(function, settings):
        calls.extend(settings)
        return [function(setting) for setting in settings]

    grid = {"threshold": [0, 0.1, 0.2], "model.skill": [0.0, 1.0]}
    search = Search(grid=grid, method=method, trials=30, prefer="peak")
    result = optimize(PRICES, lambda p: p["model.skill"] * MOVE + NOISE, THRESHOLD, search, map=spy)
    assert sorted(call["model.skill"] for call in calls) == [0.0, 1.0]
    assert result.model_params == {"skill": 1.0}
    assert len(result.candidates) <= 6


@pytest.mark.parametrize("method", ["grid", "optuna"])
def test_constraints_hold(method):
    grid = {"threshold": [0, 0.1, 0.2], "smoothing": [1, 2, 3], "model.depth": [1, 2]}
    rules = ["10 * threshold + 1 <= smoothing", "model.depth < 2 and side == 'long'"]
    table = run(
        lambda _: FORECASTS, grid=grid, constraints=rules, method=method, trials=40
    ).candidates
    assert 3 <= len(table) <= 6
    assert (10 * table["threshold"] + 1 <= table["smoothing"]).all()
    assert set(table["model.depth"]) == {1}


@pytest.mark.parametrize(
    ("name", "span", "expected"),
    [
        ("threshold", {"low": 0, "high": 0.3, "step": 0.1}, [0, 0.1, 0.2, 0.3]),
        ("threshold", {"low": 0, "high": 1}, np.linspace(0, 1, 10)),
        ("threshold", {"low": 0.001, "high": 1, "log": True}, np.geomspace(0.001, 1, 10)),
        ("smoothing", {"low": 1, "high": 4}, [1, 2, 3, 4]),
        ("smoothing", np.array([5, 1, 5]), [1, 5]),
        ("smoothing", 7, [7]),
    ],
)
def test_ranges_become_values(name, span, expected):
    np.testing.assert_allclose(run(grid={name: span}).candidates[name], expected)


def test_optuna_homes_in_and_repeats_for_a_seed():
    def forecasts(params):
        return np.exp(-((params["model.x"] - 7) ** 2)) * MOVE + NOISE

    grid = {"model.x": {"low": 0.0, "high": 10.0}, "smoothing": {"low": 1, "high": 2}}
    search = Search(grid=grid, method="optuna", trials=56)
    first, again, other = (
        optimize(PRICES, forecasts, THRESHOLD, search, seed=seed) for seed in (0, 0, 1)
    )
    assert first.model_params["x"] == pytest.approx(7, abs=0.6)
    assert len(first.candidates) == 56
    assert first.candidates.equals(again.candidates)
    assert not first.candidates.equals(other.candidates)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"grid": {}}, "search space is empty"),
        ({"grid": {"threshold": []}}, "search space is empty"),
        ({"grid": {"threshold": {"low": 1, "high": 0}}}, "search space is empty"),
        ({"constraints": ["threshold > 9"]}, "search space is empty"),
        ({"constraints": ["threshold > 9"], "method": "optuna", "trials": 9}, "space is empty"),
        ({"grid": {"treshold": [1]}}, "did you mean 'threshold'"),
        ({"grid": {"threshold": [-1]}}, "greater than or equal to 0"),
        ({"grid": {"threshold": {"low": 0, "hihg": 1}}}, "did you mean 'high'"),
        ({"grid": {"threshold": {"low": 0}}}, "high of threshold"),
        ({"grid": {"threshold": {"low": 0, "high": 1, "log": True}}}, "low above 0"),
        ({"grid": {"threshold": {"low": 0, "high": 1, "step": 1e-12}}}, "over the limit"),
        ({"grid": {"threshold": range(2000), "smoothing": range(1, 2000)}}, "over the limit"),
        ({"grid": {"threshold": {"low": 0, "high": 1e300, "step": 1e-300}}}, "over the limit"),
        ({"grid": {"model.depth": [1, 2]}}, "as a function"),
        ({"grid": {"model.depth": range(900_000)}}, "1,000 model settings"),
        ({"grid": {"model.depth": range(9999)}, "constraints": ["smoothing > 0"]}, "1,000 model"),
        ({"grid": {"model.depth": range(9999)}, "method": "optuna", "trials": 2000}, "1,000 model"),
        ({"grid": {"threshold": {"low": 0, "high": 10**400}}}, "high of threshold"),
        ({"constraints": ["3999999 ** 3999999 > 1"]}, "cannot be worked out"),
        ({"constraints": ["-" * 5000 + "1 > 1"]}, "over the limit"),
        ({"grid": {"backtest.fees": [0, 0.1]}}, "cannot be searched"),
        ({"grid": {"backtest.stop_loss": [2]}}, "less than 1"),
        ({"constraints": ["smothing > 1"]}, "did you mean 'smoothing'"),
        ({"constraints": ["smoothing = 1"]}, "not a condition"),
        ({"constraints": ["smoothing + 1"]}, "not a condition"),
        ({"constraints": ["print(1) == 1"]}, "cannot be worked out"),
        ({"objective": "sharp"}, "'sharpe'"),
        ({"min_trades": 0}, "min_trades"),
    ],
)
def test_a_bad_search_is_named(search, message):
    with pytest.raises(ConfigError, match=message):
        run(**search)


def test_check_finds_an_empty_space_before_any_work():
    with pytest.raises(ConfigError, match="empty"):
        Search(constraints=["threshold > 9"]).check(THRESHOLD)


def test_a_leak_that_only_the_winner_has_is_refused():
    @strategy(grid={"lag": [1, 0, -2]})
    def peek(forecasts, prices, lag=1):
        return prices["open"].diff().shift(lag) > 0

    with pytest.raises(LookAheadError):
        run(rule=peek, prefer="peak")


def test_memory_does_not_hold_every_candidates_returns():
    prices = random_bars(5000)
    forecasts = pd.Series(np.sin(np.arange(5000) / 50), prices.index)
    optimize(prices, forecasts, THRESHOLD)
    tracemalloc.start()
    optimize(prices, forecasts, THRESHOLD, Search(grid={"threshold": np.linspace(0, 1, 2000)}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 5000 * 8 / 3


def test_trading_rules_are_searched_on_the_same_forecasts():
    calls = []
    grid = {"backtest.min_hold": [0, 5], "features.windows": [[5], [5, 20]], "label.horizon": [1]}
    result = run(
        lambda upstream: calls.append(upstream) or FORECASTS,
        grid=grid,
        constraints=["backtest.min_hold <= 5 * label.horizon"],
    )
    assert calls == [{"features.windows": w, "label.horizon": 1} for w in ([5], [5, 20])]
    weights = target_weights(THRESHOLD, FORECASTS, PRICES, result.parameters)
    alone = [evaluate(PRICES, weights, Terms(min_hold=n)).metrics for n in (0, 5)] * 2
    for name in ("sharpe", "turnover"):
        assert list(result.candidates[name]) == pytest.approx([one[name] for one in alone])


def test_a_strategy_that_only_resizes_can_make_the_minimum_of_trades():
    result = run(0.2 + NOISE.abs(), "volatility_target")
    assert result.found
    assert result.in_sample["trades"] == 1
