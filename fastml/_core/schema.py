"""The columns that a model was fitted on, and how a table is read against them."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, get_args

import numpy as np

from fastml._core.column import Column, learn_column, ready_numbers
from fastml._core.errors import warn
from fastml._core.frames import open_source
from fastml._core.picking import declared_positions
from fastml._core.sources import NUMBER_TYPES, Source
from fastml._core.table import Table, TableSource
from fastml._core.text import require_split
from fastml._core.threads import Job
from fastml._core.values import (
    KERNEL_DTYPES,
    Array,
    Coded,
    Kind,
    Plain,
    has_huge_integers,
    in_kernel_dtype,
    object_array,
    quote,
    require_distinct_as_floats,
)

_Result = TypeVar("_Result")

MAX_COLUMNS = 2**28
# Up to this many rows, a Python step a cell is quicker than a few NumPy calls a column.
FEW_ROWS = 32
# Up to this many cells, that is quicker even than checking a frame's dtypes.
FEW_CELLS = 256
# In shorter columns, threads lose more in waiting for the GIL than they gain.
THREADED_ROWS = 20_000
# The rough cost of encoding a table that has some text, which decides whether threads pay.
_SECONDS_A_CELL = 5e-9
_NUMBER_OR_NONE = NUMBER_TYPES | {type(None)}

_are_unseen_reported = ContextVar("are_unseen_reported", default=False)


@contextmanager
def unseen_reported() -> Iterator[None]:
    """Keep schemas from warning of unseen categories, in this block and the jobs that it starts."""
    token = _are_unseen_reported.set(True)
    try:
        yield
    finally:
        _are_unseen_reported.reset(token)


class Schema:
    """The name and kind of each column, and the levels of the categorical ones.

    `labels` are a frame's column labels as text. `special` holds, by position, only the columns
    that are not plain numbers, so a wide numeric table costs no object a column.
    """

    def __init__(
        self, n_columns: int, labels: list[str] | None, special: dict[int, Column]
    ) -> None:
        if n_columns > MAX_COLUMNS:
            raise ValueError(f"X has {n_columns:,} columns, but the limit is {MAX_COLUMNS:,}.")
        self.n_columns, self.labels, self.special = n_columns, labels, special
        self.names = object_array(labels) if labels and not _are_positions(labels) else None
        self.n_levels = np.zeros(n_columns, np.int32)
        for index, column in special.items():
            self.n_levels[index] = len(column.levels)
        self._kinds = {column.kind for column in special.values()}
        self.is_numeric = self._kinds <= {"empty"}

    @property
    def columns(self) -> "Columns":
        return Columns(self)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Schema)
            and (self.n_columns, self.special) == (other.n_columns, other.special)
            and (self.labels == other.labels or (self.names is None and other.names is None))
        )

    def __repr__(self) -> str:
        kinds = (f"{column.name}: {column.kind}" for column in self.columns)
        return f"Schema({quote(kinds, 20)})"

    def __getstate__(self) -> dict[str, Any]:
        special = {index: column.state() for index, column in self.special.items()}
        return {"n_columns": self.n_columns, "labels": self.labels, "special": special}

    def __setstate__(self, state: dict[str, Any]) -> None:
        n_columns, labels = state["n_columns"], state["labels"]
        special = {
            index: Column(name, kind, object_array(levels), ordered)
            for index, (name, kind, levels, ordered) in state["special"].items()
        }
        if labels is not None and len(labels) != n_columns:
            raise ValueError(f"The schema is damaged: {len(labels)} names, {n_columns} columns.")
        if not all(isinstance(label, str) for label in labels or ()):
            raise ValueError("The schema is damaged: a column's name is not text.")
        for index, column in special.items():
            n_levels = len(column.code_of) if column.is_categorical else 0
            known = 0 <= index < n_columns and column.kind in get_args(Kind)
            if not known or n_levels != len(column.levels):
                raise ValueError(f"The schema is damaged at column {column.name!r}.")
        Schema.__init__(self, n_columns, labels, special)

    def with_columns(self, columns: dict[int, Column]) -> "Schema":
        """Return this schema with the columns at some positions replaced."""
        if all(self.special.get(index) is column for index, column in columns.items()):
            return self
        return Schema(self.n_columns, self.labels, self.special | columns)

    def with_empty_as_numbers(self) -> "Schema":
        """Return the schema for a later batch, in which a column without values may have some."""
        special = {j: column for j, column in self.special.items() if column.kind != "empty"}
        return Schema(self.n_columns, self.labels, special) if "empty" in self._kinds else self

    def refuse_doubtful_text(self, declared: Container[int] = ()) -> None:
        """Raise for text that seems not to be meant as categories, unless it is `declared` so."""
        for index, column in self.special.items():
            if column.doubt and index not in declared:
                raise ValueError(column.doubt)

    def read(self, X: Any, n_jobs: int | None = None) -> Table:
        """Encode X as in fit, matching columns by name and categories by value."""
        if (
            type(X) is np.ndarray
            and self.is_numeric
            and X.shape[1:] == (self.n_columns,)
            and X.dtype in KERNEL_DTYPES
            and X.flags.aligned
            and len(X)
        ):
            return Table(self, X, len(X))
        if isinstance(X, Table) and (X.schema is self or X.schema == self):
            return X
        source = _open(X)
        places = self.locate(source)
        shortcuts = [self._read_matrix, self._read_cells]
        if source.n_rows * source.n_columns <= FEW_CELLS:
            shortcuts.reverse()
        for shortcut in shortcuts:
            if (data := shortcut(source, places)) is not None:
                return Table(self, data, source.n_rows)
        return self._read_columns(source, places or range(self.n_columns), n_jobs)

    def locate(self, source: Source) -> list[int] | None:
        """Return each column's place in the source, or None if all are where they were."""
        ours, theirs = self.labels, source.labels
        if ours is not None and theirs is not None and ours != theirs:
            place_of = {label: place for place, label in enumerate(theirs)}
            absent = [label for label in ours if label not in place_of]
            if not absent:
                _require_unambiguous(ours, theirs)
                return [place_of[label] for label in ours]
            if self.names is not None and not _are_positions(theirs):
                raise ValueError(
                    f"X lacks columns that the model was fitted on: {quote(absent)}. "
                    f"Its columns are {quote(theirs, 20)}."
                )
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but fastml is expecting {self.n_columns} "
                "features as input, as in fit."
            )
        return None

    def _read_matrix(self, source: Source, places: list[int] | None) -> Any:
        """Take a table of numbers whole, or return None."""
        matrix = source.matrix() if self.is_numeric and places is None else None
        return None if matrix is None else _for_kernels(matrix)

    def _read_cells(self, source: Source, places: list[int] | None) -> Array | None:
        """Encode a few rows, or return None if any cell is out of the ordinary."""
        rows = source.rows(self._kinds) if source.n_rows <= FEW_ROWS else None
        if rows is None:
            return None
        cells: list[Any] = []
        try:
            for row in rows:
                row = list(row) if places is None else [row[place] for place in places]
                for index, column in self.special.items():
                    row[index] = column.read_cell(row[index])
                cells += row
            if not _NUMBER_OR_NONE.issuperset(map(type, cells)):
                return None
            return np.array(cells, np.float64).reshape(-1, self.n_columns)
        except (KeyError, TypeError, ValueError, OverflowError):
            return None

    def _read_columns(self, source: Source, places: Sequence[int], n_jobs: int | None) -> Table:
        def read(index: int) -> tuple[Array, Coded | None]:
            values = source.column(places[index])
            if index not in self.special and (numbers := ready_numbers(values)) is not None:
                return numbers, None
            return self.columns[index].read(values)

        results = _map_columns(read, self.n_columns, source.n_rows, n_jobs)
        unseen = {index: found for index, (_, found) in enumerate(results) if found is not None}
        if unseen and not _are_unseen_reported.get():
            self._warn_of(unseen)
        data = [values for values, _ in results]
        return Table(self, data, source.n_rows, unseen)

    def _warn_of(self, unseen: dict[int, Coded]) -> None:
        found = "; ".join(
            f"column {self.columns[index].name!r} has "
            f"{quote(coded.values[np.unique(coded.codes[coded.codes >= 0])])}"
            for index, coded in unseen.items()
        )
        warn(f"Categories not seen in fit are taken as unknown: {found}.")


class Columns:
    """A schema's columns by position. Those of plain numbers are made on demand."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def __len__(self) -> int:
        return self._schema.n_columns

    def __getitem__(self, index: int) -> Column:
        schema = self._schema
        index = range(schema.n_columns)[index]
        name = f"x{index}" if schema.names is None else schema.names[index]
        return schema.special.get(index) or Column(name)

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self)))


def read_table(
    X: Any, categorical_features: Any = None, n_jobs: int | None = None, *, lenient: bool = False
) -> Table:
    """Learn the schema of the caller's X, and encode X by it. A table passes through.

    If `lenient`, doubtful text is only marked, for the model that later gets the table to refuse.
    """
    source = _open(X)
    numeric = Schema(source.n_columns, source.labels, {})
    declared = declared_positions(categorical_features, numeric)
    table = X if isinstance(X, Table) else _learn_source(source, numeric, declared, n_jobs)
    if not lenient:
        table.schema.refuse_doubtful_text(declared)
    if table is X and not all(X.schema.columns[j].is_categorical for j in declared):
        return _learn_source(source, numeric, declared, n_jobs)
    return table


def outline(X: Any) -> Schema:
    """Return a schema of X's width and column labels, without reading its values."""
    if isinstance(X, Table):
        return Schema(X.n_columns, X.schema.labels, {})
    if hasattr(type(X), "columns"):
        source = open_source(X)
        return Schema(source.n_columns, source.labels, {})
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    return Schema(shape[1] if len(shape) > 1 else 1, None, {})


def _learn_source(source: Source, numeric: Schema, declared: set[int], n_jobs: int | None) -> Table:
    require_split(source.labels)
    if not declared and (matrix := source.matrix()) is not None:
        return _learn_matrix(matrix, numeric)

    def learn(index: int) -> tuple[Column, Array]:
        return learn_column(numeric.columns[index].name, source.column(index), index in declared)

    results = _map_columns(learn, source.n_columns, source.n_rows, n_jobs)
    special = {j: column for j, (column, _) in enumerate(results) if column.kind != "number"}
    return Table(numeric.with_columns(special), [values for _, values in results], source.n_rows)


def _learn_matrix(matrix: Any, numeric: Schema) -> Table:
    dense = isinstance(matrix, np.ndarray)
    if has_huge_integers(matrix if dense else matrix.data):
        columns = matrix.T
        if not dense:
            stored = matrix.tocsc()
            columns = np.split(stored.data, stored.indptr[1:-1])
        for column, values in zip(numeric.columns, columns, strict=True):
            require_distinct_as_floats(Plain(values), f"Column {column.name!r}")
    table = Table(numeric, _for_kernels(matrix), matrix.shape[0])
    first = table.data[:1]
    suspects = np.flatnonzero(np.isnan(first)) if dense else first.indices[np.isnan(first.data)]
    empty = {
        index: Column(numeric.columns[index].name, "empty")
        for index in suspects.tolist()
        if np.isnan(table.column(index)).all()
    }
    return Table(numeric.with_columns(empty), table.data, table.n_rows)


def _open(X: Any) -> Source:
    source = TableSource(X) if isinstance(X, Table) else open_source(X)
    require_cells(source.n_rows, source.n_columns)
    return source


def require_cells(n_rows: int, n_columns: int) -> None:
    """Refuse a table with no rows or no columns."""
    if not (n_rows and n_columns):
        lacking = "feature" if n_rows else "sample"
        hint = " If a selector made X, it kept no column: set its n_features_to_select or k."
        raise ValueError(
            f"X has 0 {lacking}(s) (shape=({n_rows}, {n_columns})) while a minimum of 1 is "
            f"required.{hint if n_rows else ''}"
        )


def _for_kernels(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        return in_kernel_dtype(matrix)
    from fastml._core.sparse import with_float_values

    return with_float_values(matrix)


def _map_columns(
    encode: Callable[[int], _Result], n_columns: int, n_rows: int, n_jobs: int | None
) -> list[_Result]:
    cost = n_rows * n_columns * _SECONDS_A_CELL
    n_jobs = n_jobs if n_rows >= THREADED_ROWS else 1
    with Job(n_jobs, cost=cost, label="Reading columns", total=n_columns) as job:

        def encode_and_count(index: int) -> _Result:
            result = encode(index)
            job.advance(1)
            return result

        return job.map(encode_and_count, range(n_columns))


def _are_positions(labels: list[str]) -> bool:
    """Say whether these are the labels that pandas gives to columns with no names."""
    return all(label == str(place) for place, label in enumerate(labels))


def _require_unambiguous(ours: list[str], theirs: list[str]) -> None:
    in_fit, now = Counter(ours), Counter(theirs)
    if repeated := [label for label in in_fit if in_fit[label] > 1 or now[label] > 1]:
        raise ValueError(
            f"Columns cannot be matched by name, because several are called {quote(repeated)}. "
            "Rename them, or pass exactly the columns of fit, in the same order."
        )
