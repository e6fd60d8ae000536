"""When each row happened, and how to shift and purge by time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from quantsel.errors import DataError


@dataclass(frozen=True)
class Timeline:
    """Rows sorted by time, then symbol. A single series has one row for each time."""

    rows: np.ndarray  # positions in the caller's table
    time: np.ndarray  # 0, 1, 2, ... with repeats in a panel
    symbol: np.ndarray

    @property
    def n_times(self) -> int:
        return int(self.time[-1]) + 1

    def shifted(self, offset: int) -> np.ndarray:
        """The row of the same symbol `offset` times later, wrapping round.

        Where the symbol has no row then, another stands in, so the market's common move is kept.
        """
        if self.n_times == len(self.time):
            return np.roll(self.time, -offset)
        symbols, time = self.symbol.max() + 1, (self.time + offset) % self.n_times
        keys, wanted = self.time * symbols + self.symbol, time * symbols + self.symbol
        rows = np.searchsorted(keys, wanted) % len(keys)
        missing, sizes = keys[rows] != wanted, np.bincount(self.time)
        first = (sizes.cumsum() - sizes)[time[missing]]
        rows[missing] = first + self.symbol[missing] % sizes[time[missing]]
        return rows

    def apart_from(self, rows: np.ndarray, gap: int) -> np.ndarray:
        """Flag the rows that lie more than `gap` times away from all of the ascending `rows`."""
        times = self.time[rows]
        breaks = np.flatnonzero(np.diff(times) > 2 * gap + 1)
        starts = np.searchsorted(self.time, np.append(times[0], times[breaks + 1]) - gap)
        stops = np.searchsorted(self.time, np.append(times[breaks], times[-1]) + gap, "right")
        apart = np.ones(len(self.time), np.bool_)
        for start, stop in zip(starts, stops, strict=True):
            apart[start:stop] = False
        return apart


def read_timeline(
    index: pd.Index,
    rows: np.ndarray,
    labels: np.ndarray,
    ordered: bool | None,
    rng: np.random.Generator,
) -> Timeline:
    """Order `rows` by the index's times; with none, keep their order unless sorted by label."""
    stamps, names = _split_index(index[rows])
    if ordered is None:
        ordered = stamps is not None or not _is_sorted(labels[rows])
    if stamps is None or not ordered:
        rows = rows if ordered else rng.permutation(rows)
        return Timeline(rows, np.arange(len(rows)), np.zeros_like(rows))
    if stamps.hasnans:
        raise DataError(f"the index of X has no time on row {rows[stamps.isna().argmax()]}")
    if stamps.is_monotonic_increasing and stamps.is_unique:
        return Timeline(rows, np.arange(len(rows)), np.zeros_like(rows))
    time = pd.factorize(stamps, sort=True)[0]
    if names is None:
        symbol = pd.Series(time).groupby(time).cumcount().to_numpy()
    else:
        symbol = pd.factorize(names, sort=True, use_na_sentinel=False)[0]
    order = np.lexsort((symbol, time))
    return Timeline(rows[order], time[order], symbol[order])


def has_times(index: pd.Index) -> bool:
    return _split_index(index[:1])[0] is not None


def _split_index(index: pd.Index) -> tuple[pd.Index | None, pd.Index | None]:
    """The times and the symbols in an index, as far as it has them."""
    for level in range(index.nlevels):
        if (stamps := _as_times(index.get_level_values(level))) is not None:
            return stamps, index.droplevel(level) if index.nlevels > 1 else None
    return None, None


def _as_times(level: pd.Index) -> pd.Index | None:
    if level.dtype.kind in "mM" or isinstance(level, pd.PeriodIndex):
        return level
    if level.dtype.kind == "O":
        # Only whole dates count: "2330" is a ticker, not a year.
        stamps = pd.to_datetime(level[:1], format="ISO8601", errors="coerce", utc=True)
        if stamps.notna().all() and len(str(level[0])) >= 8:
            return pd.to_datetime(level, format="ISO8601", errors="coerce", utc=True)
    elif str(level.name).lower() in {"time", "date", "datetime", "timestamp", "era", "period"}:
        return level
    return None


def _is_sorted(labels: np.ndarray) -> bool:
    """Whether each label value forms a single run, in order if the values are many."""
    runs = pd.Index(labels[np.append(True, labels[1:] != labels[:-1])]).infer_objects()
    if runs.is_monotonic_increasing or runs.is_monotonic_decreasing:
        return True
    return 2 * len(runs) < len(labels) and runs.is_unique
