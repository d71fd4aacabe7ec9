"""Precision, recall and their kin: ratios of each class's outcomes against the other classes."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.parameters import Choice, Real, Satisfies
from fastml._core.targets import positions
from fastml._core.values import Array, Floats, object_array, quote
from fastml.metrics._inputs import (
    Pairs,
    find_positive,
    read_labels,
    read_pairs,
    warn_undefined,
)

_AVERAGE = Choice("binary", "micro", "macro", "weighted", None)
_ZERO_DIVISION = Choice("warn", 0, 1) | Satisfies(lambda value: value != value, "NaN")
_BETA = Real(0, np.inf)


class _Rate(NamedTuple):
    """A ratio of two sums of the true positives, false negatives, false positives, true negatives.

    `part` and `whole` hold the factor on each of the four.
    """

    name: str
    part: Sequence[float]
    whole: Sequence[float]
    undefined_when: str


_PRECISION = _Rate("precision", (1, 0, 0, 0), (1, 0, 1, 0), "no row is predicted as")
_RECALL = _Rate("recall", (1, 0, 0, 0), (1, 1, 0, 0), "no row of y_true is")
_SPECIFICITY = _Rate("specificity", (0, 0, 0, 1), (0, 0, 1, 1), "every row of y_true is")
_JACCARD = _Rate("the Jaccard index", (1, 0, 0, 0), (1, 1, 1, 0), "no row is, or is predicted as,")


def _f_beta(beta: float) -> _Rate:
    _BETA.check("beta", beta)
    on_precision = 1 / (1 + beta * beta)
    whole = 1, 1 - on_precision, on_precision, 0
    return _Rate("f-score", (1, 0, 0, 0), whole, _JACCARD.undefined_when)


class _Outcomes(NamedTuple):
    """Four rows of weights, in the order of `_Rate`, with a column for each label."""

    labels: Array
    counts: Floats
    are_counts: bool

    @property
    def support(self) -> Array:
        weights: Floats = self.counts[0] + self.counts[1]
        return weights.astype(np.int64) if self.are_counts else weights

    def rate(self, rate: _Rate, average: str | None, zero_division: float | str) -> Any:
        """Return the rate of each label, or their average, which leaves NaN out."""
        _ZERO_DIVISION.check("zero_division", zero_division)
        counts = self.counts.sum(1, keepdims=True) if average == "micro" else self.counts
        part, whole = np.dot(rate.part, counts), np.dot(rate.whole, counts)
        values = np.full(len(whole), 0.0 if zero_division == "warn" else float(zero_division))
        np.divide(part, whole, out=values, where=whole > 0)
        if zero_division == "warn" and not whole.all():
            labels = self.labels if average == "micro" else self.labels[whole == 0]
            warn_undefined(
                f"{rate.name[0].upper()}{rate.name[1:]} is ill-defined and taken as 0, since "
                f"{rate.undefined_when} {quote(labels)}. Choose its value with zero_division."
            )
        if average is None:
            return values
        known = ~np.isnan(values)
        if average == "weighted" and self.support[known].any():
            return float(np.average(values[known], weights=self.support[known]))
        return float(values[known].mean()) if known.any() else np.nan


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the share of the rows predicted as a class that belong to it.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        Labels: integers, booleans, text or categories.
    labels : array-like, optional
        The classes to score, in order, unless `average` is "binary". By default, all, sorted.
    pos_label : label, default=1
        The class to score if `average` is "binary".
    average : {"binary", "macro", "weighted", "micro"} or None, default="binary"
        Score one of two classes; take the mean over the classes, plain or by their weight in
        `y_true`; pool their counts; or return an array with a value for each.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 0 is absent, and an integer weight repeats a row.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        The value of 0 / 0. "warn" is 0 with a warning, and averages leave NaN out.

    Examples
    --------
    >>> precision_score(["spam", "ham", "ham"], ["spam", "spam", "ham"], pos_label="spam")
    0.5
    """
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    return outcomes.rate(_PRECISION, average, zero_division)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the share of a class's rows that are predicted as it. See `precision_score`."""
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    return outcomes.rate(_RECALL, average, zero_division)


def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the share of other classes' rows not predicted as a class. See `precision_score`."""
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    return outcomes.rate(_SPECIFICITY, average, zero_division)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the harmonic mean of precision and recall. See `precision_score`."""
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    return outcomes.rate(_f_beta(1), average, zero_division)


def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the F-score in which recall counts `beta` times as much. See `precision_score`."""
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    return outcomes.rate(_f_beta(beta), average, zero_division)


def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Any:
    """Return the overlap of a class's true and predicted rows. See `precision_score`."""
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    return outcomes.rate(_JACCARD, average, zero_division)


def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> tuple[Any, ...]:
    """Return precision, recall, F-beta and, unless averaged, each class's weight in `y_true`.

    Only the rates named in `warn_for` warn when undefined. See `precision_score`.
    """
    outcomes = _read_outcomes(y_true, y_pred, sample_weight, labels, pos_label, average)
    quietly = 0 if zero_division == "warn" else zero_division
    rates = [
        outcomes.rate(rate, average, zero_division if rate.name in warn_for else quietly)
        for rate in (_PRECISION, _RECALL, _f_beta(beta))
    ]
    return *rates, None if average else outcomes.support


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: float | str = "warn",
) -> Any:
    """Return each class's precision, recall, F1 and support, and their averages, as a text table.

    `target_names` replace the labels, `digits` is the number of decimals, and `output_dict` gives a
    dict of dicts instead. For the rest, see `precision_score`.
    """
    pairs = read_pairs(y_true, y_pred, sample_weight)
    outcomes = _outcomes(pairs, pairs.classes if labels is None else read_labels(labels))
    names = list(map(str, outcomes.labels.tolist() if target_names is None else target_names))
    if len(names) != len(outcomes.labels):
        raise ValueError(
            f"target_names has {len(names)} names for the {len(outcomes.labels)} labels "
            f"{quote(outcomes.labels, 20)}."
        )
    rates, support = (_PRECISION, _RECALL, _f_beta(1)), outcomes.support
    columns = [outcomes.rate(rate, None, zero_division) for rate in rates]
    by_class = list(zip(names, zip(*columns, support, strict=True), strict=True))
    quietly = 0 if zero_division == "warn" else zero_division
    averages: dict[str, Any] = {
        f"{average} avg": [*(outcomes.rate(r, average, quietly) for r in rates), support.sum()]
        for average in ("micro", "macro", "weighted")
    }
    if positions(pairs.classes, outcomes.labels).min() >= 0:
        averages = {"accuracy": [None, None, *averages.pop("micro avg")[2:]], **averages}
    headings = "precision", "recall", "f1-score", "support"
    if output_dict:
        return {
            name: row[2] if row[0] is None else dict(zip(headings, map(float, row), strict=True))
            for name, row in [*by_class, *averages.items()]
        }
    width = max(map(len, [*names, *averages]))

    def line(name: str, row: Sequence[Any]) -> str:
        cells = [f"{v:.{digits}f}" if isinstance(v, float) else v or "" for v in row[:3]]
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in [*cells, row[3]]) + "\n"

    blocks = [("", headings)], by_class, averages.items()
    return "\n".join("".join(line(name, row) for name, row in block) for block in blocks)


def _read_outcomes(
    y_true: Any, y_pred: Any, sample_weight: Any, labels: Any, pos_label: Any, average: str | None
) -> _Outcomes:
    _AVERAGE.check("average", average)
    pairs = read_pairs(y_true, y_pred, sample_weight)
    if average != "binary":
        return _outcomes(pairs, pairs.classes if labels is None else read_labels(labels))
    if len(pairs.classes) > 2:
        raise ValueError(
            f"Target is multiclass but average='binary': the labels are {quote(pairs.classes)}. "
            "Choose average='macro', 'weighted', 'micro' or None."
        )
    place = find_positive(pairs.classes, pos_label)
    return _outcomes(pairs, object_array([pos_label if place < 0 else pairs.classes[place]]))


def _outcomes(pairs: Pairs, labels: Array) -> _Outcomes:
    # A label that never occurs finds the column of zeros at the end.
    totals = np.column_stack([pairs.totals(), np.zeros(3)])
    hits, actual, predicted = totals[:, positions(labels, pairs.classes)]
    false_alarms = predicted - hits
    rejections = (totals[1].sum() - actual - false_alarms).clip(0)
    counts = np.array([hits, actual - hits, false_alarms, rejections])
    return _Outcomes(labels, counts, pairs.are_counts)
