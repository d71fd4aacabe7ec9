"""Scorers and folds serve scikit-learn's tools and estimators as its own do."""

from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import base, cluster, linear_model, metrics, model_selection, preprocessing, svm

from fastml.dummy import DummyClassifier, DummyRegressor
from fastml.metrics import accuracy_score, check_scoring, get_scorer, make_scorer
from fastml.model_selection import KFold, cross_val_predict, cross_val_score, train_test_split
from fastml.pipeline import make_pipeline

X, y, WEIGHTS = np.arange(4.0)[:, None], [0, 1, 0, 1], np.array([1, 9, 1, 9])
ALWAYS_ONE = DummyClassifier(strategy="constant", constant=1)


def test_a_scorer_of_an_unsupervised_model_gets_no_y():
    def n_clusters_used(model, X):
        return len(set(model.predict(X)))

    scores = cross_val_score(cluster.KMeans(2, random_state=0), X, scoring=n_clusters_used, cv=2)
    assert scores.tolist() == [1, 1]


def test_a_first_step_that_takes_a_kernel_gets_square_folds():
    points = np.random.default_rng(0).normal(size=(12, 3))
    model = make_pipeline(preprocessing.KernelCenterer(), svm.SVR())
    arguments = model, points @ points.T, points[:, 0]
    assert_allclose(cross_val_predict(*arguments), model_selection.cross_val_predict(*arguments))


def test_a_first_step_with_only_a_mixin_needs_no_tags():
    class Doubled(base.TransformerMixin):
        def get_params(self, deep=True):
            return {}

        def fit(self, X, y):
            return self

        def transform(self, X):
            return 2 * X

    assert cross_val_score(make_pipeline(Doubled(), ALWAYS_ONE), X, y, cv=2).tolist() == [0.5, 0.5]


def test_their_search_weighs_each_of_several_scorers():
    scoring = {"ours": get_scorer("accuracy"), "theirs": metrics.get_scorer("accuracy")}
    search = model_selection.GridSearchCV(ALWAYS_ONE, {}, scoring=scoring, refit=False, cv=KFold(2))
    results = search.fit(X, y, sample_weight=WEIGHTS).cv_results_
    assert_allclose([results["mean_test_ours"], results["mean_test_theirs"]], 0.9)


@pytest.mark.parametrize(
    "make",
    [
        partial(model_selection.TunedThresholdClassifierCV, linear_model.LogisticRegression()),
        partial(linear_model.LogisticRegressionCV, l1_ratios=(0,), use_legacy_attributes=False),
    ],
    ids=["threshold", "penalty"],
)
def test_their_tuners_take_our_scorers(make):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(80, 2))
    labels = (points[:, 0] + rng.normal(size=80) > 1).astype(int)
    ours, theirs = (
        make(scoring=wrap(metrics.fbeta_score, beta=2)).fit(points, labels).predict(points)
        for wrap in (make_scorer, metrics.make_scorer)
    )
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize(("asked", "expected"), [(True, 0.9), (False, 0.5)])
@pytest.mark.parametrize(
    "run", [cross_val_score, model_selection.cross_val_score], ids=["ours", "theirs"]
)
def test_a_scorer_can_decline_weights(run, asked, expected):
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=asked)
        options = {"scoring": scorer, "cv": KFold(2), "params": {"sample_weight": WEIGHTS}}
        assert_allclose(run(ALWAYS_ONE, X, y, **options), expected)
    assert get_scorer("accuracy") == make_scorer(accuracy_score)


def test_several_scorers_become_one_that_gives_a_dict():
    model = DummyClassifier(strategy="constant", constant=1).fit(None, y)
    assert check_scoring(model, ["accuracy", "recall"])(model, X, y) == {
        "accuracy": 0.5,
        "recall": 1,
    }


def test_a_baseline_needs_no_table():
    assert DummyRegressor().fit(None, y).predict(X).tolist() == [0.5] * 4


def test_shares_that_overlap_are_refused_however_they_round():
    with pytest.raises(ValueError, match="add up to more than 1"):
        train_test_split(range(3), train_size=0.6, test_size=0.6)
