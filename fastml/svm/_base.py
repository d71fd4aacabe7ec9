"""What the kernel machines share: the kernel, the solver's settings and the support vectors."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fastml._core.errors import ConvergenceWarning, warn
from fastml._core.estimator import Estimator, Traits
from fastml._core.features import STANDARDIZE, Features
from fastml._core.output import is_sparse
from fastml._core.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    Boolean,
    Choice,
    Integer,
    Real,
    Satisfies,
)
from fastml._core.table import Table
from fastml._core.values import Array, Floats
from fastml._kernels.smo import Outcome
from fastml.svm._dual import Problems, Settings, Solutions, solve_all
from fastml.svm._expansion import Machines, normals
from fastml.svm._kernel import Kernel, RowIds, called_on, in_layout, learn_kernel

_SHARED_PARAMETERS = """\
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, \
default="rbf"
    With "precomputed", X holds the kernel's values against the training rows. A callable
    gets two matrices, and returns a value for each pair of their rows.
degree : int, default=3
    The power of "poly".
gamma : {"scale", "auto"} or float, default="scale"
    The factor of a product or squared distance. "scale" is 1 over the sum of the columns'
    variances, and "auto" 1 over their number.
coef0 : float, default=0
    What "poly" and "sigmoid" add to a product.
tol : float, default=1e-3
    The widest violation of the optimality conditions that may remain, over all rows.
shrinking : bool, default=True
    Whether to set aside rows that look settled. They are checked again at the end.
cache_size : float, default=200
    Megabytes for kernel values, over all threads. The model does not depend on it beyond `tol`.
max_iter : int, default=-1
    The most steps, each of two multipliers, for one machine. -1 is a finite budget that grows
    with the rows.
verbose : bool or int, default=False
    Has no effect: a long fit shows its progress in any case.
standardize : bool or "auto", default="auto"
    Whether numeric columns get mean 0 and variance 1. "auto" does so if the table has
    categories or dates.
categorical_features : list, optional
    Columns of numbers that stand for categories.
n_jobs : int, optional
    The most threads to use. A callable kernel runs on one."""


class KernelMachine(Estimator):
    """The base of SVC and SVR."""

    _rules = {
        "C": Real(0, math.inf, closed="right"),
        "kernel": Choice("linear", "poly", "rbf", "sigmoid", "precomputed")
        | Satisfies(callable, "a callable"),
        "degree": Integer(0, 2**31 - 1),
        "gamma": Choice("scale", "auto") | Real(0),
        "coef0": Real(-math.inf, math.inf, closed="neither"),
        "tol": Real(0, closed="neither"),
        "shrinking": Boolean(),
        "cache_size": Real(0, closed="neither"),
        "max_iter": Integer(-1),
        "verbose": Boolean() | Integer(0),
        "standardize": STANDARDIZE,
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
    }
    _traits = Traits(sparse=True)
    # What is wrong when a hard margin has no solution.
    _impossible: ClassVar[str]
    _shared_parameters = _SHARED_PARAMETERS

    C: float
    kernel: str | Callable[..., Any]
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    standardize: bool | str
    categorical_features: Any
    n_jobs: int | None

    @property
    def coef_(self) -> Floats:
        """A linear kernel's weights: a row for each machine, a column for each of the vectors'."""
        self._check_fitted()
        if self._kernel.name != "linear":
            raise AttributeError("coef_ is only available with kernel='linear'.")
        parts = self._normals()
        parts = parts.toarray() if is_sparse(parts) else parts
        return self._join(parts.T.reshape(parts.shape[1], len(self.n_support_), -1)).T

    def _learn_kernel(self, table: Table, weights: Floats | None, rows: RowIds) -> tuple[Any, Any]:
        """Learn how to measure the training rows. Return their matrix, and the solver's source."""
        self.shape_fit_ = table.n_rows, table.n_columns
        self._features = None
        table.require_finite(allow_missing=False)
        if self.kernel != "precomputed":
            self._features = Features(table, weights, self.standardize, self.n_jobs)
        elif table.n_rows != table.n_columns:
            raise ValueError(
                "A precomputed kernel must be a square matrix, with a column for each training "
                f"row; got shape {self.shape_fit_}."
            )
        matrix = self._matrix(table)
        if callable(self.kernel):
            self._kernel = Kernel("callable", np.zeros(matrix.shape[1]))
            return matrix, called_on(self.kernel, matrix, matrix)
        if self.kernel == "precomputed":
            self._kernel = Kernel("precomputed", np.zeros(matrix.shape[1]))
            return matrix, matrix
        formula = self.kernel, self.gamma, float(self.coef0), int(self.degree)
        source = in_layout(matrix, rows)
        self._kernel = learn_kernel(*formula, source, weights, rows, self.n_jobs)
        return matrix, source

    def _matrix(self, table: Table) -> Any:
        if self._features is not None:
            return self._features.matrix(table)
        if table.is_sparse or not table.schema.is_numeric:
            raise ValueError(
                "A precomputed kernel must be a dense matrix of numbers, not a sparse one or one "
                "with categories or dates."
            )
        return table.indicators().matrix(table)

    def _bounds(self, weights: Floats) -> Floats:
        """Return the bound of each row's multiplier."""
        with np.errstate(over="ignore"):
            bounds = self.C * weights
        if math.isfinite(self.C) and not 0 < bounds.min() <= bounds.max() < math.inf:
            raise ValueError(
                f"C={self.C} times the rows' weights, from {weights.min():.3g} to "
                f"{weights.max():.3g}, leaves the range of float64. Scale the weights."
            )
        return bounds

    def _solve(
        self,
        source: Any,
        rows: RowIds,
        posers: Sequence[Callable[[], Problems]],
        shape: tuple[int, int],
    ) -> Solutions:
        """Solve every problem, and report those that have no solution or did not reach it."""
        cache_bytes = int(min(self.cache_size * 2**20, 2**62))
        settings = Settings(self.tol, int(self.max_iter), self.shrinking, cache_bytes, self.n_jobs)
        solutions = solve_all(self._kernel, source, rows, posers, shape, settings)
        outcomes = set(solutions.outcomes.tolist())
        if Outcome.UNBOUNDED in outcomes:
            raise ValueError(
                f"With C=inf every row must be fitted, but {self._impossible} under this kernel. "
                "Use a finite C."
            )
        if Outcome.OVERFLOWED in outcomes:
            raise ValueError("The kernel's values times C overflow. Scale the columns, or lower C.")
        self.fit_status_ = int(Outcome.UNFINISHED in outcomes)
        if self.fit_status_:
            worst = solutions.gaps.argmax()
            doubt = f" It may be that {self._impossible}." if math.isinf(self.C) else ""
            if self._kernel.name in ("precomputed", "callable"):
                doubt += " Check that the kernel is symmetric."
            warn(
                f"{type(self).__name__} stopped after {solutions.n_steps[worst]:,} steps with an "
                f"optimality gap of {solutions.gaps[worst]:.3g}, above tol={self.tol}.{doubt} Try "
                "scaling the columns, as with standardize=True, or lower C, or raise max_iter or "
                "tol.",
                ConvergenceWarning,
            )
        return solutions

    def _keep_support(
        self, matrix: Any, support: RowIds, sizes: Array, coefficients: Floats, intercepts: Floats
    ) -> None:
        self.support_, self.n_support_ = support, sizes.astype(np.int32)
        self.dual_coef_ = coefficients
        self.support_vectors_: Any = np.empty((0, 0))
        if self._features is not None:
            self.support_vectors_ = matrix[support].astype(np.float64, copy=False)
        # A linear kernel takes centred rows, and these intercepts keep their digits.
        self._intercepts = intercepts
        self.intercept_ = intercepts.copy()
        if self._kernel.name == "linear":
            shifts = (self._normals() * self._kernel.centre).sum(axis=1)
            self.intercept_ -= self._join(shifts.reshape(1, len(sizes), -1))[0]
        _ = self._machines  # Packed now, so that predicting changes nothing.

    def _normals(self) -> Any:
        return normals(self._kernel, self.support_vectors_, self.n_support_, self.dual_coef_)

    def _join(self, sums: Floats) -> Floats:
        """Add up the groups' sums (axes: row, group, sum) into one column for each machine."""
        raise NotImplementedError

    @cached_property
    def _machines(self) -> Machines:
        vectors = self.support_ if self._features is None else self.support_vectors_
        return Machines(self._kernel, vectors, self.n_support_, self.dual_coef_)

    def _map_values(self, X: Any, finish: Callable[[Floats], Array]) -> Array:
        """Join `finish(values)` over blocks of rows. `values` has a column for each machine."""
        table = self._read_table(X)
        table.require_finite(allow_missing=False)
        return self._machines.map_sums(
            self._matrix(table),
            lambda sums: finish(self._join(sums) + self._intercepts),
            self.kernel,
            self.n_jobs,
        )

    def _check_state(self) -> None:
        super()._check_state()
        if not self._is_intact():
            raise self._damaged("its arrays do not agree")

    def _is_intact(self) -> bool:
        raise NotImplementedError

    def _has_layout(self, n_groups: int, n_sums: int, n_machines: int) -> bool:
        features, vectors, support = self._features, self.support_vectors_, self.support_
        n_columns = self.n_features_in_ if features is None else features.n_columns
        layouts: list[tuple[Any, tuple[int, ...], type]] = [
            (support, (support.size,), np.int32),
            (self.n_support_, (n_groups,), np.int32),
            (self.dual_coef_, (n_sums, support.size), np.float64),
            (self._intercepts, (n_machines,), np.float64),
            (vectors, (0, 0) if features is None else (support.size, n_columns), np.float64),
        ]
        if not (
            all(array.shape == shape and array.dtype == dtype for array, shape, dtype in layouts)
            and type(self._kernel) is Kernel
            and self._kernel.is_intact(n_columns)
            and (self._kernel.name == "precomputed") == (features is None)
            and self.n_support_.min() >= 0
            and self.n_support_.sum() == support.size
        ):
            return False
        if features is None:
            return bool(((support >= 0) & (support < n_columns)).all())
        if is_sparse(vectors):
            vectors.check_format()
        return features.is_intact() and getattr(vectors, "format", "csr") == "csr"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
