"""Indicator columns, for the models that need every input to be a number."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.codes import integer_codes
from fastml._core.memory import require_memory
from fastml._core.values import Array, object_array

if TYPE_CHECKING:
    from fastml._core.schema import Schema
    from fastml._core.table import Table


class Indicators:
    """Turns each categorical column, where it stands, into one 0/1 column a level.

    A gap is a level of its own, the last, if the training rows had one. Anything that had no weight
    in training is unknown, and becomes the weighted average of the training rows.

    `totals` has, by column, the weight of each level and then that of the gaps; `shares` has the
    same as shares. `sources[k]` is the table's column behind output column k.
    """

    def __init__(self, schema: "Schema", totals: dict[int, Array], drop_first: bool) -> None:
        self.schema, self.drop_first = schema, drop_first
        self.shares: dict[int, Array] = {j: part / part.sum() for j, part in totals.items()}
        self.sources = self._find_sources()

    @property
    def names(self) -> Array:
        """The name of each output column: `colour_red` for a level, `colour_nan` for its gaps."""
        return object_array(self.names_from([column.name for column in self.schema.columns]))

    def names_from(self, column_names: list[str]) -> list[str]:
        """Return `names`, as they would be if the table's columns had these."""
        names = []
        for index, name in enumerate(column_names):
            if index in self.shares:
                levels = [*self.schema.special[index].levels, "nan"]
                prefix = name and f"{name}_"
                names += [f"{prefix}{levels[slot]}" for slot in self.shown(index)]
            else:
                names.append(name)
        return names

    def matrix(self, table: "Table") -> Any:
        """Return a table of the training schema as one matrix: its own, if it needs no change."""
        if not self.shares and not isinstance(table.data, list):
            return table.data
        shape = table.n_rows, len(self.sources)
        require_memory(8 * shape[0] * shape[1], f"A table of {shape[1]:,} columns with indicators")
        matrix = np.zeros(shape, order="F")
        starts = np.searchsorted(self.sources, np.arange(table.n_columns + 1))
        for index in range(table.n_columns):
            block = matrix[:, starts[index] : starts[index + 1]]
            if index in self.shares:
                self._fill(block, table, index)
            else:
                block[:, 0] = table.column(index)
        return matrix

    def shown(self, index: int) -> Array:
        """Return the levels of a categorical column that get an output column."""
        return np.flatnonzero(self.shares[index])[int(self.drop_first) :]

    def is_intact(self) -> bool:
        """Say whether loaded state is consistent with the schema."""
        shapes = {index: (shares.shape, shares.dtype) for index, shares in self.shares.items()}
        expected = {
            index: ((len(column.levels) + 1,), np.dtype(np.float64))
            for index, column in self.schema.special.items()
            if column.is_categorical
        }
        return shapes == expected and np.array_equal(self.sources, self._find_sources())

    def _find_sources(self) -> Array:
        widths = np.ones(self.schema.n_columns, np.intp)
        for index in self.shares:
            widths[index] = len(self.shown(index))
        return np.repeat(np.arange(len(widths)), widths)

    def _fill(self, block: Array, table: "Table", index: int) -> None:
        shares, shown = self.shares[index], self.shown(index)
        slots = integer_codes(table.column(index))  # -1 finds the gaps' share, which is last
        place_of = np.full(len(shares), -1)
        place_of[shown] = np.arange(len(shown))
        places = place_of[slots]
        rows = np.flatnonzero(places >= 0)
        block[rows, places[rows]] = 1
        unknown = shares[slots] == 0
        if index in table.unseen:
            unknown |= table.unseen[index].codes >= 0
        block[unknown] = shares[shown]
