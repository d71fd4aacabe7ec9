"""Rows of a table, placed and packed for a kernel.

A row x is placed at z = (x - centre) * scale, where no kernel needs gamma any more. `Points` are
some rows in float32 or float64, in one of three layouts: dense row by row, dense in the panels of
panels.pxd, or sparse. The kernel chooses between dense and sparse, whatever holds the table.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport fill_n
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table, index_at, read_values, row_of, value_at
from fastml._kernels.metric cimport round_up
from fastml._kernels.panels cimport TILE_ROWS, real
from fastml._kernels.simd cimport LANES, aligned

cdef enum Formula:  # in the order of FORMULAS in expansion.pyx
    LINEAR  # z.z'
    POLYNOMIAL  # (z.z' + offset)^degree
    GAUSSIAN  # 2^(-|z - z'|^2 / 2)
    SIGMOID  # tanh(z.z' + offset)
    GIVEN  # the table holds the kernel's values
    CALLED  # the table is a function of two arrays of rows

cdef enum:
    UNIT = 4 * LANES  # points are padded to a multiple of this
    UNIT_VECTORS = 8  # of doubles

cdef cppclass Source:
    Formula formula
    double scale, offset
    int degree
    bint is_sparse
    bint is_far  # rows lie so far from the centre that products would lose their distances
    Py_ssize_t n_columns
    const double* centre
    vector[int32_t] shifted  # the columns whose centre is not 0, then n_columns
    Cells cells
    PyObject* function

cdef cppclass Points:
    const Source* source
    const int32_t* ids
    Py_ssize_t count
    bint is_narrow  # float32
    void* values
    void* halves  # |z|^2 / 2
    vector[int64_t] starts
    vector[int32_t] columns
    vector[double] memory, row


cdef inline int borrow_source(kernel, table, Source* source) except -1:
    """Borrow a table, and the settings of a `Kernel`. The caller keeps both alive."""
    cdef const double[::1] centre = kernel.centre
    cdef Py_ssize_t column
    source.formula, source.degree = kernel.formula, kernel.degree
    source.scale, source.offset = kernel.scale, kernel.offset
    source.is_sparse, source.is_far = kernel.is_sparse, kernel.is_far
    source.n_columns, source.centre = centre.shape[0], &centre[0]
    for column in range(source.n_columns):
        if source.centre[column]:
            source.shifted.push_back(column)
    source.shifted.push_back(source.n_columns)
    if source.formula < GIVEN and table.shape[1] != source.n_columns:
        raise ValueError(f"The kernel has {source.n_columns} columns, not {table.shape[1]}.")
    source.function = <PyObject*>table
    return 0 if source.formula == CALLED else borrow_table(table, &source.cells)


cdef inline void place_dense(const Source* source, Py_ssize_t row, double* out) noexcept nogil:
    cdef const Cells* cells = &source.cells
    cdef const double* centre = source.centre
    cdef double scale = source.scale
    cdef int64_t i
    if cells.is_sparse:
        fill_n(out, source.n_columns, 0.0)
        for i in range(index_at(cells.row_starts, row), index_at(cells.row_starts, row + 1)):
            out[index_at(cells.indices, i)] = value_at(cells.origin, i)
    else:
        read_values(row_of(cells, row), 0, source.n_columns, out, 1)
    for i in range(source.n_columns):
        out[i] = (out[i] - centre[i]) * scale


cdef inline Py_ssize_t _most_entries(const Source* source, Py_ssize_t row) noexcept nogil:
    cdef const Cells* cells = &source.cells
    if not cells.is_sparse:
        return source.n_columns
    cdef int64_t n_stored = index_at(cells.row_starts, row + 1) - index_at(cells.row_starts, row)
    return n_stored + source.shifted.size()


cdef inline Py_ssize_t _place_sparse(
    const Source* source, Py_ssize_t row, int32_t* columns, double* out
) noexcept nogil:
    """Write the coordinates that are not 0, in order, and count them."""
    cdef const Cells* cells = &source.cells
    cdef Py_ssize_t count = 0, column, stored
    cdef double value
    if not cells.is_sparse:
        place_dense(source, row, out)
        for column in range(source.n_columns):
            value = out[column]
            columns[count], out[count] = column, value
            count += value != 0
        return count
    cdef int64_t i = index_at(cells.row_starts, row), end = index_at(cells.row_starts, row + 1)
    cdef const int32_t* shifted = source.shifted.data()
    while True:
        stored = index_at(cells.indices, i) if i < end else source.n_columns
        column = min(stored, shifted[0])
        if column == source.n_columns:
            return count
        value = value_at(cells.origin, i) if column == stored else 0
        if column == shifted[0]:
            value -= source.centre[column]
            shifted += 1
        i += column == stored
        columns[count], out[count] = column, value * source.scale
        count += value != 0


cdef inline double _squared_length(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double sums[4]
    cdef Py_ssize_t i, k
    sums[:] = [0, 0, 0, 0]
    for i in range(count // 4):
        for k in range(4):
            sums[k] += values[4 * i + k] * values[4 * i + k]
    for i in range(count // 4 * 4, count):
        sums[0] += values[i] * values[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline int _make_room(
    const real* _, Points* points, Py_ssize_t n_slots, Py_ssize_t n_values
) except -1 nogil:
    """Point `halves` and `values` at enough memory. Growing keeps both, but not their alignment."""
    cdef size_t size = (n_slots + n_values + UNIT) * sizeof(real) // sizeof(double) + 1
    if points.memory.size() < size:
        points.memory.resize(size)
    points.halves = points.memory.data()
    points.values = <real*>points.halves + n_slots
    return 0


cdef inline int _pack_dense(const real* _, Points* points, bint in_panels) except -1 nogil:
    cdef Py_ssize_t i, j, n_columns = points.source.n_columns
    cdef Py_ssize_t n_slots = round_up(points.count, UNIT if in_panels else TILE_ROWS)
    cdef Py_ssize_t width = 8 * LANES // sizeof(real)
    cdef real* out
    points.row.resize(n_columns)
    if points.memory.size() * sizeof(double) < n_slots * n_columns * sizeof(real):
        vector[double]().swap(points.memory)  # Growing would hold both copies at once.
    _make_room(_, points, n_slots, n_slots * n_columns)
    points.values = aligned(points.values)
    cdef double* row = points.row.data()
    i = points.count // width * width  # The panels from here on hold padding.
    fill_n(<real*>points.halves + i, n_slots - i, <real>0)
    fill_n(<real*>points.values + i * n_columns, (n_slots - i) * n_columns, <real>0)
    for i in range(points.count):
        place_dense(points.source, points.ids[i], row)
        (<real*>points.halves)[i] = _squared_length(row, n_columns) / 2
        if in_panels:
            out = <real*>points.values + i // width * width * n_columns + i % width
            for j in range(n_columns):
                out[j * width] = row[j]
        else:
            out = <real*>points.values + i * n_columns
            for j in range(n_columns):
                out[j] = row[j]
    return 0


cdef inline int _pack_sparse(const real* _, Points* points) except -1 nogil:
    cdef Py_ssize_t i, j, most, count, end = 0, n_slots = round_up(points.count, UNIT)
    points.starts.resize(n_slots + 1)
    for i in range(n_slots):
        most = _most_entries(points.source, points.ids[i]) if i < points.count else 0
        if points.row.size() < <size_t>most:
            points.row.resize(most)
        if points.columns.size() < <size_t>(end + most):
            points.columns.resize(end + most)
        _make_room(_, points, n_slots, end + most)
        count = most and _place_sparse(
            points.source, points.ids[i], &points.columns[end], points.row.data()
        )
        (<real*>points.halves)[i] = _squared_length(points.row.data(), count) / 2
        for j in range(count):
            (<real*>points.values)[end + j] = points.row[j]
        end += count
        points.starts[i + 1] = end
    return 0


cdef inline int pack(
    Points* points, const Source* source, const int32_t* ids, Py_ssize_t count, bint is_narrow,
    bint in_panels,
) except -1 nogil:
    """Pack some rows for one side of a kernel matrix. `ids` is borrowed."""
    points.source, points.ids, points.count, points.is_narrow = source, ids, count, is_narrow
    if source.formula == GIVEN or source.formula == CALLED:
        return 0
    if source.is_sparse:
        if is_narrow:
            return _pack_sparse(<float*>NULL, points)
        return _pack_sparse(<double*>NULL, points)
    if is_narrow:
        return _pack_dense(<float*>NULL, points, in_panels)
    return _pack_dense(<double*>NULL, points, in_panels)
