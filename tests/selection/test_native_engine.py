from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.tree import DecisionTreeRegressor

from quantsel.selection.engines.base import ForestSpec, Guidance, Openings, gather
from quantsel.selection.engines.native.engine import NativeEngine
from quantsel.selection.engines.native.gather import gather_codes
from quantsel.selection.engines.native.grower import LEAF
from quantsel.selection.shadows import shifted_view, shuffled_view
from quantsel.selection.table import MISSING
from quantsel.selection.target import encode_target
from tests.selection.tables import POOL, binned

ROWS = 900
PAIR = Openings(np.array([[1, 2, -1]]), np.array([[2**15 - 1, 2**15 - 1, -1]]))


def grow(kind, spec, seed=0, categories=False, missing=0.15):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(ROWS, 3)))
    y = np.sin(3 * X[0]) + 2 * np.sign(X[1] * X[2]) + rng.normal(0, 0.3, ROWS)
    y = {"continuous": y, "binary": y > 0, "multiclass": np.digitize(y, [-2, 0, 2])}[kind]
    X = X.mask(rng.random(X.shape) < missing)
    if categories:
        X[0] = pd.cut(X[0], 8).cat.as_unordered()
    table = binned(X)
    target = encode_target(np.asarray(y), rng.uniform(0.5, 2, ROWS) ** bool(missing), "auto", False)
    view = shuffled_view(np.arange(ROWS), np.arange(3), rng)
    return NativeEngine(table, target, spec, POOL).fit(view, rng), view, target


def deep_trees_for_shap(trees):
    for start, stop in zip(trees.starts[:-1], trees.starts[1:], strict=True):
        column, mask = trees.column[start:stop], trees.mask[start:stop].astype(np.int64)
        left = np.where(column == LEAF, -1, trees.left[start:stop] - start)
        right = np.where(column == LEAF, -1, left + 1)
        yield {
            "children_left": left,
            "children_right": right,
            "children_default": np.where(mask >> MISSING & 1, left, right),
            "features": column,
            "thresholds": np.bitwise_count(mask & ~(1 << MISSING)) - 0.5,
            "values": trees.value[start:stop],
            "node_sample_weight": trees.cover[start:stop],
        }


def main_effects_for_shap(leaves, codes, weights):
    """Each table of leaves as a chain of splits that peels off one bin at a time."""
    for column, code in enumerate(codes):
        cover = np.bincount(code, weights, minlength=MISSING + 1)
        bins = np.flatnonzero(cover)
        size = 2 * len(bins) - 1
        node = np.arange(size)
        splits = (node % 2 == 0) & (node < size - 1)
        own_bin = bins[np.minimum(node // 2, len(bins) - 1)]
        yield {
            "children_left": np.where(splits, node + 1, -1),
            "children_right": np.where(splits, node + 2, -1),
            "children_default": np.where(splits, node + 2, -1),
            "features": np.where(splits, column, -1),
            "thresholds": own_bin + 0.5,
            "values": leaves[:, column, own_bin].T.astype(float),
            "node_sample_weight": np.where(
                splits, cover[::-1].cumsum()[::-1][own_bin], cover[own_bin]
            ),
        }


def repeats_a_feature(trees, node=0, path=()):
    column = trees.column[node]
    if column == LEAF:
        return len(set(path)) < len(path)
    return any(repeats_a_feature(trees, trees.left[node] + s, (*path, column)) for s in (0, 1))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous"])
@pytest.mark.parametrize(
    "spec",
    [
        ForestSpec(5, 1, 3),
        ForestSpec(8, 7, 3),
        ForestSpec(1, 12, 1, randomised=False),
        ForestSpec(8, 5, 3, guidance=Guidance(1.0, lambda rows: PAIR)),
    ],
    ids=["stumps", "forest", "deep", "guided"],
)
def test_shap_values_equal_tree_explainers(kind, spec):
    forest, view, target = grow(kind, spec)
    codes = gather_codes(forest.codes, view)
    trees = list(deep_trees_for_shap(forest.trees))
    if spec.guidance:
        trees += main_effects_for_shap(forest.leaves, codes, target.weights)
    if spec.max_depth > 5:
        assert repeats_a_feature(forest.trees)
    values = np.where(codes == MISSING, np.nan, codes).T
    assert np.isnan(values).any()

    explainer = shap.TreeExplainer({"trees": trees})
    expected = explainer.shap_values(values, check_additivity=False).reshape(*values.shape, -1).T

    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(forest(view), expected, atol=1e-5)


def test_categorical_splits_follow_shapleys_definition():
    forest, view, _ = grow("continuous", ForestSpec(1, 6, 3, randomised=False), categories=True)
    trees, codes = forest.trees, gather_codes(forest.codes, view)
    assert (trees.column[: trees.starts[1]] == 0).any()

    def expectation(row, known, node=0):
        column, left = trees.column[node], trees.left[node]
        if column == LEAF:
            return trees.value[node, 0]
        if column in known:
            goes_left = int(trees.mask[node]) >> int(row[column]) & 1
            return expectation(row, known, left + 1 - goes_left)
        sides = (trees.cover[n] * expectation(row, known, n) for n in (left, left + 1))
        return sum(sides) / trees.cover[node]

    def shapley(row, column):
        others = set(range(6)) - {column}
        return sum(
            (expectation(row, {*known, column}) - expectation(row, known)) / (6 * comb(5, size))
            for size in range(6)
            for known in combinations(others, size)
        )

    expected = [[shapley(codes[:, row], column) for row in range(4)] for column in range(6)]
    np.testing.assert_allclose(forest(view)[0, :, :4], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_an_unsampled_tree_predicts_as_scikit_learns_does(seed):
    forest, view, target = grow("continuous", ForestSpec(1, 3, 19.5, False), seed, missing=0)
    values = gather_codes(forest.codes, view).T
    rival = DecisionTreeRegressor(max_depth=3, min_samples_leaf=20).fit(values, target.outputs[0])
    np.testing.assert_allclose(forest(view)[0].sum(axis=0), rival.predict(values), atol=1e-4)


@pytest.mark.parametrize("breaks", [0, 1, 3, 4, 5, 100])
def test_runs_of_rows_are_gathered_like_single_rows(breaks):
    rng = np.random.default_rng(breaks)
    codes = rng.integers(0, 32, (3, 400), np.uint8)
    rows = np.delete(np.arange(300), rng.choice(300, breaks, replace=False))
    view = shifted_view(rows, np.array([0, 2]), (rows + 250) % 400)
    np.testing.assert_array_equal(gather_codes(codes, view), gather(codes.T, view).T)


def test_both_gathers_build_the_same_shadows():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 32, (4, 200), np.uint8)
    view = shuffled_view(np.arange(50, 150), np.array([0, 2]), rng, at_least=5)
    matrix = gather(codes.T, view)

    np.testing.assert_array_equal(matrix.T, gather_codes(codes, view))
    np.testing.assert_array_equal(np.sort(matrix, axis=0).T, np.sort(codes[view.sources, 50:150]))
    assert matrix.shape[1] == 2 + 6
    assert len(np.unique(matrix, axis=1).T) == 8


@pytest.mark.parametrize("seed", range(5))
def test_bins_keep_the_order_of_values(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(3000).round(rng.integers(0, 4))
    values[:3] = np.inf, -np.inf, np.nan
    codes = binned(pd.DataFrame({"x": values})).codes[0].astype(int)
    assert codes[2] == MISSING
    assert (np.diff(codes[np.argsort(values)][:-1]) >= 0).all()
    assert codes[0] == np.delete(codes, 2).max() < MISSING


@pytest.mark.parametrize("rare", [-1.0, 1.0])
def test_one_odd_value_in_a_long_column_is_not_called_constant(rare):
    values = np.zeros((200_000, 3))
    values[[7, 1234, 99_999], [0, 1, 2]] = rare
    assert (binned(pd.DataFrame(values)).faults == "").all()
