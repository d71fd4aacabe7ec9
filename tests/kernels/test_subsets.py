"""Splits of unordered categories, against a search of all subsets."""

import numpy as np
import pytest

from tests.tree_oracle import assert_same_splits, certify, new_tree
from tests.tree_samples import (
    LOPSIDED_WEIGHTS,
    add_gaps,
    draw_limits,
    draw_table,
    draw_targets,
    draw_weights,
    each_task,
    generator,
    pick,
)


def draw_codes(rng, n_rows, n_levels):
    """Some levels are common and some rare."""
    return rng.choice(n_levels, n_rows, p=rng.dirichlet(np.full(n_levels, pick(rng, [0.5, 9]))))


def draw_level_targets(rng, X, n_classes):
    """Each level of the first column has its own mean, or its own mix of classes."""
    codes = np.unique(X[:, 0], return_inverse=True)[1]
    if not n_classes:
        return rng.normal(size=codes.max() + 1)[codes] + rng.normal(size=len(X))
    mixes = rng.dirichlet(np.ones(n_classes), codes.max() + 1).cumsum(axis=1)
    return (rng.random((len(X), 1)) > mixes[codes]).sum(axis=1)


def grow_and_certify(criterion, X, y, weights, categories, **parameters):
    model = new_tree(criterion, categorical_features=categories, **parameters).fit(X, y, weights)
    codes = X.astype(np.float64)
    for column in categories:
        places = np.searchsorted(model.schema_.columns[column].levels.astype(float), X[:, column])
        codes[:, column] = np.where(np.isnan(X[:, column]), np.nan, places)
    certify(model, codes, y, weights, categories=categories)
    return model


@each_task
@pytest.mark.parametrize("n_levels", range(2, 11))
@pytest.mark.parametrize(
    "limit", [{}, {"min_samples_leaf": 0.2}, {"min_weight_fraction_leaf": 0.3}]
)
def test_the_best_subset_of_up_to_ten_levels_is_found(criterion, n_classes, n_levels, limit):
    rng = generator(criterion, n_classes, n_levels, limit)
    for n_rows in (12, 45, 400):
        X = draw_codes(rng, n_rows, n_levels)[:, None].astype(np.float64)
        if rng.random() < 0.5:
            X[rng.integers(n_levels) == X] = np.nan
        y, weights = draw_level_targets(rng, X, n_classes), draw_weights(rng, n_rows)
        grow_and_certify(criterion, X, y, weights, [0], max_depth=2, **limit)


@each_task
@pytest.mark.parametrize("n_levels", [11, 12, 17, 33, 63, 64])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_more_levels_are_split_along_their_best_order(criterion, n_classes, n_levels, has_gaps):
    """That order holds the best subset, unless there are more than two classes."""
    rng = generator(criterion, n_classes, n_levels, has_gaps)
    for n_rows in (100, 2500):
        X = (rng.permutation(n_rows) % n_levels)[:, None].astype(np.float64)
        if has_gaps:
            X = np.vstack([X, np.full((9, 1), np.nan)])
        y, weights = draw_level_targets(rng, X, n_classes), rng.exponential(size=len(X))
        grow_and_certify(criterion, X, y, weights, [0], max_depth=3)


@each_task
@pytest.mark.parametrize(("n_rows", "n_columns"), [(10, 3), (40, 18), (200, 9), (2200, 4)])
@pytest.mark.parametrize("max_features", [None, 2])
def test_categories_compete_with_numbers(criterion, n_classes, n_rows, n_columns, max_features):
    rng = generator(criterion, n_classes, n_rows, max_features)
    X = draw_table(rng, n_rows, n_columns)
    categories = rng.permutation(n_columns)[: n_columns // 2].tolist()
    codes = [draw_codes(rng, n_rows, rng.integers(1, 10)) for _ in categories]
    X[:, categories] = add_gaps(rng, np.column_stack(codes))
    y, weights = draw_targets(rng, X, n_classes), draw_weights(rng, n_rows)
    parameters = {"max_depth": 4, "max_features": max_features, "random_state": 0}
    grow_and_certify(criterion, X, y, weights, categories, **parameters | draw_limits(rng))


@each_task
@pytest.mark.parametrize("kind", LOPSIDED_WEIGHTS)
def test_subsets_under_weights_of_very_different_sizes(criterion, n_classes, kind):
    rng = generator(criterion, n_classes, kind)
    for _ in range(5):
        X = draw_codes(rng, 60, 8)[:, None].astype(np.float64)
        y, weights = draw_level_targets(rng, X, n_classes), LOPSIDED_WEIGHTS[kind](rng, 60)
        grow_and_certify(criterion, X, y, weights, [0])


def test_all_the_rows_of_a_few_levels_are_enumerated_in_a_column_of_many():
    rng = generator("few of many")
    levels = rng.permutation(64)
    X = np.column_stack([levels[np.arange(1280) % 64], np.arange(1280) % 64 // 8]).astype(float)
    y = draw_level_targets(rng, X, 4) + 4 * X[:, 1].astype(int)
    model = grow_and_certify("entropy", X, y, None, [0], max_depth=5)
    assert model.tree_.n_node_samples.min() <= 4 * 20


@each_task
@pytest.mark.parametrize(("n_rows", "n_levels"), [(300, 65), (3000, 254), (3000, 600)])
@pytest.mark.parametrize("max_features", [None, 1])
def test_very_many_levels_are_split_as_the_numbers_of_their_order(
    criterion, n_classes, n_rows, n_levels, max_features
):
    rng = generator(criterion, n_classes, n_levels)
    codes = np.column_stack([rng.permutation(n_rows) % n_levels for _ in range(2)])
    is_gap = (rng.random(codes.shape) < [0, 0.1]) & (np.arange(n_rows)[:, None] % 2 == 0)
    is_gap[np.unique(codes[:, 1], return_index=True)[1]] = False
    X = np.column_stack([np.where(is_gap, np.nan, codes), rng.normal(size=n_rows)])
    y = draw_level_targets(rng, X[:, pick(rng, [0, 1]) :], n_classes)
    model = new_tree(criterion, max_depth=6, max_features=max_features, random_state=0)
    by_levels = model.set_params(categorical_features=[0, 1]).fit(X, y)
    tree, leaves = by_levels.tree_, by_levels.apply(X)

    orders = tree.level_ranks.reshape(2, n_levels + 1)
    X[:, :2] = np.where(is_gap, np.nan, np.take_along_axis(orders.T, codes, axis=0))
    by_numbers = model.set_params(categorical_features=None).fit(X, y)
    certify(by_numbers, X, y)
    np.testing.assert_array_equal(leaves, by_numbers.apply(X))
    np.testing.assert_array_equal(tree.feature, by_numbers.tree_.feature)
    for node in np.flatnonzero(np.isin(tree.feature, [0, 1])):
        expected = orders[tree.feature[node], :-1] <= by_numbers.tree_.threshold[node]
        np.testing.assert_array_equal(tree.left_levels(node), expected)


@each_task
def test_a_copy_of_a_category_loses_every_tie(criterion, n_classes):
    rng = generator(criterion, n_classes)
    codes = draw_codes(rng, 300, 9)
    X = np.column_stack([codes, 8 - codes, codes]).astype(np.float64)
    y = draw_level_targets(rng, X, n_classes)
    alone = new_tree(criterion, categorical_features=[0]).fit(X[:, :1], y)
    together = new_tree(criterion, categorical_features=[0, 1]).fit(X, y)
    assert_same_splits(together.tree_, alone.tree_)
