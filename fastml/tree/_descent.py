"""Predict with one tree or many, on all threads."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.descend import Walker
from fastml._kernels.subtrees import find_parents
from fastml.tree._levels import level_starts

if TYPE_CHECKING:
    from fastml.tree._structure import Tree


_SECONDS_A_WALK = 2e-8
_SECONDS_A_ROUTE = 2e-7
_SECONDS_A_CELL = 5e-10
# Each task reads all of the trees, so tasks are few and long, up to this many rows times classes.
_MOST_TASK_VALUES = 2**18


class Routes(NamedTuple):
    """What the kernel needs to walk a tree with any kinds of split: see `routes.pxd`."""

    is_fractional: bool
    starts: NDArray[np.int32]
    children: NDArray[np.int32]
    levels: NDArray[np.int32]
    shares: Floats
    values: Floats
    term_columns: NDArray[np.int32]
    terms: Floats


def _map_routes(tree: "Tree") -> Routes:
    parents = find_parents(tree.nodes["right"])
    children = parents.argsort(kind="stable").astype(np.int32)
    starts = np.bincount(parents + 1, minlength=tree.node_count + 1).cumsum(dtype=np.int32)
    levels = tree.branch_levels[children] if len(tree.branch_levels) else children
    with np.errstate(all="ignore"):  # only a damaged tree's numbers can overflow
        weights = tree.sum_leaves(tree.leaf_weights / tree.leaf_weights.max())
        shares, values = weights[children] / weights[parents[children]], tree.node_values()
    return Routes(
        tree.is_fractional, starts, children, levels, shares, values, tree.term_columns, tree.terms
    )


class Descent:
    """Sends a table's rows down some trees that share a schema, and split its columns alike."""

    def __init__(self, trees: Sequence["Tree"], *, is_routed: bool = False) -> None:
        first, kinds = trees[0], trees[0].column_kinds
        self._width, self._n_trees = first.max_n_classes, len(trees)
        if any(tree.is_multiway != first.is_multiway for tree in trees):
            raise ValueError("Multiway trees and two-way trees cannot predict as one model.")
        is_routed |= any(t.is_fractional or len(t.branch_levels) or len(t.terms) for t in trees)
        self._seconds = _SECONDS_A_ROUTE if is_routed else _SECONDS_A_WALK
        self._walker = Walker(
            [(t.words, t.leaf_classes, t.leaf_shares, t.level_ranks) for t in trees],
            kinds,
            level_starts(first.schema, kinds),
            first.class_count,
            [_map_routes(tree) for tree in trees] if is_routed else [],
        )

    def mean_values(self, table: Table, n_jobs: int | None) -> Floats:
        """Return the mean over the trees of each row's class shares, or of its target, as a row."""
        require_memory(8 * table.n_rows * self._width, "a probability for each row and class")
        means = np.zeros((table.n_rows, self._width))
        self.each_block(
            table, n_jobs, lambda rows, job: self._average(table, rows, means[rows], job)
        )
        return means

    def likeliest(self, table: Table, n_jobs: int | None) -> NDArray[np.intp]:
        """Return the position of the greatest of each row's `mean_values`."""
        classes = np.empty(table.n_rows, np.intp)

        def choose(rows: slice, job: Job) -> None:
            means = np.zeros((rows.stop - rows.start, self._width))
            self._average(table, rows, means, job)
            means.argmax(1, out=classes[rows])

        self.each_block(table, n_jobs, choose)
        return classes

    def leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.int64]:
        """Return the leaf that each row reaches in each tree."""
        require_memory(8 * table.n_rows * self._n_trees, "a leaf for each row and tree")
        leaves = np.empty((table.n_rows, self._n_trees), np.int64)
        self.each_block(table, n_jobs, lambda rows, job: self.find(table, rows, leaves[rows], job))
        return leaves

    def parts(self, table: Table, weights: Floats, job: Job) -> tuple[NDArray[Any], ...]:
        """For one routed tree, return the node, row and share of each part of the weighted rows."""
        parts = self._walker.find_parts(table.data, weights, job.stop)
        job.raise_if_stopped()
        if parts is None:
            table.require_finite()
        return parts or ()

    def add_votes(
        self, table: Table, voters: NDArray[np.uint64] | None, sums: Floats, n_jobs: int | None
    ) -> None:
        """Add to each row of `sums` the values of the trees in its `voters` word, or of all."""

        def add(rows: slice, job: Job) -> None:
            self._add(table, rows, sums[rows], job, None if voters is None else voters[rows])

        self.each_block(table, n_jobs, add)

    def find(self, table: Table, rows: slice, leaves: NDArray[np.int64], job: Job) -> None:
        """Write the leaves of one block of rows."""
        if not self._walker.find_leaves(table.data, rows.start, leaves, job.stop):
            table.require_finite()
        job.raise_if_stopped()

    def each_block(
        self,
        table: Table,
        n_jobs: int | None,
        task: Callable[[slice, Job], Any],
        width: int = 0,
        effort: float = 1,
    ) -> None:
        """Run `task` on blocks of rows that cover the table.

        It holds `width` values for each row, and takes `effort` times as long as the walks alone.
        """
        n_rows = table.n_rows
        n_cells = table.data.nnz if table.is_sparse else n_rows * table.n_columns
        cost = n_rows * self._n_trees * effort * self._seconds + n_cells * _SECONDS_A_CELL
        with Job(n_jobs, cost=cost, label="Predicting", total=n_rows) as job:
            n_rounds = 1 + n_rows * (width or self._width) // (_MOST_TASK_VALUES * job.n_threads)
            step = -(-n_rows // (n_rounds * job.n_threads))

            def run(start: int) -> None:
                stop = min(start + step, n_rows)
                task(slice(start, stop), job)
                job.advance(stop - start)

            job.map(run, range(0, n_rows, step))

    def _add(
        self, table: Table, rows: slice, sums: Floats, job: Job, voters: NDArray[np.uint64] | None
    ) -> None:
        if not self._walker.add_values(table.data, rows.start, sums, job.stop, voters):
            table.require_finite()

    def _average(self, table: Table, rows: slice, means: Floats, job: Job) -> None:
        self._add(table, rows, means, job, None)
        if self._n_trees > 1:
            means /= self._n_trees
