"""Three ways to the coefficients: from a p x p factor, from n x n products, or by iteration.

Each minimises sum w (y - Xb - a)^2 + alpha |b|^2 for several targets, with one alpha for each.
"""

import math
from functools import cached_property, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blas import gram
from fastml._core.design import Design
from fastml._core.memory import require_memory
from fastml._core.moments import Moments, moments
from fastml._core.threads import Job
from fastml._core.triangles import SECONDS_A_PRODUCT, cholesky, condition, lapack, solve
from fastml._core.values import Array, Floats
from fastml.linear_model._factor import WELL_CONDITIONED, Factor

_EPSILON = np.finfo(np.float64).eps
# Wider strips of columns multiply nearer to BLAS's peak; narrower ones stay in the cache.
_LEAST_STRIP = 256
# More running sums share out more evenly; each takes n x n numbers.
_SUMS, _MOST_ROWS_BY_STRIPS = 4, 1_000
# BLAS is quicker than SciPy's sparse product for a column with this share of its rows filled.
_FILLED = 1 / 8


class Problem(NamedTuple):
    """The rows of one fit. The targets have one column each."""

    design: Design
    targets: Floats
    weights: Floats | None
    centred: bool

    def with_targets(self) -> Design:
        """Return the design with the targets as its last columns."""
        design = self.design
        return Design(design.table, design.indicators, design.n_jobs, self.targets)


class Solution(NamedTuple):
    """Coefficients, p x t, and the columns that they use. None where a solver cannot tell."""

    coef: Floats
    rank: int | None = None
    kept: Array | None = None


def solve_factor(
    factor: Factor, p: int, centred: bool, positive: bool = False, shortest: bool = False
) -> Solution:
    """Give aliased columns 0 or, if `shortest`, choose the solution of least norm."""
    q = len(factor.origin)
    coef = np.zeros((p, q - p))
    with lapack():
        if positive and p:
            from scipy.optimize import nnls

            root = factor.root(centred)
            scales = np.maximum(np.abs(root[:p, :p]).max(axis=0), np.finfo(np.float64).tiny)
            for index, effects in enumerate(root[:p, p:].T):
                coef[:, index] = nnls(root[:p, :p] / scales, effects, maxiter=30 * p)[0] / scales
        kept, root = factor.independent(np.arange(p), centred, np.arange(p, q))
        k = len(kept)
        if positive:
            return Solution(coef, k)
        coef[kept] = solve(root[:k, :k], root[:k, k:])
        if not (shortest and k < p):
            return Solution(coef, k, kept)
        # Every solution gives the same products with the independent columns' directions.
        full = factor.root(centred)[:, :p]
        rows = np.linalg.qr(full.T @ np.linalg.qr(full[:, kept]).Q).Q
        return Solution(rows @ (rows.T @ coef), k)


class Wide:
    """A table with more columns than rows: b = A'c with (AA' + alpha) c = y, for centred rows A."""

    def __init__(self, problem: Problem, measured: Moments) -> None:
        design, targets, weights, centred = self.problem = problem
        self.rows = np.arange(design.n_rows) if weights is None else np.flatnonzero(weights)
        n, p = len(self.rows), design.n_columns
        self.scales = scales = np.ones(n) if weights is None else np.sqrt(weights[self.rows])
        self.origin, offset = measured.origin * centred, measured.offset * centred
        self.targets = (targets[self.rows] - self.origin[p:] - offset[p:]) * scales[:, None]
        # Centring leaves every column at right angles to this unit vector.
        self.null = centred * scales / np.sqrt(measured.weight)
        require_memory(24 * n * n, f"The products of {n:,} rows")
        with lapack():
            if design.table.is_sparse:
                self.products = self._sparse_products(design.table.data[self.rows])
            else:
                self.products = self._dense_products(design.indicators.matrix(design.table))
            if weights is not None:
                self.products *= np.outer(scales, scales)
            # Centre exactly, then lift the null direction clear of zero: no answer depends on it.
            pull = self.products @ self.null
            pull -= self.null * (self.null @ pull + self.products.diagonal().mean()) / 2
            self.products -= np.column_stack([pull, self.null]) @ np.vstack([self.null, pull])

    def solve(self, alphas: Floats) -> Solution:
        """Return the coefficients, which have the least norm where alpha is 0."""
        n_free = len(self.rows) - self.problem.centred
        with lapack():
            if (alphas == alphas[0]).all():
                shifted = self.products.copy()
                shifted.flat[:: len(shifted) + 1] += alphas[0]
                root, scales = cholesky(shifted, self.problem.design.n_jobs)
                if root.diagonal().all() and condition(root) <= WELL_CONDITIONED:
                    root *= scales
                    dual = solve(root, solve(root, self.targets, transposed=True))
                    return Solution(self._from_dual(dual), n_free)
            left, squares, right = self._singular
            inverse = 1 / np.where(squares > 0, squares, np.inf)[:, None]
            effects = left.T @ self.targets * inverse / (1 + alphas * inverse)
            coef = self._from_dual(left @ effects) if right is None else right.T @ effects
            return Solution(coef, int(np.count_nonzero(squares)))

    def left_out(self, alphas: Floats) -> Floats:
        """Return each present row's error when it is left out, as rows x alphas x targets."""
        with lapack():
            squares, left = np.linalg.eigh(self.products)
            if squares[0] + alphas.min() < squares[-1] / WELL_CONDITIONED**2:
                left, squares, _ = self._singular
            left = left - np.outer(self.null, self.null @ left)
            inverses = 1 / (squares[:, None] + alphas)
            effects = inverses[:, :, None] * (left.T @ self.targets)[:, None]
            diagonal = left**2 @ inverses * self.scales[:, None]
            return np.asarray(np.tensordot(left, effects, 1) / diagonal[:, :, None])

    @cached_property
    def _singular(self) -> tuple[Floats, Floats, Floats | None]:
        """U, the squared singular values with rounding set to 0, and SV' if the rows are dense."""
        design, n = self.problem.design, len(self.rows)
        if design.table.is_sparse:
            lift = self.null @ self.products @ self.null
            squares, left = np.linalg.eigh(self.products - lift * np.outer(self.null, self.null))
            return left, np.where(squares > 4 * n * _EPSILON * squares[-1], squares, 0), None
        require_memory(32 * n * design.n_columns, f"The decomposition of {n:,} wide rows")
        centred = design.rows(self.rows, self.origin[: design.n_columns], self.scales)
        centred -= np.outer(self.null, self.null @ centred)
        left, values, right = np.linalg.svd(centred, full_matrices=False)
        values[values <= max(centred.shape) * _EPSILON * values[0]] = 0
        return left, values**2, right * values[:, None]

    def _sparse_products(self, matrix: Any) -> Floats:
        """Multiply rows as they are stored, but write out and centre the fuller columns."""
        matrix = matrix.astype(np.float64, copy=False)
        filled = np.bincount(matrix.indices, minlength=matrix.shape[1]) > matrix.shape[0] * _FILLED
        rest = matrix[:, ~filled] if filled.any() else matrix
        dense = matrix[:, filled].toarray() - self.origin[: matrix.shape[1]][filled]
        products = gram(dense.T, self.problem.design.n_jobs)
        products += (rest @ rest.T).toarray()
        return products

    def _dense_products(self, matrix: Array) -> Floats:
        """Centre and multiply a strip of columns at a time."""
        n, p, n_jobs = len(self.rows), matrix.shape[1], self.problem.design.n_jobs
        rows, width = slice(None) if n == len(matrix) else self.rows, max(n, _LEAST_STRIP)
        # `gram` shares out a large product itself. A small one is shared out by strips.
        n_sums = _SUMS if n <= _MOST_ROWS_BY_STRIPS else 1
        n_sums = min(n_sums, math.ceil(p / width))

        def add_up(first: int) -> Floats:
            total = np.zeros((n, n))
            for start in range(first * width, p, n_sums * width):
                job.raise_if_stopped()
                strip = slice(start, min(start + width, p))
                total += gram((matrix[rows, strip] - self.origin[strip]).T, n_jobs)
            return total

        with Job(n_jobs, cost=n * n * p / 2 * SECONDS_A_PRODUCT, label="Multiplying") as job:
            return reduce(iadd, job.map(add_up, range(n_sums)))

    def _from_dual(self, dual: Floats) -> Floats:
        dual = dual - np.outer(self.null, self.null @ dual)
        design = self.problem.design
        values = np.zeros((design.n_rows, dual.shape[1]))
        values[self.rows] = dual * self.scales[:, None]
        return np.asarray(design.transposed_product(values, self.origin[: design.n_columns]))


def measure(problem: Problem) -> Moments:
    """Return the mean and the squares of each column, and then of each target."""
    return moments(problem.with_targets(), problem.weights, diagonal=True)


def iterate(
    problem: Problem, measured: Moments, alphas: Floats, shortest: bool, tol: float, budget: int
) -> tuple[Solution, Array, bool]:
    """Solve by conjugate gradients. Also return each target's steps, and whether all converged."""
    design, targets, weights, centred = problem
    p, mean = design.n_columns, measured.mean
    centre = mean[:p] if centred else None
    squares = measured.products[:p] + (not centred) * measured.weight * mean[:p] ** 2

    def pull(values: Floats) -> Floats:
        return design.transposed_product(values if weights is None else values * weights, centre)

    def descend(index: int) -> tuple[Floats, int, bool]:
        alpha = alphas[index]
        # Scaling the columns speeds things up, but would change which solution is the shortest.
        diagonal = np.ones(p) if shortest and not alpha else squares + alpha
        units = 1 / np.where(diagonal > 0, diagonal, np.inf)
        coef, slope = np.zeros(p), pull(targets[:, index] - centred * mean[p + index])
        direction = units * slope
        first = size = slope @ direction
        for step in range(budget):
            if size <= tol**2 * first:
                return coef, step, True
            job.raise_if_stopped()
            bend = pull(design.product(direction, centre=centre)) + alpha * direction
            length = size / (direction @ bend)
            coef += length * direction
            slope -= length * bend
            former, size = size, slope @ (scaled := units * slope)
            direction = scaled + size / former * direction
            job.advance()
        return coef, budget, bool(size <= tol**2 * first)

    with lapack(), Job(design.n_jobs, cost=0, label="Iterating", in_caller=True) as job:
        coef, steps, converged = zip(*job.map(descend, range(len(alphas))), strict=True)
    return Solution(np.column_stack(coef)), np.array(steps), all(converged)
