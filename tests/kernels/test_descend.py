"""Rows reach the leaves that a plain walk down the tree's public arrays reaches."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array

from fastml._core.schema import read_table
from fastml.tree._descent import Descent
from tests.tree_oracle import new_tree, rows_by_node
from tests.tree_samples import add_gaps, draw_targets, each_task, generator


def with_wide_indices(X):
    sparse = csr_array(X)
    sparse.indices, sparse.indptr = sparse.indices.astype("i8"), sparse.indptr.astype("i8")
    return sparse


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "spaced rows": lambda X: X.repeat(2, axis=0)[::2],
    "spaced columns": lambda X: X.repeat(2, axis=1)[:, ::2],
    "frame": lambda X: pd.DataFrame(X).astype({1: np.float64}),
    "csr": csr_array,
    "csr with wide indices": with_wide_indices,
    "csc": csc_array,
}


def walk(tree, X):
    leaves = np.empty(len(X), int)
    for node, _, rows in rows_by_node(tree, X):
        leaves[rows] = node  # a child comes after its parent
    return leaves


def values_of(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)[:, None]


def check(model, X, given=None):
    given, leaves = X if given is None else given, walk(model.tree_, X)
    assert_array_equal(model.apply(given), leaves)
    assert_array_equal(values_of(model, given), model.tree_.value[leaves, 0])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_dtype_and_layout(dtype, layout):
    rng = generator(dtype, layout)
    limits = np.iinfo(dtype if dtype[0] != "f" else "i2")
    X = rng.integers(max(limits.min, -(2**52)), min(limits.max, 2**52), (700, 5)).astype(dtype)
    X[rng.random(X.shape) < 0.3] = 0
    if dtype[0] == "f":
        X[rng.random(X.shape) < 0.05] = np.nan
    y = draw_targets(rng, X[:300], 3, noise=1)
    model = new_tree("gini", min_samples_leaf=3).fit(X[:300].astype(np.float64), y)
    check(model, X, LAYOUTS[layout](X))


@each_task
@pytest.mark.parametrize("gaps", ["never", "only in queries", "always"])
def test_batches_of_any_size(criterion, n_classes, gaps):
    rng = generator(criterion, n_classes, gaps)
    X = rng.normal(size=(1100, 8))
    holed = X if gaps == "never" else np.where(rng.random(X.shape) < 0.1, np.nan, X)
    training = (holed if gaps == "always" else X)[-200:]
    model = new_tree(criterion, max_depth=9).fit(training, draw_targets(rng, training, n_classes))
    for n_rows in (1, 2, 63, 65, 255, 256, 257, 1100):
        check(model, holed[:n_rows])


@pytest.mark.parametrize("layout", ["rows", "columns", "csr"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(150_000, 8), (400, 3000)])
def test_tables_larger_than_the_cache(layout, dtype, n_rows, n_columns):
    rng = generator(n_rows)
    X = rng.integers(-2, 3, (n_rows, n_columns)).astype(dtype)
    training = csr_array(X[:60] * (rng.random(n_columns) < max(0.05, 8 / n_columns)))
    model = new_tree("squared_error", n_jobs=1).fit(training, rng.normal(size=len(X[:60])))
    X[-1] = np.nan
    check(model, X, LAYOUTS[layout](X))
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match=f"x{n_columns - 1}"):
        model.predict(LAYOUTS[layout](X))


@pytest.mark.parametrize("layout", ["rows", "columns", "csr"])
def test_single_rows_larger_than_the_cache(layout):
    X = np.eye(4, 300_000, 299_996)
    model = new_tree("squared_error").fit(csr_array(X), np.arange(4))
    assert_array_equal(model.predict(LAYOUTS[layout](X)), np.arange(4))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_value_on_a_threshold_goes_left_and_the_next_float_goes_right(dtype):
    x = np.sort(generator(dtype).normal(size=100))
    x[:10] = np.arange(-20, -10)  # float32 holds these midpoints exactly, and none of the others
    model = new_tree("squared_error").fit(x[:, None], np.arange(100))
    thresholds = model.tree_.threshold[model.tree_.feature == 0].astype(dtype)
    queries = np.concatenate([thresholds, *(np.nextafter(thresholds, end) for end in (-99, 99))])
    expected = np.searchsorted(x[:-1] / 2 + x[1:] / 2, queries.astype(np.float64))
    assert_array_equal(model.predict(queries[:, None]), expected)


@each_task
def test_numbers_and_both_kinds_of_category_in_one_tree(criterion, n_classes):
    rng = generator(criterion, n_classes)
    codes = [rng.permutation(2000) % n_levels for n_levels in (3, 64, 65, 200)]
    X = np.column_stack([*codes, rng.normal(size=2000) * 1e12])
    X[rng.random(X.shape) < 0.05] = np.nan
    y = rng.integers(0, n_classes or 100, 2000)
    model = new_tree(criterion, categorical_features=[0, 1, 2, 3], min_samples_leaf=4).fit(X, y)
    assert set(model.tree_.feature) == {-2, 0, 1, 2, 3, 4}
    check(model, rng.permuted(X, axis=0))


def test_a_tree_of_one_leaf():
    model = new_tree("gini").fit(np.zeros((4, 2)), [0, 1, 1, 1])
    assert_array_equal(model.predict_proba([[1, np.nan], [-1, 0]]), [[0.25, 0.75]] * 2)


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 3)])
@pytest.mark.parametrize(("n_trees", "n_rows"), [(2, 600), (64, 3), (64, 300), (300, 1)])
def test_many_trees_are_walked_together(criterion, n_classes, n_trees, n_rows):
    rng = generator(criterion, n_trees, n_rows)
    X = add_gaps(rng, rng.normal(size=(600, 6)))
    y = np.arange(30) % (n_classes or 30)
    trees = [new_tree(criterion, max_depth=3).fit(X[i : i + 30], y).tree_ for i in range(n_trees)]
    leaves = np.column_stack([walk(tree, X[:n_rows]) for tree in trees])
    values = np.stack([tree.value[leaves[:, i], 0] for i, tree in enumerate(trees)], axis=1)
    descent, table = Descent(trees), read_table(X[:n_rows])
    assert_array_equal(descent.leaves(table, None), leaves)
    assert_allclose(descent.mean_values(table, None), values.mean(axis=1), rtol=1e-13)

    voters = rng.integers(0, 2**64, n_rows, np.uint64)
    votes = voters[:, None] >> np.arange(min(n_trees, 64), dtype=np.uint64) & 1
    sums = np.ones((n_rows, values.shape[2]))
    Descent(trees[:64]).add_votes(table, voters, sums, None)
    assert_allclose(sums, 1 + (values[:, :64] * votes[..., None]).sum(axis=1), rtol=1e-13)
