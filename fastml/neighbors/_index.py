"""Points arranged for searching, and the threaded queries on them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.output import is_sparse
from fastml._core.table import read_table
from fastml._core.threads import SHORT_JOB_SECONDS, Job
from fastml._core.values import KERNEL_DTYPES, Floats
from fastml.metrics._space import Space
from fastml.neighbors._brute import brute_finder
from fastml.neighbors._choice import tree_pays
from fastml.neighbors._finder import NO_STOP, Finder, Found, Rows, join
from fastml.neighbors._tree import TREE_FORMULAS, TreeFinder

_Result = TypeVar("_Result")

MAX_POINTS = 2**31 - 2
# The neighbours that one task may hold, whatever k or the radius.
BATCH_NEIGHBOURS = 2**25
# A radius query that could return more than that is first tried on this many of its rows.
TRIAL_QUERIES = 32
_BYTES_A_NEIGHBOUR = 16
_SECONDS_A_NEIGHBOUR = 5e-8
_NO_LIMIT = np.array([np.inf])


def require_within_limit(n_points: int) -> None:
    """Refuse more rows than the kernels can number."""
    if n_points > MAX_POINTS:
        raise ValueError(f"X has {n_points:,} rows, but the limit is {MAX_POINTS:,}.")


class Index:
    """A copy of `points`, which are in the coordinates of `space`, and a way to search them.

    `algorithm` is a hint, as both give the same answers; the attribute says which is used. `k` is
    the number of neighbours to expect. The saved state is just the points: loading arranges them
    again, so no kernel trusts a stored position.
    """

    def __init__(
        self, points: Any, space: Space, algorithm: str, leaf_size: int, k: int, n_jobs: int | None
    ) -> None:
        self.space, self.leaf_size, self.n_points = space, leaf_size, points.shape[0]
        require_within_limit(self.n_points)
        self.finder: Finder
        if (
            algorithm != "brute"
            and space.formula in TREE_FORMULAS
            and not space.sparse
            and (algorithm != "auto" or tree_pays(points, space, k))
        ):
            self.algorithm = "kd_tree"
            self.finder = TreeFinder(points, space.kernel_metric(), leaf_size, n_jobs)
        else:
            self.algorithm = "brute"
            self.finder = brute_finder(points, space, n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("space", "algorithm", "leaf_size")}
        return settings | {"points": self.finder.points()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        points, space = state.pop("points"), state["space"]
        if not (
            space.is_intact()
            and space.sparse == is_sparse(points)
            and points.shape[1:] == (space.n_coordinates,)
            and points.dtype in KERNEL_DTYPES
        ):
            raise ValueError("The saved points are damaged: they do not fit their metric.")
        Index.__init__(self, read_table(points).data, **state, k=1, n_jobs=None)

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> tuple[Floats, Rows]:
        """Return the distances and the rows of each query's k nearest points."""
        n_queries = queries.shape[0]
        if n_queries == 1 and self._cost(1, k) < SHORT_JOB_SECONDS:  # A job could cost more.
            return _as_matrices(self.finder.search(queries, k, _NO_LIMIT, NO_STOP), k)
        what = f"The {k:,} nearest neighbours of {n_queries:,} rows"
        require_memory(_BYTES_A_NEIGHBOUR * n_queries * k, what)
        distances, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)

        def keep(batch: Any, found: Found) -> None:
            distances[batch], rows[batch] = _as_matrices(found, k)

        self._search(queries, k, np.full(n_queries, np.inf), n_jobs, keep)
        return distances, rows

    def count_within(self, queries: Any, radii: Floats, n_jobs: int | None) -> Rows:
        sizes = np.empty(len(radii), np.int64)

        def keep(batch: Any, found: Found) -> None:
            sizes[batch] = found.sizes

        self._search(queries, self.n_points, radii, n_jobs, keep)
        return sizes

    def within(self, queries: Any, radii: Floats, n_jobs: int | None) -> Found:
        """Return the points that are at most its radius away from each query."""
        n_queries = len(radii)

        def require_room(n_found: float) -> None:
            what = f"About {n_found:,.0f} neighbours within the radius"
            require_memory(2 * _BYTES_A_NEIGHBOUR * n_found, what)  # in batches, and joined

        if n_queries * self.n_points > BATCH_NEIGHBOURS and n_queries > 8 * TRIAL_QUERIES:
            trial = slice(None, None, n_queries // TRIAL_QUERIES)
            require_room(self.count_within(queries[trial], radii[trial], n_jobs).mean() * n_queries)
        n_found = 0

        def keep(batch: Any, found: Found) -> tuple[Any, Found]:
            nonlocal n_found
            require_room(n_found := n_found + len(found.rows))
            return batch, found

        return join(self._search(queries, self.n_points, radii, n_jobs, keep), n_queries)

    def _cost(self, n_queries: int, k: int) -> float:
        return n_queries * (self.finder.seconds_a_query + k * _SECONDS_A_NEIGHBOUR)

    def _search(
        self,
        queries: Any,
        k: int,
        radii: Floats,
        n_jobs: int | None,
        keep: Callable[[Any, Found], _Result],
    ) -> list[_Result]:
        """Search in batches, and pass each to `keep` with the positions of its queries."""
        finder, n_queries = self.finder, len(radii)
        cost = self._cost(n_queries, k if radii[0] == np.inf else 0)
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
            largest = min(finder.batch_size, BATCH_NEIGHBOURS // k + 1)
            n_rounds = -(-n_queries // (largest * job.n_threads))
            size = -(-n_queries // (n_rounds * job.n_threads))
            return job.map(search, range(0, n_queries, size))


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
