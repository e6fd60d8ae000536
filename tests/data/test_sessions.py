import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from quantsel.data import load_prices, read_table

EAST = ["Asia/Tokyo", "Asia/Kolkata", "Europe/London", "Europe/Paris"]
EVES = [*((zone, "%FT%TZ") for zone in EAST), ("Europe/London", "%F %T"), ("Asia/Dubai", "%F %T")]


def in_utc(bars, zone):
    return bars.tz_localize(zone).tz_convert("UTC")


@pytest.mark.parametrize(("zone", "pattern"), EVES)
@pytest.mark.parametrize("freq", ["B", "W-MON"])
def test_local_midnights_in_utc_get_their_dates_back(make_bars, write, zone, pattern, freq):
    bars = make_bars(120, freq=freq)
    path = write(in_utc(bars, zone).to_csv(date_format=pattern))
    prices = load_prices(path, start="2023-01-02")
    assert_frame_equal(prices, bars)
    assert "trading date" in prices.attrs["notes"][0]
    assert_frame_equal(read_table(path), bars)


@pytest.mark.parametrize(("zone", "timezone"), [(None, None), (3, None), (3, "Asia/Riyadh")])
def test_a_market_that_trades_on_sundays_is_not_moved_into_its_future(bars, zone, timezone):
    closes = bars.shift(-9, freq="h")  # 15:00, from Sunday to Thursday
    prices = load_prices(closes.tz_localize(zone and zone * 3600), timezone=timezone)
    assert (prices.index.date == closes.index.date).all()
    assert "Sunday to Thursday" in prices.attrs["notes"][-1]


def test_timezone_settles_an_eve_that_could_be_a_gulf_close(bars):
    eves = in_utc(bars, "Pacific/Auckland")
    assert_frame_equal(load_prices(eves, timezone="Pacific/Auckland"), bars)


def test_one_event_on_a_sunday_moves_no_other():
    stamps = pd.to_datetime(["2020-01-29 19:00", "2020-03-15 21:00", "2020-04-29 19:00"])
    events = read_table(pd.DataFrame({"time": stamps, "rate": [1.75, 0.25, 0.25]}))
    assert events.index.tolist() == stamps.tolist()


def test_a_currency_bar_that_opens_on_sunday_evening_is_mondays(bars):
    assert_frame_equal(load_prices(bars.shift(-2, freq="h")), bars)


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


@pytest.mark.parametrize("stocks", [1, 30])
def test_a_bar_that_runs_into_the_next_date_is_not_moved_earlier(make_bars, bars, stocks):
    parts = dict.fromkeys(map("S{}".format, range(stocks)), bars.shift(14, freq="h"))
    prices = load_prices(parts | {"BTC": make_bars(freq="D").shift(16, freq="h")})
    assert (prices.xs("BTC", level=1).index.hour == 16).all()


def test_a_symbols_short_last_file_is_dated_like_its_others(bars, tmp_path):
    eves = in_utc(bars, "Europe/Paris").assign(symbol="FX")
    eves[:-3].to_csv(tmp_path / "FX-1.csv")
    eves[-3:].to_csv(tmp_path / "FX-2.csv")
    assert_frame_equal(load_prices(tmp_path), bars)
