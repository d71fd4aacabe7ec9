"""Walk a tree, and keep track of which values of each column can reach the current node."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._kernels.nodes import MULTIWAY, UNMET
from fastml.tree._structure import COMBINED, Indices, Tree


class Reach(NamedTuple):
    """Which of one column's values can reach a node."""

    levels: Indices
    has_values: bool = True
    gaps: bool = True
    low: int = -1  # the ancestors whose thresholds are nearest on each side
    high: int = -1


class Visit(NamedTuple):
    node: int
    depth: int
    parent: int
    sides: dict[int, Reach]  # what of the node's column reaches each child
    # What reaches the node itself, by column; by ~node for an oblique split. The walk changes it.
    reaches: dict[int, Reach]


def walk(tree: Tree, max_depth: float) -> Iterator[Visit]:
    """Visit the root, and the children of the splits down to `max_depth`, depth first."""
    is_multiway, is_leaf = (tree.kinds == MULTIWAY).item, tree.is_leaf.item
    n_levels = tree.schema.n_levels.item
    everything = cache(lambda key: Reach(np.arange(n_levels(key) if key >= 0 else 0)))
    reaches: dict[int, Reach] = {}
    path: list[tuple[int, int, Reach | None, dict[int, Reach]]] = []
    pending = [(0, 0)]
    while pending:
        node, depth = pending.pop()
        while len(path) > depth:
            _, key, before, _ = path.pop()
            if before is None:
                del reaches[key]
            else:
                reaches[key] = before
        parent, sides = -1, {}
        if path:
            parent, key, _, siblings = path[-1]
            reaches[key] = siblings[node]
        if depth <= max_depth and not is_leaf(node):
            key = ~node if (column := tree.feature.item(node)) == COMBINED else column
            before = reaches.get(key)
            reach = before or everything(max(key, -1))
            sides = (_divide_by_level if is_multiway(node) else _divide_in_two)(tree, node, reach)
            path.append((node, key, before, sides))
            pending += [(child, depth + 1) for child in reversed(sides)]
        yield Visit(node, depth, parent, sides, reaches)


def columns_with_gaps(tree: Tree) -> NDArray[np.bool_]:
    """Mark the columns whose gaps ever go another way than untrained ones would.

    Those join the heaviest child, or the last of equals.
    """
    has_gaps = np.zeros(tree.n_features, bool)
    if tree.is_fractional:
        return has_gaps
    splits, weights = np.flatnonzero(tree.feature >= 0), tree.weighted_n_node_samples
    columns, lasts = tree.feature[splits], tree.children_right[splits]
    left, right = weights[splits + 1], weights[lasts]
    learned = np.where(tree.missing_go_to_left[splits], left <= right, left > right)
    learned |= np.isinf(tree.threshold[splits])
    if len(tree.branch_levels):
        ends_in_gaps = tree.branch_levels[lasts] == tree.schema.n_levels[columns]
        learned = np.where(tree.kinds[splits] == MULTIWAY, ends_in_gaps, learned)
    has_gaps[columns[learned]] = True
    return has_gaps


def _divide_in_two(tree: Tree, node: int, reach: Reach) -> dict[int, Reach]:
    threshold, gaps_left = tree.threshold.item(node), tree.missing_go_to_left.item(node) > 0
    low, high = (node, node) if math.isfinite(threshold) else (reach.low, reach.high)
    lefts = rights = reach.levels
    has_lefts, has_rights = True, threshold != math.inf
    if len(reach.levels):
        goes_left = tree.left_levels(node)[reach.levels]
        lefts, rights = reach.levels[goes_left], reach.levels[~goes_left]
        has_lefts, has_rights = len(lefts) > 0, len(rights) > 0
    left_gaps = reach.gaps and (tree.is_fractional or gaps_left)
    right_gaps = reach.gaps and (tree.is_fractional or not gaps_left)
    return {
        node + 1: Reach(lefts, has_lefts, left_gaps, reach.low, high),
        tree.children_right.item(node): Reach(rights, has_rights, right_gaps, low, reach.high),
    }


def _divide_by_level(tree: Tree, node: int, reach: Reach) -> dict[int, Reach]:
    """The branch of the levels that had no rows is stored first, but told last."""
    children, gap_child = tree.children(node), tree.gap_child(node)
    codes, n_levels = tree.branch_levels[children], tree.schema.n_levels[tree.feature[node]]
    sides = {
        child: Reach(np.array([code]), code < n_levels, tree.is_fractional or child == gap_child)
        for child, code in zip(children, codes.tolist(), strict=True)
        if code != UNMET
    }
    if codes[0] == UNMET:
        sides[children[0]] = Reach(np.setdiff1d(reach.levels, codes), gaps=False)
    return sides
