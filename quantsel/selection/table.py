"""The feature table, binned once to one byte a cell for every trial and fold."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr

from quantsel.selection.compiled import kernel
from quantsel.selection.inputs import numeric_columns

BINS = 32
MISSING = BINS - 1
# Even steps in normal scores give the tails narrow bins, which is where markets keep their effects.
EDGE_LEVELS = ndtr(np.linspace(-2.4, 2.4, BINS - 2))
EDGE_SAMPLE = 20_000
CHUNK_CELLS = 1 << 20


@dataclass(frozen=True)
class Table:
    """Features on the usable rows, in time order. Arrays have one row for each feature."""

    frame: pd.DataFrame  # the caller's own memory, in the caller's order
    rows: np.ndarray
    categorical: np.ndarray
    codes: np.ndarray
    counts: np.ndarray  # rows in each bin

    @property
    def faults(self) -> np.ndarray:
        """Why each feature cannot be used, or an empty string."""
        constant = np.where(np.count_nonzero(self.counts, axis=1) < 2, "constant", "")
        return np.where(self.counts[:, MISSING] == len(self.rows), "all values missing", constant)

    @cached_property
    def medians(self) -> np.ndarray:
        """Each feature's last bin of the lower half."""
        below = self.counts[:, :MISSING].cumsum(axis=1)
        return np.abs(2 * below - below[:, -1:]).argmin(axis=1).astype(np.uint8)

    def finite_values(self, columns: slice) -> np.ndarray:
        """Some features as float32, for libraries that refuse infinities."""
        limit = np.finfo(np.float32).max / 2
        return _values(self.frame, self.rows, columns).clip(-limit, limit).astype(np.float32)


def column_chunks(width: int, rows: int) -> list[slice]:
    """Column ranges small enough to keep memory flat, and numerous enough to share out."""
    size = max(1, min(CHUNK_CELLS // rows, -(-width // 8)))
    return [slice(start, start + size) for start in range(0, width, size)]


def spread_sample(total: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `size` ascending positions, one from each even stretch, at no regular step."""
    if total <= size:
        return np.arange(total)
    bounds = np.arange(size + 1) * total // size
    return bounds[:-1] + (rng.random(size) * np.diff(bounds)).astype(np.int64)


def bin_table(frame: pd.DataFrame, rows: np.ndarray, pool: Executor) -> Table:
    """Bin the given rows of each column by rank. The labels play no part."""
    frame, categorical = numeric_columns(frame)
    width = frame.shape[1]
    codes = np.empty((width, len(rows)), np.uint8)
    counts = np.zeros((width, BINS), np.int64)
    sample = spread_sample(len(rows), EDGE_SAMPLE, np.random.default_rng(0))

    def bin_chunk(at: slice) -> None:
        values = _values(frame, rows, at)
        ordered = np.sort(values.take(sample, axis=1), axis=1)
        _bin_columns(values, ordered, categorical[at], codes[at], counts[at])

    list(pool.map(bin_chunk, column_chunks(width, len(rows))))
    return Table(frame, rows, categorical, codes, counts)


def _values(frame: pd.DataFrame, rows: np.ndarray, columns: slice) -> np.ndarray:
    return frame.iloc[:, columns].to_numpy(np.float64).T.take(rows, axis=1)


@kernel
def _bin_columns(
    values: np.ndarray,
    ordered: np.ndarray,
    categorical: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
) -> None:
    for column in range(len(values)):
        x, code = values[column], codes[column]
        edges = _edges(x, ordered[column], categorical[column])
        for row in range(len(x)):
            # Counting edges has no branch to mispredict, unlike a binary search.
            below = 0
            for edge in range(BINS):
                below += edges[edge] < x[row]
            code[row] = below if x[row] == x[row] else MISSING
            counts[column, code[row]] += 1


@kernel
def _edges(x: np.ndarray, ordered: np.ndarray, categorical: bool) -> np.ndarray:
    """Upper edges of the bins, padded with infinity. Few distinct values get a bin each."""
    edges = np.full(BINS, np.inf)
    present = distinct = 0
    while present < len(ordered) and ordered[present] == ordered[present]:
        if present == 0 or ordered[present] != ordered[present - 1]:
            edges[min(distinct, BINS - 1)] = ordered[present]
            distinct += 1
        present += 1
    if distinct < 2:  # the sample may have missed a rare second value
        for value in x:
            if value < edges[0]:
                edges[0] = value
    elif distinct > BINS - 2 and not categorical:
        for edge in range(BINS - 2):
            edges[edge] = ordered[int(EDGE_LEVELS[edge] * present)]
        if edges[0] == ordered[present - 1]:
            edges[0] = ordered[0]
    edges[BINS - 2 :] = np.inf
    return edges
