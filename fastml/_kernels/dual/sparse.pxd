"""Products of sparse rows and sparse points.

UNIT points at a time are spread out into a dense panel, a lane for each, so that one stored value
of a row serves them all. A lone row is spread out itself instead. Either way a product adds up its
columns in order.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport fill_n
from libcpp.vector cimport vector

from fastml._kernels.dual.points cimport UNIT, UNIT_VECTORS, Points
from fastml._kernels.panels cimport real
from fastml._kernels.simd cimport (
    LANES, Vector, aligned, multiply_add, vload, vmultiply_add, vsplat, vstore,
)

cdef enum:
    FEW_ROWS = 3  # that do not repay a panel
    FEW_COLUMNS = 1024  # that each have a fixed slot in the panel, which still fits the cache

cdef cppclass Spread:
    vector[int32_t] slots  # by column; without a fixed one, 0 unless the points use the column
    vector[double] panel, row  # zeros between uses


cdef inline void* _zeros(vector[double]* memory, size_t count) except NULL nogil:
    if memory.size() < count + UNIT:
        memory.resize(count + UNIT)
    return aligned(memory.data())


cdef inline void _dot_points(
    const Points* rows, Py_ssize_t row, const Points* points, Py_ssize_t start, Py_ssize_t width,
    real* cells, real* line,
) noexcept nogil:
    cdef const int32_t* columns = points.columns.const_data()
    cdef const real* values = <real*>points.values
    cdef int64_t i, point
    cdef real total
    for i in range(rows.starts[row], rows.starts[row + 1]):
        cells[rows.columns[i]] = (<real*>rows.values)[i]
    for point in range(width):
        total = 0
        for i in range(points.starts[start + point], points.starts[start + point + 1]):
            total = multiply_add(cells[columns[i]], values[i], total)
        line[point] = total
    for i in range(rows.starts[row], rows.starts[row + 1]):
        cells[rows.columns[i]] = 0


cdef inline void _dot_panel(
    const Points* rows, Py_ssize_t row, const int32_t* slots, const real* panel, real* out
) noexcept nogil:
    cdef Py_ssize_t v, half = 4 * LANES // sizeof(real)
    cdef int64_t i
    cdef Vector[real] sums[UNIT_VECTORS]
    cdef Vector[real] value
    cdef const real* cells
    for v in range(UNIT // half):
        sums[v] = vsplat(<real>0)
    for i in range(rows.starts[row], rows.starts[row + 1]):
        value = vsplat((<real*>rows.values)[i])
        cells = panel + <Py_ssize_t>(slots[rows.columns[i]] if slots else rows.columns[i]) * UNIT
        for v in range(UNIT // half):
            sums[v] = vmultiply_add(value, vload(cells + v * half), sums[v])
    for v in range(UNIT // half):
        vstore(out + v * half, sums[v])


cdef inline Py_ssize_t _assign_slots(
    const int32_t* columns, Py_ssize_t count, int32_t* slots
) noexcept nogil:
    """Give a slot from 1 on to each of these columns, and count the slots."""
    cdef Py_ssize_t i, n_slots = 1
    cdef bint is_new
    for i in range(count):
        is_new = slots[columns[i]] == 0
        slots[columns[i]] += is_new * n_slots
        n_slots += is_new
    return n_slots


cdef inline int sum_sparse(
    const Points* rows, Py_ssize_t first, Py_ssize_t count, const Points* points, Py_ssize_t start,
    Py_ssize_t width, real** lines, Spread* spread,
) except -1 nogil:
    cdef Py_ssize_t unit, point, r, slot, n_slots = points.source.n_columns
    cdef int64_t i
    cdef const int32_t* columns = points.columns.const_data()
    cdef const int64_t* starts
    cdef int32_t* slots = NULL
    cdef real* panel
    if count <= FEW_ROWS:
        panel = <real*>_zeros(&spread.row, n_slots)
        for r in range(count):
            _dot_points(rows, first + r, points, start, width, panel, lines[r])
        return 0
    if n_slots > FEW_COLUMNS:
        spread.slots.resize(n_slots)
        slots = spread.slots.data()
    for unit in range(width // UNIT):
        starts = &points.starts[start + unit * UNIT]
        if slots:
            n_slots = _assign_slots(columns + starts[0], starts[UNIT] - starts[0], slots)
        panel = <real*>_zeros(&spread.panel, n_slots * UNIT)
        for point in range(UNIT):
            for i in range(starts[point], starts[point + 1]):
                slot = slots[columns[i]] if slots else columns[i]
                panel[slot * UNIT + point] = (<real*>points.values)[i]
        for r in range(count):
            _dot_panel(rows, first + r, slots, panel, lines[r] + unit * UNIT)
        fill_n(panel, n_slots * UNIT, <real>0)
        for i in range(starts[0], starts[UNIT] if slots else 0):
            slots[columns[i]] = 0
    return 0
