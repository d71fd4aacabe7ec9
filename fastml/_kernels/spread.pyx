"""Each column's weight, mean, sum of squared deviations and range, in one pass over memory.

NaN and rows of weight 0 are absent. A tile of rows is summed twice while it is in the cache, first
for its mean and then for the deviations, and tiles are merged as by Chan, Golub and LeVeque (1979).
A mean is kept as one of the column's own values plus an offset, so a large shift costs no digits
and a constant column has no deviation at all. Values are multiplied by their column's unit first.

A summary is an array with a row for each column, and the fields of `Summary` as its columns.
"""

from cython cimport floating
from libc.math cimport INFINITY
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table, column_of, index, read_values
from fastml._kernels.simd cimport HALF, dless, dload, dmax, dmin, dselect, dsplat, dstore, vd, vmask

cdef enum:
    TILE_ROWS = 256  # longer tiles merge less often; shorter ones keep a row-major table in cache

cdef struct Summary:
    double weight, origin, offset, squares, low, high

cdef Summary NOTHING = Summary(0, 0, 0, 0, INFINITY, -INFINITY)


def summarise_dense(
    data, Py_ssize_t start, Py_ssize_t stop, const double[::1] weights, const double[::1] units,
    double[:, ::1] out,
):
    """Write the summary of some rows. `weights` covers the whole table, or is None."""
    cdef Summary* summaries = clear(out)
    cdef bint weighted = weights is not None
    cdef double values[TILE_ROWS]
    cdef double counted[TILE_ROWS]
    cdef Py_ssize_t count, column, i
    cdef Cells cells
    borrow_table(data, &cells)
    with nogil:
        for i in range(TILE_ROWS):
            values[i] = 0
        while start < stop:
            count = min(<Py_ssize_t>TILE_ROWS, stop - start)
            for i in range(TILE_ROWS):
                counted[i] = 0 if i >= count else weights[start + i] if weighted else 1
            for column in range(units.shape[0]):
                read_values(column_of(&cells, column), start, count, values, 1)
                merge(&summaries[column], summarise_tile(values, counted, count, units[column]))
            start += count


def summarise_sparse(
    const floating[::1] values, const index[::1] columns, const index[::1] row_starts,
    Py_ssize_t start, Py_ssize_t stop, const double[::1] weights, const double[::1] units,
    double[:, ::1] out,
):
    """Do the same for a CSR table, with all of the rows as one tile."""
    cdef Summary* summaries = clear(out)
    cdef Summary* summary
    cdef Summary zeros
    cdef bint weighted = weights is not None
    # Summed in the same order as `total`, so the two are equal for a column with no zeros.
    cdef vector[double] stored = vector[double](units.shape[0])
    cdef double total = 0 if weighted else stop - start, weight, value
    cdef Py_ssize_t row, column, i, begin = row_starts[start], end = row_starts[stop]
    cdef vector[double] cell_weights = vector[double](end - begin if weighted else 0)
    with nogil:
        for row in range(start, stop if weighted else start):
            total += weights[row]
            for i in range(row_starts[row], row_starts[row + 1]):
                cell_weights[i - begin] = weights[row]
        for i in range(begin, end):
            column, weight = columns[i], cell_weights[i - begin] if weighted else 1
            value, summary = values[i] * units[column], &summaries[column]
            stored[column] += weight
            if value == value and weight > 0:
                if summary.weight == 0:
                    summary.origin = value
                summary.weight += weight
                summary.offset += weight * (value - summary.origin)
                summary.low, summary.high = min(summary.low, value), max(summary.high, value)
        for column in range(units.shape[0]):
            summaries[column].offset /= summaries[column].weight or 1
        for i in range(begin, end):
            column, weight = columns[i], cell_weights[i - begin] if weighted else 1
            summary = &summaries[column]
            value = values[i] * units[column] - summary.origin - summary.offset
            if value == value and weight > 0:
                summary.squares += weight * value * value
        for column in range(units.shape[0]):
            zeros = Summary(total - stored[column], 0, 0, 0, 0, 0)
            merge(&zeros, summaries[column])
            summaries[column] = zeros if zeros.weight else NOTHING


def merge_into(double[:, ::1] total, const double[:, ::1] part):
    """Add the rows behind the summary `part` to `total`."""
    cdef Py_ssize_t column
    for column in range(total.shape[0]):
        merge(<Summary*>&total[column, 0], (<const Summary*>&part[column, 0])[0])


cdef inline void merge(Summary* total, Summary part) noexcept nogil:
    if part.weight == 0:
        return
    if total.weight == 0:
        total[0] = part
        return
    cdef double gap = (part.origin - total.origin) + (part.offset - total.offset)
    cdef double share = part.weight / (total.weight + part.weight)
    total.squares += part.squares + gap * gap * total.weight * share
    total.offset += gap * share
    total.weight += part.weight
    total.low, total.high = min(total.low, part.low), max(total.high, part.high)


cdef Summary* clear(double[:, ::1] out) noexcept:
    cdef Summary* summaries = <Summary*>&out[0, 0]
    cdef Py_ssize_t column
    for column in range(out.shape[0]):
        summaries[column] = NOTHING
    return summaries


cdef inline Summary summarise_tile(
    const double* values, const double* weights, Py_ssize_t count, double unit
) noexcept nogil:
    """The weights are 0 from `count` up to a whole vector."""
    cdef Py_ssize_t i = 0, n_vectors = (count + HALF - 1) // HALF
    while not (weights[i] > 0 and values[i] == values[i]):
        i += 1
        if i == count:
            return NOTHING
    cdef Summary tile = NOTHING
    tile.origin = values[i] * unit
    cdef double deviations[TILE_ROWS]
    cdef double counted[TILE_ROWS]
    cdef vd zero = dsplat(0), origin = dsplat(tile.origin), low = origin, high = origin
    cdef vd total = zero, first = zero, second = zero, value, weight
    cdef vmask present
    for i in range(n_vectors):
        value, weight = dload(values + i * HALF) * dsplat(unit), dload(weights + i * HALF)
        present = dless(zero, weight) & (
            dless(value, dsplat(INFINITY)) | dless(dsplat(-INFINITY), value)
        )
        value, weight = dselect(present, value, origin), dselect(present, weight, zero)
        low, high = dmin(low, value), dmax(high, value)
        total += weight
        first += weight * (value - origin)
        dstore(deviations + i * HALF, value - origin)
        dstore(counted + i * HALF, weight)
    tile.weight = add_lanes(total)
    tile.offset = add_lanes(first) / tile.weight
    for i in range(n_vectors):
        value = dload(deviations + i * HALF) - dsplat(tile.offset)
        second += dload(counted + i * HALF) * value * value
    tile.squares = add_lanes(second)
    dstore(deviations, low)
    dstore(counted, high)
    for i in range(HALF):
        tile.low, tile.high = min(tile.low, deviations[i]), max(tile.high, counted[i])
    return tile


cdef inline double add_lanes(vd sums) noexcept nogil:
    cdef double lanes[HALF]
    cdef double total = 0
    cdef int lane
    dstore(lanes, sums)
    for lane in range(HALF):
        total += lanes[lane]
    return total
