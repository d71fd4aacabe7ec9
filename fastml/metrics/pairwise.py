"""Distances between all pairs of rows."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.output import is_sparse
from fastml._core.parameters import N_JOBS, Choice
from fastml._core.schema import read_table, unseen_reported
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._kernels.distances import fill_dense, fill_sparse, index_columns
from fastml.metrics._space import (
    CATEGORICAL_METRICS,
    METRIC,
    Space,
    coded_matrix,
    refuse_categories,
    resolve,
)

__all__ = ["pairwise_distances"]

# Long enough to repay packing the points, and short enough for Ctrl-C.
TASK_SECONDS = 0.02
# Queries that share one packing of the points.
TASK_QUERIES = 384
# The side of a square that is measured once and then mirrored. Smaller ones waste less on the
# diagonal, and pack the points more often.
MIRRORED_SIDE = 192


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str | Callable[..., float] = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool = True,
    categorical_features: Any = None,
    **params: Any,
) -> NDArray[np.float64]:
    """Return the distance from each row of X to each row of Y, in float64.

    Parameters
    ----------
    X, Y : array, frame or sparse matrix
        Y defaults to X. Its columns are matched to those of X by name, if both have names.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "seuclidean",
        "mahalanobis", "cosine", "correlation", "hamming", "jaccard", "gower" or "precomputed"; or
        a function of two rows. Hamming and Gower take categories, and Gower missing numbers too.
    n_jobs : int, optional
        The most threads to use. A callable runs on one, unless this is given.
    ensure_all_finite : True
        Infinity is always refused, and so are gaps unless the metric has a rule for them.
    categorical_features : list, optional
        Columns of numbers that stand for categories.
    **params
        `p` and column weights `w` for "minkowski", variances `V` for "seuclidean", a covariance
        `V` or its inverse `VI` for "mahalanobis", or a callable's own. Variances, covariances and
        Gower's ranges are otherwise those of X and Y together.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    METRIC.check("The 'metric' parameter", metric)
    N_JOBS.check("The 'n_jobs' parameter", n_jobs)
    Choice(True).check("The 'ensure_all_finite' parameter", ensure_all_finite)
    tables = [read_table(X, categorical_features, n_jobs)]
    if metric == "precomputed":
        resolve(metric, params)
        n_points = tables[0].n_rows if Y is None else read_table(Y).n_rows
        return np.array(read_distances(tables[0], n_points))
    schema = tables[0].schema
    if Y is not None:
        with unseen_reported():
            tables.append(schema.read(Y, n_jobs))
    for table in tables:
        table.require_finite(allow_missing=metric == "gower")
    shape = tables[0].n_rows, tables[-1].n_rows
    require_memory(8 * shape[0] * shape[1], f"A matrix of {shape[0]:,} x {shape[1]:,} distances")
    matrices = [coded_matrix(table) for table in tables]
    if metric not in CATEGORICAL_METRICS:
        for matrix in matrices:
            refuse_categories(schema, matrix)
    space = Space(metric, params, matrices, schema.n_levels > 0)
    rows = [space.coordinates(matrix, n_jobs) for matrix in matrices]
    distances = np.empty(shape)
    Ruler(space, rows[-1]).fill(rows[0], distances, n_jobs)
    if Y is None and metric == "gower":
        np.fill_diagonal(distances, 0)  # even for a row that is all gaps
    return distances


class Ruler:
    """Measures the distances from any rows to fixed points, both in the coordinates of `space`."""

    def __init__(self, space: Space, points: Any) -> None:
        self.space, self.points = space, points
        self.seconds_a_pair = seconds_a_pair(space, points)
        if is_sparse(points) and space.formula is not None:
            self.by_column = by_column(space, points)

    def fill(self, queries: Any, out: NDArray[np.float64], n_jobs: int | None) -> None:
        n_queries, n_points = out.shape
        n_pairs = int(TASK_SECONDS / self.seconds_a_pair) + 1
        is_mirrored = False
        if self.space.formula is None:
            n_jobs, height, width = n_jobs or 1, 1, n_pairs
        elif is_sparse(queries):
            height, width = n_pairs // n_points + 1, n_points
        elif is_mirrored := queries is self.points and n_points > MIRRORED_SIDE:
            height = width = min(math.isqrt(n_pairs), MIRRORED_SIDE)
        else:
            height = min(n_queries, TASK_QUERIES)
            width = n_pairs // height + 1

        def fill_part(corner: tuple[int, int]) -> None:
            rows, columns = (slice(i, i + n) for i, n in zip(corner, (height, width), strict=True))
            if is_mirrored and rows.start > columns.start:
                return
            self._fill_part(queries[rows], columns, out[rows, columns])
            if is_mirrored and rows != columns:
                out[columns, rows] = out[rows, columns].T
                job.advance(out[rows, columns].size)
            job.advance(out[rows, columns].size)

        cost = out.size * self.seconds_a_pair
        with Job(n_jobs, cost=cost, label="Measuring distances", total=out.size) as job:
            if not is_mirrored:
                height = min(height, -(-n_queries // job.n_threads))
            job.map(fill_part, product(range(0, n_queries, height), range(0, n_points, width)))

    def _fill_part(self, queries: Any, columns: slice, out: NDArray[np.float64]) -> None:
        space = self.space
        if space.formula is None:
            (query,) = _rows(queries)
            out[0] = [space.metric(query, b, **space.params) for b in _rows(self.points[columns])]
        elif is_sparse(queries):
            fill_sparse(space.kernel_metric(), queries, self.points, self.by_column, out)
        else:
            fill_dense(space.kernel_metric(fused=True), queries, self.points[columns], out)


def by_column(space: Space, points: Any) -> tuple[NDArray[Any], ...]:
    """Return the index of sparse points that the kernels take."""
    arrays = points.data, points.indices, points.indptr
    return index_columns(space.kernel_metric(), *arrays, points.shape[1])


def seconds_a_pair(space: Space, points: Any) -> float:
    """Estimate the cost of one distance."""
    if space.formula is None:
        return 2e-5
    if is_sparse(points):
        n_stored = points.nnz / points.shape[0]
        share_met = 1 if space.formula == "chebyshev" else n_stored / points.shape[1]
        n_terms = 60 * n_stored * share_met
    else:
        n_terms = points.shape[1]
    if space.formula == "minkowski":  # Whole and half powers need no call of `pow`, bar the root.
        return float(2e-8 + n_terms * (2e-8 if space.p % 0.5 else 1e-9))
    return float(2e-9 + n_terms * 8e-11)


def read_distances(table: Table, n_points: int) -> NDArray[np.float64]:
    """Return a dense table that the caller says holds distances to `n_points` points."""
    if table.is_sparse:
        raise ValueError(
            "With metric='precomputed', X must be dense: a sparse matrix does not say whether an "
            "empty cell is near or far."
        )
    if table.n_columns != n_points:
        raise ValueError(
            f"With metric='precomputed', X needs one column for each of the {n_points} points; "
            f"got shape {(table.n_rows, table.n_columns)}."
        )
    table.require_finite(allow_missing=False)
    distances = np.ascontiguousarray(coded_matrix(table), np.float64)
    refuse_categories(table.schema, distances)
    if (lowest := distances.min()) < 0:
        raise ValueError(f"Negative values in data passed as precomputed distances: {lowest}.")
    return distances


def _rows(matrix: Any) -> Any:
    """Return rows that a callable may do arithmetic on, or even change."""
    if is_sparse(matrix):
        return (matrix[[row]] for row in range(matrix.shape[0]))
    return matrix.astype(np.float64)
