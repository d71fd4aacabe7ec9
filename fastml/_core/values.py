"""One column of the caller's data, in a form that no longer depends on its library."""

import math
import re
import sys
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice
from numbers import Complex, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.dates import days_of_array, days_of_object
from fastml._core.threads import raise_if_cancelled
from fastml._kernels.factorize import factorize_objects, factorize_rows

Array = NDArray[Any]
Floats = NDArray[np.float64]
Kind = Literal["number", "date", "duration", "boolean", "category", "empty"]
TIME_KINDS = frozenset({"date", "duration"})

# The dtypes that kernels read in place.
KERNEL_DTYPES = frozenset(map(np.dtype, ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4"]))

# The first match counts: bool and timedelta64 are integers too.
_KINDS_OF_TYPES: list[tuple[Any, Kind]] = [
    (bool | np.bool_, "boolean"),
    (timedelta | np.timedelta64, "duration"),
    (date | np.datetime64, "date"),
    (Real | Decimal, "number"),
    (str | bytes, "category"),
]
_KNOWN_TYPES = tuple(types for types, _ in reversed(_KINDS_OF_TYPES))
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


class Plain(NamedTuple):
    """One value a row. `gaps` marks rows that are missing whatever `values` holds there."""

    values: Array
    gaps: Array | None = None
    days_of: Kind | None = None  # set when dates or durations are already counted in days


class Coded(NamedTuple):
    """Row i holds `values[codes[i]]`, or nothing if its code is -1. Values may be unused."""

    values: Array
    codes: Array
    declared: bool = False  # the dtype says that categories are meant
    ordered: bool = False


Values = Plain | Coded


def factorize(column: Values) -> Coded:
    """Return the column as codes into its distinct values, without sorting."""
    if isinstance(column, Coded):
        return column
    values, gaps = column.values, column.gaps
    if values.dtype.kind in "OT":
        codes, firsts = factorize_objects(np.require(values, object, "A"), raise_if_cancelled)
    else:
        word = np.dtype(f"u{math.gcd(values.itemsize, 8)}")
        codes, firsts = factorize_rows(np.require(values[:, None].view(word), requirements="A"))
    if gaps is not None:
        codes[gaps] = -1
    return Coded(values[firsts], codes)


def identify(column: Values, what: str) -> tuple[Kind, Values]:
    """Return what the column holds, and the column, which text leaves factorised."""
    if isinstance(column, Plain) and _starts_with_text(column):
        try:
            column = factorize(column)
        except TypeError:
            _kind_of_objects(column.values, what)  # names the value that cannot be hashed
            raise
    if isinstance(column, Coded):
        if column.codes.max(initial=-1) < 0:
            return "empty", column
        if column.declared and column.values.dtype == object:
            column = column._replace(values=object_array(list(map(_known_or_text, column.values))))
        return _kind_of_array(column.values, what), column
    values, gaps = column.values, column.gaps
    if gaps is not None and gaps.all():
        return "empty", column
    if gaps is not None and values.dtype == object:
        column = Plain(np.where(gaps, np.array(None), values))
    return column.days_of or _kind_of_array(column.values, what), column


def missing_in(values: Array) -> Array:
    """Return a mask of None, NaN, NA and NaT."""
    if values.dtype.kind not in "OT":
        return np.asarray(values != values)
    blanks = _blank_types()
    items = values.tolist()
    return np.array([type(item) in blanks or item != item for item in items], dtype=bool)


def as_numbers(column: Values, kind: Kind, what: str) -> Array:
    """Return a column of any kind but text in a kernel's dtype, with NaN in its gaps."""
    if isinstance(column, Coded):
        numbers = as_numbers(Plain(column.values), kind, what)
        return np.append(numbers, np.nan).take(column.codes)
    values, gaps = column.values, column.gaps
    if values.dtype == object:
        values = _numbers_of_objects(values, kind, what)
    elif values.dtype.kind in "mM":
        values = days_of_array(values)
    values = in_kernel_dtype(values)
    return values if gaps is None else np.where(gaps, np.float32("nan"), values)


def in_kernel_dtype(numbers: Array) -> Array:
    """Return numbers of any shape in a dtype that kernels read, as a view where possible."""
    if not (numbers.dtype.isnative and numbers.flags.aligned):
        numbers = numbers.astype(numbers.dtype.newbyteorder("="))
    dtype = numbers.dtype
    if dtype in KERNEL_DTYPES:
        return numbers
    if dtype.kind == "b":
        return numbers.view(np.uint8)
    if dtype.kind == "u" and numbers.max(initial=0) < 2**63:
        return numbers.view(np.int64)
    return numbers.astype(np.float32 if dtype == np.float16 else np.float64)


def has_huge_integers(values: Array) -> bool:
    """Say whether there are integers that float64 may round."""
    if values.dtype == object:
        return any(isinstance(v, int | np.integer) and abs(int(v)) > 2**53 for v in values.flat)
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return False
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**53


def require_distinct_as_floats(column: Plain, what: str) -> None:
    """Refuse integers that differ, yet round to one float64."""
    values = column.values if column.gaps is None else column.values[~column.gaps]
    if not has_huge_integers(values):
        return
    distinct = np.unique(values[~missing_in(values)])
    merged = np.flatnonzero(np.diff(distinct.astype(np.float64)) == 0)
    if len(merged):
        low, high = distinct[merged[0] : merged[0] + 2]
        raise ValueError(
            f"{what} holds integers that float64 cannot tell apart, such as {low} and {high}. "
            "Subtract an offset from them, or name the column in categorical_features if they "
            "are identifiers."
        )


def object_array(items: Collection[Any]) -> Array:
    """Return a 1-D array of the items, even if they are sequences."""
    return np.fromiter(items, dtype=object, count=len(items))


def visible(text: str) -> str:
    """Spell out line breaks and other control characters, as Python does."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def quote(items: Iterable[Any], limit: int = 5) -> str:
    """List the first few items, for a message."""
    shown = [v.item() if isinstance(v, np.generic) else v for v in islice(items, limit + 1)]
    return ", ".join([f"{item!r:.60}" for item in shown[:limit]] + ["..."] * (len(shown) > limit))


def _starts_with_text(column: Plain) -> bool:
    """Spot most text at a glance, so that only its distinct values need a closer look."""
    values, gaps = column.values, column.gaps
    if values.dtype == object:
        return gaps is None and str in map(type, values[:16])
    return values.dtype.kind in "SUT"


def _known_or_text(category: Any) -> Any:
    """Name by their text the categories that have types of their own, such as intervals."""
    known = category is None or isinstance(category, _KNOWN_TYPES)
    return category if known else str(category)


def _blank_types() -> set[type]:
    """Return the types whose only value means missing."""
    pandas = sys.modules.get("pandas")
    return {type(None), type(pandas.NA), type(pandas.NaT)} if pandas else {type(None)}


def _kind_of_array(values: Array, what: str) -> Kind:
    letter = values.dtype.kind
    if letter == "O":
        return _kind_of_objects(values, what)
    if letter == "c":
        raise ValueError(f"Complex data not supported: {what} has dtype {values.dtype}.")
    if letter == "V":
        raise TypeError(f"{what} has dtype {values.dtype}, which holds neither numbers nor text.")
    if letter in "fmM" and _may_be_all_gaps(values) and np.isnan(values).all():
        return "empty"
    kinds: dict[str, Kind] = {"b": "boolean", "M": "date", "m": "duration"}
    return "number" if letter in "fiu" else kinds.get(letter, "category")


def _may_be_all_gaps(values: Array) -> bool:
    return not values.size or bool(values.flat[0] != values.flat[0])


def _kind_of_objects(values: Array, what: str) -> Kind:
    kinds = {_kind_of_type(cls, what) for cls in set(map(type, values)) - _blank_types()}
    if len(kinds) > 1 or missing_in(values[:1]).all():
        # NaN is a float, but says nothing of the column's kind.
        kinds = {_kind_of_type(cls, what) for cls in set(map(type, values[~missing_in(values)]))}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "empty"
    if "category" in kinds:
        return "category"
    if kinds == {"number", "boolean"}:
        return "number"
    raise TypeError(f"{what} mixes {' and '.join(f'{kind}s' for kind in sorted(kinds))}.")


def _kind_of_type(cls: type, what: str) -> Kind:
    for types, kind in _KINDS_OF_TYPES:
        if issubclass(cls, types):
            return kind
    if issubclass(cls, Complex):
        raise ValueError(f"Complex data not supported: {what} holds a complex number.")
    raise TypeError(
        f"{what} holds a value of type {cls.__name__}, but each value of this argument must be "
        "a string, a number, a boolean, a date, a duration or missing."
    )


def _numbers_of_objects(values: Array, kind: Kind, what: str) -> Array:
    numbers = np.full(len(values), np.nan)
    present = ~missing_in(values)
    if kind in TIME_KINDS:
        numbers[present] = [days_of_object(value) for value in values[present]]
        return numbers
    try:
        numbers[present] = values[present]
    except OverflowError:
        raise ValueError(f"{what} holds a number too large for float64.") from None
    return numbers
