import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, linear_model, naive_bayes, svm
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs

from fastml import clone
from fastml.ensemble import StackingClassifier, StackingRegressor
from fastml.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from fastml.neighbors import KNeighborsRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, CODES = make_blobs(200, 4, centers=4, cluster_std=6, random_state=0)
Y, TARGET = np.array(list("dcba"))[CODES], X[:, 0] * X[:, 1]
PAIRS = np.arange(12) // 2
NEAREST = [("nearest", KNeighborsRegressor(1))]
CLASSIFIERS = [
    ("tree", DecisionTreeClassifier(max_depth=3)),
    ("none", "drop"),
    ("bayes", naive_bayes.GaussianNB()),
    ("ridge", linear_model.RidgeClassifier()),
]
REGRESSORS = [("tree", DecisionTreeRegressor(max_depth=3)), ("ridge", linear_model.Ridge())]


class Recorder(BaseEstimator):
    def fit(self, X, y, sample_weight=None, groups=None):
        self.X_, self.y_, self.weights_, self.groups_ = X, y, sample_weight, groups
        return self

    def predict(self, X):
        return X


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize(
    ("cls", "members", "y", "settings"),
    [
        (StackingClassifier, CLASSIFIERS, Y, {}),
        (StackingClassifier, CLASSIFIERS, Y == "a", {"cv": 3}),
        (StackingClassifier, CLASSIFIERS, Y, {"stack_method": "predict"}),
        (StackingRegressor, REGRESSORS, TARGET, {"cv": KFold(4, shuffle=True, random_state=0)}),
    ],
    ids=["four classes", "two classes", "labels", "numbers"],
)
def test_answers_are_scikit_learns(cls, members, y, settings, passthrough):
    is_classifier = cls is StackingClassifier
    final = linear_model.RidgeClassifier() if is_classifier else linear_model.Ridge()
    ours, theirs = (
        kind(members, final, passthrough=passthrough, **settings).fit(
            X, y, sample_weight=1 + np.arange(200) % 3
        )
        for kind in (cls, getattr(ensemble, cls.__name__))
    )
    assert_allclose(ours.final_estimator_.coef_, theirs.final_estimator_.coef_, atol=1e-9)
    assert ours.predict(X).tolist() == pytest.approx(theirs.predict(X).tolist())
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.stack_method_ == theirs.stack_method_
    assert not hasattr(ours, "predict_proba")


def test_the_default_final_classifier_is_logistic_regression():
    best = linear_model.LogisticRegression(tol=1e-10, max_iter=10_000)
    expected = ensemble.StackingClassifier(CLASSIFIERS, best).fit(X, Y).predict_proba(X)
    assert_allclose(StackingClassifier(CLASSIFIERS).fit(X, Y).predict_proba(X), expected, atol=5e-3)


def test_the_default_final_regressor_is_ridge_with_a_chosen_penalty():
    expected = ensemble.StackingRegressor(REGRESSORS).fit(X, TARGET).predict(X)
    assert_allclose(StackingRegressor(REGRESSORS).fit(X, TARGET).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("cls", [StackingClassifier, StackingRegressor])
def test_the_defaults_take_a_raw_frame_with_weights_and_groups(cls):
    frame = pd.DataFrame({"size": X[:, 0], "kind": Y})
    model = cls(REGRESSORS[:1], passthrough=True)
    model.fit(frame, CODES, sample_weight=np.arange(200) % 3 / 2, groups=np.arange(200) % 7)
    assert model.score(frame, CODES) > 0.95


@pytest.mark.parametrize("cv", [GroupKFold(6), 6])
def test_no_member_predicts_a_group_that_it_has_seen(cv):
    model = StackingRegressor(NEAREST, Recorder(), cv=cv).fit(PAIRS[:, None], PAIRS, groups=PAIRS)
    final = model.final_estimator_
    assert np.mean((final.X_[:, 0] - final.y_) ** 2) == 1
    assert_array_equal(final.groups_, PAIRS)


def test_a_splitter_that_ignores_groups_warns():
    with pytest.warns(UserWarning, match="groups is ignored by KFold"):
        StackingRegressor(NEAREST, Recorder(), cv=KFold()).fit(PAIRS[:, None], PAIRS, groups=PAIRS)


def test_with_forward_folds_the_final_model_learns_from_the_tested_rows():
    model = StackingRegressor(NEAREST, Recorder(), cv=TimeSeriesSplit(3))
    final = model.fit(PAIRS[:, None], PAIRS, 1 + np.arange(12)).final_estimator_
    assert_array_equal(final.y_, PAIRS[3:])
    assert_array_equal(final.weights_, 1 + np.arange(3, 12))
    assert_array_equal(final.X_[:, 0], [1, 1, 1, 2, 2, 2, 4, 4, 4])


def test_repeated_folds_are_averaged():
    splits = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(X))
    first, second, both = (
        StackingRegressor(REGRESSORS, Recorder(), cv=cv).fit(X, TARGET).final_estimator_.X_
        for cv in (splits[:2], splits[2:], splits)
    )
    assert_allclose(both, (first + second) / 2)


def test_a_class_that_a_fold_lacks_has_probability_zero_or_the_lowest_score():
    order = Y.argsort()
    model = StackingClassifier(CLASSIFIERS[:3], Recorder(), cv=KFold(4)).fit(X[order], Y[order])
    assert not model.final_estimator_.X_[:50, [0, 4]].any()
    model.set_params(estimators=CLASSIFIERS[3:]).fit(X[order], Y[order])
    scores = model.final_estimator_.X_
    assert_array_equal(scores[:50, 0], scores[:50, 1:].min(axis=1))


def test_a_fold_of_two_of_three_classes_gives_its_margin_to_both():
    y = np.where(np.arange(len(X)) == 0, "lone", np.where(X[:, 0] > 0, "up", "down"))
    model = StackingClassifier([("svc", svm.LinearSVC())], Recorder(), cv=KFold(2)).fit(X, y)
    half = (len(X) + 1) // 2
    margins = svm.LinearSVC().fit(X[half:], y[half:]).decision_function(X[:half])
    assert_allclose(model.final_estimator_.X_[:half].T, [-margins, -abs(margins), margins])


def test_fitted_members_are_used_as_they_are():
    members = [(name, clone(member).fit(X[:99], TARGET[:99])) for name, member in REGRESSORS]
    model = StackingRegressor(members, Recorder(), cv="prefit").fit(X[99:], TARGET[99:])
    assert_array_equal(model.final_estimator_.X_.T, [m.predict(X[99:]) for _, m in members])
    with pytest.raises(ValueError, match="member 'tree' is not fitted"):
        StackingRegressor(REGRESSORS, Recorder(), cv="prefit").fit(X, TARGET)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def test_categories_pass_through_with_their_names(frame_type):
    towns = ["Ayr", "Wick", "Oban"] * 20 + ["Rum"]
    frame, y = frame_type({"size": np.arange(61.0), "town": towns}), [0, 5, 9] * 20 + [7]
    stump = [("stump", DecisionTreeRegressor(max_depth=1))]
    model = StackingRegressor(stump, DecisionTreeRegressor(), passthrough=True).fit(frame, y)
    assert_array_equal(model.predict(frame)[:60], y[:60])
    names = ["stackingregressor_stump", "size", "town"]
    assert model.final_estimator_.feature_names_in_.tolist() == names
    assert list(model.set_output(transform="pandas").transform(frame)) == names
    with pytest.warns(UserWarning, match="'town' has 'Eigg'"):
        model.predict(frame_type({"size": [1.0], "town": ["Eigg"]}))
    seen = model.set_params(final_estimator=Recorder()).fit(frame, y).final_estimator_.X_
    assert (type(seen), list(seen.columns), list(seen["town"])) == (frame_type, names, towns)


def test_a_sparse_table_passes_through_sparse():
    model = StackingRegressor(REGRESSORS[:1], Recorder(), passthrough=True)
    expected = model.fit(X, TARGET).final_estimator_.X_
    assert_allclose(model.fit(sparse.csr_array(X), TARGET).final_estimator_.X_.toarray(), expected)


def test_a_precomputed_kernel_is_cut_to_each_fold():
    found, expected = (
        StackingRegressor([("svr", svm.SVR(kernel=kernel, C=1e-3, tol=1e-9))], Recorder())
        .fit(table, TARGET)
        .final_estimator_.X_
        for kernel, table in [("precomputed", X @ X.T), ("linear", X)]
    )
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (StackingClassifier(CLASSIFIERS, stack_method="predict_proba"), "'ridge'.*predict_proba"),
        (
            StackingClassifier(CLASSIFIERS, linear_model.Ridge()),
            "final_estimator should be a class",
        ),
        (StackingRegressor(CLASSIFIERS), "'tree'.*should be a regressor"),
        (StackingRegressor(REGRESSORS, cv=1), "'cv'.*2 or more folds"),
    ],
)
def test_bad_parts_are_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, CODES)
