"""Coordinate ascent on the dual of the hinge, for rows of a CSR matrix (Hsieh et al., 2008).

A row of weight w and sign s has a dual u from 0 to 1, and theta is the sum of w u s x / ridge. With
the shortfall d = 1 - s theta . x, the row adds w (max(d, 0) - u d) to the duality gap. A visit
moves u towards its best value, and costs the row's entries, twice if it moves.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastml._kernels.cells cimport Cells, Column, index_at
from fastml._kernels.design cimport (
    CACHE_LINE, Reader, Stored, borrow_design, dot_stored, read_stored, scatter
)
from fastml._kernels.random cimport random_below
from fastml._kernels.simd cimport RELAXED, atomic_load, prefetch

cdef enum:
    AHEAD = 4  # Rows come in random order, so each is fetched this many visits before its own.

# Going past the best value saves sweeps where rows share their common columns. Below 2 it gains.
cdef double OVERSHOOT = 1.5
# A row is dropped if it rests at a bound by this share of the most that any row was out of place.
cdef double LEEWAY = 0.2


def ascend(
    layout, const double[::1] signed_weights, double slope_share, double intercept_share,
    Py_ssize_t[::1] rows, double[::1] duals, double[::1] lengths, double[::1] theta, double goal,
    Py_ssize_t most_visits, uint64_t seed, const int32_t[::1] stopped,
):
    """Sweep `rows` until their gap is below `goal`. The shares are the inverse ridges.

    `lengths` keeps each row's sum of x^2 / ridge, and is 0 until that is known.
    """
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef Py_ssize_t count = rows.shape[0], last = theta.shape[0] - 1, n_kept, row, i, j
    cdef double gap = INFINITY, worst = INFINITY, leeway, weight, shortfall, dual, change
    cdef Stored stored
    with nogil:
        while gap > goal and most_visits > 0 and not atomic_load(&stopped[0], RELAXED):
            for i in range(count):
                j = random_below(&seed, i + 1)
                rows[i], rows[j] = rows[j], rows[i]
            leeway, worst, gap, n_kept = LEEWAY * worst, 0, 0, 0
            for i in range(count):
                _fetch(&reader.matrix, rows[min(i + AHEAD, count - 1)])
                row = rows[i]
                stored, weight, dual = read_stored(&reader, row), signed_weights[row], duals[row]
                shortfall = dot_stored(stored, &theta[0]) + theta[last]
                shortfall = 1 - shortfall if weight > 0 else 1 + shortfall
                rows[n_kept] = row
                if dual == (shortfall > 0):
                    n_kept += fabs(shortfall) <= leeway
                    continue
                n_kept += 1
                gap += fabs(weight) * (max(shortfall, 0) - dual * shortfall)
                worst = max(worst, fabs(shortfall))
                if not lengths[row]:
                    lengths[row] = intercept_share
                    for j in range(stored.count):
                        lengths[row] += slope_share * stored.values[j] * stored.values[j]
                change = OVERSHOOT * shortfall / (fabs(weight) * lengths[row])
                duals[row] = min(max(dual + change, 0), 1)
                change = (duals[row] - dual) * weight
                scatter(stored, change * slope_share, &theta[0])
                theta[last] += change * intercept_share
            most_visits, count = most_visits - count, n_kept


cdef inline void _fetch(const Cells* matrix, Py_ssize_t row) noexcept nogil:
    cdef int64_t begin = index_at(matrix.row_starts, row)
    cdef int64_t count = index_at(matrix.row_starts, row + 1) - begin
    _fetch_run(matrix.origin, begin, count)
    _fetch_run(matrix.indices, begin, count)


cdef inline void _fetch_run(Column column, int64_t begin, int64_t count) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(count * column.stride // CACHE_LINE + 1):
        prefetch(column.first + begin * column.stride + line * CACHE_LINE)
