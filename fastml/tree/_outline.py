"""A tree's branches in the user's own terms: the one description that every export is written from.

A condition mentions only the levels, and the gaps, that the conditions above it let through.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.column import Column
from fastml._core.dates import format_days
from fastml.tree._structure import Tree

MOST_LISTED_LEVELS = 8
# Rounding may move a number by at most this share of its size.
_MOST_ROUNDING = 0.05
_UNITS_A_DAY = {"days": 1, "hours": 24, "minutes": 24 * 60, "seconds": 24 * 60 * 60}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_UNCLEAR_IN_A_LIST = re.compile(r"[,{}]|^[\s']|\s$|^$")


class Condition(NamedTuple):
    """What sends a row down a branch. In words, its parts follow one another."""

    subject: str
    relation: str  # "<=", ">", "=", "in", "not in", "is" or "is not"
    value: str


class Stop(NamedTuple):
    """A node, as a walk in preorder meets it."""

    node: int
    depth: int
    parent: int  # -1 at the root
    branches: dict[int, Condition]  # by child; empty at a leaf, and below the depth limit


class _Reach(NamedTuple):
    """Which of one column's values can reach a node."""

    levels: NDArray[np.bool_]
    gaps: bool = True
    low: int = -1  # the ancestors whose thresholds are nearest on each side
    high: int = -1


class Outline:
    """Describes the splits of `tree` down to `max_depth`.

    `name` writes a column's name, and `number` a threshold that is rounded to `decimals` or more.
    Gaps are mentioned for the columns that show signs of having had some, or if `show_missing`.
    """

    def __init__(
        self,
        tree: Tree,
        max_depth: int | None,
        *,
        name: Callable[[int], str],
        number: Callable[[float], str],
        decimals: int,
        show_missing: bool,
    ) -> None:
        self._tree, self._max_depth = tree, math.inf if max_depth is None else max_depth
        self._name, self._number, self._decimals = name, number, decimals
        self._mentions_gaps = _columns_with_gaps(tree) | show_missing
        self._clearances = self._find_clearances()

    def __iter__(self) -> Iterator[Stop]:
        for node, depth, parent, sides in self._walk():
            branches = {
                child: self._condition(node, child, sides[child], sides[sibling])
                for child, sibling in zip(sides, reversed(sides), strict=True)
            }
            yield Stop(node, depth, parent, branches)

    def _walk(self) -> Iterator[tuple[int, int, int, dict[int, _Reach]]]:
        """Yield each node, its depth and parent, and what of its column reaches each child."""
        tree = self._tree
        reaches: dict[int, _Reach] = {}
        path: list[tuple[int, int, _Reach, dict[int, _Reach]]] = []
        pending = [(0, 0)]
        while pending:
            node, depth = pending.pop()
            while len(path) > depth:
                _, column, reaches[column], _ = path.pop()
            parent, sides = -1, {}
            if path:
                parent, column, _, siblings = path[-1]
                reaches[column] = siblings[node]
            if depth <= self._max_depth and (column := int(tree.feature[node])) >= 0:
                reach = reaches.get(column) or _Reach(np.ones(tree.schema.n_levels[column], bool))
                sides = _divide(tree, node, reach)
                path.append((node, column, reach, sides))
                pending += [(child, depth + 1) for child in reversed(sides)]
            yield node, depth, parent, sides

    def _find_clearances(self) -> dict[int, float]:
        """For each threshold, the distance to the nearest on its column above or below it."""
        thresholds, clearances = self._tree.threshold, dict[int, float]()
        for _, _, _, sides in self._walk():
            for _, _, low, high in sides.values():
                if min(low, high) >= 0:
                    width = float(thresholds[high]) - float(thresholds[low])
                    for bound in (low, high):
                        clearances[bound] = min(width, clearances.get(bound, math.inf))
        return clearances

    def _condition(self, node: int, child: int, ours: _Reach, theirs: _Reach) -> Condition:
        tree, is_left = self._tree, child == node + 1
        index, threshold = int(tree.feature[node]), float(tree.threshold[node])
        subject, column = self._name(index), tree.schema.columns[index]
        if math.isinf(threshold) or (column.is_categorical and not _both_hold_levels(ours, theirs)):
            return Condition(subject, "is" if ours.gaps else "is not", "missing")
        if math.isnan(threshold):
            relation, value = _subset(column.levels[ours.levels], column.levels[theirs.levels])
        else:
            relation, value = "<=" if is_left else ">", self._limit(column, node)
        gaps = " or missing" if ours.gaps and self._mentions_gaps[index] else ""
        return Condition(subject, relation, value + gaps)

    def _limit(self, column: Column, node: int) -> str:
        threshold, clearance = float(self._tree.threshold[node]), self._clearances.get(node)
        if column.is_categorical:
            return _level(column.levels[int(threshold)])
        if column.kind == "date":
            return str(format_days(threshold))
        scale, unit = _unit_for(threshold) if column.kind == "duration" else (1, "")
        most_error = math.inf if clearance is None else scale * clearance / 4
        return self._number(rounded(scale * threshold, self._decimals, most_error)) + unit


def rounded(value: float, decimals: int, most_error: float = math.inf) -> float:
    """Round to `decimals`, or to as many more as keep the result close to `value`."""
    value = float(value)
    most_error = min(abs(most_error), _MOST_ROUNDING * abs(value))
    while abs(round(value, decimals) - value) > most_error:
        decimals += 1
    return round(value, decimals) + 0.0  # never -0.0


def visible(text: str) -> str:
    """Spell out line breaks and other control characters, as Python does."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _divide(tree: Tree, node: int, reach: _Reach) -> dict[int, _Reach]:
    goes_left = tree.left_levels(node) if len(reach.levels) else reach.levels
    gaps_left = bool(tree.missing_go_to_left[node])
    low, high = (node, node) if math.isfinite(tree.threshold[node]) else (reach.low, reach.high)
    left = _Reach(reach.levels & goes_left, reach.gaps and gaps_left, reach.low, high)
    right = _Reach(reach.levels & ~goes_left, reach.gaps and not gaps_left, low, reach.high)
    return {node + 1: left, int(tree.children_right[node]): right}


def _both_hold_levels(one: _Reach, other: _Reach) -> bool:
    return bool(one.levels.any() and other.levels.any())


def _columns_with_gaps(tree: Tree) -> NDArray[np.bool_]:
    """Mark the columns whose gaps ever go another way than untrained ones would.

    Those join the heavier child, or the right one of two equals.
    """
    splits, weights = np.flatnonzero(~tree.is_leaf), tree.weighted_n_node_samples
    left, right = weights[splits + 1], weights[tree.children_right[splits]]
    learned = np.where(tree.missing_go_to_left[splits], left <= right, left > right)
    learned |= np.isinf(tree.threshold[splits])
    return np.bincount(tree.feature[splits[learned]], minlength=tree.n_features) > 0


def _subset(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[str, str]:
    if len(ours) == 1:
        return "=", _level(ours[0])
    relation, levels = "in", ours
    if len(ours) > max(MOST_LISTED_LEVELS, len(theirs)):
        relation, levels = "not in", theirs
    listed = [_level(level) for level in levels[:MOST_LISTED_LEVELS]]
    if len(levels) > len(listed):
        listed.append(f"... {len(levels) - len(listed)} more")
    return relation, "{" + ", ".join(listed) + "}"


def _level(level: Any) -> str:
    text = visible(str(level))
    return f"'{text}'" if _UNCLEAR_IN_A_LIST.search(text) else text


def _unit_for(days: float) -> tuple[int, str]:
    unit = next((unit for unit, n in _UNITS_A_DAY.items() if abs(days) * n >= 1), "seconds")
    return _UNITS_A_DAY[unit], f" {unit}"
