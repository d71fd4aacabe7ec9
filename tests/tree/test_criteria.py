"""Poisson deviance and absolute error, in everything that is made of trees."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml.ensemble import AdaBoostRegressor, BaggingRegressor, RandomForestRegressor
from fastml.tree import DecisionTreeRegressor, export_graphviz, export_text, split_scores
from tests.tree_oracle import assert_same_splits, certify, rows_by_node
from tests.tree_samples import generator

each_criterion = pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])


def draw_counts(n_rows):
    rng = generator(n_rows)
    X = rng.normal(size=(n_rows, 4))
    return X, rng.poisson(np.exp(np.sin(2 * X[:, 0]) + X[:, 1] / 2)).astype(float)


@pytest.mark.parametrize("cls", [DecisionTreeRegressor, RandomForestRegressor])
@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [([1, -2], None, "y has -2"), ([0, 0], None, "all of y is 0"), ([0, 3], [1, 0], "all of y")],
)
def test_poisson_refuses_targets_that_are_not_counts(cls, y, weights, message):
    with pytest.raises(ValueError, match=message):
        cls(criterion="poisson").fit([[0], [1]], y, weights)


@each_criterion
def test_each_tree_of_a_forest_is_best_for_its_draw(criterion):
    X, y = draw_counts(300)
    forest = RandomForestRegressor(3, criterion=criterion, max_depth=4, random_state=0).fit(X, y)
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        weights = np.bincount(rows, minlength=len(y))
        alone = DecisionTreeRegressor(criterion=criterion, max_depth=1).fit(X, y, weights)
        certify(alone, X, y, weights)
        assert_allclose(member.tree_.value[0], alone.tree_.value[0])
        children = member.tree_.children(0)
        assert member.tree_.risks()[children].sum() == pytest.approx(alone.tree_.risks()[1:].sum())


@each_criterion
def test_bagging_and_boosting_use_the_criterion(criterion):
    X, y = draw_counts(2500)
    tree = DecisionTreeRegressor(criterion=criterion, max_depth=3)
    for model in (
        BaggingRegressor(tree, 2, bootstrap=False),
        AdaBoostRegressor(tree, n_estimators=2),
    ):
        first = model.fit(X, y).estimators_[0]
        assert_allclose(first.tree_.risks()[0], tree.fit(X, y).tree_.risks()[0])
        assert_allclose(first.tree_.value[0], tree.tree_.value[0])


@each_criterion
def test_threads_do_not_change_the_tree(criterion):
    X, y = draw_counts(20_000)
    one, many = (DecisionTreeRegressor(criterion=criterion, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_same_splits(one.tree_, many.tree_)
    assert_array_equal(one.tree_.value, many.tree_.value)


@pytest.mark.parametrize("pruning", [{}, {"ccp_alpha": 0.005}, {"pruning": "post"}], ids=str)
def test_every_node_keeps_its_median_through_pruning_and_files(pruning, tmp_path):
    X, y = draw_counts(400)
    y += X[:, 2]
    validation = {"X_val": X[::-1], "y_val": y} if "pruning" in pruning else {}
    model = DecisionTreeRegressor(criterion="absolute_error", **pruning).fit(X, y, **validation)
    assert (model.get_n_leaves() < 400) == bool(pruning)
    fastml.save(model, tmp_path / "tree")
    for copy in model, fastml.load(tmp_path / "tree"), pickle.loads(pickle.dumps(model)):
        for node, _, rows in rows_by_node(copy.tree_, X):
            assert copy.tree_.value[node, 0, 0] == np.median(y[rows])


def test_a_saved_forest_keeps_its_medians(tmp_path):
    X, y = draw_counts(100)
    forest = RandomForestRegressor(3, criterion="absolute_error").fit(X, y)
    fastml.save(forest, tmp_path / "forest")
    loaded = fastml.load(tmp_path / "forest")
    for copy, member in zip(loaded.estimators_, forest.estimators_, strict=True):
        assert_array_equal(copy.tree_.value, member.tree_.value)


def test_a_stored_tree_with_too_few_medians_is_refused():
    tree = DecisionTreeRegressor(criterion="absolute_error").fit(*draw_counts(30)).tree_
    tree.split_values = tree.split_values[1:]
    with pytest.raises(ValueError, match="split_values"):
        pickle.loads(pickle.dumps(tree))


def test_exports_show_medians():
    X, y = [[0], [1], [2], [3]], [1, 2, 9, 30]
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=1).fit(X, y)
    assert "value: [2.00]" in export_text(model)
    assert "absolute_error = 9" in export_graphviz(model)
    assert "value = 5.5" in export_graphviz(model)


@each_criterion
def test_split_scores_are_those_of_a_stump_on_the_known_rows(criterion):
    X, y = draw_counts(500)
    X[::5, 1] = np.nan
    for x, found in zip(X.T, split_scores(X, y, criterion).values(), strict=True):
        known = ~np.isnan(x)
        tree = DecisionTreeRegressor(criterion=criterion, max_depth=1).fit(x[known, None], y[known])
        risks = tree.tree_.risks()
        assert found.child_impurity == pytest.approx(risks[1:].sum())
        assert found.gain == pytest.approx((risks[0] - risks[1:].sum()) * known.mean())
