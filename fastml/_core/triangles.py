"""Upper triangular factors of small matrices. Call these under `lapack()`."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from fastml._core.blas import single_threaded_blas
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.householder import fold_rows

# A pivot this small, as a share of its column's squares, may be all rounding.
_LEAST_PIVOT = 1e-10
# Wider panels run nearer to BLAS's peak; narrower ones leave less to one thread.
_PANEL = 128
_COLUMNS_A_TASK = 512
_ROWS_A_FOLD = 64
SECONDS_A_PRODUCT = 6e-11


@cache
def routines() -> Any:
    """Return LAPACK, which is imported at the first fit."""
    from scipy.linalg import lapack

    return lapack


def lapack() -> AbstractContextManager[None]:
    """Hold NumPy's and SciPy's BLAS to one thread."""
    routines()
    return single_threaded_blas()


def solve(root: Floats, right: Floats, transposed: bool = False) -> Floats:
    """Return x with root @ x = right, or root.T @ x = right."""
    if not right.size:
        return right.copy()
    return np.asarray(routines().dtrtrs(root.T, right, lower=1, trans=not transposed)[0])


def invert(root: Floats) -> Floats:
    """Return the inverse of a triangle."""
    return np.asarray(routines().dtrtri(root.T, lower=1)[0].T) if root.size else root


def condition(root: Floats) -> float:
    """Estimate the condition number of a triangle whose columns have length 1."""
    reciprocal = routines().dpocon(root.T, 1.0, uplo="L")[0] if root.size else 1.0
    return float(reciprocal**-0.5) if reciprocal > 0 else np.inf


def lengths(matrix: Floats) -> Floats:
    """Return the length of each column."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", matrix, matrix)))


def stacked(root: Floats, rows: Floats) -> Floats:
    """Return the triangle of `root` with further rows below it."""
    root = root.copy()
    for start in range(0, len(rows), _ROWS_A_FOLD):  # Ctrl-C gets through between these.
        fold_rows(rows[start : start + _ROWS_A_FOLD], root)
    return root


def cholesky(
    products: Floats, n_jobs: int | None = None, least: float = _LEAST_PIVOT
) -> tuple[Floats, Floats]:
    """Overwrite products with their factor in columns of length 1. Return it, and the old lengths.

    A column that those before it explain, to within `least` of its squares, gets a row of zeros.
    """
    q = len(products)
    scales = np.sqrt(products.diagonal())
    units = 1 / np.where(scales > 0, scales, np.inf)
    products *= units
    products *= units[:, None]
    if q <= _PANEL:
        return _factor_panel(products, least), scales
    with Job(n_jobs, cost=q**3 / 6 * SECONDS_A_PRODUCT, label="Factorising") as job:
        for start in range(0, q, _PANEL):
            _factor_band(products, slice(start, min(start + _PANEL, q)), least, job)
    return products, scales


def _factor_band(matrix: Floats, band: slice, least: float, job: Job) -> None:
    """Turn a band of rows into rows of the factor, given the finished rows above it."""
    above = matrix[: band.start]

    def update(first: int) -> None:
        columns = slice(first, first + _COLUMNS_A_TASK)
        matrix[band, columns] -= above[:, band].T @ above[:, columns]

    job.map(update, range(band.start, len(matrix), _COLUMNS_A_TASK))
    matrix[band, : band.start] = 0
    matrix[band, band] = panel = _factor_panel(matrix[band, band], least)
    skipped = panel.diagonal() == 0
    rest = matrix[band, band.stop :]
    rest[:] = solve(panel + np.diag(skipped), rest, transposed=True)
    rest[skipped] = 0


def _factor_panel(products: Floats, least: float) -> Floats:
    lower, failed = routines().dpotrf(products.T, lower=1)
    if not failed and lower.diagonal().min(initial=1) ** 2 > least:
        return np.asarray(lower.T)
    root = np.zeros_like(products)
    for j in range(len(root)):
        row = products[j, j:] - root[:j, j] @ root[:j, j:]
        if row[0] > least:
            root[j, j:] = row / np.sqrt(row[0])
    return root
