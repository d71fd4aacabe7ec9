"""Quantiles of weighted values."""

import numpy as np

from fastml._core.values import Array


def present(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Leave out gaps and rows of weight 0."""
    values = np.ascontiguousarray(values)
    kept = values == values if weights is None else (values == values) & (weights > 0)
    return values[kept], None if weights is None else weights[kept]


def weighted_quantile(values: Array, weights: Array | None, level: float) -> float:
    """Return a quantile of finite values, whose weights must be positive.

    Whole weights repeat their values, between which the quantile is interpolated as by NumPy. With
    others it is the value at which the running weight passes the level, or the midpoint of two.
    """
    if weights is None:
        position = level * (len(values) - 1)
        below = int(position)
        parted = np.partition(values, below)
        low = parted[below]
        high = parted[below + 1 :].min() if position > below else low
        return _between(low, high, position - below)
    order = values.argsort()
    running = weights[order].cumsum()
    if (weights == np.floor(weights)).all():
        position = level * (running[-1] - 1)
        marks, share = [np.floor(position), np.ceil(position)], position % 1
    else:
        rounding = len(values) * np.finfo(np.float64).eps
        marks, share = level * running[-1] * np.array([1 - rounding, 1 + rounding]), 0.5
    low, high = values[order.take(running.searchsorted(marks, "right"), mode="clip")]
    return _between(low, high, share)


def _between(low: float, high: float, share: float) -> float:
    return float(low) if low == high else float(low) * (1 - share) + float(high) * share
