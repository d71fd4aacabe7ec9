"""Quantile regression forests (Meinshausen 2006): leaves that keep their rows' targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.memory import require_memory
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._core.weights import Weights
from fastml._kernels.quantiles import LeafMixer, list_by_leaf
from fastml.tree._descent import Descent
from fastml.tree._structure import Tree


def list_leaf_targets(
    tree: Tree, table: Table, targets: Floats, by_target: NDArray[np.intp], weights: Weights | None
) -> Floats:
    """Return two rows: each leaf's targets in order, and the share of the leaf that each reaches.

    `by_target` sorts the table's rows by target.
    """
    weights = np.ones(table.n_rows) if weights is None else weights
    rows = by_target[weights[by_target] > 0]
    leaves = Descent([tree]).leaves(table, 1)[rows, 0]
    return list_by_leaf(leaves, targets[rows], weights[rows], tree.node_count)


class QuantileFinder:
    """Finds the quantiles of the targets in the leaves that a row reaches."""

    def __init__(self, trees: Sequence[Tree], leaf_targets: Sequence[Floats]) -> None:
        if not all(map(_fit_together, trees, leaf_targets)):
            raise ValueError("The forest is damaged: its targets do not match its leaves.")
        self._n_trees = len(trees)
        self._mixer = LeafMixer(
            [(_starts(tree), *rows) for tree, rows in zip(trees, leaf_targets, strict=True)]
        )

    def find(
        self, descent: Descent, table: Table, quantiles: ArrayLike, n_jobs: int | None
    ) -> Floats:
        levels = _read_levels(quantiles)
        require_memory(8 * table.n_rows * levels.size, "a value for each row and quantile")
        found = np.empty((table.n_rows, levels.size))

        def find_block(rows: slice, job: Job) -> None:
            leaves = np.empty((rows.stop - rows.start, self._n_trees), np.int64)
            descent.find(table, rows, leaves, job)
            self._mixer.find_quantiles(leaves, levels.ravel(), found[rows], job.stop)

        descent.each_block(table, n_jobs, find_block, self._n_trees, 1 + levels.size)
        return found if levels.ndim else found[:, 0]


def _starts(tree: Tree) -> NDArray[np.int32]:
    counts = np.zeros(tree.node_count + 1, np.int32)
    counts[1:][tree.is_leaf] = tree.leaf_counts
    return counts.cumsum(dtype=np.int32)


def _fit_together(tree: Tree, rows: Floats) -> bool:
    counts = tree.leaf_counts
    if counts.min() < 1 or rows.shape != (2, counts.sum()) or rows.dtype != np.float64:
        return False
    rises = np.diff(rows[0], append=np.inf) >= 0
    rises[counts.cumsum() - 1] = True
    return bool(rises.all() and np.isfinite(rows).all())


def _read_levels(quantiles: Any) -> Floats:
    levels = np.asarray(quantiles)
    is_numeric = levels.dtype.kind in "fiu" and levels.ndim <= 1 and levels.size
    if not (is_numeric and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a list of them; got {quantiles!r}."
        )
    return levels.astype(np.float64)
