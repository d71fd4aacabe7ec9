"""Metrics of predicted probabilities."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.errors import warn
from fastml._core.parameters import Boolean, Choice
from fastml._core.values import Floats
from fastml.metrics._inputs import Truth, read_truth

# Rows that were computed in float32 sum to 1 about this closely.
_SUM_TOLERANCE = 1e-4


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike | None = None,
) -> float:
    """Return the mean of minus the natural logarithm of the true class's probability.

    Probabilities are kept one rounding step away from 0 and 1, so the loss is finite.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
    y_proba : array-like of shape (n_rows, n_classes) or (n_rows,)
        A column for each class, sorted, as from `predict_proba`; or the later of two classes'.
    normalize : bool, default=True
        If False, return the sum.
    sample_weight : array-like of shape (n_rows,), optional
    labels : array-like, optional
        The classes, if `y_true` lacks some.
    y_pred : array-like, optional
        scikit-learn's other name for `y_proba`.

    Examples
    --------
    >>> round(log_loss(["no", "yes"], [[0.5, 0.5], [0.5, 0.5]]), 4)
    0.6931
    """
    if (y_proba is None) == (y_pred is None):
        raise TypeError("log_loss needs the probabilities once, as y_proba or as y_pred.")
    y_proba = y_pred if y_proba is None else y_proba
    truth = read_truth(y_true, sample_weight)
    shares = _read_probabilities(truth, y_proba)
    codes = truth.with_classes(labels, shares.shape[1] if shares.ndim == 2 else 2, "y_proba").codes
    given = np.abs(1 - codes - shares) if shares.ndim == 1 else shares[np.arange(len(codes)), codes]
    dtype = getattr(y_proba, "dtype", None)
    step = np.finfo(dtype if isinstance(dtype, np.dtype) and dtype.kind == "f" else float).eps
    logs = np.log(given.clip(step, 1 - step, out=given), out=given)
    mean, total = np.average(logs, weights=truth.weights, returned=True)
    return -float(mean if normalize else mean * total)


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """Return the mean squared distance from the probabilities to the true class's indicator.

    One column of probabilities is that of `pos_label`, by default the greater of two numbers.
    `scale_by_half="auto"` halves the loss if there are two classes. For the rest, see `log_loss`.
    """
    (Boolean() | Choice("auto")).check("scale_by_half", scale_by_half)
    truth = read_truth(y_true, sample_weight)
    shares = _read_probabilities(truth, y_proba)
    n_classes = shares.shape[1] if shares.ndim == 2 else 2
    if shares.ndim == 2 or len(truth.classes) > 2:
        codes = truth.with_classes(labels, n_classes, "y_proba").codes
        errors = shares - (codes[:, None] == np.arange(n_classes))
        losses = np.einsum("ij,ij->i", errors, errors)
    else:
        if pos_label is None and len(truth.classes) == 2 and truth.classes.dtype.kind in "iuf":
            pos_label = truth.classes[1]
        losses = 2 * (shares - truth.is_positive(pos_label)) ** 2
    halves = n_classes == 2 if scale_by_half == "auto" else scale_by_half
    return float(np.average(losses, weights=truth.weights)) / (2 if halves else 1)


def _read_probabilities(truth: Truth, y_proba: Any) -> Floats:
    shares = truth.read_scores(y_proba, "y_proba")
    low, high = shares.min(), shares.max()
    if low < 0 or high > 1:
        raise ValueError(f"y_proba must hold probabilities, but has values from {low} to {high}.")
    if shares.ndim == 2 and np.abs(np.einsum("ij->i", shares) - 1).max() > _SUM_TOLERANCE:
        warn("Some rows of y_proba do not sum to one.")
    return shares
