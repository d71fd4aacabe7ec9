"""What least squares and ridge share: reading rows, choosing a solver, and predicting."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.design import Design
from fastml._core.errors import ConvergenceWarning, warn
from fastml._core.estimator import Regressor, Traits
from fastml._core.indicators import Indicators
from fastml._core.moments import Moments
from fastml._core.table import Table
from fastml._core.targets import read_targets
from fastml._core.triangles import SECONDS_A_PRODUCT, lapack
from fastml._core.values import Array, Floats
from fastml._core.weights import read_weights
from fastml.linear_model._factor import Factor, factorize
from fastml.linear_model._solvers import Problem, Solution, Wide, iterate, measure, solve_factor
from fastml.metrics import r2_score
from fastml.metrics._inputs import as_matrix

# The largest square matrix to factorise: beside sparse rows it soon dwarfs the table itself.
LARGEST_SIDE = {"sparse": 6_000, "dense": 20_000}
# The loosest tolerance at which iteration still stands in for an exact solver.
_LOOSEST_TOL = 1e-8
_MOST_STEPS = 10_000
# Ridge iterates first where it can afford this many steps.
_WORTHWHILE_STEPS = 60
_SECONDS_A_STEP, _SECONDS_A_STEP_CELL = 1e-4, 3e-9


class Fit(NamedTuple):
    """A solution, with the statistics that it came from, and the steps if it took any."""

    solution: Solution
    statistics: Factor | Moments
    steps: Array | None = None


class LinearRegressor(Regressor):
    """Predicts by `coef_` and `intercept_`, for one target or several."""

    _traits = Traits(sparse=True)

    fit_intercept: bool
    n_jobs: int | None
    indicators_: Indicators
    coef_: Floats
    intercept_: Any

    def predict(self, X: Any) -> Floats:
        """Return a number for each row, or one for each row and target."""
        return self._combine(self._design(X))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R^2: the weighted share of variance explained, averaged over the targets."""
        return mean_r2(self.predict(X), y, sample_weight)

    def _design(self, X: Any) -> Design:
        return Design(self._read_table(X), self.indicators_, self.n_jobs)

    def _combine(self, design: Design) -> Floats:
        """Work from a point among the rows, so that a far-off origin costs no digits."""
        if design.table.is_hollow:  # Most of its cells lie at the origin.
            return design.product(self.coef_.T, self.intercept_)
        level = self.intercept_ + (self.coef_ * self._centre).sum(axis=-1) + self._rounding
        return design.product(self.coef_.T, level, self._centre)

    def _read_targets(self, y: Any, n_rows: int, weights: Floats | None) -> Floats:
        return read_target_columns(y, n_rows)

    def _learn_problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        table = self._learn_table(X)
        weights = read_weights(sample_weight, table.n_rows)
        targets = self._read_targets(y, table.n_rows, weights)
        self._learn_terms(table, weights, targets.shape[1] == 1 and not is_2d(y))
        design = Design(table, self.indicators_, self.n_jobs)
        return Problem(design, targets, weights, self._centred)

    def _learn_terms(self, table: Table, weights: Floats | None, is_flat: bool) -> None:
        self.indicators_ = table.indicators(weights, drop_first=self._drops_first)
        self._centred, self._is_flat = bool(self.fit_intercept), is_flat

    @property
    def _drops_first(self) -> bool:
        """Whether a category's first level would be aliased."""
        return self.fit_intercept

    def _read_problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        """Read rows as `fit` did."""
        design = self._design(X)
        weights = read_weights(sample_weight, design.n_rows)
        targets = self._read_targets(y, design.n_rows, weights)
        if targets.shape[1] != (n_targets := len(np.atleast_2d(self.coef_))):
            raise ValueError(f"y has {targets.shape[1]} targets, but the model has {n_targets}.")
        return Problem(design, targets, weights, self._centred)

    def _adopt(self, coef: Floats, statistics: Factor | Moments) -> None:
        """Keep coefficients, p x t, for rows with these means."""
        p, coef = len(coef), np.ascontiguousarray(coef.T)
        origin, offset = statistics.origin * self._centred, statistics.offset * self._centred
        level = origin[p:] + (offset[p:] - (coef * offset[:p]).sum(axis=1))
        shift = (coef * origin[:p]).sum(axis=1)
        intercept = level - shift
        self._centre, self._rounding = origin[:p], level - (intercept + shift)
        self.coef_ = coef[0] if self._is_flat else coef
        self.intercept_ = intercept[0] if self._is_flat else intercept

    def _check_state(self) -> None:
        super()._check_state()
        indicators, coef = self.indicators_, self.coef_
        if not (
            type(indicators) is Indicators
            and indicators.schema == self.schema_
            and indicators.is_intact()
            and coef.shape[-1:] == self._centre.shape == indicators.sources.shape
            and coef.ndim in (1, 2)
            and self._rounding.shape == (len(np.atleast_2d(coef)),)
            and np.shape(self.intercept_) in ((), self._rounding.shape)
            and coef.dtype == self._centre.dtype == np.float64
        ):
            raise self._damaged("its coefficients do not fit its columns")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def read_target_columns(y: Any, n_rows: int) -> Floats:
    """Return finite targets, one column for each. Never write to them."""
    if (matrix := as_matrix(y)) is not None:
        return np.column_stack([read_targets(column, n_rows) for column in matrix.T])
    if is_2d(y):
        y = np.asarray(y)[:, 0]
    return read_targets(y, n_rows)[:, None]


def mean_r2(predicted: Floats, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
    """Return R^2, averaged over the targets."""
    targets = read_target_columns(y, len(predicted))
    return float(r2_score(targets, predicted, sample_weight=sample_weight))


def fits_in_a_square(design: Design, side: int) -> bool:
    """Say whether a matrix with this many rows and columns is small enough to factorise."""
    return side <= LARGEST_SIDE["sparse" if design.is_sparse else "dense"]


def count_present(problem: Problem) -> int:
    """Return the number of rows of positive weight."""
    weights = problem.weights
    return problem.design.n_rows if weights is None else int(np.count_nonzero(weights))


def fit_problem(
    problem: Problem,
    alphas: Floats,
    is_wide: bool,
    *,
    positive: bool = False,
    tol: float = _LOOSEST_TOL,
    max_iter: int | None = None,
) -> Fit:
    """Solve in the smaller of p x p and n x n, or iterate. A factor holds the least penalty."""
    design, p = problem.design, problem.design.n_columns
    is_wide = is_wide and not positive
    side = count_present(problem) if is_wide else p
    must_iterate = not (positive or fits_in_a_square(design, side))
    budget = _MOST_STEPS if max_iter in (None, -1) else int(max_iter or 0)
    if not must_iterate:
        may_iterate = design.is_sparse and alphas.all() and not positive
        budget = min(budget, _affordable_steps(design.table, side) // len(alphas)) * bool(
            may_iterate
        )
    if must_iterate or budget >= _WORTHWHILE_STEPS:
        measured = measure(problem)
        tol = min(tol, _LOOSEST_TOL)
        solution, steps, converged = iterate(problem, measured, alphas, is_wide, tol, budget)
        if must_iterate and not converged:
            warn(
                f"Least squares on {p:,} columns did not converge in {budget:,} steps. A larger "
                "penalty, as Ridge's alpha, converges sooner.",
                ConvergenceWarning,
            )
        if must_iterate or converged:
            return Fit(solution, measured, steps)
    if is_wide:
        measured = measure(problem)
        return Fit(Wide(problem, measured).solve(alphas), measured)
    least = alphas.min()
    with lapack():  # Once for all of the steps, which counts on small tables.
        factor = factorize(problem.with_targets(), problem.weights, least)
        return Fit(solve_penalised(factor, p, alphas - least, problem.centred, positive), factor)


def solve_penalised(
    factor: Factor,
    p: int,
    alphas: Floats,
    centred: bool,
    positive: bool = False,
    shortest: bool = False,
) -> Solution:
    """Solve for each target with its own further penalty."""
    solution = solve_factor(factor.penalised(alphas[0], p), p, centred, positive, shortest)
    for alpha in set(alphas.tolist()) - {alphas[0]}:
        coef = solve_factor(factor.penalised(alpha, p), p, centred, positive, shortest).coef
        solution.coef[:, alphas == alpha] = coef[:, alphas == alpha]
    return solution


def is_2d(y: Any) -> bool:
    """Say whether targets come as a table, even of one column."""
    return len(y.shape if hasattr(y, "shape") else np.asarray(y, object).shape) == 2


def _affordable_steps(table: Table, side: int) -> int:
    """Return how many steps of iteration take half as long as a factorisation."""
    direct = side**2 * (side / 6 + 400) * SECONDS_A_PRODUCT / 2
    return int(direct / (_SECONDS_A_STEP + table.n_cells * _SECONDS_A_STEP_CELL))


def has_lone_level(problem: Problem) -> bool:
    """Say whether some category has one row, and so would be unknown if that were left out."""
    table = problem.design.table
    present = None if problem.weights is None else np.sign(problem.weights)
    shares = problem.design.indicators.shares
    return any((table.level_weights(index, present) == 1).any() for index in shares)


def check_factor(model: LinearRegressor, factor: Factor | None) -> None:
    """Refuse a loaded factor that does not fit the model's columns and targets."""
    q = sum(np.atleast_2d(model.coef_).shape)
    if factor is not None and not (
        type(factor) is Factor
        and [(part.shape, part.dtype) for part in factor[1:]]
        == [(shape, np.dtype(float)) for shape in ((q,), (q,), (q, q))]
    ):
        raise ValueError(f"This {type(model).__name__} is damaged: its factor has the wrong shape.")
