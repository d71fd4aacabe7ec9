"""The first pass: the columns, categories and classes on which all partitions must agree."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastml._core.column import Column, column_with_levels, in_order
from fastml._core.estimator import Estimator
from fastml._core.frames import open_source
from fastml._core.schema import Schema, read_table
from fastml._core.table import Table
from fastml._core.targets import encode_column, encode_labels
from fastml._core.text import doubt_about
from fastml._core.values import Array, Floats, Plain, factorize, object_array, quote
from fastml._core.vectors import read_finite_numbers
from fastml._core.weights import Weights, counts_rows, read_weights
from fastml.distributed._partitions import Raw

# Every task carries the levels, so a column of identifiers must be stopped before it is gathered.
MAX_LEVELS = 2**20


class Tally(NamedTuple):
    """A column, with the rows and the weight of each level and then of the gaps."""

    column: Column
    totals: Floats

    @classmethod
    def of(cls, table: Table, index: int, weights: Weights | None, X: Any) -> "Tally":
        column = table.schema.special[index]
        if not column.is_categorical:
            weight = table.n_rows if weights is None else weights.sum()
            return cls(column, np.array([[table.n_rows], [weight]], np.float64))
        totals = [table.level_weights(index), table.level_weights(index, weights)]
        tally = cls(column, np.array(totals, np.float64))
        if not column.ordered:
            return tally
        # Only the levels that this partition lacks can place its own among the others'.
        declared = factorize(open_source(X).column(index)).values
        return tally.with_levels(column_with_levels(column.name, declared, True).levels)

    def with_levels(self, levels: Array) -> "Tally":
        """Return the tally of these levels, in their order."""
        own, totals = self.column.code_of, np.pad(self.totals, [(0, 0), (0, 1)])
        slots = [own.get(level, -1) for level in levels.tolist()]
        return Tally(replace(self.column, levels=levels), totals[:, [*slots, len(own)]])

    def merge(self, other: "Tally") -> "Tally":
        ours, theirs = self.column, other.column
        if ours.kind == "empty" != theirs.kind:
            return other.merge(self)
        if theirs.kind != "empty":
            _require_alike(ours, theirs)
        levels = object_array(list(ours.code_of | theirs.code_of))
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"Column {ours.name!r} has over {MAX_LEVELS:,} distinct values, such as "
                f"{quote(levels[:3])}, which is the limit for categories. Drop it, or derive "
                "features from it."
            )
        column = replace(ours, levels=levels, is_text=ours.is_text or theirs.is_text)
        return Tally(column, self.with_levels(levels).totals + other.with_levels(levels).totals)

    def settled(self, by_weight: bool) -> "Tally":
        """Sort the levels, keep those that have rows or weight, and judge the text as a whole."""
        column = self.column
        levels = column.levels[self.totals[int(by_weight), :-1] > 0].tolist()
        column, totals = self.with_levels(
            object_array(levels if column.ordered else in_order(levels))
        )
        counts, what = totals[0, :-1].astype(np.intp), f"Column {column.name!r}"
        doubt = column.is_text and levels and doubt_about(column.levels, counts, what)
        return Tally(replace(column, doubt=doubt or ""), totals)


@dataclass(frozen=True)
class Survey:
    """What some partitions hold. Columns of plain numbers have no tally."""

    numbers: Schema  # as if every column were one of them
    tallies: dict[int, Tally]
    is_sparse: bool
    n_rows: int
    n_cells: int
    weight: float
    counted: bool  # whether the weights stand for repeated rows
    classes: Array
    class_weights: Floats

    @classmethod
    def of(cls, raw: Raw, categorical_features: Any, has_classes: bool) -> "Survey":
        table = read_table(raw.X, categorical_features, lenient=True)
        schema, weights = table.schema, weights_of(raw)
        classes, totals = np.empty(0), np.empty(0)
        if has_classes:
            classes, codes = encode_labels(raw.y, table.n_rows)
            totals = np.bincount(codes, weights).astype(np.float64)
        return cls(
            Schema(schema.n_columns, schema.labels, {}),
            {index: Tally.of(table, index, weights, raw.X) for index in schema.special},
            table.is_sparse,
            table.n_rows,
            table.n_cells,
            table.n_rows if weights is None else float(weights.sum()),
            counts_rows(weights),
            classes,
            totals,
        )

    def merge(self, other: "Survey") -> "Survey":
        if self.numbers != other.numbers or self.is_sparse != other.is_sparse:
            raise ValueError(
                "The partitions of X must have the same columns, and be all dense or all sparse; "
                f"got {self.numbers} and {other.numbers}."
            )
        tallies = {}
        for index in sorted(self.tallies.keys() | other.tallies.keys()):
            ours, theirs = self.tallies.get(index), other.tallies.get(index)
            if ours and theirs:
                tallies[index] = ours.merge(theirs)
            elif (only := ours or theirs) and only.column.kind != "empty":
                _require_alike(only.column, self.numbers.columns[index])
        classes, totals = self.classes, self.class_weights
        if len(classes):
            labels = Plain(np.concatenate([classes, other.classes]))
            classes, codes = encode_column(labels, "y", fractions=True)
            totals = np.bincount(codes, np.concatenate([totals, other.class_weights])).astype(float)
        return replace(
            self,
            tallies=tallies,
            n_rows=self.n_rows + other.n_rows,
            n_cells=self.n_cells + other.n_cells,
            weight=self.weight + other.weight,
            counted=self.counted and other.counted,
            classes=classes,
            class_weights=totals,
        )


class Outline(Table):
    """The whole table without its rows: its schema, its size, and the weight of each level.

    With `by_weight`, a level that has no weight is not in the schema.
    """

    def __init__(self, survey: Survey, by_weight: bool = False) -> None:
        tallies = {j: tally.settled(by_weight) for j, tally in survey.tallies.items()}
        schema = survey.numbers.with_columns({j: tally.column for j, tally in tallies.items()})
        data: Any = np.empty((0, schema.n_columns))
        if survey.is_sparse:
            from scipy.sparse import csr_array

            data = csr_array(data)
        super().__init__(schema, data, survey.n_rows)
        self.totals: dict[int, Floats] = {j: tally.totals[1] for j, tally in tallies.items()}
        self._n_cells = survey.n_cells

    @property
    def n_cells(self) -> int:
        return self._n_cells

    def level_weights(self, index: int, weights: Array | None = None) -> Array:
        return self.totals[index]


def adopt_outline(model: Estimator, survey: Survey, by_weight: bool = False) -> Outline:
    """Give a model the schema of the whole table, and return the table's outline."""
    outline = Outline(survey, by_weight)
    outline.schema.refuse_doubtful_text()
    model._adopt_schema(outline.schema)
    return outline


def weights_of(raw: Raw) -> Weights | None:
    """Read a partition's weights, which may all be zero."""
    if raw.sample_weight is None:
        return None
    weights = read_finite_numbers(raw.sample_weight, raw.X.shape[0], "sample_weight")
    return read_weights(weights, len(weights)) if weights.any() else weights


def _require_alike(ours: Column, theirs: Column) -> None:
    if ours.kind != theirs.kind:
        raise ValueError(
            f"Column {ours.name!r} is of kind {ours.kind!r} in one partition and {theirs.kind!r} "
            "in another. Give it one dtype."
        )
    if (ours.ordered or theirs.ordered) and ours != theirs:
        raise ValueError(
            f"Column {ours.name!r} has ordered categories that differ between partitions: "
            f"{quote(ours.levels)} and {quote(theirs.levels)}. Give it one dtype."
        )
