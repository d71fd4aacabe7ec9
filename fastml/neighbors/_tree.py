"""Search through a KD-tree."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.threads import Job
from fastml._core.values import Array
from fastml._kernels import kd_tree
from fastml._kernels.kd_tree import PANEL_ROWS
from fastml.neighbors._finder import Finder, Floats, Found

TREE_FORMULAS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski")

# A subtree of up to this many cells is one task: short enough for Ctrl-C.
SUBTREE_CELLS = 2**19
# From this many queries on, sorting them by leaf saves more cache misses than it costs.
SORTED_QUERIES = 1024
_SECONDS_A_SPLIT_ROW = 4e-9
_CACHE_LINE = 64


class TreeFinder(Finder):
    """The arrays of a KD-tree; kd_tree.pyx describes them."""

    batch_size = 2048

    def __init__(
        self, points: Array, metric: dict[str, Any], leaf_size: int, n_jobs: int | None
    ) -> None:
        dtype = np.float32 if np.can_cast(points.dtype, np.float32) else np.float64
        points = np.ascontiguousarray(points, dtype)
        n_points, n_columns = points.shape
        self.metric = metric
        self.depth = max(n_points // max(leaf_size, PANEL_ROWS), 1).bit_length() - 1
        n_leaves = 2**self.depth
        self.panels = _aligned((-(-n_points // PANEL_ROWS), n_columns, PANEL_ROWS), dtype)
        self.boxes = _aligned((-(-2 * n_leaves // PANEL_ROWS), n_columns, 2, PANEL_ROWS), dtype)
        self.rows, self.first_rows = np.empty(n_points, np.int32), np.empty(2 * n_leaves, np.int32)
        self.axes, self.cuts = np.empty(n_leaves, np.int32), np.empty(n_leaves)
        self.seconds_a_query = 1e-6 + 1e-10 * n_columns * min(
            n_points, 30 * 2 ** min(n_columns, 40)
        )

        grow = partial(kd_tree.grow, self, self.panels, points, np.arange(n_points, dtype=np.int64))
        cost = (n_points * self.depth + points.size) * _SECONDS_A_SPLIT_ROW
        with Job(n_jobs, cost=cost, label="Building a KD-tree") as job:
            n_tasks = max(4 * job.n_threads - 3, points.size / SUBTREE_CELLS)
            top = min(math.ceil(math.log2(n_tasks)), self.depth)
            for level in range(top + 1):
                job.map(partial(grow, whole=level == top), range(2**level, 2 ** (level + 1)))
        kd_tree.enclose_branches(self, self.panels)

    def points(self) -> Array:
        n_points, n_columns = len(self.rows), self.panels.shape[1]
        points = np.empty((n_points, n_columns), self.panels.dtype)
        points[self.rows] = self.panels.transpose(0, 2, 1).reshape(-1, n_columns)[:n_points]
        return points

    def search(self, queries: Array, k: int, radii: Floats, job: Job) -> Found:
        found, _ = kd_tree.search(self, self.panels, self.metric, queries, k, radii, job.stop)
        return Found(*found)

    def panels_read(self, queries: Array, k: int) -> float:
        """Return how many panels of points and of boxes a query reads, on average."""
        radii, stop = np.full(len(queries), np.inf), np.zeros(1, np.int32)
        _, total = kd_tree.search(self, self.panels, self.metric, queries, k, radii, stop)
        return total / len(queries)

    def order(self, queries: Array, job: Job) -> NDArray[np.intp] | None:
        if len(queries) < SORTED_QUERIES:
            return None
        homes = np.empty(len(queries), np.uint16)

        def find_homes(start: int) -> None:
            part = slice(start, start + self.batch_size)
            rows = np.ascontiguousarray(queries[part], np.float64)
            kd_tree.find_homes(self.axes, self.cuts, rows, min(self.depth, 15), homes[part])

        job.map(find_homes, range(0, len(queries), self.batch_size))
        return homes.argsort(kind="stable")


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
