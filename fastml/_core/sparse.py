"""SciPy's sparse formats, read as canonical CSR.

SciPy's compiled routines trust a matrix's index arrays, so these are checked before any runs.
"""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.blocks import CELLS_AN_ENTRY, map_blocks
from fastml._core.memory import require_memory
from fastml._core.sources import Source, require_two_dimensions
from fastml._core.values import Plain, Values
from fastml._kernels.canonical import is_canonical


class SparseSource(Source):
    def __init__(self, X: Any) -> None:
        require_two_dimensions(X.shape)
        if X.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
        self.n_rows, self.n_columns = X.shape
        require_memory(4 * self.n_rows, f"The index of a sparse X with {self.n_rows:,} rows")
        try:
            self._matrix = _canonical(X)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"X is a malformed sparse {X.format} matrix: {error}") from None

    def column(self, index: int) -> Values:
        return Plain(self._dense[:, index])

    def matrix(self) -> Any:
        return self._matrix

    @cached_property
    def _dense(self) -> Any:
        n_bytes = self.n_rows * self.n_columns * self._matrix.dtype.itemsize
        require_memory(n_bytes, "A dense copy of the sparse X, to read its categorical columns,")
        return self._matrix.toarray(order="F")


def with_float_values(matrix: Any) -> Any:
    """Return CSR with float32 values if that holds all of their type, and else with float64."""
    if matrix.dtype in (np.float32, np.float64):
        return matrix
    matrix = copy.copy(matrix)  # Ten times quicker than the constructor, with its checks.
    matrix.data = matrix.data.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
    return matrix


def require_sound(matrix: Any) -> None:
    """Raise `ValueError` unless every index of a compressed matrix lies within it."""
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this when nothing is stored
        raise ValueError("indptr must not decrease.")
    matrix.check_format(full_check=True)


def _canonical(X: Any) -> Any:
    """Return CSR with sorted indices, no duplicates and no stored zeros; X's own arrays if fit."""
    if X.format == "csr" and _is_ready(X):
        return X if type(X) is sparse.csr_array else sparse.csr_array(X)
    matrix = _rebuild(X).tocsr()
    if X.format == "lil":
        matrix = _rebuild(matrix)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _is_ready(X: Any) -> bool:
    """Say whether kernels can read this CSR matrix as it is. SciPy's checks take several passes."""
    values, columns, starts = arrays = X.data, X.indices, X.indptr
    if not (
        all(part.ndim == 1 and part.flags.c_contiguous and part.flags.aligned for part in arrays)
        and values.dtype in (np.float32, np.float64, np.int64)
        and columns.dtype == starts.dtype in (np.int32, np.int64)
        and len(starts) == X.shape[0] + 1
        and starts[0] == 0
        and starts[-1] == len(values) == len(columns)
    ):
        return False

    def check(rows: slice) -> bool:
        return is_canonical(values, columns, starts[rows.start : rows.stop + 1], X.shape[1])

    n_cells = CELLS_AN_ENTRY * len(values)
    return all(map_blocks(check, X.shape[0], n_cells, "Checking a sparse table"))


def _rebuild(X: Any) -> Any:
    """Wrap X's arrays in a new, checked matrix, free of the flags that X has cached."""
    if X.format == "dok":
        X = X.tocoo()
    if X.format == "coo":
        return sparse.coo_array((X.data, X.coords), shape=X.shape)
    if X.format == "dia":
        return sparse.dia_array((X.data, X.offsets), shape=X.shape)
    if X.format == "lil":
        if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
            raise ValueError("its rows and data differ in length.")
        return X
    arrays = tuple(np.require(part, None, ["C", "A"]) for part in (X.data, X.indices, X.indptr))
    matrix = getattr(sparse, f"{X.format}_array")(arrays, shape=X.shape)
    require_sound(matrix)
    return matrix
