"""Quadratic discriminant analysis."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.blas import single_threaded_blas
from fastml._core.blocks import map_blocks
from fastml._core.generative import padded
from fastml._core.moments import Codes, Moments, class_moments
from fastml._core.parameters import Choice, Real
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.triangles import lapack
from fastml._core.values import Floats
from fastml._kernels.likelihoods import add_joint_normals
from fastml.discriminant_analysis._base import Discriminant
from fastml.discriminant_analysis._covariance import (
    Inverse,
    ledoit_wolf,
    overall_variances,
    shrunk,
)

# This many multiplications take about as long as reading a cell.
_PRODUCTS_A_CELL = 32
# The variance of rounding to a whole number, as if an indicator were a rounded measurement.
_ROUNDING_VARIANCE = 1 / 12


class QuadraticDiscriminantAnalysis(Discriminant[Moments]):
    """Normal classes, each with a covariance of its own.

    If some class's covariance is singular, the indicators of categories get a variance of 1/12 as
    noise in every class, so that no rare level outweighs the other columns.

    Parameters
    ----------
    solver : "svd" or "eigen", default="svd"
        A hint: both give the same model, and both allow shrinkage.
    reg_param : float in [0, 1], default=0.0
        How far to pull each covariance towards the identity, after any shrinkage.
    {shared}

    Attributes
    ----------
    priors_, means_ : ndarray
        Each class's probability and mean.
    covariance_ : list of ndarray of shape (n_terms, n_terms)
        Each class's covariance, divided by its weight, and shrunk.
    rotations_, scalings_ : list of ndarray
        Each covariance's principal axes, and the variances along them, largest first.
    indicators_ : Indicators
        Its `names` are those of the terms: the columns, with categories as indicators.

    Examples
    --------
    >>> X, y = [[-1], [1], [-9], [9]], ["near", "near", "far", "far"]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['far', 'near', 'far']
    """

    _rules = {**Discriminant._rules, "solver": Choice("svd", "eigen"), "reg_param": Real(0, 1)}

    reg_param: float

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def decision_function(self, X: Any) -> Floats:
        """Return each class's score or, for two classes, the log-odds of the second."""
        scores = self._scores(self._read_rows(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @cached_property
    def covariance_(self) -> list[Floats]:
        self._check_fitted()
        units = self._column_units
        return [self._covariance(k) / units / units[:, None] for k in range(len(self.classes_))]

    @property
    def rotations_(self) -> list[Floats]:
        return [axes[:, ::-1] for _, axes in self._principal_axes]

    @property
    def scalings_(self) -> list[Floats]:
        return [variances[::-1] for variances, _ in self._principal_axes]

    @cached_property
    def _principal_axes(self) -> list[Any]:
        with single_threaded_blas():
            return [np.linalg.eigh(covariance) for covariance in self.covariance_]

    def _measure(self, table: Table, codes: Codes, weights: Floats | None) -> Moments:
        design, n_classes = self._design(table), len(self.classes_)
        moments = class_moments(design, codes, n_classes, weights)
        if self.shrinkage == "auto":
            intensities = ledoit_wolf(design, codes, n_classes, weights)[1]
            for products, intensity in zip(moments.products, intensities, strict=True):
                squares = products.diagonal().copy()
                products *= 1 - intensity
                np.fill_diagonal(products, squares)
        return moments

    def _widen(self, earlier: Schema, batch: Table, weights: Floats | None) -> Moments:
        return self._widen_moments(self._statistics, batch, weights)

    def _solve(self) -> None:
        moments = self._statistics
        means, self._offsets = self._describe_classes(moments)
        overall = overall_variances(moments.weight, means, moments.squares.sum(axis=0))
        self._intensities = self._fixed_shrinkage, float(self.reg_param)
        n_classes, p = means.shape
        self._means, self._whiteners = means, np.empty((n_classes, p, p))
        log_sizes, singular = np.empty(n_classes), np.empty(n_classes, bool)
        # A level that one class lacks would outweigh all of the other columns, unless blurred.
        for blur in (0.0, _ROUNDING_VARIANCE):
            self._blur = blur
            with lapack():  # Once for all of the classes, which counts on small tables.
                for k in range(n_classes):
                    inverse = Inverse(self._covariance(k), overall, self.tol, self.n_jobs)
                    self._whiteners[k], log_sizes[k] = inverse.whitener()
                    singular[k] = inverse.was_singular
            if not (self.indicators_.shares and singular[moments.weight > 0].any()):
                break
        self._offsets -= log_sizes
        _ = self._kernel_arrays  # now, so that predicting changes nothing

    def _covariance(self, k: int) -> Floats:
        (shrinkage, pull), moments = self._intensities, self._statistics
        covariance = shrunk(moments.products[k] / (moments.weight[k] or 1), shrinkage)
        covariance, sources = shrunk(covariance, pull, target=1), self.indicators_.sources
        for index in self.indicators_.shares if self._blur else ():
            start, stop = np.searchsorted(sources, [index, index + 1])
            # Noise that sums to 0 over the levels, so it does not matter which of them is dropped.
            noise = np.eye(stop - start) - 1 / (stop - start + 1)
            covariance[start:stop, start:stop] += self._blur * noise
        return covariance

    @cached_property
    def _kernel_arrays(self) -> tuple[Floats, Floats]:
        return padded(self._means), padded(self._whiteners)

    def _scores(self, table: Table) -> Floats:
        design = self._design(table)
        out = np.empty((design.n_rows, len(self.classes_)))
        means, whiteners = self._kernel_arrays

        def score(rows: slice) -> bool:
            out[rows] = self._offsets
            span = rows.start, rows.stop
            return add_joint_normals(design.layout, *span, self._centre, means, whiteners, out)

        work = out.size * design.n_columns * (1 + design.n_columns // _PRODUCTS_A_CELL)
        if not all(map_blocks(score, design.n_rows, work, "Predicting", self.n_jobs)):
            design.require_finite(np.nan)
        return out

    def _check_state(self) -> None:
        super()._check_state()
        p, n_classes = len(self._centre), len(self.classes_)
        self._require_shapes(
            (self._means, (n_classes, p)),
            (self._whiteners, (n_classes, p, p)),
            (self._offsets, (n_classes,)),
        )
