"""One tree for each column, with a leaf for each bin and smoothed leaf values.

A greedy split spends its evidence on choosing a threshold, which a weak signal cannot afford.
These trees instead expand the bin means in orthonormal shapes (a slope, a bend, then ever finer
waves) and shrink the finer shapes unless the data insists on them. As each tree reads one column,
its SHAP value is its leaf value less its mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from quantsel.selection.compiled import kernel
from quantsel.selection.engines.native.histogram import (
    Packed,
    fill_histograms,
    label_of,
    weight_of,
)
from quantsel.selection.table import BINS, MISSING, Table

BEND_TRUST = 0.4
UNDENIABLE = 20.0  # the squared z score from which a shape starts to be taken at face value


class Shapes(NamedTuple):
    values: np.ndarray  # features, shapes, bins
    trust: np.ndarray  # features, shapes


def make_shapes(table: Table) -> Shapes:
    """Shapes that are orthonormal under each feature's own distribution."""
    present = table.counts[:, :MISSING]
    levels = (present.cumsum(axis=1) - present / 2) / present.sum(axis=1, keepdims=True).clip(1)
    levels = levels.clip(1e-9, 1 - 1e-9)
    width = len(levels)
    shapes = Shapes(np.zeros((width, BINS, BINS), np.float32), np.zeros((width, BINS), np.float32))
    _make_shapes(table.counts / len(table.rows), levels, ndtri(levels), table.categorical, shapes)
    return shapes


@kernel
def _make_shapes(
    shares: np.ndarray, levels: np.ndarray, scores: np.ndarray, categorical: np.ndarray, out: Shapes
) -> None:
    shape = np.empty(BINS, np.float32)
    for column in range(len(shares)):
        share, found = shares[column].astype(np.float32), out.values[column]
        for order in range(BINS):
            for bin_ in range(MISSING):
                if order == 0:
                    shape[bin_] = 1
                elif order == 1 or categorical[column]:
                    shape[bin_] = bin_ == order - 2
                elif order <= 3:
                    shape[bin_] = scores[column, bin_] ** (order - 1)
                else:
                    shape[bin_] = np.cos(np.float32((order - 1) * np.pi * levels[column, bin_]))
            shape[MISSING] = order <= 1
            _orthonormalise(shape, found, order, share)
            if categorical[column] or order == 2:
                out.trust[column, order] = 1
            else:
                out.trust[column, order] = BEND_TRUST if order <= 3 else 1 / (order - 1) ** 2


@kernel
def _orthonormalise(shape: np.ndarray, found: np.ndarray, order: int, share: np.ndarray) -> None:
    """Store what `shape` adds to the earlier ones, at unit length, or leave zeros if nothing."""
    before = length = np.float32(0)
    for bin_ in range(BINS):
        before += share[bin_] * shape[bin_] ** 2
    for earlier in range(order):
        overlap = np.float32(0)
        for bin_ in range(BINS):
            overlap += share[bin_] * shape[bin_] * found[earlier, bin_]
        for bin_ in range(BINS):
            shape[bin_] -= overlap * found[earlier, bin_]
    for bin_ in range(BINS):
        length += share[bin_] * shape[bin_] ** 2
    if length > 1e-4 * before:
        for bin_ in range(BINS):
            found[order, bin_] = shape[bin_] / np.sqrt(length)


@kernel
def fit_main_effects(
    codes: np.ndarray, sources: np.ndarray, packed: Packed, shapes: Shapes, noise: float
) -> np.ndarray:
    """Leaf values (outputs, columns, bins), centred on the training rows."""
    width, size = codes.shape
    leaves = np.zeros((len(packed.words), width, BINS), np.float32)
    sums = np.empty((width + 3, BINS), np.int64)
    labels, weights = np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    rows = np.arange(size, dtype=np.uint32)
    for output in range(len(packed.words)):
        fill_histograms(codes, np.arange(width), rows, packed.words[output], sums)
        for column in range(width):
            total = np.float32(0)
            for bin_ in range(BINS):
                labels[bin_] = label_of(sums[column, bin_], packed)
                weights[bin_] = weight_of(sums[column, bin_], packed)
                total += weights[bin_]
            leaf, source = leaves[output, column], sources[column]
            for order in range(1, BINS):
                shape, size_of_shape = shapes.values[source, order], np.float32(0)
                for bin_ in range(BINS):
                    size_of_shape += shape[bin_] * labels[bin_]
                evident = 1 - UNDENIABLE * noise * total / (size_of_shape**2 + 1e-30)
                step = np.float32(max(shapes.trust[source, order], evident) * size_of_shape / total)
                for bin_ in range(BINS):
                    leaf[bin_] += step * shape[bin_]
            mean = np.float32(0)
            for bin_ in range(BINS):
                mean += leaf[bin_] * weights[bin_] / total
            for bin_ in range(BINS):
                leaf[bin_] -= mean
    return leaves


@kernel
def explain_main_effects(codes: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    shap = np.empty((len(leaves), *codes.shape), np.float32)
    for output in range(len(leaves)):
        for column in range(len(codes)):
            leaf, code, out = leaves[output, column], codes[column], shap[output, column]
            for row in range(len(code)):
                out[row] = leaf[code[row]]
    return shap
