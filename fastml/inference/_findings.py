"""What a diagnosis shows, in words."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fastml._core.values import Array, Floats, quote
from fastml.inference._fits import Fit
from fastml.linear_model._sandwich import FULL_LEVERAGE

if TYPE_CHECKING:
    from fastml.inference._diagnosis import Diagnosis

OUTLYING = 3
TIMES_MEAN_LEVERAGE = 3
_SIGNIFICANT = 0.05


def explain(found: "Diagnosis", fit: Fit) -> tuple[str, ...]:
    findings = _row_findings(found, fit) + _column_findings(found, fit)
    if fit.is_linear:
        findings += _error_findings(found, fit)
    return tuple(findings) or ("Nothing stands out.",)


def _row_findings(found: "Diagnosis", fit: Fit) -> list[str]:
    from scipy.special import stdtr

    findings, n = [], fit.summary.n_obs
    if len(rows := found.outliers):
        by_chance = 2 * n * stdtr(n * (1 - found.mean_leverage) - 1, -OUTLYING)
        findings.append(
            f"Outliers: the studentized residual is beyond {OUTLYING} in {_name_rows(rows)}."
            + f" Normal errors would give {by_chance:,.1f} such rows." * fit.is_linear
        )
    if len(rows := found.high_leverage):
        findings.append(
            f"High leverage: over {TIMES_MEAN_LEVERAGE} times the mean in {_name_rows(rows)}."
        )
    if len(rows := np.flatnonzero(found.leverage >= FULL_LEVERAGE)):
        findings.append(
            f"Leverage 1: the fit passes through {_name_rows(rows)} whatever the response, so "
            "there is no studentized residual or Cook's distance there."
        )
    if len(rows := rows_above(found.cooks_distance, 1)):
        findings.append(f"Influence: Cook's distance is over 1 in {_name_rows(rows)}.")
    return findings


def _column_findings(found: "Diagnosis", fit: Fit) -> list[str]:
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


def _error_findings(found: "Diagnosis", fit: Fit) -> list[str]:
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


def rows_above(values: Floats, limit: float) -> Array:
    """Return the positions of the values over a limit, the largest first."""
    rows = np.flatnonzero(values > limit)
    return rows[np.argsort(-values[rows], kind="stable")]


def _name_rows(rows: Array) -> str:
    return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows ({quote(rows)})"
