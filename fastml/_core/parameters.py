"""Rules for the values of parameters. `|` joins them: `Integer(1) | Choice(None)`."""

import math
import numbers
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from fastml._core.errors import InvalidParameterError


class Rule(ABC):
    """A set of allowed values that can describe itself."""

    @abstractmethod
    def accepts(self, value: Any) -> bool:
        """Say whether `value` is allowed."""

    @abstractmethod
    def phrases(self) -> list[str]:
        """Name the alternatives, each so that it can follow "must be"."""

    def check(self, name: str, value: Any) -> None:
        """Raise an error that names the parameter, unless `value` is allowed."""
        if not self.accepts(value):
            *others, last = self.phrases()
            allowed = f"{', '.join(others)} or {last}" if others else last
            raise InvalidParameterError(f"{name} must be {allowed}; got {reprlib.repr(value)}.")

    def __or__(self, other: "Rule") -> "Rule":
        return _AnyOf(*self._alternatives(), *other._alternatives())

    def _alternatives(self) -> tuple["Rule", ...]:
        return (self,)


class Integer(Rule):
    """An integer from `low` to `high`, both included."""

    def __init__(self, low: int, high: int | None = None) -> None:
        self._low = low
        self._high = high

    def accepts(self, value: Any) -> bool:
        return (
            _is_integer(value)
            and value >= self._low
            and (self._high is None or value <= self._high)
        )

    def phrases(self) -> list[str]:
        if self._high is None:
            return [f"an integer >= {self._low}"]
        return [f"an integer from {self._low} to {self._high}"]


class Real(Rule):
    """A number between `low` and `high`; without `high`, any finite one from `low` up."""

    def __init__(
        self,
        low: float,
        high: float | None = None,
        *,
        closed: Literal["both", "left", "right", "neither"] = "both",
    ) -> None:
        self._low = low
        self._high = math.inf if high is None else high
        self._with_low = closed in ("both", "left")
        self._with_high = closed in ("both", "right") and high is not None

    def accepts(self, value: Any) -> bool:
        if not isinstance(value, float | numbers.Real) or isinstance(value, bool):
            return False
        number: Any = value
        return bool(
            (number >= self._low if self._with_low else number > self._low)
            and (number <= self._high if self._with_high else number < self._high)
        )

    def phrases(self) -> list[str]:
        opening = "[" if self._with_low else "("
        closing = "]" if self._with_high else ")"
        return [f"a float in {opening}{self._low}, {self._high}{closing}"]


class Choice(Rule):
    """One of some strings or numbers, or None."""

    def __init__(self, *options: str | float | None) -> None:
        self._options = options

    def accepts(self, value: Any) -> bool:
        return (value is None or np.isscalar(value)) and value in self._options

    def phrases(self) -> list[str]:
        return [repr(option) for option in self._options]


class Boolean(Rule):
    """True or False."""

    def accepts(self, value: Any) -> bool:
        return isinstance(value, bool | np.bool_)

    def phrases(self) -> list[str]:
        return ["True", "False"]


class Instance(Rule):
    """An instance of one of `types`."""

    def __init__(self, *types: Any) -> None:
        self._types = types

    def accepts(self, value: Any) -> bool:
        return isinstance(value, self._types)

    def phrases(self) -> list[str]:
        return [f"a {kind.__name__}" for kind in self._types]


class Satisfies(Rule):
    """A value that passes `test`, described by `phrase`."""

    def __init__(self, test: Callable[[Any], bool], phrase: str) -> None:
        self._test = test
        self._phrase = phrase

    def accepts(self, value: Any) -> bool:
        return self._test(value)

    def phrases(self) -> list[str]:
        return [self._phrase]


class _AnyOf(Rule):
    def __init__(self, *rules: Rule) -> None:
        self._rules = rules
        # Where a count and a fraction are both allowed, 1 is a count and only 1.0 a fraction.
        takes_counts = any(isinstance(rule, Integer) for rule in rules)
        self._integer_rules = tuple(
            rule for rule in rules if not (takes_counts and isinstance(rule, Real))
        )

    def accepts(self, value: Any) -> bool:
        rules = self._integer_rules if _is_integer(value) else self._rules
        return any(rule.accepts(value) for rule in rules)

    def phrases(self) -> list[str]:
        return [phrase for rule in self._rules for phrase in rule.phrases()]

    def _alternatives(self) -> tuple[Rule, ...]:
        return self._rules


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_thread_count(value: Any) -> bool:
    return _is_integer(value) and value != 0


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0


def _is_column_list(value: Any) -> bool:
    sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) == 1
    return sized and not isinstance(value, str | bytes | Mapping)


RANDOM_STATE = Integer(0) | Instance(np.random.RandomState, np.random.Generator) | Choice(None)
N_JOBS = Satisfies(_is_thread_count, "a non-zero integer") | Choice(None)
VERBOSE = Integer(0) | Boolean()
ARRAY = Satisfies(_is_array, "an array or a list")
CATEGORICAL_FEATURES = Satisfies(
    _is_column_list, "a list (of column names, positions or booleans)"
) | Choice("from_dtype", None)
