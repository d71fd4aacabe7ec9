"""Which columns each member of an ensemble sees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.frames import open_source
from fastml._core.reshape import new_table, select_columns
from fastml._core.schema import MAX_COLUMNS, Schema
from fastml._core.slicing import selectable, take_columns
from fastml._core.table import Table
from fastml.tree._base import is_count


def count_columns(max_features: float, n_columns: int, replaces: bool) -> int:
    """Turn `max_features` into the number of columns that each member draws."""
    count = int(max_features) if is_count(max_features) else max(1, int(max_features * n_columns))
    if count > (limit := MAX_COLUMNS if replaces else n_columns):
        raise ValueError(
            f"max_features={max_features} is more than the {limit:,} columns there are."
        )
    return count


def draw_columns(n_columns: int, count: int, replaces: bool, seed: int) -> NDArray[np.intp]:
    """Return one member's columns, in order."""
    generator = np.random.default_rng([seed, n_columns])  # not the stream that seeds the member
    return np.sort(generator.choice(n_columns, count, replace=replaces))


class Subspaces:
    """Takes columns out of any table, by their positions in the schema of the training table."""

    def __init__(self, schema: Schema, X: Any) -> None:
        self._X, self._every = X, np.arange(schema.n_columns)
        # A list of texts has no columns to find, but a member may take it whole.
        has_columns = not isinstance(X, Table) and (schema.labels or schema.n_columns > 1)
        self._places = schema.locate(open_source(X)) if has_columns else None

    def is_whole(self, columns: NDArray[np.intp]) -> bool:
        return np.array_equal(columns, self._every)

    def take(self, columns: NDArray[np.intp]) -> Any:
        if self._places is None and self.is_whole(columns):
            return self._X
        if not isinstance(self._X, Table):
            positions = columns if self._places is None else np.take(self._places, columns)
            return take_columns(selectable(self._X), positions.tolist(), False, False)
        table = select_columns(self._X, columns.tolist())
        if len(np.unique(columns)) == len(columns):
            return table
        return new_table(table.data, table.n_rows, None, table.schema.special)  # Names would clash.
