"""Cut rows by time, and purge the training rows whose labels reach past the cut."""

import datetime
from itertools import pairwise
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError
from quantsel.panel import calendar, row_name, shift_rows, time_span, times_of

MAX_WINDOWS = 10_000


class Split(NamedTuple):
    """Rows to learn from, and later rows on which none of their labels depends."""

    train: pd.Index
    test: pd.Index


def time_split(
    index: pd.Index,
    train_size: float | datetime.date | str = 0.8,
    horizon: int = 5,
    *,
    end_time: pd.Series | None = None,
) -> Split:
    """Seal the last part of the history.

    Parameters
    ----------
    index
        Times, or (time, symbol) pairs, oldest first.
    train_size
        The share of the distinct times that comes before the cut, or the holdout's first date.
    horizon
        The labels' horizon. A label is taken to end `horizon + 1` of its symbol's bars later.
    end_time
        When each label becomes known. Given this, `horizon` is not used.

    Returns
    -------
    Split
        The `train` and `test` rows.

    Examples
    --------
    >>> days = pd.bdate_range("2020-01-01", periods=100)
    >>> [len(rows) for rows in time_split(days, train_size=0.8, horizon=5)]
    [74, 20]
    """
    timeline = _Timeline(index, horizon, end_time)
    times = timeline.times
    if isinstance(train_size, Real):
        cut = _share("train_size", float(train_size), len(times))
    else:
        try:
            if not str(train_size)[:4].isdigit():  # Year first, since 01/09/2015 is ambiguous.
                raise ValueError
            date = pd.Timestamp(train_size)
            cut = times.searchsorted(date if date.tz else date.tz_localize(times.tz))
        except (ValueError, TypeError, AttributeError):
            message = f"train_size must be a share or a date like 2020-01-31, not {train_size!r}"
            raise ConfigError(message) from None
    return timeline.required_split(cut, len(times), f"train_size {train_size}")


def purged_folds(
    index: pd.Index,
    *,
    folds: int = 4,
    min_train: float = 0.4,
    horizon: int = 5,
    end_time: pd.Series | None = None,
) -> list[Split]:
    """Expanding folds inside a training period, each tested on the stretch that follows it.

    Parameters
    ----------
    index
        The training period's rows.
    folds
        How many consecutive test stretches to make.
    min_train
        The share of the period that comes before the first of them.
    horizon, end_time
        As for `time_split`.

    Returns
    -------
    list of Split
        Oldest first.

    Examples
    --------
    >>> days = pd.bdate_range("2020-01-01", periods=100)
    >>> [(len(train), len(test)) for train, test in purged_folds(days, folds=2, horizon=1)]
    [(38, 30), (68, 30)]
    """
    if not isinstance(folds, Integral) or not 1 <= folds <= MAX_WINDOWS:
        raise ConfigError(f"folds must be a whole number from 1 to {MAX_WINDOWS}, not {folds!r}")
    timeline = _Timeline(index, horizon, end_time)
    count = len(timeline.times)
    edges = np.linspace(_share("min_train", min_train, count), count, folds + 1).astype(int)
    return [timeline.required_split(cut, stop, f"{folds} folds") for cut, stop in pairwise(edges)]


def walk_forward(
    index: pd.Index,
    *,
    train: int | str = "3Y",
    test: int | str = "1Y",
    expanding: bool = False,
    horizon: int = 5,
    end_time: pd.Series | None = None,
) -> list[Split]:
    """Consecutive test periods, each with its own purged past.

    Windows are counted from the first bar, so later prices never move an earlier window.

    Parameters
    ----------
    index
        Times, or (time, symbol) pairs, oldest first.
    train
        Length of each training period: a number of bars, or a time such as 3Y, 6M, 2W, 90D or 12h.
    test
        Length of each test period, in the same way. The last may be shorter.
    expanding
        Train from the first bar every time, with `train` as the first window's length.
    horizon, end_time
        As for `time_split`.

    Returns
    -------
    list of Split
        Oldest first.

    Examples
    --------
    >>> days = pd.bdate_range("2020-01-01", periods=100)
    >>> [(len(train), len(test)) for train, test in walk_forward(days, train=50, test=30)]
    [(44, 30), (44, 20)]
    """
    timeline = _Timeline(index, horizon, end_time)
    times = timeline.times
    back, ahead = _length("train", train, times), _length("test", test, times)
    first = back if isinstance(back, int) else times.searchsorted(_moved(times[0], back, 1))
    if first >= len(times):
        raise DataError(f"train {train} leaves nothing to test: {timeline.extent}")
    if isinstance(ahead, int):
        cuts = list(range(first, len(times), ahead)[: MAX_WINDOWS + 1])
    else:
        anchor = times[first] if isinstance(back, int) else _moved(times[0], back, 1)
        cuts = _calendar_cuts(times, anchor, ahead)
    if len(cuts) > MAX_WINDOWS:
        raise ConfigError(f"test {test} makes over {MAX_WINDOWS} windows; use a longer one")
    splits = []
    for cut, stop in pairwise([*cuts, len(times)]):
        start = 0 if expanding or cut == first else window_start(times[:cut], train)
        splits.append(timeline.required_split(cut, stop, f"train {train}", start))
    return splits


def window_start(times: pd.Index, length: int | str) -> int:
    """The place in `times` at which a training period of this length starts, if it ends them."""
    back = _length("train", length, times)
    if isinstance(back, int):
        return max(len(times) - back, 0)
    # Counted back from the last bar seen, so that a long closure empties no window.
    return times.searchsorted(_moved(times[-1], back, -1), side="right")


class _Timeline:
    """Each row's place in the calendar, and the last place on which its label depends."""

    def __init__(self, index: pd.Index, horizon: int, end_time: pd.Series | None) -> None:
        if not isinstance(index, pd.Index):
            raise DataError(f"a split takes an index, such as X.index, not {type(index).__name__}")
        if index.empty or not times_of(index).is_monotonic_increasing:
            raise DataError("a split needs rows, oldest first, with time as the first index level")
        if not index.is_unique:
            raise DataError("the index repeats a row; index several symbols by (time, symbol)")
        self.index, self.times = index, calendar(index)
        self.starts = self.times.searchsorted(times_of(index))
        if end_time is None:
            if not isinstance(horizon, Integral) or horizon < 0:
                raise ConfigError(f"horizon must be a whole number of bars, not {horizon!r}")
            later = shift_rows(index, horizon + 1)
            unknown, ends = later < 0, self.starts[later]
        elif not isinstance(end_time, pd.Series):
            raise DataError("end_time must be a Series, such as build_labels(...).end_time")
        else:
            stamps = pd.Index(end_time.reindex(index))
            unknown = stamps.isna()
            ends = self.times.searchsorted(stamps.fillna(self.times[-1]), side="right") - 1
        self.ends = np.where(unknown, len(self.times), ends)

    @property
    def extent(self) -> str:
        first, last = row_name(self.times[0]), row_name(self.times[-1])
        return f"there are {len(self.times)} bars, from {first} to {last}"

    def required_split(self, cut: int, stop: int, setting: str, start: int = 0) -> Split:
        """Test on calendar places `cut` to `stop`; train on what is known from `start` to `cut`."""
        low, middle, high = self.starts.searchsorted([start, cut, stop])
        train = self.index[low:middle][self.ends[low:middle] < cut]
        if middle == high:
            raise DataError(f"too few rows for {setting}: none is left to test; {self.extent}")
        if train.empty:
            raise DataError(
                f"too few rows for {setting}: no training label is known before "
                f"{row_name(self.times[cut])}; {self.extent}"
            )
        return Split(train, self.index[middle:high])


def _share(name: str, share: float, count: int) -> int:
    if not 0 < share < 1:
        raise ConfigError(f"{name} must lie between 0 and 1, not {share:g}")
    return int(round(share * count, 6))  # 0.29 * 100 is a hair under 29.


def _length(name: str, size: int | str, times: pd.Index) -> int | pd.DateOffset:
    if str(size).isdecimal() and int(size) > 0:
        return int(size)
    span = time_span(str(size))
    if span is None or str(size).startswith("0"):
        raise ConfigError(
            f"{name} must be a number of bars or a time such as 3Y, 6M, 2W, 90D, 12h or 30min, "
            f"not {size!r}"
        )
    if not isinstance(times, pd.DatetimeIndex):
        raise ConfigError(f"{name} is {size}, but the rows have no times; give a number of bars")
    return span


def _moved(time: pd.Timestamp, length: pd.DateOffset, steps: int) -> pd.Timestamp:
    """Move by the wall clock, also onto an hour that daylight saving skips or repeats."""
    try:
        moved = time.tz_localize(None) + length * steps
    except (ValueError, OverflowError):
        raise ConfigError(f"a window of {length.kwds} reaches beyond the calendar") from None
    return moved.tz_localize(time.tz, ambiguous=True, nonexistent="shift_forward")


def _calendar_cuts(times: pd.Index, anchor: pd.Timestamp, length: pd.DateOffset) -> list[int]:
    cuts: list[int] = []
    steps = 0
    # Each edge is measured from the anchor, so that month ends do not drift.
    while (edge := _moved(anchor, length, steps)) <= times[-1] and steps <= 5 * MAX_WINDOWS:
        cuts.append(times.searchsorted(edge))
        steps += 1
    return cuts if edge <= times[-1] else sorted(set(cuts))
