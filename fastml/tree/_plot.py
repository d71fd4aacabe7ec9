"""Draw a tree with matplotlib."""

import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.parameters import Choice, Real
from fastml.tree._boxes import BOX_RULES, Boxes
from fastml.tree._names import check_export
from fastml.tree._outline import Stop
from fastml.tree._single import DecisionTree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RULES = {**BOX_RULES, "fontsize": Real(1) | Choice(None)}

# Without `max_depth`, a drawing stops at the level that would pass the first of these.
_READABLE_BOXES = 100
_MOST_BOXES = 2_000
_WRAPPED_AT = 28
_POINTS = 9
_MOST_INCHES = 60
# Room, in font sizes: for a letter, a row of text, and between boxes and between levels.
_LETTER, _ROW, _BESIDE, _BELOW = 0.6, 1.25, 1.8, 5.0


def plot_tree(
    decision_tree: DecisionTree,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: "Axes | None" = None,
    fontsize: float | None = None,
    show_missing: bool = False,
) -> "Axes":
    """Draw a fitted tree with matplotlib, and return the axes.

    A row goes left if it meets the condition in a box. The other parameters are those of
    `export_graphviz`.

    Parameters
    ----------
    max_depth : int or None, default=None
        The depth of the last nodes to show. By default, as many levels as hold 100 nodes.
    ax : matplotlib Axes, optional
        By default, those of a new figure that is large enough for the tree.
    fontsize : float, optional
        By default, the largest at which the boxes fit the axes.
    """
    options = dict(locals())
    from fastml._core.canvas import PLAIN, canvas

    check_export("plot_tree", _RULES, options)
    options["max_depth"] = _depth_to_draw(decision_tree, max_depth)
    boxes = Boxes(decision_tree, options)
    stops = list(boxes.outline)
    texts = {stop.node: _wrapped(boxes.rows(stop)) for stop in stops}
    answers = {child: _wrapped([text]) for stop in stops for child, text in _answers(stop).items()}
    widths = {
        node: _BESIDE + _LETTER * max(map(len, rows + answers.get(node, [])))
        for node, rows in texts.items()
    }
    x, width = _spread(stops, widths)
    step = _BELOW + _ROW * max(len(rows + answers.get(node, [])) for node, rows in texts.items())
    height = step * (1 + max(stop.depth for stop in stops))

    inches = min(_POINTS / 72, _MOST_INCHES / max(width, height))
    ax = canvas(ax, 0.1 + width * inches, 0.1 + height * inches)
    if options["ax"] is None:
        ax.set_position((0, 0, 1, 1))
    ax.set(xlim=(0, width), ylim=(height - step / 2, -step / 2))
    ax.set_axis_off()
    fitting = min(ax.bbox.width / width, ax.bbox.height / height) * 72 / ax.figure.dpi
    style: dict[str, Any] = PLAIN | {"ha": "center", "va": "center", "in_layout": False}
    style["size"] = fontsize or np.clip(fitting, 1, 14)
    for stop in stops:
        here = np.array([x[stop.node], stop.depth * step])
        if stop.depth:
            above = np.array([x[stop.parent], here[1] - step])
            bend = (above[1] + here[1]) / 2 - _BELOW / 5
            elbow = [above[0], above[0], here[0], here[0]], [above[1], bend, bend, here[1]]
            ax.plot(*elbow, color="0.45", linewidth=0.8)
        if rows := answers.get(stop.node):
            blank = {"fc": "white", "ec": "none", "pad": 0}
            answer = ax.text(here[0], bend + _ROW / 3, "\n".join(rows), bbox=blank, **style)
            answer.set_verticalalignment("top")
        frame = {"boxstyle": "round" if rounded else "square", "linewidth": 0.8}
        frame["fc"] = boxes.colour(stop) if filled else "white"
        ax.text(here[0], here[1], "\n".join(texts[stop.node]), bbox=frame, **style)
    return ax


def _depth_to_draw(model: DecisionTree, max_depth: int | None) -> int:
    n_down_to = np.bincount(model.tree_.compute_node_depths() - 1).cumsum()
    if max_depth is None:
        max_depth = max(0, int((n_down_to <= _READABLE_BOXES).sum()) - 1)
        max_depth -= 0 < max_depth < len(n_down_to) - 1  # The level below shows as "(...)".
    if (n_boxes := n_down_to[min(max_depth + 1, len(n_down_to) - 1)]) > _MOST_BOXES:
        raise ValueError(
            f"Down to depth {max_depth}, the tree has {n_boxes:,} boxes, but a plot has room for "
            f"{_MOST_BOXES:,}. Lower max_depth, or use export_text."
        )
    return max_depth


def _wrapped(rows: list[str]) -> list[str]:
    """Break rows into lines. A very long one keeps its end, where a split has its threshold."""
    wrapped = [textwrap.wrap(row, _WRAPPED_AT) for row in rows]
    cut = [lines if len(lines) <= 7 else [*lines[:4], "…", *lines[-2:]] for lines in wrapped]
    return [line for lines in cut for line in lines]


def _answers(stop: Stop) -> dict[int, str]:
    """Return what is written on the branches from a node, by child."""
    if stop.is_multiway:
        return {child: condition.answer for child, condition in stop.branches.items()}
    return {} if stop.depth else {child: str(child == 1) for child in stop.branches}


def _spread(stops: list[Stop], widths: dict[int, float]) -> tuple[dict[int, float], float]:
    """Return each box's middle and the whole width. Subtrees nest as closely as they can."""
    shifts: dict[int, float] = defaultdict(float)  # from the parent
    edges: dict[int, list[tuple[float, float]]] = {}  # of each level of a subtree, from its root
    for stop in reversed(stops):
        levels: list[tuple[float, float]] = []
        for child in stop.branches:
            own = edges.pop(child)
            gaps = (right - left for (_, right), (left, _) in zip(levels, own, strict=False))
            shift = shifts[child] = max(gaps, default=0)
            lefts = [left for left, _ in levels] + [left + shift for left, _ in own[len(levels) :]]
            rights = [right + shift for _, right in own] + [
                right for _, right in levels[len(own) :]
            ]
            levels = list(zip(lefts, rights, strict=True))
        middle = max((shifts[child] for child in stop.branches), default=0) / 2
        for child in stop.branches:
            shifts[child] -= middle
        half = widths[stop.node] / 2
        edges[stop.node] = [(-half, half), *((a - middle, b - middle) for a, b in levels)]
    low, high = np.min(edges[0]), np.max(edges[0])
    x = {-1: -low}
    for stop in stops:
        x[stop.node] = x[stop.parent] + shifts[stop.node]
    return x, high - low
