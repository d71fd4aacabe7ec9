"""Our estimators work inside scikit-learn's tools."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, StandardScaler
from sklearn.utils import estimator_html_repr

from fastml._core.estimator import clone

from .support import (
    HANG_SECONDS,
    every_class,
    every_classifier,
    every_estimator,
    every_regressor,
    fingerprint,
    make,
    mixed_problem,
    numeric_problem,
    reads_counts,
)

FOLDS = KFold(3)
# Boosting hands out weights that sum to 1, and the targets span hundreds.
LIGHT_PENALTY = {"C": 300.0}


def scores_by_hand(cls, frame, y, weights):
    metric = accuracy_score if sklearn.base.is_classifier(make(cls)) else r2_score
    scores = []
    for train, test in FOLDS.split(frame):
        model = make(cls).fit(frame.iloc[train], y[train], sample_weight=weights[train])
        scores.append(metric(y[test], model.predict(frame.iloc[test]), sample_weight=weights[test]))
    return scores


@every_class
@pytest.mark.parametrize("cloner", [clone, sklearn.clone], ids=["ours", "theirs"])
def test_a_clone_is_like_new(cls, cloner):
    assert fingerprint(cloner(make(cls).fit(*mixed_problem(cls)))) == fingerprint(make(cls))


@every_estimator
def test_in_a_pipeline(cls):
    X, y, queries = numeric_problem(cls)
    pipeline = make_pipeline(Binarizer() if reads_counts(cls) else StandardScaler(), make(cls)).fit(
        X, y
    )
    scale = pipeline[0].transform
    assert_array_equal(
        pipeline.predict(queries), make(cls).fit(scale(X), y).predict(scale(queries))
    )
    assert cls.__name__ in repr(pipeline)
    assert cls.__name__ in estimator_html_repr(pipeline)


@every_estimator
def test_in_cross_validation_on_a_raw_frame(cls):
    frame, y = mixed_problem(cls)
    expected = scores_by_hand(cls, frame, y, np.ones(len(y)))
    assert_allclose(cross_val_score(make(cls), frame, y, cv=FOLDS), expected)


@every_estimator
def test_in_a_search_with_routed_weights(cls):
    frame, y = mixed_problem(cls)
    weights = 1.0 + np.arange(len(y)) % 4
    search = GridSearchCV(make_pipeline(make(cls)), {}, cv=FOLDS, error_score="raise")
    search.param_grid = {f"{cls.__name__.lower()}__{k}": [v] for k, v in vars(make(cls)).items()}
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(frame, y, sample_weight=weights)
    assert_allclose(search.best_score_, np.mean(scores_by_hand(cls, frame, y, weights)))
    assert_array_equal(search.predict(frame), make(cls).fit(frame, y, weights).predict(frame))


def assert_learns(cls, wrapper):
    X, y, _ = numeric_problem(cls, n_rows=600)
    if reads_counts(cls):  # Counts of four words, of which each class favours its own.
        X = np.random.default_rng(0).poisson(0.2 + 3 * np.eye(4)[y])
    # A constant prediction scores under 0.45 as a classifier, and under 0 as a regressor.
    assert wrapper.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.6


@every_classifier
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ensemble.BaggingClassifier(model, n_estimators=3, random_state=0),
        lambda model: ensemble.AdaBoostClassifier(model, n_estimators=3, random_state=0),
        lambda model: ensemble.VotingClassifier([("ours", model)]),
        lambda model: ensemble.StackingClassifier([("ours", model)], cv=3),
        lambda model: CalibratedClassifierCV(model, cv=3),
        multiclass.OneVsRestClassifier,
        multiclass.OneVsOneClassifier,
    ],
    ids=["bagging", "boosting", "voting", "stacking", "calibration", "one-vs-rest", "one-vs-one"],
)
def test_a_classifier_learns_inside_a_meta_estimator(cls, wrap):
    smoothing = {"alpha": 1e-4} if reads_counts(cls) else {}
    assert_learns(cls, wrap(make(cls, **LIGHT_PENALTY, **smoothing)))


@every_regressor
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ensemble.BaggingRegressor(model, n_estimators=3, random_state=0),
        lambda model: ensemble.AdaBoostRegressor(model, n_estimators=3, random_state=0),
        lambda model: ensemble.VotingRegressor([("ours", model)]),
        lambda model: ensemble.StackingRegressor([("ours", model)], cv=3),
        lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
    ],
    ids=["bagging", "boosting", "voting", "stacking", "transformed-target"],
)
def test_a_regressor_learns_inside_a_meta_estimator(cls, wrap):
    assert_learns(cls, wrap(make(cls, **LIGHT_PENALTY)))


@every_estimator
def test_inspection_finds_the_columns_that_matter(cls):
    X, y, _ = numeric_problem(cls)
    model = make(cls).fit(X, y)
    importances = permutation_importance(model, X, y, random_state=0).importances_mean
    assert set(importances.argsort()[-3:]) == {0, 1, 2}
    curve = partial_dependence(model, X, [0], grid_resolution=3).average[-1]
    assert curve[0] < curve[-1]


@every_class
def test_scikit_learn_and_pandas_are_never_imported_for_us(cls):
    script = f"""
import pickle, sys
X, y = [[0, 1], [1, 0], [2, 2], [3, 5]] * 5, [0, 0, 1, 1] * 5
model = pickle.loads(pickle.dumps(pickle.loads({pickle.dumps(make(cls))}).fit(X, y)))
use = getattr(model, "transform", None) or getattr(model, "kneighbors", None)
of_labels = getattr(model, "score", None) or getattr(model, "fit_resample", None)
of_labels(X, y) if of_labels else use(X)
print({{"sklearn", "pandas"}} & sys.modules.keys())
"""
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True, timeout=HANG_SECONDS) == "set()\n"
