"""Searches that consider every point."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.blocks import map_blocks
from fastml._core.values import Array, Floats
from fastml._kernels.scan import scan_dense, scan_given, scan_sparse
from fastml._kernels.screen import MAX_COLUMNS, Screen
from fastml.metrics._space import Space
from fastml.metrics.pairwise import Ruler, by_column, seconds_a_pair
from fastml.neighbors._finder import Finder, Flag, Found, join

# The screen serves queries that want at most one point in this many.
SCREENED_SHARE = 16
# The rows that place the screen's ball.
SAMPLE_ROWS = 128
# The cells that a finer screen rounds between looks at the stop flag.
TASK_CELLS = 2**18
# Queries that the screen gave up on get a finer one, if this many of them lie within this share of
# its radius from each other. Making a screen costs as much as measuring for about half that many.
CLUSTER_QUERIES = 24
CLUSTER_SHARE = 1 / 64
# Bytes pay on tables of this many columns and rows, for this many queries at once. With fewer
# columns they save little, with more their error passes too many points, and with fewer rows the
# limits stay too loose.
BYTE_COLUMNS = range(64, 321)
BYTE_ROWS = 16384
BYTE_QUERIES = 1000
# Bytes reach this many times as far from the centre as the median row lies.
BYTE_REACH = 1.12
# Between these radii no square of a screened distance overflows or vanishes.
_SAFE_RADII = 1e-130, 1e130
_SECONDS_A_STORED_CELL = 3e-9


class DenseFinder(Finder):
    """Dense points, each of which is measured unless a screen rules it out."""

    batch_size = 288

    def __init__(self, points: Array, space: Space, screen: Screen | None = None) -> None:
        self._points, self.metric, self.screen = points, space.kernel_metric(), screen
        self.seconds_a_query = 2e-6 + seconds_a_pair(space, points) * len(points)
        if screen is not None:
            self.seconds_a_query = 2e-6 + 1e-11 * (points.size + 8 * len(points))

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
                step = TASK_CELLS // points.shape[1] + 1
                for start in range(0, len(points), step):
                    if not stop[0]:
                        screen.round_points(start, start + step)
                found, unanswered[group] = screen.search(
                    metric, queries[group], k, radii[group], stop
                )
                parts.append((group, Found(*found)))
        if unanswered.any():
            found = scan_dense(metric, queries[unanswered], points, k, radii[unanswered], stop)
            parts.append((unanswered, Found(*found)))
        return join(parts, len(queries))


class SparseFinder(Finder):
    """Sparse points, with or without an index by column."""

    batch_size = 256

    def __init__(self, points: Any, space: Space, index: tuple[Array, ...] | None = None) -> None:
        self._points, self.metric, self.index = points, space.kernel_metric(), index
        self.seconds_a_query = seconds_a_pair(space, points) * points.shape[0]
        if index is None:
            self.seconds_a_query += _SECONDS_A_STORED_CELL * points.nnz

    def search(self, queries: Any, k: int, radii: Floats, stop: Flag) -> Found:
        return Found(*scan_sparse(self.metric, queries, self._points, self.index, k, radii, stop))


class CallableFinder(Finder):
    """Any points, under a metric that is the user's own function."""

    batch_size = 1

    def __init__(self, points: Any, space: Space) -> None:
        self._points, self.ruler = points, Ruler(space, points)
        self.seconds_a_query = self.ruler.seconds_a_pair * points.shape[0]

    def search(self, queries: Any, k: int, radii: Floats, stop: Flag) -> Found:
        distances = np.empty((queries.shape[0], self._points.shape[0]))
        self.ruler.fill(queries, distances, n_jobs=1)
        if not (distances >= 0).all():
            raise ValueError(f"The metric returned {distances.min()}; distances must be 0 or more.")
        return Found(*scan_given(distances, k, radii))


class GivenFinder(Finder):
    """Points that are known only by their distances: a query is its row of them."""

    batch_size = 16

    def __init__(self, distances: Array) -> None:
        self._points = distances
        self.seconds_a_query = 2e-6 + 5e-10 * len(distances)

    def search(self, queries: Array, k: int, radii: Floats, stop: Flag) -> Found:
        return Found(*scan_given(np.ascontiguousarray(queries, np.float64), k, radii))


def plain_finder(points: Any, space: Space) -> Finder:
    """Return a finder that costs nothing to make."""
    if space.metric == "precomputed":
        return GivenFinder(points)
    if space.formula is None:
        return CallableFinder(points, space)
    return SparseFinder(points, space) if space.sparse else DenseFinder(points, space)


def brute_finder(points: Any, space: Space, n_queries: int, n_jobs: int | None) -> Finder:
    """Return the quickest finder that is not a tree, for a call with so many queries."""
    if space.sparse and space.formula not in (None, "chebyshev"):
        return SparseFinder(points, space, by_column(space, points))
    if not can_screen(points, space):
        return plain_finder(points, space)
    suits_bytes = points.shape[1] in BYTE_COLUMNS and len(points) >= BYTE_ROWS
    with_bytes = suits_bytes and n_queries >= BYTE_QUERIES
    screen = _screen_around(points[:: len(points) // SAMPLE_ROWS], points, with_bytes)
    if screen is not None:
        map_blocks(
            lambda rows: screen.round_points(rows.start, rows.stop),
            len(points),
            points.size,
            "Rounding points",
            n_jobs,
        )
    finder = DenseFinder(points, space, screen)
    if suits_bytes and not with_bytes:
        finder.outgrown_by = BYTE_QUERIES
    return finder


def can_screen(points: Array, space: Space) -> bool:
    is_euclidean = space.formula in ("euclidean", "sqeuclidean")
    return is_euclidean and len(points) >= SAMPLE_ROWS and points.shape[1] <= MAX_COLUMNS


def _screen_around(sample: Array, points: Array, with_bytes: bool = False) -> Screen | None:
    """Return an empty screen whose ball holds the sample, bar an outlier, with room to spare."""
    few = np.sort(sample[:: len(sample) // 32 + 1], axis=0)
    centre = few[len(few) // 2].astype(np.float64)
    distances = np.sort(_distances_to(centre, sample))
    if not _SAFE_RADII[0] < (radius := 3 * distances[-2]) < _SAFE_RADII[1]:
        return None
    byte_radius = max(BYTE_REACH * distances[len(sample) // 2], radius / 100)
    return Screen(points, centre, radius, byte_radius if with_bytes else 0)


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
