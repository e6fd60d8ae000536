"""Puts the native kernels together into forests."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from quantsel.selection.engines.base import ForestSpec, thinned
from quantsel.selection.engines.native.gather import gather_codes
from quantsel.selection.engines.native.grower import Growth, Trees, grow_trees
from quantsel.selection.engines.native.histogram import pack
from quantsel.selection.engines.native.interactions import Halves, Labels, bits_above, find_groups
from quantsel.selection.engines.native.main_effects import (
    explain_main_effects,
    fit_main_effects,
    make_shapes,
)
from quantsel.selection.engines.native.treeshap import add_tree_shap
from quantsel.selection.shadows import View
from quantsel.selection.table import Table
from quantsel.selection.target import Target

MIN_SPLIT_EVIDENCE = 12.0  # the squared z score that a cautious tree needs to split
CAUTIOUS_CANDIDATES = 4


@dataclass(frozen=True)
class NativeForest:
    """A sum of single-column trees, of deeper trees, or of both."""

    codes: np.ndarray
    leaves: np.ndarray | None
    trees: Trees
    max_depth: int

    def __call__(self, view: View) -> np.ndarray:
        codes = gather_codes(self.codes, view)
        if self.leaves is None:
            shap = np.zeros((self.trees.value.shape[1], *codes.shape), np.float32)
        else:
            shap = explain_main_effects(codes, self.leaves)
        add_tree_shap(shap, codes, self.trees, self.max_depth)
        return shap


class NativeEngine:
    """Grows a plain random forest or, asked for caution, smooth single-column trees plus deeper
    trees on the groups of columns that interact beyond doubt."""

    def __init__(self, table: Table, target: Target, spec: ForestSpec, pool: Executor) -> None:
        self.table, self.target, self.spec = table, target, spec
        self.stiff = ~table.categorical & (spec.caution is not None and len(target.outputs) == 1)
        # Uneven weights make a sum noisier than its total weight suggests.
        self.unevenness = float(((target.outputs * target.weights) ** 2).mean(axis=1).sum())
        self.shapes = make_shapes(table, pool) if spec.caution else None

    def fit(self, train: View, rng: np.random.Generator) -> NativeForest:
        spec, offered = self.spec, len(train.rows)
        train = thinned(train, rng)
        sources, codes = train.sources, gather_codes(self.table.codes, train)
        outputs = self.target.outputs.take(train.rows, axis=1)
        packed = pack(outputs, self.target.weights[train.rows])
        n_trees = spec.trees_for(len(sources))
        growth = Growth(
            max_depth=spec.max_depth,
            min_leaf=float(spec.min_leaf),
            min_gain=1e-9,
            tree_weight=1 / n_trees,
            row_share=spec.row_share,
            candidates=spec.candidates_for(len(sources)),
            favourites=np.empty(0, np.int64),
            openings=np.empty((n_trees, 0), np.int64),
            medians=self.table.medians[sources],
            categorical=self.table.categorical[sources],
        )
        leaves = None
        if spec.caution and self.shapes:
            # Thinning the rows also thins their dependence on each other.
            kept, (_, together, overlap, persistence) = len(train.rows) / offered, spec.caution
            noise, overlap = 1 + (together - 1) * kept, together * (overlap - 1) * kept
            weighted_noise = (noise + overlap) * self.unevenness
            leaves = fit_main_effects(codes, sources, packed, self.shapes, weighted_noise)
            halves = Halves(bits_above(codes, growth.medians), persistence[sources])
            high = (packed.words[rng.integers(len(outputs)), None] > 0).view(np.uint8)
            high_bits = bits_above(high, np.zeros(1, np.uint8)).ravel()
            groups = find_groups(halves, Labels(high_bits, high.size, noise, overlap), rng)
            growth = _on_groups(growth, groups, weighted_noise)
        trees = grow_trees(codes, packed, growth, rng)
        return NativeForest(self.table.codes, leaves, trees, spec.max_depth)


def _on_groups(growth: Growth, groups: np.ndarray, noise: float) -> Growth:
    """Open a tree with each group, and let it go deeper only on firm evidence."""
    openings = groups[: len(growth.openings), : growth.max_depth].copy()
    return growth._replace(
        # A plain mean would drown a column that opens one tree of many; a sum would count a
        # pair once for each member, and once more for each of their near-copies.
        tree_weight=1 / np.sqrt(2 * max(1, len(openings))),
        min_gain=MIN_SPLIT_EVIDENCE * noise,
        row_share=1.0,
        candidates=min(growth.candidates, CAUTIOUS_CANDIDATES),
        favourites=groups[:, 0].copy(),
        openings=openings,
    )
