"""Standard errors, tests and leverage of a least-squares fit, from its factor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from fastml._core.blas import transformed
from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.design import Design
from fastml._core.threads import Job
from fastml._core.triangles import cholesky, condition, invert, lapack, lengths, solve
from fastml._core.values import Array, Floats
from fastml._core.weights import counts_rows
from fastml.linear_model._factor import Factor
from fastml.linear_model._sandwich import Sandwich, square_scores
from fastml.linear_model._summary import Summary

Weighting = Literal["counts", "fractions", "precision"]

# Sparse rows are multiplied by this many columns at a time, into this many running sums.
_COLUMNS_A_PASS, _LANES, _SECONDS_AN_ENTRY = 16, 8, 1e-9
# Below this condition number, robust errors keep eight digits though they square it.
_MILD = 1e4


class FittedRows(NamedTuple):
    """The rows of a fit: how many had weight, and what their weights mean."""

    n_present: int
    weight: float
    weighting: Weighting
    # The sum of the logarithms of precision weights, which the likelihood holds.
    log_weight: float = 0.0

    @property
    def n(self) -> int:
        """The number of observations."""
        return int(self.weight) if self.weighting == "counts" else self.n_present

    @classmethod
    def of(cls, n_rows: int, weights: Floats | None, precision: bool = False) -> "FittedRows":
        if weights is None:
            return cls(n_rows, float(n_rows), "counts")
        n_present, total = int(np.count_nonzero(weights)), float(weights.sum())
        if precision:
            return cls(n_present, total, "precision", float(np.log(weights[weights > 0]).sum()))
        return cls(n_present, total, "counts" if counts_rows(weights) else "fractions")

    def merge(self, other: "FittedRows") -> "FittedRows":
        weighting = self.weighting if self.weighting == other.weighting else "fractions"
        return FittedRows(self.n_present + other.n_present, self.weight + other.weight, weighting)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LeastSquaresSummary(Summary):
    """The coefficients of a least-squares fit with their tests, and measures of the whole fit.

    Attributes
    ----------
    n_obs, df_model, df_resid : int or NaN
        The observations; the estimated coefficients besides the intercept; and what is left.
    rss, tss : float
        The residual and total sums of squares. Unless the terms hold a constant, the total is
        about 0.
    r2, adj_r2, rse : float
        R^2, adjusted R^2, and the residual standard error.
    f_statistic, f_p_value : float
        The test that all coefficients but the intercept are 0; Wald's under robust errors.
    log_likelihood, aic, bic : float
        Under normal errors. The criteria count the coefficients, and not the variance.
    """

    n_obs: int
    df_model: float = math.nan
    df_resid: float = math.nan
    rss: float = math.nan
    tss: float = math.nan
    r2: float = math.nan
    adj_r2: float = math.nan
    rse: float = math.nan
    f_statistic: float = math.nan
    f_p_value: float = math.nan
    log_likelihood: float = math.nan
    aic: float = math.nan
    bic: float = math.nan

    def _columns(self) -> dict[str, Any]:
        has_tests = not np.isnan(self.std_err).all()
        return super()._columns() if has_tests else {"": self.terms, "coef": self.coef}

    def _facts(self) -> dict[str, Any]:
        figures = {
            "Observations": self.n_obs,
            "Residual degrees of freedom": self.df_resid,
            "Residual standard error": self.rse,
            "R-squared": self.r2,
            "Adjusted R-squared": self.adj_r2,
            f"F on {self.df_model:,} and {self.df_test:,}": self.f_statistic,
            "p of F": self.f_p_value,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        return {k: v for k, v in figures.items() if not math.isnan(v)} | super()._facts()


class Basis:
    """Coordinates in which the training rows' independent columns and intercept are orthonormal."""

    def __init__(self, factor: Factor, p: int, centred: bool) -> None:
        self.factor, self.p, self.centred = factor, p, centred
        self.kept, root = factor.independent(
            np.arange(p), centred, np.arange(p, len(factor.origin))
        )
        k = len(self.kept)
        self.n_terms = k + centred
        self.root, self.effects, self.rss = root[:k, :k], root[:k, k:], lengths(root[k:, k:]) ** 2

    @cached_property
    def to_terms(self) -> Floats:
        """The matrix from coordinates to coefficients: the intercept's, then each column's."""
        first = int(self.centred)
        matrix = np.zeros((first + self.p, self.n_terms))
        with lapack():
            matrix[first + self.kept, first:] = invert(self.root)
            if first:
                matrix[0] = -self.factor.mean[: self.p] @ matrix[1:]
                matrix[0, 0] = self.factor.weight**-0.5
        return matrix

    @cached_property
    def has_constant(self) -> bool:
        """Whether there is an intercept, or columns that add up to one, as a factor's do."""
        return self.centred or len(self.factor.independent(self.kept, True)[0]) < len(self.kept)

    def locate(self, design: Design) -> Callable[[slice | Array], Floats]:
        """Return a function from some of the design's rows to their coordinates."""
        matrix, at_origin, origin = self._from_origin()

        def coordinates(rows: slice | Array) -> Floats:
            block = design.rows(rows, origin) @ matrix
            block += at_origin
            return block

        return coordinates

    def leverage(self, design: Design) -> Floats:
        """Return x'(X'WX)^-1 x for each row."""
        if design.is_sparse:
            matrix, at_origin, origin = self._from_origin()

            def add_up(lane: int) -> Floats:
                total = np.zeros(design.n_rows)
                for start in range(lane * _COLUMNS_A_PASS, self.n_terms, _LANES * _COLUMNS_A_PASS):
                    job.raise_if_stopped()
                    part = slice(start, start + _COLUMNS_A_PASS)
                    total += _row_squares(design.product(matrix[:, part], at_origin[part], origin))
                return total

            cost = design.table.n_cells * self.n_terms * _SECONDS_AN_ENTRY
            with Job(design.n_jobs, cost=cost, label="Leverage") as job:
                return np.asarray(sum(job.map(add_up, range(_LANES))))
        coordinates, n_cells = self.locate(design), design.n_rows * self.p
        with lapack(), np.errstate(invalid="ignore"):
            parts = map_blocks(
                lambda rows: _row_squares(coordinates(rows)),
                design.n_rows,
                n_cells,
                "Leverage",
                design.n_jobs,
                max(BLOCK_CELLS // 16, 256 * self.p),
            )
        design.require_finite(total := np.concatenate(parts))
        return total

    def robust_variance(
        self,
        design: Design,
        residuals: Floats,
        weights: Floats | None,
        counted: bool,
        robust: Sandwich,
    ) -> tuple[Floats, float]:
        """Return the robust covariance of the coordinates, and its degrees of freedom."""
        if design.is_sparse and condition(self.root / lengths(self.root)) < _MILD:
            return self._sparse_variance(design, residuals, weights, counted, robust)
        coordinates = self.locate(design)

        def scores(rows: slice | Array) -> Floats:
            block, errors = coordinates(rows), residuals[rows]
            if robust.needs_leverage:
                own = 1 if weights is None or counted else weights[rows]
                errors = errors * robust.inflation(own * _row_squares(block))
            block *= errors[:, None]
            return block

        return robust.meat(scores, self.n_terms, weights, counted, design.n_jobs)

    def wald(self, variance: Floats, target: int) -> float:
        """Return the robust F statistic of all slopes, or NaN if their covariance is singular."""
        slopes = variance[int(self.centred) :, int(self.centred) :].copy()
        effects = self.effects[:, target]
        if self.has_constant and not self.centred:
            constant = solve(self.root, self.factor.mean[self.kept, None], transposed=True)
            others = np.linalg.qr(constant, "complete").Q[:, 1:]
            slopes, effects = others.T @ slopes @ others, effects @ others
        if not (slopes.size and np.isfinite(slopes).all()):
            return math.nan
        root, scales = cholesky(slopes)
        if not root.diagonal().all():
            return math.nan
        return float(np.mean(solve(root, effects / scales, transposed=True) ** 2))

    def _sparse_variance(
        self,
        design: Design,
        errors: Floats,
        weights: Floats | None,
        counted: bool,
        robust: Sandwich,
    ) -> tuple[Floats, float]:
        """Sum the scores of the columns themselves, and only then turn to the coordinates."""
        matrix, at_origin, origin = self._from_origin()
        if robust.needs_leverage:
            own = 1 if weights is None or counted else weights
            errors = errors * robust.inflation(own * self.leverage(design))
        if weights is not None:
            errors = np.where(weights > 0, errors, 0)

        def scores(rows: slice | Array) -> Floats:
            return np.column_stack([design.rows(rows, origin, errors[rows]), errors[rows]])

        square = partial(square_scores, design, origin, errors)
        meat, df = robust.meat(scores, self.n_terms, weights, counted, design.n_jobs, square)
        return transformed(meat, np.vstack([matrix, at_origin]), design.n_jobs), df

    def _from_origin(self) -> tuple[Floats, Floats, Floats | None]:
        """Return M, c and the origin, such that a row's coordinates are (x - origin) M + c."""
        if not self.centred:
            return self.to_terms, np.zeros(self.n_terms), None
        matrix = self.to_terms[1:]
        at_origin = -np.einsum("j,jk", self.factor.offset[: self.p], matrix)
        at_origin[0] = self.to_terms[0, 0]
        return matrix, at_origin, self.factor.origin[: self.p]


def measures_of_fit(basis: Basis, rows: FittedRows, target: int) -> dict[str, Any]:
    """Return the fields of a summary that do not depend on the kind of standard errors."""
    n, df = rows.n, rows.n - basis.n_terms
    rss, explained = basis.rss[target], (basis.effects[:, target] ** 2).sum()
    if basis.has_constant and not basis.centred:
        explained = max((basis.factor.triangle[:, basis.p + target] ** 2).sum() - rss, 0)
    n_slopes = basis.n_terms - basis.has_constant
    tss, variance = rss + explained, rss / df if df > 0 else np.float64(np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        measures = {
            "rss": rss,
            "tss": tss,
            "r2": explained / tss,
            "adj_r2": 1 - variance / tss * (n - basis.has_constant),
            "rse": np.sqrt(variance),
        }
        if rows.weighting != "fractions" and df > 0:
            deviance = n * (np.log(2 * np.pi * rss / n) + 1) - rows.log_weight
            measures |= {
                "f_statistic": explained / n_slopes / variance if n_slopes else np.nan,
                "log_likelihood": -deviance / 2,
                "aic": deviance + 2 * basis.n_terms,
                "bic": deviance + np.log(n) * basis.n_terms,
            }
    counts = {"df_model": n_slopes, "df_resid": df}
    return counts | {name: float(value) for name, value in measures.items()}


def _row_squares(block: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", block, block))
