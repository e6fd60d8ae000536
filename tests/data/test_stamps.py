import numpy as np
import pandas as pd
import pytest

from quantsel.data import load_prices
from quantsel.errors import ConfigError, DataError

DAYS = pd.bdate_range("2022-11-01", periods=300, unit="ns")
HOURS = pd.date_range("2023-03-09", periods=300, freq="h", unit="ns")


@pytest.fixture
def read(write):
    def read(stamps, header="Date", **options):
        rows = [f"{stamp}\t{100 + row}.5" for row, stamp in enumerate(stamps)]
        return load_prices(write("\n".join([f"{header}\tClose", *rows])), **options).index

    return read


@pytest.mark.parametrize("header", ["Date", ""])
@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
        *("%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
        *("%b %d, %Y", "%d %B %Y", "%d%b%Y", "%A, %B %d, %Y", "%a %d %b %Y", "%Y-%b-%d"),
        *("%Y年%m月%d日", "%Y- %m- %d", "%Y. %m. %d.", "%Y-%m-%dT00:00:00.000Z", "%b-%d-%Y"),
    ],
)
def test_date_spellings(read, pattern, header):
    assert read(DAYS.strftime(pattern), header).equals(DAYS)


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M:%S.000", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %I-%p"),
        *("%b %d, %Y %I:%M%p", "%Y%m%d %H%M%S", "%Y%m%d  %H:%M:%S", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
        *("%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%S", "%d/%m/%Y, %H:%M", "%Y%m%d %H%M"),
    ],
)
def test_stamp_spellings(read, pattern):
    assert read(HOURS.strftime(pattern)).equals(HOURS)


@pytest.mark.parametrize("clock", ["%H:%M", "%H:%M:%S", "%H%M%S", "%H%M", "%I:%M %p", "%H"])
def test_date_and_time_in_two_columns(read, clock):
    assert read(HOURS.strftime(f"%Y%m%d\t{clock}"), "<DATE>\t<TIME>").equals(HOURS)


@pytest.mark.parametrize(
    "months",
    [
        "Jan. Feb. März Apr. Mai Juni Juli Aug. Sept. Okt. Nov. Dez.",
        "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
        "ene feb mar abr may jun jul ago sep oct nov dic",
        "sty lut mar kwi maj cze lip sie wrz paź lis gru",
    ],
)
def test_month_names_in_other_languages(read, months):
    assert read(f"{d.day} {months.split()[d.month - 1]} {d.year}" for d in DAYS).equals(DAYS)


@pytest.mark.parametrize("unit", [10**9, 10**6, 10**3, 1])
@pytest.mark.parametrize("times", [HOURS, pd.bdate_range("1962", "1999", unit="ns")[::50]])
def test_epoch_units(read, times, unit):
    assert read(times.asi8 // unit).equals(times)


def test_epoch_unit_that_changes_in_mid_file(read):
    assert read(HOURS.asi8 // np.repeat([10**6, 10**3], 150)).equals(HOURS)


@pytest.mark.parametrize("times", [DAYS, HOURS])
def test_spreadsheet_serials(read, times):
    serials = (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert read(f"{serial:.11g}" for serial in serials).equals(times)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m",
        "%Y%m",
        "%b %Y",
        "%m/%d/%Y",
        "%d/%m/%Y",
        "%YM%m",
        "%m/%Y",
        "%b %y",
        "%b-%y",
        "%B '%y",
    ],
)
def test_monthly_dates(read, pattern):
    months = pd.date_range("2015", periods=40, freq="MS", unit="ns")
    assert read(months.strftime(pattern)).equals(months)


@pytest.mark.parametrize("days", [DAYS[:200], DAYS[:200:5], DAYS[:250:21], DAYS[:1]])
def test_a_day_without_a_year_is_not_a_year(read, days):
    with pytest.raises(DataError, match=r"year or a day.*date_format"):
        read(days.strftime("%b %d"))


def test_six_digit_dates_and_two_digit_years(read):
    assert read(DAYS.strftime("%y%m%d")).equals(DAYS)
    old = pd.bdate_range("1962-01-02", periods=60, unit="ns")
    assert read(old.strftime("%m/%d/%y")).equals(old)


def test_ambiguous_order_names_the_option_that_settles_it(read):
    stamps = ["01/02/2024", "02/02/2024", "05/02/2024"]
    with pytest.raises(DataError, match=r"line 2.*01/02/2024.*date_order"):
        read(stamps)
    assert read(stamps, date_order="dmy")[0] == pd.Timestamp("2024-02-01")
    assert read(stamps, date_order="mdy")[0] == pd.Timestamp("2024-01-02")


def test_no_stretch_of_days_is_ever_misread(read):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(80):
        days = DAYS[rng.integers(200) :: rng.choice([1, 5, 21])][: rng.integers(2, 20)]
        pattern = rng.choice(["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"])
        try:
            assert read(days.strftime(str(pattern))).equals(days)
        except DataError:
            refused += 1
    assert 0 < refused < 50


@pytest.mark.parametrize("bad", ["2023-02-30", "13/01/2023", "soon", "", "2023-01-05 25:00"])
@pytest.mark.parametrize("row", [0, 250])
def test_bad_stamp_names_its_line(read, bad, row):
    stamps = list(DAYS.strftime("%Y-%m-%d"))
    stamps[row] = bad
    with pytest.raises(DataError, match=f"line {row + 2}"):
        read(stamps)


def test_row_counter_is_not_a_date(read):
    with pytest.raises(DataError, match="not a date"):
        read(range(50), "time")


def test_date_format(read):
    stamps = DAYS.strftime("%Y day %j")
    with pytest.raises(DataError, match="date"):
        read(stamps)
    assert read(stamps, date_format="%Y day %j").equals(DAYS)
    assert read(DAYS.tz_localize("CET").strftime("%F%z"), date_format="%Y-%m-%d%z").equals(DAYS)
    with pytest.raises(ConfigError, match="date_format"):
        read(stamps, date_format="%Q")


@pytest.mark.parametrize("zone", ["Europe/Madrid", "America/New_York", "Australia/Sydney"])
def test_daily_bars_keep_their_local_date(read, zone):
    assert read(DAYS.tz_localize(zone)).equals(DAYS)
    opens = (DAYS + pd.Timedelta(hours=10)).tz_localize(zone)
    assert read(opens).normalize().equals(DAYS)


@pytest.mark.parametrize(
    "pattern", ["%FT%T%z", "%d.%m.%Y %T GMT%z", "%F %T %Z", "%F %T US/Eastern"]
)
def test_intraday_offsets_become_utc_across_a_clock_change(read, pattern):
    local = HOURS.tz_localize("UTC").tz_convert("America/New_York")
    assert read(local.strftime(pattern)).equals(HOURS)


def test_gmt_plus_is_east_of_greenwich(read):
    assert read(HOURS.strftime("%F %T GMT+0800")).equals(HOURS - pd.Timedelta(hours=8))


def test_timezone_restores_local_dates_from_epochs(read):
    assert read(DAYS.tz_localize("Asia/Tokyo").asi8 // 10**9, timezone="Asia/Tokyo").equals(DAYS)
    with pytest.raises(ConfigError, match="timezone"):
        read(DAYS, timezone="Mars/Olympus")


def test_two_digit_years_that_straddle_the_century_pivot_are_refused(write):
    year = pd.Timestamp.now().year + 1
    days = pd.date_range(f"{year - 100}-12-15", periods=40)
    with pytest.raises(DataError, match="either century"):
        load_prices(write("Date,Close\n" + "".join(f"{day:%m/%d/%y},5\n" for day in days)))
