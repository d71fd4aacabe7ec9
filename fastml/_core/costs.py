"""Matrices of the costs of predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml._core.values import Array, Floats, quote


def read_costs(costs: Any, labels: Array) -> Floats:
    """Return a copy of `costs[true][predicted]`, given in the order of `labels` or by label."""
    if isinstance(costs, Mapping):
        keys = labels.tolist()
        costs = [[_look_up(costs, true, predicted) for predicted in keys] for true in keys]
    try:
        matrix = np.array(costs, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"costs must be a square table of numbers: {error}") from None
    if matrix.shape != (len(labels),) * 2:
        raise ValueError(
            f"costs must have a row and a column for each of the labels {quote(labels, 20)}; its "
            f"shape is {matrix.shape}. A dict of dicts may name other labels too."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("costs must hold finite numbers, but has NaN or infinity.")
    return matrix


def _look_up(costs: Mapping[Any, Any], true: Any, predicted: Any) -> Any:
    row = costs.get(true, {})
    if not isinstance(row, Mapping):
        raise ValueError(f"costs[{true!r}] must be a dict by predicted label; got {row!r}.")
    if predicted not in row and true != predicted:
        raise ValueError(f"costs has no entry [{true!r}][{predicted!r}].")
    return row.get(predicted, 0)
