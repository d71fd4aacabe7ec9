"""A working copy of any dense table, whose columns can be rewritten."""

from typing import Any

import numpy as np

from fastml._core.table import Table
from fastml._core.values import Array, Coded


class Editor:
    """`X` is the edited table, in the container that it came in. The original never changes."""

    def __init__(self, X: Any) -> None:
        self._frame: Any = None
        if isinstance(X, Table):
            self._columns = X.data if isinstance(X.data, list) else X.data.T
            self._unseen = X.unseen
            self.X: Any = Table(X.schema, X.data.copy(), X.n_rows, dict(X.unseen))
        elif hasattr(type(X), "columns"):
            import narwhals.stable.v2 as narwhals

            self._frame = narwhals.from_native(X, eager_only=True)
            self._columns, self.X = list(self._frame.iter_columns()), X
        else:
            array = np.asarray(X)
            array = np.asarray(X, object) if array.dtype.kind == "U" else array
            self._columns, self.X = array.T, array.copy()

    def copy_rows(self, index: int, rows: Array) -> None:
        """Give a column the values that it first had at `rows`."""
        if self._frame is not None:
            self._set_series(self._columns[index][rows])
            return
        self._set(index, self._columns[index][rows])
        if isinstance(self.X, Table) and (unseen := self._unseen.get(index)) is not None:
            self.X.unseen[index] = Coded(unseen.values, unseen.codes[rows])

    def fill(self, index: int, numbers: float | Array) -> None:
        """Give a column one number in every row, or a number for each."""
        values = np.full(len(self._columns[index]), numbers, float)
        if self._frame is None:
            self._set(index, values)
        else:
            import narwhals.stable.v2 as narwhals

            name, backend = self._columns[index].name, self._frame.implementation
            self._set_series(narwhals.new_series(name, values, backend=backend))

    def _set_series(self, series: Any) -> None:
        self._frame = self._frame.with_columns(series)
        self.X = self._frame.to_native()

    def _set(self, index: int, values: Array) -> None:
        data = self.X.data if isinstance(self.X, Table) else self.X
        if isinstance(data, list):
            data[index] = values
            return
        data = data.astype(np.result_type(data, values), copy=False)
        data[:, index] = values
        if isinstance(self.X, Table):
            self.X.data = data
        else:
            self.X = data
