"""A table and its indicator columns as one numeric matrix, which is never written out."""

from functools import cached_property

import numpy as np

from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.indicators import Indicators
from fastml._core.layout import Layout, Split, lay_out, split
from fastml._core.table import Table
from fastml._core.values import Array, Floats
from fastml._kernels import linear

# A row is quicker written out in full until its zeros outnumber its entries by this many.
_FEW_ZEROS = 16
# Multiplying a cell by this many coefficients takes about as long as reading it.
_OUTPUTS_A_READ = 8
# Each block of rows has a result of its own, which must stay small beside it.
CELLS_A_RESULT = 32


class TooLargeError(ValueError):
    """Finite input gave a result that float64 cannot hold."""

    def __str__(self) -> str:
        return (
            "X or y holds numbers so large that their products overflow float64. Scale them down."
        )


class Design:
    """The matrix X of a linear model: a table's columns by `indicators`, then those of `extras`.

    It borrows the table's memory, so never keep it in a model. Results have the same bits at any
    thread count. Missing or infinite numbers are found from a result, and then refused by name.
    """

    def __init__(
        self,
        table: Table,
        indicators: Indicators,
        n_jobs: int | None = None,
        extras: Array | None = None,
    ) -> None:
        self.table, self.indicators, self.n_jobs = table, indicators, n_jobs
        self.layout = lay_out(table, indicators, extras)
        self.n_rows, self.n_columns = table.n_rows, self.layout.n_columns

    @cached_property
    def is_sparse(self) -> bool:
        """Whether rows are mostly zeros, so that writing them out is wasteful."""
        layout = self.layout
        if layout.matrix is None:
            n_entries = len(layout.numbers) + len(layout.factors)
        else:
            n_entries = len(layout.numbers) + self.table.n_cells // self.n_rows
        return self.n_columns > 2 * n_entries + _FEW_ZEROS

    def product(
        self, coef: Floats, intercept: Floats | float = 0.0, centre: Floats | None = None
    ) -> Floats:
        """Return (X - centre) @ coef + intercept, for one column of coefficients or several."""
        matrix = coef if coef.ndim == 2 else coef[:, None]
        out = np.empty((self.n_rows, matrix.shape[1]))
        offsets = np.zeros(matrix.shape[1])
        offsets += intercept
        packed, packed_coef, stored = self.layout, matrix, None
        if parts := self._parts(centre):
            packed, places, stored = parts
            matrix, packed_coef = np.ascontiguousarray(matrix), matrix[places]
            if centre is not None:
                offsets -= np.einsum("j,jk", _without(centre, places), matrix)
                centre = centre[places]
        columns = packed.plain_columns() if matrix.shape[1] <= linear.FEW_OUTPUTS else None

        def multiply(rows: slice) -> bool:
            start, stop, terms = rows.start, rows.stop, (centre, packed_coef, offsets)
            if columns is None:
                finite = linear.multiply_packed(packed, start, stop, *terms, out)
            else:
                finite = linear.multiply_columns(columns, start, *terms, out[rows])
            if stored and stored.factors:
                linear.add_factor_product(stored, start, stop, matrix, out)
            elif stored:
                csr = stored.matrix
                arrays = csr.data, csr.indices, csr.indptr[start : stop + 1]
                finite &= linear.add_sparse_product(*arrays, stored.threshold, matrix, out[rows])
            return finite

        work = self._work(matrix.shape[1])
        if not all(map_blocks(multiply, self.n_rows, work, "Predicting", self.n_jobs)):
            self.require_finite(np.nan)
        return out if coef.ndim == 2 else out[:, 0]

    def transposed_product(self, values: Floats, centre: Floats | None = None) -> Floats:
        """Return (X - centre).T @ values, for one column of values or several."""
        matrix = np.ascontiguousarray(values, np.float64).reshape(self.n_rows, -1)
        k = matrix.shape[1]
        whole = self.layout, np.arange(self.n_columns), None
        packed, places, stored = self._parts(centre) or whole
        packed_centre = None if centre is None else centre[places]

        def multiply(rows: slice) -> Floats:
            out, part = np.zeros((self.n_columns, k)), np.empty((len(places), k))
            if len(places):
                linear.transpose_packed(packed, rows.start, rows.stop, packed_centre, matrix, part)
                out[places] = part
            if stored:
                linear.add_stored_transposed(stored, rows.start, rows.stop, matrix, out)
            return out

        least = max(BLOCK_CELLS, CELLS_A_RESULT * self.n_columns * k)
        total, *parts = map_blocks(
            multiply, self.n_rows, self._work(k), "Multiplying", self.n_jobs, least
        )
        with np.errstate(invalid="ignore", over="ignore"):
            for part in parts:
                total += part
        self.require_finite(total)
        if stored and centre is not None:
            total -= np.outer(_without(centre, places), matrix.sum(axis=0))
        return total if values.ndim == 2 else total[:, 0]

    def rows(
        self, rows: slice | Array, centre: Floats | None = None, scales: Floats | None = None
    ) -> Floats:
        """Return (X[rows] - centre) * scales[:, None] as a new array, on this thread, unchecked."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.n_rows))
        out = np.empty((len(rows), self.n_columns))
        linear.write_rows(self.layout, np.ascontiguousarray(rows, np.intp), centre, scales, out)
        return out

    def require_finite(self, result: Floats | float) -> None:
        """If something computed from X is not finite, raise an error that names the cause."""
        if np.isfinite(result).all():
            return
        self.table.require_finite(allow_missing=False)
        raise TooLargeError

    def _parts(self, centre: Floats | None) -> Split | None:
        """Only a centre is a reason to write a narrow sparse row out: it keeps the digits."""
        if self.layout.factors or self.is_sparse or (centre is None and self.table.is_hollow):
            return self._split
        return None

    @cached_property
    def _split(self) -> Split:
        return split(self.layout)

    def _work(self, n_outputs: int) -> int:
        """Return the cost of a product, in cells."""
        return self.table.reading_cost * (1 + n_outputs // _OUTPUTS_A_READ)


class PlainColumns(Design):
    """Some of a table's columns as they are, with categories as their codes."""

    def __init__(self, table: Table, positions: Array, n_jobs: int | None = None) -> None:
        self.table, self.n_jobs = table, n_jobs
        self.n_rows, self.n_columns = table.n_rows, len(positions)
        if self.n_columns == table.n_columns and not isinstance(table.data, list):
            self.layout = Layout(self.n_columns, table.data)
        else:
            numbers = tuple((table.column(j), at) for at, j in enumerate(positions.tolist()))
            self.layout = Layout(self.n_columns, numbers=numbers)


def _without(values: Floats, places: Array) -> Floats:
    values = values.copy()
    values[places] = 0
    return values
