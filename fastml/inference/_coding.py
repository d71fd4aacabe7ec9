"""From a formula's terms to the table that a model is fitted on.

A factor's first level is left out wherever an earlier term already spans it, so the columns have
full rank if the data allow. A term of categories alone stays one column of codes, a code for each
combination of levels that occurs, and is never expanded into indicators here.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from fastml._core.codes import integer_codes
from fastml._core.column import Column
from fastml._core.memory import require_memory
from fastml._core.schema import Schema, read_table
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Array, Plain, Values, object_array, quote
from fastml.inference._contrasts import CONTRASTS, TREATMENT
from fastml.inference._excerpt import Excerpt, Gathered
from fastml.inference._expressions import evaluate, is_intact, variables_of
from fastml.inference._parsing import Formula

_SECONDS_A_CELL = 2e-9


@dataclass
class Piece:
    """The part of a term in which the `reduced` factors lack a level, and the others have all.

    If it is one column of codes, `cells` are the combinations of levels that have a coefficient,
    numbered with the first factor changing fastest.
    """

    term: int
    reduced: list[int]
    factors: list[int]
    cells: Array | None = None


class Outputs(NamedTuple):
    """Each coefficient's name and term, but for the intercept, and the model's table."""

    names: list[str]
    owners: Array
    schema: Schema


class Coding:
    """What a formula has learned of its factors.

    `schema` is that of the factors' values, and `starts` has each factor's first column in it.
    `shares` has, for each categorical factor, the share of the training weight in each level.
    """

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "outputs"}

    @property
    def variables(self) -> list[str]:
        return variables_of(*(factor.expression for factor in self.formula.factors))

    @property
    def term_names(self) -> list[str]:
        factors = self.formula.factors
        return [":".join(factors[f].text for f in term) for term in self.formula.terms]

    def learn(self, rows: Excerpt, weights: Array | None, n_jobs: int | None) -> Table:
        """Learn the transforms and levels, and return the model's table of the same rows."""
        source, self.starts = self._evaluate(rows)
        declared = [self.starts[f] for f, it in enumerate(self.formula.factors) if it.declared]
        values = self._in_given_order(_read_factors(source, declared, n_jobs))
        self.schema = values.schema
        self.shares: dict[int, Array] = {}
        for factor, start in enumerate(self.starts[:-1]):
            if self.schema.columns[start].is_categorical:
                totals = values.level_weights(start, weights)[:-1]
                self.shares[factor] = totals / totals.sum()
        self.pieces = list(self._find_pieces())
        for piece in self.pieces:
            if self._stays_coded(piece):
                piece.cells = self._find_cells(piece, values)
        return self._expand(values, n_jobs)

    def read(self, rows: Excerpt, n_jobs: int | None) -> Table:
        """Return the model's table of new rows."""
        if not rows.n_rows:  # a model takes no empty table, so it gets a row that nobody reads
            return Table(self.outputs.schema, np.zeros((1, self.outputs.schema.n_columns)), 1)
        return self._expand(self.schema.read(self._evaluate(rows)[0], n_jobs), n_jobs)

    def is_intact(self) -> bool:
        """Say whether loaded expressions can run nothing but known functions."""
        factors = [self.formula.response, *self.formula.factors]
        return "outputs" not in vars(self) and all(is_intact(f.expression) for f in factors)

    def _evaluate(self, rows: Excerpt) -> tuple[Gathered, list[int]]:
        """Return the factors' columns, and where each factor's begin."""
        labels: list[str] = []
        columns: list[Values] = []
        starts = [0]
        for factor in self.formula.factors:
            values = evaluate(factor.expression, rows.columns, factor.text)
            if isinstance(values, Plain) and values.values.ndim == 2:
                if factor.declared:
                    raise ValueError(f"{factor.text} must make categories of one column.")
                labels += [f"{factor.text}[{k + 1}]" for k in range(len(values.values))]
                columns += map(Plain, values.values)
            else:
                labels.append(factor.text)
                columns.append(values)
            starts.append(len(columns))
        if not columns:  # a model needs some column, and one level makes no coefficient
            labels, columns = ["1"], [Plain(np.ones(rows.n_rows, bool))]
        return Gathered(labels, columns, rows.n_rows), starts

    def _in_given_order(self, values: Table) -> Table:
        """Order each factor by its `levels`, leaving out those that do not occur."""
        columns = {}
        for factor, start in zip(self.formula.factors, self.starts, strict=False):
            if factor.levels is None:
                continue
            column = values.schema.special[start]
            if others := [level for level in column.code_of if level not in factor.levels]:
                raise ValueError(f"The levels of {factor.text} lack {quote(others)}, which occur.")
            order = sorted(column.code_of, key=factor.levels.index)
            columns[start] = replace(column, levels=object_array(order))
        return values.schema.with_columns(columns).read(values)

    def _find_pieces(self) -> Iterator[Piece]:
        spanned: set[frozenset[int]] = {frozenset()} if self.formula.intercept else set()
        for place, term in enumerate(self.formula.terms):
            categorical = [factor for factor in term if factor in self.shares]
            numeric = [factor for factor in term if factor not in self.shares]
            # A term spans the reduced product of each subset of its categorical factors.
            needed: list[dict[int, bool]] = []
            for size in range(len(categorical) + 1):
                for subset in combinations(categorical, size):
                    if (key := frozenset([*numeric, *subset])) not in spanned:
                        spanned.add(key)
                        _absorb(needed, dict.fromkeys(subset, True))
            for is_reduced in needed:
                factors = [factor for factor in term if factor in numeric or factor in is_reduced]
                yield Piece(place, [f for f in is_reduced if is_reduced[f]], factors)

    def _stays_coded(self, piece: Piece) -> bool:
        """Say whether the model would expand a column of codes into just this piece's columns."""
        return (
            all(factor in self.shares for factor in piece.factors)
            and all(self.formula.factors[f].contrast == TREATMENT for f in piece.reduced)
            and bool(piece.reduced) == self.formula.intercept
        )

    def _levels(self, factor: int) -> Array:
        return self.schema.special[self.starts[factor]].levels

    def _omitted(self, factor: int) -> int:
        """Return the code of the level that a reduced factor has no column for."""
        chosen, column = self.formula.factors[factor], self.schema.special[self.starts[factor]]
        if chosen.reference is None:
            return len(column.levels) - 1 if CONTRASTS[chosen.contrast].omits_last else 0
        if chosen.reference not in column.levels.tolist():
            raise ValueError(
                f"{chosen.text} has no level {chosen.reference!r}. Its levels are "
                f"{quote(column.levels, 20)}."
            )
        return column.code_of[chosen.reference]

    def _shape(self, piece: Piece) -> list[int]:
        return [len(self._levels(factor)) for factor in piece.factors]

    def _locate(self, piece: Piece, values: Table) -> Array:
        """Return each row's cell, or -1 if one of its levels is unknown."""
        cells, stride = np.zeros(1), 1.0
        for factor in piece.factors:
            cells = cells + values.column(self.starts[factor]) * np.float64(stride)
            stride *= len(self._levels(factor))
        return integer_codes(cells)

    def _is_baseline(self, piece: Piece) -> Array:
        """Say of each cell whether it has the omitted level of some factor."""
        baseline = np.zeros(self._shape(piece), bool, order="F")
        for axis, factor in enumerate(piece.factors):
            if factor in piece.reduced:
                np.moveaxis(baseline, axis, 0)[self._omitted(factor)] = True
        return baseline.ravel("F")

    def _find_cells(self, piece: Piece, values: Table) -> Array:
        n_cells = math.prod(self._shape(piece))
        require_memory(16 * n_cells, f"The {n_cells:,} cells of {self.term_names[piece.term]}")
        occurs = np.bincount(self._locate(piece, values), minlength=n_cells) > 0
        return np.flatnonzero(occurs & ~self._is_baseline(piece))

    def _choices(self, piece: Piece, factor: int) -> list[int]:
        """Return the factor's levels that get a column, or its own columns if it is numeric."""
        if factor not in self.shares:
            return list(range(self.starts[factor], self.starts[factor + 1]))
        omitted = self._omitted(factor) if factor in piece.reduced else -1
        return [code for code in range(len(self._levels(factor))) if code != omitted]

    def _columns(self, piece: Piece) -> Iterator[tuple[int, ...]]:
        """Give each of a piece's coefficients as one choice a factor."""
        if piece.cells is not None:
            codes = np.unravel_index(piece.cells, self._shape(piece), order="F")
            return zip(*(axis.tolist() for axis in codes), strict=True)
        choices = [self._choices(piece, factor) for factor in reversed(piece.factors)]
        return (picks[::-1] for picks in product(*choices))

    def _name(self, piece: Piece, picks: tuple[int, ...]) -> str:
        parts = []
        for factor, choice in zip(piece.factors, picks, strict=True):
            operand = self.formula.factors[factor]
            if factor in self.shares:
                level, label = self._levels(factor)[choice], CONTRASTS[operand.contrast].label
                own = label(level, choice) if factor in piece.reduced else f"[{level}]"
                parts.append(operand.text + own)
            else:
                parts.append(self.schema.columns[choice].name)
        return ":".join(parts)

    @cached_property
    def outputs(self) -> Outputs:
        names: list[str] = []
        owners: list[int] = []
        labels: list[str] = []
        special, term_names = {}, self.term_names
        for piece in self.pieces:
            own = [self._name(piece, picks) for picks in self._columns(piece)]
            names += own
            owners += [piece.term] * len(own)
            if piece.cells is None:
                labels += own
            else:
                levels = object_array(["baseline"] * bool(piece.reduced) + own)
                # With no name of its own, the column lends its indicators those of its levels.
                special[len(labels)] = Column("", "category", levels)
                labels.append(term_names[piece.term])
        if not labels:
            labels, special = ["1"], {0: Column("1", "category", object_array(["baseline"]))}
        return Outputs(names, np.array(owners, np.intp), Schema(len(labels), labels, special))

    def _expand(self, values: Table, n_jobs: int | None) -> Table:
        dense = [piece for piece in self.pieces if piece.cells is None]
        width = sum(math.prod(len(self._choices(p, f)) for f in p.factors) for p in dense)
        require_memory(8 * values.n_rows * width, f"A formula of {width:,} columns")

        def make(task: tuple[Piece, Any]) -> Array:
            piece, picks = task
            if piece.cells is not None:
                return self._codes(piece, piece.cells, values)
            pairs = zip(piece.factors, picks, strict=True)
            return reduce(_multiply, (self._operand(piece, *pair, values) for pair in pairs))

        tasks = [
            (piece, picks)
            for piece in self.pieces
            for picks in (self._columns(piece) if piece.cells is None else [None])
        ]
        n_made = sum(piece.cells is not None or len(piece.factors) > 1 for piece, _ in tasks)
        with Job(n_jobs, cost=n_made * values.n_rows * _SECONDS_A_CELL, label="Coding") as job:
            data = job.map(make, tasks) or [np.zeros(values.n_rows, np.float32)]
        return Table(self.outputs.schema, data, values.n_rows)

    def _codes(self, piece: Piece, cells: Array, values: Table) -> Array:
        """Return a coded piece's column. A cell that training lacked is unknown, which is NaN."""
        code_of: Array = np.append(np.where(self._is_baseline(piece), 0, np.nan), np.nan)
        code_of[cells] = np.arange(len(cells)) + bool(piece.reduced)
        if len(piece.factors) == 1 and np.array_equal(code_of[:-1], np.arange(len(code_of) - 1)):
            return values.column(self.starts[piece.factors[0]])
        return np.asarray(code_of.astype(np.float32).take(self._locate(piece, values)))

    def _operand(self, piece: Piece, factor: int, choice: int, values: Table) -> Array:
        """Return a numeric column, or a level's contrast, in which unknown is the average."""
        if factor not in self.shares:
            return values.column(choice)
        codes, shares = values.column(self.starts[factor]), self.shares[factor]
        name = self.formula.factors[factor].contrast if factor in piece.reduced else TREATMENT
        if name == TREATMENT and self.starts[factor] not in values.unseen:
            return np.asarray(codes == choice).view(np.int8)
        by_level = CONTRASTS[name].column(np.arange(len(shares)), choice)
        return np.append(by_level, (by_level * shares).sum()).take(integer_codes(codes))


def _absorb(pieces: list[dict[int, bool]], new: dict[int, bool]) -> None:
    """Add a piece. `rest` and `rest` times a reduced factor make `rest` times the full one."""
    for factor in new:
        rest = {other: reduced for other, reduced in new.items() if other != factor}
        if new[factor] and rest in pieces:
            pieces.remove(rest)
            return _absorb(pieces, new | {factor: False})
    return pieces.append(new)


def _multiply(a: Array, b: Array) -> Array:
    return np.asarray(np.multiply(a, b, dtype=np.float64))


def _read_factors(source: Gathered, declared: list[int], n_jobs: int | None) -> Table:
    values = read_table(source, declared, n_jobs, lenient=True)
    for index, column in values.schema.special.items():
        if column.doubt and index not in declared:
            raise ValueError(f"{column.doubt} In a formula, C({column.name}) means categories.")
    return values
