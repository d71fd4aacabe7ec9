"""Bagging, against its members fitted and asked one by one."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import base, linear_model, neighbors, svm, tree

from fastml.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.linear_model import LogisticRegression
from fastml.model_selection import GridSearchCV, cross_val_score
from fastml.neighbors import KNeighborsRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .support import draw_counts, problem, values

CLASSES, NUMBERS = problem(RandomForestClassifier), problem(RandomForestRegressor)
each_member = pytest.mark.parametrize(
    ("cls", "member", "data"),
    [
        (BaggingClassifier, DecisionTreeClassifier(max_depth=3), CLASSES),
        (BaggingClassifier, LogisticRegression(), CLASSES),
        (BaggingClassifier, neighbors.KNeighborsClassifier(), CLASSES),
        (BaggingRegressor, DecisionTreeRegressor(max_depth=2), NUMBERS),
        (BaggingRegressor, KNeighborsRegressor(), NUMBERS),
        (BaggingRegressor, linear_model.Ridge(20), NUMBERS),
    ],
    ids=["tree", "logistic", "foreign-knn", "regression-tree", "knn", "foreign-ridge"],
)
each_subspace = pytest.mark.parametrize(
    "columns", [{}, {"max_features": 0.6}, {"max_features": 7, "bootstrap_features": True}], ids=str
)


def each_answer(model, X):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([values(member, X[:, columns]) for member, columns in pairs])


@pytest.mark.parametrize(
    ("cls", "forest"),
    [(BaggingClassifier, RandomForestClassifier), (BaggingRegressor, RandomForestRegressor)],
)
def test_bagged_trees_are_a_forest_with_every_column(cls, forest):
    X, y = problem(forest)
    settings = {"n_estimators": 30, "oob_score": True, "max_samples": 0.8, "random_state": 3}
    weights = np.arange(200) % 3
    ours = cls(**settings).fit(X, y, weights)
    theirs = forest(max_features=None, **settings).fit(X, y, weights)
    assert_array_equal(values(ours, X + 0.1), values(theirs, X + 0.1))
    assert ours.oob_score_ == theirs.oob_score_


@each_member
@each_subspace
@pytest.mark.parametrize("bootstrap", [True, False])
def test_members_learn_from_their_rows_and_columns(cls, member, data, columns, bootstrap):
    X, y = data
    model = cls(member, 3, max_samples=150, bootstrap=bootstrap, random_state=0, **columns).fit(
        X, y
    )
    answers = each_answer(model, X)
    assert_allclose(values(model, X), answers.mean(axis=0), atol=1e-12)
    for rows, own, found in zip(
        model.estimators_samples_, model.estimators_features_, answers, strict=True
    ):
        assert len(rows) == 150
        assert (len(set(rows)) < 150) == bootstrap
        assert len(own) == {None: 5, 0.6: 3, 7: 7}[columns.get("max_features")]
        twin = base.clone(member).fit(X[rows][:, own], y[rows])
        assert_allclose(found[rows], values(twin, X[rows][:, own]), atol=5e-3)


@each_member
@each_subspace
def test_out_of_bag_values_come_from_the_members_that_missed_the_row(cls, member, data, columns):
    (X, y), weights = data, np.arange(200) % 4
    model = cls(member, 25, max_samples=60, oob_score=True, random_state=0, **columns)
    missed = (draw_counts(model.fit(X, y, weights), 200) == 0)[:, :, None]
    expected = (each_answer(model, X) * missed).sum(axis=0) / missed.sum(axis=0)
    expected[weights == 0] = np.nan
    if cls is BaggingRegressor:
        assert_allclose(model.oob_prediction_, expected[:, 0])
    else:
        assert_allclose(model.oob_decision_function_, expected)
        assert model.oob_score_ == pytest.approx(np.average(expected.argmax(1) == y, None, weights))


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize(
    "member",
    [None, tree.DecisionTreeRegressor(), neighbors.KNeighborsRegressor(1), KNeighborsRegressor(1)],
)
def test_a_row_of_zero_weight_reaches_no_member(member, bootstrap):
    X = [[0], [1], [2], [3]]
    model = BaggingRegressor(member, bootstrap=bootstrap).fit(X, [5, 5, 5, 999], [1, 1, 1, 0])
    assert_allclose(model.predict(X), 5)


@pytest.mark.parametrize("member", [None, neighbors.KNeighborsRegressor(2000)])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_weights_count_whether_or_not_the_member_takes_them(member, bootstrap):
    y = np.arange(2000) % 2
    model = BaggingRegressor(member, bootstrap=bootstrap, random_state=0)
    assert_allclose(model.fit(np.zeros((2000, 1)), y, 1 + 3 * y).predict([[0]]), 0.8, atol=0.02)


@pytest.mark.parametrize("member", [LogisticRegression(), svm.SVC(), None])
def test_members_may_miss_classes(member):
    X, y = [[0], [1], [2], [3], [4], [9]], ["b", "b", "b", "b", "c", "a"]
    model = BaggingClassifier(member, 30, max_samples=2, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict([[0]]) == "b"
    if member is not None:
        with pytest.raises(ValueError, match="No member drew every class"):
            model.decision_function(X)


def test_members_without_probabilities_vote():
    X, y = CLASSES
    model = BaggingClassifier(linear_model.RidgeClassifier(), random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), np.eye(3)[[m.predict(X) for m in model]].mean(axis=0))
    assert_allclose(model.decision_function(X), np.mean([m.decision_function(X) for m in model], 0))
    assert not hasattr(BaggingClassifier(), "decision_function")


@pytest.mark.parametrize("member", [None, linear_model.Ridge(solver="lsqr", tol=1e-12)])
@pytest.mark.parametrize(
    "form",
    [pd.DataFrame, pl.DataFrame, sparse.coo_array, np.ndarray.tolist],
    ids=["pandas", "polars", "sparse", "list"],
)
def test_columns_are_drawn_from_any_table(member, form):
    X, y = NUMBERS
    model = BaggingRegressor(member, max_features=3, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(form(X), y).predict(form(X)), expected, atol=1e-8)


@pytest.mark.parametrize("member", [None, linear_model.Ridge()])
@each_subspace
def test_drawn_columns_are_found_by_name(member, columns):
    X, y = pd.DataFrame(NUMBERS[0], columns=list("abcde")), NUMBERS[1]
    model = BaggingRegressor(member, random_state=0, **columns).fit(X, y)
    assert_array_equal(model.predict(X[list("edcba")]), model.predict(X))
    with pytest.raises(ValueError, match="lacks columns"):
        model.predict(X[list("abcd")])


@pytest.mark.parametrize("member", [None, LogisticRegression()])
@each_subspace
def test_only_categories_that_the_ensemble_never_saw_are_warned_of(member, columns):
    X = pd.DataFrame(CLASSES[0], columns=list("abcde")).assign(c=["x", "y"] * 99 + ["v", "w"])
    model = BaggingClassifier(member, 30, oob_score=True, random_state=0, **columns)
    model.fit(X, CLASSES[1]).predict(X)
    with pytest.warns(UserWarning, match="'c' has 'z'") as caught:
        model.predict(X.assign(c="z"))
    assert len(caught) == 1


def test_declared_categories_follow_their_column():
    X, y = NUMBERS
    X = np.column_stack([X, np.arange(200) % 4])
    member = DecisionTreeRegressor(categorical_features=[5])
    model = BaggingRegressor(member, max_features=3, random_state=0).fit(X, y)
    for each, columns in zip(model, model.estimators_features_, strict=True):
        assert_array_equal(each.schema_.n_levels, 4 * (columns == 5))


@each_member
def test_a_warm_start_and_a_search_give_what_one_fit_would(cls, member, data):
    X, y = data
    model = cls(member, 2, warm_start=True, random_state=0).fit(X, y)
    first = model[0]
    model.set_params(n_estimators=5).fit(X, y)
    assert model[0] is first
    assert_array_equal(values(model, X), values(base.clone(model).fit(X, y), X))
    search = GridSearchCV(model, {"n_estimators": [1, 5]}, cv=2).fit(X, y)
    assert search.cv_results_["mean_test_score"][1] == cross_val_score(model, X, y, cv=2).mean()


def test_each_member_gets_its_own_seed():
    member = tree.DecisionTreeRegressor(max_features=1, random_state=0)
    model = BaggingRegressor(member, bootstrap=False, random_state=0).fit(*NUMBERS)
    assert len({each.random_state for each in model}) == 10
    assert member.random_state == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_features": 6}, "max_features=6 is more than the 5 columns"),
        ({"max_samples": 201, "bootstrap": False}, "201 of 200 rows"),
        ({"oob_score": True, "bootstrap": False}, "oob_score needs bootstrap"),
        ({"estimator": LogisticRegression()}, "LogisticRegression is a classifier"),
        ({"estimator": svm.SVR(kernel="precomputed")}, "SVR with a precomputed kernel"),
    ],
)
def test_impossible_settings_are_refused_by_name(settings, cause):
    with pytest.raises(ValueError, match=cause):
        BaggingRegressor(**settings).fit(*NUMBERS)
