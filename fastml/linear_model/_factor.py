"""The triangular factor of a table's columns: all that least squares needs of the rows.

Cholesky's method gets it from one pass of moments, but squares the condition number. Where that
would cost digits, a second pass measures what is left of the few columns at fault, or else folds
the rows in by Householder reflections.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml._core.design import Design
from fastml._core.moments import moments
from fastml._core.threads import Job
from fastml._core.triangles import (
    SECONDS_A_PRODUCT,
    cholesky,
    condition,
    lapack,
    lengths,
    solve,
    stacked,
)
from fastml._core.values import Array, Floats
from fastml._kernels.householder import fold_design, fold_rows

_EPSILON = np.finfo(np.float64).eps
# The rounding of a smaller column has a square that float64 cannot hold.
_LEAST_SIZE = 1e-125
# Up to this scaled condition number, Cholesky's coefficients keep ten digits of the largest.
WELL_CONDITIONED = 1e3
# Where QR costs next to nothing, it takes over much sooner, for the sake of the smallest.
_NEARLY_ORTHOGONAL, _QUICK_QR_SECONDS = 20, 2e-4
# Up to this one, refinement restores them: for sparse rows, which QR would write out in full.
_REFINABLE = 1e6
_LONGEST_SPARSE_QR_SECONDS = 0.2
# A target's remainder below this share of its length has lost too many digits to subtraction.
_CLOSE_FIT = 1e-2
# Only a remainder within this factor of the worst rounding so far gets the full test for aliasing.
_SUSPECT = 1e4
# Columns with less than this share of their squares left are measured again, if they are few.
_WEAK, _FEW_WEAK = 1e-4, 1 / 8
# More chunks of rows share out more evenly; each costs a triangle, and its merging.
_CHUNKS, _ROWS_A_COLUMN, _LEAST_CHUNK_SECONDS = 8, 32, 5e-4


class Factor(NamedTuple):
    """The total weight, the mean as `origin + offset`, and R: R'R sums the products about it."""

    weight: float
    origin: Floats
    offset: Floats
    triangle: Floats

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def merge(self, other: "Factor") -> "Factor":
        """Return the factor of both sets of rows together."""
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = gap * np.sqrt(self.weight * (other.weight / weight))
        triangle = stacked(self.triangle, np.vstack([between, other.triangle]))
        return Factor(weight, self.origin, self.offset + gap * (other.weight / weight), triangle)

    def penalised(self, penalty: float, n_columns: int) -> "Factor":
        """Return the factor with `penalty` added to the squares of the leading columns."""
        if not penalty:
            return self
        rows = np.sqrt(penalty) * np.eye(n_columns, len(self.origin))
        return self._replace(triangle=stacked(self.triangle, rows))

    def root(self, centred: bool) -> Floats:
        """Return the triangle of the products about the mean, or about 0. Never write to it."""
        if centred:
            return self.triangle
        return stacked(self.triangle, np.sqrt(self.weight) * self.mean[None])

    def noise(self, centred: bool) -> Floats:
        """Return the length of each column's rounding: in its values, and in the arithmetic."""
        spread, level = lengths(self.triangle), np.sqrt(self.weight) * np.abs(self.mean)
        return np.asarray(_EPSILON * (64 * spread + (1 if centred else 64) * level))

    def independent(
        self, columns: Sequence[int] | Array, centred: bool, carry: Sequence[int] | Array = ()
    ) -> tuple[Array, Floats]:
        """Drop each of the columns that is aliased with those before it.

        Return the others, and the triangle of those followed by the untested columns `carry`.
        A column is aliased if what they leave of it is no longer than the rounding of that sum.
        """
        n_tested, order = len(columns), np.concatenate([columns, carry]).astype(np.intp)
        root, noise = self.root(centred), self.noise(centred)[order]
        if not np.array_equal(order, np.arange(len(root))):
            root = stacked(np.zeros((len(order), len(order))), root[:, order])
        sizes, remainders = lengths(root)[:n_tested], root.diagonal()[:n_tested]
        shares = noise[:n_tested] / np.where(remainders > 0, remainders, np.inf)
        if (remainders > _SUSPECT * np.maximum.accumulate(shares) * sizes).all():
            return order[:n_tested], root
        root, kept, worst = root.copy(), np.ones(len(order), bool), 0.0
        with lapack():
            for j, size in enumerate(sizes):
                bound = noise[j]
                if bound < root[j, j] <= _SUSPECT * max(worst * size, bound):
                    bound += np.abs(solve(root[:j, :j], root[:j, j])) @ noise[:j]
                if root[j, j] > bound:
                    worst = max(worst, noise[j] / root[j, j])
                else:  # The rest of its row passes to the later columns.
                    fold_rows(root[j : j + 1, j + 1 :], root[j + 1 :, j + 1 :])
                    root[j], root[:, j], root[j, j], kept[j] = 0, 0, 1, False
        return order[:n_tested][kept[:n_tested]], root[kept][:, kept]


def factorize(design: Design, weights: Floats | None = None, penalty: float = 0.0) -> Factor:
    """Factor all columns of the design. `penalty` is added to the squares of all but its extras."""
    p, q = len(design.indicators.sources), design.n_columns
    weight, origin, offset, products, _ = moments(design, weights)
    products.flat[: p * (q + 1) : q + 1] += penalty
    sizes = np.sqrt(products.diagonal()) + np.abs(origin) + np.abs(offset)
    if sizes.min(where=sizes > 0, initial=1) < _LEAST_SIZE:
        raise ValueError(
            "X or y holds numbers so small that their products underflow float64. Scale them up."
        )
    may_retry = not (penalty or design.is_sparse) and _qr_seconds(design) > _QUICK_QR_SECONDS
    with lapack():
        unit_root, scales = cholesky(products.copy() if may_retry else products, design.n_jobs)
        factor = Factor(float(weight), origin, offset, unit_root)
        if _Cholesky(design, weights, penalty, factor, scales).settle():
            return factor
        if may_retry:
            factor = factor._replace(triangle=cholesky(products.copy(), design.n_jobs, _WEAK)[0])
            if _Cholesky(design, weights, penalty, factor, scales).measure_skipped(products):
                return factor
    return factor._replace(triangle=_fold_all(design, weights, factor)).penalised(penalty, p)


class _Cholesky:
    """Checks a Cholesky factor against the rows where it may have lost digits, and mends it."""

    def __init__(
        self, design: Design, weights: Floats | None, penalty: float, factor: Factor, scales: Floats
    ) -> None:
        self.design, self.weights, self.penalty, self.factor = design, weights, penalty, factor
        self.p = p = len(design.indicators.sources)
        root = factor.triangle
        self.skipped = root.diagonal()[:p] == 0
        self.is_close = bool((lengths(root[p:, p:]) < _CLOSE_FIT * (scales[p:] > 0)).any())
        # With a skipped column made one of the identity's, solves pass it by.
        self.basis = np.where(self.skipped, 0, root[:p, :p])
        self.basis.flat[:: p + 1] += self.skipped
        self.condition = condition(self.basis)
        self.basis *= np.where(self.skipped, 1, scales[:p])
        root *= scales
        self.aliased = np.flatnonzero(self.skipped & (scales[:p] > 0))

    def settle(self) -> bool:
        """Make the factor exact, or say that only QR can."""
        design, p, root = self.design, self.p, self.factor.triangle
        if self.condition > _NEARLY_ORTHOGONAL and _qr_seconds(design) < _QUICK_QR_SECONDS:
            return False
        is_rough = self.condition > WELL_CONDITIONED
        if is_rough and not (
            design.is_sparse
            and _qr_seconds(design) > _LONGEST_SPARSE_QR_SECONDS
            and self.condition < _REFINABLE
        ):
            return False
        if len(self.aliased) and (self.penalty or not self._aliases_hold()):
            return False
        if p < len(root) and (is_rough or self.is_close):
            coef, residuals = self._project(np.eye(len(root), len(root) - p, -p), 2 * is_rough)
            root[:p, p:], root[p:, p:] = self.basis @ coef, 0
            fold_rows(residuals, root[p:, p:])
            fold_rows(np.sqrt(self.penalty) * coef, root[p:, p:])
        return True

    def measure_skipped(self, products: Floats) -> bool:
        """Make the factor exact from a few skipped columns' residuals, or say that QR must."""
        root, p = self.factor.triangle, self.p
        if self.condition > WELL_CONDITIONED or not 0 < len(self.aliased) <= p * _FEW_WEAK:
            return False
        # They move to the end, beside the targets, where later columns may explain them too.
        effects = solve(self.basis, products[:p, self.aliased], transposed=True)
        root[:p, self.aliased] = effects * ~self.skipped[:, None]
        columns = np.append(self.aliased, np.arange(p, len(root)))
        coef, residuals = self._project(np.eye(len(root))[:, columns], 0)
        rest, k = np.zeros((len(columns), len(columns))), len(self.aliased)
        fold_rows(residuals, rest)
        noise = self.factor.noise(True)
        rounding = (noise[columns] + noise[:p] @ np.abs(coef))[:k]
        if (rest.diagonal()[:k] <= _SUSPECT * self.condition * rounding).any():
            return False
        root[p:] = 0
        root[:p, columns], root[np.ix_(columns, columns)] = self.basis @ coef, rest
        root[:] = stacked(np.zeros_like(root), root)
        return True

    def _aliases_hold(self) -> bool:
        """Test all skipped columns at once, as one sum with factors that no table would cancel."""
        noise, mix = self.factor.noise(True), np.zeros((self.design.n_columns, 1))
        mix[self.aliased, 0] = (2 + np.sin(self.aliased + 1)) / noise[self.aliased]
        for n_refinements in (0, 2):
            coef, residuals = self._project(mix, n_refinements)
            left, rounding = lengths(residuals), noise @ mix + noise[: self.p] @ np.abs(coef)
            if not rounding < left <= _SUSPECT * self.condition * rounding:
                break  # Refinement could not change the verdict.
        return bool(left <= rounding)

    def _project(self, mix: Floats, n_refinements: int) -> tuple[Floats, Floats]:
        """Fit the sums X @ mix. Return the coefficients, and the residuals times root weights."""
        design, factor, p = self.design, self.factor, self.p
        weights = 1.0 if self.weights is None else self.weights[:, None]
        coef = solve(self.basis, factor.triangle[:p] @ mix)
        for remaining in range(n_refinements, -1, -1):
            rest = mix.copy()
            rest[:p] -= coef
            residuals = design.product(rest, -factor.offset @ rest, factor.origin)
            if design.is_sparse:  # Its means are plain sums, with their rounding.
                residuals -= np.average(residuals, 0, self.weights)
            if remaining:
                slope = design.transposed_product(residuals * weights, factor.origin)[:p]
                step = solve(self.basis, slope - self.penalty * coef, transposed=True)
                step[self.skipped] = 0
                coef += solve(self.basis, step)
        if self.weights is not None:
            residuals *= np.sqrt(weights)
        return coef, residuals


def _qr_seconds(design: Design) -> float:
    return design.n_rows * (design.n_columns + 8) ** 2 * SECONDS_A_PRODUCT


def _fold_all(design: Design, weights: Floats | None, factor: Factor) -> Floats:
    n_rows, q, cost = design.n_rows, design.n_columns, _qr_seconds(design)
    most = min(_CHUNKS, max(2, n_rows // (_ROWS_A_COLUMN * q)), 1 + cost / _LEAST_CHUNK_SECONDS)
    n_chunks = 1 << int(most).bit_length() - 1
    with Job(design.n_jobs, cost=cost, label="Factorising", total=n_chunks) as job:

        def fold(chunk: int) -> Floats:
            root = np.zeros((q, q))
            span = n_rows * chunk // n_chunks, n_rows * (chunk + 1) // n_chunks
            fold_design(design.layout, *span, weights, factor.origin, factor.offset, root, job.stop)
            job.advance()
            return root

        root, *others = job.map(fold, range(n_chunks))
    for other in others:
        root = stacked(root, other)
    return root
