"""Errors and warnings that scikit-learn's handlers recognise, without importing it."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

_Raised = TypeVar("_Raised", bound=Exception)

_held: ContextVar[list[Warning] | None] = ContextVar("held", default=None)


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a value or a type that is not allowed."""


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance."""


class DataConversionWarning(UserWarning):
    """Input was reshaped or converted in a way that the caller may not expect."""


class UndefinedMetricWarning(UserWarning):
    """A metric has no value on the rows that it was given."""


class FitFailedWarning(RuntimeWarning):
    """A candidate could not be fitted or scored on some fold."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into fastml, however deep inside it this call is."""
    category = recognisable(category)
    if (held := _held.get()) is not None:
        held.append(category(message))
        return
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] != "fastml":
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[Warning]]:
    """Collect the warnings of a block and of its jobs, for a caller in another process."""
    held: list[Warning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def recognisable(ours: type[_Raised]) -> type[_Raised]:
    """Return `ours`, joined with scikit-learn's namesake if the caller has loaded that."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return ours if theirs is None else _join(cast("type", ours), theirs)


@cache
def _join(ours: type[Exception], theirs: type[Exception]) -> type[Any]:
    # Pickle cannot find a class made at run time, so the receiving process resolves it anew.
    def reduce(error: Exception) -> tuple[Any, ...]:
        return _rebuild, (ours, error.args), vars(error)

    return type(ours.__name__, (ours, theirs), {"__module__": __name__, "__reduce__": reduce})


def _rebuild(ours: type[Exception], args: tuple[Any, ...]) -> Exception:
    return recognisable(ours)(*args)
