"""Logistic regression reaches its optimum, by every route."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

from fastml._core.primal import objective, steps
from fastml.exceptions import ConvergenceWarning
from fastml.linear_model import LogisticRegression


def problem(n_rows=300, n_columns=6, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    scores = X[:, :4] @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return X + 0.3 * X[:, :1] * (X != 0), scores.argmax(axis=1)


def violation(model, X, y, weights=1.0):
    """Return how far the optimality conditions are from holding, for a row and a column's size."""
    truth = y[:, None] == model.classes_
    residuals = ((model.predict_proba(X) - truth).T * weights)[-len(model.coef_) :]
    lasso, coef = model.l1_ratio / model.C, model.coef_
    slope = residuals @ X + (1 - model.l1_ratio) / model.C * coef
    excess = np.where(coef == 0, (np.abs(slope) - lasso).clip(0), slope + lasso * np.sign(coef))
    sizes = np.sqrt((X**2).mean(axis=0))
    worst = max(np.abs(excess / sizes).max(), model.fit_intercept * np.abs(residuals.sum(1)).max())
    return worst / len(y)


@pytest.fixture(params=["hessian", "diagonal"])
def route(request, monkeypatch):
    if request.param == "diagonal":
        monkeypatch.setattr(objective, "MOST_PARAMETERS", 0)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (0.1, 1), (0.1, 0.5), (np.inf, 0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_fit_is_optimal(n_classes, C, l1_ratio, fit_intercept, container):
    X, y = problem(n_classes=n_classes)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) / 2
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-9)
    assert violation(model.fit(container(X), y, weights), X, y, weights) < 1e-7
    assert fit_intercept or not model.intercept_.any()


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("n_classes", [3, 4, 5, 9])
def test_a_softmax_on_mostly_zeros_is_optimal(n_classes):
    X, y = problem(400, 60, n_classes)
    X *= np.random.default_rng(1).random(X.shape) < 0.3
    model = LogisticRegression(l1_ratio=1, warm_start=True).fit(sparse.csr_array(X), y)
    model.set_params(l1_ratio=0, tol=1e-9).fit(sparse.csr_array(X), y)
    assert violation(model, X, y) < 1e-7


@pytest.mark.parametrize("is_singular", [False, True])
def test_a_hessian_that_is_factored_in_bands_is_solved_alike(monkeypatch, is_singular):
    rows = np.random.default_rng(0).normal(size=(200 if is_singular else 600, 300))
    hessian = rows.T @ rows
    monkeypatch.setattr(steps, "_ONE_CALL", 0)
    factor = steps.Cholesky(hessian, 2)
    assert_allclose(hessian @ factor.solve(hessian[0]), hessian[0], atol=1e-6)
    if not is_singular:
        assert_allclose(factor.inverse(), np.linalg.inv(hessian), atol=1e-12)
        assert_allclose(factor.log_determinant(), np.linalg.slogdet(hessian)[1])


@pytest.mark.parametrize(
    "shape",
    [(60_000, 12, 2), (40_000, 6, 3), (3000, 10, 12), (60, 900, 2), (50, 2000, 3), (1500, 300, 2)],
    ids=["tall", "tall softmax", "many classes", "wide", "wide softmax", "broad"],
)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_every_shape_is_solved_to_the_tolerance(shape, l1_ratio):
    X, y = problem(*shape)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-6).fit(X, y)
    assert violation(model, X, y) < 1e-5


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_model_is_scikit_learns(n_classes, l1_ratio):
    X, y = problem(n_classes=n_classes)
    settings = {"C": 0.2, "l1_ratio": l1_ratio, "class_weight": "balanced"}
    ours = LogisticRegression(**settings).fit(X, y)
    theirs = linear_model.LogisticRegression(
        **settings, solver="saga", tol=1e-11, max_iter=10_000, random_state=0
    ).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unscaled_columns_converge(n_classes, l1_ratio):
    X, y = problem(2000, n_classes=n_classes)
    X = (X + np.array([0, 50, 0, 1e3, 0, 0])) * [1e6, 1, 1e-2, 1e3, 1, 1e9]
    assert violation(LogisticRegression(l1_ratio=l1_ratio, tol=1e-6).fit(X, y), X, y) < 1e-5


def test_a_wide_table_keeps_its_small_columns_beside_a_vast_one():
    X, y = problem(40, 600)
    X[:, 9] *= 1e10
    assert violation(LogisticRegression(tol=1e-7).fit(X, y), X, y) < 1e-5


def test_rare_classes_and_wild_values_converge():
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((3000, 5))
    y = (X @ rng.normal(size=(5, 7)) + 3 * np.arange(7) + rng.gumbel(size=(3000, 7))).argmax(axis=1)
    assert violation(LogisticRegression().fit(X, y), X, y) < 1e-5


def test_an_unscaled_softmax_converges_under_the_elastic_net():
    X, y = problem(200, 30, 5)
    X = (X + 100 * (np.arange(30) % 2)) * np.logspace(-2, 5, 30)
    model = LogisticRegression(C=0.01, l1_ratio=0.5, fit_intercept=False, tol=1e-6).fit(X, y)
    assert violation(model, X, y) < 1e-5


def test_a_sparse_column_far_from_zero_loses_no_digits():
    X, y = problem()
    X = X.round(3)
    shifted = X + np.array([1e9, 0, 0, 0, 0, 0])
    model = LogisticRegression().fit(sparse.csr_array(shifted), y)
    assert_allclose(model.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-6)


def test_rows_that_a_sample_misses_still_count():
    X, y = problem(60_000, 12)
    X[:, 5] = 0
    X[1:4, 5], y[1:4] = 1, [1, 1, 0]
    y[::17] = 0
    assert violation(LogisticRegression(C=100, tol=1e-6).fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("n_levels", [3, 200])
def test_a_frame_is_its_indicator_columns(n_levels):
    X, y = problem(1000)
    frame = pd.DataFrame({"x": X[:, 0] + 1e4, "town": [f"t{i % n_levels}" for i in range(len(y))]})
    dummies = pd.get_dummies(frame, dtype=float)
    model = LogisticRegression(tol=1e-9).fit(frame, y)
    assert model.indicators_.names.tolist() == dummies.columns.tolist()
    assert_allclose(model.coef_, LogisticRegression(tol=1e-9).fit(dummies, y).coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
def test_the_older_way_to_name_a_penalty(old, new):
    X, y = problem()
    assert_array_equal(*(LogisticRegression(**settings).fit(X, y).coef_ for settings in (old, new)))


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_resumes(C, n_classes):
    X, y = problem(n_classes=n_classes)
    model = LogisticRegression(C=C, warm_start=True).fit(X + 5, y)
    coef, n_iter = model.coef_, model.n_iter_[0]
    assert model.fit(X + 5, y).n_iter_[0] == 1 < n_iter
    assert_allclose(model.coef_, coef, atol=1e-6)
    assert model.fit(X[:, :4], y).coef_.shape[1] == 4


@pytest.mark.parametrize("C", [1, np.inf])
def test_a_spent_budget_warns(C):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(C=C, max_iter=1).fit(*problem())
    assert model.n_iter_ == [1]
    assert np.isnan(model.summary().p_value).all()


def test_a_class_without_weight_is_absent():
    X, y = problem(n_classes=3)
    model = LogisticRegression().fit(X, y, y != 1)
    assert model.classes_.tolist() == [0, 2]
    assert_allclose(model.coef_, LogisticRegression().fit(X[y != 1], y[y != 1]).coef_)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X, y, y == 1)


def test_sparse_coefficients_predict_the_same():
    X, y = problem()
    model = LogisticRegression(C=0.03, l1_ratio=1).fit(X, y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.densify().coef_, coef)


def test_a_penalty_too_weak_for_separated_classes_is_named():
    with pytest.warns(ConvergenceWarning, match=r"separate the classes completely.*C=1e\+30"):
        LogisticRegression(C=1e30).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
