"""Residuals, influence and checks of the assumptions behind a linear or logistic fit."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.design import Design
from fastml._core.primal.estimator import read_examples
from fastml._core.table import Table
from fastml._core.triangles import lapack, solve
from fastml._core.values import Array, Floats
from fastml._core.weights import Weights
from fastml.inference._collinearity import inflation
from fastml.inference._findings import OUTLYING, TIMES_MEAN_LEVERAGE, explain, rows_above
from fastml.inference._fits import Fit, open_fit
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.linear_model._factor import factorize
from fastml.linear_model._inference import Basis
from fastml.linear_model._sandwich import FULL_LEVERAGE
from fastml.linear_model._summary import Report

# By how much the RSS or deviance of the training rows may differ from the fit's own.
_SAME_RSS = 1e-6


class Test(NamedTuple):
    statistic: float
    p_value: float


_NO_TEST = Test(math.nan, math.nan)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diagnosis(Report):
    """What `diagnose` found. Each array has a value for each row, or NaN if the fit left it out.

    Attributes
    ----------
    observed, fitted, residuals : ndarray of shape (n_rows,)
        For a logistic fit: 1 for the second class and else 0; its probability; the difference.
    studentized : ndarray of shape (n_rows,)
        Each residual over its standard error, as estimated without that row. For a logistic fit,
        the signed root of what the deviance would lose with the row, by one Newton step.
    leverage, cooks_distance : ndarray of shape (n_rows,)
    mean_leverage : float
        The number of coefficients over the number of rows.
    durbin_watson : float
        Near 2 if errors are not correlated from one row to the next. NaN for a logistic fit, as
        is `breusch_pagan`.
    breusch_pagan : (statistic, p_value)
        Koenker's form of the test that the errors' variance depends on the columns.
    vif : dict
        The variance inflation factor of each term.
    outliers, high_leverage : ndarray of int
        The positions of the rows that the findings count, the most extreme first.
    notes : tuple of str
        The findings, in words.
    """

    observed: Floats
    fitted: Floats
    residuals: Floats
    studentized: Floats
    leverage: Floats
    cooks_distance: Floats
    mean_leverage: float
    vif: dict[str, float]
    durbin_watson: float = math.nan
    breusch_pagan: Test = _NO_TEST

    @property
    def outliers(self) -> Array:
        return rows_above(np.abs(self.studentized), OUTLYING)

    @property
    def high_leverage(self) -> Array:
        return rows_above(self.leverage, TIMES_MEAN_LEVERAGE * self.mean_leverage)

    def _facts(self) -> dict[str, Any]:
        figures = {
            "Largest |studentized residual|": np.fmax.reduce(np.abs(self.studentized)),
            "Largest leverage": np.fmax.reduce(self.leverage),
            "Mean leverage": self.mean_leverage,
            "Largest Cook's distance": np.fmax.reduce(self.cooks_distance),
            "Durbin-Watson": self.durbin_watson,
            "Breusch-Pagan": self.breusch_pagan.statistic,
            "Breusch-Pagan p": self.breusch_pagan.p_value,
        }
        return {label: value for label, value in figures.items() if not math.isnan(value)}


def diagnose(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> Diagnosis:
    """Check a fit on its training rows. The result prints its findings in words.

    Parameters
    ----------
    model : fitted LinearRegression or LogisticRegression, or the result of `ols` or `logit`
        A logistic fit needs two classes and no penalty. A `LogLinearRegression` is checked on its
        logarithms.
    X, y, sample_weight
        As given to `fit`. A formula model needs only its frame.

    Returns
    -------
    Diagnosis
        With `residuals`, `studentized`, `leverage`, `cooks_distance`, `durbin_watson`,
        `breusch_pagan`, `vif`, `fitted` and `observed`.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5]
    >>> diagnose(LinearRegression().fit(X, y), X, y).leverage.round(6).tolist()
    [0.6, 0.3, 0.2, 0.3, 0.6]
    """
    with lapack():  # Once for all of the steps, which counts on small tables.
        fit = open_fit(model, "diagnose", LinearRegression, LogisticRegression)
        table, y, weights, rows = fit.read(X, y, sample_weight)
        found = (_measure_linear if fit.is_linear else _measure_logistic)(fit, table, y, weights)
    if rows is not None:
        arrays = {k: rows.spread(v) for k, v in vars(found).items() if isinstance(v, np.ndarray)}
        found = replace(found, **arrays)  # type: ignore[arg-type]
    return replace(found, notes=explain(found, fit))


def _measure_logistic(fit: Fit, table: Table, y: Any, sample_weight: Weights | None) -> Diagnosis:
    """Measure the least-squares problem of the last Newton step, whose weights are p (1 - p)."""
    model, summary, likelihood = fit.model, fit.summary, fit.model.likelihood_
    if len(model.classes_) > 2:
        raise ValueError(f"diagnose takes 2 classes, but this fit has {len(model.classes_)}.")
    _, codes, given = read_examples(y, sample_weight, model.class_weight, table.n_rows)
    weights, margins = (
        np.ones(len(codes)) if given is None else given,
        model.decision_function(table),
    )
    signs = np.where(weights > 0, 2.0 * codes - 1, np.nan)
    losses = np.logaddexp(0, -np.nan_to_num(signs) * margins)
    hit, miss, deviance = np.exp(-losses), -np.expm1(-losses), 2 * (weights * losses).sum()
    if abs(deviance - summary.deviance) > _SAME_RSS * summary.null_deviance:
        raise ValueError(
            "diagnose needs the rows and weights of the fit, which had a deviance of "
            f"{summary.deviance:g}; these have {deviance:g}."
        )
    design = Design(table, model.indicators_, model.n_jobs)
    factor = factorize(design, weights * hit * miss)
    basis = Basis(factor, design.n_columns, likelihood.has_intercept)
    own = np.abs(signs) * (1 if likelihood.counted else weights)
    leverage = own * hit * miss * basis.leverage(design)
    free = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    pulls = own * np.expm1(losses) * leverage / free  # expm1 gives Pearson's squared residual
    vifs = inflation(factor, fit.owners, len(fit.terms))
    return Diagnosis(
        title=f"Diagnostics of {summary.n_obs:,.0f} rows",
        observed=(1 + signs) / 2,
        fitted=np.abs(signs) * np.where(codes, hit, miss),
        residuals=signs * miss,
        studentized=signs * np.sqrt(2 * own * losses + pulls),
        leverage=leverage,
        cooks_distance=pulls / free / basis.n_terms,
        mean_leverage=basis.n_terms
        / (summary.n_obs if likelihood.counted else (weights > 0).sum()),
        vif=dict(zip(fit.terms, vifs.tolist(), strict=True)),
    )


def _measure_linear(fit: Fit, table: Table, y: Any, weights: Weights | None) -> Diagnosis:
    model, summary = fit.model, fit.summary
    design, targets, _, _ = model._read_problem(table, y, weights)
    observed = targets[:, 0].copy()
    fitted, leverage = model._combine(design).ravel(), model._basis.leverage(design)
    residuals = errors = observed - fitted
    counts: Array | None = weights
    if weights is not None and model.rows_.weighting != "counts":
        errors, leverage, counts = residuals * np.sqrt(weights), leverage * weights, weights > 0
    squares = errors * errors
    rss = float(squares.sum() if counts is None else np.einsum("i,i", squares, counts))
    n = table.n_rows if counts is None else counts.sum()
    rounding = model._rounding_of(0)
    if n != summary.n_obs or abs(rss**0.5 - summary.rss**0.5) > _SAME_RSS * rss**0.5 + rounding:
        raise ValueError(
            f"diagnose needs the rows and weights of the fit, which had {summary.n_obs:,.0f} rows "
            f"and an RSS of {summary.rss:g}; these have {n:,.0f} and {rss:g}."
        )
    df, n_coefficients = summary.df_resid, n - summary.df_resid
    rss = rss if rss**0.5 > rounding else math.nan
    if counts is not None:
        for array in (observed, fitted, residuals, leverage):
            array[counts == 0] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        free = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        own = squares / free  # what the RSS would lose with the row
        studentized = np.copysign(np.sqrt(own * (df - 1) / np.maximum(rss - own, 0)), errors)
        cooks_distance = own * leverage / free * (df / np.float64(rss * n_coefficients))
    steps = np.diff(errors if counts is None else errors[counts > 0])
    vifs = inflation(model.factor_, fit.owners, len(fit.terms))
    return Diagnosis(
        title=f"Diagnostics of {summary.n_obs:,.0f} rows",
        observed=observed,
        fitted=fitted,
        residuals=residuals,
        studentized=studentized if df > 1 else studentized * np.nan,
        leverage=leverage,
        cooks_distance=cooks_distance,
        mean_leverage=float(n_coefficients / n),
        durbin_watson=float(np.einsum("i,i", steps, steps) / rss),
        breusch_pagan=_breusch_pagan(model, design, squares * (n / rss) - 1, counts),
        vif=dict(zip(fit.terms, vifs.tolist(), strict=True)),
    )


def _breusch_pagan(model: Any, design: Design, excess: Floats, counts: Array | None) -> Test:
    """Test n R^2 of the squared errors, less their mean, on the columns and an intercept."""
    from scipy.special import chdtrc

    factor, p = model.factor_, design.n_columns
    if counts is not None and counts.dtype == bool:
        factor = factorize(design, counts.astype(np.float64))
    kept, root = factor.independent(np.arange(p), True)
    weighted = excess if counts is None else excess * counts
    total = np.einsum("i,i", weighted, excess)
    if not (len(kept) and total > 0):
        return _NO_TEST
    sums = design.transposed_product(weighted, factor.mean[:p])
    effects = solve(root, sums[kept], transposed=True)
    statistic = float(factor.weight * np.square(effects).sum() / total)
    return Test(statistic, float(chdtrc(len(kept), statistic)))
