"""pandas, polars and Arrow, each read through its own fastest public calls.

A library is only ever taken from `sys.modules`: whoever holds its objects has imported it.
"""

import sys
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from fastml._core.sources import NUMBER_TYPES, Source, open_array, unmask
from fastml._core.values import TIME_KINDS, Array, Coded, Kind, Plain, Values, object_array
from fastml._kernels.factorize import factorize_rows

# Up to this many rows, copying a frame in one step is quicker than a view of each column.
SMALL_FRAME_ROWS = 5000


def open_source(X: Any) -> Source:
    """Open any table that a caller may pass."""
    if isinstance(X, Source):
        return X
    if source := _open_known_frame(X):
        return source
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
        from fastml._core.sparse import SparseSource

        return SparseSource(X)
    if hasattr(type(X), "columns"):
        return _open_other_frame(X)
    return open_array(X)


def open_vector(vector: Any) -> Values:
    """Open a series, or anything that NumPy converts. The result may have any shape."""
    if isinstance(vector, Plain | Coded):
        return vector
    if type(vector) is np.ndarray:
        return Plain(vector)
    if _is_instance(vector, "pandas", "Series", "Index"):
        return _pandas_values(vector.array)
    if _is_instance(vector, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_values(vector)
    if _is_instance(vector, "polars", "Series"):
        return _polars_values(vector)
    if _is_instance(vector, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_values(vector)
    if isinstance(vector, list | tuple):
        types = set(map(type, vector))
        uniform = len(types) == 1 and types <= {str, np.str_, bool, np.bool_, *NUMBER_TYPES}
        array = np.array(vector, dtype=None if uniform else object)
        # Integers that fit no one integer dtype would become floats.
        return Plain(object_array(vector) if types == {int} and array.dtype.kind == "f" else array)
    return unmask(vector)


class PandasSource(Source):
    def __init__(self, frame: Any) -> None:
        self.n_rows, self.n_columns = frame.shape
        self.labels = list(map(str, frame.columns.tolist()))
        self._frame = frame

    @cached_property
    def _series(self) -> list[Any]:
        return [series for _, series in self._frame.items()]

    def column(self, index: int) -> Values:
        return _pandas_values(self._series[index].array)

    def matrix(self) -> Any:
        frame = self._frame
        dtypes = set(frame.dtypes.tolist())
        if all(_is_sparse_around_zero(dtype) for dtype in dtypes):
            matrix = open_source(frame.sparse.to_coo()).matrix()
            return None if _may_be_rounded(matrix.data) else matrix
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
            return None
        if self.n_rows <= SMALL_FRAME_ROWS:
            has_wide = any(dtype.kind != "f" and dtype.itemsize == 8 for dtype in dtypes)
            return _unless_rounded(frame.to_numpy()) if has_wide else frame.to_numpy()
        # Two conversions share memory only if neither copies.
        head = frame.iloc[:1]
        return frame.to_numpy() if np.may_share_memory(head.to_numpy(), head.to_numpy()) else None

    def rows(self, expected: set[Kind]) -> Any:
        # Twice as quick for a row with text, but it may round a row of numbers to one dtype.
        if expected and self.n_rows == 1 and (row := self._frame.iloc[0]).dtype.kind == "O":
            return [row.tolist()]
        return self._frame.to_numpy(dtype=object).tolist()


class PolarsSource(Source):
    def __init__(self, frame: Any) -> None:
        self.n_rows, self.n_columns = frame.shape
        self.labels = frame.columns
        self._frame = frame

    @cached_property
    def _series(self) -> Any:
        return self._frame.get_columns()

    def column(self, index: int) -> Values:
        return _polars_values(self._series[index])

    def matrix(self) -> Any:
        polars = sys.modules["polars"]
        integers = polars.Int8, polars.Int16, polars.Int32, polars.Int64, polars.UInt8
        types = set(map(type, self._frame.dtypes))
        if not types <= {polars.Float32, polars.Float64, *integers}:
            return None
        try:
            joined = self._frame.to_numpy(allow_copy=self.n_rows <= SMALL_FRAME_ROWS)
        except RuntimeError:  # Its columns do not lie end to end.
            return None
        return _unless_rounded(joined) if polars.Int64 in types else joined

    def rows(self, expected: set[Kind]) -> Any:
        if expected & TIME_KINDS:  # Python's times would drop nanoseconds
            units = [getattr(dtype, "time_unit", None) for dtype in self._frame.dtypes]
            if "ns" in units:
                return None
        return self._frame.rows()


class ArrowSource(Source):
    def __init__(self, table: Any) -> None:
        self.n_rows, self.n_columns = table.shape
        self.labels = table.column_names
        self._table = table

    def column(self, index: int) -> Values:
        return _arrow_values(self._table.column(index))

    def rows(self, expected: set[Kind]) -> Any:
        if expected & TIME_KINDS:
            return None
        return list(zip(*(column.to_pylist() for column in self._table.columns), strict=True))


def _is_instance(value: Any, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple([getattr(module, c) for c in classes]))


def _open_known_frame(X: Any) -> Source | None:
    if _is_instance(X, "pandas", "DataFrame"):
        return PandasSource(X)
    if _is_instance(X, "polars", "DataFrame"):
        return PolarsSource(X)
    if _is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return ArrowSource(X)
    return None


def _open_other_frame(X: Any) -> Source:
    """Collect a lazy frame, and bring any other library's frame over through Arrow."""
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return open_array(X)
    return _open_known_frame(frame.to_native()) or ArrowSource(frame.to_arrow())


def _unless_rounded(joined: Array) -> Array | None:
    """Return columns that were joined in one dtype, unless that may have rounded an integer."""
    return None if _may_be_rounded(joined) else joined


def _may_be_rounded(joined: Array) -> bool:
    return joined.dtype == np.float64 and bool((np.abs(joined) >= 2**53).any())


def _is_sparse_around_zero(dtype: Any) -> bool:
    sparse = isinstance(dtype, sys.modules["pandas"].SparseDtype)
    return sparse and dtype.kind in "fiu" and dtype.fill_value in (0,)


def _pandas_values(array: Any) -> Values:
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return Coded(dtype.categories.to_numpy(), array.codes, True, bool(dtype.ordered))
    if isinstance(dtype, pandas.StringDtype):
        codes, distinct = array.factorize()
        return Coded(np.asarray(distinct, dtype=object), codes)
    if isinstance(dtype, pandas.ArrowDtype):
        return _arrow_values(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Plain(np.asarray(array.tz_convert(None)))
    nullable = pandas.arrays.IntegerArray, pandas.arrays.FloatingArray, pandas.arrays.BooleanArray
    if isinstance(array, nullable):
        if (gaps := array.isna()).any():
            return Plain(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), gaps)
        return Plain(array.to_numpy(dtype.numpy_dtype))
    return Plain(np.asarray(array))


def _polars_values(series: Any) -> Values:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_float() or isinstance(dtype, (polars.Date, polars.Datetime, polars.Duration)):
        return Plain(series.to_numpy())
    if dtype == polars.Enum:
        codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return Coded(object_array(dtype.categories.to_list()), codes, True, True)
    if dtype == polars.Categorical:
        distinct, codes = _factorize_polars(
            series, series.to_physical().cast(polars.Int64).fill_null(-1)
        )
        return Coded(object_array(distinct.to_list()), codes, True)
    if dtype == polars.String:
        # Factorising hashes is quicker than any cast. If two strings share one, change the seed.
        for seed in count():
            distinct, codes = _factorize_polars(series, series.hash(seed))
            if distinct.gather(codes).equals(series):
                return Coded(object_array(distinct.to_list()), codes)
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if series.has_nulls():
            return Plain(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
        return Plain(series.to_numpy())
    return Plain(object_array(series.to_list()))


def _factorize_polars(series: Any, keys: Any) -> tuple[Any, Any]:
    """Return one value of `series` for each distinct key, and each row's code."""
    codes, firsts = factorize_rows(keys.to_numpy()[:, None].view(np.uint64))
    return series.gather(firsts), codes


def _arrow_values(array: Any) -> Values:
    arrow = sys.modules["pyarrow"]
    types, dtype = arrow.types, array.type
    if is_text := dtype in (arrow.string(), arrow.large_string(), arrow.string_view()):
        array = array.dictionary_encode()
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_dictionary(array.type):
        codes, gaps, _ = _arrow_buffers(array.indices, np.dtype(str(array.indices.type)))
        codes = codes.astype(np.intp)
        if gaps is not None:
            codes[gaps] = -1
        distinct = object_array(array.dictionary.to_pylist())
        return Coded(distinct, codes, not is_text, array.type.ordered)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        return _arrow_buffers(array, np.dtype(str(dtype)))
    if types.is_floating(dtype):
        return _arrow_buffers(array, np.dtype(f"f{dtype.byte_width}"))
    if types.is_date(dtype):
        return _arrow_buffers(array.cast(arrow.date64()), np.dtype("M8[ms]"))
    if types.is_timestamp(dtype) or types.is_duration(dtype):
        letter = "M" if types.is_timestamp(dtype) else "m"
        return _arrow_buffers(array, np.dtype(f"{letter}8[{dtype.unit}]"))
    return Plain(object_array(array.to_pylist()))


def _arrow_buffers(array: Any, dtype: np.dtype[Any]) -> Plain:
    """View a fixed-width array's memory. Arrow's own conversion would import pandas."""
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))

    def bits(buffer: Any) -> Array:
        octets = np.frombuffer(buffer, np.uint8)
        return np.unpackbits(octets, count=rows.stop, bitorder="little")[rows].view(bool)

    values = bits(data) if dtype.kind == "b" else np.frombuffer(data, dtype, rows.stop)[rows]
    return Plain(values, ~bits(validity) if array.null_count else None)
