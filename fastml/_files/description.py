"""A model as JSON.

Nulls, booleans, finite numbers, text and lists stand for themselves. Every other value is an object
with one key, `{tag: fields}`; docs/model-files.md lists the tags. Values are rebuilt from the
inside out, so each of our objects checks its state when its parts are already sound.
"""

import inspect
import json
import math
from functools import cache, cached_property
from typing import Any

import numpy as np

from fastml._core.values import Array
from fastml._files import values
from fastml._files.archive import STORED_KINDS
from fastml._files.names import look_up, name_of

_LITERALS = frozenset({type(None), bool, int, str})


def describe(model: Any) -> tuple[str, list[Array]]:
    """Return a model's description, and the arrays to which it refers."""
    writer = _Writer()
    try:
        description = writer.encode(model)
    except _Unstorable as error:
        value, *path = error.args
        raise TypeError(
            f"Cannot save {type(model).__name__}{''.join(reversed(path))}: {_spell(value)} is not "
            "among the things that a model file can name, since loading one runs no code. Use "
            "fastml's own estimators and NumPy's functions, or save this model with pickle."
        ) from None
    return json.dumps(description, separators=(",", ":")), writer.arrays


def rebuild(description: bytes, arrays: list[Array]) -> Any:
    objects: list[Any] = []

    def decode(entry: dict[str, Any]) -> Any:
        ((tag, fields),) = entry.items()
        if tag == "array":
            return arrays[fields]
        if tag == "same":
            return objects[fields]
        if tag == "name":
            return look_up(fields)
        if tag == "object":
            objects.append(_build(*fields))
            return objects[-1]
        if tag == "records":
            return _build_records(*fields)
        return values.put_together(tag, fields)

    return json.loads(description, object_hook=decode)


class _Unstorable(Exception):
    """Its arguments are a value, and then the steps that lead to it, innermost first."""


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        # What is shared stays shared. Holding each value keeps its id from being used again.
        self._seen: dict[int, tuple[Any, dict[str, int]]] = {}
        self._n_objects = 0

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _LITERALS or (kind is float and math.isfinite(value)):
            return value
        if kind is list and (name := _name_of_records(value)):
            columns = map(list, zip(*value, strict=True))
            state = dict(zip(value[0]._fields, columns, strict=True))
            return {"records": [name, *self._encode_state(state)]}
        if kind is list:
            return [item if type(item) in _LITERALS else self.encode(item) for item in value]
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if kind in (np.ndarray, np.memmap) and value.dtype.kind in STORED_KINDS:
            self._seen[id(value)] = value, {"array": len(self.arrays)}
            self.arrays.append(value)
            return self._seen[id(value)][1]
        if kind.__module__.startswith("fastml.") and (name := name_of(kind)):
            entry = {"object": [name, *self._encode_state(_state_of(value))]}
            self._seen[id(value)] = value, {"same": self._n_objects}
            self._n_objects += 1
            return entry
        if parts := values.take_apart(value):
            tag, fields = parts
            return {tag: self.encode(fields)}
        if name := name_of(value):
            return {"name": name}
        raise _Unstorable(value)

    def _encode_state(self, state: dict[str, Any]) -> tuple[list[str], list[Any]]:
        encoded = []
        for name, value in state.items():
            try:
                encoded.append(value if type(value) in _LITERALS else self.encode(value))
            except _Unstorable as error:
                raise _Unstorable(*error.args, f".{name}") from None
        return list(state), encoded


def _state_of(instance: Any) -> dict[str, Any]:
    if isinstance(instance, tuple):
        return dict(instance._asdict())  # type: ignore[attr-defined]
    cls: type = type(instance)
    state = instance.__reduce_ex__(2)[2] or {}  # pickle's own road, with any check that it makes
    reserved = _reserved(cls)
    state = {k: v for k, v in state.items() if not isinstance(reserved.get(k), cached_property)}
    _refuse_overrides(cls, state)
    return state


def _name_of_records(items: list[Any]) -> str | None:
    """If these are named tuples of one of our classes, which go quicker by column, name it."""
    is_uniform = items and isinstance(items[0], tuple) and len(set(map(type, items))) == 1
    return name_of(type(items[0])) if is_uniform else None


def _own_class(name: str) -> type:
    if not (inspect.isclass(cls := look_up(name)) and name.startswith("fastml.")):
        raise ValueError(f"{name} is not one of fastml's classes.")
    return cls


def _build_records(name: str, keys: list[str], columns: list[list[Any]]) -> list[Any]:
    cls: Any = _own_class(name)
    if tuple(keys) != getattr(cls, "_fields", None):
        raise ValueError(f"{name} is not a record of {keys}.")
    return list(map(cls._make, zip(*map(values.listed, columns), strict=True)))


def _build(name: str, keys: list[str], contents: list[Any]) -> Any:
    cls, state = _own_class(name), dict(zip(keys, contents, strict=True))
    if issubclass(cls, tuple):
        return cls(**state)
    _refuse_overrides(cls, state)
    instance: Any = object.__new__(cls)
    if hasattr(cls, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance


def _refuse_overrides(cls: type, state: dict[str, Any]) -> None:
    """An attribute that hid a method could switch off the object's own checks."""
    if hidden := state.keys() & _reserved(cls).keys():
        raise ValueError(f"An attribute overrides {min(hidden)} of {cls.__name__}.")


@cache
def _reserved(cls: type) -> dict[str, Any]:
    """Return a class's methods, its properties, and the variables that it declares its own."""
    hints = [pair for base in cls.__mro__ for pair in inspect.get_annotations(base).items()]
    declared = {name for name, hint in hints if "ClassVar" in str(hint)}
    members = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).items()}
    return {k: v for k, v in members.items() if k in declared or hasattr(v, "__get__")}


def _spell(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{getattr(named, '__module__', None) or type(value).__module__}.{named.__qualname__}"
