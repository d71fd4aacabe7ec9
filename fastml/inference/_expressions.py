"""What a formula computes from a frame's columns, as a tree of plain data.

A tree names its functions, and only those in `FUNCTIONS` have names, so a stored tree can run
nothing else. A user's own function is held as the object itself, which no model file takes.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._core.text import odd_values
from fastml._core.values import Array, Coded, Plain, Values, as_numbers, identify, quote
from fastml.inference._bases import LEARNERS, Basis

Columns = Mapping[str, Values]

_UNARY = """abs absolute arccos arcsin arcsinh arctan cbrt ceil cos cosh exp exp2 expm1 floor log
log10 log1p log2 logical_not negative positive reciprocal round sign sin sinh sqrt square tan
tanh"""
_BINARY = """add arctan2 divide equal floor_divide greater greater_equal hypot less less_equal
logical_and logical_or maximum minimum mod multiply not_equal power subtract"""
# NumPy's functions that work row by row, each with its number of arguments.
FUNCTIONS = {
    **dict.fromkeys(_UNARY.split(), 1),
    **dict.fromkeys(_BINARY.split(), 2),
    **dict.fromkeys(["clip", "where"], 3),
}


@dataclass
class Variable:
    """A column of the frame."""

    name: str


@dataclass
class Constant:
    value: float | str


@dataclass
class Call:
    """One of `FUNCTIONS` by name, or the user's own function with its keyword arguments."""

    function: str | Callable[..., Any]
    arguments: list["Expression"]
    keywords: dict[str, Any]


@dataclass
class Transform:
    """One of `LEARNERS`, which learns its `basis` from the first rows that it is given."""

    learner: str
    arguments: list["Expression"]
    options: list[Any]
    keywords: dict[str, Any]
    basis: Basis | None = None


Expression = Variable | Constant | Call | Transform


def nodes_of(expression: Expression) -> Iterator[Expression]:
    yield expression
    for argument in getattr(expression, "arguments", ()):
        yield from nodes_of(argument)


def variables_of(*expressions: Expression) -> list[str]:
    """Return the names of the columns that are read, each once."""
    nodes = (node for expression in expressions for node in nodes_of(expression))
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, Variable)))


def is_intact(expression: Expression) -> bool:
    """Say whether a loaded tree is made only of known, fitted nodes."""
    return all(map(_is_known, nodes_of(expression)))


def evaluate(expression: Expression, columns: Columns, text: str) -> Values:
    """Return the values of an expression, which errors call `text`. `columns` have no gaps."""
    if isinstance(expression, Variable):
        return columns[expression.name]
    try:
        with np.errstate(all="ignore"):
            return Plain(_require_finite(_compute(expression, columns)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot compute {text}: {error}") from error


def _is_known(node: Expression) -> bool:
    match node:
        case Variable(str()) | Constant(int() | float() | str()):
            return True
        case Call(str(name), arguments, keywords):
            return FUNCTIONS.get(name) == len(arguments) and not keywords
        case Call(function):
            return callable(function)
        case Transform(arguments=[_], basis=basis):
            return isinstance(basis, Basis)
    return False


def _compute(node: Expression, columns: Columns) -> Any:
    match node:
        case Constant(value):
            return value
        case Variable(name):
            return _as_array(columns[name], name)
        case Transform(learner, [argument], options, keywords):
            x = _require_finite(_as_floats(_compute(argument, columns)))
            if x.ndim != 1:
                raise ValueError(f"{learner} takes one column.")
            node.basis = node.basis or LEARNERS[learner](x, *options, **keywords)
            return node.basis.apply(x)
        case Call(str(name), arguments):
            return _call_known(name, [_compute(argument, columns) for argument in arguments])
        case Call(function, arguments, keywords) if callable(function):
            values = [_compute(argument, columns) for argument in arguments]
            return _call_users(function, values, keywords)


def _call_users(function: Callable[..., Any], values: list[Any], keywords: dict[str, Any]) -> Array:
    rows = [len(value) for value in values if np.ndim(value) == 1]
    copies = map(copy.copy, values)  # lest the function change the caller's frame
    result = np.asarray(function(*copies, **keywords))
    if rows and (result.ndim > 2 or result.shape[:1] != (rows[0],)):
        raise ValueError(
            "a function must give one value a row. A statistic of a whole column would change "
            "with the rows that are predicted; center(x) and scale(x) keep the training rows'."
        )
    return result.T


def _call_known(name: str, values: list[Any]) -> Any:
    if name in ("equal", "not_equal"):
        if len({np.asarray(value).dtype.kind in "fiub" for value in values}) > 1:
            raise ValueError("it compares text with numbers.")
        return (values[0] == values[1]) ^ (name == "not_equal")
    # Booleans count as 0 and 1, where NumPy would add them by `or`.
    numbers = [_as_floats(value) for value in values]
    if name.startswith(("less", "greater", "logical")):  # these would turn NaN into an answer
        numbers = list(map(_require_finite, numbers))
    return getattr(np, name)(*numbers)


def _as_array(column: Values, name: str) -> Array:
    what = f"Column {name!r}"
    kind, column = identify(column, what)
    if kind == "category" and isinstance(column, Coded):
        return column.values.astype(object).take(column.codes)
    return as_numbers(column, kind, what).astype(np.float64, copy=False)


def _as_floats(value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        found = quote(odd_values(np.array(list(dict.fromkeys(array.ravel().tolist())), object)))
        raise ValueError(f"it needs numbers, but got text: {found}.")
    return array.astype(np.float64, copy=False)


def _require_finite(values: Array) -> Array:
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        n_rows = np.count_nonzero(~np.atleast_2d(finite).all(axis=0))
        raise ValueError(
            f"it is infinite or undefined (NaN) in {n_rows:,} rows. Leave those rows out, or "
            "use another transform."
        )
    return values
