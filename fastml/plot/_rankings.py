"""Curves over every threshold of a score: ROC, precision-recall and cost."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastml import metrics
from fastml._core.canvas import GUIDE, canvas, colours, label, legend, name_axes, thin_line
from fastml._core.values import Array, Floats
from fastml.metrics._inputs import read_truth

Scores = ArrayLike | Mapping[Any, ArrayLike]


class _Problem(NamedTuple):
    """What one curve is drawn from."""

    name: str
    is_positive: Array
    scores: Floats
    weights: Floats | None

    def measure(self, metric: Any) -> Any:
        return metric(self.is_positive, self.scores, sample_weight=self.weights)

    def caption(self, figures: str) -> str:
        return f"{self.name} ({figures})" if self.name else figures


def roc(
    y_true: ArrayLike,
    y_score: Scores,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw ROC curves, each with its area in the legend, and return the axes.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
    y_score : array-like of shape (n_rows,) or (n_rows, n_classes), or a dict of them by name
        Scores of the positive class, or all of `predict_proba`. Of more than two classes, each gets
        a curve against the rest, unless `pos_label` picks one.
    pos_label : label, optional
        The positive class. By default, the later of two in sorted order.
    sample_weight : array-like of shape (n_rows,), optional
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    """
    problems = list(_problems(y_true, y_score, pos_label, sample_weight))
    ax = _unit_square(ax, problems, "False positive rate", "True positive rate")
    lines, captions = [], []
    for problem, colour in _coloured(problems, ax):
        false, true, _ = problem.measure(metrics.roc_curve)
        lines += ax.plot(*thin_line(false, true), color=colour)
        captions.append(problem.caption(f"AUC {metrics.auc(false, true):.3f}"))
    return _finish(ax, lines, captions, "lower right")


def precision_recall(
    y_true: ArrayLike,
    y_score: Scores,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall, and return the axes. See `roc` for the parameters.

    The legend gives each curve's average precision (AP), which is its area, and its break-even
    point (BEP), which a dot marks.
    """
    problems = list(_problems(y_true, y_score, pos_label, sample_weight))
    ax = _unit_square(ax, problems, "Recall", "Precision")
    lines, captions = [], []
    for problem, colour in _coloured(problems, ax):
        precision, recall, _ = problem.measure(metrics.precision_recall_curve)
        area = problem.measure(metrics.average_precision_score)
        even = problem.measure(metrics.break_even_point)
        lines += ax.plot(*thin_line(recall, precision), color=colour, drawstyle="steps-post")
        ax.scatter(even, even, color=colour, s=24, zorder=3)
        captions.append(problem.caption(f"AP {area:.3f}, BEP {even:.3f}"))
    return _finish(ax, lines, captions, "lower left")


def cost_curve(
    y_true: ArrayLike,
    y_score: Scores,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the least cost under each operating condition, and return the axes.

    The legend gives each curve's expected cost, which is its area. The dashed line is the cost of
    always giving one answer. See `roc` for the parameters, and `fastml.metrics.CostCurve`.
    """
    problems = list(_problems(y_true, y_score, pos_label, sample_weight))
    ax = _unit_square(ax, problems, "Probability cost of the positive class", "Normalised cost")
    lines, captions = [], []
    for problem, colour in _coloured(problems, ax):
        curve = problem.measure(metrics.cost_curve)
        lines += ax.plot(curve.probability_costs, curve.normalized_costs, color=colour)
        captions.append(problem.caption(f"expected cost {curve.expected_cost:.3f}"))
    ax.set_ylim(0, 0.65)
    return _finish(ax, lines, captions, "upper center", guide=([0, 0.5, 1], [0, 0.5, 0]))


def _problems(y_true: Any, y_score: Any, pos_label: Any, weights: Any) -> Iterator[_Problem]:
    truth = read_truth(y_true, weights)
    if len(truth.classes) < 2:
        raise ValueError("A curve needs positive and negative rows, but y_true has one class.")
    if isinstance(y_score, Mapping) and not y_score:
        raise ValueError("y_score is an empty dict, so there is no curve to draw.")
    for model, given in y_score.items() if isinstance(y_score, Mapping) else [("", y_score)]:
        scores, classes = truth.read_scores(given, "y_score"), truth.classes.tolist()
        if scores.ndim == 2 or (len(classes) > 2 and pos_label is None):
            truth.with_classes(None, scores.size // len(scores), "y_score")  # checks the width
        one_curve = pos_label is not None or len(classes) == 2
        for positive in [classes[-1] if pos_label is None else pos_label] if one_curve else classes:
            is_positive = truth.is_positive(positive)
            name = ": ".join(filter(None, [label(model), "" if one_curve else label(positive)]))
            column = scores if scores.ndim == 1 else scores[:, classes.index(positive)]
            yield _Problem(name, is_positive, column, truth.weights)


def _unit_square(ax: Axes | None, problems: list[_Problem], x: str, y: str) -> Axes:
    room_for_legend = 3 if len(problems) > 6 else 0
    ax = canvas(ax, 5.4 + room_for_legend, 5)
    name_axes(ax, x, y)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    return ax


def _coloured(problems: list[_Problem], ax: Axes) -> Iterator[tuple[_Problem, Any]]:
    """Give each curve a colour that earlier calls on these axes have not used."""
    n_earlier = 0 if (earlier := ax.get_legend()) is None else len(earlier.get_texts())
    return zip(problems, map(tuple, colours(n_earlier + len(problems))[n_earlier:]), strict=True)


def _finish(
    ax: Axes, lines: list[Any], captions: list[str], place: str, guide: Any = ([0, 1], [0, 1])
) -> Axes:
    ax.plot(*np.array(guide), **GUIDE, zorder=1)
    legend(ax, lines, captions, place)
    return ax
