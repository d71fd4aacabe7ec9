"""A design times a matrix, its transpose times a matrix, and its rows written out.

Each product has a form for packed columns, which costs p k a row, and one for stored entries,
which costs k an entry. A table that lies by columns needs no packing for a few outputs. A row's
product does not depend on the rows around it.
"""

from cython cimport floating
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._kernels.blocks cimport Blocks, next_block, open_blocks
from fastml._kernels.cells cimport Cells, Column, borrow_table, column_of, index, read_values
from fastml._kernels.containers cimport refill
from fastml._kernels.design cimport (
    UNKNOWN, Factor, Reader, Stored, binarized, borrow_design, pack, padded, place_of,
    read_stored, zeros,
)
from fastml._kernels.simd cimport HALF, dload, dsplat, dstore, vd
from fastml._kernels.tiles cimport add_matrix_product, dot_rows

cpdef enum:
    FEW_OUTPUTS = 3  # Up to this many, dot products waste fewer lanes than tiles.

cdef enum:
    RUN = 1024  # rows of a column that are read at a time; their sums stay in the L1 cache


def write_rows(
    layout, const Py_ssize_t[::1] rows, const double[::1] centre, const double[::1] scales,
    double[:, ::1] out,
):
    """Write these rows minus `centre`, each times its scale."""
    cdef Blocks blocks
    open_blocks(&blocks, layout, rows.shape[0], centre)
    cdef Py_ssize_t start = 0, count, i, j
    cdef bint scaled = scales is not None
    cdef double scale
    with nogil:
        while start < rows.shape[0]:
            count = min(blocks.length, rows.shape[0] - start)
            pack(&blocks.reader, &rows[start], count, blocks.centre, blocks.values)
            for i in range(count):
                scale = scales[start + i] if scaled else 1
                for j in range(out.shape[1]):
                    out[start + i, j] = scale * blocks.values[i * blocks.reader.stride + j]
            start += count


def multiply_packed(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] centre, const double[:, :] coef,
    const double[::1] intercept, double[:, ::1] out,
):
    """Write (X - centre) coef + intercept to these rows of `out`. Say whether all are finite."""
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, centre)
    cdef Py_ssize_t p = blocks.reader.n_columns, stride = blocks.reader.stride, k = out.shape[1]
    cdef bint few = k <= FEW_OUTPUTS, finite = True
    # Dot products want each output's numbers together, and tiles each row's.
    cdef Py_ssize_t width = padded(k), step = 1 if few else width, count, i, j
    cdef Py_ssize_t coef_step = stride if few else 1, sum_step = blocks.length if few else 1
    cdef vector[double] coef_space, sum_space
    cdef double* factors = zeros(coef_space, stride * (k if few else width))
    cdef double* sums = zeros(sum_space, blocks.length * width)
    cdef double value
    with nogil:
        if p == 0:
            for j in range(k):
                value = intercept[j]
                for i in range(start, stop):
                    out[i, j] = value
            start = stop
        for i in range(p):
            for j in range(k):
                factors[i * step + j * coef_step] = coef[i, j]
        while start < stop:
            count = next_block(&blocks, start, stop)
            if few:
                for j in range(k):
                    dot_rows(
                        blocks.values, count, stride, factors + j * stride, sums + j * sum_step
                    )
            else:
                for i in range(blocks.length * width):
                    sums[i] = 0
                add_matrix_product(blocks.values, stride, 1, factors, count, p, k, width, sums)
            for j in range(k):
                for i in range(count):
                    value = sums[i * step + j * sum_step]
                    out[start + i, j] = value + intercept[j]
                    finite &= value - value == 0
            start += count
    return finite


def multiply_columns(
    data, Py_ssize_t start, const double[::1] centre, const double[:, :] coef,
    const double[::1] intercept, double[:, ::1] out,
):
    """Do as `multiply_packed`, down the columns of a table, for the rows from `start` on.

    Terms are added in the order of `dot_rows`, so the bits do not depend on the layout.
    """
    cdef Cells cells
    borrow_table(data, &cells)
    cdef Py_ssize_t p = coef.shape[0], k = out.shape[1], done = 0, count, lane, column, i, j
    cdef vector[double] space
    cdef double* totals = zeros(space, (2 * k + 1) * RUN)
    cdef double* sums = totals + k * RUN
    cdef double* spare = sums + k * RUN
    cdef const double* values
    cdef bint centred = centre is not None, finite = True
    cdef vd middle
    with nogil:
        while done < out.shape[0]:
            count = min(<Py_ssize_t>RUN, out.shape[0] - done)
            for lane in range(HALF):
                column = lane
                while column < p:
                    values = read_run(column_of(&cells, column), start + done, count, spare)
                    middle = dsplat(centre[column] if centred else 0)
                    for j in range(k):
                        add_multiple(values, count, middle, dsplat(coef[column, j]), sums + j * RUN)
                    column += HALF
                for j in range(k):
                    for i in range(j * RUN, j * RUN + count):
                        totals[i], sums[i] = (totals[i] if lane else 0) + sums[i], 0
            for j in range(k):
                for i in range(count):
                    out[done + i, j] = totals[j * RUN + i] + intercept[j]
                    finite &= totals[j * RUN + i] - totals[j * RUN + i] == 0
            done += count
    return finite


cdef inline const double* read_run(
    Column column, Py_ssize_t start, Py_ssize_t count, double* space
) noexcept nogil:
    """Some of a column's values, in place if they are whole vectors of float64."""
    if column.format == b"d" and column.stride == sizeof(double) and count % HALF == 0:
        return <const double*>column.first + start
    read_values(column, start, count, space, 1)
    return space


cdef inline void add_multiple(
    const double* values, Py_ssize_t count, vd middle, vd factor, double* sums
) noexcept nogil:
    cdef Py_ssize_t i
    cdef vd value
    for i in range((count + HALF - 1) // HALF):
        value = dload(values + i * HALF) - middle
        dstore(sums + i * HALF, dload(sums + i * HALF) + value * factor)


def add_factor_product(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[:, ::1] coef, double[:, ::1] out
):
    """Add the indicator columns' share of X coef to these rows of `out`."""
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef Py_ssize_t k = out.shape[1], row, f, i, j
    cdef vector[double] average = vector[double](k)
    cdef const Factor* factor
    cdef bint averaged
    cdef int32_t place
    with nogil:
        for f in range(<Py_ssize_t>reader.factors.size()):
            factor, averaged = &reader.factors[f], False
            for row in range(start, stop):
                place = place_of(factor, row)
                if place == UNKNOWN and not averaged:
                    refill(&average, k, 0)
                    for i in range(factor.n_shown):
                        for j in range(k):
                            average[j] += factor.shares[i] * coef[factor.first + i, j]
                    averaged = True
                if place >= 0:
                    for j in range(k):
                        out[row, j] += coef[place, j]
                elif place == UNKNOWN:
                    for j in range(k):
                        out[row, j] += average[j]


def add_sparse_product(
    const floating[::1] values, const index[::1] columns, const index[::1] row_starts,
    binarize, const double[:, ::1] coef, double[:, ::1] out,
):
    """Add X coef to `out`, for the CSR rows between `row_starts`. Say whether all are finite."""
    cdef Py_ssize_t k = out.shape[1], row, begin, count, i
    cdef double threshold = -1 if binarize is None else binarize
    cdef const double* factors = &coef[0, 0]
    cdef double* sums = &out[0, 0]
    cdef double total
    cdef bint finite = True
    if k == 1 and binarize is None:
        with nogil:
            for row in range(out.shape[0]):
                total = sums[row]
                for i in range(row_starts[row], row_starts[row + 1]):
                    total += values[i] * factors[columns[i]]
                sums[row] = total
                finite &= total - total == 0
        return finite
    with nogil:
        for row in range(out.shape[0]):
            begin, count = row_starts[row], row_starts[row + 1] - row_starts[row]
            if count:
                add_terms(&values[begin], &columns[begin], count, threshold, factors, k, sums)
            finite &= sums[0] - sums[0] == 0
            sums += k
    return finite


cdef inline double as_read(double value, double threshold) noexcept nogil:
    return value if threshold < 0 else binarized(value, threshold)


cdef inline void add_terms(
    const floating* values, const index* columns, Py_ssize_t count, double threshold,
    const double* coef, Py_ssize_t k, double* out,
) noexcept nogil:
    """Add each value times its row of k coefficients, with the sums kept in registers."""
    cdef Py_ssize_t done = k // HALF * HALF, i, j, middle, last
    cdef double value, first, second, third
    cdef const double* factors
    cdef vd sums
    for j in range(k // HALF):
        sums = dload(out + j * HALF)
        for i in range(count):
            value = as_read(values[i], threshold)
            sums += dsplat(value) * dload(coef + columns[i] * k + j * HALF)
        dstore(out + j * HALF, sums)
    while done < k:
        middle, last = min(done + 1, k - 1), min(done + 2, k - 1)
        first, second, third = out[done], out[middle], out[last]
        for i in range(count):
            value, factors = as_read(values[i], threshold), coef + columns[i] * k
            first += value * factors[done]
            second += value * factors[middle]
            third += value * factors[last]
        out[done], out[middle], out[last] = first, second, third
        done += 3


def transpose_packed(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[::1] centre,
    const double[:, ::1] values, double[:, ::1] out,
):
    """Write (X - centre)' values, over these rows."""
    cdef Blocks blocks
    open_blocks(&blocks, layout, stop - start, centre)
    cdef Py_ssize_t p = blocks.reader.n_columns, stride = blocks.reader.stride, k = out.shape[1]
    cdef Py_ssize_t width = padded(k), count, i, j
    cdef vector[double] factor_space, sum_space
    cdef double* factors = zeros(factor_space, blocks.length * width)
    cdef double* sums = zeros(sum_space, width * stride)
    with nogil:
        while start < stop:
            count = next_block(&blocks, start, stop)
            for j in range(k):
                for i in range(count):
                    factors[i * width + j] = values[start + i, j]
            add_matrix_product(factors, 1, width, blocks.values, k, count, p, stride, sums)
            start += count
        for i in range(p):
            for j in range(k):
                out[i, j] = sums[j * stride + i]


def add_stored_transposed(
    layout, Py_ssize_t start, Py_ssize_t stop, const double[:, ::1] values, double[:, ::1] out
):
    """Add X' values, over these rows, to `out`."""
    cdef Reader reader
    borrow_design(layout, &reader)
    cdef Py_ssize_t k = out.shape[1], row, i, j
    cdef double* sums = &out[0, 0]
    cdef double value
    cdef Stored stored
    with nogil:
        for row in range(start, stop):
            stored = read_stored(&reader, row)
            if k == 1:
                value = values[row, 0]
                for i in range(stored.count):
                    sums[stored.places[i]] += stored.values[i] * value
            else:
                for i in range(stored.count):
                    value = stored.values[i]
                    for j in range(k):
                        sums[stored.places[i] * k + j] += value * values[row, j]
