"""Shrinking and inverting covariances that may be singular."""

import numpy as np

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


def is_singular(covariance: Floats, overall: Floats, tol: float) -> bool:
    """Say whether the earlier columns leave less than `tol` of some varying column's deviation."""
    return bool(overall.any()) and _factor(covariance, overall, tol)[1]


def whitener(covariance: Floats, overall: Floats, tol: float) -> tuple[Floats, float]:
    """Return the upper triangle W for which W W' is the inverse, and half the log-determinant."""
    from scipy.linalg.lapack import dtrtri

    if not overall.any():
        return np.zeros_like(covariance), 0.0
    lower = _cholesky(covariance, overall, tol)
    log_size = float(np.log(lower.diagonal()).sum())
    with single_threaded_blas():
        inverse = dtrtri(lower, lower=True, overwrite_c=True)[0]
    inverse[overall == 0] = 0
    return inverse.T, log_size


def solve(covariance: Floats, overall: Floats, tol: float, right: Floats) -> Floats:
    """Return the inverse of the covariance times `right`."""
    from scipy.linalg.lapack import dpotrs

    if not overall.any():
        return np.zeros_like(right)
    with single_threaded_blas():
        return np.asarray(dpotrs(_cholesky(covariance, overall, tol), right, lower=True)[0])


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


def _cholesky(covariance: Floats, overall: Floats, tol: float) -> Floats:
    """Return the lower factor. A singular covariance gets a floor."""
    lower, singular = _factor(covariance, overall, tol)
    if not singular:
        return lower
    # A rare class may vary far more than the whole, and its rounding with it.
    rounding = _least_share(0, len(overall)) * covariance.diagonal()
    floor = np.maximum(_least_share(tol, len(overall)) * overall, rounding)
    return _factor(covariance + np.diag(floor), overall, tol)[0]


def _factor(covariance: Floats, overall: Floats, tol: float) -> tuple[Floats, bool]:
    """Return the lower factor, with 1 for a constant column, and whether it is singular."""
    from scipy.linalg.lapack import dpotrf

    matrix, variances = covariance.copy(), covariance.diagonal()
    np.fill_diagonal(matrix, np.where(overall > 0, variances, 1))
    with single_threaded_blas():
        lower, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    is_lost = lower.diagonal() ** 2 < _least_share(tol, len(overall)) * variances
    return np.asarray(lower), bool(failed or is_lost[overall > 0].any())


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
