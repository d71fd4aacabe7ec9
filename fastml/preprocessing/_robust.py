"""Scaling by quantiles, which outliers do not move."""

from numbers import Real
from typing import Any

import numpy as np

from fastml._core.estimator import Traits
from fastml._core.parameters import Boolean, Satisfies
from fastml._core.quantile import present, weighted_quantile
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.weights import Weights
from fastml.preprocessing._scalers import Scaler

_SECONDS_A_CELL = 2e-8


def _are_percentiles(value: Any) -> bool:
    pair = isinstance(value, tuple | list) and len(value) == 2
    return pair and all(isinstance(end, Real) for end in value) and 0 <= value[0] < value[1] <= 100


class RobustScaler(Scaler):
    """Centre each numeric column on its median, and divide by its interquartile range.

    Parameters
    ----------
    with_centering, with_scaling : bool, default=True
    quantile_range : (low, high), default=(25.0, 75.0)
        The percentiles whose distance is the scale.
    copy : bool, default=True
        A hint only: the input is never changed.
    unit_variance : bool, default=False
        Whether to scale so that normal data gets a variance of 1.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_columns,), or None if not used
        `scale_` is 1 where the percentiles are equal. Both are NaN for categories.
    """

    _rules = {
        **dict.fromkeys(("with_centering", "with_scaling", "copy", "unit_variance"), Boolean()),
        "quantile_range": Satisfies(_are_percentiles, "a pair of rising numbers from 0 to 100"),
    }
    _traits = Traits(missing=True)

    center_: Any
    scale_: Any

    def __init__(
        self,
        *,
        with_centering: bool = True,
        with_scaling: bool = True,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        copy: bool = True,
        unit_variance: bool = False,
    ) -> None:
        self.with_centering, self.with_scaling = with_centering, with_scaling
        self.quantile_range, self.copy, self.unit_variance = quantile_range, copy, unit_variance

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        table.require_finite()
        low, high = np.divide(self.quantile_range, 100)

        def measure(index: int) -> list[float]:
            values, counts = present(table.column(index), weights)
            if table.schema.columns[index].is_categorical or not len(values):
                return [np.nan] * 3
            return [weighted_quantile(values, counts, level) for level in (low, 0.5, high)]

        with Job(None, cost=table.n_cells * _SECONDS_A_CELL, label="Finding quantiles") as job:
            lows, medians, highs = np.array(job.map(measure, range(table.n_columns))).T.copy()
        with np.errstate(over="ignore"):
            scale = np.where(lows == highs, 1, highs - lows)
        if np.isinf(scale).any():
            name = table.schema.columns[int(np.isinf(scale).argmax())].name
            raise ValueError(f"The spread of column {name!r} is too large for float64.")
        if self.unit_variance:
            from scipy.special import ndtri

            if low == 0 or high == 1:
                raise ValueError("unit_variance needs a quantile_range strictly inside 0 to 100.")
            scale /= ndtri(high) - ndtri(low)
        self.center_ = medians if self.with_centering else None
        self.scale_ = scale if self.with_scaling else None

    def _line(self) -> tuple[Any, Any]:
        centre, scale = self.center_, self.scale_
        return 0.0 if centre is None else centre, 1.0 if scale is None else scale

    def _check_state(self) -> None:
        super()._check_state()
        self._require_one_a_column("center_", "scale_")
