"""AdaBoost, against scikit-learn's rounds and the published rules."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import base, dummy, ensemble, linear_model, neighbors, tree
from sklearn.datasets import make_classification, make_friedman1

from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier
from fastml.model_selection import GridSearchCV, GroupKFold, cross_val_score
from fastml.neighbors import KNeighborsClassifier
from fastml.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ObliqueTreeClassifier,
)

both = pytest.mark.parametrize("cls", [AdaBoostClassifier, AdaBoostRegressor])


class CalledClassifier(DecisionTreeClassifier):
    """A subclass, which an ensemble must fit and ask through its own methods."""


class CalledRegressor(DecisionTreeRegressor):
    """The same for numbers."""


class Spy(base.ClassifierMixin, base.BaseEstimator):
    """A stump that keeps what it was given."""

    def fit(self, X, y, sample_weight=None, groups=None, notes=None):
        self.given_ = X, sample_weight, groups, notes
        self.stump_ = tree.DecisionTreeClassifier(max_depth=1).fit(X, y, sample_weight)
        return self

    def predict(self, X):
        return self.stump_.predict(X)


def problem(cls, n_rows=300, n_classes=3):
    if cls is AdaBoostRegressor:
        X, y = make_friedman1(n_rows, 6, noise=1, random_state=0)
    else:
        X, y = make_classification(
            n_rows, 8, n_informative=6, n_redundant=0, n_classes=n_classes, random_state=0
        )
    return X.astype(np.float32), y


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "depth", "rate"),
    [(400, 2, 1, 1), (5000, 2, 1, 1), (3000, 5, 2, 0.5), (9000, 3, 2, 1.2)],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_rounds_are_scikit_learns(n_rows, n_classes, depth, rate, weighted):
    X, y = problem(AdaBoostClassifier, n_rows, n_classes)
    weights = np.random.default_rng(0).uniform(0.1, 3, n_rows) if weighted else None
    ours, theirs = (
        boosting(member(max_depth=depth), n_estimators=15, learning_rate=rate).fit(X, y, weights)
        for boosting, member in [
            (AdaBoostClassifier, DecisionTreeClassifier),
            (ensemble.AdaBoostClassifier, tree.DecisionTreeClassifier),
        ]
    )
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for method in ("predict", "decision_function", "predict_proba"):
        stages = [list(getattr(model, f"staged_{method}")(X[:99])) for model in (ours, theirs)]
        assert_allclose(*stages, atol=1e-9)
        assert_array_equal(getattr(ours, method)(X[:99]), stages[0][-1])
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X))
    assert_allclose(*(list(model.staged_score(X, y, weights)) for model in (ours, theirs)))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(
    "member", [DecisionTreeRegressor(max_depth=3), linear_model.Ridge(30)], ids=["tree", "ridge"]
)
def test_the_regressor_follows_druckers_rule(loss, member):
    X, y = problem(AdaBoostRegressor, 2500)
    X = X.astype(float)
    model = AdaBoostRegressor(member, n_estimators=6, learning_rate=0.7, loss=loss).fit(X, y)
    weights, outputs = np.ones(len(y)), []
    for error, weight in zip(model.estimator_errors_, model.estimator_weights_, strict=True):
        outputs.append(base.clone(member).fit(X, y, weights).predict(X))
        ratios = np.abs(outputs[-1] - y) / np.abs(outputs[-1] - y).max()
        losses = {"linear": ratios, "square": ratios**2, "exponential": 1 - np.exp(-ratios)}[loss]
        assert error == pytest.approx(np.average(losses, weights=weights))
        assert weight == pytest.approx(0.7 * np.log((1 - error) / error))
        weights *= (error / (1 - error)) ** (0.7 * (1 - losses))
        weights /= weights.mean()
    for count, found in enumerate(model.staged_predict(X), 1):
        shares = model.estimator_weights_[:count]
        assert_allclose(
            found, np.quantile(outputs[:count], 0.5, 0, weights=shares, method="inverted_cdf")
        )
    assert_array_equal(model.predict(X), found)


@pytest.mark.parametrize(
    ("cls", "plain", "called", "settings"),
    [
        (AdaBoostRegressor, DecisionTreeRegressor, CalledRegressor, {}),
        (AdaBoostRegressor, DecisionTreeRegressor, CalledRegressor, {"ccp_alpha": 0.5}),
        *[
            (AdaBoostClassifier, DecisionTreeClassifier, CalledClassifier, settings)
            for settings in [
                {},
                {"criterion": "entropy", "min_samples_leaf": 30},
                {"class_weight": "balanced"},
                {"class_weight": {0: 0, 1: 2, 2: 1}},
                {"ccp_alpha": 0.02},
            ]
        ],
    ],
)
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("form", ["array", "frame", "sparse"])
def test_shared_ranks_give_the_members_that_fit_would(cls, plain, called, settings, resample, form):
    X, y = problem(cls, 2600)
    if form == "frame":
        X = pd.DataFrame(X).add_prefix("x").assign(x1=lambda X: X.x1.round().astype("category"))
        X.loc[::5, "x0"] = np.nan
    elif form == "sparse":
        X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(y), 200))], "csr")
    fast, slow = (
        cls(member(max_depth=2, **settings), n_estimators=4, resample=resample, random_state=0)
        for member in (plain, called)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Categories not seen")  # A member did not draw them.
        assert_allclose(fast.fit(X, y).estimator_errors_, slow.fit(X, y).estimator_errors_)
        assert_allclose(fast.predict(X), slow.predict(X))


def test_a_high_learning_rate_stays_finite():
    X, y = np.arange(10.0)[:, None], [0, 0, 0, 1, 0, 1, 1, 1, 1, 1]
    model = AdaBoostClassifier(n_estimators=60, learning_rate=5).fit(X, y)
    assert model.estimator_errors_[0] == pytest.approx(0.1)
    assert model.estimator_weights_[0] == pytest.approx(10.986123)
    for values in (model.estimator_weights_, model.predict_proba(X), model.decision_function(X)):
        assert np.isfinite(values).all()


@both
def test_a_perfect_member_ends_boosting(cls):
    model = cls(n_estimators=3).fit([[0], [1], [2]], [4, 4, 7])
    assert model.estimator_errors_.tolist() == [0, 1, 1]
    assert model.estimator_weights_.tolist() == [1, 0, 0]
    assert len(model) == 1
    assert model.predict([[0], [2]]).tolist() == [4, 7]


@pytest.mark.parametrize("member", [DecisionTreeRegressor(), tree.DecisionTreeRegressor()])
def test_a_regression_tree_that_learns_rows_by_heart_gets_drawn_rows(member):
    X, y = make_friedman1(400, noise=1, random_state=0)
    model = AdaBoostRegressor(member, n_estimators=10, random_state=0)
    drawn = base.clone(model).set_params(resample=True).fit(X[:200], y[:200])
    assert_array_equal(model.fit(X[:200], y[:200]).predict(X), drawn.predict(X))
    assert model.score(X[200:], y[200:]) > model[0].score(X[200:], y[200:]) + 0.1


def test_a_member_at_chance_ends_boosting():
    X = np.zeros((7, 1))
    model = AdaBoostClassifier().fit(X, [0, 0, 1, 1, 1, 1, 1])
    assert (len(model), model.predict(X[:1])) == (1, 1)
    assert len(AdaBoostClassifier().fit(X[:4], [0, 0, 1, 1])) == 1
    assert_allclose(AdaBoostRegressor().fit(X[:4], [0, 0, 1, 1]).predict(X[:1]), 0.5)
    contrary = dummy.DummyClassifier(strategy="constant", constant=0)
    with pytest.raises(ValueError, match=r"wrong on 71.4% of the weight, which is worse than"):
        AdaBoostClassifier(contrary).fit(X, [0, 0, 1, 1, 1, 1, 1])


def test_a_class_without_weight_does_not_lower_the_bar():
    X, y = problem(AdaBoostClassifier)
    weighted = AdaBoostClassifier(n_estimators=5).fit(X, y, y < 2)
    without = AdaBoostClassifier(n_estimators=5).fit(X[y < 2], y[y < 2])
    assert_allclose(weighted.estimator_weights_, without.estimator_weights_)


@pytest.mark.parametrize("resample", [False, True])
def test_members_get_the_frame_the_groups_and_the_original_total(resample):
    X, y = problem(AdaBoostClassifier)
    X, rows, weights = pd.DataFrame(X), np.arange(300), np.arange(300) % 3 * 2.5
    model = AdaBoostClassifier(Spy(), n_estimators=4, resample=resample, random_state=0)
    for member in model.fit(X, y, weights, groups=rows, notes=-rows):
        frame, given, groups, notes = member.given_
        assert given.sum() == pytest.approx(200 if resample else 750)
        assert_array_equal(groups, frame.index)
        assert_array_equal(notes, -frame.index)
        assert not given[groups % 3 == 0].any()
    assert resample or (model[0].given_[1] == weights).all()


def test_a_search_can_be_a_member_with_groups():
    X, y = problem(AdaBoostClassifier)
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2]}, cv=GroupKFold(2))
    assert len(AdaBoostClassifier(search, n_estimators=2).fit(X, y, groups=np.arange(300) % 4)) == 2


@pytest.mark.parametrize("member", [neighbors.KNeighborsClassifier(), KNeighborsClassifier()])
def test_neighbours_get_drawn_rows_as_repeats(member):
    X, y = problem(AdaBoostClassifier)
    resample = isinstance(member, KNeighborsClassifier)  # The other takes no weights.
    model = AdaBoostClassifier(member, n_estimators=3, resample=resample, random_state=0).fit(X, y)
    assert [each.n_samples_fit_ for each in model] == [300] * 3
    assert model.score(X, y) > 0.8


@both
@pytest.mark.parametrize("resample", [False, True])
def test_a_search_scores_every_number_of_rounds_as_its_own_fit(cls, resample):
    X, y = problem(cls)
    model, counts = cls(resample=resample, random_state=0), [1, 4, 300]
    search = GridSearchCV(model, {"n_estimators": counts}, cv=2).fit(X, y)
    expected = [cross_val_score(model.set_params(n_estimators=n), X, y, cv=2) for n in counts]
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(expected, axis=1))


@both
def test_trimming_the_members_changes_the_predictions(cls):
    X, y = problem(cls)
    model = cls(n_estimators=9).fit(X, y)
    del model.estimators_[3:]
    for twin in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(X), cls(n_estimators=3).fit(X, y).predict(X))


def test_memory_does_not_grow_with_the_rounds():
    X, y = problem(AdaBoostClassifier, 20_000)
    peaks = []
    for n_rounds in (5, 45):
        tracemalloc.start()
        AdaBoostClassifier(n_estimators=n_rounds, n_jobs=1).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 40 * len(y) / 2  # half a byte for each row and round


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (AdaBoostClassifier(DecisionTreeRegressor()), "DecisionTreeRegressor is a regressor"),
        (AdaBoostRegressor(tree.DecisionTreeClassifier()), "should be a regressor"),
        (AdaBoostClassifier(DecisionTreeClassifier), "'estimator' parameter"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=0)), "'max_depth' parameter"),
        (AdaBoostRegressor(learning_rate=0), "'learning_rate' parameter"),
    ],
)
def test_bad_members_and_rates_are_refused_by_name(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("ensemble_class", [AdaBoostClassifier, BaggingClassifier])
@pytest.mark.parametrize(
    "member",
    [
        C45Classifier(max_depth=2),
        ObliqueTreeClassifier(max_depth=2),
        DecisionTreeClassifier(max_depth=2, criterion="gain_ratio"),
        DecisionTreeClassifier(max_depth=2, criterion="error"),
        DecisionTreeClassifier(max_depth=3, pruning="post"),
    ],
    ids=repr,
)
def test_every_kind_of_tree_can_be_a_member(ensemble_class, member):
    X, y = problem(AdaBoostClassifier, 2500)
    model = ensemble_class(member, n_estimators=4, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.45  # A constant scores a third.
    if ensemble_class is AdaBoostClassifier:
        alone = base.clone(model[0]).fit(X, y)
        assert model.estimator_errors_[0] == pytest.approx(1 - alone.score(X, y))
