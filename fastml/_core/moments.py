"""Weighted means and centred cross-products of a design: all that least squares needs of rows."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from math import prod
from operator import iadd
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.blas import gram
from fastml._core.blocks import BLOCK_CELLS, divide_rows, map_blocks
from fastml._core.design import CELLS_A_RESULT, Design
from fastml._core.layout import Layout, split
from fastml._core.memory import require_memory
from fastml._core.targets import group_rows
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._kernels.linear import write_rows
from fastml._kernels.moments import add_stored, add_stored_squares, centre_stored, measure_packed

Form = Literal["full", "pooled", "diagonal"]
Codes = NDArray[np.int32]

# Past 2 to this power, the gaps between means may overflow when they are squared.
SAFE_EXPONENT = 480

# By how much the squares about 0 may exceed those about the mean: four digits of the sixteen, or
# one where only the squares are wanted.
_MOST_CANCELLED, _MOST_CANCELLED_SQUARES = 1e4, 10
# With more than this share of a sparse row filled, its products are quicker written out in full.
_CROWDED = 0.25
_LABEL = "Measuring columns"
_SECONDS_A_CELL = 6e-10
_SECONDS_A_PRODUCT = 5e-11
_SECONDS_AN_ENTRY = 1.5e-9
# Beyond this many columns the sums outgrow the cache, and BLAS is quicker than our tile.
_WIDE = 400
# Longer blocks for BLAS add to the sums less often; shorter ones take less memory.
_WIDE_ROWS = 2048
# Each run of rows has sums of its own, which are small beside this many rows a column.
_WIDE_RUNS, _ROWS_A_COLUMN = 2, 12
# More chunks of rows share out more evenly; fewer cost less to merge.
_CHUNKS = 8
_LEAST_CHUNK_SECONDS, _MOST_CHUNK_SECONDS = 2e-4, 4e-3


class Moments(NamedTuple):
    """The total weight, the mean, and the weighted sums of products about the mean.

    The mean is kept as `origin + offset`, so that a large shift costs no digits. Moments by class
    have a leading axis for it, except for pooled products. Without weight, all are zero.
    """

    weight: Floats
    origin: Floats
    offset: Floats
    products: Floats
    form: Form

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @property
    def squares(self) -> Floats:
        """The diagonal of the products."""
        return self.products if self.form == "diagonal" else self.products.diagonal(0, -2, -1)

    @property
    def is_safe(self) -> bool:
        """Whether the means are small enough to compare with each other."""
        return bool(np.abs(self.origin).max(initial=0) < 2.0**SAFE_EXPONENT)

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together."""
        return _merged([self, other])


def moments(design: Design, weights: Floats | None = None, diagonal: bool = False) -> Moments:
    """Measure all rows of positive weight. Products are p x p or, if `diagonal`, p squares."""
    found = class_moments(design, None, 1, weights, "diagonal" if diagonal else "full")
    weight, origin, offset, products, form = found
    return Moments(weight.reshape(()), origin[0], offset[0], products[0], form)


def class_moments(
    design: Design,
    codes: Codes | None,
    n_classes: int,
    weights: Floats | None = None,
    form: Form = "full",
) -> Moments:
    """Measure each class. Products are K x p x p, their sum if pooled, or K x p if diagonal."""
    found = unchecked_moments(design, codes, n_classes, weights, form)
    design.require_finite(found.squares if n_classes == 1 or found.is_safe else np.nan)
    return found


def unchecked_moments(
    design: Design, codes: Codes | None, n_classes: int, weights: Floats | None, form: Form
) -> Moments:
    """Do as `class_moments`, but leave a column that is not finite to show in its squares."""
    p = design.n_columns
    require_memory(16 * _size(p, n_classes, form), f"The moments of {p:,} columns")
    rows = _Rows(design, codes, n_classes, weights, form)
    with np.errstate(invalid="ignore", over="ignore"):
        if _is_quicker_by_entries(design, form):
            return rows.measure_sparse()
        if p > _WIDE and form != "diagonal":
            return rows.measure_wide()
        return rows.measure(design.layout)


def class_members(
    n_rows: int, codes: Codes | None, n_classes: int, weights: Floats | None
) -> list[Array]:
    """Return each class's rows of positive weight."""
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    if codes is None:
        return [rows]
    return [rows[members] for members in group_rows(codes[rows], n_classes)]


def centred_rows(
    design: Design, rows: Array, codes: Codes | None, weights: Floats | None, means: Moments
) -> Floats:
    """Return rows, grouped by class, less their class's mean and times the root of their weight."""
    out = np.empty((len(rows), design.n_columns))
    classes = np.zeros(len(rows), np.int32) if codes is None else codes[rows]
    starts = np.flatnonzero(np.diff(classes, prepend=-1, append=-1))
    for start, stop in pairwise(starts.tolist()):
        run, k = rows[start:stop], classes[start]
        roots = None if weights is None else np.sqrt(weights[run])
        write_rows(design.layout, run, means.origin[k] + means.offset[k], roots, out[start:stop])
    return out


class _Rows(NamedTuple):
    design: Design
    codes: Codes | None
    n_classes: int
    weights: Floats | None
    form: Form

    def measure(self, layout: Layout) -> Moments:
        """Measure columns by packing their rows."""
        n_rows, p, form = self.design.n_rows, layout.n_columns, self.form
        row_cost = (p + 4) * (_SECONDS_A_CELL + (form != "diagonal") * p / 2 * _SECONDS_A_PRODUCT)
        seconds = min(max(n_rows * row_cost / _CHUNKS, _LEAST_CHUNK_SECONDS), _MOST_CHUNK_SECONDS)
        least = CELLS_A_RESULT * _size(p, self.n_classes, form) // max(p, 1)
        chunks = divide_rows(n_rows, max(seconds / row_cost, least))
        options = self.weights, self.codes, self.n_classes, form == "pooled", form == "diagonal"
        with Job(self.design.n_jobs, cost=n_rows * row_cost, label=_LABEL, total=n_rows) as job:

            def measure_chunk(chunk: tuple[int, int]) -> Moments:
                start, stop = chunk
                weight, origin, offset, products = measure_packed(
                    layout, start, stop, *options, job.stop
                )
                job.advance(stop - start)
                return Moments(weight, origin, offset, _in_form(products, form), form)

            return _merged(job.map(measure_chunk, chunks))

    def measure_wide(self) -> Moments:
        """Find the means, then hand blocks of centred rows to BLAS."""
        design, pooled = self.design, self.form == "pooled"
        means = self._replace(form="diagonal").measure(design.layout)
        products = np.zeros((1 if pooled else self.n_classes, design.n_columns, design.n_columns))
        members = class_members(design.n_rows, self.codes, self.n_classes, self.weights)

        def add_up(rows: Array) -> Floats:
            total = np.zeros(products.shape[1:])
            for start in range(0, len(rows), _WIDE_ROWS):
                job.raise_if_stopped()
                block = rows[start : start + _WIDE_ROWS]
                block = centred_rows(design, block, self.codes, self.weights, means)
                total += gram(block, design.n_jobs)
            return total

        cost = design.n_rows * design.n_columns**2 / 2 * _SECONDS_A_PRODUCT
        with Job(design.n_jobs, cost=cost, label=_LABEL) as job:
            for k, rows in enumerate([np.concatenate(members)] if pooled else members):
                # Long runs of rows go to a thread each. `gram` shares out a lone one itself.
                n_runs = _WIDE_RUNS if len(rows) > _ROWS_A_COLUMN * design.n_columns else 1
                products[k] = sum(job.map_alike(add_up, np.array_split(rows, n_runs)))
        return means._replace(products=_in_form(products, self.form), form=self.form)

    def measure_sparse(self) -> Moments:
        """Sum sparse columns about 0; again, packed and centred, where that has lost digits."""
        table, diagonal = self.design.table, self.form == "diagonal"
        if not table.is_sparse:
            return self._measure_split(None)
        # Squares are as quickly found again as the filled columns are counted.
        filled = np.zeros(table.n_columns, bool) if diagonal else _filled_columns(table.data)
        found = self._measure_split(np.flatnonzero(filled))
        raw = found.origin**2
        raw *= found.weight[:, None] / (_MOST_CANCELLED_SQUARES if diagonal else _MOST_CANCELLED)
        lost = np.atleast_2d((raw.sum(axis=0) if self.form == "pooled" else raw) > found.squares)
        packed = filled | lost[:, : table.n_columns].any(axis=0)
        return self._measure_split(np.flatnonzero(packed)) if (packed > filled).any() else found

    def _measure_split(self, filled: Array | None) -> Moments:
        """Pack the dense columns and the `filled` ones, and sum the others entry by entry."""
        packed, places, stored = split(self.design.layout, filled)
        dense = self.measure(packed)
        totals = np.where(dense.weight > 0, dense.weight, 1)[:, None]
        if self.form == "diagonal":
            sums, squares = self._stored_squares(stored)
            origin = sums / totals
            products = np.maximum(squares - sums * origin, 0)
            products[:, places] = dense.products
        else:
            sums, products, crossed = self._stored_products(stored, packed, dense)
            origin = sums / totals
            for k, matrix in enumerate(products):
                classes = slice(None) if self.form == "pooled" else slice(k, k + 1)
                centre_stored(matrix, sums[classes], origin[classes])
            crossed[:, places] = dense.products
            products[:, :, places], products[:, places] = crossed, crossed.transpose(0, 2, 1)
            products = _in_form(products, self.form)
        offset = np.zeros(origin.shape)
        origin[:, places], offset[:, places] = dense.origin, dense.offset
        return Moments(dense.weight, origin, offset, products, self.form)

    def _stored_squares(self, stored: Layout) -> Floats:
        """Return the sums, and the squares about 0."""
        design, shape = self.design, (self.n_classes, self.design.n_columns, 2)

        def add_up(rows: slice) -> Floats:
            sums = np.zeros(shape)
            add_stored_squares(stored, rows.start, rows.stop, self.weights, self.codes, sums)
            return sums

        cost, least = design.table.reading_cost, max(BLOCK_CELLS, CELLS_A_RESULT * prod(shape))
        parts = map_blocks(add_up, design.n_rows, cost, _LABEL, design.n_jobs, least)
        return np.moveaxis(reduce(iadd, parts), -1, 0)

    def _stored_products(
        self, stored: Layout, packed: Layout, dense: Moments
    ) -> tuple[Floats, Floats, Floats]:
        """Return the sums, the products about 0, and those with the centred packed columns."""
        design, p = self.design, self.design.n_columns
        n_sets = 1 if self.form == "pooled" else self.n_classes
        sums, products = np.zeros((self.n_classes, p)), np.zeros((n_sets, p, p))
        crossed, means = np.zeros((n_sets, p, packed.n_columns)), np.array(dense[1:3])
        state = self.weights, self.codes, means, sums, products, crossed
        cost = design.table.n_cells**2 / design.n_rows / 2 * _SECONDS_AN_ENTRY
        chunks = divide_rows(design.n_rows, design.n_rows * _MOST_CHUNK_SECONDS / (cost or 1))
        with Job(design.n_jobs, cost=cost, label=_LABEL) as job:

            def add_band(band: tuple[int, int]) -> None:
                low, high = band
                for start, stop in chunks:
                    add_stored(stored, packed, start, stop, low, high, *state)
                    job.raise_if_stopped()

            # Each sum belongs to one thread, so the bands do not affect it.
            edges = (p * np.sqrt(np.linspace(0, 1, job.n_threads + 1))).astype(int).tolist()
            job.map(add_band, pairwise(edges))
        return sums, products, crossed


def _is_quicker_by_entries(design: Design, form: Form) -> bool:
    table = design.table
    if form == "diagonal":
        return design.is_sparse or table.is_hollow
    is_crowded = table.is_sparse and table.n_cells > _CROWDED * table.n_rows * table.n_columns
    return design.is_sparse and not is_crowded


def _filled_columns(matrix: Any) -> Array:
    """Mark the columns of a CSR matrix whose means may be large beside their spread."""
    counts = np.zeros(matrix.shape[1], np.intp)
    np.add.at(counts, matrix.indices, 1)  # bincount would copy the indices
    return np.asarray(counts > matrix.shape[0] / 2)


def _size(p: int, n_classes: int, form: Form) -> int:
    """Return how many numbers the moments hold."""
    return p * (2 * n_classes + {"full": n_classes * p, "pooled": p, "diagonal": n_classes}[form])


def _in_form(products: Floats, form: Form) -> Floats:
    """Drop the axis of length 1 from a kernel's products."""
    return products[0] if form == "pooled" else products[:, 0] if form == "diagonal" else products


def _merged(parts: Sequence[Moments]) -> Moments:
    form = parts[0].form
    if len(parts) == 1:
        return parts[0]
    weights, origins, offsets = (np.array([part[i] for part in parts]) for i in range(3))
    weight = weights.sum(axis=0)
    weights = weights[..., None]
    origin = np.take_along_axis(origins, weights.argmax(axis=0, keepdims=True), axis=0)[0]
    gaps = np.where(weights > 0, (origins - origin) + offsets, 0)
    offset = (weights * gaps).sum(axis=0) / np.where(weight > 0, weight, 1)[..., None]
    gaps = (gaps - offset) * np.sqrt(weights)
    formula = {"full": "c...i,c...j->...ij", "pooled": "cki,ckj->ij", "diagonal": "c...,c...->..."}
    products = np.einsum(formula[form], gaps, gaps)
    for part in parts:
        products += part.products
    return Moments(np.asarray(weight), origin, offset, products, form)
