"""Weighted means and centred cross-products of a design's columns, class by class, in one pass.

Rows wait in a queue for each class until they fill a block. A block is packed relative to its
class's origin (the first row seen), centred on its own mean, and scaled by the roots of its
weights; one more row carries the gap between that mean and the running one, as in the update of
Chan, Golub and LeVeque (1979). So no digits cancel, and a constant column gives exact zeros.
A row costs p^2 / 2 multiply-adds, or p for the diagonal alone.

Columns that are mostly zeros are instead summed entry by entry, about 0, and centred at the end.

Products are an array of (sets, rows, columns): a set for each class or one for all, and one row
if only the diagonal is wanted.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libcpp.algorithm cimport fill
from libcpp.vector cimport vector

from fastml._kernels.design cimport (
    BLOCK_ROWS, Reader, Stored, borrow_design, pack, read_stored, scatter, zeros
)
from fastml._kernels.simd cimport HALF, RELAXED, atomic_load, dload, dsplat, dstore, prefetch, vd
from fastml._kernels.tiles cimport Ahead, add_products, rows_ahead

cdef enum:
    CHAINS = 4  # independent sums, to hide the latency of addition
    SQUARED_CELLS = 8192  # a block whose squares alone are summed is best kept within the cache
    MIRROR_SIDE = 32  # a square of this side stays in the cache while it is transposed

cdef struct Queue:
    Py_ssize_t rows[BLOCK_ROWS]
    Py_ssize_t count
    double weight  # of the rows already summed, as are the next three
    double* origin
    double* offset
    double* products


def measure_packed(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] weights,
    const int32_t[::1] codes, Py_ssize_t n_classes, bint pooled, bint diagonal,
    const int32_t[::1] stopped,
):
    """Return the weights, origins, offsets and products of some rows, by class."""
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef Py_ssize_t stride = reader.stride, p = reader.n_columns, row, k
    total = np.empty(n_classes)
    means = np.zeros((2, n_classes, stride))
    products = np.zeros((1 if pooled else n_classes, 1 if diagonal else stride, stride))
    cdef double[::1] total_view = total
    cdef double[:, :, ::1] mean_view = means, product_view = products
    cdef const double* row_weights = <const double*>NULL if weights is None else &weights[0]
    cdef const int32_t* row_codes = <const int32_t*>NULL if codes is None else &codes[0]
    cdef Py_ssize_t length = BLOCK_ROWS
    if diagonal:
        length = min(length, max(SQUARED_CELLS // stride // CHAINS, 2) * CHAINS)
    cdef vector[double] space
    cdef double* block = zeros(space, (min(length, stop - start) + CHAINS) * stride)
    cdef vector[Queue] queues = vector[Queue](n_classes)
    cdef Queue* queue
    with nogil:
        for k in range(n_classes):
            queues[k].origin, queues[k].offset = &mean_view[0, k, 0], &mean_view[1, k, 0]
            queues[k].products = &product_view[0 if pooled else k, 0, 0]
        for row in range(start, stop):
            if row_weights != NULL and row_weights[row] == 0:
                continue
            queue = &queues[0 if row_codes == NULL else row_codes[row]]
            queue.rows[queue.count] = row
            queue.count += 1
            if queue.count == length:
                add_block(&reader, queue, row_weights, diagonal, block, rows_ahead(&reader, row))
                if atomic_load(&stopped[0], RELAXED):
                    break
        for k in range(n_classes):
            if queues[k].count and not atomic_load(&stopped[0], RELAXED):
                add_block(
                    &reader, &queues[k], row_weights, diagonal, block, rows_ahead(&reader, start)
                )
            total_view[k] = queues[k].weight
        for k in range(0 if diagonal else product_view.shape[0]):
            mirror(&product_view[k, 0, 0], p, stride)
    return total, means[0, :, :p], means[1, :, :p], products[:, :1 if diagonal else p, :p]


cdef void add_block(
    Reader* reader, Queue* queue, const double* row_weights, bint diagonal, double* block,
    Ahead ahead,
) noexcept nogil:
    cdef Py_ssize_t stride = reader.stride, count = queue.count, i, j, chain, turn
    cdef Py_ssize_t n_turns = (count + CHAINS - 1) // CHAINS
    cdef double weights[BLOCK_ROWS]
    cdef double roots[BLOCK_ROWS]
    cdef double weight = 0
    if queue.weight == 0:
        pack(reader, queue.rows, 1, queue.offset, queue.origin)
    pack(reader, queue.rows, count, queue.origin, block)
    fill(block + count * stride, block + n_turns * CHAINS * stride, 0.0)
    for i in range(n_turns * CHAINS):
        weights[i] = 0 if i >= count else 1 if row_weights == NULL else row_weights[queue.rows[i]]
        weight += weights[i]
    for i in range(n_turns * CHAINS):
        roots[i] = weights[i] if row_weights == NULL else sqrt(weights[i])

    cdef double share = weight / (queue.weight + weight)
    cdef vd gap_root = dsplat(sqrt(queue.weight * share)), mean, gap, value
    cdef vd sums[CHAINS]
    cdef double* column
    cdef Py_ssize_t ahead_step = ahead.row_bytes * HALF // stride + 1
    for j in range((reader.n_columns + HALF - 1) // HALF):
        column = block + j * HALF
        for chain in range(CHAINS):
            sums[chain] = dsplat(0)
        for turn in range(n_turns):
            for chain in range(CHAINS):
                i = turn * CHAINS + chain
                sums[chain] += dsplat(weights[i]) * dload(column + i * stride)
        mean = ((sums[0] + sums[1]) + (sums[2] + sums[3])) / dsplat(weight)
        gap = mean - dload(queue.offset + j * HALF)
        dstore(queue.offset + j * HALF, dload(queue.offset + j * HALF) + gap * dsplat(share))
        gap *= gap_root
        if not diagonal:
            for i in range(count):
                dstore(column + i * stride, (dload(column + i * stride) - mean) * dsplat(roots[i]))
            dstore(column + count * stride, gap)
            continue
        for chain in range(CHAINS):
            sums[chain] = dsplat(0)
        for turn in range(n_turns):
            for chain in range(CHAINS):
                prefetch(ahead.first)  # With no tile to do it, fetch the next rows here.
                ahead.first += ahead_step
                i = turn * CHAINS + chain
                value = (dload(column + i * stride) - mean) * dsplat(roots[i])
                sums[chain] += value * value
        value = (sums[0] + sums[1]) + (sums[2] + sums[3]) + gap * gap
        dstore(queue.products + j * HALF, dload(queue.products + j * HALF) + value)
    if not diagonal:
        add_products(block, block, count + 1, reader.n_columns, stride, queue.products, ahead)
    queue.weight += weight
    queue.count = 0


def add_stored(
    stored_layout, packed_layout, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t low,
    Py_ssize_t high, const double[::1] weights, const int32_t[::1] codes,
    const double[:, :, ::1] means, double[:, ::1] sums, double[:, :, ::1] products,
    double[:, :, ::1] crossed,
):
    """For the stored columns from `low` to `high`, add some rows' weighted sums and products.

    `products` gets the lower triangle, about 0, and `crossed` the products with the packed columns
    about their `means`, which are origins and offsets by class.
    """
    cdef Reader reader, packed
    borrow_design(stored_layout, &reader)
    borrow_design(packed_layout, &packed)
    cdef Py_ssize_t n_packed = packed.n_columns, row, i, j, k, place
    cdef bint weighted = weights is not None, classed = codes is not None
    cdef bint pooled = products.shape[0] == 1
    cdef vector[double] space
    cdef double* values = zeros(space, 2 * packed.stride)
    cdef double weight, value
    cdef Stored stored, earlier
    with nogil:
        for row in range(start, stop):
            weight, k = weights[row] if weighted else 1, codes[row] if classed else 0
            if weight == 0:
                continue
            if n_packed:
                pack(&packed, &row, 1, values + packed.stride, values)
                for j in range(n_packed):
                    values[j] = values[j] - means[0, k, j] - means[1, k, j]
            stored = read_stored(&reader, row)
            for i in range(stored.count):
                place, value = stored.places[i], weight * stored.values[i]
                if not low <= place < high:
                    continue
                sums[k, place] += value
                earlier = Stored(stored.places, stored.values, i + 1)
                scatter(earlier, value, &products[0 if pooled else k, place, 0])
                for j in range(n_packed):
                    crossed[0 if pooled else k, place, j] += value * values[j]


def add_stored_squares(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] weights, const int32_t[::1] codes,
    double[:, :, ::1] sums,
):
    """Add some rows' weighted entries and their squares to `sums`: classes x columns x 2."""
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef bint weighted = weights is not None, classed = codes is not None
    cdef Py_ssize_t row, i
    cdef double weight, value, square
    cdef double* own
    cdef double* pair
    cdef Stored stored
    with nogil:
        for row in range(start, stop):
            weight, own = weights[row] if weighted else 1, &sums[codes[row] if classed else 0, 0, 0]
            if weight == 0:
                continue
            stored = read_stored(&reader, row)
            for i in range(stored.count):
                pair, value = own + 2 * <Py_ssize_t>stored.places[i], weight * stored.values[i]
                square = value * stored.values[i]
                pair[0] += value
                pair[1] += square


def centre_stored(double[:, ::1] products, const double[:, ::1] sums, const double[:, ::1] means):
    """Turn a lower triangle of products about 0 into the whole matrix about the class means."""
    cdef Py_ssize_t p = products.shape[0], i, j, k
    cdef double total
    with nogil:
        for i in range(p):
            for k in range(sums.shape[0]):
                total = sums[k, i]
                for j in range(i + 1 if total else 0):
                    products[i, j] -= total * means[k, j]
        mirror(&products[0, 0], p, p)


cdef void mirror(double* matrix, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    """Copy the lower triangle to the upper."""
    cdef Py_ssize_t band, i, j
    for band in range((size + MIRROR_SIDE - 1) // MIRROR_SIDE):
        for j in range(min(size, (band + 1) * MIRROR_SIDE)):
            for i in range(max(j + 1, band * MIRROR_SIDE), min(size, (band + 1) * MIRROR_SIDE)):
                matrix[j * stride + i] = matrix[i * stride + j]
