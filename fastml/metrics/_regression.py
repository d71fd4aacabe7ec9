"""Metrics of predicted numbers. They are computed in float64, whatever the input's dtype."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.blocks import map_blocks
from fastml._core.parameters import Choice, Real
from fastml._core.quantile import weighted_quantile
from fastml._core.scores import present_pairs, r_squared
from fastml._core.values import Floats
from fastml._core.vectors import read_finite_numbers
from fastml._core.weights import Weights, read_weights
from fastml._kernels.tally import mean_errors
from fastml.metrics._inputs import as_matrix, count_scored

Multioutput = str | ArrayLike

_MULTIOUTPUT = Choice("uniform_average", "raw_values", "variance_weighted")
# A logarithm takes about as long as reading this many cells.
_CELLS_A_LOG = 8


def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the mean of the squared errors.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_targets)
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 0 is absent, and an integer weight repeats a row.
    multioutput : str or array-like of shape (n_targets,), default="uniform_average"
        How to join the targets' values: "uniform_average", "variance_weighted", by the given
        weights, or not at all with "raw_values".

    Examples
    --------
    >>> mean_squared_error([10, 200], [30, 100])
    5200.0
    """
    return _each_target(_squared, y_true, y_pred, sample_weight, multioutput)


def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the square root of each target's `mean_squared_error`."""
    return _each_target(_root_squared, y_true, y_pred, sample_weight, multioutput)


def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the `mean_squared_error` of log(1 + y), for values above -1."""
    return _each_target(partial(_of_logs, _squared), y_true, y_pred, sample_weight, multioutput)


def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the square root of each target's `mean_squared_log_error`."""
    metric = partial(_of_logs, _root_squared)
    return _each_target(metric, y_true, y_pred, sample_weight, multioutput)


def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the mean size of the errors. See `mean_squared_error`."""
    return _each_target(_absolute, y_true, y_pred, sample_weight, multioutput)


def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the median size of the errors. See `mean_squared_error`."""
    return _each_target(_median, y_true, y_pred, sample_weight, multioutput)


def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the mean size of the errors as shares of the targets. See `mean_squared_error`."""
    return _each_target(_relative, y_true, y_pred, sample_weight, multioutput)


def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: Multioutput = "uniform_average",
) -> Any:
    """Return the mean loss of predictions of the quantile `alpha`. See `mean_squared_error`.

    A unit too low costs `alpha`, and a unit too high `1 - alpha`.
    """
    Real(0, 1).check("alpha", alpha)
    return _each_target(partial(_pinball, alpha), y_true, y_pred, sample_weight, multioutput)


def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """Return the share of the targets' variance that the predictions explain.

    Constant targets score 1 if they are predicted exactly, and 0 otherwise; without
    `force_finite`, NaN and minus infinity. For the rest, see `mean_squared_error`.
    """
    metric = partial(r_squared, force_finite=force_finite)
    return _each_target(metric, y_true, y_pred, sample_weight, multioutput)


def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """Return `r2_score` with the mean error taken off the errors first."""
    metric = partial(r_squared, force_finite=force_finite, forgive_bias=True)
    return _each_target(metric, y_true, y_pred, sample_weight, multioutput)


def max_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the size of the largest error, among the rows of positive weight."""
    return float(_each_target(_largest, y_true, y_pred, sample_weight, "raw_values").max())


def _each_target(
    metric: Callable[[Floats, Floats, Weights | None], float],
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    multioutput: Multioutput,
) -> Any:
    n_rows = count_scored(y_true)
    targets, predicted = _columns(y_true, n_rows, "y_true"), _columns(y_pred, n_rows, "y_pred")
    if len(targets) != len(predicted):
        raise ValueError(f"y_true has {len(targets)} columns, but y_pred has {len(predicted)}.")
    weights = read_weights(sample_weight, n_rows)
    values = [metric(*pair, weights) for pair in zip(targets, predicted, strict=True)]
    if not isinstance(multioutput, str):
        shares = read_finite_numbers(multioutput, len(values), "multioutput")
        return float(np.average(values, weights=shares))
    _MULTIOUTPUT.check("multioutput", multioutput)
    if multioutput == "raw_values":
        return np.array(values)
    if multioutput == "variance_weighted":
        variances = [_variance(column, weights) for column in targets]
        return float(np.average(values, weights=variances if any(variances) else None))
    return sum(values) / len(values)


def _columns(values: Any, n_rows: int, name: str) -> list[Floats]:
    if (matrix := as_matrix(values)) is not None:
        return [read_finite_numbers(column, n_rows, name) for column in matrix.T]
    is_column = len(getattr(values, "shape", ())) == 2
    return [read_finite_numbers(np.asarray(values)[:, 0] if is_column else values, n_rows, name)]


def _variance(targets: Floats, weights: Weights | None) -> float:
    return mean_errors(targets, None, weights, 1, mean_errors(targets, None, weights)[0])[2]


def _squared(targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    return mean_errors(targets, predicted, weights)[2]


def _root_squared(targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    return math.sqrt(_squared(targets, predicted, weights))


def _of_logs(
    metric: Callable[..., float], targets: Floats, predicted: Floats, weights: Weights | None
) -> float:
    targets, predicted, weights = present_pairs(targets, predicted, weights)
    for name, values in ("y_true", targets), ("y_pred", predicted):
        if (least := values.min()) <= -1:
            raise ValueError(f"A log error needs values above -1, but {name} has {least:g}.")
    pair, logs = (targets, predicted), np.empty((2, len(targets)))

    def take_logs(rows: slice) -> None:
        for values, out in zip(pair, logs, strict=True):
            np.log1p(values[rows], out=out[rows])

    map_blocks(take_logs, len(targets), _CELLS_A_LOG * logs.size, "Scoring")
    return metric(*logs, weights)


def _absolute(targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    return mean_errors(targets, predicted, weights)[1]


def _pinball(alpha: float, targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    signed, absolute, *_ = mean_errors(targets, predicted, weights)
    return (alpha * (absolute + signed) + (1 - alpha) * (absolute - signed)) / 2


def _largest(targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    return mean_errors(targets, predicted, weights)[3]


def _relative(targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    errors = targets - predicted
    # As in scikit-learn, a target of 0 gives a huge value, not infinity.
    errors /= targets if targets.all() else np.where(targets, targets, np.finfo(float).eps)
    return float(np.average(np.abs(errors, out=errors), weights=weights))


def _median(targets: Floats, predicted: Floats, weights: Weights | None) -> float:
    targets, predicted, weights = present_pairs(targets, predicted, weights)
    return weighted_quantile(np.abs(targets - predicted), weights, 0.5)
