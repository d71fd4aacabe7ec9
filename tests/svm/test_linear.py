"""LinearSVC against scikit-learn, linear programming and its own optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import Bounds, linprog, minimize
from sklearn import svm

from fastml._core.primal import newton
from fastml._core.primal.dual import ascend_duals
from fastml.exceptions import ConvergenceWarning
from fastml.svm import LinearSVC
from tests.linear_model.test_logistic import problem, route  # noqa: F401

TIGHT = {"tol": 1e-9, "max_iter": 1_000_000, "random_state": 0}


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "hinge"},
        {"penalty": "l1", "C": 0.05},
        {"fit_intercept": False},
        {"intercept_scaling": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_model_is_scikit_learns(monkeypatch, n_classes, settings, container):
    monkeypatch.setattr("fastml._core.primal.newton._SMALL_SIZE", 0)
    X, y = problem(200, n_classes=n_classes)
    weights = 1 + np.arange(len(y)) % 3 / 2
    ours = LinearSVC(**settings, tol=1e-8).fit(container(X), y, weights)
    theirs = svm.LinearSVC(**settings, **TIGHT).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("shape", [(30_000, 8), (60, 900), (800, 200)])
def test_the_squared_hinges_gradient_vanishes(shape):
    X, y = problem(*shape)
    model, signs = LinearSVC(tol=1e-7).fit(X, y), 2 * y - 1
    pulls = 2 * signs * (1 - signs * model.decision_function(X)).clip(0)
    assert_allclose(model.coef_[0], pulls @ X, atol=1e-6 * np.abs(pulls).sum())


@pytest.mark.parametrize("intercept_scaling", [1, np.inf])
@pytest.mark.parametrize("vast", [1, 1e7])
def test_a_few_wide_sparse_rows_are_fitted_to_their_optimum(intercept_scaling, vast):
    X, y = problem(60, 900)
    X[np.random.default_rng(0).random(X.shape) > 0.03] = 0
    X[:, 0] *= vast
    weights, signs = np.arange(60) % 3, 2 * y - 1
    model = LinearSVC(intercept_scaling=intercept_scaling, tol=1e-7)
    model.fit(sparse.csr_array(X), y, weights)
    pulls = 2 * weights * signs * (1 - signs * model.decision_function(X)).clip(0)
    allowed = 1e-6 * np.abs(pulls).sum()
    assert_allclose(model.coef_[0, 1:], pulls @ X[:, 1:], atol=allowed)
    assert_allclose(model.intercept_ / intercept_scaling**2, pulls.sum(), atol=allowed)


@pytest.mark.parametrize("shape", [(200, 5), (60, 900), (150, 200)])
def test_the_hinge_is_within_its_tolerance_of_the_optimum(shape):
    X, y = problem(*shape)
    signed = np.c_[X, np.ones(len(y))] * (2 * y[:, None] - 1)

    def negated_dual(duals):
        theta = duals @ signed
        return theta @ theta / 2 - duals.sum(), signed @ theta - 1

    bounds, options = Bounds(0, 1), {"ftol": 1e-13, "gtol": 0}
    dual = -minimize(negated_dual, 0.0 * y, jac=True, bounds=bounds, options=options).fun
    model = LinearSVC(loss="hinge").fit(X, y)
    theta = np.r_[model.coef_[0], model.intercept_]
    assert dual <= theta @ theta / 2 + (1 - signed @ theta).clip(0).sum() <= dual * (1 + 1e-4)


def test_the_hinge_with_an_l1_penalty_solves_its_linear_programme():
    X, y = problem(120)
    signed = np.c_[X, np.ones(120)] * (2 * y[:, None] - 1)
    best = linprog(np.ones(134), -np.c_[signed, -signed, np.eye(120)], -np.ones(120)).fun
    model = LinearSVC("l1", "hinge").fit(X, y)
    theta = np.r_[model.coef_[0], model.intercept_]
    assert np.abs(theta).sum() + (1 - signed @ theta).clip(0).sum() == pytest.approx(best, rel=1e-4)


def test_a_free_intercept_gives_the_model_of_svc():
    X, y = problem(150)
    model = LinearSVC(loss="hinge", intercept_scaling=np.inf, tol=1e-9).fit(X + 1e6, y)
    expected = svm.SVC(kernel="linear", tol=1e-9).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X + 1e6), expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_unscaled_columns_converge(loss):
    X, y = problem(500)
    scales = [1e6, 1e3, 1e4, 1e5, 1e3, 1e8]
    model = LinearSVC(loss=loss, intercept_scaling=np.inf).fit(X * scales, y)
    weak = LinearSVC(loss=loss, intercept_scaling=np.inf, C=1e6).fit(X, y)
    assert_allclose(model.coef_ * scales, weak.coef_, atol=0.02)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_frames_numbers_are_standardised(penalty):
    X, y = problem()
    frame = pd.DataFrame({"x": 1e4 * X[:, 0] + 50, "sign": np.where(X[:, 1] > 0, "up", "down")})
    by_hand = pd.get_dummies(
        frame.assign(x=(X[:, 0] - X[:, 0].mean()) / X[:, 0].std()), dtype=float
    )
    expected = LinearSVC(penalty).fit(by_hand, y).decision_function(by_hand)
    assert_allclose(LinearSVC(penalty).fit(frame, y).decision_function(frame), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_spent_budget_warns(loss):
    with pytest.warns(ConvergenceWarning, match="max_iter.*scale"):
        assert LinearSVC(loss=loss, max_iter=1).fit(*problem()).n_iter_ == 1


@pytest.mark.parametrize("setting", [{"C": 0}, {"multi_class": "crammer_singer"}])
def test_what_is_not_offered_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=f"'{next(iter(setting))}' parameter"):
        LinearSVC(**setting).fit(*problem())


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("shape", [(7, 1), (64, 3), (65, 8), (130, 15), (90, 127)])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"intercept_scaling": np.inf}])
def test_a_small_table_gives_the_model_of_the_general_solver(monkeypatch, loss, shape, settings):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, size=shape), np.arange(shape[0]) % 2
    X, weights = X + y[:, None] / 2, np.arange(len(y)) % 3
    model = LinearSVC(loss=loss, tol=1e-8, **settings)
    found = model.fit(X, y, weights).coef_
    monkeypatch.setattr("fastml._core.primal.newton._SMALL_SIZE", 0)
    assert_allclose(found, model.fit(X, y, weights).coef_, atol=2e-4)


@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"intercept_scaling": 3, "C": 9}]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rounds", [0, 1, 100])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_sparse_text_gives_scikit_learns_model(monkeypatch, settings, dtype, rounds, loss):
    """Newton's method goes on from wherever the rounds of coordinate ascent end."""
    monkeypatch.setattr(newton, "ascend_duals", lambda *given: ascend_duals(*given[:2], rounds))
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(1.5 / np.arange(1, 1501), (400, 1500)).astype(dtype) / 2)
    y, weights = X @ rng.normal(size=1500) + rng.normal(size=400) > 0, np.arange(400) % 3
    ours = LinearSVC(loss=loss, tol=1e-9, **settings).fit(X, y, weights)
    theirs = svm.LinearSVC(loss=loss, **settings, **TIGHT).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("spread", [0, 3])
def test_each_class_of_a_wide_table_is_fitted_against_the_rest(monkeypatch, loss, form, spread):
    """Columns of unlike scales stall the ascent, which must then hand over."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 403)) * (rng.random((40, 403)) < 0.2)
    X[:, :5] *= 10**spread
    X[0], y = 0, np.arange(40) % 3
    settings = {"loss": loss, "tol": 1e-7, "fit_intercept": False}
    found = LinearSVC(**settings).fit(form(X), y).decision_function(X)
    monkeypatch.setattr(newton, "suits_ascent", lambda _: False)
    expected = [LinearSVC(**settings).fit(X, y == k).decision_function(X) for k in range(3)]
    assert_allclose(found.T, expected, atol=1e-3)
