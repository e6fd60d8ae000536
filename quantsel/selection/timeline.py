"""When each row happened, and how to shift and purge by time."""

from dataclasses import dataclass
from functools import cached_property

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

    @cached_property
    def n_symbols(self) -> int:
        return int(self.symbol.max()) + 1

    def shifted(self, offset: int, rows: np.ndarray) -> np.ndarray:
        """For some ascending rows, the same symbol's row `offset` times later, wrapping.

        Where the symbol has no row then, another stands in, so the market's common move is kept.
        """
        time = (rows if self._is_series else self.time[rows]) + offset % self.n_times
        time[np.searchsorted(time, self.n_times) :] -= self.n_times
        if self._is_series:
            return time
        symbol = self.symbol[rows]
        wanted = time * self.n_symbols + symbol
        found = np.searchsorted(self._keys, wanted) % len(self._keys)
        missing = self._keys[found] != wanted
        first, stop = self._starts[time[missing]], self._starts[time[missing] + 1]
        found[missing] = first + symbol[missing] % (stop - first)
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

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.time * self.n_symbols + self.symbol

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each time's first row, then the end."""
        return np.searchsorted(self.time, np.arange(self.n_times + 1))
