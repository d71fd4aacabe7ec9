"""Arguments that hold one value a row: labels, targets and weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.errors import DataConversionWarning, warn
from fastml._core.frames import open_source, open_vector
from fastml._core.text import odd_values
from fastml._core.values import (
    TIME_KINDS,
    Coded,
    Plain,
    Values,
    as_numbers,
    factorize,
    identify,
    missing_in,
    quote,
)


def read_vector(vector: Any, n_rows: int, name: str) -> Values:
    """Open an argument, and check that it has one value for each of `n_rows`."""
    shape: tuple[int, ...]
    if hasattr(type(vector), "columns") and getattr(vector, "ndim", 2) != 1:  # as a Dask series has
        frame = open_source(vector)
        shape = frame.n_rows, frame.n_columns
        _require_shape(shape, n_rows, name)
        return frame.column(0)
    column = open_vector(vector)
    shape = (column.codes if isinstance(column, Coded) else column.values).shape
    if not shape:
        raise TypeError(
            f"{name} must be a dense array, a list or a series; got {type(vector).__name__}."
        )
    _require_shape(shape, n_rows, name)
    if isinstance(column, Plain) and len(shape) == 2:
        return Plain(column.values[:, 0], None if column.gaps is None else column.gaps[:, 0])
    return column


def read_finite_numbers(vector: Any, n_rows: int, name: str) -> NDArray[np.float64]:
    """Return an argument as contiguous float64, which may be the caller's own array."""
    kind, column = identify(read_vector(vector, n_rows, name), name)
    if kind == "empty":
        raise ValueError(f"{name} has only missing values (NaN).")
    if kind == "category":
        distinct = factorize(column).values
        odd = odd_values(distinct[~missing_in(distinct)])
        raise ValueError(f"{name} must hold numbers, but has text: {quote(odd)}.")
    if kind in TIME_KINDS:
        raise ValueError(f"{name} must hold numbers, but has {kind}s. Count them in some unit.")
    numbers = np.ascontiguousarray(as_numbers(column, kind, name), dtype=np.float64)
    finite = np.isfinite(numbers)
    if not finite.all():
        row = finite.argmin()
        fault = "infinity" if np.isinf(numbers[row]) else "a missing value (NaN)"
        raise ValueError(f"{name} holds {fault}, first in row {row}. Drop or correct those rows.")
    return numbers


def _require_shape(shape: tuple[int, ...], n_rows: int, name: str) -> None:
    if shape[1:] not in ((), (1,)):
        several = " Several targets are not supported: fit one model for each." * (name == "y")
        raise ValueError(f"{name} should be a 1d array, but has shape {shape}.{several}")
    if shape[0] != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {shape[0]:,} values for "
            f"{n_rows:,} rows."
        )
    if len(shape) == 2:
        message = (
            f"A column-vector {name} was passed when a 1d array was expected. "
            f"Its shape is {shape}, and its only column is used."
        )
        warn(message, DataConversionWarning)
