"""The linear support vector classifier, solved in the primal."""

import math
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.design import Design
from fastml._core.estimator import fitting
from fastml._core.features import STANDARDIZE
from fastml._core.moments import moments
from fastml._core.parameters import Choice, Real
from fastml._core.primal.estimator import PrimalClassifier, read_examples
from fastml._core.primal.newton import minimise
from fastml._core.primal.objective import Objective
from fastml._core.primal.passes import Columns, Kind, Loss, Passes
from fastml._core.primal.wide import RowSpace
from fastml._core.threads import Job
from fastml._core.triangles import lapack

# Smoothed this widely, the hinge is curved at the margins of 0 that a fit starts from.
_FIRST_WIDTH = 1.5
# A rough cost of one class's fit, to decide on threads.
_SECONDS_A_CELL = 2e-8


class LinearSVC(PrimalClassifier):
    """A support vector classifier with a linear kernel, for tables of any length.

    The fit minimises `C` times the weighted loss, plus a penalty on the coefficients. With more
    than two classes, each is fitted against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Half the squared L2 norm, or the L1 norm, which sets some coefficients to 0.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        What a row costs for falling short of a margin of 1.
    dual, verbose, random_state
        Checked, and without effect: one solver serves all, and draws nothing.
    tol : float, default=1e-4
        The squared hinge stops when a Newton step promises less than `tol**2` of the objective,
        and the hinge when the duality gap is below a tenth of `tol` of it.
    C : float, default=1.0
        The weight of the loss against the penalty.
    multi_class : {"ovr"}, default="ovr"
        One against the rest.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    intercept_scaling : float, default=1
        The intercept is penalised like the coefficient of a constant column of this value.
        Infinity leaves it free, as in `SVC`.
    class_weight : dict, "balanced" or None, default=None
        A factor for the weights of each class's rows.
    max_iter : int, default=1000
        The most times that the solver may measure the curvature; -1 leaves that to it.
    standardize : "auto" or bool, default="auto"
        Whether to penalise as if numeric columns were standardised. "auto" does so for a table
        that has categories or dates. `coef_` is in the table's own units either way.
    categorical_features : list or None, default=None
        Further columns to read as categories.
    n_jobs : int or None, default=None
        The most threads to use. None means every usable core.

    Attributes
    ----------
    classes_ : ndarray
        The labels that have any weight, sorted.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The slopes, for the columns that `indicators_.names` lists.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    n_iter_ : int
        The most iterations that any class used.

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> model = LinearSVC(loss="hinge", C=10).fit([[-3], [-1], [1], [2]], ["a", "a", "b", "b"])
    >>> model.coef_.round(3).tolist(), model.predict([[0.5]]).tolist()
    ([[1.0]], ['b'])
    """

    _rules = {
        **PrimalClassifier._rules,
        "penalty": Choice("l2", "l1"),
        "loss": Choice("squared_hinge", "hinge"),
        "C": Real(0, closed="neither"),
        "multi_class": Choice("ovr"),
        "intercept_scaling": Real(0, math.inf, closed="right"),
        "standardize": STANDARDIZE,
    }

    penalty: str
    loss: str
    C: float
    intercept_scaling: float
    standardize: bool | str

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        standardize: bool | str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A whole `sample_weight` counts its row that many times."""
        table = self._learn_table(X, self.categorical_features)
        self.classes_, codes, weights = read_examples(
            y, sample_weight, self.class_weight, table.n_rows
        )
        self.indicators_ = indicators = table.indicators(weights)
        design = Design(table, indicators, self.n_jobs)
        scaled = np.full(design.n_columns, False)
        if not table.schema.is_numeric if self.standardize == "auto" else self.standardize:
            scaled = ~np.isin(indicators.sources, list(indicators.shares))
        # Centring moves the intercept, so it is for free ones, and for the columns that ask for it.
        centred = (self.intercept_scaling == math.inf) | (scaled & (not table.is_sparse))
        found = moments(design, weights, diagonal=True)
        columns = Columns(design, weights, found, centred & self.fit_intercept)
        units = np.where(scaled & (columns.variances > 0), np.sqrt(columns.variances), 1)
        units = np.append(units, 1 / self.intercept_scaling)
        ridge, lasso = (
            (0 * units, units / self.C) if self.penalty == "l1" else (units**2 / self.C, None)
        )
        fixed = np.append(np.full(design.n_columns, False), not self.fit_intercept)

        def objective_of(positive: int) -> Objective:
            loss = Loss(Kind.SQUARED_HINGE)
            if self.loss == "hinge":
                loss = Loss(Kind.HINGE, _FIRST_WIDTH, *np.zeros((2, table.n_rows)))
            passes = Passes(columns, (codes == positive).astype(np.int32), 2, loss)
            return Objective(passes, ridge, lasso, fixed)

        solve = partial(minimise, tol=self.tol, max_iter=self._budget)
        if (n_classes := len(self.classes_)) == 2:
            solutions = [solve(objective_of(1))]
        else:
            cost = n_classes * table.n_cells * _SECONDS_A_CELL
            with lapack(), Job(self.n_jobs, cost=cost, label="Fitting") as job:
                span = cache(lambda: RowSpace(objective_of(0)))
                solutions = job.map(lambda k: solve(objective_of(k), span=span), range(n_classes))
        self._adopt(np.column_stack([solution.theta for solution in solutions]), columns.centre)
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        if not all(solution.converged for solution in solutions):
            self._warn_unconverged(self.n_iter_)
        return self
