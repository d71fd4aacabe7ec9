"""Logistic regression without a penalty: aliased columns, separation, and Firth's fit.

Here the first class is the baseline, so a softmax keeps its first column of parameters fixed.
"""

from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core import triangles
from fastml._core.blas import single_threaded_blas
from fastml._core.blocks import BLOCK_CELLS, PRODUCTS_AN_ENTRY, map_blocks
from fastml._core.design import Design
from fastml._core.moments import Moments
from fastml._core.primal.newton import Solution, minimise
from fastml._core.primal.objective import Objective, Point
from fastml._core.primal.passes import Curvature, Passes
from fastml._core.primal.search import last_step
from fastml._core.primal.steps import Cholesky
from fastml._core.values import Floats

Mask = NDArray[np.bool_]

# A column is aliased if those before it leave less than this share of its squares. Newton's method
# squares the condition number, so it could give such a column no more than a few digits.
_ALIASED = 1e-12
# Tight enough to be past every finite optimum, and loose enough for the Hessian to keep its digits.
_TOL, _FIRTH_TOL = 1e-5, 1e-8
# A Newton step below this, in log-odds for a deviation of each column, shows a finite optimum.
_NEGLIGIBLE = 1e-6
# Along a separating direction, each Newton step multiplies the variance by about e.
_GROWTH = 1.5
# A variance of this much over a column's squares has lost its digits, and can grow no further.
_FLAT_VARIANCE = 1e12
# Fisher's information is not the Hessian of Firth's objective, so BFGS gets steps to correct it.
_FIRTH_PATIENCE = 15


class Likelihood(NamedTuple):
    """What the tests need. P counts the columns and then the intercept, and K the classes.

    `covariance` is that of the solver's parameters, about `centre`, as a P x M x P x M array for M
    margins. `unbounded` is P x K x K: whether a term's contrast of two classes has no finite
    estimate. Weights are `counted` if they stand for repeated rows. The null model fits the
    classes' shares if this one `has_constant`: an intercept, or columns that add up to one.
    """

    centre: Floats
    covariance: Floats
    aliased: Mask
    unbounded: Mask
    log_likelihood: float
    null_log_likelihood: float
    mean: Floats
    class_weights: Floats
    counted: bool
    firth: bool
    converged: bool
    has_intercept: bool
    has_constant: bool

    @property
    def weight(self) -> float:
        return float(self.class_weights.sum())


def find_aliased(found: Moments, centred: bool, n_jobs: int | None) -> Mask:
    """Mark each column that is a combination of earlier ones, the intercept among them."""
    products = found.products + (not centred) * found.weight * np.outer(found.mean, found.mean)
    with triangles.lapack():
        return np.asarray(triangles.cholesky(products, n_jobs, _ALIASED)[0].diagonal() == 0)


def maximise_likelihood(
    passes: Passes,
    found: Moments,
    fixed: Mask,
    counted: bool,
    firth: bool,
    tol: float,
    max_iter: int,
    start: Floats | None,
) -> tuple[Solution, Likelihood]:
    """Fit, and measure the information at the fit. `fixed` marks the terms that are left out."""
    plain = Objective(passes, np.zeros(len(fixed)), None, fixed, baseline=True)
    columns, totals = passes.columns, passes.class_weights
    has_constant = bool(
        not fixed[-1] or find_aliased(found, True, columns.design.n_jobs).sum() > fixed[:-1].sum()
    )
    shares = totals / totals.sum() if has_constant else np.full(len(totals), 1 / len(totals))
    null_loss = -float(totals @ np.log(shares))
    unbounded = np.zeros((len(fixed), len(totals), len(totals)), bool)
    with single_threaded_blas():
        if firth:
            solution = minimise(_Firth(plain), min(tol, _FIRTH_TOL), max_iter, start, null_loss)
        else:
            solution = minimise(plain, min(tol, _TOL), max_iter, start, null_loss)
        point, step, covariance, _ = _inspect(plain, solution.theta)
        deviations = np.sqrt(columns.squares / columns.weight)[:, None]
        if solution.converged and not firth:
            if np.abs(step.reshape(plain.shape) * deviations).max() > _NEGLIGIBLE:
                plain.patience = 0
                finish = minimise(plain, _TOL, max_iter, solution.theta, null_loss)
                solution = finish._replace(n_iter=min(solution.n_iter + finish.n_iter, max_iter))
                point, step, covariance, unbounded = _probe(plain, solution.theta)
                unbounded &= solution.converged
            theta = point.theta if unbounded.any() else last_step(plain, point, point.theta + step)
            solution = solution._replace(theta=theta)
    return solution, Likelihood(
        columns.centre,
        covariance,
        fixed[:-1],
        unbounded,
        -point.value,
        -null_loss,
        columns.mean,
        totals,
        counted,
        firth,
        solution.converged,
        not fixed[-1],
        has_constant,
    )


def uncentre(covariance: Floats, centre: Floats) -> Floats:
    """Return a P x M x P x M covariance for the intercept at 0, not at the centre."""
    moved = covariance.copy()
    moved[-1] -= np.einsum("j,jklm->klm", centre, moved[:-1])
    moved[:, :, -1] -= np.einsum("l,jklm->jkm", centre, moved[:, :, :-1])
    return moved


def extended_rows(design: Design, rows: slice | NDArray[np.intp], centre: Floats) -> Floats:
    """Return centred rows that end in a 1."""
    values = design.rows(rows, centre)
    return np.column_stack([values, np.ones(len(values))])


def probabilities(margins: Floats) -> Floats:
    """Return the probability of each class that has a margin."""
    from scipy.special import expit, softmax

    return np.asarray(expit(margins) if margins.shape[1] == 1 else softmax(margins, axis=1))


def margin_covariances(values: Floats, covariance: Floats) -> Floats:
    """Return the M x M covariance of each row's margins."""
    from scipy.sparse import csr_array

    size, k = covariance.shape[:2]
    is_hollow = PRODUCTS_AN_ENTRY * np.count_nonzero(values) < values.size
    halves = (csr_array(values) if is_hollow else values) @ covariance.reshape(size, -1)
    return np.asarray(values[:, None, None] @ halves.reshape(len(values), k, size, k))[:, :, 0]


class _Firth(Objective):
    """The loss minus half the log-determinant of the information."""

    least_patience = _FIRTH_PATIENCE

    def __init__(self, plain: Objective) -> None:
        vars(self).update(vars(plain), patience=_FIRTH_PATIENCE)
        self._plain = plain

    def at(self, theta: Floats, curvature: Curvature = "none", grain: float = 0.0) -> Point:
        point, _, covariance, log_determinant = _inspect(self._plain, theta)
        pull = self.passes.gather(partial(_firth_pull, theta.reshape(self.shape), covariance), add)
        gradient = point.gradient - pull / 2
        gradient[self.fixed] = 0
        value = point.value - log_determinant / 2
        return Point(theta, value, gradient, None if curvature == "none" else point.curvature)


def _firth_pull(theta: Floats, covariance: Floats, passes: Passes) -> Floats:
    """Return these rows' part of the gradient of the information's log-determinant."""
    columns, (size, k) = passes.columns, theta.shape

    def adjust(rows: slice) -> Floats:
        values = extended_rows(columns.design, rows, columns.centre)
        p, spread = probabilities(values @ theta), margin_covariances(values, covariance)
        pull = np.einsum("ikk->ik", spread) - 2 * np.einsum("ikl,il->ik", spread, p)
        pull = p * (pull - (p * pull).sum(axis=1, keepdims=True))
        if columns.weights is not None:
            pull *= columns.weights[rows, None]
        return np.asarray(values.T @ pull)

    n_rows, n_jobs = columns.design.n_rows, columns.design.n_jobs
    with single_threaded_blas():
        parts = map_blocks(
            adjust, n_rows, n_rows * size * k * k, "Fitting", n_jobs, BLOCK_CELLS // 8
        )
    return np.ravel(sum(parts))


def _inspect(objective: Objective, theta: Floats) -> tuple[Point, Floats, Floats, float]:
    """Return the point, its Newton step, and its exact Hessian's inverse and log-determinant."""
    point = objective.at(theta, "full")
    factor = Cholesky(np.asarray(point.curvature), objective.passes.columns.design.n_jobs)
    inverse = factor.inverse()
    inverse[objective.fixed, objective.fixed] = 0
    step, covariance = inverse @ -point.gradient, inverse.reshape(objective.shape * 2)
    return point, step, covariance, factor.log_determinant()


def _probe(objective: Objective, theta: Floats) -> tuple[Point, Floats, Floats, Mask]:
    """Inspect one more Newton step, and mark the contrasts whose variance has no bound."""
    columns = objective.passes.columns
    point, step, earlier, _ = _inspect(objective, theta)
    further, covariance = last_step(objective, point, theta + step), earlier
    if not (is_refused := further is point.theta):
        point, step, covariance, _ = _inspect(objective, further)
    before, after = (_variances(c, columns.centre) for c in (earlier, covariance))
    unbounded = after > _GROWTH * before
    # Distant or nearly aliased columns have vast variances too, so those count only after growth or
    # a refused step.
    if unbounded.any() or is_refused:
        unbounded |= after * columns.squares[:, None, None] > _FLAT_VARIANCE
    return point, step, covariance, unbounded


def _variances(covariance: Floats, centre: Floats) -> Floats:
    """Return the variance of each term's contrast between each two classes."""
    blocks = np.einsum("jkjl->jkl", uncentre(covariance, centre))
    if blocks.shape[1] == 1:
        blocks = np.pad(blocks, [(0, 0), (1, 0), (1, 0)])
    own = np.einsum("jkk->jk", blocks)
    return np.asarray(own[:, :, None] + own[:, None] - blocks - blocks.transpose(0, 2, 1))
