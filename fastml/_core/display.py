"""An estimator as text: the call that makes it."""

import textwrap
from collections.abc import Mapping
from typing import Any

_WIDTH = 80
_LONGEST_VALUE = 400


def show_call(name: str, arguments: Mapping[str, Any]) -> str:
    """Return a call on one line if it fits, and else with a line for each argument."""
    return _enclose(f"{name}(", [f"{key}={_show(value)}" for key, value in arguments.items()], ")")


def _show(value: Any) -> str:
    """Cut a long value short, but never an estimator or a list that holds one."""
    if not _holds_estimator(value):
        text = repr(value)
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
    if isinstance(value, list):
        return _enclose("[", list(map(_show, value)), "]")
    if isinstance(value, tuple):
        return f"({', '.join(map(_show, value))}{',' * (len(value) == 1)})"
    return repr(value)


def _holds_estimator(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_estimator, value))
    return hasattr(value, "get_params")


def _enclose(opening: str, items: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= _WIDTH and "\n" not in line:
        return line
    block = textwrap.indent(",\n".join(items), "    ")
    return f"{opening}\n{block},\n{closing}"
