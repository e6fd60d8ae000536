import datetime as dt

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, sample_prices
from quantsel.errors import ConfigError, DataError

PRICES = ["open", "high", "low", "close"]


def notes(prices):
    return " | ".join(prices.attrs["notes"])


def test_sound_bars_load_unchanged_and_without_notes(write, bars):
    prices = load_prices(write(bars[::-1].to_csv()))
    assert_frame_equal(prices, bars)
    assert prices.attrs["notes"] == ()


def test_adjusted_close_scales_all_four_prices(bars):
    factor = np.repeat([0.9, 1.0], 30)
    source = bars.assign(**{"Adj Close": bars["close"] * factor})
    source.iloc[10, -1] = np.nan
    before = source.copy()
    adjusted = load_prices(source)
    assert_frame_equal(adjusted[PRICES], bars[PRICES].mul(factor, axis=0))
    assert adjusted["volume"].equals(bars["volume"])
    assert_frame_equal(load_prices(source, adjust=False), bars)
    assert_frame_equal(source, before)
    with pytest.raises(DataError, match="set adjust"):
        load_prices(source.assign(**{"Adj Close": np.r_[-1, np.ones(59)]}))


def test_adjustment_stays_within_its_symbol(bars):
    panel = load_prices({"A": bars.assign(adj_close=bars["close"] / 2), "B": bars})
    assert_frame_equal(panel.xs("B", level="symbol"), bars)


def test_loading_twice_changes_nothing(bars):
    bars.iloc[5] = np.nan
    once = load_prices({"A": bars, "B": bars[20:]})
    twice = load_prices(once)
    assert_frame_equal(twice, once)
    assert twice.attrs == once.attrs
    assert "rows without a close dropped: 1 (A 2023-01-09)" in notes(once)


def test_panel_stays_sorted_when_a_symbol_has_no_prices(bars):
    panel = load_prices({"Z": bars, "M": bars * np.nan, "A": bars[9:]})
    assert list(panel.index.levels[1]) == ["A", "Z"]
    assert panel.index.is_monotonic_increasing


def test_result_can_be_edited(write, bars):
    for source in (write(bars.to_csv()), bars):
        prices = load_prices(source)
        prices.iloc[0, 0] = 1.0
        assert prices.iloc[0, 0] == 1.0 != bars.iloc[0, 0]


def test_series_and_frames_with_other_indexes(bars):
    assert_frame_equal(load_prices(bars["close"].rename("Low")), bars[["close"]])
    assert_frame_equal(load_prices(bars.reset_index()[5:].sample(frac=1)), bars[5:])
    assert_frame_equal(load_prices(bars.set_axis(bars.index.date)), bars)
    assert_frame_equal(load_prices(bars.tz_localize("Europe/Madrid")), bars)
    assert_frame_equal(load_prices(bars.to_period("D").convert_dtypes()), bars)
    assert_frame_equal(load_prices(bars.astype(object)), bars)
    assert_frame_equal(
        load_prices(pd.DataFrame(bars["close"].to_numpy(), bars.index)), bars[["close"]]
    )
    with pytest.raises(DataError, match="no column of dates"):
        load_prices(bars.reset_index(drop=True))


@pytest.mark.filterwarnings("ignore:Symbols have mismatching index")
def test_vectorbt_data_keeps_european_dates(bars):
    import vectorbt as vbt

    frames = {"A": bars, "B": bars[20:]}
    local = {name: frame.tz_localize("Europe/Madrid") for name, frame in frames.items()}
    data = vbt.YFData.from_data(local, download_kwargs={})
    assert_frame_equal(load_prices(data), load_prices(frames))


def test_start_end_and_symbols(make_bars):
    hours = make_bars(200, freq="h")
    kept = load_prices(hours, start="2023-01-03", end=dt.date(2023, 1, 4))
    assert_frame_equal(kept, hours["2023-01-03":"2023-01-04"])
    panel = load_prices({"AAPL": hours, "MSFT": hours * 2, "IBM": hours})
    assert_frame_equal(load_prices(panel, symbols="MSFT"), hours * 2)
    with pytest.raises(DataError, match="did you mean 'AAPL'"):
        load_prices(panel, symbols=["APPL"])
    with pytest.raises(DataError, match="they run 2023-01-02"):
        load_prices(hours, start="2024")
    for options in ({"start": "01/02/2023"}, {"start": "2024", "end": "2023"}, {"bad_bars": "x"}):
        with pytest.raises(ConfigError):
            load_prices(hours, **options)


def test_duplicates(write, bars):
    assert_frame_equal(load_prices(pd.concat([bars, bars[:3]])), bars)
    path = write(pd.concat([bars, bars[3:4] + 1]).to_csv())
    with pytest.raises(DataError, match=r"line 62 repeats the stamp 2023-01-05 of .*line 5"):
        load_prices(path)
    assert_frame_equal(load_prices(path, duplicates="first"), bars)
    assert load_prices(path, duplicates="last")["close"].iloc[3] == bars["close"].iloc[3] + 1


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        ("high", 1000, "high is below the low"),
        ("close", 5000, "close is far outside"),
        ("close", 0, "close is far outside"),
        ("open", np.inf, "open is infinite"),
        ("volume", -50, "volume is negative"),
    ],
)
def test_impossible_bars(write, bars, field, value, fault):
    sound = bars.drop(bars.index[7])
    bars.loc[bars.index[7], field] = value
    path = write("A title\n\n" + bars.to_csv())
    with pytest.raises(DataError, match=f"line 11: impossible bar.*{fault}"):
        load_prices(path)
    assert_frame_equal(load_prices(path, bad_bars="drop"), sound)


def test_doubtful_opens_are_reported_and_never_traded_far_from_the_market(bars):
    bars.iloc[[3, 4, 5], 0] = [bars["high"].iloc[3] + 1, 9000, 0]
    prices = load_prices(bars)
    np.testing.assert_array_equal(prices["open"][3:6], [bars["open"].iloc[3], np.nan, np.nan])
    assert "just outside high-low: 1 (2023-01-05)" in notes(prices)
    assert "far outside high-low treated as missing: 1 (2023-01-06)" in notes(prices)


def test_adjusted_close_beside_raw_range_is_refused(bars):
    with pytest.raises(DataError, match="partly adjusted"):
        load_prices(bars.assign(close=bars["close"] * 0.98))


def test_oddities_are_reported(bars, make_bars):
    split = bars.copy()
    split.iloc[:30, :4] *= 4
    assert "unadjusted splits: 1 (2023-02-13)" in notes(load_prices(split))
    assert "gaps in time" in notes(load_prices(bars.drop(bars.index[10:20])))
    hours = make_bars(400, freq="h")
    assert "gaps in time" in notes(load_prices(hours.drop(hours.index[10:13])))
    assert not notes(load_prices(hours[hours.index.day_of_week < 5].between_time("9:00", "16:00")))
    assert "volume" not in load_prices(bars.assign(volume=0))
    negative = load_prices(bars[["close"]] - 2000)
    assert len(negative) == len(bars)
    assert "at or below zero" in notes(negative)


def test_samples():
    nasdaq = sample_prices()
    assert list(nasdaq.index[[0, -1]].astype(str)) == ["1999-01-04", "2018-12-31"]
    assert nasdaq.loc["2000-03-10", "close"] == pytest.approx(5048.62)  # the dot-com peak
    assert_frame_equal(sample_prices("indices").xs("SP500", level="symbol"), sample_prices("sp500"))
    assert "copy the previous close" in notes(sample_prices("sp500"))
    assert "copy the previous close" not in notes(sample_prices("nasdaq"))
    with pytest.raises(ConfigError, match="did you mean 'nasdaq'"):
        sample_prices("nasdak")
