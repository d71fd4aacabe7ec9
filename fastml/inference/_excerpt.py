"""The columns of a frame that a formula reads, and the rows in which they are complete."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastml._core.frames import open_source
from fastml._core.interop import count_rows
from fastml._core.schema import require_cells
from fastml._core.sources import Source
from fastml._core.values import Array, Coded, Plain, Values, identify, missing_in, quote
from fastml._core.vectors import read_vector


class Gathered(Source):
    """Separate columns as one table."""

    def __init__(self, labels: list[str], columns: list[Values], n_rows: int) -> None:
        self.labels, self.n_columns, self.n_rows = labels, len(labels), n_rows
        self._columns = columns

    def column(self, index: int) -> Values:
        return self._columns[index]


def open_frame(X: Any) -> Source:
    """Open a data frame, or a dict of columns."""
    if isinstance(X, Mapping):
        n_rows = max(map(count_rows, X.values()), default=0)
        columns = [read_vector(values, n_rows, str(name)) for name, values in X.items()]
        X = Gathered(list(map(str, X)), columns, n_rows)
    source = open_source(X)
    if source.labels is None:
        raise TypeError(f"A formula needs a data frame with named columns; got {type(X).__name__}.")
    require_cells(source.n_rows, source.n_columns)
    return source


class Excerpt:
    """Some `columns` of a frame, by name, cut down to the `n_rows` rows in the mask `kept`."""

    def __init__(self, frame: Source, names: Iterable[str], extra: Any = None) -> None:
        """Read the named columns, of which the dict `extra` may give some that the frame lacks."""
        labels, extra = frame.labels or [], extra or {}
        counts, places = Counter(labels), {label: place for place, label in enumerate(labels)}
        self.columns: dict[str, Values] = {}
        for name in dict.fromkeys(names):
            if counts[name] == 1:
                column = frame.column(places[name])
            elif name in extra:
                column = read_vector(extra[name], frame.n_rows, "y")
            else:
                raise ValueError(
                    f"The formula needs one column called {name!r}, but the frame has "
                    f"{counts[name] or 'none'}. Its columns are {quote(labels, 20)}."
                )
            self.columns[name] = identify(column, f"Column {name!r}")[1]
        self.n_given = self.n_rows = frame.n_rows
        self.kept: Array | None = None

    def drop_gaps(self, allowed: bool) -> None:
        """Leave out the rows that have a gap, or refuse them."""
        incomplete = np.zeros(self.n_rows, bool)
        for name, column in self.columns.items():
            if (gaps := _gaps_in(column)).any():
                if not allowed:
                    raise ValueError(
                        f"Column {name!r} has missing values in {gaps.sum():,} of {len(gaps):,} "
                        f"rows, first in row {gaps.argmax()}. Fill them in, or pass missing='drop'."
                    )
                incomplete |= gaps
        self.keep(~incomplete)

    def keep(self, mask: Array) -> None:
        """Leave out those of the remaining rows that are not in `mask`."""
        if mask.all():
            return
        self.columns = {name: _take(column, mask) for name, column in self.columns.items()}
        self.n_rows = int(np.count_nonzero(mask))
        if self.kept is None:
            self.kept = mask.copy()
        else:
            self.kept[self.positions] = mask

    def cut(self, vector: Any, name: str) -> Values:
        """Return the kept rows of an argument that has a value for each row of the frame."""
        column = read_vector(vector, self.n_given, name)
        return column if self.kept is None else _take(column, self.kept)

    @property
    def positions(self) -> Array:
        """The place of each kept row in the frame."""
        return np.arange(self.n_rows) if self.kept is None else np.flatnonzero(self.kept)

    def spread(self, values: Array) -> Array:
        """Return one value for each row of the frame: NaN, or None for a label, if it was cut."""
        if self.kept is None:
            return values
        blank = np.nan if values.dtype.kind == "f" else None
        spread = np.full((self.n_given, *values.shape[1:]), blank)
        spread[self.kept] = values[: self.n_rows]
        return spread


def _gaps_in(column: Values) -> Array:
    if isinstance(column, Coded):
        missing = missing_in(column.values)
        return np.append(missing, True).take(column.codes) if missing.any() else column.codes < 0
    gaps = missing_in(column.values)
    return gaps if column.gaps is None else gaps | column.gaps


def _take(column: Values, mask: Array) -> Values:
    if isinstance(column, Coded):
        return column._replace(codes=column.codes[mask])
    gaps = None if column.gaps is None else column.gaps[mask]
    return Plain(column.values[mask], gaps, column.days_of)
