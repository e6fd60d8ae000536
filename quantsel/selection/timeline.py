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

    def shifted(self, offset: int, rows: np.ndarray | None = None) -> np.ndarray:
        """For all or some ascending rows, the same symbol's row `offset` times later, wrapping.

        Where the symbol has no row then, another stands in, so the market's common move is kept.
        """
        now = self.time if rows is None else rows if self._is_series else self.time[rows]
        time = now + offset % self.n_times
        time[np.searchsorted(time, self.n_times) :] -= self.n_times
        if self._is_series:
            return time
        symbols, symbol = self.symbol.max() + 1, self.symbol if rows is None else self.symbol[rows]
        keys, wanted = self.time * symbols + self.symbol, time * symbols + symbol
        found = np.searchsorted(keys, wanted) % len(keys)
        missing, sizes = keys[found] != wanted, np.bincount(self.time)
        first = (sizes.cumsum() - sizes)[time[missing]]
        found[missing] = first + symbol[missing] % sizes[time[missing]]
        return found

    def apart_from(self, rows: np.ndarray, gap: int) -> np.ndarray:
        """The rows that lie more than `gap` times away from all of the ascending `rows`."""
        times = self.time[rows]
        breaks = np.flatnonzero(np.diff(times) > 2 * gap + 1)
        starts = np.searchsorted(self.time, np.append(times[0], times[breaks + 1]) - gap)
        stops = np.searchsorted(self.time, np.append(times[breaks], times[-1]) + gap, "right")
        between = zip([0, *stops], [*starts, len(self.time)], strict=True)
        return np.concatenate([np.arange(start, stop) for start, stop in between])

    @property
    def _is_series(self) -> bool:
        return self.n_times == len(self.time)
