import cloudpickle
import numpy as np
import pandas as pd
import pytest
import ta
import talib

from quantsel.errors import ConfigError, LookAheadError, PluginError
from quantsel.features import FeatureSet, audit_features, build_features, describe, feature
from quantsel.panel import Panel
from tests.markets import ragged_panel, random_bars


def only(plugins, prices=None):
    return build_features(
        random_bars() if prices is None else prices, preset="none", plugins=plugins
    )


def described(plugin):
    return FeatureSet.of(preset="none", plugins=plugin).build(Panel.of(ragged_panel(50)))[1]


@feature(windows=[3, 8])
def stretch(bars, window):
    """Close over its recent low."""
    return bars["close"] / bars["low"].rolling(window).min()


def test_a_decorated_feature_runs_for_each_window_and_symbol():
    prices = ragged_panel()
    table = build_features(prices, plugins=[stretch])
    assert list(table) == [*build_features(prices), "stretch_3", "stretch_8"]
    expected = stretch(prices.xs("S3", level=1), 8)
    np.testing.assert_allclose(table["stretch_8"].xs("S3", level=1), expected)
    assert described(stretch)["stretch_8"] == "Close over its recent low"
    assert describe("stretch_8") == ""


def test_a_panel_feature_sees_every_symbol():
    @feature(panel=True, name="share", description="Share of the volume")
    def f(prices):
        return prices["volume"] / prices["volume"].groupby("time").transform("sum")

    np.testing.assert_allclose(only(f, ragged_panel())["share"].groupby("time").sum(), 1)
    assert described(f)["share"] == "Share of the volume"


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda b: b["close"].to_numpy(), ["f"]),
        (lambda b: b[["low", "high"]], ["low", "high"]),
        (lambda b: b[["low", "high"]].to_numpy(), ["f_0", "f_1"]),
        (lambda b: b["close"].diff().dropna() > 0, ["f"]),
        (lambda b: 1 / b["close"].diff().round(), ["f"]),
        (lambda b: talib.AROON(b["high"], b["low"]), ["f_0", "f_1"]),
    ],
)
def test_what_a_feature_may_return(function, names):
    table = only(feature(function, name="f"))
    assert list(table) == names
    assert table.notna().any().all()
    assert not np.isinf(table).any(axis=None)


def test_a_file_gives_its_marked_features(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "from quantsel import feature\n"
        "def plain(bars): return bars['high'] / bars['low']\n"
        "@feature\n"
        "def marked(bars): return plain(bars) - 1\n"
    )
    assert list(only([file, f"{file}:plain"])) == ["marked", "plain"]
    packed = cloudpickle.dumps(FeatureSet.of(preset="none", plugins=[str(file)]))
    file.unlink()
    assert list(cloudpickle.loads(packed).build(Panel.of(random_bars()))[0]) == ["marked"]


def test_vectorbt_indicators_are_accepted():
    import vectorbt as vbt

    def spread(close, window):
        return close - pd.DataFrame(close).shift(window).to_numpy()

    factory = vbt.IndicatorFactory(
        short_name="move", input_names=["close"], param_names=["window"], output_names=["size"]
    )
    move, prices = factory.from_apply_func(spread), random_bars()
    table = only(feature(lambda bars: move.run(bars["close"], [2, 3]), name="f"))
    assert list(table) == ["f_size_2", "f_size_3"]
    np.testing.assert_allclose(table["f_size_3"], prices["close"].diff(3))
    assert list(only(move.run(prices["close"], 2))) == ["move_size"]


def test_a_short_lived_symbol_loses_only_its_own_rows():
    prices = ragged_panel().drop("S2", level=1)
    brief = pd.concat({"A": random_bars(9)}, names=["symbol"]).swaplevel()

    def adx(bars):  # Raises on fewer than 28 rows.
        return ta.trend.adx(bars["high"], bars["low"], bars["close"])

    known = (
        only(adx, pd.concat([prices, brief]).sort_index())["adx"].notna().groupby("symbol").all()
    )
    assert known.to_dict() == {"A": False, "S0": True, "S1": True, "S3": True}


LEAKS = {
    "centred": lambda b: b["close"].rolling(5, center=True).mean(),
    "zscore": lambda b: (b["close"] - b["close"].mean()) / b["close"].std(),
    "backfill": lambda b: b["close"].where(np.arange(len(b)) != 217).bfill(),
    "tomorrow": lambda b: b["close"].shift(-1),
    "kst": lambda b: ta.trend.kst(b["close"]),
    "filled": lambda b: ta.trend.dpo(b["close"], fillna=True),
}


@pytest.mark.parametrize("name", LEAKS)
@pytest.mark.parametrize("prices", [random_bars(), ragged_panel()], ids=["single", "panel"])
def test_a_leaky_feature_is_refused(name, prices):
    with pytest.raises(LookAheadError, match=rf"feature '{name}' looks ahead: its value on 20"):
        only(feature(LEAKS[name], name=name), prices)


def test_the_audit_names_every_leak_and_its_first_row():
    prices = random_bars()
    leaky = [feature(function, name=name) for name, function in LEAKS.items()]
    report = audit_features(prices, [stretch, *leaky], cuts=8)
    assert list(report.index) == list(LEAKS)
    assert list(prices.index.get_indexer(report["first_bad_row"]))[:4] == [2, 0, 217, 0]
    assert audit_features(prices, preset="small", plugins=[stretch], cuts=2).empty


def test_finished_columns_are_screened_instead():
    prices = random_bars()
    change = prices["close"].pct_change().rename("change")
    assert only(change, prices.iloc[50:])["change"].equals(change.iloc[50:])
    with pytest.raises(LookAheadError, match="implausibly well"):
        only(change.shift(-1))
    with pytest.raises(PluginError, match="cannot be recomputed"):
        audit_features(prices, plugins=[change])


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda b: b["Close"], PluginError, r"KeyError: 'Close' \(test_user.py, line"),
        (lambda b: None, PluginError, "gave NoneType"),
        (lambda b: np.ones(3), PluginError, "3 values for 500 bars"),
        (lambda b: b["close"].reset_index(drop=True), PluginError, "not on the prices' index"),
        (lambda b: b["close"].map("a{}".format), PluginError, "not numbers"),
        (feature(lambda b: b["close"], name="rsi_14"), ConfigError, "two features are named"),
    ],
)
def test_faulty_features(function, error, words):
    with pytest.raises(error, match=words):
        build_features(random_bars(), names="rsi", plugins=[function])


def test_a_panel_feature_may_be_wide_or_by_time_alone():
    prices = ragged_panel(100)
    wide = feature(lambda p: p["close"].unstack().diff(), name="wide", panel=True)
    total = feature(lambda p: p["volume"].groupby("time").sum(), name="total", panel=True)
    table = only([wide, total, prices["low"].unstack()], prices)
    assert table["wide"].unstack().equals(prices["close"].unstack().diff())
    assert table["total"].equals(prices["volume"].groupby("time").transform("sum"))
    assert table["feature"].equals(prices["low"])


def test_a_function_that_reads_the_future_from_elsewhere_is_refused():
    prices = random_bars(800)
    tomorrow = prices["close"].shift(-1)
    noisy = tomorrow / prices["close"] + np.random.default_rng(0).normal(0, 0.01, 800)
    for leak in (
        lambda bars: tomorrow.reindex(bars.index) / bars["close"],
        lambda bars: noisy.reindex(bars.index),
    ):
        with pytest.raises(LookAheadError, match="other than its bars"):
            only(leak, prices)
        assert list(audit_features(prices, leak).index) == ["lambda"]
    assert list(only(lambda bars: bars["tip"], prices.assign(tip=noisy))) == ["lambda"]
