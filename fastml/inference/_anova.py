"""F, likelihood-ratio and Wald tests of nested models, and of each term of one model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.column import Column
from fastml._core.estimator import clone
from fastml._core.parameters import Integer
from fastml._core.reshape import new_table, select_columns
from fastml._core.triangles import lapack
from fastml._core.values import Array, Floats, object_array
from fastml.inference._fits import Fit, open_fit
from fastml.inference._nesting import DIFFERENT_ROWS, require_nested
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.linear_model._submodel import Changes, Submodel
from fastml.linear_model._summary import Report

_AFTER = {1: "the terms before it", 2: "all that do not contain it", 3: "all the others"}
# By how much a second fit of the same rows may differ in deviance.
_SAME_DEVIANCE = 1e-6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Anova(Report):
    """Tests of some terms. For two models each figure is a number; for one, it has a value a term.

    Attributes
    ----------
    terms : list of str
    df : int or ndarray
        The number of coefficients tested.
    sum_sq : float or ndarray, or None
        For least squares, the fall in the RSS that the term brings.
    statistic, p_value : float or ndarray
        F for least squares, and chi-squared for logistic regression.
    df_resid, rss : float
        Of the full model. Logistic regression has no `rss`.
    """

    terms: list[str]
    df: Any
    sum_sq: Any
    statistic: Any
    p_value: Any
    df_resid: float
    rss: float | None

    def _columns(self) -> dict[str, Any]:
        figures = {
            "df": self.df,
            "sum of squares": self.sum_sq,
            "chi2" if self.rss is None else "F": self.statistic,
            "p": [f"{p:.3g}" for p in np.atleast_1d(self.p_value)],
        }
        return {"": self.terms} | {k: np.atleast_1d(v) for k, v in figures.items() if v is not None}

    def _facts(self) -> dict[str, Any]:
        squares = {} if self.rss is None else {"Residual sum of squares": self.rss}
        return {"Residual df": round(self.df_resid)} | squares


def anova(
    model: Any,
    larger: Any = None,
    *,
    typ: int = 2,
    X: Any = None,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Anova:
    """Test a model against a larger one that contains it, or test each term of one model.

    Parameters
    ----------
    model, larger : fitted LinearRegression or unpenalised LogisticRegression, or `ols` or `logit`
        Least squares gets F tests. Two logistic models get the likelihood-ratio test.
    typ : {1, 2, 3}, default=2
        For one model, what a term is added to: 1, the terms before it; 2, all terms but the
        interactions that contain it; 3, all the others.
    X, y, sample_weight : optional
        For one logistic model, the training rows again. With them each term gets a
        likelihood-ratio test by refitting, and without them a Wald test.

    Returns
    -------
    Anova
        With `statistic`, `p_value`, `df` and `terms`. It prints as text and as HTML.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> round(anova(ols("y ~ 1", data), ols("y ~ x", data)).p_value, 6)
    0.124027
    """
    Integer(1, 3).check("typ", typ)
    fit = _open(model)
    if larger is not None:
        return _compare(*sorted([fit, _open(larger)], key=lambda fit: -fit.summary.df_resid))
    if fit.is_linear:
        factor, centred = fit.model.factor_, fit.model.fit_intercept
        name, changes = (
            "F",
            _gains(fit, typ, factor.root(centred), factor.noise(centred), fit.owners),
        )
    elif X is None:
        name, changes = "Wald", _wald(fit, typ)
    else:
        name, changes = "Likelihood-ratio", _refits(fit, typ, X, y, sample_weight)
    return _tested(f"{name} test of each term, after {_AFTER[typ]}", fit.terms, *changes, fit)


def _open(model: Any) -> Fit:
    fit = open_fit(model, "anova", LinearRegression, LogisticRegression)
    if not (fit.model.rows_.weighting != "fractions" if fit.is_linear else fit.summary.has_tests):
        why = fit.summary.notes or ["Firth's penalised fit has only the tests in its summary."]
        raise ValueError(" ".join(["anova needs a fit that has the classical tests.", *why]))
    return fit


def _tested(title: str, terms: list[str], falls: Any, df: Any, full: Fit) -> Anova:
    """Test falls in the RSS or in the deviance."""
    from scipy.special import chdtrc, fdtrc

    rss, df_resid = getattr(full.summary, "rss", None), full.summary.df_resid
    statistic: Any = np.where(df > 0, falls, np.nan)
    if rss is None:
        p_value = chdtrc(df, statistic)
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = statistic / df / rss * (df_resid or np.nan)
        p_value = fdtrc(df, df_resid, statistic)
    if np.ndim(df) == 0:
        statistic, p_value = float(statistic), float(p_value)
    return Anova(
        title=title,
        terms=terms,
        df=df,
        sum_sq=None if rss is None else falls,
        statistic=statistic,
        p_value=p_value,
        df_resid=df_resid,
        rss=rss,
    )


def _compare(smaller: Fit, larger: Fit) -> Anova:
    fall = require_nested(smaller, larger)
    name = "F" if larger.is_linear else "Likelihood-ratio"
    df = round(smaller.summary.df_resid - larger.summary.df_resid)
    return _tested(f"{name} test of nested models", ["added terms"], fall, df, larger)


def _baselines(fit: Fit, typ: int) -> list[list[int]]:
    """Return, for each term, the terms that it is added to."""
    tests: dict[int, Callable[[int, int], bool]] = {
        1: lambda term, other: other < term,
        2: lambda term, other: not fit.factors[term] <= fit.factors[other],
        3: lambda term, other: other != term,
    }
    places = range(len(fit.terms))
    return [[other for other in places if tests[typ](term, other)] for term in places]


def _gains(fit: Fit, typ: int, root: Floats, noise: Floats, owners: Array) -> Changes:
    """Return what each term takes off the sum of squares of the last column of `root`."""
    terms = np.arange(len(fit.terms))
    with lapack():
        full = Submodel(root, noise, owners, len(terms))
        model = full.copy()
        full.add(terms)
        squares, df = full.losses(terms)
        for term, baseline in enumerate(_baselines(fit, typ)):
            if len(baseline) < len(terms) - 1:
                if typ == 1:
                    model.add(baseline[-1:])
                else:
                    model = full.copy()
                    model.remove(np.setdiff1d(terms, baseline))
                [squares[term]], [df[term]] = model.gains(terms[[term]])
    return Changes(squares * full.length**2, df)


def _wald(fit: Fit, typ: int) -> Changes:
    """Treat the deviance as the quadratic that it is near its minimum: a sum of squares."""
    from scipy.linalg import cholesky, solve_triangular

    summary, n_equations = fit.summary, len(fit.model.classes_) - 1
    if fit.model.separated_:
        raise ValueError(
            "Under separation Wald tests are not valid. Pass the training rows as X (and y) for "
            "likelihood-ratio tests."
        )
    owners = np.tile(np.r_[[-1] * fit.model.fit_intercept, fit.owners], n_equations).astype(int)
    slopes = np.flatnonzero((owners >= 0) & ~np.isnan(summary.std_err))
    slopes = slopes[np.argsort(owners[slopes], kind="stable")]
    with lapack():
        lower = cholesky(summary.covariance[np.ix_(slopes, slopes)], lower=True)
        columns = np.column_stack([np.eye(len(slopes)), summary.coef[slopes]])
        root = solve_triangular(lower, columns, lower=True)
    return _gains(fit, typ, root, np.zeros(len(slopes) + 1), owners[slopes])


def _refits(fit: Fit, typ: int, X: Any, y: Any, sample_weight: Any) -> Changes:
    table, y, weights, _ = fit.read(X, y, sample_weight)
    sources = fit.model.indicators_.sources
    one_level = {0: Column("1", "category", object_array(["baseline"]))}
    nothing = new_table([np.zeros(table.n_rows)], table.n_rows, None, one_level)
    summaries: dict[frozenset[int], Any] = {}

    def summary_of(terms: list[int]) -> Any:
        if (key := frozenset(terms)) not in summaries:
            columns = np.unique(sources[np.isin(fit.owners, terms)]).tolist()
            part = select_columns(table, columns) if columns else nothing
            model = clone(fit.model).set_params(categorical_features=None)
            summaries[key] = model.fit(part, y, weights).summary()
        return summaries[key]

    again, deviance = summary_of(list(range(len(fit.terms)))), fit.summary.deviance
    if not math.isclose(again.deviance, deviance, rel_tol=_SAME_DEVIANCE, abs_tol=_SAME_DEVIANCE):
        raise ValueError(
            f"{DIFFERENT_ROWS}: X gives a deviance of {again.deviance:g}, not {deviance:g}."
        )
    pairs = [
        (summary_of(base), summary_of([*base, t])) for t, base in enumerate(_baselines(fit, typ))
    ]
    return Changes(
        np.array([max(small.deviance - large.deviance, 0) for small, large in pairs]),
        np.array([round(small.df_resid - large.df_resid) for small, large in pairs]),
    )
