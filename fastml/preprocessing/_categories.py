"""What both encoders learn of a column: its categories, and which of them are pooled as rare."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.blocks import map_blocks
from fastml._core.codes import look_up
from fastml._core.column import Column, column_with_levels
from fastml._core.estimator import Traits
from fastml._core.frames import open_vector
from fastml._core.parameters import Choice, Instance, Integer, Real, Satisfies
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml._core.transformer import TableTransformer
from fastml._core.values import (
    Array,
    Coded,
    has_huge_integers,
    missing_in,
    object_array,
    quote,
)
from fastml._core.weights import Weights

RARE_NAME = "infrequent_sklearn"
_FLOATS = {"float16": np.float16, "float32": np.float32, "float64": np.float64}


def _is_number_type(value: Any) -> bool:
    try:
        return value is not None and np.dtype(value).kind in "fiub"
    except TypeError:
        return False


class Encoder(TableTransformer):
    """Takes every column as categorical. A gap is a category too, the last, if `fit` saw one.

    `_slots[j]` numbers column j's categories in their order, with the rare ones together last.
    """

    _rules = {
        "categories": Choice("auto") | Instance(list),
        "dtype": Satisfies(_is_number_type, "a numeric dtype"),
        "min_frequency": Integer(1) | Real(0, 1, closed="neither") | Choice(None),
        "max_categories": Integer(1) | Choice(None),
    }
    # Identifiers too large for float64 are fine as categories, but not in a table of numbers.
    _traits = Traits(missing=True, tables=False)
    _pools_gaps: bool

    categories: Any
    dtype: DTypeLike
    handle_unknown: str
    min_frequency: float | None
    max_categories: int | None

    categories_: list[Array]
    _rare: list[Array]
    _slots: list[Array]

    def _read_training(self, X: Any) -> Table:
        self._refuse_sparse(X)
        return read_table(X, ...)

    def _output_dtype(self, X: Any) -> DTypeLike:
        return self.dtype

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        if isinstance(self.categories, list) and len(self.categories) != table.n_columns:
            raise ValueError(
                f"categories has {len(self.categories)} lists, but X has {table.n_columns} columns."
            )
        columns, self.categories_, self._rare, self._slots = {}, [], [], []
        for index, dtype in enumerate(_float_dtypes(X, table.n_columns)):
            totals = table.level_weights(index, weights)
            seen = table.schema.special[index]
            column, has_gaps = self._choose_levels(index, seen, totals, isinstance(X, Table))
            weight_of = dict(zip(seen.levels.tolist(), totals.tolist(), strict=False))
            counts = [weight_of.get(level, 0) for level in column.levels] + [totals[-1]] * has_gaps
            rare = np.zeros(len(counts), bool)
            n_pooled = len(counts) if self._pools_gaps else len(column.levels)
            rare[:n_pooled] = self._find_rare(np.array(counts[:n_pooled]), totals.sum())
            columns[index] = column
            self.categories_.append(_in_natural_dtype(column.levels, has_gaps, dtype))
            self._rare.append(rare)
            self._slots.append(self._number(rare, len(column.levels)))
        self._adopt_schema(table.schema.with_columns(columns))
        if self.min_frequency is not None or self.max_categories is not None:
            pairs = zip(self.categories_, self._rare, strict=True)
            self.infrequent_categories_ = [
                all_[rare] if rare.any() else None for all_, rare in pairs
            ]

    def _choose_levels(
        self, index: int, seen: Column, totals: Array, is_inherited: bool
    ) -> tuple[Column, bool]:
        """Return the column with the levels to encode, and whether its gaps are a category.

        A column that is inherited from an earlier step may have its levels in any order.
        """
        present, has_gaps = seen.levels[totals[:-1] > 0], bool(totals[-1])
        if not isinstance(self.categories, list):
            if not is_inherited and 0 < len(present) == len(seen.levels):
                return seen, has_gaps
            return column_with_levels(seen.name, present, seen.ordered), has_gaps
        values = open_vector(self.categories[index])
        given = values.values[values.codes] if isinstance(values, Coded) else values.values
        what = f"The categories given for column {seen.name!r}"
        if given.ndim != 1 or not len(given):
            raise ValueError(f"{what} must be a list with at least one value.")
        column, gaps = column_with_levels(seen.name, given, True), missing_in(given)
        if gaps[:-1].any() or len(column.levels) != len(given) - gaps[-1]:
            raise ValueError(f"{what} must all differ, with any NaN last; got {quote(given, 20)}.")
        unknown = [level for level in present if level not in column.code_of]
        self._report_unknown({seen.name: unknown + [np.nan] * (has_gaps and not gaps[-1])}, "fit")
        return column, bool(gaps[-1])

    def _find_rare(self, counts: Array, total: float) -> Array:
        least = self.min_frequency or 0
        rare: Array = counts < (least if isinstance(least, Integral) else least * total)
        if self.max_categories is not None and (~rare).sum() >= self.max_categories:
            rare[counts.argsort(kind="stable")[: len(counts) - self.max_categories + 1]] = True
        return rare

    def _number(self, rare: Array, n_levels: int) -> Array:
        """Return each category's slot. A gap that is never pooled comes after the rare ones."""
        n_pooled = len(rare) if self._pools_gaps else n_levels
        slots = np.where(rare, n_pooled - rare.sum(), np.cumsum(~rare) - 1)
        slots[n_pooled:] += rare.any()
        return np.asarray(slots)

    def _report_unknown(self, unknown: dict[str, list[Any]], stage: str) -> None:
        """Act on the values, by column name, that are not among the categories."""
        if self.handle_unknown == "error" and any(unknown.values()):
            raise ValueError(
                f"Found unknown categories during {stage}: {describe_unknown(unknown)}. Set "
                "handle_unknown to say what they should become."
            )

    def _look_up(
        self, table: Table, known: Sequence[Array], unknown: Sequence[Any], dtype: DTypeLike
    ) -> Array:
        """Return `known[j][category]` for each cell of column j, or else `unknown[j]`."""
        if np.dtype(dtype).itemsize > 8:
            return self._look_up(table, known, unknown, np.float64).astype(dtype)
        lookups, strangers = [], {}
        for index, column in table.schema.special.items():
            n_levels = int(self.schema_.n_levels[index])
            has_gaps = len(known[index]) > n_levels
            lookup = np.full(len(column.levels) + 1, unknown[index], dtype)  # the last is for gaps
            lookup[:n_levels] = known[index][:n_levels]
            strangers[column.name] = column.levels[n_levels:].tolist()
            if has_gaps:
                lookup[-1] = known[index][-1]
            elif np.isnan(table.column(index).min()):
                strangers[column.name].append(np.nan)
            lookups.append((index, table.column(index), lookup))
        self._report_unknown(strangers, "transform")
        result = np.empty((table.n_rows, table.n_columns), dtype)

        def write(rows: slice) -> None:
            for index, codes, lookup in lookups:
                look_up(lookup, codes[rows], result[rows, index])

        map_blocks(write, table.n_rows, result.size, "Encoding")
        return result

    def _slot_values(self, index: int) -> Array:
        """Return the category that each of a column's slots stands for."""
        categories, rare = self.categories_[index], self._rare[index]
        if not rare.any():
            return categories
        frequent = categories[~rare].astype(object)
        return np.insert(frequent, self._slots[index][rare.argmax()], RARE_NAME)

    def _decode(self, positions: Sequence[Array]) -> Array:
        """Return the categories at each column's slot positions, with None for -1."""
        columns = []
        for index, slots in enumerate(positions):
            values = self._slot_values(index)
            if slots.min() < 0:
                values = np.append(values.astype(object), np.array([None]))
            columns.append(values[slots])
        return np.column_stack(columns)

    def _check_state(self) -> None:
        super()._check_state()
        parts = zip(self.schema_.n_levels, self.categories_, self._rare, self._slots, strict=True)
        for n_levels, categories, rare, slots in parts:
            fits = categories.shape == rare.shape == slots.shape in [(n_levels,), (n_levels + 1,)]
            if not (
                fits
                and rare.dtype == bool
                and slots.dtype == np.intp
                and np.array_equal(slots, self._number(rare, int(n_levels)))
            ):
                raise self._damaged("see categories_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


def describe_unknown(unknown: dict[str, list[Any]]) -> str:
    """List values by their column's name, for a message."""
    found = (f"column {name!r} has {quote(values)}" for name, values in unknown.items() if values)
    return "; ".join(found)


def _float_dtypes(X: Any, n_columns: int) -> list[Any]:
    """Return each column's dtype if it holds floats, whose whole values the table keeps as ints."""
    if isinstance(X, Table):
        dtypes = [None if j in X.schema.special else X.column(j).dtype for j in range(n_columns)]
    else:
        dtypes = list(getattr(X, "dtypes", [getattr(X, "dtype", None)] * n_columns))
    return [_FLOATS.get(str(dtype).lower()) for dtype in dtypes]


def _in_natural_dtype(levels: Array, has_gaps: bool, float_dtype: Any) -> Array:
    categories = object_array([*levels, *[np.nan] * has_gaps])
    types = set(map(type, categories))
    if types == {bool} or (types <= {int, float} and not has_huge_integers(levels)):
        return np.array(categories.tolist(), float_dtype)
    return categories
