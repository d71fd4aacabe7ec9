"""Trees grown with an index are those grown without, and report their own rows' predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._core.threads import Job
from fastml.tree._growing import Training
from tests.tree_oracle import assert_same_splits, new_tree
from tests.tree_samples import (
    add_gaps,
    draw_limits,
    draw_table,
    draw_targets,
    draw_weights,
    each_task,
    generator,
)


def check_rounds(rng, model, X, y):
    examples = model._learn_examples(X, y, None)
    settings = model._settings(examples, ties_by_seed=False)
    with Job(2, cost=1) as job:
        plain, indexed = (
            Training(examples.table, examples.targets, examples.n_classes, settings, job)
            for _ in range(2)
        )
        outputs = indexed.prepare_rounds()
        for weights in (None, rng.poisson(1, len(y)).astype(float), draw_weights(rng, len(y))):
            tree = indexed.grow_together(weights, 0)
            assert_same_splits(tree, plain.grow_together(weights, 0))
            values = tree.predict(X)
            expected = values.argmax(axis=1) if examples.n_classes else values[:, 0]
            present = slice(None) if weights is None else weights > 0
            assert_array_equal(outputs[present], expected[present])


@each_task
@pytest.mark.parametrize(
    ("n_rows", "n_columns"), [(300, 3), (2049, 1), (7000, 18), (17_000, 7), (70_000, 5)]
)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_an_index_changes_no_split(criterion, n_classes, n_rows, n_columns, has_gaps):
    rng = generator(criterion, n_classes, n_rows)
    X = np.nan_to_num(draw_table(rng, n_rows, n_columns))
    X[:, 0] = rng.normal(size=n_rows)
    y = draw_targets(rng, X, n_classes)
    if has_gaps:
        X = add_gaps(rng, X)
    check_rounds(rng, new_tree(criterion, **draw_limits(rng) | {"max_depth": 4}), X, y)


@each_task
@pytest.mark.parametrize("n_levels", [5, 64, 900])
def test_an_index_changes_no_split_of_categories(criterion, n_classes, n_levels):
    rng = generator(criterion, n_classes, n_levels)
    X = np.column_stack([rng.integers(0, n_levels, 9000), rng.normal(size=9000)])
    y = draw_targets(rng, X, n_classes)
    check_rounds(rng, new_tree(criterion, max_depth=3, categorical_features=[0]), X, y)


@pytest.mark.parametrize(("n_classes", "max_depth"), [(2, 1), (3, 2)])
def test_reweighted_rounds_grow_the_trees_of_fresh_fits(n_classes, max_depth):
    rng = generator(n_classes, max_depth)
    X = rng.normal(size=(25_001, 6))
    y = np.digitize(X.sum(axis=1) + rng.normal(size=len(X)), range(n_classes - 1))
    model = new_tree("gini", max_depth=max_depth)
    examples = model._learn_examples(X, y, None)
    settings = model._settings(examples, ties_by_seed=False)
    with Job(2, cost=1) as job:
        plain, indexed = (
            Training(examples.table, examples.targets, n_classes, settings, job) for _ in range(2)
        )
        outputs, weights = indexed.prepare_rounds(), np.ones(len(y))
        upsets = {3: rng.poisson(1, len(y)), 6: rng.lognormal(0, 30, len(y)), 9: 1e-200, 12: y == 0}
        for index in range(40):
            given = weights * upsets.get(index, 1)
            tree, fresh = indexed.grow_together(given, 0), plain.grow_together(given, 0)
            assert_same_splits(tree, fresh)
            assert_array_equal(tree.leaf_counts, fresh.leaf_counts)
            assert_allclose(tree.leaf_weights, fresh.leaf_weights, rtol=1e-10)
            assert_allclose(tree.predict(X), fresh.predict(X), rtol=1e-10)
            assert_array_equal(outputs[given > 0], fresh.predict(X).argmax(axis=1)[given > 0])
            weights[outputs != y] *= 1.5
