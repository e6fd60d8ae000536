"""The native forests, explained on a GPU.

A forest trains on a bounded sample, so on a long table nearly all the work is explaining. The trees
therefore grow on the CPU, exactly as they would without a card, and only SHAP moves.
"""

import warnings
from typing import Any

import numpy as np
from cupyx import jit

from quantsel.selection.engines.base import Explainer
from quantsel.selection.engines.native.engine import NativeEngine
from quantsel.selection.engines.native.treeshap import leaf_paths, quadrature
from quantsel.selection.shadows import View
from quantsel.selection.table import BINS

THREADS_PER_BLOCK = 128

# CuPy's own compiler for Python is used because Numba's CUDA target fails to import with NumPy 2.5.
warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)


class CudaEngine:
    """Holds the binned table on the device of the array library `xp`, and reads shadows from it."""

    def __init__(self, host: NativeEngine, xp: Any) -> None:
        self.host, self.xp = host, xp
        self.freedom, self.codes = host.freedom, xp.asarray(host.table.codes)

    def fit(self, train: View, rng: np.random.Generator) -> Explainer:
        forest, xp = self.host.fit(train, rng), self.xp
        outputs, width = len(self.host.target.outputs), len(train.sources)
        leaves = forest.leaves
        if leaves is None:
            leaves = np.zeros((outputs, width, BINS), np.float32)
        paths = leaf_paths(forest.trees, forest.max_depth)
        rule = np.array(quadrature(forest.max_depth), np.float32)
        model = [xp.asarray(array) for array in (leaves, *paths, rule)]
        shares = xp.asarray(forest.shares)

        def explain(view: View) -> Any:
            rows = len(view.rows)
            places = np.array([view.rows, view.shadow_rows], np.int32)
            turns = np.append(np.full(len(view.columns), -1), view.turns)
            arrays = [xp.asarray(array) for array in (places, view.sources, turns)]
            shap = xp.empty((outputs, width, rows), np.float32)
            grid = -(-rows // THREADS_PER_BLOCK)
            _explain[grid, THREADS_PER_BLOCK](shap, self.codes, *arrays, *model)
            shap *= shares
            return shap

        return explain


@jit.rawkernel(device=True)
def _code(codes: Any, places: Any, sources: Any, turns: Any, column: Any, row: Any) -> Any:
    """A cell of the view; a negative turn marks a real feature."""
    place = places[0, row]
    if turns[column] >= 0:
        turned = row + turns[column]
        if turned >= places.shape[1]:
            turned -= places.shape[1]
        place = places[1, turned]
    return codes[sources[column], place]


@jit.rawkernel()
def _explain(
    shap: Any,
    codes: Any,
    places: Any,
    sources: Any,
    turns: Any,
    leaves: Any,
    steps: Any,
    shares: Any,
    values: Any,
    rule: Any,
) -> None:
    """One thread a row, integrating leaf by leaf as `treeshap` describes."""
    row = np.int64(jit.grid(1))
    if row < shap.shape[2]:
        for column in range(shap.shape[1]):
            code = _code(codes, places, sources, turns, np.int64(column), row)
            for output in range(shap.shape[0]):
                shap[output, column, row] = leaves[output, column, code]
        for leaf in range(steps.shape[0]):
            length = np.int64(0)
            met = np.int64(0)
            while length < steps.shape[1] and steps[leaf, length, 0] >= 0:
                code = _code(codes, places, sources, turns, steps[leaf, length, 0], row)
                met |= (steps[leaf, length, 1] >> np.int64(code) & 1) << length
                length += 1
            for step in range(length):
                integral = np.float32(0)
                for point in range(rule.shape[1]):
                    u = rule[0, point]
                    product = rule[1, point]
                    for other in range(length):
                        if other != step:
                            share = shares[leaf, other]
                            product *= share + (np.float32(met >> other & 1) - share) * u
                    integral += product
                credit = (np.float32(met >> step & 1) - shares[leaf, step]) * integral
                for output in range(shap.shape[0]):
                    shap[output, steps[leaf, step, 0], row] += credit * values[leaf, output]
