"""Deviances: errors of predicted counts, amounts and other skewed targets."""

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.blocks import map_blocks
from fastml._core.parameters import Real
from fastml._core.scores import present_pairs
from fastml._core.values import Floats
from fastml._core.vectors import read_finite_numbers
from fastml._core.weights import read_weights
from fastml.metrics._inputs import count_scored

_POWER = Real(-np.inf, 0, closed="right") | Real(1, np.inf, closed="left")
# Blocks of this many rows keep NumPy's intermediate arrays in the cache.
_BLOCK_ROWS = 2**14
# A row takes about as long as reading this many cells.
_CELLS_A_ROW = 8


def mean_tweedie_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
) -> float:
    """Return the mean deviance of targets whose variance is their mean to some power.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        Predictions must be positive, unless `power` is 0. Targets must not be negative if it is 1
        or more, and must be positive if it is 2 or more.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 0 is absent, and an integer weight repeats a row.
    power : float, default=0
        0 gives the squared error, 1 is for counts and 2 for amounts. None lies between 0 and 1.

    Examples
    --------
    >>> mean_tweedie_deviance([0, 4], [1, 4], power=1)
    1.0
    """
    _POWER.check("power", power)
    n_rows = count_scored(y_true)
    targets = read_finite_numbers(y_true, n_rows, "y_true")
    means = read_finite_numbers(y_pred, n_rows, "y_pred")
    targets, means, weights = present_pairs(targets, means, read_weights(sample_weight, n_rows))
    _require_in_range(targets.min(), means.min(), power)

    def add_up(rows: slice) -> float:
        halves = _half_deviances(targets[rows], means[rows], power)
        return float((halves if weights is None else halves * weights[rows]).sum())

    n_cells, block = _CELLS_A_ROW * len(targets), _CELLS_A_ROW * _BLOCK_ROWS
    total = sum(map_blocks(add_up, len(targets), n_cells, "Scoring", block_cells=block))
    return 2 * total / (len(targets) if weights is None else float(weights.sum()))


def mean_poisson_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return `mean_tweedie_deviance` with `power=1`, which suits counts."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


def mean_gamma_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return `mean_tweedie_deviance` with `power=2`, which depends only on relative errors."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)


def _require_in_range(least_target: float, least_mean: float, power: float) -> None:
    if power and least_mean <= 0:
        need, found = "y_pred above 0", least_mean
    elif power >= 2 and least_target <= 0:
        need, found = "y_true above 0", least_target
    elif power >= 1 and least_target < 0:
        need, found = "y_true of 0 or more", least_target
    else:
        return
    raise ValueError(f"A deviance with power={power} needs {need}, but it has {found:g}.")


def _half_deviances(targets: Floats, means: Floats, power: float) -> Floats:
    if power == 0:
        return (targets - means) ** 2 / 2
    ratios = targets / means
    if power == 1:
        return targets * np.log(np.where(ratios, ratios, 1)) + (means - targets)
    if power == 2:
        return ratios - 1 - np.log(ratios)
    rest = 2 - power
    shape = (ratios.clip(0) ** rest / rest - ratios) / (1 - power) + 1 / rest
    return np.asarray(means**rest * shape)
