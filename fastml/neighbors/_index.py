"""Points arranged for searching, and the threaded queries on them."""

import os
from collections.abc import Callable
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from fastml._core.blocks import map_blocks
from fastml._core.memory import require_memory
from fastml._core.output import is_sparse
from fastml._core.schema import read_table
from fastml._core.threads import SHORT_JOB_SECONDS, Job
from fastml._core.values import KERNEL_DTYPES, Floats
from fastml.metrics._space import Space
from fastml.neighbors._brute import brute_finder, plain_finder
from fastml.neighbors._choice import tree_pays
from fastml.neighbors._finder import NO_STOP, Finder, Found, Rows, join
from fastml.neighbors._tree import TREE_FORMULAS, TreeFinder

_Result = TypeVar("_Result")

MAX_POINTS = 2**31 - 2
# The neighbours that one task may hold, whatever k or the radius.
BATCH_NEIGHBOURS = 2**25
# A radius query that could return more than that is first tried on this many of its rows.
TRIAL_QUERIES = 32
# Up to this many columns a tree often pays, and is cheap enough to build before it is asked for.
NARROW_COLUMNS = 15
# Arranging the points waits until plain searches would have cost about as much. The costs are in
# dense queries, which share one read of the points; a sparse query reads them for itself.
ARRANGING_COST = 32
READING_COST = 8
# Batches of queries that find about this many neighbours reuse their memory, where larger ones
# would wait for fresh pages. No batch is cut below FEW_QUERIES for that.
WARM_NEIGHBOURS = 2**17
FEW_QUERIES = 24
_COPIED_CELLS = 2**18
_BYTES_A_NEIGHBOUR = 16
_SECONDS_A_NEIGHBOUR = 5e-8
_NO_LIMIT = np.array([np.inf])


def require_within_limit(n_points: int) -> None:
    """Refuse more rows than the kernels can number."""
    if n_points > MAX_POINTS:
        raise ValueError(f"X has {n_points:,} rows, but the limit is {MAX_POINTS:,}.")


class Index:
    """A copy of the rows of `matrix`, in the coordinates of `space`, and a way to search them.

    `algorithm` is a hint, as all give the same answers, and `k` the number of neighbours to expect.
    A KD-tree that is asked for by name, or that suits a narrow table, is built at once. Any other
    arrangement waits for the queries that repay it. So does that of a loaded index: the saved state
    is just the points, and no kernel trusts a stored position.
    """

    def __init__(
        self, matrix: Any, space: Space, algorithm: str, leaf_size: int, k: int, n_jobs: int | None
    ) -> None:
        require_within_limit(matrix.shape[0])
        points = space.coordinates(matrix, n_jobs)
        if not _suits_tree(space):
            algorithm = "brute"
        elif algorithm == "auto" and points.shape[1] <= NARROW_COLUMNS:
            algorithm = "kd_tree" if tree_pays(points, space, k) else "brute"
        if algorithm in ("auto", "brute"):
            is_borrowed = points is matrix or space.sparse
            self._hold(
                _copy(points, n_jobs) if is_borrowed else points, space, algorithm, leaf_size
            )
        else:
            self._hold(points, space, "kd_tree", leaf_size)
            self._arrange(0, k, n_jobs)

    def _hold(self, points: Any, space: Space, algorithm: str, leaf_size: int) -> None:
        self.space, self.algorithm, self.leaf_size = space, algorithm, leaf_size
        self.n_points = points.shape[0]
        self._finder, self._is_arranged, self._plain_cost = plain_finder(points, space), False, 0
        self._locks: dict[int, RLock] = {}  # by process, as a fork may copy one that is held

    def held_points(self) -> Any:
        """Return the points in their first order. Never write to them."""
        return self._finder.points()

    def finder(self, n_queries: int, k: int, n_jobs: int | None) -> Finder:
        """Return what should answer some queries, after arranging the points if it is time to."""
        if not self._is_arranged:
            self._plain_cost += n_queries + READING_COST * (n_queries if self.space.sparse else 1)
        if self._is_due(n_queries):
            with self._locks.setdefault(os.getpid(), RLock()):
                if self._is_due(n_queries):  # unless this thread has waited for another
                    self._arrange(n_queries, k, n_jobs)
        return self._finder

    def _is_due(self, n_queries: int) -> bool:
        if self._is_arranged:
            return n_queries >= self._finder.outgrown_by
        return self._plain_cost >= ARRANGING_COST

    def _arrange(self, n_queries: int, k: int, n_jobs: int | None) -> None:
        points, space, hint = self.held_points(), self.space, self.algorithm
        if hint == "kd_tree" or (hint == "auto" and tree_pays(points, space, k)):
            self._finder = TreeFinder(points, space.kernel_metric(), self.leaf_size, n_jobs)
        else:
            self._finder = brute_finder(points, space, n_queries, n_jobs)
        self._is_arranged = True

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("space", "algorithm", "leaf_size")}
        return settings | {"points": self.held_points()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        points, space = state.pop("points"), state["space"]
        if not (
            space.is_intact()
            and space.sparse == is_sparse(points)
            and points.shape[1:] == (space.n_coordinates,)
            and points.dtype in KERNEL_DTYPES
            and points.shape[0] <= MAX_POINTS
            and (state["algorithm"] == "brute" or _suits_tree(space))
        ):
            raise ValueError("The saved points are damaged: they do not fit their metric.")
        self._hold(read_table(points).data, **state)

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> tuple[Floats, Rows]:
        """Return the distances and the rows of each query's k nearest points."""
        n_queries = queries.shape[0]
        finder = self.finder(n_queries, k, n_jobs)
        if n_queries == 1 and _cost(finder, 1, k) < SHORT_JOB_SECONDS:  # A job could cost more.
            return _as_matrices(finder.search(queries, k, _NO_LIMIT, NO_STOP), k)
        what = f"The {k:,} nearest neighbours of {n_queries:,} rows"
        require_memory(_BYTES_A_NEIGHBOUR * n_queries * k, what)
        distances, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)

        def keep(batch: Any, found: Found) -> None:
            distances[batch], rows[batch] = _as_matrices(found, k)

        self._search(finder, queries, k, np.full(n_queries, np.inf), k, n_jobs, keep)
        return distances, rows

    def count_within(self, queries: Any, radii: Floats, n_jobs: int | None) -> Rows:
        sizes = np.empty(len(radii), np.int64)

        def keep(batch: Any, found: Found) -> None:
            sizes[batch] = found.sizes

        self._search(
            self.finder(len(radii), 1, n_jobs), queries, self.n_points, radii, 0, n_jobs, keep
        )
        return sizes

    def within(self, queries: Any, radii: Floats, n_jobs: int | None) -> Found:
        """Return the points that are at most its radius away from each query."""
        n_queries = len(radii)
        finder, n_each = self.finder(n_queries, 1, n_jobs), 0

        def require_room(n_found: float) -> None:
            what = f"About {n_found:,.0f} neighbours within the radius"
            require_memory(2 * _BYTES_A_NEIGHBOUR * n_found, what)  # in batches, and joined

        if n_queries * self.n_points > BATCH_NEIGHBOURS and n_queries > 8 * TRIAL_QUERIES:
            trial = slice(None, None, n_queries // TRIAL_QUERIES)
            n_each = self.count_within(queries[trial], radii[trial], n_jobs).mean()
            require_room(n_each * n_queries)
        n_found = 0

        def keep(batch: Any, found: Found) -> tuple[Any, Found]:
            nonlocal n_found
            require_room(n_found := n_found + len(found.rows))
            return batch, found

        parts = self._search(finder, queries, self.n_points, radii, n_each, n_jobs, keep)
        return join(parts, n_queries)

    def _search(
        self,
        finder: Finder,
        queries: Any,
        k: int,
        radii: Floats,
        n_each: float,
        n_jobs: int | None,
        keep: Callable[[Any, Found], _Result],
    ) -> list[_Result]:
        """Search in batches, and pass each to `keep` with the positions of its queries.

        `n_each` is how many neighbours a query is expected to find, or 0 if that is unknown.
        """
        n_queries = len(radii)
        cost = _cost(finder, n_queries, n_each)
        if callable(self.space.metric):
            n_jobs = n_jobs or 1

        def search(start: int) -> _Result:
            batch = slice(start, start + size) if order is None else order[start : start + size]
            part = queries[batch] if order is None else queries.take(batch, axis=0)
            found = finder.search(part, k, radii[batch], job.stop)
            job.raise_if_stopped()
            job.advance(len(found.sizes))
            return keep(batch, found)

        with Job(n_jobs, cost=cost, label="Finding neighbours", total=n_queries) as job:
            order = finder.order(queries, job)
            if order is not None:  # `take` would otherwise make this copy for every batch.
                queries = np.ascontiguousarray(queries)
            warm = max(int(WARM_NEIGHBOURS / (n_each + 1)), FEW_QUERIES)
            largest = min(finder.batch_size, BATCH_NEIGHBOURS // k + 1, warm)
            n_rounds = -(-n_queries // (largest * job.n_threads))
            size = -(-n_queries // (n_rounds * job.n_threads))
            return job.map(search, range(0, n_queries, size))


def _suits_tree(space: Space) -> bool:
    return space.formula in TREE_FORMULAS and not space.sparse


def _copy(points: Any, n_jobs: int | None) -> Any:
    if is_sparse(points):
        return points.copy()
    own = np.empty(points.shape, points.dtype)

    def copy(rows: slice) -> None:
        own[rows] = points[rows]

    map_blocks(copy, len(own), own.size, "Copying rows", n_jobs, _COPIED_CELLS)
    return own


def _cost(finder: Finder, n_queries: int, n_each: float) -> float:
    return n_queries * (finder.seconds_a_query + n_each * _SECONDS_A_NEIGHBOUR)


def _as_matrices(found: Found, k: int) -> tuple[Floats, Rows]:
    if len(found.rows) != len(found.sizes) * k:
        raise ValueError("Some distances are undefined, as X is too large for float64.")
    return found.distances.reshape(-1, k), found.rows.reshape(-1, k)


def as_lists(values: Any, sizes: Rows) -> Any:
    """Cut neighbours that lie end to end into an object array, with one array a query."""
    ends = sizes.cumsum().tolist()
    pieces = (values[start:end] for start, end in zip([0, *ends], ends, strict=False))
    return np.fromiter(pieces, object, len(ends))


def read_radii(radius: Any, n_queries: int, name: str) -> Floats:
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or not (radii >= 0).all():
        raise ValueError(f"{name!r} must be 0 or more; got {radius!r}.")
    if radii.size != 1 and radii.shape != (n_queries,):
        raise ValueError(
            f"{name!r} must be one number, or one for each of the {n_queries} queries; "
            f"got shape {radii.shape}."
        )
    return np.full(n_queries, radii.ravel(), np.float64)
