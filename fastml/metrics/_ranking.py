"""Rows in the order of their scores: the counts at each threshold, and the areas under them."""

from collections.abc import Callable, Iterable
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from fastml._core.parameters import Choice
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._core.weights import Weights
from fastml._kernels.thresholds import count_pairs_below, part_by_class, sweep
from fastml.metrics._inputs import Truth, warn_undefined

_SECONDS_A_SORTED_ROW = 1e-8


class Ranking(NamedTuple):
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
            return trapezoids(false, true)
        end = false.searchsorted(max_fpr, "right")
        height = np.interp(max_fpr, false[end - 1 : end + 1], true[end - 1 : end + 1])
        false[end], true[end] = max_fpr, height
        chance = max_fpr**2 / 2
        area = trapezoids(false[: end + 1], true[: end + 1])
        return 0.5 + 0.5 * (area - chance) / (max_fpr - chance)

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


def one_against_rest(
    area: Callable[[Ranking], float], truth: Truth, scores: Floats, average: str | None
) -> Any:
    """Return the `area` of each class against the others, or an average of them."""
    codes, weights, classes = truth.codes, truth.weights, np.arange(scores.shape[1])
    if average == "micro":
        weights = None if weights is None else weights.repeat(len(classes))
        return area(Ranking(scores.ravel(), (codes[:, None] == classes).ravel(), weights))
    areas = _map_areas(lambda k: area(Ranking(scores[:, k], codes == k, weights)), classes, scores)
    if average is None:
        return areas
    if average == "macro":
        return float(areas.mean())
    shares = np.bincount(codes, weights, len(classes))
    return float(np.average(areas[shares > 0], weights=shares[shares > 0]))


def one_against_one(
    area: Callable[[Ranking], float], truth: Truth, scores: Floats, average: str | None
) -> float:
    """Return an average, over the pairs of classes, of the `area` of each against the other."""
    Choice("macro", "weighted").check("With multi_class='ovo', average", average)
    totals = np.bincount(truth.codes, truth.weights)
    rows_of = {k: np.flatnonzero(truth.codes == k) for k in np.flatnonzero(totals).tolist()}
    if not (pairs := list(combinations(rows_of, 2))):
        return np.nan

    def both_ways(pair: tuple[int, int]) -> float:
        rows = np.concatenate([rows_of[k] for k in pair])
        codes, weights = truth.codes[rows], None if truth.weights is None else truth.weights[rows]
        return sum(area(Ranking(scores[rows, k], codes == k, weights)) for k in pair) / 2

    shares = totals[pairs].sum(1) if average == "weighted" else None
    return float(np.average(_map_areas(both_ways, pairs, scores), weights=shares))


def _map_areas(area: Callable[[Any], float], items: Iterable[Any], scores: Floats) -> Floats:
    with Job(None, cost=scores.size * _SECONDS_A_SORTED_ROW, label="Ranking") as job:
        return np.array(job.map(area, items))


def trapezoids(x: Floats, y: Floats) -> float:
    """Return the area under straight lines through the points."""
    widths = np.diff(x)
    return float(np.einsum("i,i", widths, y[1:]) + np.einsum("i,i", widths, y[:-1])) / 2


def _sort(scores: Floats, weights: Weights | None) -> tuple[Floats, Weights | None]:
    if weights is None:
        scores.sort()
        return scores, None
    order = scores.argsort()
    return scores.take(order), weights.take(order)
