"""The values of Python, NumPy and SciPy that a model may hold, each as a tag and simpler fields."""

import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import MappingProxyType
from typing import Any

import numpy as np

from fastml._core.output import is_sparse
from fastml._core.values import Array, object_array
from fastml._files.archive import STORED_KINDS
from fastml._files.names import look_up, name_of

Parts = tuple[str, Any]

_LONGEST_RANGE = 10**6

_BY_TYPE: dict[type, Callable[[Any], Parts]] = {
    float: lambda number: ("float", str(number)),
    bytes: lambda text: ("bytes", text.hex()),
    tuple: lambda items: ("tuple", list(items)),
    set: lambda items: ("set", sorted(items, key=repr)),
    frozenset: lambda items: ("frozenset", sorted(items, key=repr)),
    dict: lambda items: ("dict", [list(items), list(items.values())]),
    MappingProxyType: lambda items: ("dict", [list(items), list(items.values())]),
    range: lambda span: ("range", [_short(span).start, span.stop, span.step]),
    slice: lambda span: ("slice", [span.start, span.stop, span.step]),
    Decimal: lambda number: ("decimal", str(number)),
    date: lambda day: ("date", day.isoformat()),
    datetime: lambda instant: ("datetime", instant.isoformat()),
    timedelta: lambda span: ("timedelta", [span.days, span.seconds, span.microseconds]),
    np.random.RandomState: lambda random: ("random_state", random.get_state(legacy=False)),
    np.random.Generator: lambda random: ("generator", random.bit_generator.state),
}


def take_apart(value: Any) -> Parts | None:
    """Return a value's tag and fields, or None if it is of no known type."""
    if type(value) in _BY_TYPE:
        return _BY_TYPE[type(value)](value)
    if isinstance(value, np.generic) and value.dtype.kind in STORED_KINDS:
        return "scalar", np.array(value)
    if isinstance(value, np.dtype) and value.kind in f"{STORED_KINDS}O":
        return "dtype", value.str
    if type(value) is np.ndarray and value.dtype.kind in "OT":
        tag = "objects" if value.dtype.kind == "O" else "strings"
        return tag, [list(value.shape), value.ravel().tolist()]
    if _is_instance(value, "numpy.ma", "MaskedArray"):
        mask = np.ma.getmaskarray(value)
        shown = np.where(mask, np.zeros((), value.dtype), value.data)  # Masked cells hold garbage.
        return "masked", [shown, mask]
    if _is_instance(value, "pandas", "Index") and value.nlevels == 1:
        return "objects", [list(value.shape), value.tolist()]  # such as a frame's columns
    if is_sparse(value) and (name := name_of(type(value))):
        return "sparse", [name, list(value.shape), value.data, value.indices, value.indptr]
    if _is_instance(value, "scipy.stats.distributions", "rv_frozen"):
        family = getattr(sys.modules["scipy.stats"], value.dist.name, None)
        if type(family) is type(value.dist) and (name := name_of(family)):
            return "distribution", [name, list(value.args), value.kwds]
    return None


def put_together(tag: str, fields: Any) -> Any:
    if tag not in _BY_TAG:
        raise ValueError(f"It has a value of the unknown kind {tag!r}.")
    expected, build = _BY_TAG[tag]
    if type(fields) is not expected:
        raise ValueError(f"A {tag} is given as {type(fields).__name__}.")
    return build(fields)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Test against a class without importing its module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _member(module: str, name: str) -> Any:
    if not name.startswith(f"{module}."):
        raise ValueError(f"It names {name!r} in place of something from {module}.")
    return look_up(name)


def _short(span: range) -> range:
    """Refuse a range that would fill the memory if it were taken for an array."""
    if span[_LONGEST_RANGE:]:
        raise ValueError(f"{span} has more than {_LONGEST_RANGE:,} values. Use an array.")
    return span


def _dict(keys: list[Any], contents: list[Any]) -> dict[Any, Any]:
    return dict(zip(listed(keys), listed(contents), strict=True))


def _objects(shape: list[int], items: list[Any]) -> Array:
    return object_array(listed(items)).reshape(listed(shape))


def _masked(data: Array, mask: Array) -> Array:
    if not (type(data) is type(mask) is np.ndarray):
        raise ValueError("A masked array is not made of arrays.")
    return np.ma.MaskedArray(data, mask)


def listed(items: Any) -> list[Any]:
    if type(items) is not list:
        raise ValueError(f"A list is given as {type(items).__name__}.")
    return items


def _sparse(name: str, shape: list[int], *arrays: Array) -> Any:
    from fastml._core.sparse import require_sound  # which imports SciPy

    if not all(type(array) is np.ndarray for array in arrays):
        raise ValueError("A sparse matrix is not made of arrays.")
    matrix = _member("scipy.sparse", name)(arrays, shape=tuple(listed(shape)))
    require_sound(matrix)
    return matrix


def _distribution(name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if not all(isinstance(v, int | float | np.number) for v in (*listed(args), *keywords.values())):
        raise ValueError(f"The arguments of {name} are not numbers.")
    return _member("scipy.stats", name)(*args, **keywords)


def _bit_generator(state: dict[str, Any]) -> Any:
    # NumPy takes these positions in its buffers on trust.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("A random state's position is outside its buffer.")
    bits = look_up(f"numpy.random.{state['bit_generator']}")(0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random = np.random.RandomState(_bit_generator(state))
    random.set_state(state)  # which adds the normal deviate that it keeps in hand
    return random


# Each tag's type of fields, and what builds its value from them.
_BY_TAG: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "float": (str, float),
    "bytes": (str, bytes.fromhex),
    "tuple": (list, tuple),
    "set": (list, set),
    "frozenset": (list, frozenset),
    "dict": (list, lambda fields: _dict(*fields)),
    "range": (list, lambda fields: _short(range(*fields))),
    "slice": (list, lambda fields: slice(*fields)),
    "decimal": (str, Decimal),
    "date": (str, date.fromisoformat),
    "datetime": (str, datetime.fromisoformat),
    "timedelta": (list, lambda fields: timedelta(*fields)),
    "random_state": (dict, _random_state),
    "generator": (dict, lambda state: np.random.Generator(_bit_generator(state))),
    "scalar": (np.ndarray, lambda array: array.reshape(())[()]),
    "dtype": (str, np.dtype),
    "objects": (list, lambda fields: _objects(*fields)),
    "strings": (list, lambda fields: _objects(*fields).astype("T")),
    "masked": (list, lambda fields: _masked(*fields)),
    "sparse": (list, lambda fields: _sparse(*fields)),
    "distribution": (list, lambda fields: _distribution(*fields)),
}
