"""The encoded table: the one form in which models see their input."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.blocks import CELLS_AN_ENTRY, map_blocks
from fastml._core.codes import integer_codes, weigh
from fastml._core.indicators import Indicators
from fastml._core.sources import Source
from fastml._core.values import TIME_KINDS, Array, Coded, Plain, Values

if TYPE_CHECKING:
    from fastml._core.schema import Schema

# Up to this many cells, a sum in Python is quicker than a NumPy test.
_FEW_CELLS = 32


class Table:
    """Rows of numbers, with the schema that says what they mean.

    `data` is a 2-D array, a list of 1-D arrays (one a column) or a canonical CSR matrix of floats.
    Arrays are aligned, of a kernel dtype and any strides, and may be the caller's own memory: never
    write to them or keep them in a model. Missing is NaN, a category is its level's position, and
    dates and durations count days.

    An unseen category is NaN too. `unseen` keeps those values, by column, for the models that tell
    them from gaps.
    """

    __slots__ = ("data", "n_columns", "n_rows", "schema", "unseen")

    def __init__(
        self, schema: "Schema", data: Any, n_rows: int, unseen: dict[int, Coded] | None = None
    ) -> None:
        self.schema, self.data, self.unseen = schema, data, unseen or {}
        self.n_rows, self.n_columns = n_rows, schema.n_columns

    def __getstate__(self) -> tuple[Any, ...]:
        # A stored schema forgets its doubts, which the model that gets this table must still raise.
        doubtful = {j: column for j, column in self.schema.special.items() if column.doubt}
        return self.schema, doubtful, self.data, self.n_rows, self.unseen

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        schema, doubtful, *rest = state
        Table.__init__(self, schema.with_columns(doubtful), *rest)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.data, np.ndarray | list)

    @property
    def is_hollow(self) -> bool:
        """Whether the table is sparse, and leaves out most of its cells."""
        return self.is_sparse and 2 * self.n_cells < self.n_rows * self.n_columns

    @property
    def n_cells(self) -> int:
        """The number of values that the table stores."""
        return int(self.data.nnz) if self.is_sparse else self.n_rows * self.n_columns

    @property
    def reading_cost(self) -> int:
        """The cost of one pass over the table, in dense cells."""
        return (self.n_cells + self.n_rows) * (CELLS_AN_ENTRY if self.is_sparse else 1)

    def column(self, index: int) -> Array:
        """Return one column as a dense array."""
        data = self.data
        if isinstance(data, list):
            return np.asarray(data[index])
        return np.asarray(data[:, [index]].toarray()[:, 0] if self.is_sparse else data[:, index])

    def require_finite(self, allow_missing: bool = True) -> None:
        """Refuse infinity and, unless allowed, missing numbers. Categories may always have gaps."""
        data = self.data
        stored = data.data if self.is_sparse else data
        if not isinstance(data, list) and not _any_refused(stored, allow_missing):
            return
        suspects: Any = range(self.n_columns)
        if self.is_sparse:
            suspects = data.indices[_refused(stored, allow_missing)][:1].tolist()
        for index in suspects:
            values = self.column(index)
            if not _any_refused(values, allow_missing):
                continue
            column = self.schema.columns[index]
            if column.is_categorical:
                continue
            row = _refused(values, allow_missing).argmax()
            if np.isinf(values[row]):
                raise ValueError(
                    f"Column {column.name!r} holds infinity, first in row {row}. Replace it with a "
                    "finite number, or with NaN if it is missing."
                )
            raise ValueError(
                f"Column {column.name!r} has missing values (NaN), first in row {row}, and this "
                "model cannot use them. Fill them in, or drop those rows."
            )

    def take(self, rows: Any) -> "Table":
        """Return some rows (positions, a mask or a slice), with only the levels that they hold."""
        return self.subset(rows).with_levels_of(None)

    def subset(self, rows: Any) -> "Table":
        """Return some rows under the same schema. A fold must not use this: it keeps all levels."""
        if isinstance(self.data, list):
            data = [values[rows] for values in self.data]
            n_rows = len(data[0])
        else:
            data = self.data[rows]
            n_rows = data.shape[0]
        unseen = {j: Coded(coded.values, coded.codes[rows]) for j, coded in self.unseen.items()}
        return Table(self.schema, data, n_rows, unseen)

    def with_levels_of(self, mask: Array | None) -> "Table":
        """Keep the levels of the rows in `mask`, or of all. Other rows' categories become gaps."""
        categorical = {j: c for j, c in self.schema.special.items() if c.is_categorical}
        if not categorical:
            return self
        data = list(self.data.T if isinstance(self.data, np.ndarray) else self.data)
        for index, column in categorical.items():
            codes = data[index] if mask is None else np.where(mask, data[index], np.nan)
            categorical[index], data[index] = column.narrow(codes)
        return Table(self.schema.with_columns(categorical), data, self.n_rows, self.unseen)

    def level_weights(self, index: int, weights: Array | None = None) -> Array:
        """Return the weight of each level of a categorical column, then that of its gaps."""
        return weigh(self.column(index), len(self.schema.special[index].levels), weights)

    def indicators(self, weights: Array | None = None, *, drop_first: bool = False) -> Indicators:
        """Learn from these rows how to turn categories into indicator columns."""
        categorical = [j for j, column in self.schema.special.items() if column.is_categorical]
        totals = {index: self.level_weights(index, weights) for index in categorical}
        return Indicators(self.schema, totals, drop_first)


class TableSource(Source):
    """A table's values, decoded so that another schema can read them."""

    def __init__(self, table: Table) -> None:
        self.n_rows, self.n_columns = table.n_rows, table.n_columns
        self.labels = table.schema.labels
        self._table = table

    def column(self, index: int) -> Values:
        column, values = self._table.schema.columns[index], self._table.column(index)
        if column.kind in TIME_KINDS:
            return Plain(values, None, column.kind)
        if not column.is_categorical:
            return Plain(values)
        levels, codes = column.levels, integer_codes(values)
        if (unseen := self._table.unseen.get(index)) is not None:
            codes = np.where(unseen.codes < 0, codes, unseen.codes.astype(np.intp) + len(levels))
            levels = np.concatenate([levels, unseen.values])
        return Coded(levels, codes, True, column.ordered)

    def matrix(self) -> Any:
        table = self._table
        return table.data if table.schema.is_numeric and not isinstance(table.data, list) else None


def _refused(values: Array, allow_missing: bool) -> Array:
    return np.asarray(np.isinf(values) if allow_missing else ~np.isfinite(values))


def _any_refused(values: Array, allow_missing: bool) -> bool:
    if values.dtype.kind != "f":
        return False
    if values.size <= _FEW_CELLS and math.isfinite(sum(values.ravel().tolist())):
        return False
    lines = values.T if values.flags.f_contiguous else values
    if lines.flags.c_contiguous:
        lines = lines.reshape(-1)

    def check(part: slice) -> bool:
        return bool(np.count_nonzero(_refused(lines[part], allow_missing)))

    return any(map_blocks(check, len(lines), lines.size, "Checking numbers"))
