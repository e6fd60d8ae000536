"""Histogram trees. A split is a 32-bit mask of the bins that go left, so that thresholds, missing
values and sets of categories all take one form."""

from typing import NamedTuple

import numpy as np

from quantsel.selection.compiled import kernel
from quantsel.selection.engines.base import Openings
from quantsel.selection.engines.native.histogram import (
    Packed,
    fill_histograms,
    label_of,
    weight_of,
)
from quantsel.selection.table import BINS, MISSING

LEAF = -1


class Trees(NamedTuple):
    """All the nodes of a forest. A parent comes before its children, which are neighbours."""

    starts: np.ndarray  # each tree's first node, then the end
    column: np.ndarray  # LEAF at a leaf
    mask: np.ndarray
    left: np.ndarray
    cover: np.ndarray
    value: np.ndarray  # nodes by outputs, already multiplied by the tree's weight


class Growth(NamedTuple):
    """How to grow each tree."""

    max_depth: int
    min_leaf: float
    min_gain: float
    tree_weight: float
    row_share: float
    pool: np.ndarray  # the columns that a tree may choose among
    candidates: int  # how many of them are drawn for each split
    openings: Openings  # a row for each tree
    categorical: np.ndarray


def grow_trees(
    codes: np.ndarray, packed: Packed, growth: Growth, rng: np.random.Generator
) -> Trees:
    """Grow a tree for each row of `growth.openings`."""
    n_trees = len(growth.openings.columns)
    capacity = n_trees * min(2 ** (growth.max_depth + 1), 2 * codes.shape[1])
    trees = Trees(
        starts=np.zeros(n_trees + 1, np.int64),
        column=np.empty(capacity, np.int64),
        mask=np.empty(capacity, np.uint32),
        left=np.empty(capacity, np.int64),
        cover=np.empty(capacity),
        value=np.empty((capacity, len(packed.words))),
    )
    _grow_all(codes, packed, growth, int(rng.integers(2**32)), trees)
    return trees


@kernel
def _grow_all(codes: np.ndarray, packed: Packed, growth: Growth, seed: int, trees: Trees) -> None:
    np.random.seed(seed)  # Numba's generator belongs to this thread alone
    size = codes.shape[1]
    rows, spare = np.empty(size, np.uint32), np.empty(size, np.uint32)
    pool, columns = growth.pool.copy(), np.empty(growth.candidates, np.int64)
    first_columns, first_masks = growth.openings
    sums = np.empty((len(packed.words), len(columns) + 3, BINS), np.int64)
    spans = np.empty((len(trees.column), 3), np.int64)  # first row, end row and depth of each node
    node = 0
    for tree in range(len(growth.openings.columns)):
        spans[node] = 0, _sample_rows(rows, growth.row_share), 0
        end = node + 1
        while node < end:
            first, stop, depth = spans[node]
            members = rows[first:stop]
            _describe(trees, node, members, packed, growth.tree_weight)
            column, mask = LEAF, 0
            if depth < first_columns.shape[1] and first_columns[tree, depth] >= 0:
                column, mask = first_columns[tree, depth], first_masks[tree, depth]
            elif depth < growth.max_depth and trees.cover[node] >= 2 * growth.min_leaf:
                _draw(pool, columns)
                for output in range(len(sums)):
                    fill_histograms(codes, columns, members, packed.words[output], sums[output])
                column, mask = _best_split(sums, columns, packed, growth)
            middle = first + (
                0 if column == LEAF else _partition(members, codes[column], mask, spare)
            )
            if first < middle < stop:
                trees.column[node], trees.mask[node], trees.left[node] = column, mask, end
                spans[end] = first, middle, depth + 1
                spans[end + 1] = middle, stop, depth + 1
                end += 2
            node += 1
        trees.starts[tree + 1] = end


@kernel
def _sample_rows(rows: np.ndarray, share: float) -> int:
    """Put a random share of the row numbers first, and return how many."""
    # A multiplicative hash of the row number is random enough, and far cheaper than a draw a row.
    salt, limit = np.uint64(np.random.randint(1 << 62)), np.uint64(share * 2**32)
    kept = 0
    for row in range(len(rows)):
        mixed = (np.uint64(row) + salt) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        rows[kept] = row
        kept += 1 if mixed >> np.uint64(32) < limit else 0
    return kept


@kernel
def _draw(pool: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from `pool` without replacement, by a partial shuffle."""
    for at in range(len(out)):
        other = at + int(np.random.random() * (len(pool) - at))
        pool[at], pool[other] = pool[other], pool[at]
        out[at] = pool[at]


@kernel
def _describe(trees: Trees, node: int, rows: np.ndarray, packed: Packed, weight: float) -> None:
    trees.column[node] = LEAF
    for output in range(len(packed.words)):
        words, total = packed.words[output], 0
        for row in rows:
            total += words[row]
        trees.cover[node] = weight_of(total, packed)
        trees.value[node, output] = weight * label_of(total, packed) / max(trees.cover[node], 1e-12)


@kernel
def _partition(rows: np.ndarray, code: np.ndarray, mask: int, spare: np.ndarray) -> np.int64:
    """Move the rows that go left to the front, keeping their order, and return how many."""
    n_left = n_right = np.uint64(0)
    for row in rows:  # writing to both sides avoids a branch that would miss half the time
        goes_left = np.uint64(mask >> code[row] & 1)
        rows[n_left] = spare[n_right] = row
        n_left += goes_left
        n_right += np.uint64(1) - goes_left
    for at in range(n_right):
        rows[n_left + np.uint64(at)] = spare[at]
    return np.int64(n_left)


@kernel
def _best_split(
    sums: np.ndarray, columns: np.ndarray, packed: Packed, growth: Growth
) -> tuple[int, int]:
    """The column and mask that remove the most variance, or LEAF if none removes enough."""
    best_gain, best_column, best_mask = growth.min_gain, LEAF, 0
    order, running, gains = np.empty(BINS, np.int64), np.empty(BINS, np.int64), np.empty(BINS)
    for slot in range(len(columns)):
        categorical = growth.categorical[columns[slot]]
        # Missing values try the right side, then the left.
        for turn in range(1 + int(sums[0, slot, MISSING] != 0 and not categorical)):
            for at in range(BINS):
                order[at], gains[at] = (at - turn) & MISSING, 0
            if categorical:
                _sort_by_mean(order, sums[np.random.randint(len(sums)), slot], packed)
            for output in range(len(sums)):
                word = 0
                for at in range(BINS):
                    word += sums[output, slot, order[at] & MISSING]
                    running[at] = word
                weight, label = weight_of(word, packed), label_of(word, packed)
                for at in range(BINS):
                    left = weight_of(running[at], packed)
                    surplus = label_of(running[at], packed) * weight - label * left
                    gain = surplus**2 / (left * (weight - left) * weight)
                    gains[at] += gain if min(left, weight - left) >= growth.min_leaf else 0.0
            mask = 0
            for at in range(MISSING):
                mask |= 1 << order[at]
                if gains[at] > best_gain:
                    best_gain, best_column, best_mask = gains[at], columns[slot], mask
    return best_column, best_mask


@kernel
def _sort_by_mean(order: np.ndarray, sums: np.ndarray, packed: Packed) -> None:
    """The best split of categories is a cut in the order of their mean labels."""
    for bin_ in range(BINS):
        mean = label_of(sums[bin_], packed) / (weight_of(sums[bin_], packed) + 1e-12)
        rank = 0
        for other in range(BINS):
            rival = label_of(sums[other], packed) / (weight_of(sums[other], packed) + 1e-12)
            rank += other != bin_ and (rival < mean or (rival == mean and other < bin_))
        order[rank] = bin_
