import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

from fastml.inference import correlation, diagnose, logit, ols, vif
from fastml.linear_model import LinearRegression, LogLinearRegression, Ridge

from .support import study

FRAME = study(120)


def assert_matches(found, fit, columns, rows=slice(None)):
    influence = fit.get_influence()
    assert_allclose(found.leverage[rows], influence.hat_matrix_diag)
    assert_allclose(found.studentized[rows], influence.resid_studentized_external)
    assert_allclose(found.cooks_distance[rows], influence.cooks_distance[0])
    assert_allclose(found.durbin_watson, durbin_watson(fit.resid))
    assert_allclose(found.breusch_pagan, het_breuschpagan(fit.resid, sm.add_constant(columns))[:2])


@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ x + z - 1"])
def test_values_are_those_of_statsmodels(formula):
    found, fit = diagnose(ols(formula, FRAME), FRAME), smf.ols(formula, FRAME).fit()
    assert_matches(found, fit, fit.model.exog)
    assert_allclose([found.observed, found.fitted], [FRAME.y, fit.fittedvalues])
    assert_allclose(found.residuals, fit.resid)


def test_precision_weights_whiten_the_rows():
    found = diagnose(ols("y ~ x + g", FRAME, weights="w"), FRAME)
    model = smf.wls("y ~ x + g", FRAME, weights=FRAME.w)
    assert_matches(found, sm.OLS(model.wendog, model.wexog).fit(), model.exog)


def test_counts_repeat_rows():
    X, counts = FRAME[["x", "g"]], FRAME.k.to_numpy() - 1
    found = diagnose(LinearRegression().fit(X, FRAME.y, counts), X, FRAME.y, counts)
    rows = FRAME.index.repeat(counts)
    fit = smf.ols("y ~ x + g", FRAME.loc[rows]).fit()
    assert_matches(found, fit, fit.model.exog, rows)
    assert_array_equal(np.isnan(found.leverage), counts == 0)


def test_units_change_nothing():
    X, y = FRAME[["x", "z"]].to_numpy(), FRAME.y.to_numpy()
    fit = sm.OLS(y, sm.add_constant(X)).fit()
    assert_matches(diagnose(LinearRegression().fit(X * 1e-9, y * 1e9), X * 1e-9, y * 1e9), fit, X)
    found = diagnose(LinearRegression().fit(X + 1e9, y + 1e9), X + 1e9, y + 1e9)
    assert_allclose(found.studentized, fit.get_influence().resid_studentized_external, atol=1e-4)


def test_findings_name_the_frames_own_rows():
    frame = FRAME.copy()
    frame.loc[2, "x"], frame.loc[10, "y"], frame.loc[20, "z"] = np.nan, 30, 15
    found = diagnose(ols("y ~ x + z", frame, missing="drop"), frame)
    assert (found.outliers.tolist(), found.high_leverage.tolist()) == ([10], [20])
    assert np.flatnonzero(np.isnan(found.residuals)).tolist() == [2]
    assert "beyond 3 in row 10" in found.notes[0]
    assert "High leverage" in str(found)


def test_each_broken_assumption_is_found_and_a_sound_fit_passes():
    rng = np.random.default_rng(1)
    x, other, noise = rng.uniform(-1, 1, (3, 400))

    def findings(y, z=other):
        data = {"x": x, "z": z, "y": y}
        return [note.split(":")[0] for note in diagnose(ols("y ~ x + z", data), data).notes]

    assert findings(x + noise) == ["Nothing stands out."]
    assert findings(x + noise * (3 + x)) == ["Uneven variance"]
    assert findings(x + np.repeat(noise[:200], 2)) == ["Correlated errors"]
    assert findings(x + noise, x + other * 0.4) == ["Collinearity"]
    assert findings(x + noise, x + other * 0.1) == ["Severe collinearity"]
    assert findings(0.1 * x + 0.7)[0].startswith("The fit is perfect")


def test_a_row_of_leverage_1_is_named():
    frame = FRAME.assign(g=FRAME.g.mask(FRAME.index == 7, "alone"))
    found = diagnose(ols("y ~ x + g", frame), frame)
    assert found.leverage[7] == pytest.approx(1)
    for values in (found.studentized, found.cooks_distance):
        assert np.flatnonzero(~np.isfinite(values)).tolist() == [7]
    assert any(note.startswith("Leverage 1") and "row 7" in note for note in found.notes)


def test_other_rows_and_other_models_are_refused():
    for frame in (FRAME[1:], study(120, seed=1)):
        with pytest.raises(ValueError, match="rows and weights of the fit"):
            diagnose(ols("y ~ x", FRAME), frame)
    with pytest.raises(ValueError, match="had a deviance of"):
        diagnose(logit("won ~ x", FRAME), FRAME[1:])
    with pytest.raises(ValueError, match="takes 2 classes, but this fit has 3"):
        diagnose(logit("g ~ x", FRAME), FRAME)
    with pytest.raises(TypeError, match="got Ridge"):
        diagnose(Ridge().fit(FRAME[["x"]], FRAME["y"]), FRAME[["x"]], FRAME["y"])


def test_vif_is_generalised_for_a_factor():
    X = FRAME[["x", "z", "g"]].assign(z=FRAME.z + (FRAME.g == "a"))
    matrix = pd.get_dummies(X, drop_first=True, dtype=float).corr().to_numpy()
    of_g = np.linalg.det(matrix[:2, :2]) * np.linalg.det(matrix[2:, 2:]) / np.linalg.det(matrix)
    expected = dict(zip(X, [*np.linalg.inv(matrix).diagonal()[:2], of_g], strict=True))
    assert vif(X) == pytest.approx(expected)
    assert vif(pl.from_pandas(X.assign(x=X.x * 1e-9 + 1e-3))) == pytest.approx(expected)
    assert diagnose(ols("y ~ x + z + g", X.assign(y=FRAME.y)), X, FRAME.y).vif == pytest.approx(
        expected
    )


def test_only_aliased_and_constant_columns_have_an_infinite_vif():
    X = FRAME[["x", "z", "w"]]
    found = vif(X.assign(total=X.x + X.z, same=0.1))
    assert found.pop("w") == pytest.approx(vif(X)["w"])
    assert found == dict.fromkeys(["x", "z", "total", "same"], np.inf)


def test_correlation():
    X = FRAME[["x", "g", "z"]].assign(same=0.1)
    table = correlation(X)
    expected = pd.get_dummies(X, dtype=float).corr().loc[table.names, table.names]
    assert_allclose(table, expected, atol=1e-12)
    assert table["z", "g_a"] == pytest.approx(expected.z.g_a)
    assert "&lt;b&gt;" in correlation(X.rename(columns={"x": "<b>"}))._repr_html_()


def test_weights_repeat_the_rows_of_a_sparse_table():
    X, counts = FRAME[["x", "z", "w"]].to_numpy().clip(1.5) - 1.5, FRAME.k.to_numpy() - 1
    repeated = X.repeat(counts, axis=0)
    assert_allclose(correlation(sparse.csr_array(X), sample_weight=counts), np.corrcoef(repeated.T))
    assert vif(sparse.csr_array(X), sample_weight=counts) == pytest.approx(vif(repeated))


@pytest.mark.parametrize("terms", ["x + z + g", "x + z - 1", "1"])
def test_a_logistic_fit_has_the_influence_of_statsmodels(terms):
    frame, formula = FRAME.assign(won=FRAME["won"].factorize(sort=True)[0]), f"won ~ {terms}"
    ours = diagnose(logit(formula, frame), frame)
    fit = smf.glm(formula, frame, family=sm.families.Binomial()).fit(tol=1e-12)
    theirs = fit.get_influence()
    assert_allclose(ours.fitted, fit.fittedvalues, rtol=1e-6)
    assert_allclose(ours.residuals, fit.resid_response, rtol=1e-6)
    assert_allclose(ours.leverage, theirs.hat_matrix_diag, rtol=1e-5)
    assert_allclose(ours.cooks_distance, theirs.cooks_distance[0], rtol=1e-5)
    lost = fit.resid_deviance**2 + theirs.hat_matrix_diag * theirs.resid_studentized**2
    assert_allclose(ours.studentized, np.sign(ours.residuals) * np.sqrt(lost), rtol=1e-5)
    assert "Durbin" not in str(ours)


def test_a_logistic_fits_counts_repeat_rows_and_its_vif_is_that_of_its_covariance():
    counts = np.arange(len(FRAME)) % 3
    model = logit("won ~ x + z").fit(FRAME, None, counts)
    repeated = FRAME.iloc[np.arange(len(FRAME)).repeat(counts)]
    found, expected = diagnose(model, FRAME, None, counts), diagnose(model, repeated)
    assert_allclose(found.cooks_distance.repeat(counts), expected.cooks_distance)
    assert np.isnan(found.studentized[counts == 0]).all()
    (a, b), (_, c) = model.summary().covariance[1:, 1:]
    assert_allclose(found.vif["x"], 1 / (1 - b * b / a / c), rtol=1e-6)


def test_a_log_linear_fit_is_checked_on_its_logarithms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    y = np.exp(X[:, 0] + rng.normal(size=50))
    expected = diagnose(LinearRegression().fit(X, np.log(y + 1)), X, np.log(y + 1))
    found = diagnose(LogLinearRegression(shift=1).fit(X, y), X, y)
    assert_allclose(found.studentized, expected.studentized)
