"""Sequential minimal optimisation of a working set, on its own block of the kernel matrix.

Each step raises the multiplier with the highest rate and lowers the one that then promises the most
by the objective's curvature (Fan, Chen and Lin, 2005). Rates are held about their midpoint and in
units of the gap at the start, so float32 can narrow any gap. Multipliers are always float64.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from fastml._kernels.dual.active cimport Active, Problem, fall_of, rise_of
from fastml._kernels.dual.lines cimport CHUNK, Scratch, fill_lines
from fastml._kernels.dual.points cimport UNIT, Points, Source, pack
from fastml._kernels.dual.team cimport Team, share
from fastml._kernels.metric cimport round_up
from fastml._kernels.panels cimport TILE_ROWS, real
from fastml._kernels.simd cimport (
    LANES, Vector, aligned, lowest_bit, vbits_at_most, vif_above, vload, vmax, vsplat, vstore,
)

cdef enum:
    MOST_ROWS = CHUNK
    PART_ROWS = 22 * TILE_ROWS  # a thread's task: a quarter of the largest block
    N_VECTORS = 4

cdef cppclass Block:
    Py_ssize_t count, width
    vector[int32_t] ids
    vector[double] multipliers, lows, highs
    Points rows, points
    vector[double] memory
    void* matrix  # count lines of `width`, then the N_VECTORS of `optimise`
    double largest  # on any block's diagonal so far


cdef inline int _fill_batch(
    const real* _, Block* block, Py_ssize_t first, Scratch* scratch
) except -1 nogil:
    cdef real* lines[PART_ROWS]
    cdef Py_ssize_t r, count = min(PART_ROWS, block.count - first)
    for r in range(count):
        lines[r] = <real*>block.matrix + (first + r) * block.width
    return fill_lines(&block.rows, first, count, &block.points, 0, block.width, &lines[0], scratch)


cdef inline int _fill_part(void* context, Py_ssize_t part, Scratch* scratch) except -1 nogil:
    cdef Block* block = <Block*>context
    if block.rows.is_narrow:
        return _fill_batch(<float*>NULL, block, part * PART_ROWS, scratch)
    return _fill_batch(<double*>NULL, block, part * PART_ROWS, scratch)


cdef inline int load_block(
    Block* block, const Source* source, const Problem* problem, const Active* active,
    bint is_narrow, Team* team,
) except -1 nogil:
    cdef Py_ssize_t i, row, count = active.chosen.size()
    block.count, block.width = count, round_up(count, UNIT)
    block.ids.resize(count)
    block.multipliers.resize(count)
    block.lows.resize(count)
    block.highs.resize(count)
    for i in range(count):
        row = active.rows[active.chosen[i]]
        block.ids[i], block.multipliers[i] = problem.ids[row], problem.multipliers[row]
        block.lows[i], block.highs[i] = problem.lows[row], problem.highs[row]
    if block.memory.size() < <size_t>((count + N_VECTORS) * block.width + UNIT):
        block.memory.resize((count + N_VECTORS) * block.width + UNIT)
    block.matrix = aligned(block.memory.data())
    pack(&block.rows, source, block.ids.data(), count, is_narrow, False)
    pack(&block.points, source, block.ids.data(), count, is_narrow, True)
    return share(team, _fill_part, block, (count + PART_ROWS - 1) // PART_ROWS)


cdef inline real _highest(const real* _, Vector[real] values) noexcept nogil:
    cdef real highest = values[0]
    cdef int lane
    for lane in range(1, <int>(sizeof(values) // sizeof(real))):
        highest = max(highest, values[lane])
    return highest


cdef inline Py_ssize_t _place_of_highest(
    const real* _, Vector[real] values, Vector[real] starts
) noexcept nogil:
    cdef int lane = lowest_bit(vbits_at_most(vsplat(_highest(_, values)), values))
    return <Py_ssize_t>starts[lane] + lane


cdef inline double _moved(double multiplier, double step, double limit) noexcept nogil:
    """A step that ends within rounding of its limit lands on it."""
    cdef double end = multiplier + step
    return limit if fabs(limit - end) <= 16 * DBL_EPSILON * fabs(step) else end


cdef inline int64_t optimise(
    const real* _, Block* block, const Active* active, double epsilon, double goal,
    int64_t most_steps,
) noexcept nogil:
    """Narrow the block's gap to `goal`, and count the steps."""
    cdef Py_ssize_t i, j, v, width = block.width, half = 4 * LANES // sizeof(real)
    cdef const real* matrix = <real*>block.matrix
    cdef real* residuals = <real*>block.matrix + block.count * width
    cdef real* rises = residuals + width
    cdef real* falls = rises + width
    cdef real* diagonal = falls + width
    cdef double* multipliers = block.multipliers.data()
    cdef double unit = active.highest - active.lowest, middle = active.lowest + unit / 2
    cdef double step = 0, ceiling, floor, rate, least_curvature
    cdef double rounding = FLT_EPSILON if real is float else DBL_EPSILON
    cdef double tiny = 1e-30 if real is float else 1e-200
    cdef const real* raised = matrix
    cdef const real* lowered = matrix
    cdef Vector[real] x, best, starts, start, widest, top, own, least, change
    cdef Vector[real] zero = vsplat(<real>0), stride = vsplat(<real>half)
    cdef int64_t n_steps = 0
    cdef double anchors[MOST_ROWS]
    for i in range(width):
        residuals[i], rises[i], falls[i], diagonal[i] = 0, -INFINITY, INFINITY, 0
    for i in range(block.count):
        # The residual takes in the nearer of +-epsilon, lest their sum cancel in float32.
        j = active.chosen[i]
        anchors[i] = epsilon if active.residuals[j] < middle else -epsilon
        residuals[i] = (active.residuals[j] + anchors[i] - middle) / unit
        rises[i] = (active.rises[j] - anchors[i]) / unit
        falls[i] = (active.falls[j] - anchors[i]) / unit
        diagonal[i] = matrix[i * width + i]
        block.largest = max(block.largest, fabs(diagonal[i]))

    while n_steps < most_steps:
        change, best = vsplat(<real>(step / unit)), vsplat(<real>-INFINITY)
        starts = start = zero
        for v in range(width // half):
            x = vload(residuals + v * half)
            x = x - change * (vload(raised + v * half) - vload(lowered + v * half))
            vstore(residuals + v * half, x)
            x = x + vload(rises + v * half)
            starts, best = vif_above(x, best, start, starts), vmax(x, best)
            start = start + stride
        i = _place_of_highest(_, best, starts)
        raised, top = matrix + i * width, vsplat(<real>(residuals[i] + rises[i]))

        least_curvature = rounding * fabs(diagonal[i]) + tiny
        own, least = vsplat(diagonal[i]), vsplat(<real>least_curvature)
        best = widest = starts = start = zero
        for v in range(width // half):
            x = vmax(top - (vload(residuals + v * half) + vload(falls + v * half)), zero)
            widest = vmax(x, widest)
            change = vload(raised + v * half)
            x = x * x / vmax(own + vload(diagonal + v * half) - change - change, least)
            starts, best = vif_above(x, best, start, starts), vmax(x, best)
            start = start + stride
        j = _place_of_highest(_, best, starts)
        rate = top[0] - (residuals[j] + falls[j])
        if not (_highest(_, widest) * unit > goal and rate > 0):
            break
        lowered = matrix + j * width

        # With epsilon, the objective has a corner at 0.
        ceiling = 0 if epsilon and multipliers[i] < 0 else block.highs[i]
        floor = 0 if epsilon and multipliers[j] > 0 else block.lows[j]
        step = rate * unit / max(
            <double>diagonal[i] + diagonal[j] - 2.0 * raised[j], least_curvature
        )
        step = min(step, ceiling - multipliers[i], multipliers[j] - floor)
        multipliers[i] = _moved(multipliers[i], step, ceiling)
        multipliers[j] = _moved(multipliers[j], -step, floor)
        rises[i] = (rise_of(multipliers[i], block.highs[i], epsilon) - anchors[i]) / unit
        falls[i] = (fall_of(multipliers[i], block.lows[i], epsilon) - anchors[i]) / unit
        rises[j] = (rise_of(multipliers[j], block.highs[j], epsilon) - anchors[j]) / unit
        falls[j] = (fall_of(multipliers[j], block.lows[j], epsilon) - anchors[j]) / unit
        n_steps += 1
    return n_steps
