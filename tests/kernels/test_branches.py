"""Multiway splits, fractional gaps and the further criteria agree with the textbook's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.tree import C45Classifier, DecisionTreeClassifier, ID3Classifier, split_scores
from tests.family_oracle import certify_by_textbook, shares_by_node
from tests.tree_oracle import certify, new_tree
from tests.tree_samples import (
    CATEGORIES,
    draw_mixed,
    draw_table,
    draw_targets,
    draw_weights,
    generator,
    pick,
)

each_criterion = pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("squared_error", 0), ("gini", 2), ("entropy", 3), ("gain_ratio", 3), ("error", 2)],
)


def check(model, rng, X, y, weights):
    model.set_params(categorical_features=CATEGORIES).fit(X, y, weights)
    certify_by_textbook(model, X, y, weights, CATEGORIES)
    tree, queries = model.tree_, rng.permuted(X, axis=0)
    expected = shares_by_node(tree, queries)[tree.is_leaf].T @ tree.value[tree.is_leaf, 0]
    assert_allclose(tree.predict(queries), expected, atol=1e-12)
    assert tree.is_leaf[model.apply(queries)].all()


@each_criterion
@pytest.mark.parametrize("split", ["subset", "multiway"])
@pytest.mark.parametrize("missing", ["learn", "fractional"])
@pytest.mark.parametrize("leaf", [1, 3])
def test_every_node_takes_the_textbooks_split(criterion, n_classes, split, missing, leaf):
    rng = generator(criterion, split, missing, leaf)
    X, y = draw_mixed(rng, 60, n_classes)
    model = new_tree(
        criterion, categorical_split=split, missing=missing, min_samples_leaf=leaf, max_depth=4
    )
    check(model, rng, X, y, rng.uniform(0.5, 2, len(y)))


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
@pytest.mark.parametrize("split", ["subset", "multiway"])
@pytest.mark.parametrize("missing", ["learn", "fractional"])
@pytest.mark.parametrize("leaf", [1, 3])
def test_the_other_regression_criteria_take_the_textbooks_split(criterion, split, missing, leaf):
    rng = generator(criterion, split, missing, leaf)
    X, y = draw_mixed(rng, 60, 0)
    model = new_tree(
        criterion, categorical_split=split, missing=missing, min_samples_leaf=leaf, max_depth=4
    )
    check(model, rng, X, np.maximum(y, 0), rng.uniform(0.5, 2, len(y)))


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])
@pytest.mark.parametrize("weights", ["none", "whole", "real"])
def test_the_presets_take_the_textbooks_splits(cls, weights):
    rng = generator(cls.__name__, weights)
    X, y = draw_mixed(rng, 150, 3)
    kinds = {"none": np.ones(150), "whole": rng.integers(1, 4, 150), "real": rng.random(150) / 99}
    check(cls(pruning=None), rng, X, y, 1.0 * kinds[weights])


@each_criterion
@pytest.mark.parametrize("n_rows", [300, 2500])
def test_each_column_of_a_large_node_finds_its_own_best_split(criterion, n_classes, n_rows):
    rng = generator(criterion, n_rows)
    X = rng.normal(size=(n_rows, 19))
    y, weights = draw_targets(rng, X, n_classes, noise=1), rng.uniform(0.5, 2, n_rows)
    X[rng.random(X.shape) < rng.choice([0, 0.1, 0.7], 19)] = np.nan
    stump = new_tree("entropy" if criterion == "gain_ratio" else criterion, max_depth=1)
    for x, found in zip(
        X.T, split_scores(X, y, criterion, sample_weight=weights).values(), strict=True
    ):
        known = ~np.isnan(x)
        tree = stump.fit(x[known, None], y[known], weights[known]).tree_
        sizes = tree.weighted_n_node_samples
        assert found.gain == pytest.approx(tree.impurity * [1, -1, -1] @ sizes / weights.sum())
        assert found.child_impurity == pytest.approx(tree.impurity[1:] @ sizes[1:] / sizes[0])
        assert found.threshold == tree.threshold[0] or found.gain == 0


@pytest.mark.parametrize("split", ["subset", "multiway"])
def test_categories_with_gaps_in_a_large_node(split):
    rng = generator(split)
    X, y = draw_mixed(rng, 2500, 2)
    model = DecisionTreeClassifier(categorical_split=split, missing="fractional", max_depth=2)
    check(model, rng, X, y, rng.uniform(0.5, 2, len(y)))


@pytest.mark.parametrize(("n_rows", "n_classes"), [(300, 2), (300, 5), (3000, 3)])
def test_no_threshold_makes_fewer_errors(n_rows, n_classes):
    rng = generator(n_rows, n_classes)
    X = rng.normal(size=(n_rows, 2))
    y, weights = draw_targets(rng, X, n_classes, noise=1), rng.uniform(0.5, 2, n_rows)
    tree = new_tree("error", max_depth=1).fit(X, y, weights).tree_
    sums = (np.eye(n_classes)[y] * weights[:, None])[X.T.argsort()].cumsum(axis=1)
    most_right = (sums.max(axis=2) + (sums[:, -1:] - sums).max(axis=2)).max()
    errors = tree.impurity[1:] @ tree.weighted_n_node_samples[1:]
    assert errors == pytest.approx(weights.sum() - most_right)


def test_where_no_split_lowers_the_error_gini_chooses():
    x, y = np.arange(12)[:, None], [0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0]
    model = DecisionTreeClassifier(criterion="error").fit(x, y)
    assert model.tree_.threshold[0] == 6.5
    assert_array_equal(model.predict(x), y)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize("n_rows", [40, 700])
def test_numeric_splits_stay_best_beside_a_multiway_column(criterion, n_rows):
    rng = generator(criterion, n_rows)
    X = np.column_stack([draw_table(rng, n_rows, 9), np.zeros(n_rows)])
    y = draw_targets(rng, X, 3 * (criterion != "squared_error"))
    weights, limit = draw_weights(rng, n_rows), pick(rng, [None, 20])
    model = new_tree(
        criterion, categorical_split="multiway", categorical_features=[9], max_leaf_nodes=limit
    )
    certify(model.set_params(max_depth=6).fit(X, y, weights), X, y, weights)
