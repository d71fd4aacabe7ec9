"""Under Poisson deviance and absolute error, every node holds the best split."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tree_oracle import assert_same_splits, certify, new_tree
from tests.tree_samples import (
    LOPSIDED_WEIGHTS,
    WEIGHTS,
    draw_limits,
    draw_sparse,
    draw_table,
    draw_targets,
    draw_weights,
    generator,
    pick,
)

each_criterion = pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])


def draw_amounts(rng, X, criterion):
    y = draw_targets(rng, X, 0)
    if criterion == "poisson":  # with no zeros, some, or many
        y = np.maximum(y - pick(rng, [min(y.min(), 0), *np.quantile(y, [0.3, 0.9])]), 0)
        return np.append(y.max() or 1, y[1:])  # the first row always has weight
    if len(y) <= 150:
        return y
    edges = np.sort(rng.choice(y, pick(rng, [3, 9, 70])))  # the oracle tries each distinct target
    return edges[edges.searchsorted(y) - 1]


@each_criterion
@pytest.mark.parametrize("n_rows", [2, 3, 8, 9, 17, 49, 64, 65, 130, 300, 2100, 5000])
@pytest.mark.parametrize("kinds", [WEIGHTS, LOPSIDED_WEIGHTS], ids=["plain", "lopsided"])
def test_awkward_tables(criterion, n_rows, kinds):
    rng = generator(criterion, n_rows, list(kinds))
    for _ in range(3 if n_rows < 1000 else 1):
        X = draw_table(rng, n_rows, pick(rng, [1, 3, 9, 17] if n_rows < 100 else [2, 5]))
        y, weights = draw_amounts(rng, X, criterion), draw_weights(rng, n_rows, kinds)
        limits = {"max_depth": 4, "max_features": pick(rng, [None, None, 2])} | draw_limits(rng)
        model = new_tree(criterion, random_state=0, **limits)
        certify(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("rate", [0.02, 1, 1e12])
@pytest.mark.parametrize("n_rows", [400, 9000])
def test_counts_that_are_rare_or_huge(rate, n_rows):
    rng = generator(rate, n_rows)
    X = rng.normal(size=(n_rows, 3))
    y = rng.poisson(rate + min(rate, 1) ** 0.5 * rate**0.5 * (X[:, 0] > 0))
    certify(new_tree("poisson", max_depth=6).fit(X, y), X, y)


@each_criterion
@pytest.mark.parametrize("n_levels", [2, 3, 5, 10])
@pytest.mark.parametrize(
    "limit", [{}, {"min_samples_leaf": 0.3}, {"min_weight_fraction_leaf": 0.4}], ids=str
)
def test_the_best_subset_of_up_to_ten_levels_is_found(criterion, n_levels, limit):
    rng = generator(criterion, n_levels, limit)
    for n_rows in (12, 45, 200):
        X = np.column_stack([rng.permutation(n_rows) % n_levels, rng.normal(size=n_rows)])
        X[pick(rng, [-1, n_levels - 1]) == X] = np.nan
        y, weights = draw_amounts(rng, X, criterion), rng.exponential(size=n_rows)
        model = new_tree(criterion, categorical_features=[0], max_depth=3, **limit)
        certify(model.fit(X, y, weights), X, y, weights, categories=[0])


@pytest.mark.parametrize("n_levels", [11, 17, 40, 64])
def test_no_two_predictions_beat_the_subset_of_many_levels(n_levels):
    rng = generator(n_levels)
    for _ in range(5):
        codes = np.append(rng.permutation(150) % n_levels, [np.nan] * 3)
        levels = np.unique(codes, return_inverse=True)[1]
        y = rng.standard_t(2, 153) * rng.exponential(size=n_levels + 1)[levels] + levels % 3
        weights = rng.exponential(size=153)
        stump = new_tree("absolute_error", categorical_features=[0], max_depth=1)
        found = weights @ np.abs(y - stump.fit(codes[:, None], y, weights).predict(codes[:, None]))
        errors = np.abs(y[:, None] - y) @ (np.eye(n_levels + 1)[levels] * weights[:, None])
        assert found == pytest.approx(np.minimum(errors[:, None], errors).sum(axis=2).min(), 1e-11)


@each_criterion
@pytest.mark.parametrize("max_features", [None, 9])
@pytest.mark.parametrize("n_rows", [12, 150, 600])
def test_a_sparse_table_gives_the_dense_tree(criterion, max_features, n_rows):
    rng = generator(criterion, max_features, n_rows)
    for _ in range(3):
        sparse, dense, fullest = draw_sparse(rng, n_rows, 60)
        y = rng.poisson(np.exp(np.tanh(np.nan_to_num(fullest).sum(axis=1))))
        weights = rng.exponential(size=n_rows)
        model = new_tree(criterion, max_features=max_features, random_state=1, max_depth=5)
        model.set_params(**draw_limits(rng))
        expected = model.fit(dense, y, weights).tree_
        assert_same_splits(model.fit(sparse, y, weights).tree_, expected)
        certify(model, dense, y, weights)


def test_no_poisson_leaf_predicts_zero():
    x = np.arange(6)[:, None]
    assert_array_equal(
        new_tree("poisson").fit(x, [0, 0, 3, 6, 0, 0]).predict(x), [1, 1, 1, 2, 2, 2]
    )


def test_where_no_split_lowers_the_absolute_error_squared_error_chooses():
    x, y = np.arange(12)[:, None], [0, 0, 0, 0, 0, 0, 0, 5, 0, 5, 0, 0]
    model = new_tree("absolute_error").fit(x, y)
    assert model.tree_.threshold[0] == 6.5
    assert_array_equal(model.predict(x), y)


@pytest.mark.parametrize(
    ("weights", "median"), [([1, 1, 1, 1], 3), ([0.1, 0.2, 0.15, 0.15], 3), ([1, 1, 1, 3], 6)]
)
def test_a_median_lies_midway_where_the_weight_parts_evenly(weights, median):
    model = new_tree("absolute_error").fit(np.zeros((4, 1)), [1, 2, 4, 8], weights)
    assert model.predict([[0]]) == median
