"""Sample weights and class weights."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.values import Array, quote
from fastml._core.vectors import read_finite_numbers

Weights = NDArray[np.float64]


def read_weights(sample_weight: Any, n_rows: int) -> Weights | None:
    """Return one weight a row, or None. Never write to them: they may be the caller's own."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_finite_numbers(sample_weight, n_rows, "sample_weight")
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"sample_weight must not be negative, but is {weights[row]} in row {row}.")
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise ValueError("sample_weight is zero in every row; at least one must be positive.")
    if np.isinf(total):
        raise ValueError("The sum of sample_weight is too large for float64. Scale it down.")
    return weights


def counts_rows(weights: Weights | None) -> bool:
    """Whether weights can stand for repeated rows. Past 2**53 all are whole, and none can."""
    return weights is None or np.array_equal(weights, weights.round().clip(max=2**53))


def class_weights(
    class_weight: Any, classes: Array, codes: NDArray[np.int32], weights: Weights | None
) -> Weights | None:
    """Return one factor a class, or None.

    "balanced" gives each class that has any weight an equal share of the unchanged total.
    """
    if class_weight is None:
        return None
    totals = np.bincount(codes, weights, len(classes))
    present = totals > 0
    if isinstance(class_weight, Mapping):
        factors = _look_up(class_weight, classes)
        if not factors[present].any():
            raise ValueError("class_weight leaves every row with a weight of zero.")
        return factors
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    factors = np.zeros(len(classes))
    factors[present] = totals.sum() / present.sum() / totals[present]
    return factors


def _look_up(class_weight: Mapping[Any, Any], classes: Array) -> Weights:
    for label, factor in class_weight.items():
        if not (isinstance(factor, Real) and 0 <= float(factor) < np.inf):
            raise ValueError(
                f"class_weight must hold finite numbers, 0 or more; got {factor!r} for {label!r}."
            )
    labels = list(classes)
    # A fold may lack a class, so a spare key is only a mistake if some class then has no weight.
    known = set(labels)
    spare = [label for label in class_weight if label not in known]
    if spare and not all(label in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {quote(spare)}, but the classes in y are {quote(labels, 20)}."
        )
    return np.array([class_weight.get(label, 1) for label in labels], dtype=np.float64)
