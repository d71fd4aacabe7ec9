"""Shrinking and inverting covariances that may be singular."""

import numpy as np

from fastml._core import triangles
from fastml._core.blas import gram, single_threaded_blas
from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.design import CELLS_A_RESULT, Design
from fastml._core.memory import require_memory
from fastml._core.moments import Codes, Moments, centred_rows, class_members, class_moments
from fastml._core.values import Array, Floats

# Below this share of a variance, times the number of columns, what is left is rounding.
_ROUNDING = 64 * np.finfo(np.float64).eps


def overall_variances(weights: Floats, means: Floats, squares: Floats) -> Floats:
    """Return each column's variance over all classes, given its sum of squares within them."""
    shares = weights[:, None] / weights.sum()
    gaps = means - (shares * means).sum(axis=0)
    return np.asarray(squares / weights.sum() + (shares * gaps**2).sum(axis=0))


def shrunk(covariance: Floats, intensity: float, target: float | None = None) -> Floats:
    """Pull a covariance towards the identity times `target`, by default its mean variance."""
    if not (intensity and covariance.size):
        return covariance
    variances = covariance.diagonal()
    pulled = (1 - intensity) * covariance
    pulled.flat[:: len(pulled) + 1] += intensity * (variances.mean() if target is None else target)
    return pulled


class Inverse:
    """The inverse of a covariance, to which a constant column adds nothing.

    It `was_singular` if the earlier columns left less than `tol` of some column's deviation. Each
    column then got `tol` times its overall deviation as noise.
    """

    def __init__(self, covariance: Floats, overall: Floats, tol: float, n_jobs: int | None) -> None:
        self._varies, variances = overall > 0, covariance.diagonal()
        least = _least_share(tol, len(overall))

        def factor(added: Floats | float, least: float) -> Floats:
            matrix = covariance.copy()
            np.fill_diagonal(matrix, np.where(self._varies, (variances + added).clip(0), 1))
            with triangles.lapack():
                root, scales = triangles.cholesky(matrix, n_jobs, least)
            return np.multiply(root, scales, out=root)

        self._root = factor(0, least)
        self.was_singular = not self._root.diagonal().all()
        if self.was_singular:
            # A rare class may vary far more than the whole, and its rounding with it.
            rounding = _least_share(0, len(overall)) * variances
            self._root = factor(np.maximum(least * overall, rounding), 0)

    def whitener(self) -> tuple[Floats, float]:
        """Return the upper triangle W of the inverse W W', and half the log-determinant."""
        with triangles.lapack():
            inverse = triangles.invert(self._root) * self._varies
        return inverse, float(np.log(self._root.diagonal()).sum())

    def times(self, right: Floats) -> Floats:
        with triangles.lapack():
            return triangles.solve(self._root, triangles.solve(self._root, right, transposed=True))


def solve_wide(
    roots: Floats, ridge: Floats, overall: Floats, tol: float, right: Floats, n_jobs: int | None
) -> Floats:
    """Solve with roots' roots + diag(ridge), through a system with a side for each row of roots."""
    ridge = np.maximum(ridge, _least_share(tol, len(overall)) * overall)
    scales = (overall > 0) / np.sqrt(np.where(overall > 0, ridge, 1))
    roots, right = roots * scales, right * scales[:, None]
    inner = gram(roots.T, n_jobs) + np.eye(len(roots))
    with single_threaded_blas():
        return np.asarray(
            (right - roots.T @ np.linalg.solve(inner, roots @ right)) * scales[:, None]
        )


def ledoit_wolf(
    design: Design, codes: Codes, n_classes: int, weights: Floats | None
) -> tuple[Moments, Floats]:
    """Return the classes' diagonal moments, and how far to shrink each one's correlations.

    That is the sampling variance of the correlations over their squared distance from the identity
    (Ledoit and Wolf, 2004), and at most 1.
    """
    means = class_moments(design, codes, n_classes, weights, "diagonal")
    intensities = np.zeros(n_classes)
    for k, rows in enumerate(class_members(design.n_rows, codes, n_classes, weights)):
        if n_varying := np.count_nonzero(means.products[k]):
            size, fourth = _correlation_sizes(design, rows, codes, weights, means)
            noise, distance = fourth - size / means.weight[k], size - n_varying
            intensities[k] = min(max(noise, 0) / distance, 1) if distance > 0 else 0
    return means, intensities


def _correlation_sizes(
    design: Design, rows: Array, codes: Codes, weights: Floats | None, means: Moments
) -> tuple[float, float]:
    """Return a class's sum of squared correlations, and the sum of the rows' own such sums."""
    p, squares = design.n_columns, means.products[codes[rows[0]]]
    scales = (squares > 0) / np.sqrt(np.where(squares > 0, squares, 1))
    require_memory(16 * min(len(rows), p) * p, f"Shrinking the correlations of {p:,} columns")

    def measure(block: slice) -> tuple[Floats, float]:
        standard = centred_rows(design, rows[block], codes, weights, means)
        standard *= scales
        fourth = np.einsum("ij,ij->i", standard, standard) ** 2
        fourth /= 1 if weights is None else weights[rows[block]]
        # Either product has the same sum of squares, so take the smaller.
        return gram(standard.T if len(rows) < p else standard, design.n_jobs), fourth.sum()

    least = max(BLOCK_CELLS, CELLS_A_RESULT * p * p)
    parts = map_blocks(measure, len(rows), len(rows) * p, "Shrinking", design.n_jobs, least)
    products, fourths = zip(*parts, strict=True)
    return float(np.square(sum(products)).sum()), sum(fourths)


def _least_share(tol: float, n_columns: int) -> float:
    return float(max(tol**2, _ROUNDING * n_columns))
