import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml import clone
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from fastml.exceptions import DataConversionWarning
from fastml.tree import export_graphviz, export_text
from tests.ensemble.support import both_forests, problem, values


@both_forests
def test_a_forest_is_its_trees_side_by_side(cls):
    X, y = problem(cls)
    forest = cls(6, min_samples_leaf=2, random_state=0).fit(X, y)
    assert_allclose(values(forest, -X), np.mean([values(tree, -X) for tree in forest], axis=0))
    assert_array_equal(forest.apply(-X).T, [tree.apply(-X) for tree in forest])
    paths, starts = forest.decision_path(-X)
    assert paths.shape == (200, starts[-1])
    for tree, start, end in zip(forest, starts[:-1], starts[1:], strict=True):
        assert_array_equal(paths[:, start:end].toarray(), tree.decision_path(-X).toarray())


@both_forests
def test_importances_average_the_trees_that_split_and_find_the_signal(cls):
    X, y = problem(cls, 600)
    X[:, 4] = 7
    forest = cls(20, random_state=0).fit(X, y)
    found = forest.feature_importances_
    assert_allclose(found, np.mean([tree.feature_importances_ for tree in forest], axis=0))
    assert found[0] > found[1] > max(found[2:4]) > found[4] == 0
    assert_array_equal(cls(20, random_state=0).fit([[0], [1]], [0, 1]).feature_importances_, [1])
    assert_array_equal(cls(2).fit(X, 0 * y).feature_importances_, np.zeros(5))


@both_forests
def test_constant_columns_do_not_use_up_max_features(cls):
    X, y = np.zeros((40, 30)), np.arange(40) % 2
    X[:, 17] = y
    forest = cls(20, max_features=1, random_state=0).fit(X, y)
    assert {tree.tree_.feature[0] for tree in forest} == {17}


@both_forests
def test_equal_columns_share_the_splits(cls):
    X, y = problem(cls)
    forest = cls(200, max_features=None, max_depth=1, random_state=0).fit(X[:, [0, 0]], y)
    assert_allclose(forest.feature_importances_, 0.5, atol=0.1)


@both_forests
def test_members_are_estimators_in_their_own_right(cls):
    frame = pd.DataFrame({"colour": ["red", "blue", "green"] * 20, "size": 1.0})
    y = np.array([3, 5, 5] * 20)
    forest = cls(3, max_depth=4, random_state=0).fit(frame, y)
    member = forest[1]
    assert type(member) is type(forest.estimator_)
    assert member.score(frame[["size", "colour"]], y) == 1
    assert (member.get_depth(), member.get_n_leaves(), member.max_depth) == (1, 2, 4)
    assert "colour = red" in export_text(member)
    assert "colour" in export_graphviz(member)
    assert_array_equal(pickle.loads(pickle.dumps(member)).predict(frame), y)
    assert clone(member).get_params() == member.get_params()
    assert not hasattr(clone(member), "tree_")
    assert vars(member.fit([[0], [1]], [0, 1])).keys() == vars(clone(member).fit([[0]], [0])).keys()


@both_forests
def test_predictions_follow_edits_to_the_members(cls):
    X, y = problem(cls)
    forest = cls(4, random_state=0).fit(X, y)
    for edit in (
        lambda: None,
        forest.estimators_.pop,
        lambda: forest.estimators_.extend(cls(2, random_state=1).fit(X, y)),
        lambda: forest[0].fit(-X, y),
    ):
        edit()
        assert_allclose(values(forest, X), np.mean([values(tree, X) for tree in forest], axis=0))
    with pytest.raises(ValueError, match=r"estimators_\[0\] was fitted on its own"):
        _ = forest.estimators_samples_


def test_members_of_another_problem_are_refused():
    X, y = problem(RandomForestClassifier)
    forest = RandomForestClassifier(1).fit(X, y)
    for members in (
        [],
        [*forest, *RandomForestClassifier(1).fit(np.hstack([X, X]), y)],
        [*forest, *RandomForestClassifier(1).fit(X, y + 1)],
        [*forest, *RandomForestRegressor(1).fit(X, y)],
    ):
        edited = clone(forest).fit(X, y)
        edited.estimators_ = members
        with pytest.raises(ValueError, match="classes"):
            edited.predict(X)


@both_forests
@pytest.mark.parametrize("density", [0.03, 0.5])
def test_sparse_input_gives_the_dense_forest(cls, density):
    X, y = problem(cls, 400, n_columns=30)
    X *= np.random.default_rng(1).random(X.shape) < density
    X[::50, 0] = np.nan
    dense = cls(40, oob_score=True, max_features=5, random_state=0).fit(X, y)
    stored = clone(dense).fit(sparse.csc_array(X), y)
    assert_array_equal(stored.apply(sparse.csr_array(-X)), dense.apply(-X))
    assert_allclose(values(stored, -X), values(dense, -X), atol=1e-12)
    assert stored.oob_score_ == pytest.approx(dense.oob_score_)


@both_forests
def test_limits_too_large_to_matter_are_no_limits(cls):
    X, y = problem(cls)
    huge = dict.fromkeys(["max_depth", "max_features"], 10**30)
    expected = values(cls(2, max_features=None, random_state=0).fit(X, y), -X)
    assert_array_equal(values(cls(2, random_state=0, **huge).fit(X, y), -X), expected)


@both_forests
def test_warnings_point_at_the_callers_line(cls):
    frame, y = pd.DataFrame({"colour": ["red", "blue"]}), np.array([[0], [1]])
    with pytest.warns(DataConversionWarning) as caught:
        forest = cls(2).fit(frame, y)
    files = [caught[0].filename]
    for method in (forest.predict, forest.decision_path, forest[0].tree_.apply):
        with pytest.warns(UserWarning, match="not seen in fit") as caught:
            method(frame.assign(colour="pink"))
        files += [warning.filename for warning in caught]
    assert files == [__file__] * 4


def test_verbose_reports_each_tree(capsys):
    RandomForestRegressor(2, verbose=1).fit([[0], [1]], [0, 1])
    assert sorted(capsys.readouterr().err.splitlines()) == ["Grew tree 1 of 2", "Grew tree 2 of 2"]
