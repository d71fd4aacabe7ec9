"""The solver's only view of the rows: sums that add over any division of them."""

import math
from collections.abc import Callable
from copy import copy
from enum import IntEnum
from functools import reduce
from operator import iadd
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastml._core.blocks import divide_rows
from fastml._core.design import CELLS_A_RESULT, Design
from fastml._core.layout import split
from fastml._core.moments import Moments
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.margins import sweep

Curvature = Literal["none", "diagonal", "full"]
_Sum = TypeVar("_Sum")

# A sparse column is centred only if its mean is this many deviations from 0, which costs digits.
_FAR = 16
_SECONDS_A_CELL, _SECONDS_A_PRODUCT = 6e-10, 5e-11
_SECONDS_AN_ENTRY, _SECONDS_A_MARGIN = 1.5e-9, 4e-9
# More chunks of rows share out more evenly; fewer cost less to start and to add up.
_CHUNKS, _LEAST_CHUNK_SECONDS, _MOST_CHUNK_SECONDS = 4, 1e-4, 8e-3
# About how many pairs of classes take up a row, in a Hessian that is thinned.
_PAIRS_A_ROW = 10


class Kind(IntEnum):
    """The losses, numbered as in `_kernels/losses.pxd`. Past two classes, logistic is softmax."""

    LOGISTIC = 0
    SQUARED_HINGE = 1
    HINGE = 2


class Loss(NamedTuple):
    """A loss, with the state of the hinge's smoothing. Each pass writes `duals`."""

    kind: Kind
    width: float = 1.0
    anchors: Floats | None = None
    duals: Floats | None = None


class Sums(NamedTuple):
    """The weighted loss and its derivatives, in the form that `_kernels/margins.pyx` states."""

    loss: float
    slack: float
    drift: float
    gradient: Floats
    curvature: Floats | None

    def merge(self, other: "Sums") -> "Sums":
        """Return the sums of both sets of rows together."""
        pairs: Any = zip(self, other, strict=True)
        return Sums._make(None if ours is None else ours + theirs for ours, theirs in pairs)


class Columns:
    """A design as passes read it: with a column of ones, and about a centre.

    `centred` says which columns the model may shift without changing its meaning. `squares` is each
    column's weighted sum of squares about `centre`, and `variances` is about its mean.
    """

    def __init__(
        self,
        design: Design,
        weights: Floats | None,
        found: Moments,
        centred: bool | NDArray[np.bool_],
    ) -> None:
        squares = found.products if found.form == "diagonal" else found.products.diagonal()
        self.design, self.weights, self.weight = design, weights, float(found.weight)
        self.mean, self.variances = found.mean, squares / self.weight
        self.centre = np.where(centred, self.mean, 0)
        packed, places, stored = design.layout, np.arange(design.n_columns), None
        self.n_entries = 0.0
        if design.is_sparse:
            far = np.flatnonzero(self.centre**2 > _FAR**2 * self.variances)
            packed, places, stored = split(packed, far if design.table.is_sparse else None)
            self.n_entries = max(design.table.n_cells / design.n_rows - len(places), 0)
            self.centre[np.delete(np.arange(design.n_columns), places)] = 0
        squares = squares + self.weight * (self.mean - self.centre) ** 2
        self.squares = np.append(squares, self.weight)
        # By these, the squares of a row's values add up to 1 on average.
        self.rarities = (
            self.weight / len(self.squares) / np.where(self.squares, self.squares, np.inf)
        )
        self.n_packed = len(places) + 1
        shifts = np.append(self.centre[places], -1)
        self.layout = packed, np.append(places, design.n_columns), shifts, stored


class Passes:
    """Sums over labelled rows, with the same bits at any thread count.

    If the rows are only a part of the table, `class_weights` are those of the whole.
    """

    # Whether the rows are in this process, where the solver may restate them.
    has_rows = True

    def __init__(
        self,
        columns: Columns,
        codes: NDArray[np.int32],
        n_classes: int,
        loss: Loss,
        class_weights: Floats | None = None,
    ) -> None:
        self.columns, self.codes, self.loss = columns, codes, loss
        self.n_rows, self._step = columns.design.n_rows, 1
        self.n_margins = k = 1 if n_classes == 2 else n_classes
        self._n_pairs = n_classes * (n_classes - 1) // 2
        if class_weights is None:
            class_weights = np.bincount(codes, columns.weights, n_classes).astype(np.float64)
        self.class_weights = class_weights
        # A rare class has few rows to stand for it, so it is thinned less.
        shares = np.minimum(self.class_weights * n_classes, columns.weight) / self.n_rows
        self._grains = shares * (self._n_pairs > _PAIRS_A_ROW)
        dense, entries = columns.n_packed + 3, columns.n_entries
        # The seconds that a row takes in any pass, and those that the full Hessian adds.
        self.row_seconds = (
            dense * (_SECONDS_A_CELL + 2 * k * _SECONDS_A_PRODUCT)
            + entries * _SECONDS_AN_ENTRY * (1 + k / 3)
            + k * _SECONDS_A_MARGIN
        )
        self.hessian_seconds = min(self._n_pairs, _PAIRS_A_ROW) * (
            dense * dense / 2 * _SECONDS_A_PRODUCT
            + entries * (entries / 2 + columns.n_packed) * _SECONDS_AN_ENTRY
        )

    def sample(self, step: int) -> "Passes":
        """Return passes over every `step`-th row, whose sums stand for all of the rows."""
        twin = copy(self)
        twin._step, twin.n_rows = self._step * step, self.n_rows // step
        return twin

    def gather(
        self, measure: Callable[["Passes"], _Sum], merge: Callable[[_Sum, _Sum], _Sum]
    ) -> _Sum:
        """Measure each part of the rows where it is, and merge the results. Here there is one."""
        return measure(self)

    def sweep(self, theta: Floats, curvature: Curvature, grain: float = 0.0) -> Sums:
        """Sum at `theta`. A positive `grain`, in rows, thins a softmax's Hessian."""
        design, step, full = self.columns.design, self._step, curvature == "full"
        shape = (self._n_pairs, len(theta), len(theta)) if full else theta.shape
        cost = self.n_rows * (self.row_seconds + full * self.hessian_seconds)
        least = max(_LEAST_CHUNK_SECONDS, math.prod(shape) * CELLS_A_RESULT * _SECONDS_A_CELL / 4)
        seconds = max(least, min(cost / _CHUNKS, _MOST_CHUNK_SECONDS))
        chunks = divide_rows(design.n_rows, design.n_rows * seconds / cost)
        thinning = grain * self._grains, self.columns.rarities
        source = self.columns.layout, (self.codes, self.columns.weights), self.loss, theta

        with Job(design.n_jobs, cost=cost, label="Fitting") as job:

            def sum_chunk(chunk: tuple[int, int]) -> Sums:
                start, stop = chunk
                gradient = np.zeros(theta.shape)
                bends = None if curvature == "none" else np.zeros(shape)
                totals = sweep(
                    *source,
                    start,
                    stop,
                    step,
                    gradient,
                    None if full else bends,
                    bends if full else None,
                    thinning,
                    job.stop,
                )
                return Sums(*totals, gradient, bends)

            parts = job.map(sum_chunk, chunks)
        if len(chunks) == step == 1:
            return parts[0]
        return Sums(*(_total(terms, step) for terms in zip(*parts, strict=True)))


def _total(terms: tuple[Any, ...], factor: int) -> Any:
    if terms[0] is None:
        return None
    total = reduce(iadd, terms)
    return total if factor == 1 else total * factor
