"""Support vector regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import Regressor, fitting
from fastml._core.parameters import Real
from fastml._core.targets import read_targets
from fastml._core.values import Floats
from fastml._core.weights import read_weights
from fastml.svm._base import KernelMachine
from fastml.svm._dual import Problems


class SVR(KernelMachine, Regressor):
    """Support vector regression: the flattest function, at a cost for errors beyond `epsilon`.

    Parameters
    ----------
    C : float, default=1
        The cost of a unit of error, times the row's weight. Infinity allows none.
    epsilon : float, default=0.1
        The error that costs nothing. Like `C` and `tol`, it is in the units of y.
    {shared}

    Attributes
    ----------
    support_, support_vectors_ : ndarray
        The support vectors' training rows, and their values as the kernel gets them.
    dual_coef_ : ndarray of shape (1, n_vectors)
        Their multipliers.
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The solver's steps.
    fit_status_ : int
        0, or 1 if the solver stopped short of `tol`.

    Examples
    --------
    >>> from fastml.svm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2)
    array([7.])
    """

    _rules = {**KernelMachine._rules, "epsilon": Real(0)}
    _impossible = "no function passes within epsilon of all targets"

    epsilon: float

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        standardize: bool | str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the targets. A row's weight multiplies its C."""
        table = self._learn_table(X, self.categorical_features)
        targets = read_targets(y, table.n_rows)
        weights = read_weights(sample_weight, table.n_rows)
        costs = np.ones(table.n_rows) if weights is None else weights
        rows = np.flatnonzero(costs).astype(np.int32)
        matrix, source = self._learn_kernel(table, weights, rows)
        middle, bounds = np.median(targets[rows]), self._bounds(costs[rows])
        places, ends = np.arange(len(rows)), np.array([0, len(rows)])
        problem = Problems(places, targets[rows] - middle, -bounds, bounds, ends, self.epsilon)
        found = self._solve(source, rows, [lambda: problem], (1, len(rows)))
        self.n_iter_ = int(found.n_steps[0])
        support, intercept = rows[found.places], found.intercepts + middle
        self._keep_support(matrix, support, found.n_support, found.multipliers[None], intercept)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        return self._map_values(X, np.ravel)

    def _join(self, sums: Floats) -> Floats:
        return sums[:, 0]

    def _is_intact(self) -> bool:
        return self._has_layout(1, 1, 1)
