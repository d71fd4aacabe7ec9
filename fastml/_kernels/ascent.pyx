"""Coordinate ascent on the dual of either hinge (Hsieh et al., 2008).

A row of weight w and sign s has a dual u, and theta is the sum of w u s x / ridge. With the
shortfall d = 1 - s theta . x, the row's loss is w times the maximum of

    hinge           u d              over 0 <= u <= 1
    squared hinge   u d - u^2 / 4    over 0 <= u

and what its own u leaves of that maximum is its part of the duality gap. A visit moves u towards
its best value, and costs the row's entries, twice if it moves. Each round measures the gap over all
rows, and then sweeps those that may move. Rows are read from a CSR matrix, or else packed once.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, Column, index_at
from fastml._kernels.design cimport (
    Reader, Stored, borrow_design, dot_stored, fetch, pack, read_stored, scatter, zeros
)
from fastml._kernels.random cimport random_below
from fastml._kernels.simd cimport RELAXED, atomic_add, atomic_load
from fastml._kernels.tiles cimport add_multiple, dot

cpdef enum:
    PASSES_A_ROUND = 8  # at most

cdef enum:
    AHEAD = 4  # Rows come in random order, so each is fetched this many visits before its own.

# Going past the best value saves sweeps where rows share their common columns. Below 2 it gains.
cdef double OVERSHOOT = 1.5
# A row is dropped if it rests at a bound by this share of the most that any row was out of place.
cdef double LEEWAY = 0.2
# A round narrows the gap to this share, since the rows that it leaves out may have come loose.
cdef double NARROWING = 0.1, SQUARED_NARROWING = 1e-3

cdef cppclass Dual:
    Reader reader
    double* packed  # NULL for a CSR matrix
    bint squared
    double slope_share, intercept_share
    Py_ssize_t n_rows, n_slopes
    const double* signed_weights
    double* duals
    double* theta
    vector[double] lengths  # each row's sum of x^2 / ridge, or 0 until that is known
    vector[double] slopes  # by each dual, at the last review
    vector[Py_ssize_t] rows
    Py_ssize_t count  # of the rows that may move, which come first
    double loss, gap
    uint64_t seed
    const int32_t* stopped


def ascend(
    layout, bint squared, const double[::1] signed_weights, double slope_share,
    double intercept_share, double[::1] duals, double[::1] theta, double share, Py_ssize_t budget,
    const int32_t[::1] stopped, int64_t[::1] done,
):
    """Move `duals` and `theta` from 0. The slopes' and the intercept's shares are 1 / ridge.

    Return the number of rounds, and whether the gap is within `share` of the objective.
    """
    cdef Dual dual
    borrow_design(layout, &dual.reader)
    dual.squared, dual.slope_share, dual.intercept_share = squared, slope_share, intercept_share
    dual.n_rows, dual.n_slopes, dual.seed = duals.shape[0], theta.shape[0] - 1, 0
    dual.signed_weights, dual.duals, dual.theta = &signed_weights[0], &duals[0], &theta[0]
    dual.stopped = &stopped[0]
    dual.lengths.resize(dual.n_rows)
    dual.slopes.resize(dual.n_rows)
    dual.rows.resize(dual.n_rows)
    cdef vector[double] space
    dual.packed = <double*>NULL
    if not dual.reader.matrix.is_sparse:
        dual.packed = zeros(space, (dual.n_rows + 1) * dual.reader.stride)
    cdef double narrowing = SQUARED_NARROWING if squared else NARROWING, allowed
    cdef Py_ssize_t n_rounds = 0
    with nogil:
        if dual.packed != NULL:
            _pack_all(&dual)
        while True:
            _review(&dual)
            allowed = share * (dual.loss + _penalty(&dual))
            if dual.gap <= allowed or n_rounds >= budget or _is_stopped(&dual):
                break
            _narrow(&dual, max(narrowing * dual.gap, allowed / 2))
            n_rounds += 1
            atomic_add(&done[0], 1, RELAXED)
    return n_rounds, dual.gap <= allowed


cdef void _pack_all(Dual* d) noexcept nogil:
    """The spare row at the end serves as a centre of zeros."""
    cdef Py_ssize_t stride = d.reader.stride, row
    for row in range(d.n_rows):
        d.rows[row] = row
    pack(&d.reader, d.rows.data(), d.n_rows, d.packed + d.n_rows * stride, d.packed)


cdef void _review(Dual* d) noexcept nogil:
    """Measure the loss and the gap, and list the rows that may move."""
    cdef double worst = 0, weight, shortfall
    cdef Py_ssize_t row
    d.loss = d.gap = d.count = 0
    for row in range(d.n_rows):
        weight = fabs(d.signed_weights[row])
        if weight == 0 or _is_stopped(d):
            d.slopes[row] = INFINITY
            continue
        shortfall = _shortfall(d, row, _read(d, row))
        d.loss += weight * _gap(d.squared, shortfall, 0)
        d.gap += weight * _gap(d.squared, shortfall, d.duals[row])
        d.slopes[row] = fabs(_slope(d.squared, shortfall, d.duals[row]))
        if not _rests(d.squared, shortfall, d.duals[row]):
            worst = max(worst, d.slopes[row])
    for row in range(d.n_rows):
        d.rows[d.count] = row
        d.count += d.slopes[row] <= worst


cdef void _narrow(Dual* d, double goal) noexcept nogil:
    """Sweep the listed rows until their gap is below `goal`, and drop those that come to rest."""
    cdef Py_ssize_t n_visits = 0, n_kept, row, i, j
    cdef double gap = INFINITY, worst = INFINITY, leeway, shortfall, slope
    cdef Stored stored
    while gap > goal and n_visits < PASSES_A_ROUND * d.n_rows:
        for i in range(d.count):
            j = random_below(&d.seed, i + 1)
            d.rows[i], d.rows[j] = d.rows[j], d.rows[i]
        leeway, worst, gap, n_kept = LEEWAY * worst, 0, 0, 0
        for i in range(d.count):
            if _is_stopped(d):
                return
            if d.packed == NULL:
                _fetch_row(&d.reader.matrix, d.rows[min(i + AHEAD, d.count - 1)])
            row = d.rows[i]
            d.rows[n_kept], stored = row, _read(d, row)
            shortfall = _shortfall(d, row, stored)
            if _rests(d.squared, shortfall, d.duals[row]):
                n_kept += fabs(shortfall) <= leeway
                continue
            n_kept, slope = n_kept + 1, _slope(d.squared, shortfall, d.duals[row])
            gap += fabs(d.signed_weights[row]) * _gap(d.squared, shortfall, d.duals[row])
            worst = max(worst, fabs(slope))
            _move(d, row, stored, slope)
        n_visits, d.count = n_visits + d.count, n_kept


cdef inline void _move(Dual* d, Py_ssize_t row, Stored stored, double slope) noexcept nogil:
    cdef double weight = d.signed_weights[row], earlier = d.duals[row], squares
    if not d.lengths[row]:
        squares = dot(stored.values, stored.values, stored.count)
        d.lengths[row] = d.intercept_share + d.slope_share * squares
    cdef double bend = fabs(weight) * d.lengths[row] + (0.5 if d.squared else 0)
    cdef double moved = max(earlier + OVERSHOOT * slope / bend, 0) if bend else 1
    d.duals[row] = moved if d.squared else min(moved, 1)
    cdef double change = (d.duals[row] - earlier) * weight
    if d.packed == NULL:
        scatter(stored, change * d.slope_share, d.theta)
    else:
        add_multiple(d.theta, change * d.slope_share, stored.values, stored.count)
    d.theta[d.n_slopes] += change * d.intercept_share


cdef double _penalty(const Dual* d) noexcept nogil:
    cdef double squares = dot(d.theta, d.theta, d.n_slopes), intercept = d.theta[d.n_slopes]
    return (squares / d.slope_share + intercept * intercept / (d.intercept_share or 1)) / 2


cdef inline bint _is_stopped(const Dual* d) noexcept nogil:
    return atomic_load(d.stopped, RELAXED)


cdef inline Stored _read(Dual* d, Py_ssize_t row) noexcept nogil:
    """A packed row has all of the columns, and no list of places."""
    if d.packed == NULL:
        return read_stored(&d.reader, row)
    return Stored(<const int32_t*>NULL, d.packed + row * d.reader.stride, d.n_slopes)


cdef inline double _shortfall(const Dual* d, Py_ssize_t row, Stored stored) noexcept nogil:
    cdef double margin = d.theta[d.n_slopes] + (
        dot_stored(stored, d.theta) if d.packed == NULL
        else dot(stored.values, d.theta, stored.count)
    )
    return 1 - margin if d.signed_weights[row] > 0 else 1 + margin


cdef inline double _slope(bint squared, double shortfall, double dual) noexcept nogil:
    return shortfall - dual / 2 if squared else shortfall


cdef inline bint _rests(bint squared, double shortfall, double dual) noexcept nogil:
    """Whether the dual is at a bound, and its slope keeps it there."""
    return dual == 0 if shortfall <= 0 else dual == 1 and not squared


cdef inline double _gap(bint squared, double shortfall, double dual) noexcept nogil:
    """A row's part of the gap at weight 1, in terms that do not cancel. At u = 0 it is the loss."""
    cdef double excess = max(shortfall, 0), miss = excess - dual / 2
    return (miss * miss if squared else excess * (1 - dual)) + dual * (excess - shortfall)


cdef inline void _fetch_row(const Cells* matrix, Py_ssize_t row) noexcept nogil:
    cdef int64_t begin = index_at(matrix.row_starts, row)
    cdef int64_t count = index_at(matrix.row_starts, row + 1) - begin
    _fetch_run(matrix.origin, begin, count)
    _fetch_run(matrix.indices, begin, count)


cdef inline void _fetch_run(Column column, int64_t begin, int64_t count) noexcept nogil:
    fetch(column.first + begin * column.stride, count * column.stride)
