"""Lines of a kernel matrix: some rows against a range of points.

A value depends on its two rows alone, not on their order or on what is computed beside them. So a
cached line equals a fresh one, and results depend neither on the cache nor on the threads.
"""

from libc.stdint cimport int32_t
from libcpp.algorithm cimport fill_n
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Column, row_of, value_at
from fastml._kernels.dual.points cimport (
    CALLED, GAUSSIAN, GIVEN, POLYNOMIAL, SIGMOID, UNIT, Points, Source,
)
from fastml._kernels.dual.sparse cimport Spread, sum_sparse
from fastml._kernels.panels cimport TILE_ROWS, Products, Squares, real, strip, tile
from fastml._kernels.simd cimport LANES, Vector, aligned, vexp, vexp2, vload, vmin, vsplat, vstore

cdef enum:
    CHUNK = 512  # points in a line at most
    LINE_STRIDE = CHUNK + UNIT  # so that lines fall into different sets of the processor's cache
    # Lines that are computed together. Few stay in the cache; many repay spreading out sparse
    # points, or a call of the user's function.
    DENSE_BATCH = 4 * TILE_ROWS
    MOST_BATCH = 44 * TILE_ROWS

ctypedef fused term:
    Products
    Squares

cdef cppclass Scratch:  # one thread's
    vector[double] lines
    Spread spread


cdef inline Py_ssize_t batch_size(const Source* source) noexcept nogil:
    return MOST_BATCH if source.is_sparse or source.formula == CALLED else DENSE_BATCH


cdef inline void* spare_lines(Scratch* scratch, Py_ssize_t count) except NULL nogil:
    """Room for this many lines, LINE_STRIDE apart."""
    if scratch.lines.size() < <size_t>(count * LINE_STRIDE + UNIT):
        scratch.lines.resize(count * LINE_STRIDE + UNIT)
    return aligned(scratch.lines.data())


cdef inline void _store_pair(real* out, const Vector[real]* sums) noexcept nogil:
    vstore(out, sums[0])
    vstore(out + 4 * LANES // sizeof(real), sums[1])


cdef inline void _sum_dense(
    const term* kind, const Points* rows, Py_ssize_t first, Py_ssize_t count, const Points* points,
    Py_ssize_t start, Py_ssize_t width, real** lines,
) noexcept nogil:
    cdef Py_ssize_t n_columns = points.source.n_columns, half = 4 * LANES // sizeof(real)
    cdef Py_ssize_t p, t, r, n_rows
    cdef const real* panel
    cdef const real* values
    cdef Vector[real] sums[2 * TILE_ROWS]
    for p in range(width // (2 * half)):
        panel = <real*>points.values + (start + 2 * half * p) * n_columns
        for t in range((count + TILE_ROWS - 1) // TILE_ROWS):
            values = <real*>rows.values + (first + t * TILE_ROWS) * n_columns
            n_rows = count - t * TILE_ROWS
            if n_rows == 1:
                strip(kind, values, panel, n_columns, &sums[0])
                _store_pair(lines[t * TILE_ROWS] + 2 * half * p, &sums[0])
                continue
            tile(kind, values, panel, n_columns, &sums[0])
            for r in range(TILE_ROWS):
                if r < n_rows:
                    _store_pair(lines[t * TILE_ROWS + r] + 2 * half * p, &sums[2 * r])


cdef inline void _finish(
    const Source* source, real* line, Py_ssize_t width, real own_half, const real* halves
) noexcept nogil:
    """Turn products, or the squared distances of far dense rows, into the kernel's values."""
    cdef Py_ssize_t v, half = 4 * LANES // sizeof(real)
    cdef Vector[real] x, power, one = vsplat(<real>1), two = one + one
    cdef Vector[real] offset = vsplat(<real>source.offset), own = vsplat(own_half)
    cdef int bits, degree = source.degree
    cdef bint is_far = source.is_far
    if source.formula == GAUSSIAN and is_far and not source.is_sparse:
        for v in range(width // half):
            vstore(line + v * half, vexp2(vload(line + v * half) * vsplat(<real>-0.5)))
    elif source.formula == GAUSSIAN:
        for v in range(width // half):
            x = vload(line + v * half) - (own + vload(halves + v * half))
            vstore(line + v * half, vexp2(vmin(vsplat(<real>0), x) if is_far else x))
    elif source.formula == SIGMOID:
        for v in range(width // half):
            x = vexp(two * (vload(line + v * half) + offset))
            vstore(line + v * half, one - two / (x + one))
    elif source.formula == POLYNOMIAL:
        for v in range(width // half):
            x, power, bits = vload(line + v * half) + offset, one, degree
            while bits:
                if bits & 1:
                    power = power * x
                x, bits = x * x, bits >> 1
            vstore(line + v * half, power)


cdef inline void _look_up(
    Column values, const int32_t* ids, Py_ssize_t count, real* line
) noexcept nogil:
    cdef Py_ssize_t j
    if values.format == b"d":
        for j in range(count):
            line[j] = (<const double*>(values.first + ids[j] * values.stride))[0]
    else:
        for j in range(count):
            line[j] = value_at(values, ids[j])


cdef inline int _call(
    const Source* source, const int32_t* rows, Py_ssize_t count, const int32_t* ids,
    Py_ssize_t n_ids, real** lines,
) except -1 with gil:
    cdef Py_ssize_t r, j
    cdef const double[:, :] values = (<object>source.function)(
        [rows[r] for r in range(count)], [ids[j] for j in range(n_ids)]
    )
    for r in range(count):
        for j in range(n_ids):
            lines[r][j] = values[r, j]
    return 0


cdef inline int fill_lines(
    const Points* rows, Py_ssize_t first, Py_ssize_t count, const Points* points, Py_ssize_t start,
    Py_ssize_t width, real** lines, Scratch* scratch,
) except -1 nogil:
    """Write a line for each of `count` rows. `start` and `width` are multiples of UNIT.

    `first` is a multiple of TILE_ROWS. Values past the last point are finite and mean nothing.
    """
    cdef const Source* source = rows.source
    cdef Py_ssize_t r, n_ids = min(width, points.count - start)
    if source.formula == GIVEN or source.formula == CALLED:
        for r in range(count):
            if source.formula == GIVEN:
                _look_up(
                    row_of(&source.cells, rows.ids[first + r]), points.ids + start, n_ids, lines[r]
                )
            fill_n(lines[r] + n_ids, width - n_ids, <real>0)
        if source.formula == CALLED:
            _call(source, rows.ids + first, count, points.ids + start, n_ids, lines)
        return 0
    if source.is_sparse:
        sum_sparse(rows, first, count, points, start, width, lines, &scratch.spread)
    elif source.is_far:
        _sum_dense(<Squares*>NULL, rows, first, count, points, start, width, lines)
    else:
        _sum_dense(<Products*>NULL, rows, first, count, points, start, width, lines)
    for r in range(count):
        _finish(
            source, lines[r], width, (<real*>rows.halves)[first + r], <real*>points.halves + start
        )
    return 0
