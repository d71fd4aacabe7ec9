"""Metrics of scores that rank the rows: ROC, precision-recall and cost curves, and their areas."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.parameters import Choice, Integer, Real
from fastml._core.values import Array, Floats, quote
from fastml._core.vectors import read_finite_numbers
from fastml._kernels.thresholds import upper_hull
from fastml.metrics._inputs import Truth, count_scored, read_truth, warn_undefined
from fastml.metrics._ranking import Ranking, one_against_one, one_against_rest, trapezoids

_AVERAGE = Choice("macro", "weighted", "micro", None)
_MULTI_CLASS = Choice("raise", "ovr", "ovo")
_MAX_FPR = Real(0, 1, closed="right") | Choice(None)


class CostCurve(NamedTuple):
    """The least normalised cost that any threshold reaches, under each operating condition.

    Attributes
    ----------
    probability_costs : ndarray
        The corners' places, from 0 to 1: the positive class's share of the cost of being always
        wrong, p c_fn / (p c_fn + (1 - p) c_fp).
    normalized_costs : ndarray
        The cost at each corner, as a share of the cost of being always wrong.
    thresholds : ndarray
        The best threshold between each corner and the next.
    expected_cost : float
        The expected total cost: the area under the curve.
    """

    probability_costs: Floats
    normalized_costs: Floats
    thresholds: Floats
    expected_cost: float


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """Return the false and true positive rates at each threshold, and the falling thresholds.

    A row is called positive if its score is at least the threshold, so tied rows move together.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
    y_score : array-like of shape (n_rows,)
        Probabilities of the positive class, or any scores that rise with it.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 0 is absent, and an integer weight repeats a row.
    drop_intermediate : bool, default=True
        Whether to leave out points that lie midway between their neighbours.

    Examples
    --------
    >>> false_rates, true_rates, thresholds = roc_curve([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    >>> false_rates, true_rates
    (array([0. , 0. , 0.5, 1. ]), array([0. , 0.5, 1. , 1. ]))
    """
    points = _read_ranking(y_true, y_score, pos_label, sample_weight).sweep()
    if drop_intermediate:
        steps = np.diff(points[1:, 1:])
        turns = steps[:, 1:] != steps[:, :-1]
        points = _keep_inner(points, turns[0] | turns[1])
    thresholds, false, true = points
    for counts, rate, kind in (false, "false", "negative"), (true, "true", "positive"):
        if not counts[-1]:
            warn_undefined(f"The {rate} positive rate is not defined: y_true has no {kind} row.")
        counts /= counts[-1] or np.nan
    return false, true, thresholds


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, Floats]:
    """Return precision and recall at each threshold, and the rising thresholds.

    A last point, of precision 1 and recall 0, has no threshold. `drop_intermediate` leaves out
    points with the recall of both neighbours. For the rest, see `roc_curve`.
    """
    points = _read_ranking(y_true, y_score, pos_label, sample_weight).sweep()
    if drop_intermediate:
        points = _keep_inner(points, points[2, 1:-2] != points[2, 3:])
    thresholds, precisions, true = points
    np.divide(true[1:], np.add(precisions, true, out=precisions)[1:], out=precisions[1:])
    precisions[0] = 1
    if not true[-1]:
        warn_undefined("Recall is taken as 1, since y_true has no positive row.")
        true[1:] = 1
    true /= true[-1]
    return precisions[::-1], true[::-1], thresholds[:0:-1]


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
    pos_label: Any = None,
) -> Any:
    """Return the chance that a positive row outscores a negative one, a tie counting half.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
    y_score : array-like of shape (n_rows,) or (n_rows, n_classes)
        With two classes, the scores of the positive one. With more, a column for each, sorted.
    average : {"macro", "weighted", "micro"} or None, default="macro"
        With many classes: the plain mean, the mean by weight, the area of all columns pooled, or
        an array with each class's area. The last two need `multi_class="ovr"`.
    sample_weight : array-like of shape (n_rows,), optional
    max_fpr : float, optional
        Take the area up to this false positive rate, rescaled so that chance scores 0.5.
    multi_class : {"raise", "ovr", "ovo"}, default="raise"
        With many classes, set each against the rest, or each against each other.
    labels : array-like, optional
        The classes of the columns, if `y_true` lacks some.
    pos_label : label, optional
        The class that one column of scores is for. By default the later of the two in sorted
        order, which is that of `predict_proba(X)[:, 1]` and of `decision_function`.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.875
    """
    _AVERAGE.check("average", average)
    _MULTI_CLASS.check("multi_class", multi_class)
    _MAX_FPR.check("max_fpr", max_fpr)
    truth = read_truth(y_true, sample_weight)
    scores, present = truth.read_scores(y_score, "y_score"), truth.classes
    if scores.ndim == 1:
        _require_two_classes(truth)
        is_positive = truth.is_positive(present[-1] if pos_label is None else pos_label)
        area = Ranking(scores, is_positive, truth.weights).roc_auc(max_fpr)
    elif multi_class == "raise":
        raise ValueError(
            f"y_score has {scores.shape[1]} columns. With two classes, pass the positive one's, "
            "y_score[:, 1]; with more, multi_class must be 'ovr' or 'ovo'."
        )
    else:
        truth = truth.with_classes(labels, scores.shape[1], "y_score")
        scheme = one_against_rest if multi_class == "ovr" else one_against_one
        area = scheme(lambda ranking: ranking.roc_auc(max_fpr), truth, scores, average)
    if np.isnan(area).any():
        warn_undefined(
            f"ROC AUC is not defined without rows of each class: y_true has only {quote(present)}."
        )
    return area


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Return the area under the steps of the precision-recall curve.

    With more than two classes, each has a column, and is set against the rest. See `roc_auc_score`.
    """
    _AVERAGE.check("average", average)
    truth = read_truth(y_true, sample_weight)
    scores = truth.read_scores(y_score, "y_score")
    if scores.ndim == 1:
        _require_two_classes(truth)
        return Ranking(scores, truth.is_positive(pos_label), truth.weights).average_precision()
    if scores.shape[1] == 2:
        raise ValueError("y_score has 2 columns. Pass the positive class's, such as y_score[:, 1].")
    truth = truth.with_classes(None, scores.shape[1], "y_score")
    return one_against_rest(Ranking.average_precision, truth, scores, average)


def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """Return the share of the weight whose true class is among the `k` that score highest.

    Of tied classes, the later ranks higher. One column of scores is for the later of two classes,
    which leads above 0.5 if all lie from 0 to 1, and else above 0. See `roc_auc_score`.

    Examples
    --------
    >>> top_k_accuracy_score([0, 1, 2], [[0.5, 0.3, 0.2]] * 3, normalize=False)
    2.0
    """
    Integer(1).check("k", k)
    truth = read_truth(y_true, sample_weight)
    scores = truth.read_scores(y_score, "y_score")
    n_classes = scores.shape[1] if scores.ndim == 2 else 2
    codes = truth.with_classes(labels, n_classes, "y_score").codes
    if k >= n_classes:
        warn_undefined(f"With k={k}, all {n_classes} classes are on top, so no row can miss.")
    if scores.ndim == 1:
        n_ahead = (scores > (0.5 if scores.min() >= 0 and scores.max() <= 1 else 0)) != codes
    else:
        own = np.take_along_axis(scores, codes[:, None], 1)
        wins_tie = (scores == own) & (np.arange(n_classes) > codes[:, None])
        n_ahead = np.count_nonzero((scores > own) | wins_tie, axis=1)
    hits = float(np.sum(n_ahead < k) if truth.weights is None else truth.weights[n_ahead < k].sum())
    total = len(codes) if truth.weights is None else float(truth.weights.sum())
    return hits / total if normalize else hits


def break_even_point(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the value at which precision equals recall. See `roc_curve`.

    That is where as much weight is called positive as is positive. Rows that tie there each count
    in part.
    """
    _, false, true = _read_ranking(y_true, y_score, pos_label, sample_weight).sweep()
    if not true[-1]:
        warn_undefined("The break-even point is not defined: y_true has no positive row.")
        return np.nan
    return float(np.interp(true[-1], np.add(false, true, out=false), true) / true[-1])


def cost_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> CostCurve:
    """Return the cost curve and its expected total cost. See `roc_curve` and `CostCurve`.

    Each threshold is a line from (0, its false positive rate) to (1, its false negative rate), and
    the curve is their lower envelope.

    Examples
    --------
    >>> cost_curve([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9]).expected_cost
    0.125
    """
    points = _read_ranking(y_true, y_score, pos_label, sample_weight).sweep()
    if not points[1:, -1].all():
        raise ValueError("A cost curve needs positive and negative rows, but y_true has one class.")
    points[1:] = np.ldexp(points[1:], -np.frexp(points[1:, -1:])[1])  # exact, and cannot overflow
    thresholds, false, true = points[:, upper_hull(points[1], points[2])]
    false, missed = false / false[-1], 1 - true / true[-1]
    # Only the hull's corners reach the envelope, each until its line crosses the next one's.
    places = np.concatenate([[0], np.diff(false) / np.diff(false - missed), [1]])
    costs = np.append(false + places[:-1] * (missed - false), 0)
    is_span = np.diff(places) > 0
    corners = np.append(is_span, True)
    area = trapezoids(places, costs)
    return CostCurve(places[corners], costs[corners], thresholds[is_span], area)


def auc(x: ArrayLike, y: ArrayLike) -> float:
    """Return the area under straight lines through the points. `x` must only rise or only fall."""
    n_points = count_scored(x)
    xs, ys = read_finite_numbers(x, n_points, "x"), read_finite_numbers(y, n_points, "y")
    if n_points < 2:
        raise ValueError("An area needs at least 2 points, but x has 1.")
    rises = xs[0] <= xs[-1]
    if (xs[1:] < xs[:-1] if rises else xs[1:] > xs[:-1]).any():
        raise ValueError("x is neither increasing nor decreasing. Sort the points by it.")
    return trapezoids(xs, ys) if rises else -trapezoids(xs, ys)


def _keep_inner(points: Floats, kept: Array) -> Floats:
    """Keep the point at infinity, the first and last scores, and the `kept` between those."""
    mask = np.ones(points.shape[1], bool)
    mask[2:-1] = kept
    return points.take(np.flatnonzero(mask), axis=1)


def _read_ranking(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> Ranking:
    truth = read_truth(y_true, sample_weight)
    scores = read_finite_numbers(y_score, truth.n_rows, "y_score")[truth.rows]
    return Ranking(scores, truth.is_positive(pos_label), truth.weights)


def _require_two_classes(truth: Truth) -> None:
    if len(truth.classes) > 2:
        raise ValueError(
            f"y_true has the classes {quote(truth.classes, 20)}, so y_score needs a column for "
            "each, but it has one."
        )
