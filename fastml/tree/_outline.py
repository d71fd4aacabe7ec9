"""A tree's branches in the user's own terms: the one description that every export is written from.

A condition mentions only the levels, and the gaps, that the conditions above it let through.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.column import Column
from fastml._core.dates import format_days
from fastml._core.values import visible
from fastml._kernels.nodes import COLUMN_SHIFT, MULTIWAY
from fastml.tree._reach import Reach, columns_with_gaps, walk
from fastml.tree._structure import COMBINED, Indices, Tree

MOST_LISTED_LEVELS = 8
# Rounding may move a number by at most this share of its size.
_MOST_ROUNDING = 0.05
# It may move an oblique split by about this share of a deviation.
_TERM_ROUNDING = 1e-4
_UNITS_A_DAY = {"days": 1, "hours": 24, "minutes": 24 * 60, "seconds": 24 * 60 * 60}
_UNCLEAR_IN_A_LIST = re.compile(r"[,{}]|^[\s']|\s$|^$")


class Condition(NamedTuple):
    """What sends a row down a branch. In words, its parts follow one another."""

    subject: str
    relation: str  # "<=", ">", "=", "in", "not in", "is" or "is not"
    value: str

    @property
    def answer(self) -> str:
        """The condition as briefly as it can be put, where the subject is known."""
        return self.value if self.relation in ("=", "is") else f"{self.relation} {self.value}"


class Stop(NamedTuple):
    """A node, as a walk in preorder meets it."""

    node: int
    depth: int
    parent: int  # -1 at the root
    branches: dict[int, Condition]  # by child, in order; empty at a leaf, and below the depth limit
    # If so, a drawing should name the subject at the node and the rest on each branch. Otherwise
    # there are two branches, and the second's condition is the opposite of the first's.
    is_multiway: bool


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
        self._name, self._number, self._decimals = cache(name), number, decimals
        self._mentions_gaps = (columns_with_gaps(tree) | show_missing).tolist()
        self._is_multiway = (tree.kinds == MULTIWAY).item
        self._column: Callable[[int], Column] = cache(tree.schema.columns.__getitem__)
        self._visits = list(walk(tree, self._max_depth))
        self._clearances = self._find_clearances()
        self._limits: dict[int, str] = {}

    def __iter__(self) -> Iterator[Stop]:
        for node, depth, parent, sides, _ in self._visits:
            branches = self._branches(node, sides) if sides else {}
            yield Stop(node, depth, parent, branches, self._is_multiway(node))

    def rules(self) -> Iterator[tuple[int, list[Condition]]]:
        """Yield each leaf, with one condition for each column and oblique split on its way."""
        for node, _, _, sides, reaches in walk(self._tree, self._max_depth):
            if not sides:
                yield node, [self._merged(key, reach) for key, reach in reaches.items()]

    def _find_clearances(self) -> dict[int, float]:
        """For each threshold, the distance to the nearest on its column above or below it."""
        threshold, clearances = self._tree.threshold.item, dict[int, float]()
        for visit in self._visits:
            for reach in visit.sides.values():
                if reach.low >= 0 and reach.high >= 0:
                    width = threshold(reach.high) - threshold(reach.low)
                    for bound in (reach.low, reach.high):
                        clearances[bound] = min(width, clearances.get(bound, math.inf))
        return clearances

    def _branches(self, node: int, sides: dict[int, Reach]) -> dict[int, Condition]:
        """Say what parts each branch from its siblings."""
        if (index := self._tree.feature.item(node)) == COMBINED:
            return {child: self._combination(node, child == node + 1) for child in sides}
        most = MOST_LISTED_LEVELS
        if self._is_multiway(node):
            return {child: self._condition(index, own, None, most) for child, own in sides.items()}
        (first, left), (last, right) = sides.items()

        def against(other: Reach, own: Reach, low: int, high: int) -> Condition:
            if not other.has_values:
                return Condition(self._name(index), "is not", "missing")
            bounded = Reach(own.levels, own.has_values, own.gaps, low, high)
            return self._condition(index, bounded, other.levels, most)

        return {
            first: against(right, left, -1, left.high),
            last: against(left, right, right.low, -1),
        }

    def _merged(self, key: int, reach: Reach) -> Condition:
        if key < 0:
            return self._combination(~key, reach.high >= 0)
        return self._condition(key, reach, None, None)

    def _condition(
        self, index: int, reach: Reach, others: Indices | None, most_listed: int | None
    ) -> Condition:
        """Describe a column's reach, as against the levels `others`, or all the rest."""
        subject, column = self._name(index), self._column(index)
        if not reach.has_values:
            return Condition(subject, "is", "missing")
        if reach.high >= 0:
            relation, value = "<=", self._limit(column, reach.high)
            if reach.low >= 0:
                subject = f"{self._limit(column, reach.low)} < {subject}"
        elif reach.low >= 0:
            relation, value = ">", self._limit(column, reach.low)
        elif len(reach.levels) == len(column.levels) != 1:
            return Condition(subject, "is not", "missing")
        else:
            relation, value = _subset(column.levels, reach.levels, others, most_listed)
        gaps = " or missing" if reach.gaps and self._mentions_gaps[index] else ""
        return Condition(subject, relation, value + gaps)

    def _combination(self, node: int, is_left: bool) -> Condition:
        """Describe an oblique split, in the units of the column that counts most in it."""
        tree = self._tree
        index = tree.nodes["test"][node] >> COLUMN_SHIFT
        terms = tree.terms[index].tolist()
        unit, _, spread = max(terms, key=lambda term: round(term[0] * term[2], 5))
        subject, limit = "", float(tree.nodes["number"][node]) / unit
        for column, (weight, centre, _) in zip(tree.term_columns[index], terms, strict=True):
            if weight:
                size = rounded(abs(weight / unit), self._decimals, _TERM_ROUNDING * weight / unit)
                factor = "" if size == 1 else f"{self._number(size)} * "
                subject += f" {'-' if weight < 0 else '+'} {factor}{self._name(column)}"
                limit += math.copysign(size, weight) * centre
        limit = rounded(limit, self._decimals, _TERM_ROUNDING * spread)
        subject = subject[3:] if subject[1] == "+" else f"-{subject[3:]}"
        return Condition(subject, "<=" if is_left else ">", self._number(limit))

    def _limit(self, column: Column, node: int) -> str:
        if node not in self._limits:
            self._limits[node] = self._spell_limit(column, node)
        return self._limits[node]

    def _spell_limit(self, column: Column, node: int) -> str:
        threshold, clearance = self._tree.threshold.item(node), self._clearances.get(node)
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
    while abs((close := round(value, decimals)) - value) > most_error:
        decimals += 1
    return close + 0.0  # never -0.0


def _subset(
    levels: NDArray[Any], ours: Indices, others: Indices | None, most_listed: int | None
) -> tuple[str, str]:
    if len(ours) == 1:
        return "=", _level(levels[ours[0]])
    relation, codes = "in", ours
    n_others = len(levels) - len(ours) if others is None else len(others)
    if len(ours) > max(MOST_LISTED_LEVELS, n_others):
        relation = "not in"
        codes = np.delete(np.arange(len(levels)), ours) if others is None else others
    listed = [_level(level) for level in levels[codes[:most_listed]]]
    if len(codes) > len(listed):
        listed.append(f"... {len(codes) - len(listed)} more")
    return relation, "{" + ", ".join(listed) + "}"


def _level(level: Any) -> str:
    text = visible(str(level))
    return f"'{text}'" if _UNCLEAR_IN_A_LIST.search(text) else text


def _unit_for(days: float) -> tuple[int, str]:
    unit = next((unit for unit, n in _UNITS_A_DAY.items() if abs(days) * n >= 1), "seconds")
    return _UNITS_A_DAY[unit], f" {unit}"
