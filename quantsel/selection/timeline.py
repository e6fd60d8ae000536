"""When each row happened, and how to shift and purge by time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Timeline:
    """Rows sorted by time, then symbol. A single series has one row for each time."""

    rows: np.ndarray  # positions in the caller's table
    time: np.ndarray  # 0, 1, 2, ... with repeats in a panel
    symbol: np.ndarray

    @classmethod
    def of_series(cls, rows: np.ndarray) -> "Timeline":
        return cls(rows, np.arange(len(rows)), np.zeros_like(rows))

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
