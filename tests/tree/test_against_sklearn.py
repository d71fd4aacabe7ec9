"""Where no two splits tie, a tree is scikit-learn's, whatever its parameters."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

from tests.tree_oracle import new_tree
from tests.tree_samples import each_task, generator

# In small nodes several columns part the rows alike, so each setting stops short of those.
SETTINGS = [
    {"max_depth": 3},
    {"min_samples_split": 150},
    {"min_samples_split": 0.1234},
    {"min_samples_leaf": 25},
    {"min_samples_leaf": 0.0333},
    {"min_weight_fraction_leaf": 0.04},
    {"max_leaf_nodes": 2},
    {"max_leaf_nodes": 13},
    {"max_leaf_nodes": 7, "max_depth": 3, "min_samples_leaf": 60},
    {"max_leaf_nodes": 5000, "min_samples_leaf": 25},
    {"min_impurity_decrease": 0.006},
    {"min_impurity_decrease": 0.006, "max_leaf_nodes": 9},
    {"ccp_alpha": 0.008},
    {"ccp_alpha": 10.0},
]


def draw_problem(n_classes, n_rows=1200, gaps=False):
    """Values are exact in float32, which scikit-learn narrows them to.

    The weights break ties, yet add up exactly: rounding can make scikit-learn split a pure node.
    """
    rng = generator(n_classes)
    X = rng.permuted(np.tile(np.arange(n_rows)[:, None], 5), axis=0) / 512 - 1
    y = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=n_rows) / 2
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.linspace(0.3, 0.8, n_classes - 1)), y)
    if gaps:
        X[rng.random(X.shape) < [0.1, 0, 0.3, 0, 0.02]] = np.nan
    return X, y, rng.integers(2**11, 2**13, n_rows) / 2**12


def new_pair(criterion, **parameters):
    ours = new_tree(criterion, **parameters)
    peer = getattr(sklearn.tree, type(ours).__name__)
    return ours, peer(criterion=criterion, random_state=0, **parameters)


def preorder(tree):
    """With a limit on leaves, scikit-learn numbers its nodes in the order that it made them."""
    order, stack = [], [0]
    while stack:
        order.append(node := stack.pop())
        if tree.children_left[node] >= 0:
            stack += [tree.children_right[node], tree.children_left[node]]
    return np.array(order)


def assert_same_model(ours, peer, X):
    order = preorder(peer.tree_)
    renumbered = np.append(order.argsort(), -1)
    for name in ("feature", "threshold", "n_node_samples"):
        assert_array_equal(getattr(ours.tree_, name), getattr(peer.tree_, name)[order], name)
    for name in ("children_left", "children_right"):
        assert_array_equal(getattr(ours.tree_, name), renumbered[getattr(peer.tree_, name)[order]])
    for name in ("impurity", "value", "weighted_n_node_samples"):
        found, expected = getattr(ours.tree_, name), getattr(peer.tree_, name)[order]
        assert_allclose(found, expected, rtol=1e-9, atol=1e-11, err_msg=name, strict=True)
    for name in ("node_count", "n_leaves", "max_depth", "n_features", "n_classes", "n_outputs"):
        assert_array_equal(getattr(ours.tree_, name), getattr(peer.tree_, name), name)
    assert (ours.get_depth(), ours.get_n_leaves()) == (peer.get_depth(), peer.get_n_leaves())
    assert_array_equal(ours.tree_.compute_node_depths(), peer.tree_.compute_node_depths()[order])
    assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=1e-12)
    assert_allclose(
        ours.tree_.compute_feature_importances(normalize=False),
        peer.tree_.compute_feature_importances(normalize=False),
        atol=1e-12,
    )
    assert_array_equal(ours.apply(X), renumbered[peer.apply(X)], strict=True)
    assert_array_equal(ours.decision_path(X).toarray(), peer.decision_path(X).toarray()[:, order])
    assert_allclose(ours.predict(X), peer.predict(X), atol=1e-12, strict=True)
    if hasattr(peer, "predict_proba"):
        assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-12)


@each_task
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_each_limit(criterion, n_classes, settings):
    X, y, weights = draw_problem(n_classes)
    ours, peer = (model.fit(X, y, weights) for model in new_pair(criterion, **settings))
    assert_same_model(ours, peer, X + 1 / 1024)  # on the thresholds themselves


@each_task
@pytest.mark.parametrize("settings", [{"max_depth": 3}, {"min_samples_leaf": 30}], ids=str)
def test_gaps(criterion, n_classes, settings):
    X, y, weights = draw_problem(n_classes, gaps=True)
    ours, peer = (model.fit(X, y, weights) for model in new_pair(criterion, **settings))
    assert_same_model(ours, peer, X)


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 60},
        {"min_weight_fraction_leaf": 0.06},
        {"max_leaf_nodes": 9},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
    ],
    ids=str,
)
def test_the_other_regression_criteria(criterion, settings):
    X, y, weights = draw_problem(0)
    y = np.maximum(y + 1, 0)
    ours, peer = (model.fit(X, y, weights) for model in new_pair(criterion, **settings))
    assert_same_model(ours, peer, X)


def test_without_weights_new_gaps_follow_the_larger_child():
    X, y, _ = draw_problem(0)
    ours, peer = (model.fit(X, y) for model in new_pair("squared_error", min_samples_leaf=20))
    assert_same_model(ours, peer, draw_problem(0, gaps=True)[0])


@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
@pytest.mark.parametrize("class_weight", [{0: 0.3, 1: 2, 2: 5}, {1: 7.5}])
def test_class_weights_multiply_sample_weights(criterion, class_weight):
    X, y, weights = draw_problem(3)
    pair = new_pair(criterion, class_weight=class_weight, min_weight_fraction_leaf=0.05)
    assert_same_model(*(model.fit(X, y, weights) for model in pair), X)


def test_balanced_class_weights():
    X, y, _ = draw_problem(3)
    pair = new_pair("gini", class_weight="balanced", max_depth=3)
    assert_same_model(*(model.fit(X, y) for model in pair), X)


@each_task
def test_the_pruning_path_and_the_trees_along_it(criterion, n_classes):
    X, y, weights = draw_problem(n_classes)
    pair = new_pair(criterion, min_samples_leaf=25, ccp_alpha=0.0)
    ours, peer = (model.cost_complexity_pruning_path(X, y, weights) for model in pair)
    assert_allclose(ours.ccp_alphas, peer.ccp_alphas, rtol=1e-9, atol=1e-14)
    assert_allclose(ours.impurities, peer.impurities, rtol=1e-9)
    for alpha in ((peer.ccp_alphas[:-1] + peer.ccp_alphas[1:]) / 2)[::4]:
        assert_same_model(*(m.set_params(ccp_alpha=alpha).fit(X, y, weights) for m in pair), X)


@pytest.mark.parametrize("max_features", [None, "sqrt", "log2", 1, 0.01, 0.35, 1.0])
@pytest.mark.parametrize("n_columns", [1, 3, 16, 63])
def test_the_number_of_columns_drawn(max_features, n_columns):
    pair = new_pair("gini", max_features=max_features)
    ours, peer = (model.fit(np.eye(2, n_columns), [0, 1]) for model in pair)
    assert ours.max_features_ == peer.max_features_
