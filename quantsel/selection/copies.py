"""Rows that were copied, as oversampling does, and so are not fresh observations."""

import numpy as np
import pandas as pd

PROBED_ROWS, PROBED_COLUMNS = 2000, 16
MOST = 0.7


def merge_copies(
    frame: pd.DataFrame, labels: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first of each set of copies among `rows`, with the weight of them all.

    Left apart, a copy in a training fold would give away its twin's label. Equal rows count as
    copies only where they agree on fine-grained measurements, which chance would not bring about.
    """
    floats = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])[:PROBED_COLUMNS]
    probe = frame.iloc[:, floats].take(rows[:: -(-len(rows) // PROBED_ROWS)]).drop_duplicates()
    variety = probe.where(probe % 1 > 0).nunique().to_numpy()
    if (variety >= MOST * len(probe)).sum() < 2:
        return rows, weights
    # The two finest columns are enough to clear almost every row of almost every table.
    first, second = (
        frame.iloc[:, at].to_numpy(np.float64)[rows] for at in floats[variety.argsort()[-2:]]
    )
    mix = first + np.sqrt(2) * second
    if np.diff(np.sort(mix)).all():
        return rows, weights

    suspects = rows[pd.Index(mix).duplicated(keep=False) & (first % 1 > 0)]
    keys = pd.util.hash_pandas_object(frame.iloc[suspects], index=False).to_numpy()
    keys = keys ^ pd.util.hash_array(labels[suspects])
    _, originals, group = np.unique(keys, return_index=True, return_inverse=True)
    merged = weights.copy()
    merged[suspects] = 0
    merged[suspects[originals]] = np.bincount(group, weights[suspects])
    return rows[merged[rows] > 0], merged
