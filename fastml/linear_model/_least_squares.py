"""Ordinary and weighted least squares, on the target or on its logarithm."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.batches import Widening, read_batch
from fastml._core.estimator import fitting
from fastml._core.parameters import N_JOBS, Boolean, Real
from fastml._core.table import Table
from fastml._core.triangles import lapack, stacked
from fastml._core.values import Floats, object_array
from fastml._core.weights import read_weights
from fastml.linear_model._base import check_factor, fit_problem, has_lone_level
from fastml.linear_model._factor import Factor, factorize
from fastml.linear_model._inference import FittedRows
from fastml.linear_model._solvers import Solution, solve_factor
from fastml.linear_model._tested import TestedRegressor

# Nearer to 1 than this, dividing by one minus the leverage loses too many digits.
_HIGHEST_LEVERAGE = 1 - 1e-6


class LinearRegression(TestedRegressor):
    """Least squares, with standard errors, tests and intervals from the same fit.

    A column that earlier ones explain exactly is aliased: its coefficient is 0. With more
    coefficients than rows, the fit is the one of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept. If so, each categorical column's first level is the baseline.
    copy_X : bool, default=True
        It has no effect: X is never changed.
    tol : float, default=1e-6
        Tables too large to factorise are iterated to this relative gradient, or 1e-8 if less.
    n_jobs : int, optional
        The most threads to use. By default, every core.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
        One coefficient for each of `indicators_.names`.
    intercept_ : float or ndarray of shape (n_targets,)
        The prediction for a row of zeros.
    aliased_ : ndarray of str
        The names of the aliased columns.
    rank_ : int or None
        The number of independent columns besides the intercept; None after iteration.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5])
    >>> model.summary().p_value.round(3)
    array([0.101, 0.124])
    """

    _rules = {
        "fit_intercept": Boolean(),
        "copy_X": Boolean(),
        "tol": Real(0),
        "n_jobs": N_JOBS,
        "positive": Boolean(),
    }

    tol: float
    positive: bool

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or each column of `y`. A weight counts its row that many times."""
        return self._fit_rows(X, y, sample_weight, precision=False)

    @fitting
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows to those fitted so far. They may bring new categories."""
        if (previous := self._previous) is None:
            problem = self._learn_problem(X, y, sample_weight)
        else:
            batch = read_batch(previous.schema_, X, self.n_jobs)
            earlier = self._continue_from(
                previous, batch, read_weights(sample_weight, batch.n_rows)
            )
            problem = self._read_problem(batch, y, sample_weight)
        factor = factorize(problem.with_targets(), problem.weights)
        rows = FittedRows.of(problem.design.n_rows, problem.weights)
        if previous is not None:
            factor, rows = earlier.merge(factor), previous.rows_.merge(rows)
        return self._fit_factor(factor, rows)

    @cached_property
    def singular_(self) -> Floats:
        """The singular values of the weighted columns, centred if there is an intercept."""
        self._check_fitted()
        if self.factor_ is None:
            raise AttributeError("singular_ is not kept for a wide or an iterated fit.")
        p = len(self.indicators_.sources)
        with lapack():
            return np.linalg.svdvals(self.factor_.root(self._centred)[:p, :p])

    @fitting
    def _fit_precision(self, X: Any, y: ArrayLike, weights: ArrayLike | None) -> Self:
        """Fit with weights that are the inverse of each row's variance, up to a common factor."""
        return self._fit_rows(X, y, weights, precision=True)

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any, precision: bool) -> Self:
        problem = self._learn_problem(X, y, sample_weight)
        self.rows_ = FittedRows.of(problem.design.n_rows, problem.weights, precision)
        alphas = np.zeros(problem.targets.shape[1])
        solution, statistics, _ = fit_problem(
            problem, alphas, self._is_wide(), positive=self.positive, tol=self.tol
        )
        self._keep(solution, statistics)
        return self

    def _fit_factor(self, factor: Factor, rows: FittedRows) -> Self:
        """Fit from the statistics of rows alone, given `indicators_`."""
        self.rows_, p = rows, len(self.indicators_.sources)
        self._keep(solve_factor(factor, p, self._centred, self.positive, self._is_wide()), factor)
        return self

    def _is_wide(self) -> bool:
        return self.rows_.n < len(self.indicators_.sources) + self._centred

    def _keep(self, solution: Solution, statistics: Any) -> None:
        self._adopt(solution.coef, statistics)
        self.factor_ = statistics if isinstance(statistics, Factor) else None
        self.rank_, self.aliased_, self._untested = solution.rank, object_array([]), None
        if solution.kept is None:
            reason = "wide" if self._is_wide() else "iterated"
            self._untested = "positive" if self.positive else reason
        elif len(solution.kept) < len(solution.coef):
            self.aliased_ = np.delete(self.indicators_.names, solution.kept)

    def _continue_from(self, previous: Self, batch: Table, weights: Floats | None) -> Factor:
        """Take in a batch's levels, and return the earlier rows' factor with room for them."""
        if previous.factor_ is None:
            raise ValueError(
                "partial_fit cannot add rows to a fit that was wide or iterated, which keeps no "
                "factor. Use partial_fit from the first rows on."
            )
        if previous.rows_.weighting == "precision" or previous._centred != self.fit_intercept:
            raise ValueError("partial_fit cannot change fit_intercept, or what the weights mean.")
        vars(self).update({name: getattr(previous, name) for name in previous._learned})
        weight, origin, offset, root = previous.factor_
        widening = Widening(previous.indicators_, weight, batch, weights)
        self._adopt_schema(batch.schema)
        self.indicators_, restate = widening.indicators, widening.restate
        if widening.adds_terms:
            root = restate(root)
            root = stacked(np.zeros((root.shape[1], root.shape[1])), root)
        return Factor(weight, restate(origin, 1), restate(offset), root)

    def _predict_left_out(
        self, X: Any, y: Any, sample_weight: Any, values: None, method: str
    ) -> list[Floats] | None:
        design, targets, weights, _ = problem = self._read_problem(X, y, sample_weight)
        if self._untested or has_lone_level(problem):
            return None
        leverage = self._basis.leverage(design) * (1 if weights is None else weights)
        if leverage.max() > _HIGHEST_LEVERAGE or (
            len(self.aliased_) and self.rows_.n_present <= design.n_columns + self._centred
        ):  # Without some row, the rank would fall or the table would be wide.
            return None
        predicted = self._combine(design)
        residuals = targets - predicted.reshape(targets.shape)
        return [(targets - residuals / (1 - leverage[:, None])).reshape(predicted.shape)]

    def _check_state(self) -> None:
        super()._check_state()
        check_factor(self, self.factor_)


class LogLinearRegression(LinearRegression):
    """Least squares on log(y + shift), for targets whose effects and errors multiply.

    The coefficients and `summary` are on the scale of the logarithm. Predictions and intervals are
    on that of y, where a prediction is the median for its row, and not the mean.

    Parameters
    ----------
    shift : float, default=0.0
        Added to y before the logarithm is taken. 1 admits targets of 0.
    fit_intercept, tol, n_jobs, positive
        As for `LinearRegression`.

    Examples
    --------
    >>> LogLinearRegression().fit([[0], [1], [2]], [1, 10, 100]).predict([[3]]).round()
    array([1000.])
    """

    _rules = {
        **{name: rule for name, rule in LinearRegression._rules.items() if name != "copy_X"},
        "shift": Real(-np.inf, closed="neither"),
    }
    _title = "Least squares on the logarithm of the target"

    shift: float

    def __init__(
        self,
        *,
        shift: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self._keep_params(locals())

    def predict(self, X: Any) -> Floats:
        """Return the median target for each row."""
        return self._undo(super().predict(X))

    def predict_interval(
        self,
        X: Any,
        kind: Literal["prediction", "confidence"] = "prediction",
        level: float = 0.95,
        *,
        precision: ArrayLike = 1.0,
    ) -> tuple[Floats, Floats]:
        """Return limits for a new observation or for the median. See `LinearRegression`."""
        lower, upper = super().predict_interval(X, kind, level, precision=precision)
        return self._undo(lower), self._undo(upper)

    def _undo(self, logarithms: Floats) -> Floats:
        return np.exp(logarithms) - self.shift

    def _read_targets(self, y: Any, n_rows: int, weights: Floats | None) -> Floats:
        shifted = super()._read_targets(y, n_rows, weights) + self.shift
        if weights is not None:
            shifted[(weights[:, None] == 0) & (shifted <= 0)] = 1
        if (least := shifted.min(axis=1)).min() <= 0:
            row = least.argmin()
            raise ValueError(
                f"y + shift must be positive to have a logarithm, but is {least[row]} in row "
                f"{row}. Raise shift, or use LinearRegression."
            )
        return np.log(shifted)

    def _predict_left_out(self, *arguments: Any) -> list[Floats] | None:
        found = super()._predict_left_out(*arguments)
        return found and [self._undo(found[0])]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.shift <= 0
        return tags
