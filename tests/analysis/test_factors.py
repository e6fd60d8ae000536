import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quantsel as qs
from quantsel.analysis.standard_errors import mean_and_error
from tests.markets import ragged_panel, random_bars, replace_after

pytestmark = pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")


def market(dates=70, symbols=24, seed=0):
    """A ragged panel whose members come and go, in three industries and one of no name."""
    prices = ragged_panel(dates, symbols, seed=seed, start="2015-11-16")
    rng, number = np.random.default_rng(seed), prices.index.codes[1]
    industry = np.array(["oil", "banks", "oil", "mines", "banks", None])[number % 6]
    return prices.assign(member=rng.random(len(prices)) > 0.15, industry=industry)


def awkward_features(prices, seed=0):
    rng, count = np.random.default_rng(seed), len(prices)
    day = prices.index.codes[0]
    noise = rng.normal(size=count)
    X = {
        "price": prices["close"] + 1e9,
        "gaps": np.where(rng.random(count) < 0.4, rng.choice([np.nan, np.inf], count), noise),
        "ties": rng.integers(3, size=count),
        "flag": rng.random(count) < 0.1,
        "often_constant": np.where(day % 3, 0.1, noise).astype(np.float32),
        "empty": np.nan,
    }
    return pd.DataFrame(X, prices.index)


def by_hand(feature, prices, horizon, quantiles=5):
    """Each date's figures, from SciPy and pandas."""
    opens = prices["open"].groupby("symbol")
    table = pd.DataFrame({"x": feature.astype(float).replace(np.inf, np.nan)})
    table["y"] = opens.shift(-1 - horizon) / opens.shift(-1) - 1
    table = table[prices["member"].reindex(table.index)].dropna(subset="x")
    calendar, seen, figures = prices.index.unique("time"), {}, {}
    for time, day in table.groupby("time"):
        day = day.droplevel("time")
        if day["x"].nunique() < 2:
            continue
        quantile = (2 * day["x"].rank() - 1) * quantiles // (2 * len(day)) + 1
        ends = [set(day.index[quantile == end]) for end in (quantile.min(), quantile.max())]
        means = day["y"].groupby(quantile).mean() - day["y"].mean()
        row = figures[time] = {**means, "spread": means.iloc[-1] - means.iloc[0]}
        if len(pairs := day.dropna()) > 1:
            row["rank_ic"] = stats.spearmanr(pairs["x"], pairs["y"]).statistic
            row["ic"] = stats.pearsonr(pairs["x"] - pairs["x"].min(), pairs["y"]).statistic
        bar = calendar.get_loc(time)
        if earlier := [value for then, value in seen.items() if then <= bar - horizon]:
            ranks, old_ends = earlier[-1]
            new = [len(now - old) / len(now) for now, old in zip(ends, old_ends, strict=True)]
            both = pd.concat([day["x"].rank(), ranks], axis=1).dropna()
            row |= {"turnover": np.mean(new), "autocorrelation": both.corr().iat[0, 1]}
        seen[bar] = day["x"].rank(), ends
    measures = ["ic", "rank_ic", "spread", "turnover", "autocorrelation", *range(1, quantiles + 1)]
    return pd.DataFrame(figures, dtype=float).T.reindex(index=calendar, columns=measures)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("horizon", "quantiles", "symbols"), [(1, 5, 24), (6, 3, 24), (3, 5, 5)])
def test_every_figure_of_every_date_is_what_pandas_and_scipy_give(horizon, quantiles, symbols):
    prices = market(40, symbols, seed=horizon)
    X = awkward_features(prices)
    found = qs.analyze(X, prices, [horizon, 2], quantiles=quantiles)
    for name in X:
        expected = by_hand(X[name], prices, horizon, quantiles).loc[found.times]
        for measure, values in expected.items():
            assert_close(found.by_date(measure, horizon)[name], values)
        means, row = expected.mean(), found.summary().loc[name]
        assert_close(row[[f"{measure}_{horizon}" for measure in means.index[:5]]], means.iloc[:5])
        assert_close(found.quantile_returns(horizon).loc[name], means.iloc[5:])
        assert_close(row[f"icir_{horizon}"], means["rank_ic"] / expected["rank_ic"].std())
        assert row[f"dates_{horizon}"] == expected["rank_ic"].count()
        for measure in ("ic", "rank_ic", "spread"):
            error = mean_and_error(expected[measure].to_numpy(), horizon).error
            assert_close(row[f"{measure}_error_{horizon}"], error)


def test_groups_are_years_or_members_ranked_within_their_industry():
    prices = market()
    X = awkward_features(prices)[["gaps", "price"]]
    found = qs.analyze(X, prices, [1, 4])
    whole = by_hand(X["gaps"], prices, 4)
    yearly = whole.groupby(whole.index.year).mean()
    assert_close(found.decay(by="year").xs("gaps", level="feature")[4], yearly["rank_ic"])
    assert_close(found.quantile_returns(4, "year").xs("gaps", level=1), yearly.iloc[:, 5:])
    assert list(found.summary("quarter").index.unique("quarter")) == ["2015Q4", "2016Q1"]
    assert len(found.summary("month")) == 4 * 2

    industries = found.summary(by="industry").xs("gaps", level="feature")
    assert list(industries.index) == ["banks", "mines", "oil"]
    for industry, row in industries.iterrows():
        means = by_hand(X["gaps"][prices["industry"] == industry], prices, 4).mean().iloc[:5]
        assert_close(row[[f"{measure}_4" for measure in means.index]], means)


def test_a_return_starts_at_the_first_open_that_can_be_traded():
    prices = ragged_panel(8, 2, ragged=False)
    times = prices.index.unique("time")
    prices.loc[(times[1], "S0")] = [*[prices.at[(times[0], "S0"), "close"]] * 4, 0]  # halted
    opens = prices["open"].unstack()
    found = qs.analyze(pd.DataFrame({"S0": 1, "S1": 0}, times), prices, 1)
    expected = opens["S0"].iloc[3] / opens["S0"].iloc[2] - opens["S1"].iloc[2] / opens["S1"].iloc[1]
    assert_close(found.by_date("spread").iat[0, 0], expected)


def test_later_prices_change_no_figure_whose_return_was_known():
    prices = market().drop(columns=["member", "industry"])
    cut = prices.index.unique("time")[50]
    ours, theirs = (qs.analyze(prices, one, 5) for one in (prices, replace_after(prices, cut)))
    pd.testing.assert_frame_equal(ours.by_date().iloc[:35], theirs.by_date().iloc[:35])
    assert not ours.by_date().iloc[45:50].equals(theirs.by_date().iloc[45:50])


def test_errors_and_p_values_hold_on_noise_that_hardly_changes():
    """Slow features and long horizons are where a plain t-test is furthest off."""
    inside, fooled, naive = [], [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        index = pd.MultiIndex.from_product([pd.bdate_range("2020", periods=400), range(30)])
        close = np.exp(0.02 * rng.standard_t(4, (400, 30)).cumsum(axis=0)).ravel()
        prices = pd.DataFrame({"close": close}, index)
        X = rng.normal(size=(1, 30, 20)) + 0.03 * rng.normal(size=(400, 30, 20)).cumsum(axis=0)
        found = qs.analyze(pd.DataFrame(X.reshape(-1, 20), index), prices)
        inside.append(found.decay("raw_p_value") > 0.05)
        fooled.append(bool(found.significant))
        naive.append(found.decay("icir")[20].abs() * found.decay("dates")[20] ** 0.5 < 1.96)
    assert pd.concat(inside).mean().between(0.92, 0.98).all()
    assert sum(fooled) <= 4
    assert np.mean(naive) < 0.5


def test_a_planted_feature_is_found_and_its_effect_decays():
    prices = ragged_panel(300, 40)
    rng, opens = np.random.default_rng(0), prices["open"].groupby("symbol")
    X = pd.DataFrame(rng.normal(size=(len(prices), 4)), prices.index, list("abcd"))
    X["c"] -= 20 * (opens.shift(-2) / opens.shift(-1) - 1)
    found = qs.analyze(X, prices)
    assert found.significant == ["c"]
    assert found.strongest()[0] == "c"
    assert found.headline == "1 of 4 features ranks returns beyond luck"
    assert found.decay().loc["c"].is_monotonic_increasing
    assert found.quantile_returns(1).loc["c"].is_monotonic_decreasing
    assert_close(found.decay("p_value").at["c", 1] / found.decay("raw_p_value").at["c", 1], 12)


def test_every_shape_of_input_gives_the_same_figures():
    prices = market()
    long = awkward_features(prices)["gaps"].rename("factor")
    expected = qs.analyze(long.to_frame(), prices).summary()
    shapes = [
        long,
        long.rename(None).swaplevel().sample(frac=1, random_state=0),
        long.astype("Float64"),
        long.astype(object),
        long.unstack(),
        long.unstack().iloc[::-1, ::-1].set_axis(long.unstack().index[::-1].as_unit("s")),
        {"factor": long.unstack()},
    ]
    for X in shapes:
        pd.testing.assert_frame_equal(qs.analyze(X, prices).summary(), expected)
    both = qs.analyze({"factor": long, "price": prices["close"].unstack()}, prices)
    assert_close(pickle.loads(pickle.dumps(both)).decay().loc["factor"], expected.iloc[0, :3])


def test_a_feature_of_every_tenth_bar_is_compared_with_its_last_value():
    prices = market(200)
    sparse = prices["volume"][prices.index.codes[0] % 10 == 0]
    expected = by_hand(sparse, prices, 5)
    for X in (sparse, sparse.reindex(prices.index)):
        row = qs.analyze(X, prices, 5).summary().iloc[0]
        assert_close(row["turnover_5"], expected["turnover"].mean())
        assert_close(
            row["rank_ic_error_5"], mean_and_error(expected["rank_ic"].dropna().to_numpy(), 1).error
        )


def test_editing_the_input_afterwards_changes_nothing():
    prices = market()
    X = prices[["close", "volume"]].copy()
    expected, found = qs.analyze(X, prices).summary(), qs.analyze(X, prices, list(np.r_[1, 5, 20]))
    X.iloc[::2] = 0.0
    prices.iloc[::3, 0] = 1.0
    pd.testing.assert_frame_equal(found.summary(), expected)


def test_rows_without_a_bar_are_counted_in_a_note():
    prices = market()
    wide = prices["close"].unstack().assign(GONE=1.0)
    found = qs.analyze(wide, prices)
    assert found.notes[0].startswith("70 of the features' ")
    assert "2015-11-16 (GONE)" in found.notes[0]
    assert qs.analyze(prices["close"], prices).notes == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: qs.analyze(random_bars(), random_bars()), "hold only one"),
        (lambda p: qs.analyze(p.xs("S0", level=1, drop_level=False)["low"], p), "two members"),
        (lambda p: qs.analyze(p, p), "'industry' holds"),
        (lambda p: qs.analyze(p["low"].reset_index(), p), "set_index"),
        (lambda p: qs.analyze(p["low"].to_numpy(), p), "not ndarray"),
        (lambda p: qs.analyze(p[[]], p), "empty"),
        (lambda p: qs.analyze(p[["low", "low"]], p), "two features are named 'low'"),
        (lambda p: qs.analyze({"both": p[["low", "high"]]}, p), "'both' must have one value"),
        (lambda p: qs.analyze(pd.concat([p["low"]] * 2), p), "two rows for 2015-11-16"),
        (lambda p: qs.analyze(p["low"].rename(str, level=0), p), "to_datetime"),
        (lambda p: qs.analyze(p["low"].rename(str.lower, level=1), p), r"\(s0\), and the prices"),
        (lambda p: qs.analyze(p["low"].tz_localize("UTC", level=0), p), "time zone"),
        (lambda p: qs.analyze(p["low"], p, [1, 0]), "horizons"),
        (lambda p: qs.analyze(p["low"], p, [1.5]), "horizons"),
        (lambda p: qs.analyze(p["low"], p, [[1], [2, 3]]), "horizons"),
        (lambda p: qs.analyze(p[["low"]].assign(at=pd.Timestamp(0)), p), "'at' holds datetime"),
        (lambda p: qs.analyze(p["low"], p, []), "horizons"),
        (lambda p: qs.analyze(p["low"], p, 69), "use shorter horizons"),
        (lambda p: qs.analyze(p["low"], p, quantiles=1), "quantiles"),
        (lambda p: qs.analyze(p["low"], p).summary("industri"), "did you mean 'industry'"),
        (lambda p: qs.analyze(p["low"], p.assign(cap=p["low"])).summary("cap"), "groups number"),
        (lambda p: qs.analyze(p["low"], p).by_date("rank-ic"), "did you mean 'rank_ic'"),
        (lambda p: qs.analyze(p["low"], p).decay("turnovr"), "did you mean 'turnover'"),
        (lambda p: qs.analyze(p["low"], p).by_date(horizon=2), r"choose from \[1, 5, 20\]"),
        (lambda p: qs.analyze(p["low"], p).plot("quantile"), "did you mean 'quantiles'"),
        (lambda p: qs.analyze(p["low"], p).plot(features="lo"), "did you mean 'low'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(qs.QuantselError, match=message):
        call(market())


def test_plots_draw_the_tables():
    prices = market()
    found = qs.analyze(awkward_features(prices), prices)
    assert [trace.name for trace in found.plot().data] == list(found.strongest())

    def drawn(kind, **options):
        return found.plot(kind, ["ties"], **options).data[0]

    assert_close(drawn("rank_ic", horizon=1).y[-1], found.by_date(horizon=1)["ties"].sum())
    assert_close(drawn("spread").y[-1], found.by_date("spread")["ties"].sum() / 5)
    assert_close(drawn("quantiles").y, found.quantile_returns(5).loc["ties"])
    assert_close(drawn("decay").y, found.decay().loc["ties"])
    assert_close(drawn("turnover").y, found.decay("turnover").loc["ties"])
    by_industry = found.decay(by="industry")[5].xs("ties", level="feature")
    assert_close(drawn("industry").z[0], by_industry.round(4))
