"""The scores behind the estimators' `score` methods, on arrays that are already checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.errors import warn

Floats = NDArray[np.float64]


def accuracy(labels: NDArray[Any], predicted: NDArray[Any], weights: Floats | None) -> float:
    """Return the weighted share of rows whose label was predicted."""
    label, prediction = labels.item(0), predicted.item(0)
    if isinstance(label, str) != isinstance(prediction, str):
        raise ValueError(
            f"y has labels such as {label!r}, but the model predicts labels such as "
            f"{prediction!r}. Text never equals a number: give y the type that it had in fit."
        )
    return float(np.average(labels == predicted, weights=weights))


def r_squared(targets: Floats, predicted: Floats, weights: Floats | None) -> float:
    """Return the weighted share of the targets' variance that the predictions explain.

    Constant targets score 1 if they are predicted exactly, and 0 otherwise.
    """
    if weights is not None:
        present = weights > 0
        targets, predicted, weights = targets[present], predicted[present], weights[present]
    if len(targets) < 2:
        warn("R^2 is not defined for fewer than two rows.")
        return float("nan")
    errors = targets - predicted
    spread = np.ptp(targets)
    if spread == 0:
        return float(not errors.any())
    # In units of the spread, the squares neither overflow nor vanish.
    deviations = (targets - targets[0]) / spread
    deviations -= np.average(deviations, weights=weights)
    unexplained = np.average((errors / spread) ** 2, weights=weights)
    return float(1 - unexplained / np.average(deviations**2, weights=weights))
