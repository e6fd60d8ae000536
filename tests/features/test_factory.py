from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError, DataError, ResourceError
from quantsel.features import FeatureSet, build_features
from quantsel.panel import Panel
from tests.markets import ragged_panel, random_bars


def columns(**options):
    return list(build_features(random_bars(30), **options))


def test_the_default_set():
    prices = random_bars()
    table = build_features(prices)
    assert table.index.equals(prices.index)
    assert table.shape[1] >= 80
    np.testing.assert_allclose(table["return_1"], prices["close"].pct_change())
    assert prices.equals(random_bars())


def test_presets_names_and_windows():
    assert columns(names=["rsi", "macd"]) == ["rsi_14", "macd"]
    assert columns(names="aroon") == ["aroon_down_14", "aroon_up_14"]
    assert columns(names=["RSI_3", "sma", "gap"], windows=[5, 9]) == [
        "rsi_3",
        "sma_5",
        "sma_9",
        "gap",
    ]
    assert columns(names=["rsi", "sma"], windows={"rsi": [4, 8]}) == ["rsi_4", "rsi_8", "sma_30"]
    assert columns(names=["average_true_range_7"]) == ["atr_7"]
    assert columns(preset="small", names=["hour", "rsi"]) == [*columns(preset="small"), "hour"]
    assert columns(preset=["small", "calendar"])[-1] == "quarter"
    assert [name for name in columns(windows={"rsi": [9]}) if "rsi" in name] == ["rsi_9"]
    assert len(columns(preset="ta")) == 86
    assert len(columns(preset="candles")) == 61


def test_raw_values_keep_their_units_and_say_so():
    prices = random_bars()
    table = build_features(prices, names=["sma_5", "rsi", "obv"], scale_free=False)
    assert list(table) == ["sma_5_raw", "rsi_14", "obv_raw"]
    np.testing.assert_allclose(table["sma_5_raw"], prices["close"].rolling(5).mean())


@pytest.mark.parametrize("kept", [["close"], ["close", "volume"], ["open", "high", "low", "close"]])
def test_fewer_inputs_give_the_features_they_support(kept):
    prices = random_bars()
    table = build_features(prices[kept])
    assert 50 <= table.shape[1] < build_features(prices).shape[1]
    pd.testing.assert_frame_equal(table, build_features(prices)[table.columns])
    assert build_features(prices[kept], preset="all").iloc[-50:].notna().any().all()


def test_zero_volume_is_missing_volume_whatever_comes_later():
    prices = random_bars()
    prices.iloc[:200, 4] = 0
    table = build_features(prices)
    pd.testing.assert_frame_equal(table.iloc[:150], build_features(prices.iloc[:150]))
    assert table[["obv_20", "mfi_14"]].iloc[:200].isna().all(axis=None)
    assert table["rsi_14"].iloc[14:].notna().all()
    assert np.isfinite(table.iloc[270:]).all(axis=None)


@pytest.mark.parametrize("lost", [["high"], ["volume"], ["open", "high", "low", "close", "volume"]])
def test_a_missing_bar_costs_only_its_own_row(lost):
    prices = random_bars()
    day = prices.index[300]
    gappy = prices.copy()
    gappy.loc[day, lost] = np.nan
    table = build_features(gappy, preset=["default", "ta"]).drop(columns=["psar_up", "psar_down"])
    assert table.iloc[301:].notna().all(axis=None)
    assert table["mfi_14"].drop(day).equals(build_features(prices.drop(day))["mfi_14"])
    assert table["rsi_14"].equals(build_features(prices)["rsi_14"]) == ("close" not in lost)


def test_constant_prices_give_no_infinity():
    assert not np.isinf(build_features(random_bars(300) * 0 + 5, preset="all")).any(axis=None)


def test_a_panel_is_computed_symbol_by_symbol():
    prices = ragged_panel()
    brief = pd.concat({"NEW": random_bars(3)}, names=["symbol"]).swaplevel()
    prices = pd.concat([prices, brief]).sort_index()
    table = build_features(prices)
    for symbol in prices.index.unique("symbol"):
        alone = build_features(prices.xs(symbol, level=1))
        pd.testing.assert_frame_equal(table.xs(symbol, level=1), alone)


def test_ranks_compare_the_symbols_of_one_time():
    prices = ragged_panel(200)
    table = build_features(prices, names=["rsi", "gap", "month"], ranks=True)
    assert list(table)[3:] == ["rsi_14_rank", "gap_rank"]
    for _, peers in table.groupby("time"):
        rsi = peers["rsi_14"].dropna().to_numpy()
        expected = (rsi.argsort().argsort() + 0.5) / len(rsi) if len(rsi) > 1 else []
        np.testing.assert_allclose(peers["rsi_14_rank"].dropna(), expected)
    assert list(build_features(prices, names=["rsi", "gap"], ranks=["gap"]))[2:] == ["gap_rank"]
    with pytest.raises(ConfigError, match="did you mean 'rsi_14'"):
        build_features(prices, names="rsi", ranks=["rsi_1"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": ["rsii"]}, "did you mean 'rsi'"),
        ({"names": [""]}, "unknown feature"),
        ({"preset": "defalt"}, "did you mean 'default'"),
        ({"names": ["macd_5"]}, "takes no window"),
        ({"names": ["rsi_0"]}, "whole numbers"),
        ({"windows": [2.5]}, "whole numbers"),
        ({"windows": [10**9]}, "whole numbers"),
        ({"windows": {"kama": [5]}}, "not chosen"),
        ({"outside": [{"path": "a.csv", "lags": "1D"}]}, "did you mean 'lag'"),
    ],
)
def test_bad_options_are_refused_even_without_prices(options, words):
    with pytest.raises(ConfigError, match=words):
        columns(**options)
    with pytest.raises(ConfigError, match=words):
        FeatureSet.of(**options)


def test_options_at_odds_with_the_prices():
    with pytest.raises(ConfigError, match="'rsi_1': its window is too short"):
        columns(names="rsi_1")
    with pytest.raises(ConfigError, match="need a panel"):
        columns(ranks=True)
    with pytest.raises(ConfigError, match="no feature"):
        columns(preset="none")
    with pytest.raises(DataError, match="'obv' needs volume"):
        build_features(random_bars(columns=["close"]), names="obv")


def test_non_positive_prices_stop_only_the_features_that_take_ratios():
    prices = random_bars() - 100
    with pytest.raises(DataError, match=r"need positive prices, but close is -.* on 20"):
        build_features(prices)
    table = build_features(prices, preset="calendar", plugins=[lambda bars: bars["close"].diff()])
    assert table.iloc[1:].notna().all(axis=None)


def test_a_table_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**27))
    with pytest.raises(ResourceError, match="GiB"):
        build_features(random_bars(20_000), names="sma", windows=range(2, 2000))


def test_chosen_rows_and_columns_come_in_one_block():
    prices, calls = ragged_panel(200), []
    features = FeatureSet.of(
        preset="small", ranks=["ibs"], plugins=[lambda b: calls.append(1) or b["low"]]
    )
    whole, words = features.build(Panel.of(prices))
    rows, only = np.arange(len(prices)) % 3 == 0, ["ibs_rank", "lambda", "rsi_14"]
    calls.clear()
    part, some = features.build(Panel.of(prices), rows, only, np.float32, audit=False)
    pd.testing.assert_frame_equal(part, whole.loc[rows, only].astype("float32"))
    assert np.shares_memory(part.to_numpy(), part["rsi_14"].to_numpy())
    assert some == {name: words[name] for name in only}
    assert len(calls) == 4
    with pytest.raises(ConfigError, match="did you mean 'rsi_14'"):
        features.build(Panel.of(prices), only=["rsi_15"], audit=False)


def test_non_members_warm_up_but_neither_get_nor_give_a_rank():
    prices = ragged_panel(100, ragged=False).assign(member=True)
    joins = prices.index.levels[0][50]
    outside = (prices.index.get_level_values(1) == "S1") & (
        prices.index.get_level_values(0) < joins
    )
    table = build_features(prices.assign(member=~outside), names="rsi", ranks=True)
    assert table["rsi_14_rank"][outside].isna().all()
    without = build_features(prices.drop("S1", level=1), names="rsi", ranks=True)
    pd.testing.assert_frame_equal(table.drop("S1", level=1)[:150], without[:150])
    pd.testing.assert_frame_equal(
        table[200:], build_features(prices, names="rsi", ranks=True)[200:]
    )


def test_a_halt_is_a_holiday():
    prices = random_bars()
    halt = prices.index[300:320]
    prices.loc[halt] = [*[prices["close"].iloc[299]] * 4, 0]
    table = build_features(prices)
    assert table.loc[halt].isna().all(axis=None)
    pd.testing.assert_frame_equal(table.drop(halt), build_features(prices.drop(halt)))


def test_slower_bars_are_seen_once_complete():
    prices = ragged_panel(150)
    slower = {"1W": ["return_2"], "1M": {"formulas": {"top": "high"}}}
    table = build_features(prices, preset="none", timeframes=slower)
    for symbol in ("S1", "S3"):
        bars, found = prices.xs(symbol, level=1), table.xs(symbol, level=1)
        weeks, months = bars.index.to_period("W"), bars.index.to_period("M")
        weekly = bars["close"].groupby(weeks).last().pct_change(2).shift()
        np.testing.assert_allclose(found["return_2_1W"], weekly[weeks])
        np.testing.assert_allclose(
            found["top_1M"], bars["high"].groupby(months).max().shift()[months]
        )
    for cut in prices.index.levels[0][60:66]:
        past = build_features(prices[:cut], preset="none", timeframes=slower)
        pd.testing.assert_frame_equal(past, table[:cut])
    with pytest.raises(ConfigError, match="did you mean 'names'"):
        columns(timeframes={"1W": {"name": ["rsi"]}})


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/New_York"])
def test_intraday_bars_see_the_previous_day(zone):
    bars = random_bars(400, freq="30min", start="2015-10-29")
    bars = bars.tz_localize("UTC").tz_convert(zone)  # New York's clocks go back on 1 November.
    found = build_features(bars, preset="none", timeframes={"1D": {"formulas": ["close"]}})
    expected = bars["close"].groupby(bars.index.date).last().shift()[bars.index.date]
    np.testing.assert_array_equal(found["close_1D"], expected)


@pytest.mark.parametrize("lengths", [("h", "4h"), ("2h", "3h"), ("B", "W-MON")])
def test_symbols_with_bars_of_different_lengths_are_not_compared(lengths):
    parts = {freq: random_bars(200, freq=freq) for freq in lengths}
    prices = pd.concat(parts, names=["symbol"]).swaplevel().sort_index()
    for options in ({"ranks": True}, {"formulas": ["market(returns)"]}):
        with pytest.raises(DataError, match="bars of one length"):
            build_features(prices, names="gap", **options)
    assert build_features(prices, names="gap").count().item() == 398
