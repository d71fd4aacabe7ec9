"""Read a table as a numeric matrix, a block of rows at a time, without copying it.

A `Layout` (see `_core/layout.py`) says where each column of the matrix comes from: a 2-D array or
a CSR matrix, single columns of numbers, and factors, whose codes stand for indicator columns.
`pack` writes rows out in full; `read_stored` lists what a row holds of the CSR matrix and the
factors. A `Reader` borrows the layout's memory, and serves one thread.
"""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport (
    Cells, Column, borrow, borrow_table, column_of, index_at, number, read_values, value_at
)
from fastml._kernels.containers cimport refill
from fastml._kernels.simd cimport (
    HALF, aligned, dless, dload, dselect, dsplat, dstore, prefetch, vd, vload, vload_as, vstore
)

cdef enum:
    BLOCK_ROWS = 64  # longer blocks store their sums less often; shorter ones stay in the L1 cache
    CACHE_LINE = 64
    GROUP = 4  # entries that are added at a time
    UNKNOWN = -2  # the place of a level that is spread over all of its factor's columns

cdef struct Numbers:
    Column values
    Py_ssize_t place

cdef struct Factor:
    Column codes
    const int32_t* places  # by code + 1, with gaps first; -1 for a level that has no column
    const double* shares
    Py_ssize_t first, n_shown

cdef struct Stored:
    const int32_t* places  # ascending
    const double* values
    Py_ssize_t count

cdef cppclass Reader:
    Py_ssize_t n_columns, stride
    Cells matrix
    Py_ssize_t n_matrix_columns
    const int32_t* matrix_places  # for CSR, where each column goes, or -1; NULL if none moves
    Py_ssize_t n_vector_columns  # the leading columns of an array that vectors can load
    bint is_in_place  # whether a CSR matrix's entries serve as they lie
    bint binarizes
    double threshold
    vector[Numbers] numbers
    vector[Factor] factors
    vector[int32_t] stored_places
    vector[double] stored_values


cdef inline Py_ssize_t padded(Py_ssize_t n_columns) noexcept nogil:
    """The distance between packed rows: whole vectors and tiles, with a column to spare."""
    cdef Py_ssize_t unit = max(<Py_ssize_t>HALF, 4), stride = (n_columns + unit) // unit * unit
    return stride if stride % 32 else stride + unit  # Round strides crowd into few cache sets.


cdef inline double* zeros(vector[double]& space, Py_ssize_t count) except NULL:
    """Fill `space` with zeros, and return an aligned run of `count` of them."""
    refill(&space, count + HALF, 0)
    return <double*>aligned(space.data())


cdef inline void fetch(const void* first, Py_ssize_t n_bytes) noexcept nogil:
    """Ask for a run of memory ahead of its use. It need not be ours to read."""
    cdef Py_ssize_t line
    for line in range((n_bytes + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(<const char*>first + line * CACHE_LINE)


cdef inline int borrow_design(object layout, Reader* reader) except -1:
    n_columns, matrix, matrix_places, numbers, factors, threshold = layout
    reader.binarizes, reader.threshold = threshold is not None, threshold or 0
    reader.n_columns, reader.stride = n_columns, padded(n_columns)
    reader.n_matrix_columns = reader.n_vector_columns = 0
    reader.matrix.is_sparse, reader.matrix_places = False, <const int32_t*>NULL
    cdef Column origin
    if matrix is not None:
        borrow_table(matrix, &reader.matrix)
        reader.n_matrix_columns, origin = matrix.shape[1], reader.matrix.origin
        if not reader.matrix.is_sparse and (
            origin.format == b"d" and reader.matrix.column_stride == sizeof(double)
            or origin.format == b"f" and reader.matrix.column_stride == sizeof(float)
        ):
            reader.n_vector_columns = reader.n_matrix_columns // HALF * HALF
    if matrix_places is not None:
        reader.matrix_places = <const int32_t*>borrow(matrix_places, NULL).first
    reader.is_in_place = (
        reader.matrix.is_sparse and matrix_places is None and threshold is None
        and _is_run(origin, b"d", sizeof(double))
        and _is_run(reader.matrix.indices, b"i", sizeof(int32_t))
        and _is_run(reader.matrix.row_starts, b"i", sizeof(int32_t))
    )
    cdef Numbers column
    cdef Factor factor
    for values, place in numbers:
        column.values, column.place = borrow(values, NULL), place
        reader.numbers.push_back(column)
    for codes, places, shares, first in factors:
        factor.codes, factor.first, factor.n_shown = borrow(codes, NULL), first, len(shares)
        factor.places = <const int32_t*>borrow(places, NULL).first
        factor.shares = <const double*>borrow(shares, NULL).first
        reader.factors.push_back(factor)
    if reader.matrix.is_sparse or not reader.factors.empty():
        reader.stored_places.resize(max(reader.n_columns, reader.n_matrix_columns))
        reader.stored_values.resize(reader.stored_places.size())
    return 0


cdef inline void pack(
    Reader* reader, const Py_ssize_t* rows, Py_ssize_t count, const double* centre, double* block
) noexcept nogil:
    """Write each row minus `centre`. Rows and centre are padded to `reader.stride` values."""
    cdef Py_ssize_t stride = reader.stride, i, j, first = reader.n_vector_columns
    cdef const Cells* matrix = &reader.matrix
    cdef Stored stored
    if first and matrix.origin.format == b"d":
        _pack_vectors(reader, <const double*>matrix.origin.first, rows, count, centre, block)
    elif first:
        _pack_vectors(reader, <const float*>matrix.origin.first, rows, count, centre, block)
    if not matrix.is_sparse and reader.factors.empty():
        first = reader.n_columns // HALF * HALF  # Every column before it is written below.
    for i in range(count):
        for j in range(first // HALF, stride // HALF):
            dstore(block + i * stride + j * HALF, 0 - dload(centre + j * HALF))
    if matrix.is_sparse or not reader.factors.empty():
        for i in range(count):
            stored = read_stored(reader, rows[i])
            for j in range(stored.count):
                block[i * stride + stored.places[j]] += stored.values[j]
    for j in range(reader.n_vector_columns, 0 if matrix.is_sparse else reader.n_matrix_columns):
        _pack_column(column_of(matrix, j), rows, count, centre[j], block + j, stride)
    for i in range(<Py_ssize_t>reader.numbers.size()):
        j = reader.numbers[i].place
        _pack_column(reader.numbers[i].values, rows, count, centre[j], block + j, stride)
    if reader.binarizes:
        _binarize_block(reader, count, block)


cdef inline double binarized(double value, double threshold) noexcept nogil:
    """1 or 0, but NaN for a value that is not finite."""
    return (1.0 if value > threshold else 0.0) + (value - value)


cdef inline Stored read_stored(Reader* reader, Py_ssize_t row) noexcept nogil:
    """A row's entries in the CSR matrix or the factors, valid until the next call."""
    if not reader.is_in_place:
        return _read_sparse(reader, row) if reader.matrix.is_sparse else _read_factors(reader, row)
    cdef const int32_t* starts = <const int32_t*>reader.matrix.row_starts.first + row
    return Stored(
        <const int32_t*>reader.matrix.indices.first + starts[0],
        <const double*>reader.matrix.origin.first + starts[0], starts[1] - starts[0],
    )


cdef inline double dot_stored(Stored stored, const double* coef) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t i, last = stored.count - 1
    for i in range(0, last, 2):
        even += stored.values[i] * coef[stored.places[i]]
        odd += stored.values[i + 1] * coef[stored.places[i + 1]]
    if stored.count % 2:
        even += stored.values[last] * coef[stored.places[last]]
    return even + odd


cdef inline void scatter(Stored row, double factor, double* sums) noexcept nogil:
    """Add a multiple of a row. Its places differ, so several loads can go ahead of their stores."""
    cdef int32_t places[GROUP]
    cdef double totals[GROUP]
    cdef Py_ssize_t n_groups = row.count // GROUP, group, j
    for group in range(n_groups):
        for j in range(GROUP):
            places[j] = row.places[group * GROUP + j]
            totals[j] = sums[places[j]] + factor * row.values[group * GROUP + j]
        for j in range(GROUP):
            sums[places[j]] = totals[j]
    for j in range(n_groups * GROUP, row.count):
        sums[row.places[j]] += factor * row.values[j]


cdef inline int32_t place_of(const Factor* factor, Py_ssize_t row) noexcept nogil:
    cdef double code = value_at(factor.codes, row)
    return factor.places[<Py_ssize_t>code + 1 if code == code else 0]


cdef inline bint _is_run(Column column, char format, Py_ssize_t size) noexcept nogil:
    return column.format == format and column.stride == size


cdef inline Stored _read_factors(Reader* reader, Py_ssize_t row) noexcept nogil:
    cdef int32_t* places = reader.stored_places.data()
    cdef double* values = reader.stored_values.data()
    cdef const Factor* factor
    cdef Py_ssize_t count = 0, f, j
    cdef int32_t place
    for f in range(<Py_ssize_t>reader.factors.size()):
        factor = &reader.factors[f]
        place = place_of(factor, row)
        if place >= 0:
            places[count], values[count] = place, 1
            count += 1
        elif place == UNKNOWN:
            for j in range(factor.n_shown):
                places[count + j], values[count + j] = factor.first + j, factor.shares[j]
            count += factor.n_shown
    return Stored(places, values, count)


cdef inline Stored _read_sparse(Reader* reader, Py_ssize_t row) noexcept nogil:
    cdef const Cells* matrix = &reader.matrix
    cdef int64_t begin = index_at(matrix.row_starts, row)
    cdef Py_ssize_t count = index_at(matrix.row_starts, row + 1) - begin, n_kept = 0, j
    cdef int32_t* places = reader.stored_places.data()
    cdef double* values = reader.stored_values.data()
    cdef Stored stored = Stored(places, values, count)
    cdef int32_t place
    if _is_run(matrix.origin, b"d", sizeof(double)):
        stored.values = <const double*>matrix.origin.first + begin
    elif _is_run(matrix.origin, b"f", sizeof(float)):
        for j in range(count):
            values[j] = (<const float*>matrix.origin.first)[begin + j]
    else:
        read_values(matrix.origin, begin, count, values, 1)
    if _is_run(matrix.indices, b"i", sizeof(int32_t)):
        stored.places = <const int32_t*>matrix.indices.first + begin
    else:
        for j in range(count):
            places[j] = <int32_t>index_at(matrix.indices, begin + j)
    if reader.binarizes:
        for j in range(count):
            values[j] = binarized(stored.values[j], reader.threshold)
        stored.values = values
    if reader.matrix_places == NULL:
        return stored
    for j in range(count):
        place = reader.matrix_places[stored.places[j]]
        places[n_kept], values[n_kept] = place, stored.values[j]
        n_kept += place >= 0
    return Stored(places, values, n_kept)


cdef inline void _binarize_block(
    const Reader* reader, Py_ssize_t count, double* block
) noexcept nogil:
    """Binarize the uncentred columns of arrays. Stored entries were done as they were read."""
    cdef vd threshold = dsplat(reader.threshold), value
    cdef Py_ssize_t i, j
    cdef double* cell
    if reader.factors.empty() and not reader.matrix.is_sparse:
        for i in range(count * reader.stride // HALF):
            value = dload(block + i * HALF)
            value = dselect(dless(threshold, value), dsplat(1), dsplat(0)) + (value - value)
            dstore(block + i * HALF, value)
        return
    for j in range(<Py_ssize_t>reader.numbers.size()):
        for i in range(count):
            cell = block + i * reader.stride + reader.numbers[j].place
            cell[0] = binarized(cell[0], reader.threshold)


cdef inline void _pack_vectors(
    const Reader* reader, const floating* first, const Py_ssize_t* rows, Py_ssize_t count,
    const double* centre, double* block,
) noexcept nogil:
    cdef Py_ssize_t n_vectors = reader.n_vector_columns // HALF, i, j
    cdef const floating* row
    for i in range(count):
        row = <const floating*>(<const char*>first + rows[i] * reader.matrix.origin.stride)
        for j in range(n_vectors):
            vstore(block + j * HALF, vload_as(block, row + j * HALF) - vload(centre + j * HALF))
        block += reader.stride


cdef inline void _pack_column(
    Column column, const Py_ssize_t* rows, Py_ssize_t count, double centre, double* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i
    if column.format == b"d":
        _gather(<const double*>column.first, column.stride, rows, count, centre, out, stride)
    elif column.format == b"f":
        _gather(<const float*>column.first, column.stride, rows, count, centre, out, stride)
    elif column.format == b"q":
        _gather(<const int64_t*>column.first, column.stride, rows, count, centre, out, stride)
    elif column.format == b"i":
        _gather(<const int32_t*>column.first, column.stride, rows, count, centre, out, stride)
    elif column.format == b"B":
        _gather(<const uint8_t*>column.first, column.stride, rows, count, centre, out, stride)
    else:
        for i in range(count):
            out[i * stride] = value_at(column, rows[i]) - centre


cdef inline void _gather(
    const number* first, Py_ssize_t step, const Py_ssize_t* rows, Py_ssize_t count, double centre,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i
    # The processor cannot follow so many columns at once, so ask for the next block's values.
    if count and step == sizeof(number):
        fetch(first + rows[count - 1] + 1, count * step)
    for i in range(count):
        out[i * stride] = <double>(<const number*>(<const char*>first + rows[i] * step))[0] - centre
