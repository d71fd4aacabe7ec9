"""Walk through consecutive rows of a design in packed blocks, each of whole tile rows."""

from libcpp.vector cimport vector

from fastml._kernels.design cimport BLOCK_ROWS, Reader, borrow_design, pack, zeros
from fastml._kernels.tiles cimport TILE_ROWS

cdef enum:
    BLOCK_CELLS = 4096  # A block that is used once is best kept in the L1 cache.
    LEAST_ROWS = 16  # Shorter blocks would fetch the other factor of a product too often.

cdef cppclass Blocks:
    Reader reader
    Py_ssize_t rows[BLOCK_ROWS]
    Py_ssize_t length
    vector[double] space
    double* centre
    double* values


cdef inline int open_blocks(
    Blocks* blocks, layout, Py_ssize_t n_rows, const double[::1] centre
) except -1:
    borrow_design(layout, &blocks.reader)
    cdef Py_ssize_t stride = blocks.reader.stride, j
    cdef Py_ssize_t length = max(BLOCK_CELLS // stride, <Py_ssize_t>LEAST_ROWS)
    length = min(length, n_rows, <Py_ssize_t>BLOCK_ROWS)
    blocks.length = (length + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS
    blocks.centre = zeros(blocks.space, (blocks.length + 1) * stride)
    blocks.values = blocks.centre + stride
    for j in range(0 if centre is None else blocks.reader.n_columns):
        blocks.centre[j] = centre[j]
    return 0


cdef inline Py_ssize_t next_block(Blocks* blocks, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Pack as many rows from `start` on as fit, and return their number."""
    cdef Py_ssize_t count = min(blocks.length, stop - start), i
    for i in range(count):
        blocks.rows[i] = start + i
    pack(&blocks.reader, blocks.rows, count, blocks.centre, blocks.values)
    return count
