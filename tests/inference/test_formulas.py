import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.model_selection
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml.inference import logit, ols
from fastml.model_selection import GridSearchCV, KFold, cross_val_score

from .support import study

FRAME, NEW = study(), study(40, seed=1).query("1.2 < x < 4.8")
# Formulas whose columns are statsmodels' own, name for name.
SAME_COLUMNS = [
    "y ~ 1",
    "y ~ x + z",
    "y ~ x - 1",
    "y ~ 0 + g + h + x",
    "y ~ 0 + g:h",
    "y ~ g * h * x",
    "y ~ g * h * C(k)",
    "y ~ g / x + g:h",
    "y ~ (x + z + g)**2 - x:z",
    "y ~ g:x",
    "y ~ flag * z + I(x > 3)",
    "y ~ C(k) + k:x",
    "y ~ C(g, Treatment('b')) * h",
    "y ~ C(g, Sum) * C(h, Sum) + C(g, Sum):x + x",
    "y ~ C(g, Helmert) * C(h, Diff) + C(k, Poly) * x",
    "y ~ C(g, levels=['c', 'a', 'b']) * x + C(h, Diff, levels=['q', 'p'])",
    "np.log(y) ~ np.sqrt(x) + I(x ** 2) + I(z / x - 1) + np.maximum(z, 1)",
    "y ~ center(x) + I(center(x) ** 2) + standardize(z)",
    "y ~ np.where(g == 'a', x, 0) + I((x > 2) & (h != 'p'))",
]
SAME_FITS = {
    "y ~ g:h": "y ~ g * h",
    "y ~ x:g:h + z": "y ~ x:g:h + z",
    "y ~ poly(x, 3) * g": "y ~ (x + I(x**2) + I(x**3)) * g",
    "y ~ poly(log(x), degree=2, raw=True) + scale(z)": "y ~ np.log(x) + I(np.log(x)**2) + z",
    "y ~ bs(x, df=6)": "y ~ bs(x, df=6)",
    "y ~ bs(x, knots=[2, 3], degree=1):h + h": "y ~ bs(x, knots=[2, 3], degree=1):h + h",
    "y ~ cr(x, df=5) - 1": "y ~ cr(x, df=5) - 1",
    "y ~ cr(x, knots=[2, 3]) - 1": "y ~ cr(x, knots=[2, 3], constraints='center')",
    "y ~ . - won - w": "y ~ x + z + g + h + k + flag",
    "y ~ {(x > 2) + (x > 3) + 0.5}": "y ~ I(1.0 * (x > 2) + 1.0 * (x > 3))",
}


def assert_same_table(ours, theirs):
    assert sorted(ours.terms) == sorted(theirs.params.index)
    assert_allclose(ours.coef, theirs.params[ours.terms], rtol=1e-7, atol=1e-9)
    assert_allclose(ours.std_err, theirs.bse[ours.terms], rtol=1e-6)


@pytest.mark.parametrize("formula", SAME_COLUMNS)
def test_coefficients_and_predictions_are_those_of_statsmodels(formula):
    ours, theirs = ols(formula, FRAME), smf.ols(formula, FRAME).fit()
    assert_same_table(ours.summary(), theirs)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW))
    assert_allclose(ours.predict(NEW[:1]), theirs.predict(NEW[:1]))


@pytest.mark.parametrize("formula", SAME_FITS)
def test_other_spellings_give_the_same_fit(formula):
    ours, theirs = ols(formula, FRAME), smf.ols(SAME_FITS[formula], FRAME).fit()
    assert len(ours.summary().terms) == len(theirs.params)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW))


def test_poly_and_scale_are_formulaics():
    from formulaic import model_matrix

    formula = "y ~ poly(x, 3) + scale(z)"
    y, X = model_matrix(formula, FRAME)
    table = ols(formula, FRAME).summary()
    assert table.terms == list(X.columns)
    assert_allclose(table.coef, np.linalg.lstsq(X, y)[0].ravel())


def test_a_polynomial_survives_a_large_shift():
    shifted = ols("y ~ poly(x, 3)", FRAME.assign(x=FRAME.x + 1e9))
    assert_allclose(shifted.coef_, ols("y ~ poly(x, 3)", FRAME).coef_, atol=1e-3)


@pytest.mark.parametrize("formula", ["won ~ 1", "won ~ g * x + z", "won ~ 0 + g + h + np.log(x)"])
def test_logit_is_that_of_statsmodels(formula):
    ours, theirs = logit(formula, FRAME), smf.logit(formula, FRAME).fit(disp=0)
    assert_same_table(ours.summary(), theirs)
    assert_allclose(ours.predict_proba(NEW)[:, 1], theirs.predict(NEW), rtol=1e-7)
    assert_array_equal(ours.predict(NEW), ours.decision_function(NEW) > 0)


def test_labels_keep_their_values_and_terms_their_names_with_several_classes():
    model = logit("g ~ x + h", FRAME)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert set(model.predict(NEW)) <= set("abc")
    assert sum("h[T.q]" in term and "h_h" not in term for term in model.summary().terms) == 2
    assert logit("I(g == 'a') ~ x", FRAME).classes_.tolist() == [False, True]


def test_firths_fit_is_finite_under_separation():
    data = {"x": [0, 0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 1, 1, 1, 1]}
    assert_allclose(logit("y ~ x", data, firth=True).summary().coef, [0, 1.945910], atol=1e-5)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda f: f.to_dict("list")])
def test_any_frame_fits_and_predicts(convert):
    formula = "log(y) ~ g * x + flag + C(k) + I(h == 'p')"
    expected = ols(formula, FRAME).predict(NEW)
    model = ols(formula, convert(FRAME))
    assert_allclose(model.predict(convert(NEW[NEW.columns[::-1]].drop(columns="y"))), expected)


def test_odd_names_dates_and_unused_columns():
    frame = FRAME.rename(columns={"x": "floor area", "z": "Sepal.Length", "y": "class"})
    frame["day"] = np.datetime64("2020-01-01") + FRAME.k.to_numpy().astype("m8[D]")
    frame["unused"] = [[]] * len(frame)
    model = ols("`class` ~ log(`floor area`) + exp(Sepal.Length) + Q('floor area') + day", frame)
    assert_allclose(model.coef_, ols("y ~ log(x) + exp(z) + x + k", FRAME).coef_)


def test_factors_reach_the_model_as_codes():
    model = ols("y ~ g * C(k)", FRAME)
    assert (model.model_.n_features_in_, len(model.coef_)) == (3, 8)


def test_a_combination_that_never_occurs_gets_no_coefficient():
    frame = FRAME.query("not (g == 'c' and h == 'q')")
    model = ols("y ~ g * h", frame)
    assert model.summary().terms[-2:] == ["h[T.q]", "g[T.b]:h[T.q]"]
    assert_allclose(model.predict(frame), frame.groupby(["g", "h"]).y.transform("mean"))


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ C(g, Treatment('c')) * x", "y ~ C(g, Sum)"])
def test_an_unseen_level_is_the_average_of_the_seen(formula):
    model = ols(formula, FRAME)
    with pytest.warns(UserWarning, match="not seen in fit.*'new'") as caught:
        found = model.predict({"g": ["new"], "x": [2.0]})
    assert len(caught) == 1
    assert_allclose(found, model.predict(FRAME.assign(x=2.0)).mean())


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
def test_gaps_are_refused_or_dropped_on_request_and_counted(convert):
    frame = FRAME.astype({"k": "Int64"})
    for row, name in enumerate(["x", "g", "k", "y", "z"], start=5):
        frame.loc[row, name] = None
    formula = "y ~ poly(x, 2) + g + k"
    with pytest.raises(ValueError, match=r"'y' has missing.*row 8.*missing='drop'"):
        ols(formula, convert(frame))
    with pytest.raises(ValueError, match=r"'x' has missing.*row 5"):
        ols(formula, FRAME).predict(convert(frame))
    model, complete = ols(formula, convert(frame), missing="drop"), FRAME.drop([5, 6, 7, 8])
    assert_allclose(model.coef_, ols(formula, complete).coef_)
    assert "left out for missing values: 4" in str(model.summary())
    assert model.score(convert(frame)) == pytest.approx(model.summary().r2)
    for values in (model.predict(convert(frame)), *model.predict_interval(convert(frame))):
        assert len(values) == len(frame)
        assert np.flatnonzero(np.isnan(values)).tolist() == [5, 6, 7]
    assert_array_equal(model.predict(convert(frame[5:7])), [np.nan, np.nan])
    labels = logit("h ~ x", convert(frame), missing="drop").predict(convert(frame[4:6]))
    assert labels.tolist() in (["p", None], ["q", None])


@pytest.mark.parametrize("weights", ["w", FRAME.w, FRAME.w.tolist()])
def test_precision_weights_are_those_of_wls(weights):
    ours = ols("y ~ x + g", FRAME, weights=weights)
    theirs = smf.wls("y ~ x + g", FRAME, weights=FRAME.w)
    table, fit = ours.summary(), theirs.fit()
    assert_same_table(table, fit)
    assert_allclose([table.r2, table.aic, table.f_statistic], [fit.rsquared, fit.aic, fit.fvalue])
    assert_same_table(ours.summary(FRAME, cov_type="HC1"), theirs.fit(cov_type="HC1"))
    limits = fit.get_prediction(NEW, weights=NEW.w).conf_int(obs=True)
    assert_allclose(np.transpose(ours.predict_interval(NEW, precision=NEW.w)), limits)
    assert ours.score(NEW) < 1


def test_a_dot_leaves_out_the_weights():
    assert ols("y ~ .", FRAME[["y", "x", "w"]], weights="w").summary().terms == ["Intercept", "x"]


def test_sample_weights_repeat_rows_and_zero_takes_a_level_away():
    counts = np.where(FRAME.g == "a", 0, FRAME.k)
    ours = ols("y ~ x * g").fit(FRAME, sample_weight=counts).summary()
    assert_same_table(ours, smf.ols("y ~ x * g", FRAME.loc[FRAME.index.repeat(counts)]).fit())


def test_clusters_follow_the_rows_that_were_kept():
    frame = FRAME.assign(x=FRAME.x.mask(FRAME.index % 9 == 0), firm=FRAME.index % 20)
    model, kept = ols("y ~ x + g", frame, missing="drop"), frame.dropna()
    theirs = smf.ols("y ~ x + g", kept).fit(cov_type="cluster", cov_kwds={"groups": kept.firm})
    for groups in ("firm", frame.firm):
        assert_same_table(model.summary(frame, frame.y, cov_type="cluster", groups=groups), theirs)


@pytest.mark.parametrize(
    "validate", [cross_val_score, sklearn.model_selection.cross_val_score], ids=["ours", "theirs"]
)
@pytest.mark.parametrize(
    ("X", "y"), [(FRAME, None), (FRAME, FRAME.y), (FRAME.drop(columns="y"), FRAME.y)]
)
def test_cross_validation_learns_the_formula_in_each_fold(validate, X, y):
    expected = []
    for train, test in KFold(3).split(FRAME):
        errors = FRAME.y[test] - smf.ols("y ~ x * g", FRAME.loc[train]).fit().predict(
            FRAME.loc[test]
        )
        expected.append(1 - np.mean(errors**2) / FRAME.y[test].var(ddof=0))
    assert_allclose(validate(ols("y ~ center(x) * g", FRAME), X, y, cv=KFold(3)), expected)


def test_a_search_chooses_among_formulas():
    grid = {"formula": ["won ~ w", "won ~ x + z + g"]}
    search = GridSearchCV(logit("won ~ 1"), grid, scoring="roc_auc")
    assert search.fit(pl.from_pandas(FRAME), FRAME.won).best_params_["formula"] == "won ~ x + z + g"


def test_a_y_that_is_not_the_left_side_is_refused():
    with pytest.raises(ValueError, match=r"y differs from log\(y\)"):
        ols("log(y) ~ x").fit(FRAME, FRAME.y)
    with pytest.raises(ValueError, match="names 'y', which is no column"):
        ols("log(y) ~ x").fit(FRAME[["x"]], FRAME.y)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + x**2", r"Write I\(x\*\*2\)"),
        ("y ~ x^2", r"Write I\(x\*\*2\)"),
        ("y ~ g:log(x)**0.5", r"Write I\(log\(x\)\*\*0.5\)"),
        ("y ~ x*x", r"Write I\(x\*\*2\)"),
        ("y ~ (x:z)^2", "crosses terms"),
        ("y ~ I(x^2)", r"Write x \*\* 2"),
        ("y - z ~ x", r"inside I\(\)"),
        ("y ~ x + y", "y is on both sides"),
        ("y ~ 2*x", "2 reads no column"),
        ("x + z", "response ~ terms"),
        ("", "response ~ terms"),
        ("y ~ 0", "neither terms nor an intercept"),
        ("y ~ x +", "Cannot read the formula"),
        ("y ~ x | z", "Cannot read the formula"),
        ("y ~ I(x +)", "Cannot read the formula"),
        ("y ~ height", "'height', which is no column"),
        ("height ~ x", "column called 'height'"),
        ("y ~ log(height)", "'height', which is no column"),
        ("g ~ x", "g must hold numbers"),
        ("y ~ log(g)", r"log\(g\): it needs numbers"),
        ("y ~ log(x - 2)", r"log\(x - 2\): it is infinite or undefined"),
        ("y ~ I(log(x - 2) > 0)", "infinite or undefined"),
        ("y ~ I(g == 1)", "compares text with numbers"),
        ("y ~ log(x, z)", "takes 1 argument"),
        ("y ~ poly(k, 3)", "needs more than 3 distinct values"),
        ("y ~ bs(x, knots=[9])", "must lie between"),
        ("y ~ C(g, Treatment('d'))", "no level 'd'"),
        ("y ~ C(g, Wavelet)", "unknown coding"),
        ("y ~ I(x - np.mean(x))", "one value a row"),
        ("y ~ I(x - x.mean())", "no function in sight"),
        ("y ~ I(x[::-1])", "cannot compute"),
        ("y ~ I(x + len(open('notes')))", "no function in sight"),
    ],
)
def test_a_mistake_is_named(formula, cause):
    with pytest.raises(ValueError, match=cause):
        ols(formula, FRAME)


def test_bad_tables_and_weights_are_named():
    with pytest.raises(TypeError, match="named columns"):
        ols("y ~ x", np.ones((3, 2)))
    with pytest.raises(ValueError, match="the frame has 2"):
        ols("y ~ x", pd.concat([FRAME, FRAME.x], axis=1))
    with pytest.raises(ValueError, match=r"C\(x\) means categories"):
        ols("y ~ x", FRAME.assign(x=["n/a", *map(str, FRAME.x[1:])]))
    with pytest.raises(ValueError, match="must not be negative"):
        ols("y ~ x", FRAME, weights=-FRAME.w)
    with pytest.raises(ValueError, match="name a column"):
        ols("y ~ x", FRAME, weights=FRAME.w).fit(NEW)
    with pytest.raises(ValueError, match="No row"):
        ols("y ~ x", FRAME.assign(x=np.nan), missing="drop")


def hinge(values, at):
    values -= at
    return values.clip(0)


def test_the_callers_functions_and_constants_work_in_memory_but_only_constants_are_saved(tmp_path):
    knee, before = 3, FRAME.copy()
    model, known = ols("y ~ hinge(x, at=knee)", FRAME), ols("y ~ maximum(x - knee, 0)", FRAME)
    pd.testing.assert_frame_equal(FRAME, before)
    assert_allclose(fastml.clone(model).fit(FRAME).predict(NEW), known.predict(NEW))
    with pytest.raises((TypeError, ValueError), match="hinge"):
        fastml.save(model, tmp_path / "model")
    fastml.save(known, tmp_path / "model")
    assert fastml.load(tmp_path / "model").context == {"knee": knee}


@pytest.mark.parametrize("formula", [*SAME_COLUMNS, *SAME_FITS, "g ~ x * h"])
def test_a_saved_model_predicts_the_same(formula, tmp_path):
    model = (logit if formula[0] == "g" else ols)(formula, FRAME)
    fastml.save(model, tmp_path / "model")
    for twin in (fastml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(NEW), model.predict(NEW))
        assert str(twin.summary()) == str(model.summary())


def test_a_loaded_model_needs_no_formulaic(tmp_path, run_python):
    fastml.save(ols("y ~ log(x) * g", FRAME), tmp_path / "model")
    code = (
        "import fastml, sys; fastml.load('model').predict({'x': [2], 'g': ['a']});"
        "print('formulaic' in sys.modules)"
    )
    assert run_python(code, cwd=tmp_path).stdout == "False\n"


@pytest.mark.parametrize(
    "change", [{"function": "load"}, {"arguments": []}, {"keywords": {"out": 1}}]
)
def test_a_file_with_an_unknown_call_is_refused(change, tmp_path):
    model = ols("y ~ log(x)", FRAME)
    vars(model.coding_.formula.factors[0].expression).update(change)
    fastml.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        fastml.load(tmp_path / "model")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_class_or_cluster_of_dropped_rows_is_gone(convert):
    frame = FRAME.assign(x=FRAME.x.where(FRAME.g != "a"))
    complete = frame.dropna()
    model = logit("g ~ x", convert(frame), missing="drop")
    assert model.classes_.tolist() == ["b", "c"]
    assert_allclose(model.coef_, logit("g ~ x", complete).coef_)
    assert model.score(convert(frame), frame.g) == model.score(complete)
    found, expected = (
        ols("y ~ x", rows, missing="drop").summary(rows, cov_type="cluster", groups="g")
        for rows in (convert(frame), complete)
    )
    assert_allclose(found.p_value, expected.p_value)


def test_notes_and_warnings_name_terms_as_the_table_does():
    frame = FRAME.assign(twin=FRAME.h, won=FRAME.won | (FRAME.g == "c"))
    assert "0: 'twin[T.q]'." in ols("y ~ h + twin", frame).summary().notes[0]
    with pytest.warns(UserWarning, match=r"Separation by 'g\[T.c\]':"):
        logit("won ~ g", frame)


@pytest.mark.parametrize("terms", ["0 + g + x", "0 + one + g + x"])
def test_columns_that_add_up_to_a_constant_count_as_an_intercept(terms):
    frame = FRAME.assign(one=1.0)
    table, theirs = ols(f"y ~ {terms}", frame).summary(), smf.ols("y ~ g + x", frame).fit()
    assert_allclose(
        [table.r2, table.adj_r2, table.f_statistic, table.f_p_value, table.df_model],
        [theirs.rsquared, theirs.rsquared_adj, theirs.fvalue, theirs.f_pvalue, theirs.df_model],
    )
    robust = ols(f"y ~ {terms}", frame).summary(frame, cov_type="HC3")
    assert_allclose(robust.f_statistic, theirs.get_robustcov_results("HC3").fvalue)
    table, theirs = logit(f"won ~ {terms}", frame).summary(), smf.logit("won ~ g + x", frame).fit()
    assert_allclose(
        [table.pseudo_r2, table.lr_p_value, table.df_model, table.aic],
        [theirs.prsquared, theirs.llr_pvalue, theirs.df_model, theirs.aic],
        rtol=1e-6,
    )


def test_statsmodels_habit_of_calling_fit_is_explained():
    with pytest.raises(TypeError, match="fitted already"):
        ols("y ~ x", FRAME).fit()


def test_centred_natural_splines_are_those_of_statsmodels_and_go_on_straight(tmp_path):
    formula, far = "y ~ cr(x, df=4, constraints='center')", pd.DataFrame({"x": [-3, 2.5, 9, 20]})
    ours, theirs = ols(formula, FRAME), smf.ols(formula, FRAME).fit()
    assert_allclose(ours.summary().coef, theirs.params)
    fastml.save(ours, tmp_path / "model")
    assert_allclose(fastml.load(tmp_path / "model").predict(far), theirs.predict(far))


def test_given_levels_may_be_absent_but_must_cover_the_column():
    order = ["d", "c", "b", "a"]  # noqa: F841, the formula reads it
    names = ols("y ~ C(g, levels=order)", FRAME).get_feature_names_out()
    assert [name[-5:] for name in names] == ["[T.b]", "[T.a]"]
    with pytest.raises(ValueError, match="lack 'c', which occur"):
        ols("y ~ C(g, levels=['a', 'b'])", FRAME)
