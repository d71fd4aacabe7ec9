"""The mean, variance and range of each column."""

from typing import NamedTuple

import numpy as np

from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.table import Table
from fastml._core.values import Floats
from fastml._kernels.spread import merge_into, summarise_dense, summarise_sparse

# Beyond 2 to this power, either way, a column is summed in a unit of its own, lest squares
# overflow or vanish.
_SAFE_EXPONENT = 200
_LARGEST_EXPONENT = 1000
# A block's summary has six numbers a column, which must stay small beside the block.
_CELLS_A_COLUMN = 64


class Spread(NamedTuple):
    """One value a column in each field. Where `weight` is 0, all of the others are NaN.

    `deviation` is the root of `variance`, and is right even where that is too large for float64.
    """

    weight: Floats
    mean: Floats
    variance: Floats
    deviation: Floats
    low: Floats
    high: Floats

    @property
    def scale(self) -> Floats:
        """What to divide by: the standard deviation, or 1 for a constant column."""
        return np.where(self.deviation == 0, 1.0, self.deviation)

    def merge(self, other: "Spread") -> "Spread":
        """Return the spread of both sets of rows together."""
        weight = self.weight + other.weight
        with np.errstate(invalid="ignore", over="ignore"):
            ours, theirs = self.weight / weight, other.weight / weight
            gap = other.mean - self.mean
            within = np.hypot(self.deviation * np.sqrt(ours), other.deviation * np.sqrt(theirs))
            deviation = np.hypot(within, gap * np.sqrt(ours * theirs))
            low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
            both = weight, self.mean + gap * theirs, deviation**2, deviation, low, high
        return Spread(*np.where(self.weight == 0, other, np.where(other.weight == 0, self, both)))


def column_spread(table: Table, weights: Floats | None = None, n_jobs: int | None = None) -> Spread:
    """Measure every column, leaving out gaps and rows of weight 0. Infinity is refused.

    The variance divides by the total weight. A categorical column is measured by its codes.
    """
    units = np.ones(table.n_columns)
    summary = _summarise(table, weights, units, n_jobs)
    sizes = np.maximum(-summary[4], summary[5])
    if sizes.max() == np.inf:
        table.require_finite()
    exponents = np.frexp(sizes)[1]
    if (extreme := np.abs(exponents) > _SAFE_EXPONENT).any():
        units[extreme] = 0.5 ** exponents[extreme].clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        summary[:4] = _summarise(table, weights, units, n_jobs)[:4]
    summary[1:, summary[0] == 0] = np.nan
    weight, origin, offset, squares, low, high = summary
    variance = squares / weight
    with np.errstate(over="ignore"):
        mean, deviation = (origin + offset) / units, np.sqrt(variance) / units
        return Spread(weight, mean, variance / units / units, deviation, low, high)


def _summarise(table: Table, weights: Floats | None, units: Floats, n_jobs: int | None) -> Floats:
    data = table.data

    def summarise(rows: slice) -> Floats:
        out = np.empty((table.n_columns, 6))
        arguments = rows.start, rows.stop, weights, units, out
        if table.is_sparse:
            summarise_sparse(data.data, data.indices, data.indptr, *arguments)
        else:
            summarise_dense(data, *arguments)
        return out

    total, *parts = map_blocks(
        summarise,
        table.n_rows,
        table.reading_cost,
        "Measuring columns",
        n_jobs,
        max(BLOCK_CELLS, _CELLS_A_COLUMN * table.n_columns),
    )
    for part in parts:
        merge_into(total, part)
    return total.T.copy()
