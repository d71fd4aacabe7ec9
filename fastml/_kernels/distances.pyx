"""Matrices of distances, from dense or sparse rows. Callers keep each call short."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table, index_at, value_at
from fastml._kernels.metric cimport (
    CHEBYSHEV, JACCARD, Block, Metric, finish, measure, pack_points, prepare_block,
)
from fastml._kernels.panels cimport TILE_ROWS
from fastml._kernels.sparse_metric cimport (
    ColumnIndex, borrow_index, estimate_sums, jaccard_of, merged_sum, row_size,
)

import numpy as np

FORMULAS = (
    "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "hamming", "jaccard",
    "gower", "product",
)

# A sparse estimate stands if it is this share of the rows' sizes, so it has lost at most four bits.
cdef double TRUSTED_SHARE = 1.0 / 16
# A column that one point in this many stores is written out: vectors then beat scattered sums.
cdef int64_t FULL_SHARE = 4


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


def index_columns(Metric metric, points):
    """Return the arrays of a `ColumnIndex` of CSR points."""
    cdef Cells cells
    cdef int64_t n_points = points.shape[0], n_columns = points.shape[1], row, column, i, place
    cdef vector[int64_t] counts = vector[int64_t](n_columns)
    cdef int64_t[::1] starts = np.zeros(n_columns + 1, np.int64)
    borrow_table(points, &cells)
    with nogil:
        for i in range(index_at(cells.row_starts, n_points)):
            counts[index_at(cells.indices, i)] += 1
        for column in range(n_columns):
            starts[column + 1] = starts[column] + (
                n_points if counts[column] * FULL_SHARE >= n_points else counts[column]
            )
            counts[column] = 0
    # The spare element gives even an empty index an address.
    cdef int32_t[::1] rows = np.zeros(starts[n_columns] + 1, np.int32)
    cdef double[::1] values = np.zeros(starts[n_columns] + 1), sizes = np.empty(n_points)
    with nogil:
        for row in range(n_points):
            sizes[row] = row_size(&metric, &cells, row)
            for i in range(index_at(cells.row_starts, row), index_at(cells.row_starts, row + 1)):
                column = index_at(cells.indices, i)
                place = starts[column]
                place += row if starts[column + 1] - place == n_points else counts[column]
                rows[place], values[place] = row, value_at(cells.origin, i)
                counts[column] += 1
    return starts.base, rows.base, values.base, sizes.base


def fill_sparse(Metric metric, queries, points, tuple by_column, double[:, ::1] out):
    """As `fill_dense`, for CSR matrices. `by_column` is from `index_columns`."""
    cdef Cells query_cells, point_cells
    cdef ColumnIndex index = borrow_index(by_column)
    cdef Py_ssize_t i, j
    cdef double size
    cdef double* sums
    cdef bint estimates = metric.formula != CHEBYSHEV
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    with nogil:
        for i in range(out.shape[0]):
            sums = &out[i, 0]
            size = estimate_sums(&metric, &query_cells, i, index, sums) if estimates else 0
            if metric.formula == JACCARD:
                for j in range(index.n_points):
                    sums[j] = jaccard_of(sums[j], size + index.sizes[j])
                continue
            for j in range(index.n_points):
                if not (estimates and sums[j] > TRUSTED_SHARE * (size + index.sizes[j])):
                    sums[j] = merged_sum(&metric, &query_cells, i, &point_cells, j)
            finish(&metric, sums, index.n_points)
