"""How many bars make a year, measured from the time stamps themselves."""

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import calendar

YEAR = pd.Timedelta(days=365.25)
WEEK = pd.Timedelta(days=7)


def bars_per_year(index: pd.Index) -> float:
    """Count a year's bars: about 252 for daily stocks, 261 for FX, 8,766 for hourly crypto.

    Whole weeks are averaged, so sessions, weekends and holidays count as they fell, and a stretch
    with no data at all does not count.
    """
    times = pd.DatetimeIndex(calendar(index)).tz_localize(None)
    if len(times) < 2:
        raise DataError("a backtest needs at least two bars")
    steps = times[1:] - times[:-1]
    usual = steps.median()
    if usual > 0.7 * WEEK:
        return float(YEAR / steps[steps < 1.5 * usual].mean())
    weekly = np.bincount((times - times.min()) // WEEK)[:-1]  # the last week is unfinished
    if weekly.any():
        return float(weekly[weekly > 0].mean() * (YEAR / WEEK))
    # Under a week of data: assume the commonest calendar that fits it.
    all_night = steps.max() < pd.Timedelta(hours=4) and steps.sum() > pd.Timedelta(hours=20)
    if all_night or (times.day_of_week == 5).any():
        return float(YEAR / usual)
    return 252.0 * times.normalize().value_counts().max()
