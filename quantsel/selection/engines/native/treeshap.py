"""Exact path-dependent TreeSHAP, in time linear in the number of nodes.

For a row and a feature on a leaf's path, let `o` be 1 if the row meets all the path's conditions
on that feature, and `z` the share of training rows that do. The feature's Shapley value from that
leaf is its value times the integral over u in [0, 1] of

    (o - z) * product over the path's other features of (z * (1 - u) + o * u).

The integrand is a polynomial of degree below the depth, so a few Gauss-Legendre points give it
exactly. One pass down a tree builds the products and one pass up sums the leaves below each edge.
Both run over a tile of rows with no branches, which compiles to vector instructions.
"""

from functools import cache

import numpy as np

from quantsel.selection.compiled import kernel
from quantsel.selection.engines.native.grower import LEAF, Trees

TILE = 256
ALL_BINS = (1 << 32) - 1


def add_tree_shap(shap: np.ndarray, codes: np.ndarray, trees: Trees, max_depth: int) -> None:
    """Add the trees' SHAP values for `codes` to `shap` (outputs, columns, rows)."""
    _add_all(shap, codes, trees, *quadrature(max_depth))


@cache
def quadrature(max_depth: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = np.polynomial.legendre.leggauss(-(-max_depth // 2))
    return (points + 1) / 2, weights / 2


def leaf_paths(trees: Trees, max_depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each leaf: the column (-1 after the last) and mask of each feature on its path, the
    share of rows that meet each, and its values. There is always a last, empty leaf."""
    count = 1 + int((trees.column[: trees.starts[-1]] == LEAF).sum())
    steps, shares = np.full((count, max_depth, 2), -1), np.ones((count, max_depth), np.float32)
    values = np.zeros((count, trees.value.shape[1]), np.float32)
    _list_paths(trees, steps, shares, values)
    return steps, shares, values


@kernel
def _list_paths(trees: Trees, steps: np.ndarray, met_by: np.ndarray, values: np.ndarray) -> None:
    leaf = 0
    for tree in range(len(trees.starts) - 1):
        root, size = trees.starts[tree], trees.starts[tree + 1] - trees.starts[tree]
        parent, _, masks, shares = _trace_edges(trees, root, size)
        for end in range(size):
            if trees.column[root + end] != LEAF:
                continue
            node, length = end, 0
            while node > 0:  # upwards, so a feature's first edge holds all its conditions
                column = trees.column[root + parent[node]]
                if column not in steps[leaf, :length, 0]:
                    steps[leaf, length, 0], steps[leaf, length, 1] = column, masks[node]
                    met_by[leaf, length] = shares[node]
                    length += 1
                node = parent[node]
            for output in range(values.shape[1]):
                values[leaf, output] = trees.value[root + end, output]
            leaf += 1


@kernel
def _add_all(
    shap: np.ndarray, codes: np.ndarray, trees: Trees, points: np.ndarray, weights: np.ndarray
) -> None:
    most = 1
    for tree in range(len(trees.starts) - 1):
        most = max(most, trees.starts[tree + 1] - trees.starts[tree])
    met, product = np.ones((most, TILE), np.float32), np.ones((most, TILE), np.float32)
    below = np.zeros((most, TILE), np.float32)

    for tree in range(len(trees.starts) - 1):
        root, size = trees.starts[tree], trees.starts[tree + 1] - trees.starts[tree]
        parent, earlier, masks, shares = _trace_edges(trees, root, size)
        for first in range(0, codes.shape[1], TILE):
            rows = min(TILE, codes.shape[1] - first)
            for node in range(1, size):
                code, mask = codes[trees.column[root + parent[node]], first:], masks[node]
                for row in range(rows):
                    met[node, row] = np.uint32(mask >> np.uint32(code[row] & 31)) & np.uint32(1)
            for point in range(len(points)):
                u = points[point]
                for node in range(1, size):
                    _descend(product, met, node, parent[node], earlier[node], shares, u, rows)
                for output in range(len(shap)):
                    for node in range(size - 1, 0, -1):
                        _sum_leaves(below, product, trees, root, node, output, rows)
                        out = shap[output, trees.column[root + parent[node]], first : first + rows]
                        _credit(out, below, met, node, earlier[node], shares, u, weights[point])


@kernel
def _trace_edges(
    trees: Trees, root: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Merge each edge with the last one above it on the same feature; node 0 stands for none."""
    parent, earlier = np.zeros(size, np.int64), np.zeros(size, np.int64)
    masks, shares = np.empty(size, np.uint32), np.empty(size)
    masks[0], shares[0] = ALL_BINS, 1.0
    for node in range(size):
        column = trees.column[root + node]
        if column == LEAF:
            continue
        above = node
        while above > 0 and trees.column[root + parent[above]] != column:
            above = parent[above]
        for side in range(2):
            child = trees.left[root + node] - root + side
            parent[child], earlier[child] = node, above
            masks[child] = masks[above] & (trees.mask[root + node] ^ (side * ALL_BINS))
            shares[child] = shares[above] * trees.cover[root + child] / trees.cover[root + node]
    return parent, earlier, masks, shares


@kernel
def _descend(
    product: np.ndarray,
    met: np.ndarray,
    node: int,
    parent: int,
    earlier: int,
    shares: np.ndarray,
    u: float,
    rows: int,
) -> None:
    """Swap the feature's earlier factor in the product for the one with this edge's condition."""
    before = shares[earlier] * (1 - u) + u
    lost = np.float32(shares[node] / shares[earlier])
    if_earlier = np.float32(shares[node] * (1 - u) / before - lost)
    if_met = np.float32(u / before)
    out, source, meets, met_earlier = product[node], product[parent], met[node], met[earlier]
    for row in range(rows):
        out[row] = source[row] * (lost + if_earlier * met_earlier[row] + if_met * meets[row])


@kernel
def _sum_leaves(
    below: np.ndarray,
    product: np.ndarray,
    trees: Trees,
    root: int,
    node: int,
    output: int,
    rows: int,
) -> None:
    out = below[node]
    if trees.column[root + node] == LEAF:
        value, source = np.float32(trees.value[root + node, output]), product[node]
        for row in range(rows):
            out[row] = value * source[row]
    else:
        child = trees.left[root + node] - root
        left, right = below[child], below[child + 1]
        for row in range(rows):
            out[row] = left[row] + right[row]


@kernel
def _credit(
    out: np.ndarray,
    below: np.ndarray,
    met: np.ndarray,
    node: int,
    earlier: int,
    shares: np.ndarray,
    u: float,
    weight: float,
) -> None:
    """Credit the feature with (o - z) / factor for this edge, less what the earlier edge gave."""
    before = (1 - shares[earlier]) / (shares[earlier] * (1 - u) + u)
    if_earlier = np.float32(weight * (-1 / (1 - u) - before))
    if_met = np.float32(weight * ((1 - shares[node]) / (shares[node] * (1 - u) + u) + 1 / (1 - u)))
    leaves, meets, met_earlier = below[node], met[node], met[earlier]
    for row in range(len(out)):
        out[row] += leaves[row] * (if_earlier * met_earlier[row] + if_met * meets[row])
