"""Class labels and regression targets."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.codes import look_up, weigh
from fastml._core.values import (
    Array,
    Coded,
    Values,
    factorize,
    has_huge_integers,
    identify,
    missing_in,
    quote,
)
from fastml._core.vectors import read_finite_numbers, read_vector


def encode_labels(y: Any, n_rows: int) -> tuple[Array, NDArray[np.int32]]:
    """Return the sorted classes, in the labels' own type, and each row's position among them."""
    return encode_column(read_vector(_required(y), n_rows, "y"), "y")


def encode_column(
    column: Values, name: str, fractions: bool = False
) -> tuple[Array, NDArray[np.int32]]:
    """Do as `encode_labels` for an opened argument, which errors call `name`.

    Numbers that are not whole count as classes only with `fractions`.
    """
    kind, identified = identify(column, name)
    # Declared categories keep their own objects, which `identify` may have named by their text.
    values, codes, declared, _ = factorize(column if isinstance(column, Coded) else identified)
    missing = missing_in(values)
    if codes.min(initial=0) < 0 or missing.any():
        _require_no_gaps(np.append(missing, True).take(codes), name)
    used = ~missing
    if isinstance(column, Coded):
        used &= weigh(codes, len(values))[:-1] > 0
    labels = _in_own_dtype(values[used])
    if kind == "number" and not (declared or fractions):
        _require_whole(labels, name)
    try:
        classes, positions = np.unique(labels, return_inverse=True)
    except TypeError:
        types = " and ".join(sorted({type(label).__name__ for label in labels}))
        message = f"Unknown label type: {name} mixes {types}. Convert it to one type."
        raise ValueError(message) from None
    new_codes = np.zeros(len(values) + 1, np.int32)
    new_codes[:-1][used] = positions
    return classes, look_up(new_codes, codes)


def positions(labels: Array, among: Array) -> Array:
    """Return where each label stands in `among`, or -1."""
    place_of = {label: place for place, label in enumerate(among.tolist())}
    return np.array([place_of.get(label, -1) for label in labels.tolist()], np.intp)


def group_rows(codes: Array, n_codes: int) -> list[Array]:
    """Return the ascending rows of each code."""
    # NumPy sorts narrow integers by radix.
    order = codes.astype(np.min_scalar_type(n_codes)).argsort(kind="stable")
    return np.split(order, np.bincount(codes, minlength=n_codes).cumsum()[:-1])


def read_targets(y: Any, n_rows: int) -> NDArray[np.float64]:
    """Return finite regression targets. Never write to them: they may be the caller's own."""
    return read_finite_numbers(_required(y), n_rows, "y")


def _required(y: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return y


def _require_no_gaps(gaps: Array, name: str) -> None:
    if gaps.any():
        raise ValueError(
            f"{name} has missing labels (None or NaN) in {gaps.sum():,} of {len(gaps):,} rows, "
            f"first in row {gaps.argmax()}. Drop those rows, or give them a label of their own."
        )


def _in_own_dtype(labels: Array) -> Array:
    """Unbox numbers and booleans, unless that would change one."""
    if labels.dtype != object or not all(isinstance(v, Number | np.bool_) for v in labels):
        return labels
    unboxed = np.array(labels.tolist())
    integers_lost = unboxed.dtype.kind == "f" and has_huge_integers(labels)
    return labels if integers_lost else unboxed


def _require_whole(labels: Array, name: str) -> None:
    if labels.dtype.kind in "iu":
        return
    numbers = labels.astype(np.float64)
    odd = labels[np.isinf(numbers) | (numbers != np.floor(numbers))]
    if len(odd):
        raise ValueError(
            f"Unknown label type: {name} is continuous, with values such as {quote(odd, 3)}. Use "
            f"a regressor or, if these are classes, give {name} a text or categorical dtype."
        )
