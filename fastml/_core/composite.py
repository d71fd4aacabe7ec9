"""Estimators that are made of other estimators."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar, cast

from fastml._core.errors import InvalidParameterError
from fastml._core.estimator import Estimator
from fastml._core.interop import takes_argument
from fastml._core.parameters import Satisfies
from fastml._core.values import quote

_Method = TypeVar("_Method", bound=Callable[..., Any])


def available_if(test: Callable[[Any], Any]) -> Callable[[_Method], _Method]:
    """Make a method exist only on the estimators that pass `test`, as `hasattr` will show."""

    def decorate(method: _Method) -> _Method:
        return cast("_Method", _Conditional(method, test))

    return decorate


class _Conditional:
    def __init__(self, method: Any, test: Callable[[Any], Any]) -> None:
        self._method, self._test = method, test

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None and not self._test(estimator):
            raise AttributeError(
                f"This {owner.__name__} has no {self._method.__name__!r}: its parameters or its "
                "inner estimators do not provide it."
            )
        return self._method.__get__(estimator, owner)


class Named(dict[str, Any]):
    """A dict whose values can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"No part is called {name!r}; the parts are {quote(self, 20)}.")
        return self[name]


def named_list(length: int, phrase: str) -> Satisfies:
    """Return the rule for a list of tuples of this length, each of which begins with a name."""
    return Satisfies(lambda value: _is_named_list(value, length), f"a list of {phrase}")


class NamedParts(Estimator):
    """An estimator with a list of `(name, estimator, ...)`, whose names act as parameters."""

    _list_name: ClassVar[str]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, each named part too, and its own as `name__inner`."""
        params = super().get_params(deep)
        if deep:
            for name, part, *_ in self._entries():
                params[name] = part
                if hasattr(part, "get_params"):
                    params |= {f"{name}__{key}": v for key, v in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace a part by its name, or set its own as `name__inner`."""
        if self._list_name in params:
            setattr(self, self._list_name, params.pop(self._list_name))
        entries = self._entries()
        if any(name in params for name, *_ in entries):
            entries = [(name, params.pop(name, part), *rest) for name, part, *rest in entries]
            setattr(self, self._list_name, entries)
        for name, part, *_ in entries:
            if hasattr(part, "set_params") and (inner := addressed_to(params, name)):
                part.set_params(**inner)
                params = {key: v for key, v in params.items() if not key.startswith(f"{name}__")}
        own = self._defaults()
        if unknown := [key for key in params if key.partition("__")[0] not in own]:
            raise InvalidParameterError(
                f"Invalid parameter {unknown[0]!r} for {type(self).__name__}, whose parameters are "
                f"{', '.join(sorted(own))}, and whose parts are "
                f"{quote((name for name, *_ in entries), 20)}."
            )
        return super().set_params(**params)

    def _entries(self) -> Sequence[Any]:
        """Return the list, or nothing while it holds a value that `fit` will refuse."""
        entries = getattr(self, self._list_name)
        return entries if self._rules[self._list_name].accepts(entries) else []

    def _check_params(self) -> None:
        super()._check_params()
        for name, count in Counter(name for name, *_ in self._entries()).items():
            if count > 1 or "__" in name or name in self._defaults():
                raise ValueError(
                    f"The names in {self._list_name!r} must be unique, free of '__' and unlike the "
                    f"parameters of {type(self).__name__}; got {name!r}."
                )


def default_names(parts: Sequence[Any]) -> list[str]:
    """Name estimators after their classes, with numbers for those that share one."""
    names = [part if isinstance(part, str) else type(part).__name__.lower() for part in parts]
    return [
        f"{name}-{names[: place + 1].count(name)}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def addressed_to(params: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the entries called `name__key`, by key."""
    prefix = f"{name}__"
    return {key.removeprefix(prefix): v for key, v in params.items() if key.startswith(prefix)}


def address(params: Mapping[str, Any], method: str, parts: Sequence[Any]) -> dict[str, Any]:
    """Return arguments as `name__key`. A plain key goes to each part whose `method` takes it."""
    addressed = {}
    for key, value in params.items():
        if any(key.startswith(f"{name}__") for name, *_ in parts):
            addressed[key] = value
            continue
        methods = {name: getattr(part, method) for name, part, *_ in parts if hasattr(part, method)}
        takers = [name for name in methods if takes_argument(methods[name], key)]
        if not takers:
            raise TypeError(
                f"No part's {method} takes {key!r}. Address an argument to one of "
                f"{quote((name for name, *_ in parts), 20)} as name__key."
            )
        addressed = {f"{name}__{key}": value for name in takers} | addressed
    return addressed


def _is_named_list(value: Any, length: int) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(entry, list | tuple) and len(entry) == length and isinstance(entry[0], str)
        for entry in value
    )
