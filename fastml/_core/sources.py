"""A common face for every kind of table that a caller may pass."""

import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastml._core.values import Array, Kind, Plain, Values, has_huge_integers

# Python and NumPy scalars that are numbers and nothing else.
NUMBER_TYPES = frozenset({int, float, *(np.dtype(code).type for code in "bhilqBHILQefd")})


class Source(ABC):
    """A table's shape, its column labels as text if it has any, and three ways to its values."""

    n_rows: int
    n_columns: int
    labels: list[str] | None = None

    @abstractmethod
    def column(self, index: int) -> Values:
        """Return one column."""

    def matrix(self) -> Any:
        """Return the table as one array or CSR matrix of numbers, or None if that is not cheap."""
        return None

    def rows(self, expected: set[Kind]) -> Any:
        """Return a short table as rows of exact scalars, or None if that is not cheap.

        `expected` has the kinds, other than numbers, of the columns that will be read.
        """
        return None


class ArraySource(Source):
    """A 2-D array of any dtype, masked or not."""

    def __init__(self, values: Array, gaps: Array | None) -> None:
        require_two_dimensions(values.shape)
        self.n_rows, self.n_columns = values.shape
        self._values, self._gaps = values, gaps

    def column(self, index: int) -> Values:
        values = self._values[:, index]
        if values.dtype == bool:  # a whole matrix of booleans is one of zeros and ones
            values = values.view(np.uint8)
        return Plain(values, None if self._gaps is None else self._gaps[:, index])

    def matrix(self) -> Any:
        values, gaps = self._values, self._gaps
        if values.dtype == object:
            return _floats_of_objects(values) if gaps is None else None
        if values.dtype.kind not in "fiub":
            return None
        if gaps is None:
            return values
        return None if has_huge_integers(values) else np.where(gaps, np.float32("nan"), values)

    def rows(self, expected: set[Kind]) -> Any:
        simple = self._gaps is None and self._values.dtype.kind in "fiuOU"
        return self._values.tolist() if simple else None


class RecordSource(Source):
    """A structured array, whose fields are the columns."""

    def __init__(self, records: Any) -> None:
        self.labels = list(records.dtype.names)
        self.n_rows, self.n_columns = len(records), len(self.labels)
        self._records = records

    def column(self, index: int) -> Values:
        field = self._records[self._records.dtype.names[index]]
        require_two_dimensions((*field.shape, self.n_columns))
        return unmask(field)


def open_array(X: Any) -> Source:
    """Open an array, a sequence of rows, or anything else that NumPy converts."""
    if isinstance(X, list | tuple):
        X = _stack(X)
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return RecordSource(X)
    values, gaps, _ = unmask(X)
    if values.ndim == 0:
        raise TypeError(
            "X must be a 2-D array, a list of rows, a data frame or a sparse matrix; "
            f"got {type(X).__name__}."
        )
    return ArraySource(values, gaps)


def unmask(array: Any) -> Plain:
    """Return a plain array, and the mask if it had one."""
    if _is_masked(array) and array.mask.any():
        return Plain(np.asarray(array), array.mask)
    return Plain(np.asarray(array))


def require_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) == 1:
        raise ValueError(
            f"X must be 2-D, but has shape {shape}. Reshape your data: X.reshape(-1, 1) for one "
            "column, X.reshape(1, -1) for one row, or frame[['name']] for one column of a frame."
        )
    if len(shape) != 2:
        raise ValueError(f"X must be 2-D, with rows and columns, but has shape {shape}.")


def _is_masked(array: Any) -> bool:
    module = sys.modules.get("numpy.ma")  # NumPy imports it only on first use
    return module is not None and isinstance(array, module.MaskedArray)


def _stack(rows: Any) -> Array:
    """Keep each cell's own type: left to itself, NumPy turns numbers beside text into text."""
    if rows and all(type(row) is np.ndarray and row.dtype == rows[0].dtype for row in rows):
        dtype = rows[0].dtype
    else:
        dtype = object
    lengths = {len(row) for row in rows if isinstance(row, list | tuple) or np.ndim(row)}
    if len(lengths) > 1:
        raise ValueError(f"The rows of X differ in length, from {min(lengths)} to {max(lengths)}.")
    if rows and all(map(_is_masked, rows)):
        return np.ma.stack(rows)
    return np.array(rows, dtype=dtype)


def _floats_of_objects(cells: Array) -> Array | None:
    """Convert in one step, unless a cell is no number or may be an integer that would round."""
    if not NUMBER_TYPES.issuperset(map(type, cells.flat)):
        return None
    try:
        numbers = cells.astype(np.float64)
    except OverflowError:
        return None
    return None if has_huge_integers(cells[np.abs(numbers) >= 2**53]) else numbers
