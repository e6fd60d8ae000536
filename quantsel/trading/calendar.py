"""How many bars make a year, and when a period turns, from the time stamps themselves."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import calendar

HOUR, DAY, WEEK = pd.Timedelta(hours=1), pd.Timedelta(days=1), pd.Timedelta(days=7)
YEAR_DAYS = 365.25
YEAR = YEAR_DAYS * DAY
LEAST_EVIDENCE = 8 * WEEK


def bars_per_year(index: pd.Index, since: pd.Timestamp | None = None) -> float:
    """Count a year's bars: about 252 for daily stocks, 261 for FX, 8,766 for hourly crypto.

    Whole weeks are averaged, so sessions, weekends and holidays count as they fell, and a stretch
    with no data at all does not count. `since` leaves out earlier bars, but for those that a short
    period needs to show its calendar.
    """
    times = pd.DatetimeIndex(calendar(index))
    first = 0 if since is None else times.searchsorted(since)
    if len(times) - first < 2:
        raise DataError("a backtest needs at least two bars")
    times = times[min(first, times.searchsorted(times[-1] - LEAST_EVIDENCE)) :].tz_localize(None)
    steps = times[1:] - times[:-1]
    usual = steps.median()
    if usual > 0.7 * WEEK:
        return float(YEAR / steps[steps < 1.5 * usual].mean())
    weekly = np.bincount((times - times.min()) // WEEK)[:-1]  # the last week is unfinished
    if weekly.any():
        return float(weekly[weekly > 0].mean() * (YEAR / WEEK))
    return _in_part_of_a_week(times)


def may_close_at_weekends(times: pd.DatetimeIndex) -> bool:
    """Whether these bars are counted as never closing, though they have not yet met a weekend."""
    if times[-1] - times[0] >= WEEK or (times.day_of_week >= 5).any():
        return False
    return bool(np.isclose(bars_per_year(times), YEAR / (times[1:] - times[:-1]).median()))


def rebalance_bars(times: pd.DatetimeIndex, bars: int, rebalance: int | str | None) -> np.ndarray:
    """Mark those of the last `bars` closes at which a schedule takes up new targets.

    A trader knows the calendar ahead, but a backtest that is fed one bar at a time does not. So a
    calendar schedule decides at the close after which a new period is expected. If a holiday
    brings the period sooner, it decides at that period's first close.
    """
    marks = np.zeros(bars, bool)
    if not isinstance(rebalance, str) or rebalance == "never":
        marks[:: rebalance if isinstance(rebalance, int) else 1] = True
        return marks
    clock = times.tz_localize(None)
    periods = _expected_next(clock)[-bars:].to_period(rebalance[0].upper()).asi8
    return np.r_[True, np.diff(np.maximum.accumulate(periods)) > 0]


def _expected_next(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """When the next bar is due, by the shortest of the last four gaps at this time of the week."""
    gaps = pd.Series(times).diff().dt.total_seconds()
    slots = (times - pd.Timestamp("2001-01-01")) % WEEK
    following = gaps.shift(-1).groupby(slots)
    usual = pd.concat([following.shift(weeks) for weeks in (1, 2, 3, 4)], axis=1).min(axis=1)
    expected = times + pd.to_timedelta(usual.fillna(gaps).fillna(0).to_numpy(), "s")
    # A market is taken to close at weekends until it shows otherwise.
    shut = usual.isna().to_numpy() & (expected.day_of_week == 5)
    shut &= ~np.logical_or.accumulate(times.day_of_week == 5)
    expected = expected.where(~shut, expected + 2 * DAY)
    # Months differ in length, so bars of a month or more are counted in them.
    months = (gaps.fillna(0) / (YEAR / 12).total_seconds()).round().to_numpy(int)
    monthly = (gaps.cummin() >= (25 * DAY).total_seconds()).to_numpy()
    later = times.to_numpy().astype("M8[M]") + months
    return expected.where(~monthly, later.astype("M8[s]"))


def _in_part_of_a_week(times: pd.DatetimeIndex) -> float:
    """Tell sessions from a market that is open all night, and that from one that never closes."""
    steps = times[1:] - times[:-1]
    open_steps = steps[steps < 1.5 * DAY]
    usual, covered = open_steps.median(), open_steps.sum()
    unbroken = open_steps.max() <= max(4 * HOUR, open_steps.min())
    all_night = usual < DAY and covered > 20 * HOUR
    if not (unbroken and (all_night or (times.day_of_week == 5).any())):
        return 252.0 * times.normalize().value_counts().max()
    # From noon on Saturday to noon on Sunday, FX is shut in every time zone.
    weekends = ((times - 12 * HOUR).day_of_week == 5).any()
    # Stamps from midweek alone would be the same for either market.
    met_weekend = len(open_steps) < len(steps) or covered + usual > 4.9 * DAY
    return float(YEAR / usual * (5 / 7 if met_weekend and not weekends else 1))
