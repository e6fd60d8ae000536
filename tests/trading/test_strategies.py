from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, DataError, LookAheadError, PluginError
from quantsel.optimization import optimize
from quantsel.panel import Panel
from quantsel.trading import audit_strategy, load_strategy, strategy, target_weights
from quantsel.trading.builtin import BUILTIN
from tests.markets import ragged_panel, random_bars

PLUGINS = [
    Path(__file__).parents[2] / f"strategies/{name}.py"
    for name in ("risk_parity", "sticky_threshold", "trend_filter")
]
PRICES = random_bars(300)


def noise(prices, needs="score"):
    """Forecasts for the later half of the rows."""
    values = np.random.default_rng(0).normal(0, 0.1, len(prices))
    values = 0.2 * np.exp(3 * values) if needs == "volatility" else values
    times = prices.index.get_level_values(0)
    return pd.Series(values, prices.index)[times >= times[len(times) // 2]]


def weights_for(name, forecasts, **parameters):
    forecasts = np.array(forecasts, float)
    if forecasts.ndim == 1:
        prices = random_bars(len(forecasts))
    else:
        prices = ragged_panel(*forecasts.shape, ragged=False)
    found = target_weights(
        BUILTIN[name], pd.Series(forecasts.ravel(), prices.index), prices, parameters
    )
    return found.to_numpy().reshape(forecasts.shape)


SCORES = [0.3, 0.04, -0.04, -0.1, np.nan]


@pytest.mark.parametrize(
    ("name", "forecasts", "parameters", "expected"),
    [
        ("threshold", SCORES, {}, [1, 0, 0, 0, 0]),
        ("threshold", SCORES, {"side": "long_short"}, [1, 0, 0, -1, 0]),
        ("threshold", SCORES, {"threshold": 0}, [1, 1, 0, 0, 0]),
        ("threshold", SCORES, {"smoothing": 3}, [1, 1, 1, 0, 0]),
        (
            "threshold",
            [[1, 1, -1, 0], [1, np.nan, 1, np.nan]],
            {},
            [[0.25, 0.25, 0, 0], [0.5, 0] * 2],
        ),
        ("confidence", SCORES, {}, [1, 0.2, 0, 0, 0]),
        ("confidence", SCORES, {"full_at": 0.4, "side": "long_short"}, [0.75, 0.1, -0.1, -0.25, 0]),
        ("volatility_target", [0.4, 0.2, 0.05, np.nan], {}, [0.25, 0.5, 1, 0]),
        ("volatility_target", [0.4, 0.2], {"target": 0.15, "smoothing": 2}, [0.375, 0.5]),
        ("top_k", [[1, 4, 3, 2]], {"k": 2}, [[0, 0.5, 0.5, 0]]),
        ("top_k", [[1, 4, 3, 2]], {"k": 1, "side": "long_short"}, [[-0.5, 0.5, 0, 0]]),
        ("top_k", [[1, 4, 3]], {"k": 5, "side": "long_short"}, [[-0.5, 0.5, 0]]),
        ("top_k", [[1, np.nan, 3]], {"k": 5}, [[0.5, 0, 0.5]]),
        ("top_k", [[3, 4, 3, 2]], {"k": 2}, [[0.25, 0.5, 0.25, 0]]),
    ],
)
def test_built_in_weights(name, forecasts, parameters, expected):
    np.testing.assert_allclose(weights_for(name, forecasts, **parameters), expected)


def test_a_holiday_keeps_a_symbols_place_and_a_delisting_gives_it_up():
    prices = ragged_panel(200)
    weights = target_weights(BUILTIN["threshold"], pd.Series(1.0, prices.index), prices).unstack()
    assert weights["S3"].iloc[60:130].isna().any()
    assert (weights["S0"].iloc[60:130] == 1 / 4).all()
    assert (weights["S0"].iloc[145:] == 1 / 3).all()


def test_a_bar_with_no_forecast_has_weight_zero():
    prices = ragged_panel(4, 2, ragged=False)
    forecasts = pd.Series(1.0, prices.index.delete([3, 5]))
    weights = target_weights(BUILTIN["threshold"], forecasts, Panel.of(prices))
    assert list(weights) == [0.5, 0.5, 1, 0, 1, 0, 0.5, 0.5]


def test_a_strategy_sees_every_field():
    prices = ragged_panel(4, 2, ragged=False).assign(cap=0.4, industry=["Oil", "Food"] * 4)
    oil = strategy(lambda f, p: p["cap"] * (p["industry"] == "Oil"))
    assert list(target_weights(oil, pd.Series(1.0, prices.index), prices)) == [0.4, 0] * 4


def test_ranking_needs_several_symbols():
    with pytest.raises(ConfigError, match="only one"):
        load_strategy("top_k").require("score", panel=False)


def test_fixed_parameters_leave_the_grid():
    fixed = load_strategy("threshold", params={"side": "long_short"})
    assert fixed.defaults["side"] == "long_short"
    assert "side" not in fixed.grid


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"name": "treshold"}, PluginError, "did you mean 'threshold'"),
        ({"params": {"treshold": 1}}, ConfigError, "did you mean 'threshold'"),
        ({"params": {"side": "short"}}, ConfigError, "long_short"),
        ({"params": {"smoothing": 0}}, ConfigError, "smoothing"),
        ({"name": "volatility_target", "kind": "score"}, ConfigError, "needs a volatility label"),
        ({"name": "confidence", "kind": "volatility"}, ConfigError, "label with a direction"),
        ({"name": lambda forecasts: 0}, PluginError, r"\(forecasts, prices\)"),
        ({"name": lambda forecasts, prices, k: 0}, PluginError, "defaults"),
    ],
)
def test_a_bad_choice_is_named(options, error, message):
    with pytest.raises(error, match=message):
        load_strategy(**options)


def test_a_grid_must_name_parameters():
    with pytest.raises(PluginError, match="did you mean 'level'"):
        strategy(grid={"levle": [1]})(lambda forecasts, prices, level=0: 0)


@pytest.mark.parametrize("name", [*BUILTIN, *map(str, PLUGINS)], ids=lambda name: Path(name).stem)
@pytest.mark.parametrize("prices", [PRICES, ragged_panel(300)], ids=["one", "panel"])
def test_shipped_strategies_are_causal_and_travel_to_workers(name, prices):
    rule = cloudpickle.loads(cloudpickle.dumps(load_strategy(name)))
    if rule.ranks and prices is PRICES:
        prices = ragged_panel(300, 2, ragged=False)
    forecasts = noise(prices, rule.needs)
    result = optimize(prices, forecasts, rule)
    audit_strategy(rule, forecasts, prices, result.parameters)
    assert result.weights.abs().max() > 0
    for end in (160, 205, 299):
        known = forecasts.loc[: PRICES.index[end]]
        early = target_weights(rule, known, prices, result.parameters)
        np.testing.assert_allclose(early, result.weights[known.index])


def test_the_model_vetoes_the_trend_rule():
    rule = load_strategy(str(PLUGINS[0].with_name("trend_filter.py")))
    forecasts, close = noise(PRICES), PRICES["close"]
    trend = np.sign(close.rolling(10).mean() - close.rolling(100).mean())[forecasts.index]
    weights = target_weights(rule, forecasts, PRICES, {"veto": 0.0})
    np.testing.assert_array_equal(weights, trend * (trend * forecasts > 0))


def test_a_file_may_build_on_a_built_in_or_hold_a_plain_function(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import quantsel as qs\nfrom quantsel.trading.builtin import threshold\n"
        "@qs.strategy\ndef half(forecasts, prices): return threshold(forecasts, prices) / 2\n"
        "def flat(forecasts, prices, size=0.3): return forecasts * 0 + size\n"
    )
    assert set(target_weights(load_strategy(str(file)), noise(PRICES), PRICES)) == {0, 0.5}
    assert set(target_weights(load_strategy(f"{file}:flat"), noise(PRICES), PRICES)) == {0.3}


def test_an_entry_point_names_a_strategy(tmp_path, monkeypatch):
    (tmp_path / "shop_rules.py").write_text("def tenth(forecasts, prices): return forecasts / 10")
    info = tmp_path / "shop-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shop\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[quantsel.strategies]\nshop = shop_rules:tenth\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_strategy("shop").name == "tenth"


@pytest.mark.parametrize(
    "rule",
    [
        lambda f, p: np.sign(f.shift(-1)),
        lambda f, p: f > f.median(),
        lambda f, p: p["close"].shift(-1) > p["close"],
        lambda f, p: (p["close"] / p["close"].mean()) / 2,
        lambda f, p: f.rolling(5, center=True).mean() > 0,
    ],
)
def test_the_audit_catches_later_prices_and_later_forecasts(rule):
    with pytest.raises(LookAheadError, match="looks ahead"):
        audit_strategy(strategy(rule), noise(PRICES), PRICES)


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda f, p: 1 / 0, PluginError, r"ZeroDivisionError.*test_strategies\.py, line"),
        (lambda f, p: None, PluginError, "returned NoneType"),
        (lambda f, p: f.dropna(), PluginError, r"shape \(150, 1\).*\(300, 1\)"),
        (lambda f, p: f.reset_index(drop=True), PluginError, "other times"),
        (lambda f, p: f.map(lambda _: "buy"), PluginError, "not numbers"),
        (lambda f, p: f * 0 + 2, DataError, "strategy '<lambda>' ask for 2x leverage"),
    ],
)
def test_a_faulty_plugin_is_named(rule, error, message):
    with pytest.raises(error, match=message):
        target_weights(strategy(rule), noise(PRICES), PRICES)


def test_the_audit_catches_a_count_of_symbols_that_list_later():
    prices = ragged_panel(100)
    with pytest.raises(LookAheadError):
        audit_strategy(strategy(lambda f, p: f / f.shape[1]), pd.Series(1.0, prices.index), prices)


def test_a_plugin_sees_no_later_price_and_cannot_spoil_its_inputs():
    seen = []

    @strategy(grid={"n": [1, 2, 3]})
    def meddle(forecasts, prices, n=1):
        seen.append((prices["close"].index[-1], forecasts.iloc[-1, 0]))
        forecasts.iloc[:] = 99.0
        return forecasts.iloc[:, 0] * 0

    forecasts = noise(PRICES)[:-20]
    optimize(PRICES, forecasts, meddle)
    assert max(seen)[0] == forecasts.index[-1]
    assert 99.0 not in {value for _, value in seen}


def test_columns_are_matched_by_name_and_nan_keeps_the_last_weight():
    prices = ragged_panel(6, 2, ragged=False)
    forecasts = pd.Series([0.6, 0.1, 0, 0] * 3, prices.index)
    rule = strategy(lambda f, p: f.where(f > 0).iloc[:, ::-1])
    assert list(target_weights(rule, forecasts, prices)) == [0.6, 0.1] * 6
