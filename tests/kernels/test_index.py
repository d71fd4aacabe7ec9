"""Trees grown with an index are those grown without, and report their own rows' predictions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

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
