"""Every node of a grown tree holds the best numeric split, by an independent search."""

import numpy as np
import pytest

from tests.tree_oracle import assert_same_splits, certify, new_tree
from tests.tree_samples import (
    LOPSIDED_WEIGHTS,
    draw_limits,
    draw_sparse,
    draw_table,
    draw_targets,
    draw_weights,
    each_task,
    generator,
    pick,
)


def grow_and_certify(criterion, X, y, weights=None, **parameters):
    model = new_tree(criterion, **parameters).fit(X, y, weights)
    certify(model, X, y, weights)
    return model


@each_task
@pytest.mark.parametrize("n_rows", [2, 3, 4, 5, 8, 15, 16, 17, 31, 33, 48, 49, 64, 65, 130])
def test_small_awkward_tables(criterion, n_classes, n_rows):
    rng = generator(criterion, n_classes, n_rows)
    for _ in range(3):
        X = draw_table(rng, n_rows, pick(rng, [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 40]))
        y, weights = draw_targets(rng, X, n_classes), draw_weights(rng, n_rows)
        grow_and_certify(criterion, X, y, weights, **draw_limits(rng))


@each_task
@pytest.mark.parametrize(
    ("n_rows", "n_columns"), [(255, 9), (257, 20), (700, 3), (2048, 2), (2049, 17), (5000, 5)]
)
def test_large_awkward_tables(criterion, n_classes, n_rows, n_columns):
    rng = generator(criterion, n_classes, n_rows)
    X = draw_table(rng, n_rows, n_columns)
    y, weights = draw_targets(rng, X, n_classes), draw_weights(rng, n_rows)
    grow_and_certify(criterion, X, y, weights, **{"max_depth": 5} | draw_limits(rng))


@each_task
@pytest.mark.parametrize("n_rows", [6, 40, 300, 2500])
@pytest.mark.parametrize("kind", LOPSIDED_WEIGHTS)
def test_weights_of_very_different_sizes(criterion, n_classes, n_rows, kind):
    rng = generator(criterion, n_classes, n_rows, kind)
    X = draw_table(rng, n_rows, 4)
    y, weights = draw_targets(rng, X, n_classes), LOPSIDED_WEIGHTS[kind](rng, n_rows)
    grow_and_certify(criterion, X, y, weights, max_depth=5)


@each_task
@pytest.mark.parametrize("n_distinct", [254, 255, 256, 65_534, 65_535, 65_536])
def test_columns_at_the_limits_of_each_rank_width(criterion, n_classes, n_distinct):
    rng = generator(criterion, n_classes, n_distinct)
    x = rng.permutation(np.append(np.arange(n_distinct), np.full(40, np.nan)))
    X = np.column_stack([rng.integers(0, 3, len(x)), x, rng.integers(0, 200, len(x))])
    # Rows of no weight are still ranked, and spare the oracle most of its work.
    is_extreme = ~(np.abs(x - n_distinct / 2) < n_distinct / 2 - 20)
    weights = 1.0 * (is_extreme | (rng.random(len(x)) < 2200 / len(x)))
    y = draw_targets(rng, X, n_classes, noise=1)
    y[x >= n_distinct - 10], y[np.isnan(x)] = y.max(), y.min()
    grow_and_certify(criterion, X, y, weights, max_depth=3)


@pytest.mark.parametrize("n_bytes", [3, 4])
@pytest.mark.parametrize("max_features", [None, 5])
def test_the_ranks_of_very_long_tables_give_the_same_tree(monkeypatch, n_bytes, max_features):
    rng = generator(n_bytes, max_features)
    X = draw_table(rng, 5000, 19)
    y, model = draw_targets(rng, X, 3), new_tree("gini", max_features=max_features, random_state=0)
    expected = model.fit(X, y).tree_
    monkeypatch.setattr("fastml._core.ranks._size_of", lambda rank: n_bytes)
    assert_same_splits(model.fit(X, y).tree_, expected)


@each_task
def test_many_rows_with_real_weights_and_gaps(criterion, n_classes):
    rng = generator(criterion, n_classes)
    X = rng.normal(size=(20_000, 3))
    y = draw_targets(rng, X, n_classes, noise=1)
    X[rng.random(len(X)) < 0.2, 1] = np.nan
    grow_and_certify(criterion, X, y, rng.exponential(size=len(X)), max_depth=6)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_classes", "n_rows"), [(3, 3000), (9, 2500), (26, 600), (70, 150)])
def test_many_classes(criterion, n_classes, n_rows):
    rng = generator(criterion, n_classes)
    X = draw_table(rng, n_rows, 4)
    y = rng.permutation(n_classes)[draw_targets(rng, X, n_classes, noise=0.5)]
    grow_and_certify(criterion, X, y, draw_weights(rng, n_rows), max_depth=5)


@each_task
@pytest.mark.parametrize("n_rows", [100, 1000, 20_000])
def test_pure_noise_where_many_splits_come_close(criterion, n_classes, n_rows):
    rng = generator(criterion, n_classes, n_rows)
    for _ in range(min(10, 20_000 // n_rows)):
        X = rng.normal(size=(n_rows, 3))
        y = rng.integers(0, n_classes, n_rows) if n_classes else rng.standard_t(3, n_rows)
        limits = {"max_depth": 2, "min_samples_leaf": pick(rng, [1, 1, 10])}
        grow_and_certify(criterion, X, y, draw_weights(rng, n_rows), **limits)


@each_task
@pytest.mark.parametrize("side", [1, 3, 12])
def test_a_chessboard_where_no_split_gains_anything(criterion, n_classes, side):
    period = n_classes or 2
    X = generator(side).permutation(np.indices((side * period,) * 2).reshape(2, -1).T)
    model = grow_and_certify(criterion, X, X.sum(axis=1) % period, max_depth=6)
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (0, 0.5)


@each_task
@pytest.mark.parametrize("n_values", [30, 300, 3000])
def test_a_flat_column_of_many_values_is_split_at_its_first(criterion, n_classes, n_values):
    period = n_classes or 2
    rows = generator(n_values).permutation(n_values * period)
    X, y = rows[:, None] // period, rows % period
    for leaf in (1, 7 * period):
        weights = np.full(len(y), 0.1)
        model = grow_and_certify(criterion, X, y, weights, max_depth=2, min_samples_leaf=leaf)
        assert model.tree_.threshold[0] == max(1, leaf // period) - 0.5


@each_task
@pytest.mark.parametrize("n_rows", [20, 200, 3000])
def test_the_lower_of_two_mirrored_thresholds_wins(criterion, n_classes, n_rows):
    rng = generator(criterion, n_classes, n_rows)
    half = rng.integers(0, n_classes, n_rows) if n_classes else rng.normal(size=n_rows)
    weights, x = rng.exponential(size=n_rows), np.arange(2 * n_rows)
    X = np.column_stack([np.zeros(len(x)), -x, x])
    y, weights = np.append(half, half[::-1]), np.append(weights, weights[::-1])
    tree = grow_and_certify(criterion, X, y, weights, max_depth=1).tree_
    assert tree.feature[0] == 1
    assert tree.n_node_samples[1] <= n_rows


@each_task
@pytest.mark.parametrize(("n_rows", "max_features"), [(60, 1), (300, 17), (2500, 5)])
def test_a_drawn_column_is_split_at_its_best(criterion, n_classes, n_rows, max_features):
    rng = generator(criterion, n_classes, n_rows)
    X = draw_table(rng, n_rows, max_features + 3)
    y, weights = draw_targets(rng, X, n_classes), draw_weights(rng, n_rows)
    parameters = {"max_depth": 5, "max_features": max_features, "random_state": 0}
    grow_and_certify(criterion, X, y, weights, **parameters | draw_limits(rng))


@each_task
@pytest.mark.parametrize("n_distinct", [256, 257, 511, 512, 1021, 1022, 9000])
def test_long_tables_without_gaps(criterion, n_classes, n_distinct):
    rng = generator(criterion, n_classes, n_distinct)
    x = rng.permutation(9000) % n_distinct
    X = np.column_stack([x, np.nan_to_num(draw_table(rng, len(x), pick(rng, [1, 4, 9])))])
    y, weights = draw_targets(rng, X, n_classes), draw_weights(rng, len(x))
    y[x == n_distinct - 1] = y.max()
    parameters = {"max_features": pick(rng, [None, 2]), "random_state": 0}
    grow_and_certify(criterion, X, y, weights, **parameters | draw_limits(rng) | {"max_depth": 4})


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_rows", [60, 500, 2048])
@pytest.mark.parametrize("n_strays", [1, 2, 7, 23, 24, 40])
def test_nearly_pure_nodes(criterion, n_rows, n_strays):
    rng = generator(criterion, n_rows, n_strays)
    for n_classes in (2, 4):
        X, y = draw_table(rng, n_rows, pick(rng, [1, 5, 17])), np.zeros(n_rows, int)
        y[rng.permutation(n_rows)[:n_strays]] = rng.integers(1, n_classes, n_strays)
        weights = draw_weights(rng, n_rows)
        grow_and_certify(criterion, X, rng.permutation(n_classes)[y], weights, max_depth=5)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("weight", "threshold"), [(1e-3, 97.5), (1e-20, 96.5)])
def test_a_row_too_light_to_matter_leaves_the_lower_threshold(criterion, weight, threshold):
    x = np.arange(100)
    model = new_tree(criterion).fit(x[:, None], x > 97, np.where(x == 97, weight, 1))
    assert model.tree_.threshold[0] == threshold


@each_task
@pytest.mark.parametrize("max_features", [None, 1, 9])
@pytest.mark.parametrize("n_rows", [12, 150, 2500])
def test_a_sparse_table_gives_the_dense_tree(criterion, n_classes, max_features, n_rows):
    rng = generator(criterion, n_classes, max_features, n_rows)
    for _ in range(3):
        sparse, dense, fullest = draw_sparse(rng, n_rows, pick(rng, [60, 200]))
        y, weights = draw_targets(rng, fullest, n_classes), draw_weights(rng, n_rows)
        model = new_tree(criterion, max_features=max_features, random_state=1, **draw_limits(rng))
        expected = model.fit(dense, y, weights).tree_
        assert_same_splits(model.fit(sparse, y, weights).tree_, expected)
        np.testing.assert_array_equal(model.tree_.value, expected.value)


@each_task
@pytest.mark.parametrize("kinds", [None, LOPSIDED_WEIGHTS], ids=["plain", "lopsided"])
@pytest.mark.parametrize("n_rows", [30, 300])
def test_sparse_splits_are_best(criterion, n_classes, kinds, n_rows):
    rng = generator(criterion, n_classes, n_rows)
    sparse, dense, fullest = draw_sparse(rng, n_rows, 60)
    y = draw_targets(rng, fullest, n_classes)
    weights = draw_weights(rng, n_rows, kinds) if kinds else None
    certify(new_tree(criterion, max_depth=5).fit(sparse, y, weights), dense, y, weights)
