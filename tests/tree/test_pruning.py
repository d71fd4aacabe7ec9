"""Pruning by validation rows, and by C4.5's estimate of the error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.model_selection import GridSearchCV
from fastml.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    ObliqueTreeClassifier,
)
from fastml.tree._estimates import hold_out, pessimistic_errors
from tests.family_oracle import shares_by_node
from tests.tree_oracle import new_tree
from tests.tree_samples import CATEGORIES, draw_mixed, generator

each_pruning = pytest.mark.parametrize("pruning", ["pre", "post"])


def leaves_by_estimate(tree, errors, node=0):
    leaves = [
        leaf for child in tree.children(node) for leaf in leaves_by_estimate(tree, errors, child)
    ]
    return leaves if leaves and errors[node] - errors[leaves].sum() > 0.1 else [node]


def leaves_by_loss(tree, loss, pruning):
    """Try each split or cut in turn on the whole tree, given as the set of its leaves."""
    splits, ends = np.flatnonzero(~tree.is_leaf), tree.subtree_ends()
    leaves = {0} if pruning == "pre" else set(np.flatnonzero(tree.is_leaf))
    for node in splits if pruning == "pre" else splits[::-1]:
        if pruning == "post":
            trial = leaves - set(range(node, ends[node])) | {node}
        else:
            trial = leaves - {node} | set(tree.children(node)) if node in leaves else leaves
        if loss(sorted(trial)) < loss(sorted(leaves)) - 1e-9:
            leaves = trial
    return sorted(leaves)


def assert_has_leaves(pruned, tree, leaves):
    assert 1 < len(leaves) < tree.n_leaves
    assert_allclose(pruned.value[pruned.is_leaf], tree.value[leaves], atol=1e-12)
    assert_array_equal(pruned.n_node_samples[pruned.is_leaf], tree.n_node_samples[leaves])


@each_pruning
@pytest.mark.parametrize(("criterion", "n_classes"), [("entropy", 3), ("squared_error", 0)])
@pytest.mark.parametrize("split", ["subset", "multiway"])
@pytest.mark.parametrize("missing", ["learn", "fractional"])
def test_validation_rows_decide_each_cut(pruning, criterion, n_classes, split, missing):
    rng = generator(criterion, split, missing)
    (X, y), weights = draw_mixed(rng, 600, n_classes), rng.uniform(1, 2, 300)
    model = new_tree(
        criterion, categorical_split=split, missing=missing, categorical_features=CATEGORIES
    )
    tree = model.fit(X[:300], y[:300]).tree_
    shares = shares_by_node(tree, X[300:])

    def loss(leaves):
        values = shares[leaves].T @ tree.value[leaves, 0]
        if n_classes:
            return weights @ (values.round(11).argmax(axis=1) != y[300:])
        return weights @ (values[:, 0] - y[300:]) ** 2

    leaves = leaves_by_loss(tree, loss, pruning)
    model.set_params(pruning=pruning)
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:], sample_weight_val=weights)
    assert_has_leaves(model.tree_, tree, leaves)
    assert_allclose(model.tree_.predict(X[300:]), shares[leaves].T @ tree.value[leaves, 0])


def test_the_error_estimate_decides_each_cut():
    X, y = draw_mixed(generator("error"), 900, 3)
    model = C45Classifier(categorical_features=CATEGORIES)
    pruned, tree = model.fit(X, y).tree_, model.set_params(pruning=None).fit(X, y).tree_
    cases = tree.weighted_n_node_samples
    errors = pessimistic_errors(cases, cases * (1 - tree.value.max(axis=(1, 2))), 0.25)
    assert_has_leaves(pruned, tree, leaves_by_estimate(tree, errors))
    assert C45Classifier(confidence=0.001).fit(X, y).get_n_leaves() < (
        C45Classifier(confidence=0.5).fit(X, y).get_n_leaves()
    )


def test_the_error_estimate_is_a_binomial_confidence_limit():
    from scipy.stats import beta

    cases, errors = np.array([[6, 9, 1, 16, 200, 5000], [0, 0, 0, 1, 30, 700]], float)
    found, exact = (
        pessimistic_errors(cases, errors, 0.25),
        beta.isf(0.25, errors + 1, cases - errors),
    )
    assert_allclose(found[:3], (cases * exact)[:3])
    assert_allclose(found, cases * exact, rtol=0.04)
    assert_allclose(
        pessimistic_errors(np.array([0, 1.2]), np.array([0, 1.0]), 0.25), [0, 1.2], 0, 1e-9
    )


def test_branches_of_a_few_rows_that_mend_one_error_are_cut():
    X, y = [["a"]] * 6 + [["b"]] * 9 + [["c"]], [0] * 15 + [1]
    assert C45Classifier(pruning=None).fit(X, y).get_n_leaves() == 3
    assert C45Classifier().fit(X, y).get_n_leaves() == 1


@each_pruning
@pytest.mark.parametrize(
    "cls", [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, ObliqueTreeClassifier]
)
def test_rows_that_are_held_out_prune_away_noise(pruning, cls):
    rng = generator("noise")
    X = rng.normal(size=(4000, 3))
    y = 1 * ((X[:, 0] + X[:, 1] > 0) ^ (rng.random(4000) < 0.2))
    full, model = cls().fit(X[:2000], y[:2000]), cls(pruning=pruning, random_state=0)
    found = model.fit(X[:2000], y[:2000]).predict(X)
    assert model.tree_.n_node_samples[0] in (1500, 1501)
    assert model.score(X[2000:], y[2000:]) > full.score(X[2000:], y[2000:]) + 0.02
    assert_array_equal(model.set_params(n_jobs=1).fit(X[:2000], y[:2000]).predict(X), found)


def test_a_hold_out_keeps_a_row_of_each_class_and_skips_absent_rows():
    classes, is_present = np.repeat([0, 1, 2], [100, 1, 30]), np.arange(131) < 121
    is_held = hold_out(classes, is_present, 0.75, 0)
    assert_array_equal(np.bincount(classes[is_held]), [75, 0, 15])
    assert is_present[is_held].all()


@each_pruning
@pytest.mark.parametrize(("scale", "shift"), [(1e-170, 0), (1e130, 0), (1, 1e9)])
def test_a_regressor_is_pruned_alike_in_any_units(pruning, scale, shift):
    X, y = draw_mixed(generator("units"), 400, 0)
    model, y = DecisionTreeRegressor(pruning=pruning, random_state=0), (64 * y).round()
    assert_array_equal(model.fit(X, y).apply(X), model.fit(X, y * scale + shift).apply(X))


def test_validation_rows_are_matched_by_name_and_value_and_take_class_weights():
    X, y = pd.DataFrame({"a": list("uuuuvvv"), "b": 0}), list("nnnnyyy")
    rows = {"X_val": pd.DataFrame({"b": 0, "a": list("vvvv")}), "y_val": list("nny?")}
    assert DecisionTreeClassifier(pruning="post").fit(X, y, **rows).get_n_leaves() == 1
    weighted = DecisionTreeClassifier(pruning="pre", class_weight={"y": 3})
    assert weighted.fit(X, y, [3, 3, 3, 3, 1, 1, 1], **rows).get_n_leaves() == 2


def test_cost_complexity_charges_for_each_leaf_of_a_multiway_split():
    X, y = [["a"], ["b"], ["c"], ["d"]], [0, 0, 1, 1]
    path = ID3Classifier().cost_complexity_pruning_path(X, y)
    assert_allclose(path.ccp_alphas, [0, 1 / 3])
    assert [ID3Classifier(ccp_alpha=a).fit(X, y).get_n_leaves() for a in (0.3, 0.4)] == [4, 1]


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (DecisionTreeRegressor(pruning="error"), {}, "'pruning' parameter"),
        (DecisionTreeRegressor(criterion="gain_ratio"), {}, "'criterion' parameter"),
        (ObliqueTreeClassifier(criterion="gain_ratio"), {}, "'criterion' parameter"),
        (C45Classifier(confidence=0.9), {}, "'confidence' parameter"),
        (C45Classifier(ccp_alpha=0.1), {}, "pruning='error' and ccp_alpha=0.1"),
        (C45Classifier(), {"X_val": [[0]], "y_val": [0]}, "X_val.*pruning='error'"),
        (ID3Classifier(), {"X_val": [[0]], "y_val": [0]}, "X_val.*pruning=None"),
        (ID3Classifier(pruning="pre"), {"X_val": [[0]]}, "both X_val and y_val"),
        (ID3Classifier(pruning="pre"), {"X_val": [[0]], "y_val": [0, 1]}, "y_val"),
        (ID3Classifier(pruning="pre"), {"X_val": [[0]], "y_val": ["0"]}, "none of the classes"),
        (ID3Classifier(pruning="pre"), {"X_val": [[np.inf]], "y_val": [0]}, "infinity"),
        (ID3Classifier(pruning="post"), {}, "validation_fraction=0.25 holds out none"),
    ],
)
def test_contradictions_are_refused_by_name(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1], [2]], [0, 1, 1], **rows)


def test_a_search_does_not_hide_a_contradiction():
    X, y = draw_mixed(generator("search"), 100, 2)
    with pytest.raises(ValueError, match="two ways to prune"):
        GridSearchCV(C45Classifier(), {"ccp_alpha": [0.01, 0.1]}, error_score="raise").fit(X, y)
