"""Metrics of predicted labels as a whole: the confusion matrix and what follows from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.costs import read_costs
from fastml._core.memory import require_memory
from fastml._core.parameters import Choice
from fastml._core.scores import accuracy
from fastml._core.targets import positions
from fastml._core.values import Array, Floats, quote
from fastml.metrics._inputs import Pairs, read_labels, read_pairs, warn_undefined


def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of the weight that is predicted correctly.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        Labels: integers, booleans, text or categories.
    normalize : bool, default=True
        If False, return that weight itself.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 0 is absent, and an integer weight repeats a row.

    Examples
    --------
    >>> accuracy_score(["cat", "dog", "dog", "cat"], ["cat", "dog", "cat", "cat"])
    0.75
    """
    pairs = read_pairs(y_true, y_pred, sample_weight)
    if normalize:
        return accuracy(pairs.truth, pairs.predicted, pairs.weights)
    return float(pairs.weights[pairs.truth == pairs.predicted].sum())


def error_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of the weight that is predicted wrongly. Parameters as `accuracy_score`."""
    pairs = read_pairs(y_true, y_pred, sample_weight)
    wrong = pairs.weights[pairs.truth != pairs.predicted].sum()
    return float(wrong / pairs.weights.sum() if normalize else wrong)


# With one label a row, these are all the same.
zero_one_loss = hamming_loss = error_rate


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> Array:
    """Return the weight of each true class (a row) that is predicted as each class (a column).

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `accuracy_score`.
    labels : array-like, optional
        The classes to show, in order. By default, all of them, sorted.
    normalize : {"true", "pred", "all"} or None, default=None
        Divide by the sums of the rows, of the columns, or of everything.

    Examples
    --------
    >>> confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1])
    array([[1, 1],
           [0, 2]])
    """
    Choice("true", "pred", "all", None).check("normalize", normalize)
    pairs = read_pairs(y_true, y_pred, sample_weight)
    matrix = _matrix(pairs, labels)
    if normalize is None:
        is_whole = pairs.are_counts or np.asarray(sample_weight).dtype.kind in "biu"
        return matrix.astype(np.int64) if is_whole and matrix.max() < 2.0**63 else matrix
    totals = matrix.sum({"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
    return np.asarray(matrix / np.where(totals, totals, 1))


def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
) -> float:
    """Return the mean recall of the classes in `y_true`; if `adjusted`, so that chance scores 0."""
    hits, actual, _ = read_pairs(y_true, y_pred, sample_weight).totals()
    recalls = hits[actual > 0] / actual[actual > 0]
    chance = 1 / len(recalls) if adjusted else 0
    if chance == 1:
        warn_undefined("Adjusted balanced accuracy is not defined when y_true has one class.")
        return np.nan
    return float((recalls.mean() - chance) / (1 - chance))


def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the correlation of true and predicted labels, or 0 if either is constant."""
    totals = read_pairs(y_true, y_pred, sample_weight).totals()
    if np.count_nonzero(totals[1:], axis=1).min() == 1:
        return 0.0
    hits, actual, predicted = totals / totals[1].sum()
    spreads = (actual @ (1 - actual)) * (predicted @ (1 - predicted))
    return float((hits.sum() - actual @ predicted) / np.sqrt(spreads))


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Return how far two sets of labels agree beyond chance.

    With `weights` "linear" or "quadratic", a disagreement grows with the distance between the two
    labels' positions in `labels`.
    """
    Choice("linear", "quadratic", None).check("weights", weights)
    observed = _matrix(read_pairs(y1, y2, sample_weight), labels)
    observed /= observed.sum() or 1
    steps = np.arange(len(observed))
    distances = np.abs(steps[:, None] - steps)
    penalties = distances > 0 if weights is None else distances ** (1 + (weights == "quadratic"))
    if not (by_chance := observed.sum(1) @ penalties @ observed.sum(0)):
        warn_undefined("Cohen's kappa is not defined when both sets have one and the same label.")
        return replace_undefined_by
    return float(1 - (observed * penalties).sum() / by_chance)


def cost_sensitive_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    costs: ArrayLike | Mapping[Any, Mapping[Any, float]],
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean cost of the predictions.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `accuracy_score`.
    costs : square array-like, or dict of dicts
        `costs[true][predicted]`. In a dict, which goes by label, a right answer that is left out
        costs 0.
    labels : array-like, optional
        The label of each row and column of an array of costs. By default, all labels, sorted.

    Examples
    --------
    >>> costs = {"ill": {"well": 10}, "well": {"ill": 1}}
    >>> cost_sensitive_error(["ill", "ill", "well", "well"], ["well", "ill", "ill", "well"], costs)
    2.75
    """
    pairs = read_pairs(y_true, y_pred, sample_weight)
    listed = pairs.classes if labels is None or isinstance(costs, Mapping) else read_labels(labels)
    matrix, places = read_costs(costs, listed), positions(pairs.classes, listed)
    if places.min() < 0:
        raise ValueError(
            f"labels, one for each row of costs, must include {quote(pairs.classes, 20)}; got "
            f"{quote(listed, 20)}."
        )
    paid = matrix[places[pairs.truth], places[pairs.predicted]]
    return float(np.average(paid, weights=pairs.weights))


def _matrix(pairs: Pairs, labels: ArrayLike | None) -> Floats:
    listed = pairs.classes if labels is None else read_labels(labels)
    places, size = positions(pairs.classes, listed), len(listed)
    if places.max() < 0:
        raise ValueError(
            f"None of the labels {quote(listed)} occurs; the rows have {quote(pairs.classes, 20)}."
        )
    require_memory(16 * size**2, f"a confusion matrix of {size:,} classes")
    down, across = places[pairs.truth], places[pairs.predicted]
    shown = (down >= 0) & (across >= 0)
    cells = np.bincount((down * size + across)[shown], pairs.weights[shown], size**2)
    return cells.astype(np.float64, copy=False).reshape(size, size)
