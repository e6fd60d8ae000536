"""When each row happened, and how to shift and purge by time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from quantsel.selection.compiled import kernel


@dataclass(frozen=True)
class Timeline:
    """Rows sorted by time, then symbol. A single series has one row for each time."""

    rows: np.ndarray  # positions in the caller's table
    time: np.ndarray  # 0, 1, 2, ... with repeats in a panel
    symbol: np.ndarray
    # Where the order comes from. Under "era" and "group", a symbol is only a row's place in one.
    by: Literal["time", "era", "group", "guess"] = "time"
    groups: np.ndarray | None = None  # the caller's, numbered, if they cut across time

    @classmethod
    def of_series(cls, rows: np.ndarray) -> "Timeline":
        return cls(rows, np.arange(len(rows)), np.zeros_like(rows))

    @classmethod
    def of_panel(cls, rows: np.ndarray, time: np.ndarray, symbol: np.ndarray | None) -> "Timeline":
        if symbol is None:
            symbol = pd.Series(time).groupby(time).cumcount().to_numpy()
        order = np.lexsort((symbol, time))
        return cls(rows[order], time[order], symbol[order])

    @property
    def n_times(self) -> int:
        return int(self.time[-1]) + 1

    @cached_property
    def n_symbols(self) -> int:
        return int(self.symbol.max()) + 1

    @cached_property
    def by_symbol(self) -> np.ndarray:
        """The rows of one symbol after another, each in time order."""
        return np.argsort(self.symbol, kind="stable")

    @property
    def units(self) -> list[np.ndarray]:
        """Each row's number, in each grouping whose members may differ for good."""
        return [units for units in (self.symbol, self.groups) if units is not None and units.any()]

    def every(self, stride: int) -> "Timeline":
        """The rows of every so many times."""
        if stride == 1:
            return self
        kept = self.time % stride == 0
        groups = None if self.groups is None else pd.factorize(self.groups[kept])[0]
        symbol = pd.factorize(self.symbol[kept], sort=True)[0]
        return Timeline(self.rows[kept], self.time[kept] // stride, symbol, self.by, groups)

    def shifted(self, offset: int) -> np.ndarray:
        """For each row, the same symbol's row `offset` times later, wrapping round the end.

        Where the symbol has no row then, another stands in, so the market's common move is kept.
        """
        if self.n_times == len(self.time):
            return np.roll(self.time, -offset)
        return _shifted(self._starts, self.symbol, offset % self.n_times)

    def apart_from(self, rows: np.ndarray, gap: int) -> np.ndarray:
        """The rows that lie more than `gap` times away from all of the ascending `rows`."""
        times = self.time[rows]
        breaks = np.flatnonzero(np.diff(times) > 2 * gap + 1)
        starts = np.searchsorted(self.time, np.append(times[0], times[breaks + 1]) - gap)
        stops = np.searchsorted(self.time, np.append(times[breaks], times[-1]) + gap, "right")
        between = zip([0, *stops], [*starts, len(self.time)], strict=True)
        return np.concatenate([np.arange(start, stop) for start, stop in between])

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each time's first row, then the end."""
        return np.searchsorted(self.time, np.arange(self.n_times + 1))


@kernel
def _shifted(starts: np.ndarray, symbol: np.ndarray, offset: int) -> np.ndarray:
    """Walk through the rows of each time and of the later one together: both ascend by symbol."""
    found = np.empty(len(symbol), np.int64)
    for time in range(len(starts) - 1):
        later = (time + offset) % (len(starts) - 1)
        first, stop = starts[later], starts[later + 1]
        at = first
        for row in range(starts[time], starts[time + 1]):
            while at < stop - 1 and symbol[at] < symbol[row]:
                at += 1
            found[row] = at if symbol[at] == symbol[row] else first + symbol[row] % (stop - first)
    return found
