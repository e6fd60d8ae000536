import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, read_table

EAST = ["Asia/Tokyo", "Asia/Kolkata", "Europe/London", "Europe/Paris", "Pacific/Auckland"]


def in_utc(bars, zone):
    return bars.tz_localize(zone).tz_convert("UTC")


@pytest.mark.parametrize("zone", EAST)
@pytest.mark.parametrize("pattern", ["%F %T", "%FT%TZ"])
@pytest.mark.parametrize("freq", ["B", "W-MON"])
def test_local_midnights_in_utc_get_their_dates_back(make_bars, write, zone, pattern, freq):
    bars = make_bars(120, freq=freq)
    path = write(in_utc(bars, zone).to_csv(date_format=pattern))
    prices = load_prices(path, start="2023-01-02")
    assert_frame_equal(prices, bars)
    assert "trading date" in prices.attrs["notes"][0]
    assert_frame_equal(read_table(path), bars)


def test_a_currency_bar_that_opens_on_sunday_evening_is_mondays(bars):
    assert_frame_equal(load_prices(bars.shift(-7, freq="h")), bars)


@pytest.mark.parametrize(
    ("start", "freq"),
    [("2023-01-02 14:30", "B"), ("2023-01-02 21:00", "B"), ("2023-01-01 16:00", "D")],
)
def test_opens_closes_and_bars_of_every_day_stay_as_stamped(make_bars, start, freq):
    bars = make_bars().set_axis(make_bars(freq=freq, start=start[:10]).index)
    bars = bars.shift(1, freq=pd.Timedelta(f"{start[11:]}:00"))
    assert_frame_equal(load_prices(bars), bars)


def test_evening_hours_from_sunday_to_thursday_stay_as_stamped(make_bars):
    bars = make_bars(600, freq="h").between_time("21:00", "23:00")
    bars = bars[~bars.index.day_of_week.isin([4, 5])]
    assert_frame_equal(load_prices(bars), bars)


def test_markets_of_several_zones_share_their_dates(bars, write):
    zones = [*EAST, "America/New_York"]
    expected = load_prices(dict.fromkeys(zones, bars))
    parts = {zone: in_utc(bars, zone) for zone in zones}
    assert_frame_equal(load_prices(parts), expected)
    assert_frame_equal(load_prices(write(pd.concat(parts, names=["symbol"]).to_csv())), expected)


def test_a_bar_that_runs_into_the_next_date_is_not_moved_earlier(make_bars):
    bars = make_bars(freq="D")
    prices = load_prices({"A": bars, "B": bars.shift(16, freq="h")})
    assert (prices.xs("B", level=1).index.hour == 16).all()
