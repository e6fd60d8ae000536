import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

import quantsel as qs
from quantsel.optimization import judge
from quantsel.trading import bars_per_year, evaluate
from tests.markets import random_bars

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
    "an FX week": (fx_hours("2020-01-04", "2020-01-11"), 261 * 24),
    "an FX week in Tokyo": (fx_hours("2020-01-04", "2020-01-11") + pd.Timedelta(hours=9), 261 * 24),
    "FX around a weekend": (fx_hours("2020-01-09", "2020-01-14"), 261 * 24),
    "four-hour FX bars": (fx_hours("2020-01-09", "2020-01-14")[::4], 261 * 6),
    "crypto around a weekend": (pd.date_range("2020-01-09", "2020-01-15", freq="h"), 8766),
    "five days of daily crypto": (pd.date_range("2020-01-09", periods=5), 365),
    "four days of daily stocks": (pd.bdate_range("2020-01-09", periods=4), 252),
    "US sessions in Tokyo": (sessions(STOCK_DAYS[3:6]).tz_convert("Asia/Tokyo"), 252 * 78),
    "weekly": (pd.date_range("2015", periods=100, freq="W"), 52.2),
    "monthly": (pd.date_range("2015", periods=60, freq="ME"), 12),
    "a panel": (pd.MultiIndex.from_product([STOCK_DAYS, ["A", "B"]]), 251),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_bars_per_year(name):
    index, expected = CALENDARS[name]
    assert bars_per_year(index) == pytest.approx(expected, rel=0.01)


@pytest.fixture
def fx():
    times = fx_hours("2020-01-04", "2020-02-07").rename("time")
    return random_bars(len(times), volatility=0.001).set_axis(times)


def test_a_midweek_period_takes_its_calendar_from_the_bars_before_it(fx):
    weights = pd.Series(1.0, fx.loc["2020-02-04":"2020-02-06"].index)
    assert evaluate(fx, weights).metrics["bars_per_year"] == pytest.approx(261 * 24, rel=0.01)


def test_a_midweek_window_annualises_volatility_as_the_others_do(fx):
    config = {
        "features": {"names": ["return_1"]},
        "label": {"kind": "volatility", "horizon": 1},
        "selection": False,
        "strategy": {"params": {"target": 0.1, "smoothing": 1}},
        "walk_forward": {"train": 104, "test": 6},
    }
    # Under five days fit between two weekends. The first weeks have nothing to look back on.
    rng = np.random.default_rng(0)
    # Moves of nearly one size, so that any model forecasts that size.
    moves = rng.choice([-1, 1], len(fx)) * rng.normal(0.001, 1e-5, len(fx))
    prices = pd.DataFrame({"close": np.exp(moves.cumsum())}, fx.index)
    forecasts = qs.run(config, prices=prices).forecasts.loc["2020-01-20":]
    assert forecasts.to_numpy() == pytest.approx(0.001 * (261 * 24) ** 0.5, rel=0.05)


@pytest.mark.parametrize("stamps", ["MS", "ME", "BME"])
@pytest.mark.parametrize(("rebalance", "months"), [("monthly", 1), ("quarterly", 3)])
def test_a_schedule_on_monthly_bars_misses_no_period(stamps, rebalance, months):
    prices = random_bars(60, freq=stamps)
    found = qs.backtest(prices, np.linspace(0.1, 1, 60), rebalance=rebalance).orders.values["idx"]
    assert list(found) == sorted({1, *range(months, 60, months)})


def test_a_verdict_on_midweek_alone_says_that_the_calendar_is_unknown(fx):
    weights = pd.Series(1.0, fx.loc["2020-02-04":"2020-02-06"].index)
    assert "no weekend" in judge(fx.loc[weights.index], weights).reason
    assert "no weekend" not in judge(fx, weights).reason


def test_stocks_beside_crypto_keep_their_own_annual_volatility():
    rng, parts = np.random.default_rng(0), {}
    for symbol, freq in [("COIN", "D"), ("STOCK", "B")]:
        times = pd.date_range("2018", "2021", freq=freq, name="time")
        moves = rng.choice([-1, 1], len(times)) * rng.normal(0.01, 1e-4, len(times))
        parts[symbol] = pd.DataFrame({"close": np.exp(moves.cumsum())}, times)
    prices = pd.concat(parts, names=["symbol"]).swaplevel().sort_index()
    config = {"features": {"names": ["return_1"]}, "label": {"kind": "volatility"}}
    forecasts = qs.run(config | {"selection": False}, prices=prices).forecasts
    expected = 0.01 * np.sqrt([365.25, 260.9])
    assert forecasts.groupby(level=1).mean().to_numpy() == pytest.approx(expected, rel=0.03)
    stock_alone = pd.DataFrame({"STOCK": 1.0}, parts["COIN"].index)
    assert evaluate(prices, stock_alone).metrics["volatility"] == pytest.approx(
        expected[1], rel=0.01
    )
