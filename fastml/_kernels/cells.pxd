"""Read a table's numbers where they lie, whatever their type and layout.

A table is a 2-D array, a list of 1-D arrays or a canonical CSR matrix. `Cells` borrows its
memory, so the caller keeps the table alive.
"""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libcpp.vector cimport vector

ctypedef fused number:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t

# SciPy keeps a sparse table's positions in either.
ctypedef fused index:
    int32_t
    int64_t

cdef struct Column:
    const char* first
    Py_ssize_t stride  # in bytes
    char format  # a code of the struct module

cdef cppclass Cells:
    Column origin  # a matrix's first column, or a sparse table's stored values
    Py_ssize_t column_stride
    vector[Column] columns  # empty unless the table is a list
    bint is_sparse
    Column row_starts, indices


cdef inline Column borrow(object array, Py_ssize_t* column_stride) except *:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    cdef Column column = Column(<const char*>view.buf, view.strides[0], view.format[0])
    if column.format in b"<=":
        column.format = view.format[1]
    if column.format in b"lq":
        column.format = b"q" if view.itemsize == 8 else b"i"
    if view.ndim == 2:
        column_stride[0] = view.strides[1]
    PyBuffer_Release(&view)
    if column.format not in b"fdbhiqBHI":
        raise TypeError(f"Kernels cannot read numbers of type {array.dtype}.")
    return column


cdef inline int borrow_table(object data, Cells* cells) except -1:
    cells.is_sparse = hasattr(data, "indptr")
    if cells.is_sparse:
        cells.origin = borrow(data.data, NULL)
        cells.row_starts = borrow(data.indptr, NULL)
        cells.indices = borrow(data.indices, NULL)
    elif isinstance(data, list):
        for array in data:
            cells.columns.push_back(borrow(array, NULL))
    else:
        cells.origin = borrow(data, &cells.column_stride)
    return 0


cdef inline Column column_of(const Cells* cells, Py_ssize_t column) noexcept nogil:
    """One column of a dense table."""
    if not cells.columns.empty():
        return cells.columns[column]
    return Column(
        cells.origin.first + column * cells.column_stride, cells.origin.stride, cells.origin.format
    )


cdef inline Column row_of(const Cells* cells, Py_ssize_t row) noexcept nogil:
    """One row of a 2-D array, to be read as a column is."""
    return Column(
        cells.origin.first + row * cells.origin.stride, cells.column_stride, cells.origin.format
    )


cdef inline void _convert(
    const number* first, Py_ssize_t stride, Py_ssize_t count, double* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i * step] = (<const number*>(<const char*>first + i * stride))[0]


cdef inline void read_values(
    Column column, Py_ssize_t start, Py_ssize_t count, double* out, Py_ssize_t step
) noexcept nogil:
    """Copy `count` values from row `start` on, to every `step`-th element of `out`."""
    cdef const char* first = column.first + start * column.stride
    if column.format == b"f":
        _convert(<const float*>first, column.stride, count, out, step)
    elif column.format == b"d":
        _convert(<const double*>first, column.stride, count, out, step)
    elif column.format == b"q":
        _convert(<const int64_t*>first, column.stride, count, out, step)
    elif column.format == b"i":
        _convert(<const int32_t*>first, column.stride, count, out, step)
    elif column.format == b"h":
        _convert(<const int16_t*>first, column.stride, count, out, step)
    elif column.format == b"b":
        _convert(<const int8_t*>first, column.stride, count, out, step)
    elif column.format == b"I":
        _convert(<const uint32_t*>first, column.stride, count, out, step)
    elif column.format == b"H":
        _convert(<const uint16_t*>first, column.stride, count, out, step)
    else:
        _convert(<const uint8_t*>first, column.stride, count, out, step)


cdef inline double value_at(Column column, Py_ssize_t row) noexcept nogil:
    cdef double value
    read_values(column, row, 1, &value, 1)
    return value


cdef inline int64_t index_at(Column column, Py_ssize_t i) noexcept nogil:
    """An element of a sparse table's index array, which SciPy keeps in 32 or 64 bits."""
    cdef const char* element = column.first + i * column.stride
    return (<const int64_t*>element)[0] if column.format == b"q" else (<const int32_t*>element)[0]


cdef inline int64_t find_stored(const Cells* cells, Py_ssize_t row, int32_t column) noexcept nogil:
    """Where a sparse table stores a cell, or -1 for an implicit zero."""
    cdef int64_t low = index_at(cells.row_starts, row), end = index_at(cells.row_starts, row + 1)
    cdef int64_t size = end - low, half
    if size == 0:
        return -1
    while size > 1:
        half = size >> 1
        low += half if index_at(cells.indices, low + half) <= column else 0
        size -= half
    return low if index_at(cells.indices, low) == column else -1


cdef inline double cell(const Cells* cells, Py_ssize_t row, int32_t column) noexcept nogil:
    if not cells.is_sparse:
        return value_at(column_of(cells, column), row)
    cdef int64_t stored = find_stored(cells, row, column)
    return value_at(cells.origin, stored) if stored >= 0 else 0
