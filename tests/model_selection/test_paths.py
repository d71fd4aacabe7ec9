"""A shortcut fits once a fold, and gives the plain loop's scores to the last bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml import clone
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from fastml.exceptions import FitFailedWarning
from fastml.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    _paths,
    _search,
    _trials,
    _validation,
    cross_val_predict,
)
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor
from fastml.pipeline import make_pipeline
from fastml.preprocessing import StandardScaler
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.model_selection.support import FRAME, LABELS, TARGETS, WEIGHTS, X

KS = {"n_neighbors": [7, 1, 2, 12]}
ALPHAS = {"ccp_alpha": [0.02, 0.0, 0.005, 9.0]}
SIZES = {"n_estimators": [6, 1, 3, 2]}
CLASS_SCORES = ["accuracy", "neg_log_loss", "neg_error_rate"]
NUMBER_SCORES = ["neg_mean_squared_error", "neg_root_mean_squared_error", "neg_max_error"]


@pytest.fixture
def fits_with_shortcuts(monkeypatch):
    """Check that a call gives the same arrays without the hooks, and count its fits with them."""

    def check(call):
        fits = []
        for module in _search, _trials, _validation:  # each fit is of a fresh copy
            monkeypatch.setattr(module, "clone", lambda model: fits.append(1) or clone(model))
        found, n_fits = call(), len(fits)
        for module in _paths, _trials, _validation:
            monkeypatch.setattr(module, "has_hook", lambda model, name: False)
        np.testing.assert_equal(found, call())
        return n_fits

    return check


def searching(model, grid, table=X, weights=None, n_rows=120, **options):
    classifies = model._estimator_type == "classifier"
    options = {"scoring": CLASS_SCORES if classifies else NUMBER_SCORES, "cv": KFold(3)} | options
    y, weights = LABELS if classifies else TARGETS, None if weights is None else weights[:n_rows]

    def call():
        search = GridSearchCV(model, grid, refit=False, **options)
        results = search.fit(table[:n_rows], y[:n_rows], weights).cv_results_
        return {name: values for name, values in results.items() if name.startswith("split")}

    return call


@pytest.mark.parametrize(
    ("table", "weights"), [(X, None), (FRAME, WEIGHTS / 3)], ids=["array", "weighted frame"]
)
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (KNeighborsClassifier(), KS),
        (KNeighborsClassifier(weights="distance"), KS),
        (KNeighborsRegressor(), KS),
        (DecisionTreeClassifier(), ALPHAS),
        (DecisionTreeRegressor(), ALPHAS),
        (RandomForestClassifier(random_state=0, min_samples_leaf=3), SIZES),
        (RandomForestRegressor(random_state=0), SIZES),
    ],
)
def test_a_path_takes_one_fit_a_fold(fits_with_shortcuts, model, grid, table, weights):
    call = searching(model, grid, table, weights, return_train_score=True)
    assert fits_with_shortcuts(call) == 3


def test_alphas_exactly_at_a_cut(fits_with_shortcuts):
    model, rows = DecisionTreeRegressor(), np.arange(120)
    alphas = np.unique(model.cost_complexity_pruning_path(X[:80], TARGETS[:80]).ccp_alphas)
    call = searching(model, {"ccp_alpha": alphas}, cv=[(rows[:80], rows[80:])], scoring=None)
    assert fits_with_shortcuts(call) == 1


def test_a_path_in_a_pipeline_beside_other_parameters(fits_with_shortcuts):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [1, 5], "standardscaler__with_std": [True, False]}
    assert fits_with_shortcuts(searching(model, grid, scoring=None)) == 6


def test_bad_values_on_a_path_fail_alone():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [0, 3, 3, 3.0, 5, 500]})
    with pytest.warns(FitFailedWarning, match="15 of 30 fits failed"):
        means = search.fit(X, LABELS).cv_results_["mean_test_score"]
    assert_array_equal(np.isnan(means), [True, False, False, True, False, True])


def test_a_subclass_or_a_scorer_that_needs_the_model_gets_every_fit(fits_with_shortcuts):
    class Contrary(KNeighborsRegressor):
        def predict(self, X):
            return -super().predict(X)

    by_k = searching(KNeighborsRegressor(), KS, scoring=lambda model, X, y: model.n_neighbors)
    assert fits_with_shortcuts(lambda: [searching(Contrary(), KS)(), by_k()]) == 24


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsRegressor(weights="distance")])
def test_leave_one_out_takes_one_fit(fits_with_shortcuts, model, weights):
    weights = None if weights is None else 2.0**weights * (weights > 0)
    call = searching(model, KS, X // 2, weights, n_rows=30, cv=LeaveOneOut())
    assert fits_with_shortcuts(call) == 1


def test_leave_one_out_predictions_take_one_fit(fits_with_shortcuts):
    arguments, options = (KNeighborsClassifier(), X[:30], LABELS[:30]), {"method": "predict_proba"}
    assert (
        fits_with_shortcuts(lambda: cross_val_predict(*arguments, cv=LeaveOneOut(), **options)) == 1
    )


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (KNeighborsRegressor(standardize=True), X),
        (KNeighborsRegressor(metric="gower"), X),
        (KNeighborsRegressor(metric="mahalanobis"), X),
        (KNeighborsRegressor(), FRAME),
        (make_pipeline(StandardScaler(), KNeighborsRegressor()), X),
    ],
)
def test_leave_one_out_loops_when_anything_learns_from_the_rows(fits_with_shortcuts, model, table):
    assert fits_with_shortcuts(searching(model, {}, table, n_rows=30, cv=LeaveOneOut())) >= 30
