import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import anova_lm

from fastml.inference import anova, logit, ols
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge

from .support import study

FRAME = study()


def deviance(formula):
    return -2 * smf.logit(formula, FRAME).fit(disp=0).llf


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("smaller", ["y ~ 1", "y ~ x - 1", "y ~ I(x + z) + g"])
def test_nested_f_test(smaller, weights):
    formulas = smaller, "y ~ x * g + z"
    small, large = (smf.wls(f, FRAME, weights=FRAME.get(weights, 1.0)).fit() for f in formulas)
    models = [ols(formula, FRAME, weights=weights) for formula in formulas]
    for table in (anova(*models), anova(*models[::-1])):
        assert_allclose([table.statistic, table.p_value, table.df], large.compare_f_test(small))


@pytest.mark.parametrize("typ", [1, 2, 3])
@pytest.mark.parametrize("formula", ["y ~ g + h + x + z", "y ~ g + h + g:h + x + z + g:x + x:z"])
def test_each_terms_f_test(formula, typ):
    table = anova(ols(formula, FRAME), typ=typ)
    expected = anova_lm(smf.ols(formula, FRAME).fit(), typ=typ).loc[table.terms]
    if typ == 1:  # statsmodels puts the terms of factors first
        sizes = range(len(table.terms) + 1)
        fits = [smf.ols("+".join(["y ~ 1", *table.terms[:k]]), FRAME).fit() for k in sizes]
        expected = anova_lm(*fits)[1:].rename(columns={"ss_diff": "sum_sq", "df_diff": "df"})
        expected["F"] = expected.sum_sq / expected.df / fits[-1].scale
        expected["PR(>F)"] = stats.f.sf(expected.F, expected.df, fits[-1].df_resid)
    found = [table.df, table.sum_sq, table.statistic, table.p_value]
    assert_allclose(found, expected[["df", "sum_sq", "F", "PR(>F)"]].T, rtol=1e-7)


def test_plain_models_are_tested_by_column():
    full, part = (LinearRegression().fit(FRAME[names], FRAME.y) for names in (["x", "g"], ["x"]))
    table = anova(full)
    assert table.terms == ["x", "g"]
    assert table.statistic[0] == pytest.approx(full.summary().statistic[1] ** 2)
    assert table.p_value[1] == pytest.approx(anova(part, full).p_value)
    assert "Residual" in str(table)


@pytest.mark.filterwarnings("ignore:.*aliased")
def test_an_aliased_term_has_nothing_to_test():
    table = anova(ols("y ~ x + I(2 * x) + z", FRAME))
    assert table.df.tolist() == [0, 0, 1]
    assert_allclose(table.p_value, [np.nan, np.nan, anova(ols("y ~ x + z", FRAME)).p_value[1]])


def test_likelihood_ratio_of_nested_models():
    table = anova(logit("won ~ x", FRAME), logit("won ~ x * g", FRAME))
    drop = deviance("won ~ x") - deviance("won ~ x * g")
    assert_allclose([table.statistic, table.df, table.p_value], [drop, 4, stats.chi2.sf(drop, 4)])


def test_each_terms_likelihood_ratio_needs_the_rows_and_wald_does_not():
    model = logit("won ~ g * x", FRAME)
    both = deviance("won ~ g + x")
    expected = [
        deviance("won ~ x") - both,
        deviance("won ~ g") - both,
        both - deviance("won ~ g * x"),
    ]
    assert_allclose(anova(model, X=FRAME).statistic, expected, rtol=1e-6)
    first = anova(model, X=FRAME, typ=1).statistic[0]
    assert first == pytest.approx(deviance("won ~ 1") - deviance("won ~ g"))
    wald = smf.logit("won ~ g * x", FRAME).fit(disp=0).wald_test_terms(scalar=True).table[1:]
    table = anova(model, typ=3)
    assert_allclose([table.statistic, table.p_value], wald[["statistic", "pvalue"]].T, rtol=1e-6)


def test_several_classes_test_a_term_in_all_their_equations():
    X = FRAME[["x", "h"]]
    model = LogisticRegression(C=np.inf).fit(X, FRAME.k)
    full, part = (smf.mnlogit(f, FRAME).fit(disp=0) for f in ("k ~ h + x", "k ~ h"))
    table = anova(model, X=X, y=FRAME.k)
    assert table.df.tolist() == [2, 2]
    assert table.statistic[0] == pytest.approx(2 * (full.llf - part.llf), rel=1e-5)
    slopes, covariance = full.params.loc["x"].to_numpy(), np.asarray(full.cov_params())[2::3, 2::3]
    wald = slopes @ np.linalg.solve(covariance, slopes)
    assert anova(model).statistic[0] == pytest.approx(wald, rel=1e-5)


@pytest.mark.parametrize(("fit", "y"), [(ols, "y"), (logit, "won")])
def test_models_of_different_rows_are_refused(fit, y):
    gappy = FRAME.assign(z=FRAME.z.mask(FRAME.index == 3))
    with pytest.raises(ValueError, match=r"same rows.*300.*299"):
        anova(fit(f"{y} ~ x", gappy, missing="drop"), fit(f"{y} ~ x + z", gappy, missing="drop"))
    one, other = FRAME.index[FRAME.won == 1][:2]
    with pytest.raises(ValueError, match="same rows"):
        anova(fit(f"{y} ~ x", FRAME.drop(one)), fit(f"{y} ~ x + z", FRAME.drop(other)))
    shuffled = fit(f"{y} ~ x + z", FRAME.sample(frac=1, random_state=0))
    assert anova(fit(f"{y} ~ x", FRAME), shuffled).df == 1


def test_other_pairs_that_cannot_be_compared():
    plain = ols("y ~ x", FRAME)
    for other, cause in [
        (ols("log(y) ~ x + z", FRAME), "same rows"),
        (ols("y ~ x + z", FRAME, weights="w"), "same rows"),
        (ols("y ~ z", FRAME), "not nested"),
        (ols("y ~ w + k", FRAME), "not nested"),
        (logit("won ~ x + z", FRAME), "one kind"),
        (Ridge().fit(FRAME[["x"]], FRAME.y), "got Ridge"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            anova(plain, other)
    with pytest.warns(UserWarning, match="nested.*'w'"):
        anova(ols("y ~ w", FRAME), ols("y ~ x + z", FRAME))


def test_fits_without_valid_tests_are_refused():
    X = FRAME[["x", "z"]]
    with pytest.raises(ValueError, match="not whole numbers"):
        anova(LinearRegression().fit(X, FRAME.y, FRAME.w))
    with pytest.raises(ValueError, match="penal"):
        anova(LogisticRegression().fit(X, FRAME.won))
    with pytest.raises(ValueError, match="same rows"):
        anova(logit("won ~ x", FRAME), X=study(seed=1))
