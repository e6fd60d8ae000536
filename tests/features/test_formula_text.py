"""What people paste: both notations, templates, mistakes, and the ready-made sets."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

from quantsel.errors import ConfigError
from quantsel.features import FeatureSet, build_features, describe
from quantsel.panel import Panel
from tests.markets import ragged_panel, random_bars

PRICES = ragged_panel(120, 6).assign(sector="banks", code=lambda bars: bars.index.codes[1] % 3 * 10)


def table(formulas, prices=PRICES, **options):
    return build_features(prices, preset="none", formulas=formulas, **options)


@pytest.mark.parametrize(
    ("pasted", "plain"),
    [
        ("Mean($close, 5) / $close", "mean(close, 5) / close"),
        ("Ref($CLOSE, 2)", "delay(close, 2)"),
        ("Rank($close, 10)", "ts_rank(close, 10)"),
        ("Max($high, 5) - Min($low, 1)", "ts_max(high, 5) - low"),
        ("max(high, 5) - min(low, 1)", "ts_max(high, 5) - 1"),
        ("IdxMax($high, 5)", "Ts_ArgMax(high, 5)"),
        ("(\N{MINUS SIGN}1 * correlation(open,\n volume, 10.9))", "-corr(open, volume, 10)"),
        ("returns", "close / delay(close, 1) - 1"),
        ("adv20", "mean(close * volume, 20)"),
        ("vwap", "(high + low + `close`) / 3"),
        ("IndNeutralize(close, IndClass.sector)", "demean(close)"),
        ("neutralize(close, code) + code", "close - group_mean(close, code) + 1 * code"),
        ("fillna(correlation(close, 1, 3), 0)", "close * 0"),
        ("fillna(close, 0)", "close"),
        ("sum(1, 3)", "delay(close, 2) * 0 + 3"),
    ],
)
def test_two_ways_to_write_one_thing(pasted, plain):
    found = table({"pasted": pasted, "plain": plain})
    assert found["plain"].notna().any()
    np.testing.assert_allclose(found["pasted"], found["plain"], atol=1e-12)


def test_the_first_of_the_101_alphas():
    text = (
        "(rank(Ts_ArgMax(SignedPower(((returns < 0) ? stddev(returns, 20) : close), 2.), 5)) - 0.5)"
    )
    prices = ragged_panel(80, 6, ragged=False)
    close = prices["close"].unstack()
    returns = close.pct_change()
    inner = close.mask(returns < 0, returns.rolling(20).std()).where(returns.notna()) ** 2
    expected = inner.rolling(5).apply(np.argmax, raw=True).rank(axis=1, pct=True) - 0.5
    np.testing.assert_allclose(table([text], prices)[text].unstack(), expected)


def test_a_field_comes_before_a_derived_name():
    assert (table(["vwap"], PRICES.assign(vwap=7.0))["vwap"] == 7).all()


def test_an_earlier_formula_replaces_a_derived_name():
    found = table({"adv20": "mean(volume, 20)", "mine": "volume / adv20"})
    np.testing.assert_allclose(found["mine"], PRICES["volume"] / found["adv20"])


def test_whole_amounts_are_regressed_on_and_not_taken_for_groups():
    prices = PRICES.assign(shares=(PRICES.index.codes[1] + 1.0) * 1e6)
    found = table({"a": "neutralize(close, shares)", "b": "neutralize(close, 1 * shares)"}, prices)
    assert found["a"].std() > 0
    np.testing.assert_allclose(found["a"], found["b"])


def test_templates_expand_over_fields_and_windows():
    family = {"formula": "mean({x}, {w}) / {x}", "x": ["close", "high - low"], "w": [3, 8]}
    found = table({"ma": family, "lag{w}": "delay(close, {w})"}, windows=[1, 2])
    assert list(found)[:2] + list(found)[4:] == ["ma_close_3", "ma_close_8", "lag1", "lag2"]
    alone = table(["mean(high - low, 8) / (high - low)"])
    np.testing.assert_array_equal(found["ma_high - low_8"], alone.iloc[:, 0])
    assert list(table({"ma": family}, windows={"ma": [4]})) == ["ma_close_4", "ma_high - low_4"]


def test_a_formula_reads_other_features_and_earlier_formulas():
    formulas = {"size": "log(volume)", "both": "size * rsi_14 + gap"}
    found = table(formulas, names=["rsi", "gap"], ranks=["both"])
    np.testing.assert_allclose(found["both"], found["size"] * found["rsi_14"] + found["gap"])
    assert found["both_rank"].corr(found["both"].groupby("time").rank()) > 0.8


def test_formulas_are_described_pickled_and_picked():
    formulas = {"a": "-close", "b": {"formula": "open", "description": "Mine"}}
    features = pickle.loads(pickle.dumps(FeatureSet.of(preset="alpha158", formulas=formulas)))
    rows = np.arange(len(PRICES)) % 2 == 0
    found, words = features.build(Panel.of(PRICES), rows, ["b", "MA5", "a"], "float32")
    assert words == {"b": "Mine", "MA5": describe("MA5"), "a": "-close"}
    assert found.equals(
        features.build(Panel.of(PRICES))[0].loc[rows, list(words)].astype("float32")
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("-rank(correlaton(open, volume, 10))",
            "7 ('correlaton(open, volume,'): unknown function 'correlaton'; did you mean 'corre"),
        ("1 + clsoe", "character 5 ('clsoe'): unknown field 'clsoe'; did you mean 'close'"),
        ("Ref($close, -1)", "character 13 ('-1)'): a negative number of bars would look ahead"),
        ("delay(close, 1 - 1.5)", "would look ahead"),
        ("Ref($close, 0)", "expected a window from 1"),
        ("Max($close, 0)", "a window from 1 to 25000 bars; maximum(x, 0) compares"),
        ("min(volume, 1e6)", "minimum(x, 1e+06) compares with a number"),
        ("mean(close, 1e9)", "expected a window from 1"),
        ("mean(close, 0 / 0)", "expected a window from 1"),
        ("mean(close, open)", "expected a window from 1"),
        ("quantile(close, 5, 80)", "a share from 0 to 1"),
        ("mean(close)", "mean takes 2 argument(s), not 1"),
        ("mean(close, 5", "at its end: expected ')'"),
        ("close open", "expected an operator or the end"),
        ("close[1]", "character 6"),
        ("", "at its end"),
        ("close > 1 ? 2", "expected ':'"),
        ("low < open < high", "do not chain"),
        ("sector + 1", "a field of text"),
        ("IndNeutralize(close, IndClass.subsector)", "did you mean 'sector'"),
        ("open('file')", "unknown function"),
        ("(" * 200 + "close" + ")" * 200, "nested more than 100 deep"),
        ("-" * 200 + "close", "nested more than 100 deep"),
        ("close+" * 2000 + "1", "longer than 10,000"),
        ("mean(close, {w})", "no list for 'w'"),
        ({"formula": "close", "w": [1]}, "but no {w}"),
        ({"formula": "{w}", "w": []}, "empty list"),
        ({"formula": "{a}{b}", "a": range(10**6), "b": range(10**6)}, "more than 20,000"),
        (5, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_mistakes_are_pointed_at(text, words):
    with pytest.raises(ConfigError, match=re.escape(words)):
        table({"mine": text})


def test_a_long_formula_is_no_deep_one():
    np.testing.assert_allclose(table({"a": "low+" * 2000 + "0"})["a"], 2000 * PRICES["low"])


def test_a_mistake_is_found_before_any_prices_are_read():
    with pytest.raises(ConfigError, match="look ahead"):
        FeatureSet.of(formulas={"label": "Ref($close, -2) / Ref($close, -1) - 1"})


def test_one_symbol_has_no_peers_to_rank_among():
    with pytest.raises(ConfigError, match="needs a panel of several; ts_rank"):
        table(["rank(close)"], random_bars(30))
    with pytest.raises(ConfigError, match=r"vwap is .* unknown field 'high'"):
        table(["vwap"], random_bars(30, columns=["close"]))


def test_alpha158_follows_its_definitions():
    bars = random_bars(100)
    found = build_features(bars, preset="alpha158")
    assert found.shape[1] == 158
    assert np.isfinite(found.iloc[61:]).all(axis=None)
    assert all(describe(name) for name in found)
    o, h, low, c, v = (bars[name].to_numpy()[-20:] for name in bars)
    before = bars.iloc[-21:-1]
    move, flow, time = (
        c - before["close"].to_numpy(),
        v - before["volume"].to_numpy(),
        np.arange(20),
    )
    fit, shock = np.polyfit(time, c, 1), np.abs(move / (c - move)) * v
    body, span, top, foot = c[-1] - o[-1], h[-1] - low[-1], max(o[-1], c[-1]), min(o[-1], c[-1])
    expected = {
        "KMID": body / o[-1], "KLEN": span / o[-1], "KMID2": body / span,
        "KUP": (h[-1] - top) / o[-1], "KUP2": (h[-1] - top) / span,
        "KLOW": (foot - low[-1]) / o[-1], "KLOW2": (foot - low[-1]) / span,
        "KSFT": (2 * c - h - low)[-1] / o[-1], "KSFT2": (2 * c - h - low)[-1] / span,
        "OPEN0": o[-1] / c[-1], "HIGH0": h[-1] / c[-1], "LOW0": low[-1] / c[-1],
        "ROC20": before["close"].iloc[0] / c[-1], "MA20": c.mean() / c[-1],
        "STD20": c.std(ddof=1) / c[-1], "BETA20": fit[0] / c[-1],
        "RSQR20": np.corrcoef(time, c)[0, 1] ** 2, "RESI20": 1 - np.polyval(fit, 19) / c[-1],
        "MAX20": h.max() / c[-1], "MIN20": low.min() / c[-1],
        "QTLU20": np.quantile(c, 0.8) / c[-1], "QTLD20": np.quantile(c, 0.2) / c[-1],
        "RANK20": (c <= c[-1]).mean(), "RSV20": (c[-1] - low.min()) / (h.max() - low.min()),
        "IMAX20": (h.argmax() + 1) / 20, "IMIN20": (low.argmin() + 1) / 20,
        "IMXD20": (h.argmax() - low.argmin()) / 20,
        "CORR20": np.corrcoef(c, np.log1p(v))[0, 1],
        "CORD20": np.corrcoef(c / (c - move), np.log1p(v / (v - flow)))[0, 1],
        "CNTP20": (move > 0).mean(), "CNTN20": (move < 0).mean(), "CNTD20": np.sign(move).mean(),
        "VMA20": v.mean() / v[-1], "VSTD20": v.std(ddof=1) / v[-1],
        "WVMA20": shock.std(ddof=1) / shock.mean(),
    }  # fmt: skip
    for name, steps in (("SUM", move), ("VSUM", flow)):
        parts = steps[steps > 0].sum(), -steps[steps < 0].sum(), steps.sum()
        expected |= {
            f"{name}{k}20": p / abs(steps).sum() for k, p in zip("PND", parts, strict=True)
        }
    assert found.iloc[-1][list(expected)].to_dict() == pytest.approx(expected)


def test_the_factors_follow_their_definitions():
    prices = ragged_panel(300, 5, ragged=False)
    found = build_features(prices, preset="factors").xs("S1", level=1).iloc[-1]
    bars, returns = prices.xs("S1", level=1), prices["close"].unstack().pct_change()
    own, market, month = returns["S1"], returns.mean(axis=1), bars.iloc[-20:]
    beta = np.polyfit(market[-250:], own[-250:], 1)[0]
    errors = own[-20:] - np.polyval(np.polyfit(market[-20:], own[-20:], 1), market[-20:])
    expected = {
        "momentum_12_1": bars["close"].iloc[-22] / bars["close"].iloc[-251] - 1,
        "year_high": bars["close"].iloc[-1] / bars["close"].iloc[-250:].max(),
        "market_beta_250": beta,
        "residual_return_20": (own - beta * market)[-20:].sum(),
        "residual_volatility_20": errors.std(),
        "intraday_return_20": np.log(month["close"] / month["open"]).sum(),
        "amihud_20": np.log((own.abs() / (month["close"] * month["volume"])).mean()),
        "max_return_20": own[-20:].max(),
        "abnormal_volume_20": np.log(month["volume"].mean() / bars["volume"][-250:].mean()),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    whole = found["overnight_return_20"] + found["intraday_return_20"]
    assert np.expm1(whole) == pytest.approx(-found["reversal_20"])
    assert len(found) == found.count() == 59


def test_a_set_drops_what_the_prices_cannot_support_and_takes_other_windows():
    found = build_features(
        random_bars(30, columns=["close"]), preset=["alpha158", "factors"], windows=[7]
    )
    assert {"MA7", "reversal_7", "year_high"} <= set(found)
    assert not {"MA5", "KMID", "VMA7", "market_beta_60"} & set(found)
    assert isinstance(build_features(PRICES, preset=["all", "alpha158", "factors"]), pd.DataFrame)
