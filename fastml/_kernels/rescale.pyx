"""Copy a table's numbers as (x * factor - shift) / divisor + offset, with `fill` in place of NaN.

`recipe` has those five as its rows, and a column for each of the table's. Arithmetic is in float64.
Cells are taken a tile at a time, each a run of the output's memory.
"""

from cython cimport floating
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, Column, borrow_table, column_of, index, read_values

ctypedef fused result:
    float
    double

cdef enum:
    TILE = 512  # cells; with their recipes they fill most of the first-level cache
    FACTOR = 0
    SHIFT = 1
    DIVISOR = 2
    OFFSET = 3
    FILL = 4
    N_TERMS = 5


def rescale_rows(data, const double[:, ::1] recipe, floating[::1] out):
    """Write a C-contiguous matrix, flattened. Return whether it is free of infinity."""
    cdef Cells cells
    borrow_table(data.reshape(-1), &cells)
    cdef Py_ssize_t n_columns = recipe.shape[1], done = 0, count, term, i
    # Repeated so that a tile, at whichever column it starts, finds its terms side by side.
    cdef Py_ssize_t length = n_columns + min(<Py_ssize_t>TILE, out.shape[0])
    cdef vector[double] terms = vector[double](N_TERMS * length)
    cdef bint infinite = False
    with nogil:
        for term in range(N_TERMS):
            for i in range(length):
                terms[term * length + i] = (
                    recipe[term, i] if i < n_columns else terms[term * length + i - n_columns]
                )
        while done < out.shape[0]:
            count = min(<Py_ssize_t>TILE, out.shape[0] - done)
            infinite |= write_tile(
                cells.origin, done, count, &terms[done % n_columns], length, 1, &out[done]
            )
            done += count
    return not infinite


def rescale_columns(data, Py_ssize_t start, const double[:, ::1] recipe, floating[:, :] out):
    """Write the rows from `start` on to a column-major `out`. Say whether they lack infinity."""
    cdef Cells cells
    borrow_table(data, &cells)
    cdef Py_ssize_t done = 0, count, column
    cdef bint infinite = False
    with nogil:
        while done < out.shape[0]:
            count = min(<Py_ssize_t>TILE, out.shape[0] - done)
            for column in range(out.shape[1]):
                infinite |= write_tile(
                    column_of(&cells, column), start + done, count,
                    &recipe[0, column], recipe.shape[1], 0, &out[done, column],
                )
            done += count
    return not infinite


def rescale_stored(
    const floating[::1] values, const index[::1] columns, const double[:, ::1] recipe,
    result[::1] out,
):
    """Write the stored values of a sparse table. Return whether they are free of infinity."""
    cdef Py_ssize_t i
    cdef bint infinite = False
    with nogil:
        for i in range(out.shape[0]):
            infinite |= fabs(values[i]) == INFINITY
            out[i] = <result>apply(values[i], &recipe[0, columns[i]], recipe.shape[1])
    return not infinite


cdef inline bint write_tile(
    Column line, Py_ssize_t start, Py_ssize_t count,
    const double* terms, Py_ssize_t term_stride, Py_ssize_t cell_stride, floating* out,
) noexcept nogil:
    """Return whether any value is infinite."""
    cdef double values[TILE]
    cdef double results[TILE]
    cdef int64_t n_infinite = 0
    cdef Py_ssize_t i
    read_values(line, start, count, values, 1)
    for i in range(count):
        n_infinite += fabs(values[i]) == INFINITY
        results[i] = apply(values[i], terms + i * cell_stride, term_stride)
    for i in range(count):
        out[i] = <floating>results[i]
    return n_infinite > 0


cdef inline double apply(double value, const double* terms, Py_ssize_t stride) noexcept nogil:
    cdef double fill = terms[FILL * stride]
    cdef double present = value if value == value else fill
    return (
        (present * terms[FACTOR * stride] - terms[SHIFT * stride]) / terms[DIVISOR * stride]
        + terms[OFFSET * stride]
    )
