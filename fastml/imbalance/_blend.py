"""Tables with new rows that lie between old ones, in the container that the caller gave."""

import sys
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import map_blocks
from fastml._core.output import in_sparse_style, is_sparse
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Array, Floats

# A block is read and written five times, so it should stay in the cache.
_BLOCK_CELLS = 2**16
_SECONDS_A_CELL = 4e-9


class Blend(NamedTuple):
    """The rows at `sources`, the last of which move the share `steps` of the way to `ends`.

    A column in `donors` is not interpolated: it gives the row that each of its cells comes from.
    """

    sources: Array
    ends: Array
    steps: Floats
    donors: dict[int, Array]
    n_jobs: int | None

    def of(self, X: Any, table: Table) -> Any:
        """Return the blend of X, which `table` encodes."""
        if table.is_sparse:
            data = self._sparse(table.data)
        elif isinstance(table.data, list) or self.donors or not table.data.flags.c_contiguous:
            data = self._columns(X, table)
        else:
            data = self._dense(table.data)
        if isinstance(X, Table):
            return Table(X.schema, data, len(self.sources))
        if hasattr(X, "iloc"):
            return _as_pandas(data, X)
        if hasattr(type(X), "columns"):
            return _as_frame(data if isinstance(data, list) else list(data.T), X)
        if isinstance(data, list):
            data = np.stack(data).T
        return in_sparse_style(data, X) if is_sparse(X) else data

    def _dense(self, values: Array) -> Array:
        """Blend one column, or a matrix whose rows are contiguous."""
        values = np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else float)
        blended = np.empty((len(self.sources), *values.shape[1:]), values.dtype)
        n_kept = self._n_kept

        def fill(rows: slice) -> None:
            values.take(self.sources[rows], axis=0, out=blended[rows], mode="clip")
            new = slice(max(rows.start - n_kept, 0), max(rows.stop - n_kept, 0))
            starts = blended[n_kept:][new]
            moves = values.take(self.ends[new], axis=0)
            moves -= starts
            np.multiply(moves.T, self.steps[new].astype(values.dtype, copy=False), out=moves.T)
            starts += moves

        map_blocks(fill, len(blended), blended.size, "Making rows", self.n_jobs, _BLOCK_CELLS)
        return blended

    def _sparse(self, matrix: Any) -> Any:
        from scipy import sparse

        kept, starts = (matrix[rows] for rows in np.split(self.sources, [self._n_kept]))
        moves = matrix[self.ends] - starts
        moves.data *= self.steps.repeat(np.diff(moves.indptr))
        return sparse.vstack([kept, starts + moves], format="csr")

    def _columns(self, X: Any, table: Table) -> list[Any]:
        originals = _own_columns(X) if self.donors else []

        def blend(index: int) -> Any:
            if index in self.donors:
                return originals[index][self.donors[index]]
            return self._dense(table.column(index))

        cost = len(self.sources) * table.n_columns * _SECONDS_A_CELL
        with Job(self.n_jobs, cost=cost, label="Making rows") as job:
            return job.map(blend, range(table.n_columns))

    @property
    def _n_kept(self) -> int:
        return len(self.sources) - len(self.ends)


def _own_columns(X: Any) -> list[Any]:
    """Return the columns in their own types, as objects that positions can index."""
    if isinstance(X, Table):
        return list(map(X.column, range(X.n_columns)))
    if hasattr(X, "iloc"):
        return [series.array for _, series in X.items()]
    if hasattr(type(X), "columns"):
        import narwhals.stable.v2 as narwhals

        return list(narwhals.from_native(X, eager_only=True).iter_columns())
    if fields := getattr(getattr(X, "dtype", None), "names", None):
        return [X[field].astype(object) for field in fields]
    cells = X.toarray() if is_sparse(X) else X
    is_numeric = isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub"
    return list(np.asarray(cells, None if is_numeric else object).T)


def _as_pandas(data: Any, like: Any) -> Any:
    frame = sys.modules["pandas"].DataFrame
    if isinstance(data, list):
        return frame(dict(enumerate(data)), copy=False).set_axis(like.columns, axis=1)
    if isinstance(data, np.ndarray):
        return frame(data, columns=like.columns, copy=False)
    return frame.sparse.from_spmatrix(data, columns=like.columns).fillna(0)


def _as_frame(columns: list[Any], like: Any) -> Any:
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(like, eager_only=True)
    named = dict(zip(frame.columns, columns, strict=True))
    return narwhals.from_dict(named, backend=frame.implementation).to_native()
