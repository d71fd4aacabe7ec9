import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from fastml.linear_model import LinearRegression
from tests.linear_model.rows import counts, fractions, problem

FIELDS = {
    "coef": "params",
    "std_err": "bse",
    "statistic": "tvalues",
    "p_value": "pvalues",
    "rss": "ssr",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "f_statistic": "fvalue",
    "f_p_value": "f_pvalue",
    "log_likelihood": "llf",
    "aic": "aic",
    "bic": "bic",
    "df_resid": "df_resid",
    "df_model": "df_model",
}
ROBUST = ["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]


def assert_same(table, theirs):
    for ours, name in FIELDS.items():
        assert_allclose(getattr(table, ours), getattr(theirs, name), rtol=1e-8, err_msg=ours)
    assert_allclose(table.conf_int(0.9), theirs.conf_int(0.1), rtol=1e-8)


def options(cov_type, n_rows):
    groups = np.random.default_rng(2).integers(0, 12, n_rows)
    return {"cluster": {"groups": groups}, "HAC": {"maxlags": 5}}.get(cov_type, {})


def reference(X, y, weights, cov_type, fit_intercept=True, **settings):
    model = sm.WLS(y, sm.add_constant(X) if fit_intercept else X, 1 if weights is None else weights)
    return model.fit(cov_type=cov_type, cov_kwds=settings, use_t=True)


@pytest.mark.parametrize("cov_type", ["nonrobust", *ROBUST])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_precision_weights_give_statsmodels_summary(cov_type, fit_intercept, weighted):
    X, y = problem()
    weights, settings = fractions(len(y)) if weighted else None, options(cov_type, len(y))
    model = LinearRegression(fit_intercept=fit_intercept)._fit_precision(X, y, weights)
    table = model.summary(X, y, weights, cov_type=cov_type, **settings)
    assert_same(table, reference(X, y, weights, cov_type, fit_intercept, **settings))


@pytest.mark.parametrize("cov_type", ["nonrobust", *ROBUST])
@pytest.mark.parametrize("n_rows", [120, 60_000])
def test_whole_weights_give_the_summary_of_repeated_rows(cov_type, n_rows):
    X, y = problem(n_rows)
    weights, settings = counts(n_rows), options(cov_type, n_rows)
    model = LinearRegression().fit(X, y, weights)
    table = model.summary(X, y, weights, cov_type=cov_type, **settings)
    rows = np.arange(n_rows).repeat(weights)
    settings = {name: v[rows] if name == "groups" else v for name, v in settings.items()}
    assert_same(table, reference(X[rows], y[rows], None, cov_type, **settings))


def test_a_row_of_weight_zero_is_no_degree_of_freedom():
    X, y = np.arange(1, 7)[:, None], [2, 4, 5, 4, 5, 50]
    table = LinearRegression().fit(X, y, [1, 1, 1, 1, 1, 0]).summary()
    assert table.df_resid == 3
    assert table.std_err[1] == pytest.approx(0.282843, abs=1e-6)


def test_fractional_weights_get_robust_errors_but_no_classical_ones():
    X, y = problem()
    model = LinearRegression().fit(X, y, weights := fractions(len(y)))
    table = model.summary()
    assert np.isnan([*table.std_err, table.f_p_value, table.aic]).all()
    assert "ols(..., weights=)" in table.notes[0]
    assert "HC3" in table.notes[0]
    robust = model.summary(X, y, weights, cov_type="HC3")
    assert_allclose(robust.std_err, reference(X, y, weights, "HC3").bse)
    with pytest.raises(ValueError, match="not whole numbers"):
        model.predict_interval(X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_intervals_are_statsmodels(container, fit_intercept):
    (X, y), new = problem(120, 20), problem(30, 20, seed=1)[0]
    model = LinearRegression(fit_intercept=fit_intercept)._fit_precision(X, y, fractions(120))
    theirs = reference(X, y, fractions(120), "nonrobust", fit_intercept).get_prediction(
        sm.add_constant(new) if fit_intercept else new, weights=fractions(30)
    )
    for kind in ("confidence", "prediction"):
        found = model.predict_interval(container(new), kind, 0.8, precision=fractions(30))
        assert_allclose(found, theirs.conf_int(obs=kind == "prediction", alpha=0.2).T)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_errors_survive_a_shift_and_an_aliased_column(cov_type):
    X, y = problem()
    X = X.round(0)
    expected = LinearRegression().fit(X, y).summary(X, y, cov_type=cov_type)
    X = np.insert(X, 1, X[:, 0], axis=1) + 1e9
    table = LinearRegression().fit(X, y).summary(X, y, cov_type=cov_type)
    assert_allclose(table.std_err[1:], np.insert(expected.std_err[1:], 1, np.nan), rtol=1e-9)
    assert_allclose(table.f_statistic, expected.f_statistic, rtol=1e-9)


def test_a_row_of_leverage_one_is_explained():
    X, y = problem()
    X[:, 3] = np.arange(len(y)) == 7
    table = LinearRegression().fit(X, y).summary(X, y, cov_type="HC3")
    assert np.isnan(table.std_err).all()
    assert "leverage 1" in table.notes[0]


def test_a_saturated_fit_has_no_tests():
    assert "as many coefficients as rows" in str(
        LinearRegression().fit([[0], [1]], [1, 3]).summary()
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, X, y: m.summary(cov_type="HC3"), "training rows again"),
        (lambda m, X, y: m.summary(X, y[::-1], cov_type="HC3"), "these differ"),
        (lambda m, X, y: m.summary(X, y, counts(120), cov_type="HC3"), "was fitted on"),
        (lambda m, X, y: m.summary(X, y, cov_type="hc3"), "cov_type must be"),
        (lambda m, X, y: m.summary(X, y, cov_type="cluster"), "needs groups"),
        (lambda m, X, y: m.summary(X, y, groups=y), "no other cov_type"),
        (lambda m, X, y: m.summary(X, y, cov_type="cluster", groups=0 * y), "2 clusters"),
        (lambda m, X, y: m.summary(X, y, cov_type="HAC", maxlags=120), "maxlags"),
        (lambda m, X, y: m.predict_interval(X, "mean"), "kind must be"),
        (lambda m, X, y: m.predict_interval(X, precision=0), "precision must be"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    X, y = problem()
    with pytest.raises(ValueError, match=cause):
        call(LinearRegression().fit(X, y), X, y)


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"])
@pytest.mark.parametrize("unit", [None, 1, 0.3])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_levels_give_the_robust_errors_of_their_indicators(cov_type, unit, intercept):
    rng, rows = np.random.default_rng(0), np.arange(700)
    frame = pd.DataFrame({"x": rng.normal(5, size=700), "town": pd.Categorical(rows % 50)})
    dense = pd.get_dummies(frame, drop_first=intercept).to_numpy(float)
    y, weights = rng.normal(size=700) * frame["x"], unit and rows % 3 * unit
    options = {"cov_type": cov_type, "groups": rows % 61 if cov_type == "cluster" else None}
    found, expected = (
        LinearRegression(fit_intercept=intercept)
        .fit(X, y, weights)
        .summary(X, y, weights, **options)
        for X in (frame, dense)
    )
    assert_allclose(found.covariance, expected.covariance, atol=1e-10)
    assert_allclose(found.f_statistic, expected.f_statistic, rtol=1e-6)
