"""Give daily bars their trading date, whatever hour a vendor has stamped on them.

A bar's "eve" is the date before its own, on which its local midnight falls in UTC: Monday in Tokyo
begins on Sunday at 15:00. A price wrongly moved on a day would see other data early, so it moves
only if its hour leaves no doubt. An outside series moved on is at worst stale, so it moves from any
hour that could be such a midnight.
"""

import numpy as np
import pandas as pd

from quantsel.data.sheet import Offsets

ANY_EVE = 11  # New Zealand's midnight in UTC
# Markets that trade from Sunday to Thursday, as in the Gulf, have closed by these hours.
_SURE_EVE_IN_UTC, _SURE_EVE_ON_ANY_CLOCK = 15, 19
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6


def sure_eve(utc: bool) -> int:
    """The hour from which a stamp on a Sunday can only stand for Monday."""
    return _SURE_EVE_IN_UTC if utc else _SURE_EVE_ON_ANY_CLOCK


def trading_dates(times: pd.Index, symbols: pd.Index, eve: int | np.ndarray) -> pd.DatetimeIndex:
    """Move to the next date a daily bar that is stamped on its eve, as Tokyo's midnight is in UTC.

    The sign is a symbol with one stamp a day, from the hour `eve` on, and with Sundays where its
    Fridays should be.
    """
    clock = times.tz_localize(None)
    if clock.is_normalized or _are_intraday(clock, symbols):
        return times
    dates = clock.ceil("D")
    late = (clock.hour >= eve) & (clock.minute % 15 == 0)
    signs = {
        "late": late,
        "early": ~late & (clock != dates),
        "sunday": late & (clock.day_of_week == _SUNDAY),
        "friday": late & (clock.day_of_week == _FRIDAY),
    }
    counts = pd.DataFrame(signs).groupby(pd.factorize(symbols)[0]).transform("sum")
    usual = (counts["sunday"] > 2 * counts["friday"] + 1) & (8 * counts["sunday"] > counts["late"])
    eves = usual & (counts["early"] == 0)
    return clock.where(~eves, dates) if eves.any() else times


def offsets_after(offsets: Offsets | None, written: pd.Index, moved: pd.Index) -> Offsets | None:
    """A bar that is moved from its eve to midnight shows how far east its own clock is."""
    if offsets is None or moved is written:
        return offsets
    hours = (moved - written) / pd.Timedelta(hours=1)
    return offsets[0] + float(hours.min()), offsets[1] + float(hours.max())


def on_trading_dates(table: pd.DataFrame, eve: int) -> pd.DataFrame:
    """The same for a table indexed by time or by (time, symbol)."""
    if table.index.nlevels == 1:
        return table.set_axis(trading_dates(table.index, pd.Index([0]).repeat(len(table)), eve))
    symbols = table.index.get_level_values(1)
    dates = trading_dates(table.index.get_level_values(0), symbols, eve)
    return table.set_axis(pd.MultiIndex.from_arrays([dates, symbols]))


def shared_dates(times: pd.Index, symbols: pd.Index) -> pd.DatetimeIndex:
    """Drop the hours of daily bars if they part one day's symbols, which could not be compared."""
    if times.is_normalized or _are_intraday(times, symbols):
        return times
    dates = times.normalize()
    # A symbol with hours at the weekend has bars that run on into the next date.
    runs_on = (times[times != dates].day_of_week >= _SATURDAY).any()
    return dates if dates.nunique() < times.nunique() and not runs_on else times


def _are_intraday(times: pd.Index, symbols: pd.Index) -> bool:
    """Whether a symbol has two stamps on one date. The first rows mostly show it, and quickly."""
    rows = pd.DataFrame({"symbol": symbols, "time": times}, copy=False)
    distinct = (part.drop_duplicates() for part in (rows[:1000], rows))
    return any(d.assign(time=d["time"].dt.floor("D")).duplicated().any() for d in distinct)
