"""Shadows: copies of the features, cut loose from the labels, that a real feature has to beat."""

from typing import NamedTuple

import numpy as np


class View(NamedTuple):
    """Some rows of some features, followed by shadows, described without copying the table.

    At position t, shadow s holds feature `shadow_columns[s]` of row
    `shadow_rows[(t + turns[s]) % len(rows)]`.
    """

    rows: np.ndarray
    columns: np.ndarray
    shadow_rows: np.ndarray
    shadow_columns: np.ndarray
    turns: np.ndarray

    @property
    def sources(self) -> np.ndarray:
        """The feature behind each column of the view."""
        return np.concatenate([self.columns, self.shadow_columns])

    def subset(self, positions: np.ndarray | slice) -> "View":
        rows, shadow_rows = self.rows[positions], self.shadow_rows[positions]
        return View(rows, self.columns, shadow_rows, self.shadow_columns, self.turns % len(rows))


def shifted_view(rows: np.ndarray, columns: np.ndarray, shifted_rows: np.ndarray) -> View:
    """Shadows taken together from other times, so they are as slow and as alike as the features."""
    return View(rows, columns, shifted_rows, columns, np.zeros_like(columns))


def shuffled_view(
    rows: np.ndarray, columns: np.ndarray, rng: np.random.Generator, *, at_least: int = 1
) -> View:
    """Shadows in random order within `rows`. Turning one shuffle unlinks them from each other."""
    sources = np.tile(columns, -(-at_least // len(columns)))
    turns = np.resize(rng.permutation(len(rows)), len(sources))
    return View(rows, columns, rng.permutation(rows), sources, turns)
