"""Puts the native kernels together into forests."""

from dataclasses import dataclass

import numpy as np

from quantsel.selection.compiled import kernel
from quantsel.selection.engines.base import ForestSpec
from quantsel.selection.engines.native.grower import Growth, Trees, grow_trees
from quantsel.selection.engines.native.histogram import pack
from quantsel.selection.engines.native.main_effects import (
    explain_main_effects,
    fit_main_effects,
    make_shapes,
)
from quantsel.selection.engines.native.pairs import find_pairs
from quantsel.selection.engines.native.treeshap import add_tree_shap
from quantsel.selection.shadows import View
from quantsel.selection.table import MISSING, Table, spread_sample
from quantsel.selection.target import Target

MAX_TRAINING_ROWS = 1 << 16  # each forest draws its own, so all rows count over the trials
ROW_SHARE = 0.632
MIN_SPLIT_EVIDENCE = 12.0  # the squared z score that a cautious tree needs to split
TREES_PER_PAIR = 2


@dataclass(frozen=True)
class NativeForest:
    """A sum of single-column trees, of deeper trees, or of both."""

    codes: np.ndarray
    leaves: np.ndarray | None
    trees: Trees | None
    max_depth: int

    def __call__(self, view: View) -> np.ndarray:
        codes = gather_codes(self.codes, view)
        if self.leaves is not None:
            shap = explain_main_effects(codes, self.leaves)
        if self.trees is not None:
            if self.leaves is None:
                shap = np.zeros((self.trees.value.shape[1], *codes.shape), np.float32)
            add_tree_shap(shap, codes, self.trees, self.max_depth)
        return shap


class NativeEngine:
    """Grows a plain random forest or, asked for caution, smooth single-column trees plus deeper
    trees on the pairs of columns that interact beyond doubt."""

    def __init__(self, table: Table, target: Target, spec: ForestSpec) -> None:
        self.table, self.target, self.spec = table, target, spec
        self.stiff = ~table.categorical & spec.cautious
        self.shapes = make_shapes(table) if spec.cautious else None
        below = table.counts[:, :MISSING].cumsum(axis=1)
        self.medians = np.abs(2 * below - below[:, -1:]).argmin(axis=1).astype(np.uint8)

    def fit(self, train: View, rng: np.random.Generator) -> NativeForest:
        spec, offered = self.spec, len(train.rows)
        if offered > MAX_TRAINING_ROWS:
            train = train.subset(spread_sample(offered, MAX_TRAINING_ROWS, rng))
        sources, codes = train.sources, gather_codes(self.table.codes, train)
        outputs = self.target.outputs.take(train.rows, axis=1)
        packed = pack(outputs, self.target.weights[train.rows])
        growth = Growth(
            max_depth=spec.max_depth,
            min_leaf=float(spec.min_leaf),
            min_gain=1e-9,
            row_share=ROW_SHARE if spec.randomised else 1.0,
            candidates=spec.candidates_for(len(sources)),
            favourites=np.empty(0, np.int64),
            openings=np.empty((spec.trees_for(len(sources)), 0), np.int64),
            medians=self.medians[sources],
            categorical=self.table.categorical[sources],
        )
        leaves = None
        if self.shapes is not None:
            # Thinning the rows also thins their overlap.
            noise = 1 + (spec.rows_per_observation - 1) * len(train.rows) / offered
            leaves = fit_main_effects(codes, sources, packed, self.shapes, noise)
            high_label = packed.words[rng.integers(len(outputs))] > 0
            pairs = find_pairs(codes > growth.medians[:, None], high_label, noise, rng)
            growth = _on_pairs(growth, pairs, noise)
        trees = grow_trees(codes, packed, growth, rng) if len(growth.openings) else None
        return NativeForest(self.table.codes, leaves, trees, spec.max_depth)


def _on_pairs(growth: Growth, pairs: np.ndarray, noise: float) -> Growth:
    """Open each tree with a pair, and let it go deeper only on firm evidence."""
    n_trees = min(len(growth.openings), TREES_PER_PAIR * len(pairs))
    return growth._replace(
        min_gain=MIN_SPLIT_EVIDENCE * noise,
        row_share=1.0,
        candidates=min(growth.candidates, 4),
        favourites=np.unique(pairs),
        openings=np.resize(pairs[:, : growth.max_depth], (n_trees, min(2, growth.max_depth))),
    )


def gather_codes(codes: np.ndarray, view: View) -> np.ndarray:
    """A view's bin codes, columns by rows."""
    width = len(view.columns)
    out = np.empty((width + len(view.shadow_columns), len(view.rows)), np.uint8)
    _gather(codes, view.columns, view.rows, np.zeros_like(view.columns), out[:width])
    _gather(codes, view.shadow_columns, view.shadow_rows, view.turns, out[width:])
    return out


@kernel
def _gather(
    codes: np.ndarray, columns: np.ndarray, rows: np.ndarray, turns: np.ndarray, out: np.ndarray
) -> None:
    unsigned = rows.astype(np.uint32)  # spares each look-up the test for a negative index
    for at in range(len(columns)):
        code, back = codes[columns[at]], len(rows) - turns[at]
        _take(code, unsigned[turns[at] :], out[at, :back])
        _take(code, unsigned[: turns[at]], out[at, back:])


@kernel
def _take(code: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(rows)):
        out[at] = code[rows[at]]
