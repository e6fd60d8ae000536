"""Copies a view's cells out of the binned table."""

import numpy as np

from quantsel.selection.compiled import kernel
from quantsel.selection.shadows import View

LONG_RUN = 64


@kernel
def gather_codes(codes: np.ndarray, view: View) -> np.ndarray:
    """A view's bin codes, columns by rows."""
    width = len(view.columns)
    out = np.empty((width + len(view.shadow_columns), len(view.rows)), np.uint8)
    # Unsigned row numbers spare each look-up the test for a negative index.
    rows, shadow_rows = view.rows.astype(np.uint32), view.shadow_rows.astype(np.uint32)
    runs, shadow_runs = _long_runs(rows), _long_runs(shadow_rows)
    for at, column in enumerate(view.columns):
        _take(codes[column], rows, runs, out[at])
    for at, column in enumerate(view.shadow_columns):
        turn, shadow = view.turns[at], out[width + at]
        if turn == 0:
            _take(codes[column], shadow_rows, shadow_runs, shadow)
        else:
            _take(codes[column], shadow_rows[turn:], runs[:0], shadow[: len(rows) - turn])
            _take(codes[column], shadow_rows[:turn], runs[:0], shadow[len(rows) - turn :])
    return out


@kernel
def _long_runs(rows: np.ndarray) -> np.ndarray:
    """The bounds of the runs of consecutive rows, or nothing if they are too short to matter."""
    bounds, count = np.zeros(len(rows) // LONG_RUN + 2, np.int64), 1
    for at in range(1, len(rows) + 1):
        if at == len(rows) or rows[at] != rows[at - 1] + 1:
            if count == len(bounds):
                return bounds[:0]
            bounds[count] = at
            count += 1
    return bounds[:count]


@kernel
def _take(code: np.ndarray, rows: np.ndarray, runs: np.ndarray, out: np.ndarray) -> None:
    if not len(runs):
        for at in range(len(rows)):
            out[at] = code[rows[at]]
    for run in range(len(runs) - 1):
        source, target = code[rows[runs[run]] :], out[runs[run] : runs[run + 1]]
        for at in range(len(target)):
            target[at] = source[at]
