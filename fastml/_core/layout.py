"""Where each column of a design matrix comes from, in the form that kernels read."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.indicators import Indicators
from fastml._core.table import Table
from fastml._core.values import Array

_NO_COLUMN, _UNKNOWN = -1, -2


class Factor(NamedTuple):
    """A categorical column, whose indicators start at column `first` and average `shares`.

    `places` gives the column of a gap, then that of each code.
    """

    codes: Array
    places: Array
    shares: Array
    first: int


class Layout(NamedTuple):
    """An array or CSR matrix first, then single columns of numbers and factors at their places.

    `matrix_places` moves each column of a CSR matrix, or leaves it out with -1. With a `threshold`
    of 0 or more, each finite number is read as 1 if it is larger, and otherwise as 0.
    """

    n_columns: int
    matrix: Any = None
    matrix_places: Array | None = None
    numbers: tuple[tuple[Array, int], ...] = ()
    factors: tuple[Factor, ...] = ()
    threshold: float | None = None

    def plain_columns(self) -> Any:
        """Return the matrix as a table of numbers, if it lies column by column. Else None."""
        if self.factors or self.threshold is not None:
            return None
        if self.matrix is None:
            return [values for values, _ in self.numbers] or None
        by_columns = isinstance(self.matrix, np.ndarray) and np.isfortran(self.matrix)
        return self.matrix if by_columns and not self.numbers else None


class Split(NamedTuple):
    """A layout's dense columns, closed up, with their places in the whole; and the others."""

    packed: Layout
    places: Array
    stored: Layout


def lay_out(table: Table, indicators: Indicators, extras: Array | None) -> Layout:
    """Describe a table with its categories as indicators, and then the columns of `extras`."""
    width, data = len(indicators.sources), table.data
    appended: tuple[tuple[Array, int], ...] = ()
    if extras is not None:
        columns = np.asarray(extras, np.float64).reshape(table.n_rows, -1).T
        appended = tuple((values, width + j) for j, values in enumerate(columns))
    if not indicators.shares and not isinstance(data, list):
        return Layout(width + len(appended), data, None, appended)
    starts = np.searchsorted(indicators.sources, np.arange(table.n_columns)).tolist()
    numbers = [(table.column(j), at) for j, at in enumerate(starts) if j not in indicators.shares]
    factors = tuple(_factor(table, indicators, j, starts[j]) for j in sorted(indicators.shares))
    return Layout(width + len(appended), None, None, (*numbers, *appended), factors)


def split(layout: Layout, filled: Array | None = None) -> Split:
    """Part a layout that has factors or a CSR matrix. The `filled` columns count as dense."""
    places = [] if filled is None else filled.tolist()
    numbers = tuple((values, len(places) + j) for j, (values, _) in enumerate(layout.numbers))
    packed = Layout(len(places) + len(numbers), numbers=numbers, threshold=layout.threshold)
    stored = layout._replace(numbers=())
    if places:
        moved = np.full(layout.matrix.shape[1], _NO_COLUMN, np.int32)
        moved[places] = np.arange(len(places))
        kept = np.where(moved < 0, np.arange(len(moved), dtype=np.int32), _NO_COLUMN)
        packed = packed._replace(matrix=layout.matrix, matrix_places=moved)
        stored = stored._replace(matrix_places=kept)
    return Split(packed, np.array(places + [at for _, at in layout.numbers], np.intp), stored)


def _factor(table: Table, indicators: Indicators, index: int, first: int) -> Factor:
    shares, shown, codes = indicators.shares[index], indicators.shown(index), table.column(index)
    slots = np.where(shares == 0, _UNKNOWN, _NO_COLUMN)
    slots[shown] = np.arange(first, first + len(shown))
    # Gaps come first, and unseen categories take a code past the last level's.
    places = np.concatenate([slots[-1:], slots[:-1], [_UNKNOWN]]).astype(np.int32)
    if index in table.unseen:
        codes = np.where(table.unseen[index].codes >= 0, len(shares) - 1, codes)
    return Factor(codes, places, shares[shown], first)
