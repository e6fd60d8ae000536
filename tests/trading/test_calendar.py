import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

from quantsel.trading import bars_per_year

STOCK_DAYS = pd.date_range(
    "2015", "2020", freq=pd.offsets.CustomBusinessDay(calendar=USFederalHolidayCalendar())
)


def sessions(days):
    times = pd.date_range(days[0], days[-1] + pd.Timedelta(days=1), freq="5min")
    times = times[times.normalize().isin(days)]
    return times[times.indexer_between_time("09:30", "15:55")].tz_localize("America/New_York")


def fx_hours(start, end):
    times = pd.date_range(start, end, freq="h")
    return times[(times + pd.Timedelta(hours=2)).day_of_week < 5]


CALENDARS = {
    "daily stocks": (STOCK_DAYS, 251),
    "a year missing": (STOCK_DAYS[STOCK_DAYS.year != 2017], 251),
    "daily FX": (pd.bdate_range("2015", "2018"), 261),
    "daily crypto": (pd.date_range("2015", "2018"), 365),
    "stock sessions": (sessions(STOCK_DAYS[:300]), 251 * 78),
    "three stock sessions": (sessions(STOCK_DAYS[1:4]), 252 * 78),
    "one stock session": (sessions(STOCK_DAYS[1:2]), 252 * 78),
    "hourly FX": (fx_hours("2020-01-01", "2020-03-01"), 261 * 24),
    "hourly crypto": (pd.date_range("2020", periods=400, freq="h", tz="UTC"), 8766),
    "three days of crypto": (pd.date_range("2020-01-06", periods=4000, freq="min"), 525_960),
    "weekly": (pd.date_range("2015", periods=100, freq="W"), 52.2),
    "monthly": (pd.date_range("2015", periods=60, freq="ME"), 12),
    "a panel": (pd.MultiIndex.from_product([STOCK_DAYS, ["A", "B"]]), 251),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_bars_per_year(name):
    index, expected = CALENDARS[name]
    assert bars_per_year(index) == pytest.approx(expected, rel=0.01)
