import numpy as np
import pandas as pd
import pytest

import quantsel as qs
from quantsel.errors import ConfigError, DataError
from quantsel.features import FeatureSet, Outside, build_features
from quantsel.panel import Panel
from tests.markets import ragged_panel, random_bars


def counter(periods=400, freq="D", start="2015-01-01"):
    return pd.Series(np.arange(periods), pd.date_range(start, periods=periods, freq=freq), name="x")


def join(source, prices=None, **options):
    prices = random_bars(200) if prices is None else prices
    return build_features(prices, preset="none", outside=[Outside(source, **options)])


def test_a_daily_value_is_known_at_its_own_days_close_or_after_its_lag():
    assert join(counter())["x"]["2015-01-05"] == 4
    assert join(counter(), lag="2D")["x"]["2015-01-05"] == 2
    assert join(counter(freq="B"), lag="1B")["x"][:"2015-01-05"].fillna(-1).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_intraday_bars_do_not_see_their_own_days_value(zone):
    bars = random_bars(72, freq="h").tz_localize(zone)
    values = join(counter().tz_localize(zone), bars, timezone=None if zone else "UTC")["x"]
    assert values.fillna(-1).tolist() == [-1] * 24 + [0] * 24 + [1] * 24


def test_a_series_slower_than_the_bars_must_state_its_lag():
    monthly, hourly = counter(12, "MS"), counter(freq="h")
    with pytest.raises(ConfigError, match="needs a lag"):
        join(monthly)
    with pytest.raises(ConfigError, match="needs a lag"):
        join(hourly, random_bars(freq="5min"))
    assert join(monthly, lag="45D")["x"].first_valid_index() == pd.Timestamp("2015-02-16")
    assert join(hourly, random_bars(freq="5min"), lag="1h")["x"]["2015-01-01 02:55"] == 1


def test_it_matches_merge_asof_on_irregular_stamps():
    rng = np.random.default_rng(0)
    events = counter(3000, "17min").sample(400, random_state=rng)
    prices = random_bars(300, freq="h")
    published = events.sort_index().shift(freq="90min")
    expected = pd.merge_asof(prices, published, left_index=True, right_index=True)["x"]
    np.testing.assert_array_equal(join(events, prices, lag="90min")["x"], expected)


def test_a_blank_keeps_the_last_value_but_a_series_that_stops_is_not_carried_for_ever():
    values = join(counter(30).where(lambda x: x != 4))["x"]
    assert values["2015-01-05"] == 3
    assert values["2015-02-07":].isna().all()


@pytest.mark.parametrize("seed", range(4))
def test_carrying_through_a_pause_does_not_depend_on_later_rows(seed):
    days = np.random.default_rng(seed).geometric([0.9, 0.9, 0.9, 0.05] * 12).cumsum()
    series, prices = counter(2000).iloc[days], random_bars(300)
    whole = join(series, prices, lag="0D")
    for cut in prices.index[20::9]:
        assert join(series[:cut], prices[:cut], lag="0D").equals(whole[:cut])


def test_a_file_with_columns_prefix_and_changes(tmp_path):
    file = tmp_path / "rates.csv"
    pd.DataFrame({"a": counter() ** 2, "b": 1.0}).rename_axis("date").to_csv(file)
    source = {"path": str(file), "columns": ["a"], "name": "rate", "changes": [2]}
    table, words = FeatureSet.of(preset="none", outside=[source]).build(Panel.of(random_bars()))
    assert table.loc["2015-01-05"].to_dict() == {"rate_a": 16, "rate_a_change_2": 12}
    assert "2 observations" in words["rate_a_change_2"]


def test_a_panel_takes_common_values_or_each_symbols_own():
    prices = ragged_panel(100)
    assert (join(counter(), prices)["x"].groupby("time").nunique() == 1).all()
    own = prices["volume"].drop("S0", level=1)
    assert join(own, prices)["volume"].equals(own.reindex(prices.index))


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        (counter(), {"lag": "-1D"}, ConfigError, "lag must be"),
        (counter(), {"lag": 3}, ConfigError, "lag must be"),
        (counter(), {"columns": ["y"]}, ConfigError, "unknown numeric column"),
        (counter(start="1990"), {}, DataError, "no value for any bar"),
        (counter().iloc[[0, 0, 1]], {}, DataError, "repeats a time"),
        (counter().reset_index(drop=True), {}, DataError, "date or time"),
        (counter().astype(str), {}, DataError, "no numbers"),
        (counter(freq="h").tz_localize("UTC"), {"timezone": "Tokio"}, ConfigError, "timezone"),
        (counter(), {"reading": {"date_ordr": "dmy"}}, ConfigError, "mean 'date_order'"),
        (ragged_panel(9), {}, DataError, "several symbols"),
    ],
)
def test_bad_input(source, options, error, words):
    with pytest.raises(error, match=words):
        join(source, **options)


@pytest.mark.parametrize(
    "source",
    [
        counter().tz_localize("Europe/Paris"),
        counter().to_period(),
        counter().set_axis(counter().index.date),
        counter().reset_index(),
    ],
)
def test_dates_may_come_in_any_form(source):
    assert join(source).equals(join(counter()))


def test_daily_bars_stamped_after_midnight_see_their_own_days_value():
    late = random_bars(200).shift(freq="14h")
    np.testing.assert_array_equal(join(counter(), late), join(counter()))


@pytest.mark.parametrize("form", ["series", "offsets", "epochs"])
def test_a_zoned_series_does_not_reach_bars_on_another_clock_early(form, tmp_path):
    source = counter(freq="h").tz_localize("UTC").rename_axis("time")
    if form != "series":
        stamps = source.index if form == "offsets" else source.index.as_unit("s").astype("int64")
        source.set_axis(stamps).to_csv(source := tmp_path / "x.csv")
    bars = random_bars(48, freq="h")
    with pytest.raises(ConfigError, match="set its timezone"):
        join(source, bars)
    assert join(source, bars, timezone="Asia/Tokyo")["x"]["2015-01-01 10:00"] == 1
    assert join(source, bars, timezone="UTC")["x"]["2015-01-01 10:00"] == 10


def test_a_file_takes_the_option_that_its_error_names(tmp_path):
    file = tmp_path / "x.csv"
    file.write_text("Date,x\n01/02/2015,1\n01/03/2015,2\n")
    with pytest.raises(DataError, match="date_order"):
        join(file, lag="0D")
    values = join(file, lag="0D", reading={"date_order": "dmy"})["x"]
    assert values.first_valid_index() == pd.Timestamp("2015-02-02")


@pytest.mark.parametrize("zone", ["UTC", None])
def test_a_value_stamped_on_its_eve_in_utc_is_not_seen_a_day_early(zone):
    series = counter(freq="B")
    eves = series.tz_localize("Asia/Tokyo").tz_convert(zone)
    closes = random_bars(200).shift(21, freq="h")
    assert join(eves, closes).equals(join(series, closes))


def saved(table, file, zone):
    table.tz_localize(zone).rename_axis("time").to_csv(file)
    return file


@pytest.mark.parametrize(
    ("freq", "bars_zone", "series_zone", "days_late", "noted"),
    [
        ("D", "Asia/Tokyo", "America/New_York", 1, False),
        ("B", "Asia/Tokyo", "America/New_York", 1, False),
        ("D", "Asia/Tokyo", None, 1, True),
        ("D", None, "America/New_York", 1, True),
        ("D", None, None, 1, True),
        ("D", "UTC", None, 0, False),
        ("D", "America/New_York", "America/New_York", 0, False),
        ("D", "America/New_York", "Asia/Tokyo", 0, False),
        ("B", None, None, 0, False),
    ],
)
def test_offsets_decide_which_day_sees_a_value(
    tmp_path, freq, bars_zone, series_zone, days_late, noted
):
    prices = qs.load_prices(saved(random_bars(250, freq=freq), tmp_path / "a.csv", bars_zone))
    table = join(saved(counter(), tmp_path / "x.csv", series_zone), prices)
    assert table["x"]["2015-01-08"] == 7 - days_late
    assert ("notes" in table.attrs) == noted


def test_weekday_bars_that_never_pause_take_the_later_reading_unless_told():
    bars = random_bars(100)
    bars["open"] = bars["close"].shift()
    assert join(counter(), bars)["x"]["2015-01-08"] == 6
    assert join(counter(), bars, timezone="UTC")["x"]["2015-01-08"] == 7


@pytest.mark.parametrize(
    ("bars_zone", "series_zone", "first"),
    [
        (None, None, "2015-01-02 11:00"),
        ("UTC", None, "2015-01-02"),
        ("UTC", "America/New_York", "2015-01-02 05:00"),
    ],
)
def test_hourly_bars_wait_for_the_series_day_to_end(tmp_path, bars_zone, series_zone, first):
    prices = qs.load_prices(saved(random_bars(72, freq="h"), tmp_path / "a.csv", bars_zone))
    values = join(saved(counter(), tmp_path / "x.csv", series_zone), prices)["x"]
    assert values.first_valid_index() == pd.Timestamp(first)


def test_local_stamps_do_not_reach_bars_in_utc_early(tmp_path):
    prices = qs.load_prices(saved(random_bars(48, freq="h"), tmp_path / "a.csv", "UTC"))
    hourly, noon = counter(freq="h"), "2015-01-01 12:00"
    assert join(hourly, prices)["x"][noon] == 4
    assert join(hourly, prices, timezone="UTC")["x"][noon] == 12
    assert join(hourly.tz_localize("America/New_York"), prices)["x"][noon] == 7


def test_a_run_and_its_signal_keep_the_clock_of_the_prices(tmp_path):
    bars = random_bars(700, freq="D")
    returns = bars["close"].pct_change().rename("x")
    config = {
        "data": {"path": saved(bars[:-20], tmp_path / "a.csv", "UTC")},
        "features": {
            "preset": "none",
            "outside": [{"path": saved(returns, tmp_path / "x.csv", None)}],
        },
        "selection": None,
        "label": {"kind": "volatility"},
    }
    result = qs.run(config, out=tmp_path / "run")
    later = qs.signal(tmp_path / "run", bars).history["forecast"]
    assert result.forecasts.nunique() > 3
    np.testing.assert_allclose(later[result.forecasts.index], result.forecasts, rtol=1e-6)


def test_symbols_that_match_nothing_are_named():
    prices = ragged_panel(300)
    factor = prices["volume"].rename("factor").rename({"S1": "S1 US"}, level=1)
    notes = " ".join(join(factor, prices).attrs["notes"])
    assert "1 symbol matched no prices: S1 US" in notes
    assert "no row for 1 symbol: S1" in notes
    features = {"preset": "none", "outside": [Outside(factor)]}
    result = qs.run({"features": features, "selection": None}, prices=prices)
    assert any("S1 US" in note for note in result.notes)
    with pytest.raises(DataError, match="4 symbols matched no prices: s0"):
        join(prices["volume"].rename(str.lower, level=1), prices)


def test_a_symbol_with_one_row_does_not_make_a_daily_table_slow():
    prices = ragged_panel(100)
    own = prices["volume"][prices.index.codes[1] != 3].combine_first(prices["volume"].iloc[:3])
    assert join(own, prices)["volume"].xs("S3", level=1).notna().any()
