"""Search through a KD-tree."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._kernels.kd_tree import PANEL_ROWS, Tree
from fastml.neighbors._finder import NO_STOP, Finder, Flag, Found

TREE_FORMULAS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski")

# A subtree of up to this many cells is one task: short enough for Ctrl-C.
SUBTREE_CELLS = 2**19
# From this many queries on, sorting them by leaf saves more cache misses than it costs.
SORTED_QUERIES = 1024
_SECONDS_A_SPLIT_ROW = 4e-9


class TreeFinder(Finder):
    """A KD-tree of the points, in float32 where that holds them exactly."""

    batch_size = 2048

    def __init__(
        self, points: Array, metric: dict[str, Any], leaf_size: int, n_jobs: int | None
    ) -> None:
        dtype = np.float32 if np.can_cast(points.dtype, np.float32) else np.float64
        points = np.ascontiguousarray(points, dtype)
        n_points, n_columns = points.shape
        self.depth = max(n_points // max(leaf_size, PANEL_ROWS), 1).bit_length() - 1
        self.tree = Tree(points, self.depth, metric)
        n_read = min(n_points, 30 << min(n_columns, 40))
        self.seconds_a_query = 1e-6 + 1e-10 * n_columns * n_read
        grow = partial(self.tree.grow, points, np.arange(n_points, dtype=np.int64))
        cost = (n_points * self.depth + points.size) * _SECONDS_A_SPLIT_ROW
        with Job(n_jobs, cost=cost, label="Building a KD-tree") as job:
            n_tasks = max(4 * job.n_threads - 3, points.size / SUBTREE_CELLS)
            top = min(math.ceil(math.log2(n_tasks)), self.depth)
            for level in range(top + 1):
                job.map(partial(grow, whole=level == top), range(2**level, 2 ** (level + 1)))
        self.tree.enclose_branches()

    def points(self) -> Array:
        panels, rows = self.tree.panels, self.tree.rows
        points = np.empty((len(rows), panels.shape[1]), panels.dtype)
        points[rows] = panels.transpose(0, 2, 1).reshape(-1, panels.shape[1])[: len(rows)]
        return points

    def search(self, queries: Array, k: int, radii: Floats, stop: Flag) -> Found:
        return Found(*self.tree.search(queries, k, radii, stop)[0])

    def panels_read(self, queries: Array, k: int) -> float:
        """Return how many panels of points and of boxes a query reads, on average."""
        _, total = self.tree.search(queries, k, np.full(len(queries), np.inf), NO_STOP)
        return total / len(queries)

    def order(self, queries: Array, job: Job) -> NDArray[np.intp] | None:
        if len(queries) < SORTED_QUERIES:
            return None
        homes = np.empty(len(queries), np.uint16)

        def find_homes(start: int) -> None:
            part = slice(start, start + self.batch_size)
            rows = np.ascontiguousarray(queries[part], np.float64)
            self.tree.find_homes(rows, min(self.depth, 15), homes[part])

        job.map(find_homes, range(0, len(queries), self.batch_size))
        return homes.argsort(kind="stable")
