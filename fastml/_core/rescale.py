"""Shift, scale and fill a table's columns in one pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.table import Table
from fastml._kernels.rescale import rescale_columns, rescale_rows, rescale_stored

# Threads that write to one new memory page wait for each other, so blocks are long. These many
# still share out evenly, and the largest still ends soon after Ctrl-C.
_FEW_BLOCKS = 8
_LARGEST_BLOCK = 2**23


def rescale(
    table: Table,
    dtype: DTypeLike = np.float64,
    *,
    factor: ArrayLike = 1.0,
    shift: ArrayLike = 0.0,
    divisor: ArrayLike = 1.0,
    offset: ArrayLike = 0.0,
    fill: ArrayLike = np.nan,
    n_jobs: int | None = None,
) -> Any:
    """Return a new matrix of `(x * factor - shift) / divisor + offset`, where NaN counts as `fill`.

    Each term is a number, or one for each column. A sparse table keeps its zeros as they are.
    Infinity is refused.
    """
    recipe = np.empty((5, table.n_columns))
    recipe[0], recipe[1], recipe[2], recipe[3], recipe[4] = factor, shift, divisor, offset, fill
    data, shape = table.data, (table.n_rows, table.n_columns)
    by_rows = isinstance(data, np.ndarray) and data.flags.c_contiguous
    if table.is_sparse:
        arrays = np.empty(data.nnz, dtype), np.empty_like(data.indices), data.indptr.copy()
    else:
        result = np.empty(shape, dtype, "C" if by_rows else "F")

    def write(rows: slice) -> bool:
        if table.is_sparse:
            stored = slice(*data.indptr[[rows.start, rows.stop]])
            arrays[1][stored] = data.indices[stored]
            return rescale_stored(data.data[stored], arrays[1][stored], recipe, arrays[0][stored])
        if by_rows:
            return rescale_rows(data[rows], recipe, result[rows].reshape(-1))
        return rescale_columns(data, rows.start, recipe, result[rows])

    size = min(max(BLOCK_CELLS, table.n_cells // _FEW_BLOCKS), _LARGEST_BLOCK)
    if not all(map_blocks(write, table.n_rows, table.n_cells, "Transforming", n_jobs, size)):
        table.require_finite()
    return type(data)(arrays, shape=shape) if table.is_sparse else result
