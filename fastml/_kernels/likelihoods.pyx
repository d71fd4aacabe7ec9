"""The counts that naive Bayes learns from, and each row's log-likelihood under each class.

Every function takes the rows from `start` to `stop` of a design, and adds to `out`. Gaussian means
are relative to `centre`, a row of the training table, so a large shift costs no digits.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libcpp.algorithm cimport fill
from libcpp.vector cimport vector

from fastml._kernels.blocks cimport Blocks, next_block, open_blocks
from fastml._kernels.cells cimport value_at
from fastml._kernels.design cimport (
    Reader, Stored, binarized, borrow_design, padded, read_stored, zeros
)
from fastml._kernels.simd cimport (
    HALF, dless, dload, dmin, dselect, dsplat, dstore, dsum, vd, vmask
)
from fastml._kernels.tiles cimport TILE_ROWS, TILE_VECTORS, add_matrix_product


def padded_width(Py_ssize_t n_columns):
    """Return the length to which the rows of Gaussian parameters must be padded with zeros."""
    return padded(n_columns)


def add_packed_sums(
    layout, Py_ssize_t start, Py_ssize_t stop, const int32_t[::1] codes, const double[::1] weights,
    double[:, ::1] out,
):
    """Add each weighted row to its class's row of `out`. Say whether any value is negative."""
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, None)
    cdef Py_ssize_t stride = blocks.reader.stride, count, i, j
    cdef vector[double] space
    cdef double* sums = zeros(space, out.shape[0] * stride)
    cdef double* total
    cdef bint weighted = weights is not None
    cdef double weight
    cdef vd low = dsplat(0), value
    with nogil:
        while start < stop:
            count = next_block(&blocks, start, stop)
            for i in range(count):
                weight = weights[start + i] if weighted else 1
                total = sums + codes[start + i] * stride
                for j in range(stride // HALF if weight else 0):
                    value = dload(blocks.values + i * stride + j * HALF)
                    low = dmin(value, low)
                    dstore(total + j * HALF, dload(total + j * HALF) + dsplat(weight) * value)
            start += count
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] += sums[i * stride + j]
    return dsum(low) < 0


def add_stored_sums(
    layout, Py_ssize_t start, Py_ssize_t stop, const int32_t[::1] codes, const double[::1] weights,
    double[:, ::1] out,
):
    """Do the same entry by entry, for a design that is mostly zeros."""
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef bint weighted = weights is not None, negative = False
    cdef Py_ssize_t row, i
    cdef double weight, value
    cdef double* total
    cdef Stored stored
    with nogil:
        for row in range(start, stop):
            weight, total = weights[row] if weighted else 1, &out[codes[row], 0]
            if weight == 0:
                continue
            stored = read_stored(&reader, row)
            for i in range(stored.count):
                total[stored.places[i]] += weight * stored.values[i]
                negative |= stored.values[i] < 0
            for i in range(<Py_ssize_t>reader.numbers.size()):
                value = value_at(reader.numbers[i].values, row)
                value = binarized(value, reader.threshold) if reader.binarizes else value
                total[reader.numbers[i].place] += weight * value
                negative |= value < 0
    return negative


def count_levels(
    layout, Py_ssize_t start, Py_ssize_t stop, const int32_t[::1] codes, const double[::1] weights,
    const Py_ssize_t[::1] firsts, double[:, ::1] out, uint8_t[::1] odd,
):
    """Add each row's weight to `out[firsts[column] + level, class]`, skipping gaps.

    A value that is not one of its column's levels is skipped too, and marks the column as `odd`.
    """
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, None)
    cdef Py_ssize_t stride = blocks.reader.stride, count, i, j, place, k
    cdef bint weighted = weights is not None
    cdef double weight
    with nogil:
        while start < stop:
            count = next_block(&blocks, start, stop)
            for i in range(count):
                weight, k = weights[start + i] if weighted else 1, codes[start + i]
                for j in range(odd.shape[0] if weight else 0):
                    place = find_level(blocks.values[i * stride + j], &firsts[j], &odd[j])
                    if place >= 0:
                        out[place, k] += weight
            start += count


def add_level_scores(
    layout, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] firsts,
    const double[:, ::1] scores, double[:, ::1] out, uint8_t[::1] odd,
):
    """Add the row of `scores` for each of a row's levels, found as in `count_levels`."""
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, None)
    cdef Py_ssize_t stride = blocks.reader.stride, count, i, j, place, k, n_found
    cdef vector[Py_ssize_t] places = vector[Py_ssize_t](odd.shape[0])
    cdef double total
    with nogil:
        while start < stop:
            count = next_block(&blocks, start, stop)
            for i in range(count):
                n_found = 0
                for j in range(odd.shape[0]):
                    place = find_level(blocks.values[i * stride + j], &firsts[j], &odd[j])
                    places[n_found] = place
                    n_found += place >= 0
                for k in range(out.shape[1]):
                    total = 0
                    for j in range(n_found):
                        total += scores[places[j], k]
                    out[start + i, k] += total
            start += count


cdef inline Py_ssize_t find_level(
    double value, const Py_ssize_t* firsts, uint8_t* odd
) noexcept nogil:
    if 0 <= value < firsts[1] - firsts[0] and value == <Py_ssize_t>value:
        return firsts[0] + <Py_ssize_t>value
    if value == value:
        odd[0] = True
    return -1


def add_independent_normals(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] centre,
    const double[:, :, ::1] terms, double[:, ::1] out,
):
    """Subtract the sum of ((x - mean) scale)^2 + constant over the columns that have a value.

    `terms[k]` holds class k's means, scales and constants. Say whether all sums are finite.
    """
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, centre)
    cdef Py_ssize_t stride = blocks.reader.stride, count, i, j, k
    cdef const double* row
    cdef const double* term
    cdef vd sums, value, gap
    cdef vmask present
    cdef double total
    cdef bint finite = True
    with nogil:
        while start < stop:
            count = next_block(&blocks, start, stop)
            for k in range(out.shape[1]):
                term = &terms[k, 0, 0]
                for i in range(count):
                    row, sums = blocks.values + i * stride, dsplat(0)
                    for j in range(stride // HALF):
                        value = dload(row + j * HALF)
                        present = dless(dsplat(-INFINITY), value) | dless(value, dsplat(0))
                        gap = (value - dload(term + j * HALF)) * dload(term + stride + j * HALF)
                        value = gap * gap + dload(term + 2 * stride + j * HALF)
                        sums += dselect(present, value, dsplat(0))
                    total = dsum(sums)
                    out[start + i, k] -= total
                    finite &= total - total == 0
            start += count
    return finite


def add_joint_normals(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] centre,
    const double[:, ::1] means, const double[:, :, ::1] whiteners, double[:, ::1] out,
):
    """Subtract half the squared length of (x - mean) W, for each class's upper triangle W.

    Say whether all lengths are finite.
    """
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, centre)
    cdef Py_ssize_t p = blocks.reader.n_columns, stride = blocks.reader.stride
    cdef Py_ssize_t count, i, j, k, column, end
    cdef vector[double] space
    cdef double* gaps = zeros(space, 2 * blocks.length * stride)
    cdef double* white = gaps + blocks.length * stride
    cdef vd sums, value
    cdef double total
    cdef bint finite = True
    with nogil:
        while start < stop:
            count = next_block(&blocks, start, stop)
            for k in range(out.shape[1]):
                for i in range(count):
                    for j in range(stride // HALF):
                        value = dload(blocks.values + i * stride + j * HALF)
                        dstore(gaps + i * stride + j * HALF, value - dload(&means[k, j * HALF]))
                fill(white, white + (count + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS * stride, 0.0)
                column = 0
                while column < p:
                    end = min(p, column + TILE_VECTORS * HALF)
                    add_matrix_product(
                        gaps, stride, 1, &whiteners[k, 0, column], count, end, end - column,
                        stride, white + column,
                    )
                    column = end
                for i in range(count):
                    sums = dsplat(0)
                    for j in range(stride // HALF):
                        value = dload(white + i * stride + j * HALF)
                        sums += value * value
                    total = dsum(sums)
                    out[start + i, k] -= total / 2
                    finite &= total - total == 0
            start += count
    return finite
