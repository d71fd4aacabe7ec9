"""Neighbours by measuring every point: dense, sparse, or from distances that are given.

Each function returns what `as_arrays` does. After `stop` is set, the result is incomplete.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table
from fastml._kernels.collector cimport Collector, Harvest, as_arrays, begin, offer, offer_run, reap
from fastml._kernels.metric cimport (
    CHEBYSHEV, JACCARD, Block, Metric, largest_sum, measure, pack_points, prepare_block,
)
from fastml._kernels.panels cimport TILE_ROWS
from fastml._kernels.simd cimport RELAXED, atomic_load
from fastml._kernels.sparse_metric cimport estimate_sums, jaccard_of, merged_distance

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
    Metric metric, queries, points, by_column, const double[::1] sizes, Py_ssize_t k,
    const double[:] radii, const int32_t[::1] stop,
):
    """Only the points whose estimate could be within reach are measured."""
    cdef Cells query_cells, point_cells, column_cells
    cdef Collector found
    cdef Harvest harvest
    cdef vector[double] sums = vector[double](sizes.shape[0])
    cdef Py_ssize_t i, j
    cdef double size, both, limit
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    borrow_table(by_column, &column_cells)
    with nogil:
        for i in range(radii.shape[0]):
            if atomic_load(&stop[0], RELAXED):
                break
            begin(&found, k, radii[i])
            limit = largest_sum(&metric, found.reach)
            size = estimate_sums(&metric, &query_cells, i, &column_cells, sizes, sums.data())
            for j in range(sizes.shape[0]):
                both = size + sizes[j]
                if metric.formula == JACCARD:
                    offer(&found, jaccard_of(sums[j], both), j)
                elif metric.formula == CHEBYSHEV or not (
                    sums[j] - ESTIMATE_ERROR * (both + fabs(sums[j])) > limit
                ):
                    offer(&found, merged_distance(&metric, &query_cells, i, &point_cells, j), j)
                    limit = largest_sum(&metric, found.reach)
            reap(&found, &harvest)
    return as_arrays(&harvest, np.empty)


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
