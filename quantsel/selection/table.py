"""The feature table, binned once to one byte a cell for every trial and fold."""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from itertools import product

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
PIECE_ROWS = 50_000
CHUNK_CELLS = 1 << 20


@dataclass(frozen=True)
class Table:
    """Features on the usable rows, in time order. Arrays have one row for each feature."""

    frame: pd.DataFrame  # in the caller's order; if large, the caller's own memory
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
    edges, counts = np.empty((width, BINS)), np.zeros((width, BINS), np.int64)
    sample = rows[spread_sample(len(rows), EDGE_SAMPLE, np.random.default_rng(0))]

    def find_edges(at: slice) -> None:
        _find_edges(np.sort(_values(frame, sample, at), axis=1), categorical[at], edges[at])

    def bin_piece(at: slice, start: int) -> np.ndarray:
        values = _values(frame, rows[start : start + PIECE_ROWS], at)
        return _bin(values, edges[at], codes[at], start)

    # Pieces span several columns and few rows, which suits both layouts of the caller's memory.
    chunks = column_chunks(width, len(sample))
    list(pool.map(find_edges, chunks))
    pieces = list(product(chunks, range(0, len(rows), PIECE_ROWS)))
    for (at, _), seen in zip(pieces, pool.map(bin_piece, *zip(*pieces, strict=True)), strict=True):
        counts[at] += seen
    return Table(frame, rows, categorical, codes, counts)


def _values(frame: pd.DataFrame, rows: np.ndarray, columns: slice) -> np.ndarray:
    run = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    part = frame.iloc[rows[0] : rows[-1] + 1, columns] if run else frame.iloc[:, columns].take(rows)
    return part.to_numpy().T.astype(np.float64, order="C")


@kernel
def _bin(values: np.ndarray, edges: np.ndarray, codes: np.ndarray, start: int) -> np.ndarray:
    """Write the bins of `values` into `codes` from row `start` on, and count them."""
    counts = np.zeros((len(values), BINS), np.int64)
    for column in range(len(values)):
        x, bounds, code = values[column], edges[column].copy(), codes[column, start:]
        for row in range(len(x)):
            # Counting edges has no branch to mispredict, unlike a binary search.
            below = 0
            for edge in range(BINS):
                below += bounds[edge] < x[row]
            code[row] = below if x[row] == x[row] else MISSING
        for bin_ in code[: len(x)]:
            counts[column, bin_] += 1
    return counts


@kernel
def _find_edges(ordered: np.ndarray, categorical: np.ndarray, edges: np.ndarray) -> None:
    for column in range(len(ordered)):
        _place_edges(ordered[column], categorical[column], edges[column])


@kernel
def _place_edges(ordered: np.ndarray, categorical: bool, edges: np.ndarray) -> None:
    """Upper edges of the bins, padded with infinity. Few distinct values get a bin each."""
    edges[:] = np.inf
    present = distinct = 0
    while present < len(ordered) and ordered[present] == ordered[present]:
        if present == 0 or ordered[present] != ordered[present - 1]:
            edges[min(distinct, BINS - 1)] = ordered[present]
            distinct += 1
        present += 1
    if distinct == 1:  # the sample may have missed a rare second value, on either side
        edges[0], edges[1] = np.nextafter(edges[0], -np.inf), edges[0]
    elif distinct > BINS - 2 and not categorical:
        for edge in range(BINS - 2):
            edges[edge] = ordered[int(EDGE_LEVELS[edge] * present)]
        if edges[0] == ordered[present - 1]:
            edges[0] = ordered[0]
    edges[BINS - 2 :] = np.inf
