"""Properties of every built-in feature, and its values against independent sources."""

import inspect

import numpy as np
import pandas as pd
import pytest
import ta
import talib

from quantsel.features import audit_features, build_features, catalogue, describe
from quantsel.features.from_ta import TA_COLUMNS
from tests.markets import OHLCV, random_bars

PRICES = list(OHLCV[:4])
# ta's value is ours times this.
TA_FACTORS = {
    **dict.fromkeys(["volume_em", "volume_sma_em"], 1e4),
    **dict.fromkeys(["others_dr", "others_dlr"], 100),
    **dict.fromkeys(["momentum_stoch_rsi", "momentum_stoch_rsi_k", "momentum_stoch_rsi_d"], 0.01),
}


@pytest.fixture(scope="module")
def prices():
    return random_bars(900, clustering=0.3)


@pytest.fixture(scope="module")
def everything(prices):
    return build_features(prices, preset="all")


@pytest.fixture(scope="module")
def from_ta(prices):
    # On a date index ta's parabolic stop returns extra rows.
    return ta.add_all_ta_features(prices.reset_index(drop=True), *OHLCV).drop(columns=list(OHLCV))


def test_every_feature_is_causal_from_row_zero(prices, everything):
    for rows in (1, 2, 3, 9, 14, 15, 27, 28, 40, 64, 101, 333):
        part = build_features(prices.iloc[:rows], preset="all")
        pd.testing.assert_frame_equal(part, everything.iloc[:rows], rtol=1e-7, atol=1e-10)
    assert audit_features(prices.iloc[:300], preset="all", scale_free=False, cuts=4).empty


@pytest.mark.parametrize(("columns", "factor"), [(PRICES, 1000), (PRICES, 1e-8), (["volume"], 1e3)])
def test_every_feature_is_scale_free(prices, everything, columns, factor):
    scaled = prices.copy()
    scaled[columns] *= factor
    found = build_features(scaled, preset="all")
    pd.testing.assert_frame_equal(found, everything, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_set_is_scale_free_on_coarse_ticks_and_flat_stretches(seed):
    prices = random_bars(1500, seed=seed, volatility=0.002).round(1)
    prices.iloc[700:790, :4] = prices.iloc[699, 3]
    scaled = prices.copy()
    scaled[PRICES] *= 1000
    found = build_features(scaled)
    pd.testing.assert_frame_equal(found, build_features(prices), rtol=1e-6, atol=1e-8)


def test_equal_up_and_down_moves_count_for_neither_side():
    cents = (random_bars(600, volatility=0.001)[PRICES] * 100).round()
    expected = talib.ADX(cents["high"], cents["low"], cents["close"])
    np.testing.assert_allclose(build_features(cents / 100, names="adx")["adx_14"], expected, 1e-6)


def test_a_price_that_falls_a_billionfold_keeps_its_precision():
    prices = random_bars(4000, drift=-0.004, volatility=0.05)
    late = build_features(prices.iloc[2500:]).iloc[-300:]
    pd.testing.assert_frame_equal(build_features(prices).iloc[-300:], late, rtol=1e-4, atol=1e-5)


def test_warm_up_is_nan_and_nothing_after_it(everything):
    steady = everything.drop(columns=["psar_up", "psar_down"])
    assert np.isfinite(steady.iloc[260:]).all(axis=None)
    for column in ("atr_14", "adx_14", "plus_di_14", "bbands_above_20", "keltner_upper_20"):
        assert everything[column].iloc[:14].isna().all()
    assert everything["cdldoji"].iloc[:10].isna().all()


def test_running_totals_do_not_depend_on_the_start_date(prices):
    names = ["obv", "ad", "pvt", "nvi", "pvi", "wad", "cumulative_return"]
    late = build_features(prices.iloc[200:], names=names).iloc[25:]
    pd.testing.assert_frame_equal(late, build_features(prices, names=names).iloc[225:])


def test_every_column_of_ta_agrees_with_ta(prices, from_ta):
    assert set(from_ta) == set(TA_COLUMNS)
    for name, theirs in from_ta.items():
        ours = build_features(prices, names=name, scale_free=False).iloc[:, 0].to_numpy()
        ours = (ours - 1) * 100 if name == "others_cr" else ours * TA_FACTORS.get(name, 1)
        if "psar" in name:  # ta clamps the stop differently, so a turn can come a bar apart.
            assert (np.isnan(ours) == theirs.isna()).mean() > 0.9
            assert pd.Series(ours).corr(theirs) > 0.7
        else:  # The libraries seed their averages differently, which fades.
            np.testing.assert_allclose(ours[500:], theirs[500:], 1e-5, 1e-6, err_msg=name)


def test_every_function_of_ta_is_available_by_name(prices):
    for module in (ta.momentum, ta.trend, ta.volatility, ta.volume, ta.others):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                assert build_features(prices, names=name).iloc[:, 0].notna().any(), name


def test_the_split_parabolic_stop_is_the_whole_one(everything):
    np.testing.assert_allclose(
        everything["psar_up"].fillna(everything["psar_down"]), everything["sar"]
    )


def test_own_formulas_match_their_definitions(prices, everything):
    bars = prices.iloc[-20:]
    opening, high, low, close = (np.log(bars[name]) for name in PRICES)
    returns = np.log(prices["close"]).diff()
    overnight = opening - np.log(prices["close"]).shift().iloc[-20:]
    inside = ((high - close) * (high - opening) + (low - close) * (low - opening)).mean()
    k = 0.34 / (1.34 + 21 / 19)
    last = prices["close"].iloc[-1]
    expected = {
        "return_5": last / prices["close"].iloc[-6] - 1,
        "return_lag_2": np.expm1(returns.iloc[-3]),
        "gap": np.expm1(overnight.iloc[-1]),
        "sma_20": bars["close"].mean() / last - 1,
        "drawdown_20": last / bars["close"].max() - 1,
        "volatility_20": np.linalg.norm(returns.iloc[-20:]) / 20**0.5,
        "downside_20": np.linalg.norm(returns.iloc[-20:].clip(upper=0)) / 20**0.5,
        "skew_60": returns.iloc[-60:].skew(),
        "parkinson_20": (((high - low) ** 2).mean() / np.log(16)) ** 0.5,
        "garman_klass_20": (0.5 * (high - low) ** 2 - 0.386294 * (close - opening) ** 2).mean()
        ** 0.5,
        "yang_zhang_20": (overnight.var() + k * (close - opening).var() + (1 - k) * inside) ** 0.5,
        "obv_20": (np.sign(returns.iloc[-20:]) * bars["volume"]).sum() / bars["volume"].sum(),
        "day_of_week": prices.index[-1].weekday(),
    }
    for column, value in expected.items():
        assert everything[column].iloc[-1] == pytest.approx(value, rel=1e-5), column


def test_every_column_is_described_and_can_be_asked_for_by_name(prices, everything):
    assert all(describe(column) for column in everything)
    assert not any("{" in describe(column) for column in everything)
    rebuilt = build_features(prices, names=list(everything))
    pd.testing.assert_frame_equal(rebuilt, everything)
    assert "14 bars" in describe("rsi_14")
    assert describe("rsi_14_rank").startswith("Rank")
    assert "close" in describe("sma_20")
    assert "close" not in describe("sma_20_raw")
    assert describe("macd_7") == describe("something_else") == describe(3) == ""


def test_the_catalogue_lists_each_feature_once_with_its_library():
    table = catalogue()
    assert table.index.is_unique
    assert list(table.loc[["rsi", "ulcer", "parkinson"], "source"]) == ["TA-Lib", "ta", "quantsel"]
    default = table[table["presets"].str.contains("default")]
    assert set(default["family"]) == {"trend", "momentum", "volatility", "volume"}
