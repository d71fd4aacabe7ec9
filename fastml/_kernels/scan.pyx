"""Neighbours by measuring every point: dense, sparse, or from distances that are given.

Each scan returns what `as_arrays` does. After `stop` is set, the result is incomplete.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table
from fastml._kernels.collector cimport Collector, Harvest, as_arrays, begin, offer, offer_run, reap
from fastml._kernels.metric cimport (
    CHEBYSHEV, JACCARD, Block, Metric, finish, largest_sum, measure, pack_points, prepare_block,
)
from fastml._kernels.panels cimport TILE_ROWS
from fastml._kernels.simd cimport RELAXED, atomic_load
from fastml._kernels.sparse_metric cimport (
    ColumnIndex, borrow_index, estimate_by_rows, estimate_sums, jaccard_of, merged_sum,
)

import numpy as np

# Bounds a sparse estimate's error, as a share of its terms, in rows of up to a billion cells.
cdef double ESTIMATE_ERROR = 1e-6


def scan_dense(
    Metric metric, queries, points, Py_ssize_t k, const double[:] radii, const int32_t[::1] stop
):
    cdef Cells query_cells, point_cells
    cdef Block block
    cdef Harvest harvest
    cdef Py_ssize_t n_queries = radii.shape[0], n_points = points.shape[0], start = 0, i
    cdef vector[Collector] found = vector[Collector](n_queries)
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    prepare_block(&block, metric, &query_cells, n_queries, n_points, points.shape[1])
    with nogil:
        for i in range(n_queries):
            begin(&found[i], k, radii[i])
        while start < n_points and not atomic_load(&stop[0], RELAXED):
            pack_points(&block, &point_cells, start, n_points)
            for i in range(n_queries):
                if i % TILE_ROWS == 0:
                    measure(&block, i)
                offer_run(
                    &found[i], &block.distances[i % TILE_ROWS * block.capacity], block.n_points,
                    start,
                )
            start += block.n_points
        for i in range(n_queries):
            reap(&found[i], &harvest)
    return as_arrays(&harvest, np.empty)


def scan_sparse(
    Metric metric, queries, points, tuple by_column, Py_ssize_t k, const double[:] radii,
    const int32_t[::1] stop,
):
    """Only the points whose estimate could be within reach are measured.

    `by_column` is from `index_columns`, or None to read every point instead.
    """
    cdef Cells query_cells, point_cells
    cdef ColumnIndex index
    cdef Collector found
    cdef Harvest harvest
    cdef Py_ssize_t i, j, n_points = points.shape[0]
    cdef bint is_indexed = by_column is not None
    cdef double[::1] zeros = np.zeros(1 if is_indexed else points.shape[1])
    cdef double[:, ::1] bounds = np.zeros((2, n_points))
    cdef double* lows = &bounds[0, 0]
    cdef double* highs = &bounds[1, 0]
    cdef const double* sizes = highs
    cdef double size, error, limit, distance, radius
    if is_indexed:
        index = borrow_index(by_column)
        sizes = index.sizes
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    with nogil:
        for i in range(radii.shape[0]):
            if atomic_load(&stop[0], RELAXED):
                break
            radius = radii[i]
            if metric.formula != CHEBYSHEV:  # which has no estimate, so its `lows` stay 0
                if is_indexed:
                    size = estimate_sums(&metric, &query_cells, i, index, lows)
                else:
                    size = estimate_by_rows(
                        &metric, &query_cells, i, &point_cells, n_points, &zeros[0], lows, highs
                    )
                if metric.formula == JACCARD:
                    for j in range(n_points):
                        lows[j] = jaccard_of(lows[j], size + sizes[j])
                    begin(&found, k, radius)
                    offer_run(&found, lows, n_points, 0)
                    reap(&found, &harvest)
                    continue
                for j in range(n_points):
                    error = ESTIMATE_ERROR * (size + sizes[j] + fabs(lows[j])) + DBL_MIN
                    lows[j], highs[j] = lows[j] - error, lows[j] + error
                if k < n_points:
                    radius = min(radius, _reach_of(&metric, &found, highs, n_points, k))
            begin(&found, k, radius)
            limit = largest_sum(&metric, radius)
            for j in range(n_points):
                if not lows[j] > limit:
                    distance = merged_sum(&metric, &query_cells, i, &point_cells, j)
                    finish(&metric, &distance, 1)
                    offer(&found, distance, j)
                    limit = largest_sum(&metric, found.reach)
            reap(&found, &harvest)
    return as_arrays(&harvest, np.empty)


cdef double _reach_of(
    const Metric* metric, Collector* scratch, const double* sums, Py_ssize_t count, Py_ssize_t k
) except -1 nogil:
    """Return a distance that at least k of these sums do not pass."""
    begin(scratch, k, INFINITY)
    offer_run(scratch, sums, count, 0)
    finish(metric, &scratch.reach, 1)
    return scratch.reach


def scan_given(const double[:, ::1] distances, Py_ssize_t k, const double[:] radii):
    cdef Collector found
    cdef Harvest harvest
    cdef Py_ssize_t i
    with nogil:
        for i in range(radii.shape[0]):
            begin(&found, k, radii[i])
            offer_run(&found, &distances[i, 0], distances.shape[1], 0)
            reap(&found, &harvest)
    return as_arrays(&harvest, np.empty)


def place_found(part, const int64_t[::1] ends, whole):
    """Copy each query's neighbours from one result into a larger one, up to its place in `ends`."""
    cdef const int64_t[::1] sizes = part[0], rows = part[2]
    cdef const double[::1] distances = part[1]
    cdef double[::1] all_distances = whole[1]
    cdef int64_t[::1] all_rows = whole[2]
    cdef int64_t i, size, start = 0
    with nogil:
        for i in range(sizes.shape[0]):
            size = sizes[i]
            if size:
                memcpy(&all_distances[ends[i] - size], &distances[start], size * sizeof(double))
                memcpy(&all_rows[ends[i] - size], &rows[start], size * sizeof(int64_t))
            start += size
