"""Matrices of distances from dense or sparse rows, and what prepares rows for them.

Callers keep each call short.
"""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table, index, read_values, row_of
from fastml._kernels.metric cimport (
    CHEBYSHEV, JACCARD, Block, Metric, finish, measure, pack_points, prepare_block,
)
from fastml._kernels.panels cimport TILE_ROWS, real
from fastml._kernels.simd cimport choose
from fastml._kernels.sparse_metric cimport (
    ColumnIndex, borrow_index, estimate_sums, jaccard_of, merged_sum, rounded_square, term_of,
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


def index_columns(
    Metric metric, const real[::1] cells, const index[::1] columns, const index[::1] row_starts,
    int64_t n_columns,
):
    """Return the arrays of a `ColumnIndex`, from those of CSR points."""
    cdef int64_t n_points = row_starts.shape[0] - 1, row = 0, column, i, place
    cdef vector[int64_t] places = vector[int64_t](n_columns)  # inverted for a full column
    cdef int64_t[::1] starts = np.zeros(n_columns + 1, np.int64)
    cdef bint is_full
    with nogil:
        for i in range(columns.shape[0]):
            places[columns[i]] += 1
        for column in range(n_columns):
            is_full = places[column] * FULL_SHARE >= n_points
            starts[column + 1] = starts[column] + (n_points if is_full else places[column])
            places[column] = ~starts[column] if is_full else starts[column]
    # The spare element gives even an empty index an address.
    cdef int32_t[::1] rows = np.zeros(starts[n_columns] + 1, np.int32)
    cdef double[::1] values = np.zeros(starts[n_columns] + 1), sizes = np.zeros(n_points)
    cdef int32_t[::1] steps = np.zeros(columns.shape[0] + 1, np.int32)
    with nogil:
        # One loop over all cells steps from row to row, as the ends of rows are hard to guess.
        for i in range(1, n_points):
            steps[row_starts[i]] += 1
        for i in range(columns.shape[0]):
            row += steps[i]
            place = places[columns[i]]
            places[columns[i]] += place >= 0
            place = choose(place >= 0, place, ~place + row)
            rows[place], values[place] = row, cells[i]
            sizes[row] += term_of(&metric, cells[i])
    return starts.base, rows.base, values.base, sizes.base


def fill_sparse(Metric metric, queries, points, tuple by_column, double[:, ::1] out):
    """As `fill_dense`, for CSR matrices. `by_column` is from `index_columns`."""
    cdef Cells query_cells, point_cells
    cdef ColumnIndex lookup = borrow_index(by_column)
    cdef Py_ssize_t i, j
    cdef double size
    cdef double* sums
    cdef bint estimates = metric.formula != CHEBYSHEV
    borrow_table(queries, &query_cells)
    borrow_table(points, &point_cells)
    with nogil:
        for i in range(out.shape[0]):
            sums = &out[i, 0]
            size = estimate_sums(&metric, &query_cells, i, lookup, sums) if estimates else 0
            if metric.formula == JACCARD:
                for j in range(lookup.n_points):
                    sums[j] = jaccard_of(sums[j], size + lookup.sizes[j])
                continue
            for j in range(lookup.n_points):
                if not (estimates and sums[j] > TRUSTED_SHARE * (size + lookup.sizes[j])):
                    sums[j] = merged_sum(&metric, &query_cells, i, &point_cells, j)
            finish(&metric, sums, lookup.n_points)


cdef inline bint _normalise(double* cells, Py_ssize_t count) noexcept nogil:
    """Scale a row to length 1, and say whether it has a length. Zeros change no bit of it."""
    cdef Py_ssize_t j
    cdef double peak = 0, length = 0
    for j in range(count):
        peak = max(peak, fabs(cells[j]))
    if peak == 0:
        return False
    for j in range(count):  # This keeps the squares in range.
        cells[j] /= peak
    for j in range(count):
        length += rounded_square(cells[j])
    length = sqrt(length)
    for j in range(count):
        cells[j] /= length
    return True


def normalise_dense(rows, bint centred, double[:, ::1] out):
    """Write each row at length 1. A further column marks the rows that have no direction."""
    cdef Cells cells
    cdef Py_ssize_t i, j, d = out.shape[1] - 1
    cdef double first, total
    cdef double* row
    borrow_table(rows, &cells)
    with nogil:
        for i in range(out.shape[0]):
            row = &out[i, 0]
            read_values(row_of(&cells, i), 0, d, row, 1)
            if centred:  # Offsets from a cell leave a constant row at 0, as its mean may not.
                first, total = row[0], 0
                for j in range(d):
                    total += row[j] - first
                for j in range(d):
                    row[j] = row[j] - first - total / d
            row[d] = not _normalise(row, d)


def normalise_sparse(double[::1] cells, const index[::1] row_starts):
    """Scale the stored cells of each CSR row to length 1, in place."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(row_starts.shape[0] - 1):
            if row_starts[i] < row_starts[i + 1]:
                _normalise(&cells[row_starts[i]], row_starts[i + 1] - row_starts[i])
