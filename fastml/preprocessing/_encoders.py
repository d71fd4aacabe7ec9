"""Encoders that turn categories into numbers."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.blocks import map_blocks
from fastml._core.column import Column, column_with_levels
from fastml._core.errors import warn
from fastml._core.memory import require_memory
from fastml._core.output import to_array
from fastml._core.parameters import Boolean, Choice, Instance, Satisfies
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.values import Array, object_array, quote
from fastml._core.weights import Weights
from fastml.preprocessing._categories import Encoder, describe_unknown

_INTEGER_OR_NAN = Satisfies(
    lambda value: isinstance(value, Integral) or (isinstance(value, float) and np.isnan(value)),
    "an integer, NaN",
)


class OneHotEncoder(Encoder):
    """Give each category of each column a 0/1 column of its own.

    Parameters
    ----------
    categories : "auto" or a list of lists, default="auto"
        "auto" takes those seen: sorted, or in their own order if the dtype is ordered.
    drop : None, "first", "if_binary" or one category for each column, default=None
        The category that gets no column.
    sparse_output : bool, default=True
        Whether to return a CSR matrix.
    dtype : numeric dtype, default=np.float64
    handle_unknown : "error", "ignore", "infrequent_if_exist" or "warn", default="error"
        "ignore" gives an unknown category all zeros. The last two count it among the infrequent
        categories, if there are any.
    min_frequency : int or float, optional
        Categories with less weight than this, or than this share, are pooled as infrequent.
    max_categories : int, optional
        The most columns for each input column, counting that of the infrequent categories.
    feature_name_combiner : "concat" or callable, default="concat"
        Makes an output name from a column's name and a category.

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's categories, with NaN last if it had gaps.
    drop_idx_ : ndarray of shape (n_columns,), or None
        The position in `categories_` of each dropped category, or None where none is.
    infrequent_categories_ : list of (ndarray or None)
        Only with `min_frequency` or `max_categories`.
    """

    _rules = {
        **Encoder._rules,
        "drop": Choice("first", "if_binary", None) | Instance(list, tuple, np.ndarray),
        "sparse_output": Boolean(),
        "handle_unknown": Choice("error", "ignore", "infrequent_if_exist", "warn"),
        "feature_name_combiner": Choice("concat") | Satisfies(callable, "a function"),
    }
    _pools_gaps = True

    drop: Any
    sparse_output: bool
    feature_name_combiner: str | Callable[[str, Any], str]

    drop_idx_: Array | None

    def __init__(
        self,
        *,
        categories: Any = "auto",
        drop: Any = None,
        sparse_output: bool = True,
        dtype: DTypeLike = np.float64,
        handle_unknown: str = "error",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        feature_name_combiner: str | Callable[[str, Any], str] = "concat",
    ) -> None:
        self._keep_params(locals())

    def inverse_transform(self, X: Any) -> Array:
        """Return the categories. All zeros mean the dropped one, or else None for unknown."""
        self._check_fitted()
        shown = list(map(self._shown, range(self.n_features_in_)))
        edges = np.cumsum([0, *map(len, shown)])
        matrix = _read_numbers(X, edges[-1])
        positions = []
        for index, slots in enumerate(shown):
            block, dropped = matrix[:, edges[index] : edges[index + 1]], self._dropped(index)
            blank = np.ravel(block.sum(axis=1)) == 0
            if blank.any() and dropped < 0 and self.handle_unknown == "error":
                raise ValueError(
                    f"Row {blank.argmax()} marks no category of column "
                    f"{self.schema_.columns[index].name!r}, so it cannot be inverted."
                )
            marked = slots[np.ravel(block.argmax(axis=1))] if len(slots) else dropped
            positions.append(np.where(blank, dropped, marked))
        return self._decode(positions)

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        super()._learn(table, weights, X)
        if self.drop is None:
            self.drop_idx_ = None
            return
        if not isinstance(self.drop, str) and len(self.drop) != table.n_columns:
            raise ValueError(
                f"drop has {len(self.drop)} categories, but X has {table.n_columns} columns."
            )
        self.drop_idx_ = object_array(list(map(self._choose_dropped, range(table.n_columns))))

    def _choose_dropped(self, index: int) -> int | None:
        slots, column = self._slots[index], self.schema_.special[index]
        if isinstance(self.drop, str):
            return int(slots.argmin()) if self.drop == "first" or slots.max() == 1 else None
        wanted = column_with_levels(column.name, object_array([self.drop[index]]), True).levels
        position = column.code_of.get(wanted[0], len(slots)) if len(wanted) else len(column.levels)
        if position == len(slots) or self._rare[index][position]:
            frequent = self.categories_[index][~self._rare[index]]
            raise ValueError(
                f"Cannot drop {quote([self.drop[index]])} from column {column.name!r}: it is not "
                f"among the frequent categories, {quote(frequent)}."
            )
        return position

    def _dropped(self, index: int) -> int:
        """Return the slot that gets no column, or -1."""
        position = None if self.drop_idx_ is None else self.drop_idx_[index]
        return -1 if position is None else int(self._slots[index][position])

    def _shown(self, index: int) -> Array:
        """Return the slots that get a column."""
        return np.flatnonzero(np.arange(self._slots[index].max() + 1) != self._dropped(index))

    def _names_out(self, names: list[str]) -> list[str]:
        combiner = self.feature_name_combiner
        combine = combiner if callable(combiner) else "{}_{!s}".format
        return [
            combine(name, category)
            for index, name in enumerate(names)
            for category in self._slot_values(index)[self._shown(index)]
        ]

    def _report_unknown(self, unknown: dict[str, list[Any]], stage: str) -> None:
        super()._report_unknown(unknown, stage)
        # With a dropped category, all zeros would pass for that one.
        noteworthy = self.handle_unknown == "warn" or self.drop is not None
        if noteworthy and stage == "transform" and any(unknown.values()):
            fate = "" if self.handle_unknown == "ignore" else "infrequent, or else as "
            message = f"Found unknown categories, encoded as {fate}all zeros"
            warn(f"{message}: {describe_unknown(unknown)}.")

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        known, unknown, width = [], [], 0
        for index, (slots, rare) in enumerate(zip(self._slots, self._rare, strict=True)):
            shown = self._shown(index)
            places = np.full(slots.max() + 1, -1)
            places[shown] = width + np.arange(len(shown))
            known.append(places[slots])
            unknown.append(places[-1] if rare.any() and self.handle_unknown != "ignore" else -1)
            width += len(shown)
        index_dtype = np.int32 if max(table.n_cells, width) < 2**31 else np.int64
        ones = self._look_up(table, known, unknown, index_dtype)
        return (_sparse_ones if self.sparse_output else _dense_ones)(ones, width, dtype), {}


class OrdinalEncoder(Encoder):
    """Replace each category with its position, from 0 up.

    Parameters
    ----------
    categories : "auto" or a list of lists, default="auto"
        "auto" takes those seen: sorted, or in their own order if the dtype is ordered.
    dtype : numeric dtype, default=np.float64
    handle_unknown : "error" or "use_encoded_value", default="error"
    unknown_value : int or NaN, optional
        What an unknown category becomes under "use_encoded_value".
    encoded_missing_value : int or NaN, default=np.nan
        What a gap becomes, in the columns that had gaps in `fit`. In others it is unknown.
    min_frequency : int or float, optional
        Categories with less weight than this, or than this share, share the last position.
    max_categories : int, optional
        The most positions for each column, counting that of the infrequent categories.

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's categories, with NaN last if it had gaps.
    infrequent_categories_ : list of (ndarray or None)
        Only with `min_frequency` or `max_categories`.
    """

    _rules = {
        **Encoder._rules,
        "handle_unknown": Choice("error", "use_encoded_value"),
        "unknown_value": _INTEGER_OR_NAN | Choice(None),
        "encoded_missing_value": _INTEGER_OR_NAN,
    }
    _pools_gaps = False

    unknown_value: Any
    encoded_missing_value: float

    def __init__(
        self,
        *,
        categories: Any = "auto",
        dtype: DTypeLike = np.float64,
        handle_unknown: str = "error",
        unknown_value: float | None = None,
        encoded_missing_value: float = np.nan,
        min_frequency: float | None = None,
        max_categories: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def inverse_transform(self, X: Any) -> Array:
        """Return the categories, with None for unknown ones."""
        self._check_fitted()
        positions = []
        for index, codes in enumerate(_read_numbers(X, self.n_features_in_).T):
            n_codes = self._n_codes(index)
            valid = np.isin(codes, np.arange(n_codes))
            gaps = _equals(codes, self.encoded_missing_value) & self._has_gaps(index)
            if not (explained := valid | gaps | _equals(codes, self.unknown_value)).all():
                raise ValueError(
                    f"Column {self.schema_.columns[index].name!r} has the codes 0 to "
                    f"{n_codes - 1}; got {codes[explained.argmin()]}."
                )
            positions.append(np.select([valid, gaps], [codes, n_codes], -1).astype(np.intp))
        return self._decode(positions)

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        if (self.unknown_value is None) != (self.handle_unknown == "error"):
            raise ValueError(
                "unknown_value must be given exactly when handle_unknown='use_encoded_value'; got "
                f"{self.unknown_value!r} with {self.handle_unknown!r}."
            )
        super()._learn(table, weights, X)
        for index in range(table.n_columns):
            self._require_held(max(self._n_codes(index) - 1, 0), "the last code", index)
            if self.unknown_value is not None:
                self._require_spare("unknown_value", index)
            if self._has_gaps(index):
                self._require_spare("encoded_missing_value", index)

    def _require_spare(self, parameter: str, index: int) -> None:
        value, name = getattr(self, parameter), self.schema_.columns[index].name
        if 0 <= value < self._n_codes(index):
            raise ValueError(f"{parameter}={value} is already a category's code in {name!r}.")
        self._require_held(value, parameter, index)

    def _require_held(self, value: float, what: str, index: int) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            held = np.array(value).astype(self.dtype).item()
        if held != value and not (np.isnan(held) and np.isnan(value)):
            raise ValueError(
                f"In column {self.schema_.columns[index].name!r}, {what} is {value}, which dtype "
                f"{np.dtype(self.dtype)} cannot hold."
            )

    def _has_gaps(self, index: int) -> bool:
        return bool(len(self._slots[index]) > self.schema_.n_levels[index])

    def _n_codes(self, index: int) -> int:
        return int(self._slots[index][: self.schema_.n_levels[index]].max(initial=-1)) + 1

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        known = [slots.astype(np.float64) for slots in self._slots]
        for index in filter(self._has_gaps, range(table.n_columns)):
            known[index][-1] = self.encoded_missing_value
        return self._look_up(table, known, [self.unknown_value or 0] * table.n_columns, dtype), {}


def _read_numbers(X: Any, n_columns: int) -> Any:
    return to_array(Schema(int(n_columns), None, {}).read(X))


def _equals(codes: Array, value: float | None) -> Array:
    return np.asarray(np.isnan(codes) if value != value else codes == value)


def _sparse_ones(places: Array, width: int, dtype: DTypeLike) -> Any:
    """Return CSR with ones in the columns that each row lists. -1 lists none."""
    from scipy import sparse

    starts = np.arange(0, places.size + 1, places.shape[1], dtype=places.dtype)
    columns = places.reshape(-1)
    if columns.min() < 0:
        listed = columns >= 0
        starts[1:] = listed.cumsum(dtype=places.dtype)[starts[1:] - 1]
        columns = columns[listed]
    return sparse.csr_array((np.ones(len(columns), dtype), columns, starts), (len(places), width))


def _dense_ones(places: Array, width: int, dtype: DTypeLike) -> Array:
    """Return a matrix with ones in the columns that each row lists. -1 lists none."""
    n_bytes = np.dtype(dtype).itemsize * len(places) * width
    require_memory(n_bytes, f"A dense table of {width:,} indicator columns")
    matrix = np.zeros((len(places), width), dtype)

    def mark(rows: slice) -> None:
        block = places[rows]
        cells = block + np.arange(len(block))[:, None] * width
        matrix[rows].reshape(-1)[cells[block >= 0]] = 1

    map_blocks(mark, len(places), matrix.size, "Encoding")
    return matrix
