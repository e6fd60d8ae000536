"""Each operator against plain pandas, on bars with gaps, ties and constant windows."""

import numpy as np
import pandas as pd
import pytest

from quantsel.features import FeatureSet, build_features, rank_within_dates
from quantsel.panel import Panel
from tests.markets import ragged_panel, random_bars, replace_after


@pytest.fixture(scope="module")
def prices():
    bars = ragged_panel(330, 9)
    rng, times = np.random.default_rng(0), bars.index.codes[0]
    x, y = rng.integers(-3, 6, (2, len(bars))) * 0.1 + 0.3
    x[(times > 100) & (times < 130)] = 0.7
    x[(rng.random(len(x)) < 0.03) & (times < 160)] = np.nan
    y[rng.random(len(y)) < 0.002] = np.nan
    industry = bars.index.get_level_values(1).map(
        lambda name: ["a", "b", None][int(name[1]) % 4 % 3]
    )
    member = (bars.index.codes[1] + times // 40) % 5 > 0
    return bars.assign(x=x, y=y, industry=industry, member=member)


def compute(text, prices):
    return build_features(prices, preset="none", formulas={"f": text})["f"]


def check(text, prices, expected):
    expected = expected.reindex(prices.index).replace([np.inf, -np.inf], np.nan)
    assert expected.notna().any()
    np.testing.assert_allclose(compute(text, prices), expected, rtol=1e-7, atol=1e-9, err_msg=text)


def each(function):
    return lambda bars, w: bars["x"].rolling(w).apply(function, raw=True)


def paired(function):
    def apply(bars, w):
        windows = np.lib.stride_tricks.sliding_window_view(bars[["x", "y"]], w, axis=0)
        return pd.Series([function(*pair) for pair in windows], bars.index[w - 1 :])

    return apply


def correlate(x, y):
    return np.corrcoef(x, y)[0, 1] if np.ptp(x) > 0 and np.ptp(y) > 0 else np.nan


def line(values):
    time = np.arange(len(values)) - (len(values) - 1) / 2
    slope = time @ values / (time @ time)
    return slope, values.mean() + slope * time[-1]


ROLLING = {
    "delay(x, W)": lambda b, w: b["x"].shift(w),
    "delta(x, W)": lambda b, w: b["x"].diff(w),
    "sum(x, W)": lambda b, w: b["x"].rolling(w).sum(),
    "product(x, W)": each(np.prod),
    "mean(x, W)": lambda b, w: b["x"].rolling(w).mean(),
    "ts_max(x, W)": lambda b, w: b["x"].rolling(w).max(),
    "ts_min(x, W)": lambda b, w: b["x"].rolling(w).min(),
    "ts_argmax(x, W)": each(lambda v: v.argmax() + 1),
    "ts_argmin(x, W)": each(lambda v: v.argmin() + 1),
    "decay_linear(x, W)": each(lambda v: np.average(v, weights=np.arange(len(v)) + 1)),
    "ema(x, W)": lambda b, w: b["x"].ewm(span=w, min_periods=w).mean(),
    "std(x, W)": each(lambda v: v.std(ddof=1)),
    "var(x, W)": lambda b, w: b["x"].rolling(w).var(),
    "mad(x, W)": each(lambda v: np.abs(v - v.mean()).mean()),
    "skew(x, W + 2)": lambda b, w: b["x"].rolling(w + 2).skew(),
    "kurt(x, W + 2)": lambda b, w: b["x"].rolling(w + 2).kurt(),
    "ts_zscore(x, W)": each(lambda v: (v[-1] - v.mean()) / v.std(ddof=1) if np.ptp(v) else np.nan),
    "ts_rank(x, W)": lambda b, w: b["x"].rolling(w).rank(pct=True),
    "median(x, W)": lambda b, w: b["x"].rolling(w).median(),
    "quantile(x, W, 0.8)": lambda b, w: b["x"].rolling(w).quantile(0.8),
    "quantile(x, W, 1)": lambda b, w: b["x"].rolling(w).max(),
    "covariance(x, y, W)": lambda b, w: b["x"].rolling(w).cov(b["y"]),
    "correlation(x, y, W)": paired(correlate),
    "slope(x, W)": each(lambda v: line(v)[0]),
    "resi(x, W)": each(lambda v: v[-1] - line(v)[1]),
    "rsquare(x, W)": each(lambda v: correlate(v, np.arange(len(v))) ** 2),
    "count(x, W)": lambda b, w: b["x"].notna().rolling(w).sum(),
    "ffill(x, W)": lambda b, w: b["x"].ffill(limit=w),
}


@pytest.mark.parametrize("text", ROLLING)
def test_rolling_operators(prices, text):
    some = prices[prices.index.codes[1] % 2 == 1].drop("S5", level=1)
    for w in (2, 7, 15, 130):
        parts = [ROLLING[text](bars, w) for _, bars in some.groupby(level=1)]
        check(text.replace("W", str(w)), some, pd.concat(parts))


def known(test, *values):
    return test.astype(float).where(sum(values).notna())


POINTWISE = {
    "-x ^ 2 + 2 ** -y": lambda x, y: -(x**2) + 2**-y,
    "2 ^ x ^ 2 - x - y / 2 * 3": lambda x, y: 2 ** (x**2) - x - y / 2 * 3,
    "x / sign(y - 0.3)": lambda x, y: x / np.sign(y - 0.3),
    "log(x) + sqrt(y) + exp(abs(x))": lambda x, y: np.log(x) + np.sqrt(y) + np.exp(x.abs()),
    "SignedPower(x - 0.5, 2.)": lambda x, y: (x - 0.5) * (x - 0.5).abs(),
    "max(x, y) + min(x, .5) + max(y - 1, 0)": lambda x, y: np.maximum(x, y) + x.clip(upper=0.5),
    "Greater(x, 2) * Less(y, 1e-1)": lambda x, y: x.clip(2) * y.clip(upper=0.1),
    "clip(x, 0.2, 0.5)": lambda x, y: x.clip(0.2, 0.5),
    "x < y || x >= 0.6 && y != 0.3": lambda x, y: known((x < y) | (x >= 0.6) & (y != 0.3), x, y),
    "!(x == y) + Le(x, y)": lambda x, y: known(x != y, x, y) + (x <= y),
    "x > 0.5 ? 1 : x > 0.2 ? y : -1": lambda x, y: (
        y.where(x > 0.2, -1).mask(x > 0.5, 1).where(x.notna())
    ),
    "If(Gt($x, 0.5), $y, 0)": lambda x, y: y.where(x > 0.5, 0).where(x.notna()),
    "x ^ 0": lambda x, y: x * 0 + 1,
}


@pytest.mark.parametrize("text", POINTWISE)
def test_pointwise_operators_and_their_precedence(prices, text):
    with np.errstate(all="ignore"):
        check(text, prices, POINTWISE[text](prices["x"], prices["y"]))


def spread(x):
    return x.std() if x.nunique() > 1 else np.nan


def regressed(peers):
    both = peers[["x", "y"]].dropna()
    fit = np.linalg.lstsq(both[["y"]].assign(one=1), both["x"])[0]
    return both["x"] - both["y"] * fit[0] - fit[1]


ACROSS = {
    "rank(x)": lambda p: p["x"].rank(pct=True),
    "demean(x)": lambda p: p["x"] - p["x"].mean(),
    "zscore(x)": lambda p: (p["x"] - p["x"].mean()) / spread(p["x"]),
    "scale(y - 0.45)": lambda p: (p["y"] - 0.45) / (p["y"] - 0.45).abs().sum(),
    "scale(y, 3)": lambda p: 3 * p["y"] / p["y"].abs().sum(),
    "winsorize(x, 1)": lambda p: p["x"].clip(*p["x"].mean() + np.array([-1, 1]) * p["x"].std()),
    "winsorize(x, 0.2)": lambda p: p["x"].clip(*p["x"].quantile([0.2, 0.8])),
    "neutralize(x, y)": regressed,
    "neutralize(x, industry)": lambda p: p["x"] - p.groupby("industry")["x"].transform("mean"),
    "IndNeutralize(x, IndClass.industry)": lambda p: (
        p["x"] - p.groupby("industry")["x"].transform("mean")
    ),
    "group_mean(x, industry)": lambda p: p.groupby("industry")["x"].transform("mean"),
    "group_rank(x, industry)": lambda p: p.groupby("industry")["x"].rank(pct=True),
}


@pytest.mark.parametrize("text", ACROSS)
def test_operators_across_see_members_only(prices, text):
    some = prices[prices.index.codes[0] % 5 == 0]
    members = some[some["member"]].groupby(level=0)
    check(text, some, pd.concat([ACROSS[text](peers) for _, peers in members]))


def test_non_members_know_the_market_but_are_no_part_of_it(prices):
    check(
        "market(x)", prices, prices["x"].where(prices["member"]).groupby("time").transform("mean")
    )


def test_steps_along_and_across_nest(prices):
    def rank(values):
        return values.where(prices["member"]).groupby("time").rank(pct=True)

    moved = rank(prices["close"]).groupby("symbol").diff(3) * prices["volume"]
    check("rank(delta(rank(close), 3) * volume) - x", prices, rank(moved) - prices["x"])


def test_constant_windows_are_exact(prices):
    flat = prices.loc["2015-06-20":"2015-06-29"]
    for text in ("x - mean(x, 15)", "std(x, 14)", "slope(x, 7)", "demean(x)", "x > wma(x, 10)"):
        assert set(compute(text, prices)[flat.index].dropna()) == {0}, text


def test_a_window_longer_than_the_history_gives_nan():
    texts = [text.replace("W", "40") for text in ROLLING if "ffill" not in text]
    table = build_features(random_bars(6).assign(x=1.0, y=2.0), preset="none", formulas=texts)
    assert table.isna().all(axis=None)


def test_no_operator_sees_later_bars(prices):
    texts = [text.replace("W", "9") for text in ROLLING] + [*POINTWISE, *ACROSS, "market(x)"]
    cut = prices.index.levels[0][200]
    whole = build_features(prices, preset=["alpha158", "factors"], formulas=texts)
    past = build_features(prices[:cut], preset=["alpha158", "factors"], formulas=texts)
    pd.testing.assert_frame_equal(past, whole[:cut], rtol=1e-9)
    bars = prices.iloc[:, :5]
    changed = build_features(replace_after(bars, cut), preset="factors")
    pd.testing.assert_frame_equal(
        changed[:cut][:-9], build_features(bars, preset="factors")[:cut][:-9]
    )


def test_many_symbols_and_formulas_give_what_each_gives_alone():
    prices = ragged_panel(900, 130)  # more than one block of symbols
    family = {"formula": "rank(mean(volume, {w})) - ts_max(close, 5)", "w": range(1, 41)}
    table = build_features(prices, preset="none", formulas={"f": family})
    huge = {"huge": "close > 100 ? 1e60 : close"}
    narrow = FeatureSet.of(preset="none", formulas=huge).build(Panel.of(prices), dtype="float32")[0]
    assert narrow["huge"].isna().equals(prices["close"] > 100)
    top = prices["close"].groupby("symbol").transform(lambda close: close.rolling(5).max())
    for w in (1, 17, 40):
        mean = prices["volume"].groupby("symbol").transform(lambda v, w=w: v.rolling(w).mean())
        np.testing.assert_allclose(table[f"f_{w}"], mean.groupby("time").rank(pct=True) - top)


def test_a_halt_is_a_holiday():
    prices = random_bars(100)
    halt = prices.index[50:55]
    prices.loc[halt] = [*[prices["close"].iloc[49]] * 4, 0]
    check("mean(volume, 10)", prices, prices["volume"].drop(halt).rolling(10).mean())


def test_ranks_tell_apart_values_that_differ_in_their_last_bit(prices):
    close = 1 + np.random.default_rng(0).integers(0, 5, len(prices)) * 2.0**-52
    tight = prices.assign(x=close * np.where(prices.index.codes[0] % 2, 1, -1), member=True)
    check("rank(x)", tight, tight["x"].groupby("time").rank(pct=True))


def test_rank_within_dates(prices):
    values = np.array(prices[["x", "y", "close"]], "float32", order="F")
    table = pd.DataFrame(values, prices.index, copy=False)
    by_time = table.groupby("time")
    expected = ((by_time.rank() - 0.5) / by_time.transform("count")).astype("float32")
    pd.testing.assert_frame_equal(rank_within_dates(table), expected)
    assert np.shares_memory(rank_within_dates(table, out=values).to_numpy(), values)
    pd.testing.assert_frame_equal(table, expected)
    with pytest.raises(ValueError, match="order of time"):
        rank_within_dates(table[::-1])
