"""Groups of features that are near-copies of each other."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform

from quantsel.selection.sampling import even_sample
from quantsel.selection.table import Table

SAMPLE_ROWS = 2000


def rank_correlation(table: Table, columns: np.ndarray) -> np.ndarray:
    """Spearman's correlation on binned values, with missing ones at the middle rank."""
    rows, ranks = (
        even_sample(len(table.rows), SAMPLE_ROWS),
        table.levels[columns].astype(np.float32),
    )
    codes = np.array([table.codes[column].take(rows) for column in columns])
    values = np.take_along_axis(ranks, codes, axis=1)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9)
    correlation = (values @ values.T).clip(-1, 1).astype(np.float64)
    np.fill_diagonal(correlation, 1)
    return correlation


def find_clusters(correlation: np.ndarray, at_least: float) -> tuple[np.ndarray, np.ndarray]:
    """Number groups in which every pair correlates that strongly, and order them for a plot."""
    if len(correlation) < 2:
        return np.zeros(len(correlation), np.int64), np.arange(len(correlation))
    tree = linkage(squareform(1 - np.abs(correlation), checks=False), "complete")
    return fcluster(tree, 1 - at_least + 1e-6, "distance"), leaves_list(tree)
