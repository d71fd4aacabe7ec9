"""What transformers hand back to the caller: arrays, sparse matrices and data frames."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Literal

import numpy as np

from fastml._core import sklearn_glue
from fastml._core.blocks import map_blocks
from fastml._core.codes import integer_codes
from fastml._core.column import Column
from fastml._core.memory import require_memory
from fastml._core.reshape import as_table
from fastml._core.table import Table
from fastml._core.values import TIME_KINDS, Array

_MICROSECONDS_A_DAY = 86_400 * 10**6


def is_sparse(values: Any) -> bool:
    """Say whether this is one of SciPy's sparse matrices, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def frame_library(values: Any) -> Literal["pandas", "polars"] | None:
    """Name the library of a pandas or polars frame."""
    for name in "pandas", "polars":
        if name in sys.modules and isinstance(values, sys.modules[name].DataFrame):
            return name
    return None


def to_array(values: Any) -> Any:
    """Return a table or frame as a matrix: of numbers if it has only those, and else of objects."""
    if not isinstance(values, Table):
        return values if is_sparse(values) else np.asarray(values)
    special = {j: column for j, column in values.schema.special.items() if column.kind != "empty"}
    if not special and not isinstance(values.data, list):
        return values.data
    if not values.n_columns:
        return np.empty((values.n_rows, 0))
    columns = [_decode(values.column(j), special.get(j)) for j in range(values.n_columns)]
    numeric = all(column.kind == "boolean" for column in special.values())
    matrix = np.empty((values.n_rows, values.n_columns), np.float64 if numeric else object, "F")
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix


def in_sparse_style(matrix: Any, like: Any) -> Any:
    """Return CSR as a sparse array or matrix: as `like` is, or else as scikit-learn would."""
    from scipy import sparse

    if sparse.issparse(like):
        as_array = isinstance(like, sparse.sparray)
    else:
        as_array = sklearn_glue.setting("sparse_interface", "spmatrix") == "sparray"
    return sparse.csr_array(matrix) if as_array else sparse.csr_matrix(matrix)


def to_frame(values: Any, names: Array, library: str, like: Any) -> Any:
    """Return a pandas or polars frame. A pandas one has the index of `like`, if that has one."""
    module = import_module(library)
    if is_sparse(values.data if isinstance(values, Table) else values):
        raise ValueError(
            f"Sparse output cannot become a {library} frame. Ask for dense output (an encoder "
            "takes sparse_output=False), or call set_output(transform='default')."
        )
    index = like.index if hasattr(like, "iloc") else None
    if isinstance(values, module.DataFrame):
        frame = values
    elif (matrix := _plain_numbers(values)) is not None:
        if library == "polars":
            return module.DataFrame(matrix, schema=names.tolist(), orient="row")
        return module.DataFrame(matrix, index=index, columns=names, copy=False)
    else:
        table, convert = as_table(values), _pandas_column if library == "pandas" else _polars_column
        special, places = table.schema.special, range(table.n_columns)
        frame = module.DataFrame(
            {str(j): convert(module, table.column(j), special.get(j)) for j in places}
        )
    if library == "polars":
        return frame.rename(dict(zip(frame.columns, names, strict=True)))
    frame = frame.set_axis(names, axis=1)
    return frame if index is None else frame.set_axis(index)


def join_frames(frames: Sequence[Any]) -> Any:
    """Join the columns of pandas or polars frames, row by row whatever their indexes."""
    first = frames[0]
    if not hasattr(first, "iloc"):
        return first.hstack([column for frame in frames[1:] for column in frame])
    return sys.modules["pandas"].concat([frame.set_axis(first.index) for frame in frames], axis=1)


def side_by_side(matrices: Sequence[Any], sparse_result: bool) -> Any:
    """Join the columns of dense and sparse matrices in a new matrix."""
    if sparse_result:
        from scipy import sparse

        return sparse.hstack([_to_csr(matrix) for matrix in matrices], format="csr")
    edges = np.cumsum([0] + [matrix.shape[1] for matrix in matrices]).tolist()
    n_rows, dtypes = matrices[0].shape[0], [matrix.dtype for matrix in matrices]
    dtype = np.result_type(*dtypes) if all(d.kind in "fiub" for d in dtypes) else np.dtype(object)
    require_memory(dtype.itemsize * n_rows * edges[-1], f"A dense table of {edges[-1]:,} columns")
    matrices = [matrix.tocsr() if is_sparse(matrix) else matrix for matrix in matrices]
    by_columns = all(not is_sparse(matrix) and matrix.flags.f_contiguous for matrix in matrices)
    joined = np.empty((n_rows, edges[-1]), dtype, "F" if by_columns else "C")

    def copy(rows: slice) -> None:
        for matrix, start, stop in zip(matrices, edges, edges[1:], strict=False):
            block = matrix if rows.stop - rows.start == n_rows else matrix[rows]
            joined[rows, start:stop] = block.toarray() if is_sparse(block) else block

    map_blocks(copy, n_rows, joined.size, "Joining columns")
    return joined


def _to_csr(matrix: Any) -> Any:
    from scipy import sparse

    if sparse.issparse(matrix):
        return matrix.tocsr()
    # Storing every cell and then dropping zeros is several times quicker than SciPy's search.
    n_rows, n_columns = matrix.shape
    index = sparse.get_index_dtype(maxval=matrix.size + 1)
    values = matrix.astype(np.float64 if matrix.dtype == object else matrix.dtype, order="C")
    columns = np.tile(np.arange(n_columns, dtype=index), n_rows)
    starts = np.arange(n_rows + 1, dtype=index) * n_columns
    stored = sparse.csr_array((values.reshape(-1), columns, starts), shape=matrix.shape)
    stored.eliminate_zeros()
    return stored


def _plain_numbers(values: Any) -> Any:
    """Return the matrix that these values are, if they are only numbers."""
    if isinstance(values, Table) and values.schema.is_numeric:
        values = to_array(values)
    return values if isinstance(values, np.ndarray) and values.dtype.kind in "fiub" else None


def _decode(values: Array, column: Column | None) -> Array:
    """Turn codes back into their levels, and days into times."""
    if column is None or column.kind == "empty":
        return values
    if column.kind not in TIME_KINDS:
        return np.append(column.levels, np.nan).take(integer_codes(values))
    rest, whole = np.modf(np.nan_to_num(values))
    ticks = whole.astype(np.int64) * _MICROSECONDS_A_DAY
    ticks += np.rint(rest * _MICROSECONDS_A_DAY).astype(np.int64)
    times: Array = ticks.view("M8[us]" if column.kind == "date" else "m8[us]")
    times[np.isnan(values)] = "NaT"
    return times


def _pandas_column(pandas: Any, values: Array, column: Column | None) -> Any:
    if column is None or column.kind != "category" or column.doubt:
        return pandas.Series(_decode(values, column)).infer_objects()
    levels = column.levels.tolist()
    return pandas.Categorical.from_codes(integer_codes(values), levels, column.ordered)


def _polars_column(polars: Any, values: Array, column: Column | None) -> Any:
    if column is None or not column.is_categorical:
        return polars.Series(_decode(values, column))
    levels = polars.Series([*column.levels, None], strict=False)
    if levels.dtype == polars.String and not column.doubt:
        levels = levels.cast(polars.Enum(levels[:-1]) if column.ordered else polars.Categorical)
    return levels.gather(integer_codes(values))
