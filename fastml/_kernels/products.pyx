"""The products of a table's columns, up to some degree, in lexicographic order.

Term 0 is the constant 1. The terms of degree k whose first column is c begin at `starts[k, c]`, and
are column c times the terms of degree k - 1 from `starts[k - 1, follows[c]]` on. `starts` has a
last column for each degree's end. The output has the terms from `first` on, after term 0 if `bias`.
Each term costs one multiplication.
"""

from cython cimport floating
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport (
    Cells, borrow_table, column_of, index, index_at, read_values, value_at
)
from fastml._kernels.containers cimport refill

cdef enum:
    TILE_CELLS = 16384  # the terms of a tile of rows stay in the second-level cache
    MOST_TILE_ROWS = 136  # no power of two, so that a row's terms spread over the cache's sets
    LEAST_TILE_ROWS = 8

cdef struct Term:
    int64_t place, first_column
    double value


def multiply_dense(
    data, Py_ssize_t start, const int64_t[:, ::1] starts, const int64_t[::1] follows,
    int64_t first, bint bias, floating[:, :] out,
):
    """Write the terms of the rows from `start` on. Return whether all are finite."""
    cdef Cells cells
    borrow_table(data, &cells)
    cdef Py_ssize_t n_columns = follows.shape[0], top = starts.shape[0] - 1
    cdef Py_ssize_t n_terms = starts[top, n_columns], n_kept = n_terms - first
    cdef Py_ssize_t height = min(
        out.shape[0], <Py_ssize_t>MOST_TILE_ROWS, (TILE_CELLS // n_terms) | LEAST_TILE_ROWS
    )
    cdef vector[double] tile = vector[double](max(n_terms, 1 + n_columns) * height)
    cdef double* terms = tile.data()
    cdef const double* kept = terms + first * height
    cdef Py_ssize_t done = 0, count, degree, column, term, row
    cdef int64_t n_unsound = 0
    cdef floating value
    with nogil:
        while done < out.shape[0]:
            count = min(height, out.shape[0] - done)
            for column in range(n_columns):
                read_values(
                    column_of(&cells, column), start + done, count, terms + (1 + column) * height, 1
                )
            for degree in range(2, top + 1):
                for column in range(n_columns):
                    multiply_run(
                        terms + (1 + column) * height,
                        terms + starts[degree - 1, follows[column]] * height,
                        terms + starts[degree, column] * height,
                        starts[degree, column + 1] - starts[degree, column], height,
                    )
            for row in range(height, <Py_ssize_t>tile.size()):
                value = <floating>terms[row]
                n_unsound += value - value != 0
            if bias:
                for row in range(count):
                    out[done + row, 0] = 1
            if out.strides[1] == sizeof(floating):
                for row in range(count):
                    copy(kept + row, height, n_kept, &out[done + row, 0] + bias)
            else:
                for term in range(n_kept):
                    copy(kept + term * height, 1, count, &out[done, bias + term])
            done += count
    return n_unsound == 0


cdef inline void multiply_run(
    const double* column, const double* lower, double* out, Py_ssize_t n_terms, Py_ssize_t height
) noexcept nogil:
    cdef Py_ssize_t term, row
    for term in range(n_terms):
        for row in range(height):
            out[term * height + row] = column[row] * lower[term * height + row]


cdef inline void copy(
    const double* values, Py_ssize_t stride, Py_ssize_t count, floating* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = <floating>values[i * stride]


def multiply_sparse(
    data, Py_ssize_t start, Py_ssize_t stop, const int64_t[:, ::1] starts,
    const int64_t[::1] follows, int64_t first, bint bias, index[::1] indices, floating[::1] values,
):
    """Write the terms of some CSR rows that have no zero factor. Return whether all are finite."""
    cdef Cells cells
    borrow_table(data, &cells)
    cdef vector[Term] lower, higher
    cdef Py_ssize_t row, degree, written = 0
    cdef size_t skipped, k
    cdef int64_t i, begin, end, column, shift, place
    cdef double value, product
    cdef bint sound = True
    with nogil:
        for row in range(start, stop):
            begin, end = index_at(cells.row_starts, row), index_at(cells.row_starts, row + 1)
            if bias:
                indices[written], values[written] = 0, 1
                written += 1
            refill(&lower, 1, Term(0, follows.shape[0], 1))
            for degree in range(1, starts.shape[0]):
                skipped = 0
                for i in range(begin, end):
                    column, value = index_at(cells.indices, i), value_at(cells.origin, i)
                    while skipped < lower.size() and lower[skipped].first_column < follows[column]:
                        skipped += 1
                    shift = starts[degree, column] - starts[degree - 1, follows[column]]
                    if degree + 1 < starts.shape[0]:
                        for k in range(skipped, lower.size()):
                            place, product = lower[k].place + shift, lower[k].value * value
                            higher.push_back(Term(place, column, product))
                    if starts[degree, column] >= first:
                        for k in range(skipped, lower.size()):
                            indices[written] = lower[k].place + shift - first + bias
                            values[written] = <floating>(lower[k].value * value)
                            sound &= isfinite(values[written])
                            written += 1
                lower.swap(higher)
                higher.clear()
    return sound
