import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from fastml import clone
from fastml.linear_model import LinearRegression, LogLinearRegression, Ridge, RidgeCV
from fastml.linear_model._base import LinearRegressor
from fastml.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from tests.linear_model.rows import fractions, problem

ALPHAS = [30, 0.01, 3]
either_shape = pytest.mark.parametrize("shape", [(30, 5), (12, 30)], ids=["tall", "wide"])
either_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def errors_by_refitting(model, X, y, weights=None):
    errors = []
    for others in ~np.eye(len(y), dtype=bool):
        fitted = clone(model).fit(
            X[others], y[others], None if weights is None else weights[others]
        )
        errors.append((y[~others] - fitted.predict(X[~others]))[0])
    return np.array(errors)


@pytest.fixture
def fits(monkeypatch):
    """A list that grows by one with each linear fit."""
    seen = []
    learn = LinearRegressor._learn_problem
    monkeypatch.setattr(LinearRegressor, "_learn_problem", lambda *a: seen.append(1) or learn(*a))
    return seen


@either_container
def test_the_intercept_is_not_penalised(container):
    model = Ridge(2).fit(container(np.array([[10], [11], [12]])), [5, 7, 9])
    assert_allclose([*model.coef_, model.intercept_], [1, -4])


@either_shape
def test_each_target_may_have_its_own_penalty(shape):
    X, y = problem(*shape)
    targets = np.column_stack([y, y**2, -y])
    theirs = linear_model.Ridge(np.array(ALPHAS)).fit(X, targets)
    assert_allclose(Ridge(ALPHAS).fit(X, targets).predict(X + 1), theirs.predict(X + 1))
    with pytest.raises(ValueError, match="alpha has 3 values, but y has 1"):
        Ridge(ALPHAS).fit(X, y)


def test_every_level_has_a_coefficient():
    frame, y = pd.DataFrame({"colour": list("abcabca")}), np.arange(7.0)
    assert_allclose(Ridge().fit(frame, y).coef_, Ridge().fit(pd.get_dummies(frame) * 1, y).coef_)


def test_a_large_sparse_table_is_iterated_where_that_is_quicker():
    X = sparse.random_array((3_000, 1_000), density=0.01, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=3_000)
    model = Ridge().fit(X, y)
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_, Ridge().fit(X.toarray(), y).coef_, atol=1e-6)


@either_shape
@either_container
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_is_that_of_refitting(shape, container, fit_intercept):
    X, y = problem(*shape)
    weights = fractions(len(y)) * (np.arange(len(y)) != 3)
    models = [Ridge(alpha, fit_intercept=fit_intercept) for alpha in ALPHAS]
    squares = np.column_stack([errors_by_refitting(m, X, y, weights) for m in models]) ** 2
    model = RidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True)
    model.fit(container(X), y, weights)
    assert_allclose(model.cv_results_[weights > 0], squares[weights > 0], rtol=1e-7)
    means = np.average(squares, 0, weights)
    assert (model.alpha_, model.best_score_) == pytest.approx((ALPHAS[means.argmin()], -min(means)))
    assert_allclose(model.predict(X + 1), models[means.argmin()].fit(X, y, weights).predict(X + 1))


@pytest.mark.parametrize("encode", [pd.DataFrame.copy, pd.get_dummies])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_is_exact_with_hundreds_of_levels(encode, fit_intercept):
    rng = np.random.default_rng(0)
    X = encode(pd.DataFrame({"plane": pd.Categorical(np.arange(900) % 300), "km": rng.random(900)}))
    X = (X if "plane" in X else X.astype(float)).assign(km=X["km"] * 1e5)
    y, weights = rng.normal(size=900), fractions(900) * (np.arange(900) != 3)
    alphas = [3, 0.1]
    model = RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True).fit(X, y, weights)
    for row, index in (0, 0), (0, 1), (303, 0), (899, 1):
        rest = Ridge(alphas[index], fit_intercept=fit_intercept)
        rest.fit(X, y, weights * (np.arange(900) != row))
        error = y[row] - rest.predict(X)[row]
        assert model.cv_results_[row, index] == pytest.approx(error**2, rel=1e-6)


def test_leave_one_out_is_exact_with_columns_in_any_units():
    X, y = problem(30, 5)
    X *= [1e-9, 1, 1e12, 1, 1e6]
    squares = np.column_stack([errors_by_refitting(Ridge(a), X, y) for a in ALPHAS]) ** 2
    assert_allclose(RidgeCV(ALPHAS, store_cv_results=True).fit(X, y).cv_results_, squares)


@pytest.mark.parametrize(
    "settings",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 3},
    ],
    ids=str,
)
def test_options_choose_as_scikit_learns_do(settings):
    X, y = problem(30, 5)
    targets = np.column_stack([X.sum(axis=1), problem(30, seed=1)[1], y])
    ours = RidgeCV(ALPHAS, **settings).fit(X, targets)
    theirs = linear_model.RidgeCV(ALPHAS, **settings).fit(X, targets)
    for name in {"alpha_", "best_score_", "coef_", "cv_results_"} & vars(theirs).keys():
        assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name, strict=True)


@pytest.mark.parametrize("model", [LinearRegression(), LogLinearRegression(shift=99), Ridge()])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_validation_leaves_out_every_row_from_one_fit(model, weighted, fits):
    X, y = problem(30)
    weights = fractions(30) if weighted else None
    scores = cross_val_score(
        model, X, y, cv=LeaveOneOut(), scoring="neg_mean_squared_error", sample_weight=weights
    )
    assert len(fits) == 1
    assert_allclose(-scores, errors_by_refitting(model, X, y, weights) ** 2)


@pytest.mark.filterwarnings("ignore:.*'colour'")
@pytest.mark.parametrize("model", [LinearRegression(), Ridge()])
@pytest.mark.parametrize("lone", [{"colour": list("abababababac")}, {"x": np.eye(12)[0]}])
def test_a_row_with_a_column_to_itself_is_left_out_exactly(model, lone):
    X, y = problem(12, 2)
    frame = pd.DataFrame({"a": X[:, 0], **lone})
    scores = cross_val_score(model, frame, y, cv=LeaveOneOut(), scoring="neg_mean_absolute_error")
    assert_allclose(-scores, np.abs(errors_by_refitting(model, frame, y)))


@pytest.mark.parametrize(("cv", "n_fits"), [(3, 3), (LeaveOneOut(), 1)])
def test_a_search_over_alpha_fits_once_a_fold(cv, n_fits, fits):
    X, y = problem(30)
    settings = {"cv": cv, "scoring": "neg_mean_squared_error"}
    search = GridSearchCV(Ridge(), {"alpha": ALPHAS}, refit=False, **settings).fit(X, y)
    assert len(fits) == n_fits
    expected = [cross_val_score(Ridge(alpha), X, y, **settings).mean() for alpha in ALPHAS]
    assert_allclose(search.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("spread", [0, 1, 6])
def test_many_columns_of_any_units_are_left_out_exactly(fit_intercept, spread):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 70)) * np.logspace(0, spread, 70), rng.normal(size=120)
    model = RidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True).fit(X, y)
    errors = errors_by_refitting(Ridge(ALPHAS[2], fit_intercept=fit_intercept), X, y)
    assert_allclose(model.cv_results_[:, 2], np.square(errors), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("shape", [(30, 5), (12, 30), (400, 260)])
def test_a_fit_lets_go_of_its_table_at_once(shape):
    X = np.random.default_rng(0).normal(size=shape)
    table = weakref.ref(X)
    gc.disable()
    try:
        RidgeCV().fit(X, X.sum(axis=1))
        del X
        assert table() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Ridge", {}), ("RidgeCV", {}), ("RidgeCV", {"alphas": [0, 1000], "cv": 3})],
)
@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 2)])
def test_results_have_scikit_learns_shapes(name, settings, shape):
    X = np.random.default_rng(0).normal(size=(30, 4))
    y = X @ np.ones((4, *shape[1:])) + 3
    ours = {"Ridge": Ridge, "RidgeCV": RidgeCV}[name](**settings).fit(X, y)
    theirs = getattr(linear_model, name)(**settings).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


def test_leaving_out_refuses_a_penalty_of_0():
    with pytest.raises(ValueError, match="may hold 0 only if cv"):
        RidgeCV([0, 1]).fit([[0], [1], [2]], [0, 1, 3])
