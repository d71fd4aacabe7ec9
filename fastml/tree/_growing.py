"""Grow trees: the one route from a table and its targets to the grower, for every tree model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.ranks import SECONDS_A_CELL, rank_table
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.weights import Weights, counts_rows
from fastml._kernels.grow import Grower, thread_bytes
from fastml._kernels.nodes import REORDERED
from fastml._kernels.ranks import ColumnRanker
from fastml.tree._levels import level_starts, rank_levels, split_kinds
from fastml.tree._pruning import prune
from fastml.tree._structure import Tree

# Rows, nodes and ranks are 32-bit integers.
MAX_ROWS = 2**30
# Squares of targets, and sums of those, must be finite.
MAX_TARGET = 1e140

# A sparse table with a stored value in more than one of this many cells is quicker made dense.
_CELLS_A_STORED_VALUE = 12
# So few levels, searched in all columns, do not repay a sketch; boosting has its index for them.
_MOST_UNSKETCHED_LEVELS = 3
_SECONDS_A_VISIT = 2e-9  # of one row in one column of one node


@dataclass(frozen=True)
class Settings:
    """A tree's parameters, with fractions turned into counts."""

    criterion: str
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    ties_by_seed: bool
    n_cases: float  # the observations that the total weight stands for
    is_multiway: bool = False
    is_fractional: bool = False
    is_oblique: bool = False
    # C4.5's rules: limits on leaves count weight, and bind only two branches; a split must gain
    # something, after a charge for its threshold.
    follows_quinlan: bool = False
    rates_columns: bool = False  # for `Training.rate_columns`

    def needs_dense(self, table: Table) -> bool:
        """Whether a sparse table's columns must be compared in a way that only dense ones are."""
        shares_gaps = self.is_fractional and bool(np.isnan(table.data.data).any())
        return (
            shares_gaps or self.is_oblique or self.rates_columns or self.criterion == "gain_ratio"
        )


def growing_cost(table: Table, settings: Settings, n_trees: int = 1) -> float:
    """Estimate the seconds that ranking a table and growing trees on it take on one thread."""
    n_cells = table.data.nnz if table.is_sparse else table.n_rows * table.n_columns
    searched = n_cells if table.is_sparse else table.n_rows * (settings.max_features + 4)
    depth = min(settings.max_depth or math.inf, 1.5 * math.log2(2 * table.n_rows))
    if settings.is_oblique or settings.is_fractional or settings.criterion == "gain_ratio":
        searched *= 3
    if settings.criterion == "absolute_error":
        searched = 10 * table.n_rows * settings.max_features
    return float(n_cells * SECONDS_A_CELL + n_trees * searched * depth * _SECONDS_A_VISIT)


class Training:
    """A table ranked once, and its targets. Any number of trees can be grown on it at a time.

    `targets` are class codes if `n_classes` is positive, and otherwise numbers.
    """

    def __init__(
        self, table: Table, targets: NDArray[Any], n_classes: int, settings: Settings, job: Job
    ) -> None:
        _require_squarable(targets, n_classes)
        n_cells = table.n_rows * table.n_columns
        if table.is_sparse and (
            n_cells <= _CELLS_A_STORED_VALUE * table.data.nnz or settings.needs_dense(table)
        ):
            require_memory(n_cells * (table.data.dtype.itemsize + 4), "a dense copy of X")
            table = Table(table.schema, table.data.toarray(), table.n_rows)
        if settings.is_oblique:
            table = _as_matrix(table)
        require_memory(
            (4 * table.data.nnz if table.is_sparse else 5 * n_cells)
            + job.n_threads * thread_bytes(table.n_rows, n_classes, settings.criterion),
            f"growing trees on {table.n_rows:,} rows"
            + (f" with {n_classes:,} classes" if n_classes else ""),
        )
        self._table, self._targets, self._n_classes = table, targets, n_classes
        self._settings, self._job = settings, job
        self._kinds = split_kinds(table.schema, settings.is_multiway)
        self._level_starts = level_starts(table.schema, self._kinds)
        flags = {"is_multiway": settings.is_multiway, "is_fractional": settings.is_fractional}
        self._flags = {name: True for name, is_set in flags.items() if is_set}
        self._reordered = np.flatnonzero(self._kinds == REORDERED).tolist()
        is_shallow = (settings.max_depth or math.inf) <= _MOST_UNSKETCHED_LEVELS
        sketches = settings.max_features < table.n_columns or not is_shallow
        self._ranks = rank_table(table, job, sketches=sketches)
        self._target_ranks = None
        if settings.criterion == "absolute_error":
            self._target_ranks = ColumnRanker(table.n_rows).rank(targets)
        self._idle_growers: list[Grower] = []

    def prepare_rounds(self) -> NDArray[np.float64]:
        """Get ready to grow many trees together, one after another.

        Returns an array to which each writes what it predicts, before any pruning, for its rows.
        """
        table = self._table
        require_memory(0 if table.is_sparse else 7 * table.n_cells, "an index of this table")
        outputs = np.zeros(table.n_rows)
        self._shared_grower.prepare_rounds(outputs, self._job)
        return outputs

    def grow_together(self, weights: Weights | None, seed: int, *, are_drawn: bool = False) -> Tree:
        """Grow one tree on all the job's threads, and count finished rows as its progress."""
        job = self._job
        orders = job.map(lambda j: self._rank_levels(j, weights, are_drawn), self._reordered)
        level_ranks = _joined(orders)
        grower = self._shared_grower
        grower.start(weights, level_ranks, seed, True, job.stop, job.done)
        job.map(grower.work, range(job.n_threads))
        return job.map(lambda grower: self._finish(grower, level_ranks), [grower])[0]

    def grow_alone(self, weights: Weights | None, seed: int, *, are_drawn: bool) -> Tree:
        """Grow one tree in a task of the job. `are_drawn` weights are a bootstrap's counts."""
        level_ranks = _joined([self._rank_levels(j, weights, are_drawn) for j in self._reordered])
        try:
            grower = self._idle_growers.pop()
        except IndexError:
            grower = self._new_grower(1)
        grower.start(weights, level_ranks, seed, False, self._job.stop, np.zeros(1, np.int64))
        grower.work(0)
        tree = self._finish(grower, level_ranks)
        self._idle_growers.append(grower)
        return tree

    @cached_property
    def _shared_grower(self) -> Grower:
        return self._new_grower(self._job.n_threads)

    def rate_columns(self, weights: Weights | None) -> NDArray[np.float64]:
        """Return what `Grower.rate_columns` does for the root of a tree."""
        job, grower = self._job, self._new_grower(1)
        level_ranks = _joined([self._rank_levels(j, weights, False) for j in self._reordered])
        grower.start(weights, level_ranks, 0, False, job.stop, job.done)
        return job.map(Grower.rate_columns, [grower])[0]

    def _new_grower(self, n_threads: int) -> Grower:
        return Grower(
            self._table.data,
            self._ranks,
            self._kinds,
            self._level_starts,
            self._targets,
            self._n_classes,
            self._settings,
            n_threads,
            (self._table.schema.n_levels == 0).view(np.uint8)
            if self._settings.is_oblique
            else None,
            self._target_ranks,
        )

    def _rank_levels(self, column: int, weights: Weights | None, drawn: bool) -> NDArray[np.int32]:
        n_levels = int(self._table.schema.n_levels[column])
        repeats = not drawn and counts_rows(weights)
        return rank_levels(self._table.column(column), n_levels, self._targets, weights, repeats)

    def _finish(self, grower: Grower, level_ranks: NDArray[np.int32]) -> Tree:
        self._job.raise_if_stopped()
        parts: dict[str, Any] = grower.finish() | self._flags
        tree = Tree(self._table.schema, self._n_classes, level_ranks=level_ranks, **parts)
        alpha = self._settings.ccp_alpha
        return prune(tree, alpha, self._job) if alpha else tree


def _as_matrix(table: Table) -> Table:
    require_memory(8 * table.n_cells, "a float64 copy of X")
    data = np.stack(table.data, 1, dtype=float) if isinstance(table.data, list) else table.data
    return Table(table.schema, np.ascontiguousarray(data, np.float64), table.n_rows)


def _joined(parts: list[NDArray[np.int32]]) -> NDArray[np.int32]:
    return np.concatenate(parts) if parts else np.empty(0, np.int32)


def require_within_limits(table: Table) -> None:
    """Refuse a table too large for the grower's indices."""
    if table.n_rows > MAX_ROWS:
        raise ValueError(f"X has {table.n_rows:,} rows, but a tree takes at most {MAX_ROWS:,}.")


def _require_squarable(targets: NDArray[Any], n_classes: int) -> None:
    if not n_classes and (largest := max(targets.max(), -targets.min())) > MAX_TARGET:
        raise ValueError(
            f"y reaches {largest:g} in size, but beyond {MAX_TARGET:g} its squares overflow. "
            "Scale it down."
        )
