"""Distances between sparse rows.

`merged_sum` walks two rows in step, and gives the bits of the dense formula. `estimate_sums`
is far cheaper: a pair's sum is the sum of both rows' sizes (their sums against a row of zeros),
corrected in the few columns that they share, which an index by column finds. `estimate_by_rows`
needs no index, and reads every stored cell instead. Both cancel, so callers trust them only as far
as their error bound allows.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from fastml._kernels.cells cimport Cells, index_at, value_at
from fastml._kernels.metric cimport (
    CHEBYSHEV, EUCLIDEAN, HAMMING, JACCARD, MANHATTAN, MINKOWSKI, SQUARED, Metric,
)
from fastml._kernels.panels cimport Powers, powers_of, raised
from fastml._kernels.simd cimport vsettled, vsplat

# The points by column. A column of `n_points` values has them in order, zeros included.
cdef struct ColumnIndex:
    const int64_t* starts
    const int32_t* rows
    const double* values
    const double* sizes
    Py_ssize_t n_points


cdef inline ColumnIndex borrow_index(tuple arrays) except *:
    """Read what `index_columns` in distances.pyx returns."""
    cdef const int64_t[::1] starts = arrays[0]
    cdef const int32_t[::1] rows = arrays[1]
    cdef const double[::1] values = arrays[2], sizes = arrays[3]
    return ColumnIndex(&starts[0], &rows[0], &values[0], &sizes[0], sizes.shape[0])


cdef inline double rounded_square(double value) noexcept nogil:
    """A square that is never fused with the sum that it joins, so every CPU gives the same bits."""
    return vsettled[double](vsplat[double](value * value))[0]


cdef inline double term_of(const Metric* metric, double gap) noexcept nogil:
    cdef Powers powers
    if metric.formula == MANHATTAN or metric.formula == CHEBYSHEV:
        return fabs(gap)
    if metric.formula == MINKOWSKI:
        powers = powers_of(metric.p)
        return raised(&powers, vsplat[double](gap))[0]
    if metric.formula == HAMMING:
        return gap != 0
    return rounded_square(gap)


cdef inline double merged_sum(
    const Metric* metric, const Cells* queries, Py_ssize_t query, const Cells* points,
    Py_ssize_t point,
) noexcept nogil:
    cdef int64_t i = index_at(queries.row_starts, query), j = index_at(points.row_starts, point)
    cdef int64_t i_end = index_at(queries.row_starts, query + 1)
    cdef int64_t j_end = index_at(points.row_starts, point + 1), order
    cdef double gap, total = 0
    while i < i_end or j < j_end:
        if i < i_end and j < j_end:
            order = index_at(queries.indices, i) - index_at(points.indices, j)
        else:
            order = -1 if i < i_end else 1
        gap = value_at(queries.origin, i) if order <= 0 else 0
        gap -= value_at(points.origin, j) if order >= 0 else 0
        i, j = i + (order <= 0), j + (order >= 0)
        gap = term_of(metric, gap)
        total = max(total, gap) if metric.formula == CHEBYSHEV else total + gap
    return total


cdef inline double jaccard_of(double n_unshared, double both_sizes) noexcept nogil:
    """The distance from an estimate, which is exact for rows of 0 and 1."""
    return n_unshared / max((n_unshared + both_sizes) / 2, 1.0)


cdef inline double estimate_sums(
    const Metric* metric, const Cells* queries, Py_ssize_t query, ColumnIndex index, double* sums
) noexcept nogil:
    """Estimate a query's sum against every point, and return its own size."""
    cdef double a, alone, size = 0
    cdef int64_t i, j, column, count
    cdef int64_t start = index_at(queries.row_starts, query)
    cdef int64_t end = index_at(queries.row_starts, query + 1)
    cdef const int32_t* rows
    cdef const double* b
    for i in range(start, end):
        size += term_of(metric, value_at(queries.origin, i))
    for j in range(index.n_points):
        sums[j] = size + index.sizes[j]
    for i in range(start, end):
        a, column = value_at(queries.origin, i), index_at(queries.indices, i)
        rows, b = index.rows + index.starts[column], index.values + index.starts[column]
        count, alone = index.starts[column + 1] - index.starts[column], term_of(metric, a)
        if metric.formula in (EUCLIDEAN, SQUARED, JACCARD):
            if count == index.n_points:
                for j in range(count):
                    sums[j] -= 2 * a * b[j]
            else:
                for j in range(count):
                    sums[rows[j]] -= 2 * a * b[j]
        elif metric.formula == MANHATTAN and count == index.n_points:
            for j in range(count):
                sums[j] += fabs(a - b[j]) - alone - fabs(b[j])
        else:
            for j in range(count):
                if b[j] != 0:
                    sums[rows[j]] += term_of(metric, a - b[j]) - alone - term_of(metric, b[j])
    return size


cdef inline double estimate_by_rows(
    const Metric* metric, const Cells* queries, Py_ssize_t query, const Cells* points,
    Py_ssize_t n_points, double* zeros, double* sums, double* sizes,
) noexcept nogil:
    """Do as `estimate_sums`, and write the points' sizes. `zeros` has a cell for each column."""
    cdef double a, b, total, point_size, size = 0
    cdef int64_t i, j, start = index_at(queries.row_starts, query)
    cdef int64_t end = index_at(queries.row_starts, query + 1)
    for i in range(start, end):
        a = zeros[index_at(queries.indices, i)] = value_at(queries.origin, i)
        size += term_of(metric, a)
    for j in range(n_points):
        total, point_size = size, 0
        for i in range(index_at(points.row_starts, j), index_at(points.row_starts, j + 1)):
            a, b = zeros[index_at(points.indices, i)], value_at(points.origin, i)
            total += term_of(metric, a - b) - term_of(metric, a)
            point_size += term_of(metric, b)
        sums[j], sizes[j] = total, point_size
    for i in range(start, end):
        zeros[index_at(queries.indices, i)] = 0
    return size
