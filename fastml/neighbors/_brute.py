"""Searches that consider every point."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.output import is_sparse
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._kernels.scan import scan_dense, scan_given, scan_sparse
from fastml._kernels.screen import MAX_COLUMNS, Screen
from fastml.metrics._space import Space
from fastml.metrics.pairwise import Ruler, seconds_a_pair
from fastml.neighbors._finder import Finder, Flag, Found, join

# The screen serves queries that want at most one point in this many.
SCREENED_SHARE = 16
# The rows that place the screen's ball, and the cells that are rounded or copied in one task.
SAMPLE_ROWS = 128
TASK_CELLS = 2**18
# Queries that the screen gave up on get a finer one, if this many of them lie within this share of
# its radius from each other. Making a screen costs as much as measuring for about half that many.
CLUSTER_QUERIES = 24
CLUSTER_SHARE = 1 / 64
# Between these radii no square of a screened distance overflows or vanishes.
_SAFE_RADII = 1e-130, 1e130
_SECONDS_A_CELL = 2e-9


class DenseFinder(Finder):
    """Dense points, with a screen if the metric is Euclidean."""

    batch_size = 288

    def __init__(self, points: Array, space: Space, n_jobs: int | None) -> None:
        self._points = np.empty(points.shape, points.dtype)
        self.metric, self.screen = space.kernel_metric(), None
        self.seconds_a_query = 2e-6 + seconds_a_pair(space, points) * len(points)
        if can_screen(points, space):
            self.screen = _screen_around(points[:: len(points) // SAMPLE_ROWS], self._points)
        if self.screen is not None:
            self.seconds_a_query = 2e-6 + 1e-11 * (points.size + 8 * len(points))
        self._step = TASK_CELLS // points.shape[1] + 1

        def copy(start: int) -> None:
            end = start + self._step
            self._points[start:end] = points[start:end]
            if self.screen is not None:
                self.screen.round_points(start, end)

        with Job(n_jobs, cost=points.size * _SECONDS_A_CELL, label="Reading points") as job:
            job.map(copy, range(0, len(points), self._step))

    def points(self) -> Array:
        return self._points

    def search(self, queries: Array, k: int, radii: Floats, stop: Flag) -> Found:
        points, metric = self._points, self.metric
        if self.screen is None or (k * SCREENED_SHARE > len(points) and radii[0] == np.inf):
            return Found(*scan_dense(metric, queries, points, k, radii, stop))
        found, unanswered = self.screen.search(metric, queries, k, radii, stop)
        if not unanswered.any():
            return Found(*found)
        parts: list[tuple[Any, Found]] = [(slice(None), Found(*found))]
        for group in _clusters(queries, unanswered, CLUSTER_SHARE * self.screen.radius):
            if (screen := _screen_around(queries[group], points)) is not None:
                for start in range(0, len(points), self._step):
                    if not stop[0]:
                        screen.round_points(start, start + self._step)
                found, unanswered[group] = screen.search(
                    metric, queries[group], k, radii[group], stop
                )
                parts.append((group, Found(*found)))
        if unanswered.any():
            found = scan_dense(metric, queries[unanswered], points, k, radii[unanswered], stop)
            parts.append((unanswered, Found(*found)))
        return join(parts, len(queries))


class RulerFinder(Finder):
    """Sparse points, or any points under a callable metric."""

    def __init__(self, points: Any, space: Space) -> None:
        self.ruler = Ruler(space, points.copy())
        self.seconds_a_query = self.ruler.seconds_a_pair * points.shape[0]
        self.batch_size = 1 if space.formula is None else 256

    def points(self) -> Any:
        return self.ruler.points

    def search(self, queries: Any, k: int, radii: Floats, stop: Flag) -> Found:
        ruler = self.ruler
        if ruler.space.formula is not None:
            index = ruler.points, ruler.by_column
            metric = ruler.space.kernel_metric()
            return Found(*scan_sparse(metric, queries, *index, k, radii, stop))
        distances = np.empty((queries.shape[0], ruler.points.shape[0]))
        ruler.fill(queries, distances, n_jobs=1)
        if not (distances >= 0).all():
            raise ValueError(f"The metric returned {distances.min()}; distances must be 0 or more.")
        return Found(*scan_given(distances, k, radii))


class GivenFinder(Finder):
    """Points that are known only by their distances: a query is its row of them."""

    batch_size = 16

    def __init__(self, distances: Array) -> None:
        self._distances = distances.copy()
        self.seconds_a_query = 2e-6 + 5e-10 * len(distances)

    def points(self) -> Array:
        return self._distances

    def search(self, queries: Array, k: int, radii: Floats, stop: Flag) -> Found:
        return Found(*scan_given(np.ascontiguousarray(queries, np.float64), k, radii))


def brute_finder(points: Any, space: Space, n_jobs: int | None) -> Finder:
    if space.metric == "precomputed":
        return GivenFinder(points)
    if is_sparse(points) or space.formula is None:
        return RulerFinder(points, space)
    return DenseFinder(points, space, n_jobs)


def can_screen(points: Array, space: Space) -> bool:
    is_euclidean = space.formula in ("euclidean", "sqeuclidean")
    return is_euclidean and len(points) >= SAMPLE_ROWS and points.shape[1] <= MAX_COLUMNS


def _screen_around(sample: Array, points: Array) -> Screen | None:
    """Return an empty screen whose ball holds the sample, bar an outlier, with room to spare."""
    few = np.sort(sample[:: len(sample) // 9], axis=0)
    centre = few[len(few) // 2].astype(np.float64)
    radius = 3 * np.sort(_distances_to(centre, sample))[-2]
    return Screen(points, centre, radius) if _SAFE_RADII[0] < radius < _SAFE_RADII[1] else None


def _clusters(queries: Array, chosen: Array, radius: float) -> Iterator[Array]:
    """Yield the positions of groups of the chosen queries that lie close together."""
    rest = np.flatnonzero(chosen)
    for _ in range(len(rest) // CLUSTER_QUERIES):
        near = _distances_to(queries[rest[0]], queries[rest]) <= radius
        if near.sum() >= CLUSTER_QUERIES:
            yield rest[near]
        if len(rest := rest[~near]) < CLUSTER_QUERIES:
            return


def _distances_to(centre: Array, rows: Array) -> Floats:
    with np.errstate(over="ignore"):
        gaps = np.subtract(rows, centre, dtype=np.float64)
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
