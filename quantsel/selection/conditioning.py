"""Taking what some columns already say out of the label and out of the other columns.

This is Robinson's partialling out. Doing it on both sides matters: an imperfect fit to the label
alone would leave something for every near-copy of a given column to predict.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pandas as pd

from quantsel.selection.sampling import column_chunks, read_values
from quantsel.selection.splines import spline_basis, whitening
from quantsel.selection.table import BINS, MISSING, Table, bin_values
from quantsel.selection.target import Target

KNOTS, PAIR_KNOTS = 10, 5
ROWS_PER_KNOT, BASIS_CELLS = 20, 1 << 26  # many given columns, or few rows, get fewer knots
# Shares of a column's variance that the given columns explain. Below the first it is left as it
# is, with its ties and its shape. Above the second only the rounding of its bins would be left.
UNRELATED, DETERMINED = 0.1, 0.99


class Conditioning:
    """A weighted regression on a spline of each given column, and a surface for each pair."""

    def __init__(
        self,
        frame: pd.DataFrame,
        rows: np.ndarray,
        given: np.ndarray,
        categorical: np.ndarray,
        weights: np.ndarray,
        pairs: Sequence[tuple[int, ...]] = (),
    ) -> None:
        self.given, self.weights = given, weights
        room = min(len(rows) // ROWS_PER_KNOT, BASIS_CELLS // len(rows))
        knots = int(np.clip(room // len(given), 2, KNOTS))

        def spline(at: int, knots: int) -> np.ndarray:
            values = read_values(frame, rows, slice(at, at + 1))[0]
            return spline_basis(values, knots, categorical[at])

        splines = [spline(at, knots) for at in given]
        for pair in pairs if room >= KNOTS * len(given) + PAIR_KNOTS * len(pairs) else ():
            first, second = (spline(at, PAIR_KNOTS)[-PAIR_KNOTS:] for at in pair)
            splines += [function * second * np.float32(len(rows) ** 0.5) for function in first]
        self.basis = np.vstack([np.full(len(rows), len(rows) ** -0.5, np.float32), *splines])
        gram = np.array([self.basis @ (function * weights) for function in self.basis])
        self.whiten = whitening(gram)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        slopes = (values * self.weights) @ self.basis.T @ self.whiten.T @ self.whiten
        return values - slopes.astype(np.float32) @ self.basis

    def label(self, target: Target) -> Target:
        return target.with_outputs(self.residuals(target.outputs))

    def table(self, table: Table, pool: Executor) -> Table:
        """Replace each related column by the residual of its normal scores."""
        codes, counts, derived = (
            np.empty_like(table.codes),
            table.counts.copy(),
            table.derived.copy(),
        )
        scores = table.normal_scores

        def partial_out(at: slice) -> None:
            codes[at] = table.codes[at]
            values = np.take_along_axis(scores[at], codes[at], axis=1)
            left = self.residuals(values)
            missing = codes[at] == MISSING
            left[missing] = 0
            unexplained = (left**2).sum(axis=1) / (values**2).sum(axis=1).clip(1e-30)
            unexplained /= max(1 - len(self.whiten) / len(table.rows), 1e-9)  # as in adjusted R²
            left[missing] = np.nan
            left[unexplained < 1 - DETERMINED] = 0
            related = (unexplained < 1 - UNRELATED) & ~table.categorical[at] & values.any(axis=1)
            related &= ~np.isin(np.arange(len(codes))[at], self.given)
            codes[at][related], counts[at][related] = bin_values(left[related])
            derived[at] |= related

        list(pool.map(partial_out, column_chunks(*codes.shape)))
        # A column that the given ones determine may still have a spread that they know nothing of.
        hollow = derived & (np.count_nonzero(counts, axis=1) < 2)[table.owners]
        counts[hollow] = len(table.rows) * (np.arange(BINS) == 0)
        return replace(table, codes=codes, counts=counts, derived=derived, given=self.given)
