"""The methods of a fitted least-squares model that give tests and intervals."""

from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.blas import gram, transformed
from fastml._core.parameters import Choice, Integer
from fastml._core.triangles import lapack
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import read_weights
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._factor import Factor
from fastml.linear_model._inference import Basis, FittedRows, LeastSquaresSummary, measures_of_fit
from fastml.linear_model._sandwich import UNDEFINED, Sandwich, check_cov_type
from fastml.linear_model._summary import FRACTIONAL_WEIGHTS, INTERCEPT, critical_value

_NO_TESTS = {
    "wide": (
        "There are more coefficients than rows, so many fits are equally good, and this is the one "
        "of least norm. No coefficient is determined by the data, so there are no tests. Use "
        "fewer columns, or Ridge."
    ),
    "iterated": (
        "There are too many columns to factorise, so the fit was found by iteration. It has no "
        "tests, and aliased columns are not named."
    ),
    "positive": "The coefficients were held to be positive, so the usual tests do not apply.",
}
_SATURATED = "There are as many coefficients as rows, so nothing is left to estimate the error."
_PERFECT = "The fit is perfect but for rounding, so the standard errors and tests mean little."
# Rows given again must reproduce the fit's residuals to this share of their length.
_SAME_RESIDUALS = 1e-6


class TestedRegressor(LinearRegressor):
    """A least-squares model with `summary` and `predict_interval`."""

    _title = "Least squares"

    factor_: Factor | None
    rows_: FittedRows
    aliased_: Array
    # A key of `_NO_TESTS`, if the fit has none.
    _untested: str | None

    def summary(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        cov_type: str = "nonrobust",
        groups: ArrayLike | None = None,
        maxlags: int | None = None,
        target: int | None = None,
    ) -> LeastSquaresSummary:
        """Return the coefficients with their tests, in a table that prints as text and as HTML.

        Parameters
        ----------
        X, y, sample_weight : optional
            The rows and weights that the model was fitted on. Only robust errors need them.
        cov_type : str, default="nonrobust"
            "HC0" to "HC3" allow uneven variance; "cluster" also errors that are related within
            groups; "HAC" also errors that are related to those of nearby rows.
        groups : array-like of shape (n_rows,), optional
            Each row's cluster.
        maxlags : int, optional
            How many rows apart errors may be related. By default, 4 (n / 100)^(2/9).
        target : int, optional
            The position of the target, if there are several.
        """
        from scipy.special import fdtrc

        self._check_fitted()
        check_cov_type(cov_type, groups, maxlags)
        target = self._choose_target(target)
        first = int(self._centred)
        intercept = np.atleast_1d(self.intercept_)[target : target + first]
        coef = np.concatenate([intercept, np.atleast_2d(self.coef_)[target]])
        terms = [INTERCEPT] * first + self.indicators_.names.tolist()
        table = partial(
            LeastSquaresSummary, title=self._title, terms=terms, coef=coef, n_obs=self.rows_.n
        )
        std_err = np.full(len(coef), np.nan)
        if self._untested:
            return table(std_err=std_err, notes=(_NO_TESTS[self._untested],))
        basis, notes = self._basis, self._notes(target)
        fields = measures_of_fit(basis, self.rows_, target)
        df = fields["df_resid"]
        if df <= 0 or (cov_type == "nonrobust" and self.rows_.weighting == "fractions"):
            notes.append(_SATURATED if df <= 0 else FRACTIONAL_WEIGHTS)
            return table(std_err=std_err, df_test=df, notes=tuple(notes), **fields)
        if cov_type == "nonrobust":
            covariance = gram(basis.to_terms.T, self.n_jobs) * fields["rse"] ** 2
        else:
            rows = X, y, sample_weight
            variance, df = self._robust_variance(*rows, target, cov_type, groups, maxlags)
            covariance = transformed(variance, basis.to_terms.T, self.n_jobs)
            with lapack():
                fields["f_statistic"] = basis.wald(variance, target)
            if np.isnan(variance).any():
                notes.append(UNDEFINED.format(cov_type))
        aliased = first + np.delete(np.arange(basis.p), basis.kept)
        covariance[aliased] = covariance[:, aliased] = np.nan
        return table(
            std_err=np.sqrt(np.maximum(covariance.diagonal(), 0)),
            covariance=covariance,
            df_test=df,
            cov_type=cov_type,
            f_p_value=float(fdtrc(fields["df_model"], df, fields["f_statistic"])),
            notes=tuple(notes),
            **fields,
        )

    def predict_interval(
        self,
        X: Any,
        kind: Literal["prediction", "confidence"] = "prediction",
        level: float = 0.95,
        *,
        precision: ArrayLike = 1.0,
    ) -> tuple[Floats, Floats]:
        """Return the lower and the upper limits for each row, each shaped like a prediction.

        Parameters
        ----------
        X : table
            The rows.
        kind : {"prediction", "confidence"}, default="prediction"
            Whether to cover a new observation, or only the mean of such observations.
        level : float, default=0.95
            The share of intervals that cover.
        precision : float or array-like of shape (n_rows,), default=1.0
            The inverse of each new observation's variance, relative to that of weight 1.
        """
        Choice("prediction", "confidence").check("kind", kind)
        design = self._design(X)
        basis = self._basis
        df = self.rows_.n - basis.n_terms
        if df <= 0 or self.rows_.weighting == "fractions":
            raise ValueError(_SATURATED if df <= 0 else FRACTIONAL_WEIGHTS)
        if not (np.asarray(precision) > 0).all():
            raise ValueError("precision must be positive in every row.")
        sizes = critical_value(level, df) * np.sqrt(basis.rss / df)
        predicted, variances = self._combine(design), basis.leverage(design)
        if kind == "prediction":
            variances += 1 / np.asarray(read_weights(precision, design.n_rows))
        margins = np.outer(np.sqrt(variances), sizes).reshape(predicted.shape)
        return predicted - margins, predicted + margins

    @cached_property
    def _basis(self) -> Basis:
        if self._untested or self.factor_ is None:
            raise ValueError(_NO_TESTS[self._untested or "iterated"])
        return Basis(self.factor_, len(self.indicators_.sources), self._centred)

    def _choose_target(self, target: int | None) -> int:
        n_targets = len(np.atleast_2d(self.coef_))
        if target is None and n_targets == 1:
            return 0
        Integer(0, n_targets - 1).check(f"With {n_targets} target(s), target", target)
        return target or 0

    def _notes(self, target: int) -> list[str]:
        notes = []
        if len(self.aliased_):
            notes.append(
                "Aliased with earlier terms, so left out with a coefficient of 0: "
                f"{quote(self.aliased_, 20)}."
            )
        basis = self._basis
        if basis.rss[target] <= self._rounding_of(target) ** 2 and self.rows_.n > basis.n_terms:
            notes.append(_PERFECT)
        if not basis.has_constant:
            notes.append("With no intercept, R-squared and F compare the fit with predicting 0.")
        return notes

    def _rounding_of(self, target: int) -> float:
        """Return the length of the rounding in a target's residuals."""
        basis = self._basis
        noise = basis.factor.noise(self._centred)
        from_columns = (noise[: basis.p] * np.abs(np.atleast_2d(self.coef_)[target])).sum()
        return float(noise[basis.p + target] + from_columns)

    def _robust_variance(
        self, X: Any, y: Any, sample_weight: Any, target: int, cov_type: str, *options: Any
    ) -> tuple[Floats, float]:
        if X is None or y is None:
            raise ValueError(
                f"Robust errors need the training rows again: summary(X, y, cov_type={cov_type!r})."
            )
        design, targets, weights, _ = self._read_problem(X, y, sample_weight)
        groups, maxlags = options
        robust = Sandwich(cov_type, groups, maxlags, design.n_rows)
        residuals = targets[:, target] - self._combine(design).reshape(targets.shape)[:, target]
        given, length = FittedRows.of(design.n_rows, weights), np.sqrt(self._basis.rss[target])
        found = np.sqrt(np.average(residuals**2, weights=weights) * given.weight)
        if not (
            given.n_present == self.rows_.n_present
            and abs(found - length) <= _SAME_RESIDUALS * length + 16 * self._rounding_of(target)
        ):
            raise ValueError(
                "Robust errors need the X, y and weights that the model was fitted on, but these "
                f"differ: they have {given.n_present:,} rows and an RSS of {found**2:.8g}, and the "
                f"fit had {self.rows_.n_present:,} and {length**2:.8g}."
            )
        counted = self.rows_.weighting == "counts"
        return self._basis.robust_variance(design, residuals, weights, counted, robust)
