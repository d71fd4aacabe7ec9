"""What a model knows of one column: how it is learned, and how later values are read by it."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np

from fastml._core.codes import look_up, weigh
from fastml._core.dates import days_of_object, format_days
from fastml._core.text import doubt_about, odd_values
from fastml._core.values import (
    KERNEL_DTYPES,
    TIME_KINDS,
    Array,
    Coded,
    Kind,
    Plain,
    Values,
    as_numbers,
    factorize,
    identify,
    missing_in,
    object_array,
    quote,
    require_distinct_as_floats,
)

_NO_LEVELS = object_array([])
_GAP = np.array([np.nan])
_CONTENTS = {"number": "numbers", "date": "dates", "duration": "durations", "boolean": "booleans"}


@dataclass(frozen=True, eq=False)
class Column:
    """A column's name and kind, and for categories and booleans the value of each code.

    Levels are Python strings, numbers or booleans. A column of kind "empty" had no values.
    `doubt` says why text seems not to be meant as categories. Transformers pass it on, and the
    step that would learn from the column raises it. Only `is_text`, which the caller has not
    declared to be categories, can be doubted.
    """

    name: str
    kind: Kind = "number"
    levels: Array = field(default_factory=lambda: _NO_LEVELS)
    ordered: bool = False
    doubt: str = ""
    is_text: bool = False

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("category", "boolean")

    @cached_property
    def code_of(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels.tolist())}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and self.state() == other.state()

    def state(self) -> tuple[str, Kind, list[Any], bool]:
        """Return the fields as plain Python values."""
        return self.name, self.kind, self.levels.tolist(), self.ordered

    def read(self, values: Values) -> tuple[Array, Coded | None]:
        """Encode new values. Also return, if there are any, the unseen categories alone."""
        what = f"Column {self.name!r}"
        kind, values = identify(values, what)
        if kind == "empty" or self.kind == "empty":
            n_rows = len(values.codes if isinstance(values, Coded) else values.values)
            return np.full(n_rows, np.nan, np.float32), None
        if self.is_categorical:
            return self._read_categories(factorize(values), kind, what)
        if kind == self.kind or (kind, self.kind) == ("boolean", "number"):
            return as_numbers(values, kind, what), None
        distinct = factorize(values).values
        raise ValueError(
            f"{what} held {_CONTENTS[self.kind]} in fit, but now holds "
            f"{_CONTENTS.get(kind, 'text')}: {quote(odd_values(distinct[~missing_in(distinct)]))}. "
            f"Convert it to {_CONTENTS[self.kind]}."
        )

    def read_cell(self, cell: Any) -> float:
        """Encode one category, time or gap. Anything unusual raises KeyError or TypeError."""
        if cell is None or cell != cell:
            return np.nan
        if self.kind in TIME_KINDS and isinstance(cell, date if self.kind == "date" else timedelta):
            return days_of_object(cell)
        return self.code_of[cell]

    def narrow(self, codes: Array) -> tuple["Column", Array]:
        """Keep only the levels that `codes` uses, and renumber the codes to match."""
        used = weigh(codes, len(self.levels))[:-1] > 0
        if used.all():
            return self, codes
        return replace(self, levels=self.levels[used]), _recode(np.cumsum(used) - 1, codes)

    def _read_categories(self, coded: Coded, kind: Kind, what: str) -> tuple[Array, Coded | None]:
        keys = _as_levels(coded.values, kind, what)
        known = np.array([self.code_of.get(key, np.nan) for key in keys])
        codes = _recode(known, coded.codes)
        strange = np.isnan(known) & np.array([key is not None for key in keys])
        if not strange.any():
            return codes, None
        rows = look_up(np.append(strange, False), coded.codes)
        unseen = Coded(object_array(keys), np.where(rows, coded.codes, -1))
        return codes, unseen if rows.any() else None


def learn_column(name: str, values: Values, declared: bool) -> tuple[Column, Array]:
    """Describe and encode a column. `declared` says that the caller means categories."""
    what = f"Column {name!r}"
    kind, values = identify(values, what)
    if kind == "empty":
        column = Column(name, kind)
        return column, column.read(values)[0]
    if isinstance(values, Plain) and not declared and kind not in ("category", "boolean"):
        numbers = as_numbers(values, kind, what)
        if kind == "number":
            require_distinct_as_floats(values, what)
        return Column(name, kind), numbers

    coded = factorize(values)
    counts = weigh(coded.codes, len(coded.values))[:-1]
    keys = _as_levels(coded.values, kind, what)
    observed = [key for key, count in zip(keys, counts.tolist(), strict=True) if count]
    levels = [level for level in dict.fromkeys(observed) if level is not None]
    if not coded.ordered:
        levels = in_order(levels)
    column = Column(
        name, "boolean" if kind == "boolean" else "category", object_array(levels), coded.ordered
    )
    known = np.array([column.code_of.get(key, np.nan) for key in keys])
    if kind == "category" and not (declared or coded.declared):
        present = ~np.isnan(known)
        level_counts = np.bincount(known[present].astype(np.intp), counts[present])
        doubt = doubt_about(column.levels, level_counts.astype(np.intp), what)
        column = Column(name, kind, column.levels, column.ordered, doubt, is_text=True)
    return column, _recode(known, coded.codes)


def column_with_levels(name: str, values: Array, ordered: bool) -> Column:
    """Return a categorical column of these values. They are sorted unless `ordered`."""
    column, _ = learn_column(name, Coded(values, np.arange(len(values)), True, ordered), True)
    return column if column.is_categorical else Column(name, "category")


def ready_numbers(column: Values) -> Array | None:
    """Return a column of numbers that kernels can read as it is."""
    if not (isinstance(column, Plain) and column.gaps is None and column.days_of is None):
        return None
    values = column.values
    return values if values.dtype in KERNEL_DTYPES and values.flags.aligned else None


def in_order(levels: list[Any]) -> list[Any]:
    """Sort levels, with numbers before text in a column that has both."""
    words = [level for level in levels if type(level) is str]
    return sorted(level for level in levels if type(level) is not str) + sorted(words)


def _recode(new_codes: Array, codes: Array) -> Array:
    return look_up(np.concatenate([new_codes, _GAP], dtype=np.float32), codes)


def _as_levels(values: Array, kind: Kind, what: str) -> list[Any]:
    """Give each value the one form that it takes from every library, or None if it is missing."""
    if values.dtype.kind in "iu" and kind == "number":
        return list(values.tolist())
    missing = missing_in(values)
    if kind in TIME_KINDS:
        days = as_numbers(Plain(values), kind, what)
        values = format_days(np.nan_to_num(days)) if kind == "date" else days
    levels = [v if type(v) is str and v.isascii() else _as_level(v) for v in values.tolist()]
    for place in np.flatnonzero(missing):
        levels[place] = None
    return levels


def _as_level(value: Any) -> Any:
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, int):
        return value if type(value) is bool else int(value)
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        # Integers become floats when a gap joins them.
        return int(value) if float(value).is_integer() else float(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    # Unicode can spell one accented letter in two ways, and systems differ in which they write.
    return normalize("NFC", str.__str__(value) if isinstance(value, str) else str(value))
