"""How many bars make a year, measured from the time stamps themselves."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import calendar

HOUR, DAY, WEEK = pd.Timedelta(hours=1), pd.Timedelta(days=1), pd.Timedelta(days=7)
YEAR = 365.25 * DAY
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
