"""Rows that were copied, as oversampling does, and so are not fresh observations."""

import numpy as np
import pandas as pd

PROBED_COLUMNS = 16
NEARLY_ALL = 0.9


def merge_copies(
    frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first of each set of copies among `rows`, with the weight of them all.

    Left apart, a copy in a training fold would give away its twin's label. Equal rows count as
    copies only where they agree on fine-grained measurements, which chance would not bring about.
    """
    floats = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])[:PROBED_COLUMNS]
    if len(floats) < 2:
        return rows, weights
    if any(frame.iloc[:, column].is_unique for column in floats):
        return rows, weights
    probe = frame.iloc[:, floats].take(rows).astype(np.float64)
    fractional = (probe % 1 > 0).sum(axis=1).to_numpy() >= 2
    probe, suspects = probe[fractional], rows[fractional]
    repeated = probe.duplicated(keep=False).to_numpy()
    fine_columns = (probe.nunique() >= NEARLY_ALL * (~probe.duplicated()).sum()).sum()
    if fine_columns < 2 or not repeated.any():
        return rows, weights

    suspects = suspects[repeated]
    keys = pd.util.hash_pandas_object(frame.iloc[suspects], index=False).to_numpy()
    keys = keys ^ pd.util.hash_array(labels[suspects])
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    merged = weights.copy()
    merged[suspects] = 0
    merged[suspects[first]] = np.bincount(group, weights[suspects])
    return rows[merged[rows] > 0], merged
