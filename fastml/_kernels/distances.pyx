"""Matrices of distances, from dense or sparse rows. Callers keep each call short."""

from libc.string cimport memcpy

from fastml._kernels.cells cimport Cells, borrow_table
from fastml._kernels.metric cimport (
    CHEBYSHEV, JACCARD, Block, Metric, finish, measure, pack_points, prepare_block,
)
from fastml._kernels.panels cimport TILE_ROWS
from fastml._kernels.sparse_metric cimport estimate_sums, jaccard_of, merged_distance, row_size

import numpy as np

FORMULAS = (
    "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "hamming", "jaccard",
    "gower", "product",
)

# A sparse estimate stands if it is this share of the rows' sizes, so it has lost at most four bits.
cdef double TRUSTED_SHARE = 1.0 / 16


def fill_dense(Metric metric, queries, points, double[:, :] out):
    """Write the distance from each query to each point. The rows of `out` are contiguous."""
    cdef Cells query_cells, point_cells
    cdef Block block
    cdef Py_ssize_t n_queries = out.shape[0], n_points = out.shape[1], start = 0, i
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    prepare_block(&block, metric, &query_cells, n_queries, n_points, points.shape[1])
    with nogil:
        while start < n_points:
            pack_points(&block, &point_cells, start, n_points)
            for i in range(n_queries):
                if i % TILE_ROWS == 0:
                    measure(&block, i)
                memcpy(
                    &out[i, start], &block.distances[i % TILE_ROWS * block.capacity],
                    block.n_points * sizeof(double),
                )
            start += block.n_points


def row_sizes(Metric metric, rows):
    """Return each sparse row's sum against a row of zeros."""
    result = np.empty(rows.shape[0])
    cdef double[::1] sizes = result
    cdef Cells cells
    cdef Py_ssize_t i
    borrow_table(rows, &cells)
    with nogil:
        for i in range(sizes.shape[0]):
            sizes[i] = row_size(&metric, &cells, i)
    return result


def fill_sparse(
    Metric metric, queries, points, by_column, const double[::1] sizes, double[:, ::1] out
):
    """As `fill_dense`, for CSR matrices. `by_column` is the points as CSC."""
    cdef Cells query_cells, point_cells, column_cells
    cdef Py_ssize_t i, j
    cdef double size, both
    cdef double* sums
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    borrow_table(by_column, &column_cells)
    with nogil:
        for i in range(out.shape[0]):
            sums = &out[i, 0]
            size = estimate_sums(&metric, &query_cells, i, &column_cells, sizes, sums)
            for j in range(out.shape[1]):
                both = size + sizes[j]
                if metric.formula == JACCARD:
                    sums[j] = jaccard_of(sums[j], both)
                elif metric.formula == CHEBYSHEV or not sums[j] > TRUSTED_SHARE * both:
                    sums[j] = merged_distance(&metric, &query_cells, i, &point_cells, j)
                else:
                    finish(&metric, &sums[j], 1)
