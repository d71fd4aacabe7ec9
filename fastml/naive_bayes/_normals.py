"""A normal distribution for each numeric column in each class, skipping gaps.

Each column counts its own rows, so its moments stand alone: weights are (classes, columns), and the
other fields have a further axis of length 1.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.blocks import map_blocks
from fastml._core.design import PlainColumns, TooLargeError
from fastml._core.generative import padded
from fastml._core.moments import Codes, Moments, unchecked_moments
from fastml._core.table import Table
from fastml._core.values import Array, Floats
from fastml._kernels.likelihoods import add_independent_normals

# Even unsmoothed, a variance is at least this share of its column's: the square of its rounding.
_LEAST_SHARE = np.finfo(np.float64).eps ** 2


class Normals(NamedTuple):
    """The means less `centre`, the variances, and how much of each is smoothing.

    A column that never varies has no variance, and no say.
    """

    centre: Floats
    means: Floats
    variances: Floats
    added: Floats

    def terms(self) -> Floats:
        """Return the parameters as the kernel reads them."""
        terms = padded(np.broadcast_to(self.means[:, None], (len(self.means), 3, self.centre.size)))
        _, scales, logs = terms[..., : self.centre.size].swapaxes(0, 1)
        varies = self.variances > 0
        # In place, since a wide sparse table is small beside its classes' parameters.
        np.multiply(np.where(varies, self.variances, 1), 2, out=scales)
        np.multiply(np.log(np.pi * scales), varies / 2, out=logs)
        np.divide(varies, np.sqrt(scales), out=scales)
        return terms


def measure_normals(
    table: Table,
    columns: Array,
    codes: Codes,
    n_classes: int,
    weights: Floats | None,
    n_jobs: int | None,
) -> Moments:
    """Measure all of the columns together, then again alone each one that has gaps."""

    def measure(columns: Array, weights: Floats | None) -> Moments:
        design = PlainColumns(table, columns, n_jobs)
        return unchecked_moments(design, codes, n_classes, weights, "diagonal")

    found = measure(columns, weights)
    fields = np.array(np.broadcast_arrays(found.weight[:, None], *found[1:4]))
    for place in np.flatnonzero(~np.isfinite(found.products).all(axis=0)):
        present = ~np.isnan(table.column(columns[place]))
        alone = measure(columns[[place]], present * (1.0 if weights is None else weights))
        fields[:, :, place] = alone.weight, *(field[:, 0] for field in alone[1:4])
    origin, offset, squares = fields[1:, ..., None]
    found = Moments(fields[0], origin, offset, squares, "diagonal")
    if not (np.isfinite(found.products).all() and found.is_safe):
        _refuse(table)
    return found


def solve_normals(moments: Moments, smoothing: float) -> Normals:
    """A class that has no values in a column takes those of all classes together."""
    weight = moments.weight
    origin, offset, squares = (field[..., 0] for field in moments[1:4])
    present = weight > 0
    centre = origin[weight.argmax(axis=0), np.arange(weight.shape[1])]
    means = np.where(present, (origin - centre) + offset, 0)
    shares = weight / np.where(present.any(axis=0), weight.sum(axis=0), 1)
    variances = squares / np.where(present, weight, 1)
    middle = (shares * means).sum(axis=0)
    overall = (shares * (variances + (means - middle) ** 2)).sum(axis=0)
    added = max(smoothing, _LEAST_SHARE) * overall
    variances = np.where(present, variances, overall) + added
    return Normals(centre, np.where(present, means, middle), variances, added)


def add_normal_scores(design: PlainColumns, centre: Floats, terms: Floats, out: Floats) -> None:
    """Add each class's log-density of each row's numbers."""

    def score(rows: slice) -> bool:
        return add_independent_normals(design.layout, rows.start, rows.stop, centre, terms, out)

    work = out.size * design.n_columns
    if not all(map_blocks(score, design.n_rows, work, "Predicting", design.n_jobs)):
        _refuse(design.table)


def _refuse(table: Table) -> None:
    table.require_finite()
    raise TooLargeError
