"""When, on the bars' clock, each value of an outside series is known.

Offsets from UTC decide. Where a file gives none and it matters, the later reading is taken.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError
from quantsel.panel import Panel

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
Offsets = tuple[float, float]  # the least and the most hours east of UTC
_ANY_MARKET: Offsets = (-8, 13)  # from California to New Zealand
_LAST_CLOSE = 22  # By this hour in UTC, the day's last exchanges, in the Americas, have closed.
_SATURDAY = 5


class Timing(NamedTuple):
    """A bar sees the values whose stamps, plus their lag and then `hours`, are at or before it."""

    stamps: pd.DatetimeIndex
    bars: pd.DatetimeIndex
    hours: float = 0
    guessed: bool = False  # whether a missing offset made it later


def offsets_of(times: pd.DatetimeIndex) -> Offsets | None:
    if times.tz is None:
        return None
    hours = (times.tz_localize(None) - times.tz_convert(None)) / HOUR
    return hours.min(), hours.max()


def are_daily(times: pd.DatetimeIndex) -> bool:
    return bool(times.is_normalized or times.diff().median() >= DAY)


def timing(
    stamps: pd.DatetimeIndex, theirs: Offsets | None, panel: Panel, zone: str | None, what: str
) -> Timing:
    """Put a series' stamps, whose clock has the offsets `theirs`, on that of the panel's bars."""
    bars, ours = panel.times, offsets_of(panel.times) or panel.utc_offsets
    if zone is not None:
        try:
            ours = offsets_of(bars.tz_localize(None).tz_localize("UTC").tz_convert(zone))
        except (KeyError, ValueError, OSError):
            raise ConfigError(f"unknown timezone {zone!r}; try 'Europe/Paris'") from None
        theirs = theirs or ours
    if stamps.is_normalized:
        return _of_dates(stamps.tz_localize(None), theirs, panel, ours)
    if bars.tz is not None:
        if stamps.tz is None:
            raise DataError(f"the prices have a time zone, but the {what} has none")
        return Timing(stamps, bars)
    if stamps.tz is None:  # With no offset on either side, the two share a clock.
        hours = _hours_ahead(ours, theirs or _ANY_MARKET) if ours else 0
        return Timing(stamps, bars, hours, hours > 0 and not theirs)
    if zone is not None:
        return Timing(stamps.tz_convert(zone).tz_localize(None), bars)
    if ours is None and not are_daily(bars):
        raise ConfigError(
            f"{what} has a time zone and the bars have none; set its timezone to theirs"
        )
    # No market closes before midnight in UTC on the date of its bar.
    hours = 0 if bars.is_normalized else (ours or _ANY_MARKET)[1]
    return Timing(stamps.tz_convert(None), bars, hours, hours > 0 and not ours)


def _of_dates(
    dates: pd.DatetimeIndex, theirs: Offsets | None, panel: Panel, ours: Offsets | None
) -> Timing:
    """A day's value is known only as that day ends."""
    bars = panel.times.tz_localize(None)
    daily, guessed = are_daily(bars), False
    if ours and theirs:
        hours = _hours_ahead(ours, theirs)
    elif _never_pause(panel) if daily else bars.hour.min() < 7:
        # An exchange anywhere opens after the Americas have closed, but these bars do not wait.
        hours = (ours or _ANY_MARKET)[1] + _LAST_CLOSE - 24
        hours += 24 - bars.hour.min() if daily and not bars.is_normalized else 0
        guessed = hours > 0
    else:
        hours = 0
    if daily:
        return Timing(dates, bars.normalize(), 24 * (hours > 0), guessed)
    return Timing(dates, bars, 24 + max(hours, 0), guessed)


def _hours_ahead(ours: Offsets, theirs: Offsets) -> float:
    """How far our clock can be ahead of theirs. Files of one zone may span other seasons."""
    if theirs[0] <= ours[0] <= ours[1] <= theirs[1] <= theirs[0] + 1:
        return 0
    return ours[1] - theirs[0]


def _never_pause(panel: Panel) -> bool:
    """Whether daily bars run round the clock: on Saturdays, or opening at the last close."""
    if np.mean(panel.times.day_of_week == _SATURDAY) > 0.1:
        return True
    if "open" not in panel:
        return False
    gaps, moves = (np.abs(panel[name][1:] - panel["close"][:-1]) for name in ("open", "close"))
    moves = moves + gaps * 0  # on the bars that have an open
    seamless = np.nansum(gaps, axis=0) < 0.05 * np.nansum(moves, axis=0)
    return bool((seamless & ((moves > 0).sum(axis=0) >= 20)).any())
