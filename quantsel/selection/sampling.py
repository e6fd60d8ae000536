"""Ways to take a large table a part at a time."""

import numpy as np
import pandas as pd

CHUNK_CELLS = 1 << 20
MOST_COMPARED = 1024  # columns whose pairs are all looked at


def even_sample(total: int, size: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Up to `size` ascending positions, one from each even stretch, at no regular step."""
    if total <= size:
        return np.arange(total)
    bounds = np.arange(size + 1) * total // size
    shares = (rng or np.random.default_rng(0)).random(size)
    return bounds[:-1] + (shares * np.diff(bounds)).astype(np.int64)


def column_chunks(width: int, rows: int) -> list[slice]:
    """Column ranges small enough to keep memory flat, and numerous enough to share out."""
    size = max(1, min(CHUNK_CELLS // rows, -(-width // 4)))
    return [slice(start, start + size) for start in range(0, width, size)]


def column_groups(columns: np.ndarray, given: np.ndarray) -> list[np.ndarray]:
    """Runs of columns to compare in pairs, at a cost linear in the width. All hold the given."""
    runs = np.array_split(columns, max(1, -(-len(columns) // MOST_COMPARED)))
    return [np.union1d(run, np.intersect1d(given, columns)) for run in runs]


def read_values(frame: pd.DataFrame, rows: np.ndarray, columns: slice | np.ndarray) -> np.ndarray:
    """Some cells of a numeric table as float64, columns by rows. No other cell is copied."""
    run = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    at = slice(rows[0], rows[-1] + 1) if run else rows
    if isinstance(columns, slice) or run:
        return frame.iloc[at, columns].to_numpy().T.astype(np.float64, order="C")
    values = np.empty((len(columns), len(rows)))
    for row, column in zip(values, columns, strict=True):
        row[:] = frame.iloc[:, column].to_numpy()[at]
    return values
