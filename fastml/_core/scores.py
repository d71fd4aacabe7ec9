"""The scores behind the estimators' `score` methods, on arrays that are already checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.errors import UndefinedMetricWarning, warn
from fastml._core.values import Floats
from fastml._kernels.tally import mean_errors


def accuracy(labels: NDArray[Any], predicted: NDArray[Any], weights: Floats | None) -> float:
    """Return the weighted share of rows whose label was predicted."""
    label, prediction = labels.item(0), predicted.item(0)
    if isinstance(label, str) != isinstance(prediction, str):
        raise ValueError(
            f"y has labels such as {label!r}, but the model predicts labels such as "
            f"{prediction!r}. Text never equals a number: give y the type that it had in fit."
        )
    hits = labels == predicted
    if weights is None:
        return int(np.count_nonzero(hits)) / len(hits)
    return float(np.average(hits, weights=weights))


def present_pairs(
    targets: Floats, predicted: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats | None]:
    """Leave out the rows of weight 0."""
    if weights is None or weights.all():
        return targets, predicted, weights
    kept = weights > 0
    return targets[kept], predicted[kept], weights[kept]


def r_squared(
    targets: Floats,
    predicted: Floats,
    weights: Floats | None,
    *,
    force_finite: bool = True,
    forgive_bias: bool = False,
) -> float:
    """Return the weighted share of the targets' variance that the predictions explain.

    Constant targets score 1 if they are predicted exactly, and 0 otherwise; without
    `force_finite`, NaN and minus infinity. `forgive_bias` takes the mean error off first.
    """
    targets, predicted, weights = present_pairs(targets, predicted, weights)
    if weights is not None:
        weights = np.ascontiguousarray(weights)
    if len(targets) < 2 and not forgive_bias:
        warn("R^2 is not defined for fewer than two rows.", UndefinedMetricWarning)
        return np.nan
    targets, predicted = (np.ascontiguousarray(v, np.float64) for v in (targets, predicted))
    mean, _, _, spread = mean_errors(targets, None, None)  # measured from the first target
    if spread == 0:
        is_exact = bool((predicted == (predicted if forgive_bias else targets)[0]).all())
        return float(is_exact) if force_finite else np.nan if is_exact else -np.inf
    # In units of the spread, the squares neither overflow nor vanish.
    scale = 1 / max(spread, np.finfo(np.float64).tiny)
    bias = mean_errors(targets, predicted, weights, scale)[0] if forgive_bias else 0
    unexplained = mean_errors(targets, predicted, weights, scale, bias)[2]
    centre = mean * scale if weights is None else mean_errors(targets, None, weights, scale)[0]
    return 1 - unexplained / mean_errors(targets, None, weights, scale, centre)[2]
