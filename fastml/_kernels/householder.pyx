"""Fold rows into a triangular factor: the R of a QR factorisation, a block of rows at a time.

Given R (q x q, upper triangular) and rows B, find R+ with R+'R+ = R'R + B'B by one Householder
reflection a column. With x = B[:, j], a = R[j, j] >= 0, d = x'B and r = sqrt(a^2 + d[j]):

    R+[j] = (a R[j] + d) / r        B -= x (R[j] + R+[j]) / (a + r)

The diagonal stays non-negative, so a + r never cancels. Blocks are row-major, and one sweep both
applies a reflection and sums the next one's d. A row costs q^2 multiply-adds.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._kernels.design cimport BLOCK_ROWS, Reader, borrow_design, pack, padded, zeros
from fastml._kernels.simd cimport HALF, RELAXED, atomic_load, dload, dsplat, dstore, vd

# A smaller sum of squares has lost digits to underflow, and would not give a true reflection.
cdef double LEAST_SQUARE = 1e-290


def fold_design(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] weights,
    const double[::1] origin, const double[::1] offset, double[:, :] root,
    const int32_t[::1] stopped,
):
    """Fold in the rows (x - origin - offset) * sqrt(weight) from `start` to `stop`."""
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef Py_ssize_t q = reader.n_columns, stride = reader.stride, count, i, j
    cdef Py_ssize_t rows[BLOCK_ROWS]
    cdef vector[double] space
    cdef double* centre = zeros(space, (BLOCK_ROWS + 4) * stride)
    cdef double* rest = centre + stride
    cdef double* block = centre + 4 * stride
    cdef double* row
    cdef vd scale
    cdef bint is_weighted = weights is not None
    for j in range(q):
        centre[j], rest[j] = origin[j], offset[j]
    with nogil:
        while start < stop and not atomic_load(&stopped[0], RELAXED):
            count = 0
            while start < stop and count < BLOCK_ROWS:
                rows[count] = start
                count += not is_weighted or weights[start] > 0
                start += 1
            pack(&reader, rows, count, centre, block)
            for i in range(count):
                row = block + i * stride
                scale = dsplat(sqrt(weights[rows[i]]) if is_weighted else 1)
                for j in range(stride // HALF):
                    dstore(row + j * HALF, (dload(row + j * HALF) - dload(rest + j * HALF)) * scale)
            _fold(root, block, count, stride, centre + 2 * stride)


def fold_rows(const double[:, :] rows, double[:, :] root):
    """Fold in rows of q numbers. Leading columns that a whole block has as zeros cost nothing."""
    cdef Py_ssize_t q = root.shape[0], stride, start = 0, first, count, i, j
    if not q == root.shape[1] == rows.shape[1]:
        raise ValueError("The rows do not fit the factor.")
    cdef vector[double] space
    cdef double* work = zeros(space, (BLOCK_ROWS + 2) * (padded(q) + 2 * HALF))
    cdef double* block
    while start < rows.shape[0]:
        count, first = min(<Py_ssize_t>BLOCK_ROWS, rows.shape[0] - start), q
        for i in range(count):
            j = 0
            while j < first and rows[start + i, j] == 0:
                j += 1
            first = j
        stride = padded(q - first)
        block = work + 2 * stride
        memset(work, 0, (count + 2) * stride * sizeof(double))
        for i in range(count):
            for j in range(first, q):
                block[i * stride + j - first] = rows[start + i, j]
        with nogil:
            _fold(root[first:, first:], block, count, stride, work)
        start += count


cdef void _fold(
    double[:, :] root, double* block, Py_ssize_t count, Py_ssize_t stride, double* work
) noexcept nogil:
    """`work` has room for two rows. The block is spent."""
    cdef Py_ssize_t q = root.shape[0], end = (q + HALF - 1) // HALF * HALF, i, j, k
    cdef double* sums = work
    cdef double* steps = work + stride
    cdef double columns[2][BLOCK_ROWS]
    cdef double* done = columns[0]
    cdef double* column = columns[1]
    cdef double old, length, keep, inverse, share, entry, updated
    memset(steps, 0, stride * sizeof(double))
    memset(done, 0, BLOCK_ROWS * sizeof(double))
    for j in range(q):
        for i in range(count):
            column[i] = block[i * stride + j] - done[i] * steps[j]
        k = j // HALF * HALF
        while k + 4 * HALF <= end:
            _sweep(block + k, count, stride, done, column, steps + k, sums + k, 4)
            k += 4 * HALF
        if k + 3 * HALF == end:
            _sweep(block + k, count, stride, done, column, steps + k, sums + k, 3)
        elif k + 2 * HALF == end:
            _sweep(block + k, count, stride, done, column, steps + k, sums + k, 2)
        elif k + HALF == end:
            _sweep(block + k, count, stride, done, column, steps + k, sums + k, 1)
        done, column = column, done
        if sums[j] < LEAST_SQUARE:
            memset(steps, 0, stride * sizeof(double))
            continue
        old = root[j, j]
        length = sqrt(old * old + sums[j])
        inverse, share = 1 / length, 1 / (old + length)
        root[j, j], keep, steps[j] = length, old * inverse, 0
        for k in range(j + 1, q):
            entry = root[j, k]
            updated = keep * entry + sums[k] * inverse
            root[j, k], steps[k] = updated, (entry + updated) * share


cdef inline void _sweep(
    double* block, Py_ssize_t count, Py_ssize_t stride, const double* done, const double* column,
    const double* steps, double* sums, int n_vectors,
) noexcept nogil:
    """Take done x steps from some columns of the block, and multiply what is left by `column`."""
    cdef vd step[4]
    cdef vd total[4]
    cdef vd value, before, now
    cdef Py_ssize_t i
    cdef int v
    for v in range(n_vectors):
        step[v], total[v] = dload(steps + v * HALF), dsplat(0)
    for i in range(count):
        before, now = dsplat(done[i]), dsplat(column[i])
        for v in range(n_vectors):
            value = dload(block + v * HALF) - before * step[v]
            dstore(block + v * HALF, value)
            total[v] += now * value
        block += stride
    for v in range(n_vectors):
        dstore(sums + v * HALF, total[v])
