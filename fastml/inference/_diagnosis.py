"""Residuals, influence and checks of the assumptions behind a least-squares fit."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.design import Design
from fastml._core.table import Table
from fastml._core.targets import read_targets
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import Weights
from fastml.inference._collinearity import inflation
from fastml.inference._fits import Fit, open_fit
from fastml.linear_model import LinearRegression
from fastml.linear_model._factor import factorize
from fastml.linear_model._summary import Report
from fastml.linear_model._triangles import lapack, solve

OUTLYING = 3
_TIMES_MEAN_LEVERAGE = 3
_SIGNIFICANT = 0.05
# A row this close to leverage 1 has a residual that is only rounding.
_PINNED = 1 - 1e-10
# By how much the RSS of the training rows may differ from the fit's own.
_SAME_RSS = 1e-6


class Test(NamedTuple):
    statistic: float
    p_value: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diagnosis(Report):
    """What `diagnose` found. Each array has a value for each row, or NaN if the fit left it out.

    Attributes
    ----------
    observed, fitted, residuals : ndarray of shape (n_rows,)
    studentized : ndarray of shape (n_rows,)
        Each residual over its standard error, as estimated without that row.
    leverage, cooks_distance : ndarray of shape (n_rows,)
    mean_leverage : float
        The number of coefficients over the number of rows.
    durbin_watson : float
        Near 2 if errors are not correlated from one row to the next.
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
    durbin_watson: float
    breusch_pagan: Test
    vif: dict[str, float]

    @property
    def outliers(self) -> Array:
        return _above(np.abs(self.studentized), OUTLYING)

    @property
    def high_leverage(self) -> Array:
        return _above(self.leverage, _TIMES_MEAN_LEVERAGE * self.mean_leverage)

    def _facts(self) -> dict[str, Any]:
        return {
            "Largest |studentized residual|": np.fmax.reduce(np.abs(self.studentized)),
            "Largest leverage": np.fmax.reduce(self.leverage),
            "Mean leverage": self.mean_leverage,
            "Largest Cook's distance": np.fmax.reduce(self.cooks_distance),
            "Durbin-Watson": self.durbin_watson,
            "Breusch-Pagan": self.breusch_pagan.statistic,
            "Breusch-Pagan p": self.breusch_pagan.p_value,
        }


def diagnose(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> Diagnosis:
    """Check a least-squares fit on its training rows. The result prints its findings in words.

    Parameters
    ----------
    model : fitted LinearRegression, or the result of `ols`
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
    fit = open_fit(model, "diagnose", LinearRegression)
    table, y, weights, rows = fit.read(X, y, sample_weight)
    found = _measure(fit, table, read_targets(y, table.n_rows), weights)
    if rows is None:
        return _explained(found, fit)
    arrays = {k: rows.spread(v) for k, v in vars(found).items() if isinstance(v, np.ndarray)}
    return _explained(replace(found, **arrays), fit)  # type: ignore[arg-type]


def _measure(fit: Fit, table: Table, observed: Floats, weights: Weights | None) -> Diagnosis:
    model, summary = fit.model, fit.summary
    fitted, leverage = model.predict(table).ravel(), model._leverage(table)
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
    observed = observed.copy()
    if counts is not None:
        for array in (observed, fitted, residuals, leverage):
            array[counts == 0] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        free = np.where(leverage < _PINNED, 1 - leverage, np.nan)
        own = squares / free  # what the RSS would lose with the row
        studentized = np.copysign(np.sqrt(own * (df - 1) / np.maximum(rss - own, 0)), errors)
        cooks_distance = own * leverage / free * (df / np.float64(rss * n_coefficients))
    steps = np.diff(errors if counts is None else errors[counts > 0])
    design = Design(table, model.indicators_, model.n_jobs)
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
        return Test(math.nan, math.nan)
    sums = design.transposed_product(weighted, factor.mean[:p])
    with lapack():
        effects = solve(root, sums[kept], transposed=True)
    statistic = float(factor.weight * np.square(effects).sum() / total)
    return Test(statistic, float(chdtrc(len(kept), statistic)))


def _explained(found: Diagnosis, fit: Fit) -> Diagnosis:
    findings = [
        *_row_findings(found, fit),
        *_column_findings(found, fit),
        *_error_findings(found, fit),
    ]
    return replace(found, notes=tuple(findings) or ("Nothing stands out.",))


def _row_findings(found: Diagnosis, fit: Fit) -> list[str]:
    from scipy.special import stdtr

    findings, n = [], fit.model.rows_.n
    if len(rows := found.outliers):
        by_chance = 2 * n * stdtr(n * (1 - found.mean_leverage) - 1, -OUTLYING)
        findings.append(
            f"Outliers: the studentized residual is beyond {OUTLYING} in {_name_rows(rows)}. "
            f"Normal errors would give {by_chance:,.1f} such rows."
        )
    if len(rows := found.high_leverage):
        findings.append(
            f"High leverage: over {_TIMES_MEAN_LEVERAGE} times the mean in {_name_rows(rows)}."
        )
    if len(rows := np.flatnonzero(found.leverage >= _PINNED)):
        findings.append(
            f"Leverage 1: the fit passes through {_name_rows(rows)} whatever the response, so "
            "there is no studentized residual or Cook's distance there."
        )
    if len(rows := _above(found.cooks_distance, 1)):
        findings.append(f"Influence: Cook's distance is over 1 in {_name_rows(rows)}.")
    return findings


def _column_findings(found: Diagnosis, fit: Fit) -> list[str]:
    # The root by a term's width puts a generalised factor on the scale of one column's.
    widths = np.bincount(fit.owners, minlength=len(fit.terms))
    factors = np.array([found.vif[term] for term in fit.terms]) ** (1 / np.maximum(widths, 1))
    grades = {
        "Severe collinearity: the VIF is over 10": factors > 10,
        "Collinearity: the VIF is over 5": (factors > 5) & (factors <= 10),
    }
    return [
        f"{grade} for {quote((fit.terms[j] for j in np.flatnonzero(mask & (widths > 0))), 10)}."
        for grade, mask in grades.items()
        if (mask & (widths > 0)).any()
    ]


def _error_findings(found: Diagnosis, fit: Fit) -> list[str]:
    if math.isnan(found.durbin_watson):
        return ["The fit is perfect, so the residuals are only rounding and show nothing."]
    findings = []
    if found.breusch_pagan.p_value < _SIGNIFICANT:
        findings.append(
            "Uneven variance: the size of the errors depends on the columns. Use cov_type='HC3', "
            "precision weights, or a transform of the response."
        )
    # Without correlation, the statistic is nearly normal about 2, with variance 4 / n.
    correlation = 1 - found.durbin_watson / 2
    if math.erfc(abs(correlation) * math.sqrt(fit.model.rows_.n / 2)) < _SIGNIFICANT:
        findings.append(
            f"Correlated errors: neighbouring rows have a correlation of about {correlation:.2g}. "
            "If the rows are in order of time, use cov_type='HAC'."
        )
    return findings


def _above(values: Floats, limit: float) -> Array:
    rows = np.flatnonzero(values > limit)
    return rows[np.argsort(-values[rows], kind="stable")]


def _name_rows(rows: Array) -> str:
    return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows ({quote(rows)})"
