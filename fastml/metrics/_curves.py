"""Metrics of scores that rank the rows: ROC, precision-recall and cost curves, and their areas."""

from collections.abc import Callable, Iterable
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.parameters import Choice, Real
from fastml._core.threads import Job
from fastml._core.values import Array, Floats, quote
from fastml._core.vectors import read_finite_numbers
from fastml._core.weights import Weights
from fastml._kernels.thresholds import count_pairs_below, part_by_class, sweep, upper_hull
from fastml.metrics._inputs import Truth, count_scored, read_truth, warn_undefined

_SECONDS_A_SORTED_ROW = 1e-8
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


class _Ranking(NamedTuple):
    """A problem of two classes: finite scores, and the rows that should score high."""

    scores: Floats
    is_positive: Array
    weights: Weights | None

    def sweep(self) -> Floats:
        """Return falling thresholds from infinity, and the false and true positives at each."""
        marks = self.is_positive.view(np.uint8)
        scores = part_by_class(np.ascontiguousarray(self.scores), marks)
        weights = (None, None) if self.weights is None else part_by_class(self.weights, marks)
        with self._job() as job:
            negatives, positives = job.map(lambda s: _sort(*s), zip(scores, weights, strict=True))
        return sweep(*negatives, *positives)

    def roc_auc(self, max_fpr: float | None = None) -> float:
        if self.is_positive.all() or not self.is_positive.any():
            return np.nan
        if self.weights is None and max_fpr is None:
            return self._share_of_wins()
        _, false, true = self.sweep()
        false /= false[-1]
        true /= true[-1]
        if max_fpr is None or max_fpr == 1:
            return _area(false, true)
        end = false.searchsorted(max_fpr, "right")
        height = np.interp(max_fpr, false[end - 1 : end + 1], true[end - 1 : end + 1])
        false[end], true[end] = max_fpr, height
        chance = max_fpr**2 / 2
        return 0.5 + 0.5 * (_area(false[: end + 1], true[: end + 1]) - chance) / (max_fpr - chance)

    def average_precision(self) -> float:
        _, false, true = self.sweep()
        if not true[-1]:
            warn_undefined("Average precision is taken as 0, since y_true has no positive row.")
            return 0.0
        precisions = np.divide(true[1:], np.add(false, true, out=false)[1:], out=false[1:])
        return float(np.einsum("i,i", np.diff(true), precisions) / true[-1])

    def _share_of_wins(self) -> float:
        """Count ordered pairs exactly. Threads sort runs of rows, however rare one class is."""
        n_rows, marks = len(self.scores), self.is_positive.view(np.uint8)

        def sort_run(start: int) -> list[Floats]:
            rows = slice(start, start + step)
            sides = part_by_class(np.ascontiguousarray(self.scores[rows]), marks[rows])
            return [_sort(side, None)[0] for side in sides]

        def lead(low: Floats, high: Floats) -> int:
            return count_pairs_below(low, high) - count_pairs_below(high, low)

        with self._job() as job:
            step = -(-n_rows // job.n_threads)
            lows, highs = zip(*job.map(sort_run, range(0, n_rows, step)), strict=True)
            net_wins = sum(job.map(lambda pair: lead(*pair), product(lows, highs)))
        n_pairs = sum(map(len, lows)) * sum(map(len, highs))
        return (n_pairs + net_wins) / (2 * n_pairs)

    def _job(self) -> Job:
        return Job(None, cost=len(self.scores) * _SECONDS_A_SORTED_ROW, label="Ranking")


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
        area = _Ranking(scores, is_positive, truth.weights).roc_auc(max_fpr)
    elif multi_class == "raise":
        raise ValueError(
            f"y_score has {scores.shape[1]} columns. With two classes, pass the positive one's, "
            "y_score[:, 1]; with more, multi_class must be 'ovr' or 'ovo'."
        )
    else:
        truth = truth.with_classes(labels, scores.shape[1], "y_score")
        scheme = _one_against_rest if multi_class == "ovr" else _one_against_one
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
        return _Ranking(scores, truth.is_positive(pos_label), truth.weights).average_precision()
    if scores.shape[1] == 2:
        raise ValueError("y_score has 2 columns. Pass the positive class's, such as y_score[:, 1].")
    truth = truth.with_classes(None, scores.shape[1], "y_score")
    return _one_against_rest(_Ranking.average_precision, truth, scores, average)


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
    return CostCurve(places[corners], costs[corners], thresholds[is_span], _area(places, costs))


def auc(x: ArrayLike, y: ArrayLike) -> float:
    """Return the area under straight lines through the points. `x` must only rise or only fall."""
    n_points = count_scored(x)
    xs, ys = read_finite_numbers(x, n_points, "x"), read_finite_numbers(y, n_points, "y")
    if n_points < 2:
        raise ValueError("An area needs at least 2 points, but x has 1.")
    rises = xs[0] <= xs[-1]
    if (xs[1:] < xs[:-1] if rises else xs[1:] > xs[:-1]).any():
        raise ValueError("x is neither increasing nor decreasing. Sort the points by it.")
    return _area(xs, ys) if rises else -_area(xs, ys)


def _area(x: Floats, y: Floats) -> float:
    widths = np.diff(x)
    return float(np.einsum("i,i", widths, y[1:]) + np.einsum("i,i", widths, y[:-1])) / 2


def _sort(scores: Floats, weights: Weights | None) -> tuple[Floats, Weights | None]:
    if weights is None:
        scores.sort()
        return scores, None
    order = scores.argsort()
    return scores.take(order), weights.take(order)


def _keep_inner(points: Floats, kept: Array) -> Floats:
    """Keep the point at infinity, the first and last scores, and the `kept` between those."""
    mask = np.ones(points.shape[1], bool)
    mask[2:-1] = kept
    return points.take(np.flatnonzero(mask), axis=1)


def _read_ranking(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> _Ranking:
    truth = read_truth(y_true, sample_weight)
    scores = read_finite_numbers(y_score, truth.n_rows, "y_score")[truth.rows]
    return _Ranking(scores, truth.is_positive(pos_label), truth.weights)


def _require_two_classes(truth: Truth) -> None:
    if len(truth.classes) > 2:
        raise ValueError(
            f"y_true has the classes {quote(truth.classes, 20)}, so y_score needs a column for "
            "each, but it has one."
        )


def _one_against_rest(
    area: Callable[[_Ranking], float], truth: Truth, scores: Floats, average: str | None
) -> Any:
    codes, weights, classes = truth.codes, truth.weights, np.arange(scores.shape[1])
    if average == "micro":
        weights = None if weights is None else weights.repeat(len(classes))
        return area(_Ranking(scores.ravel(), (codes[:, None] == classes).ravel(), weights))
    areas = _map_areas(lambda k: area(_Ranking(scores[:, k], codes == k, weights)), classes, scores)
    if average is None:
        return areas
    if average == "macro":
        return float(areas.mean())
    shares = np.bincount(codes, weights, len(classes))
    return float(np.average(areas[shares > 0], weights=shares[shares > 0]))


def _one_against_one(
    area: Callable[[_Ranking], float], truth: Truth, scores: Floats, average: str | None
) -> float:
    Choice("macro", "weighted").check("With multi_class='ovo', average", average)
    totals = np.bincount(truth.codes, truth.weights)
    rows_of = {k: np.flatnonzero(truth.codes == k) for k in np.flatnonzero(totals).tolist()}
    if not (pairs := list(combinations(rows_of, 2))):
        return np.nan

    def both_ways(pair: tuple[int, int]) -> float:
        rows = np.concatenate([rows_of[k] for k in pair])
        codes, weights = truth.codes[rows], None if truth.weights is None else truth.weights[rows]
        return sum(area(_Ranking(scores[rows, k], codes == k, weights)) for k in pair) / 2

    shares = totals[pairs].sum(1) if average == "weighted" else None
    return float(np.average(_map_areas(both_ways, pairs, scores), weights=shares))


def _map_areas(area: Callable[[Any], float], items: Iterable[Any], scores: Floats) -> Floats:
    with Job(None, cost=scores.size * _SECONDS_A_SORTED_ROW, label="Ranking") as job:
        return np.array(job.map(area, items))
