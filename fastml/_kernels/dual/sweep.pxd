"""Bring residuals up to date after some multipliers have moved: r -= K[:, moved] @ changes.

Threads take chunks of the points. Each residual takes its terms in the order of the moves, in
float64, whether their lines are cached or not.
"""

from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.dual.lines cimport (
    CHUNK, LINE_STRIDE, MOST_BATCH, Scratch, batch_size, fill_lines, spare_lines,
)
from fastml._kernels.dual.points cimport (
    LINEAR, UNIT, UNIT_VECTORS, Points, Source, pack, place_dense,
)
from fastml._kernels.dual.team cimport Team, is_stopped, share
from fastml._kernels.metric cimport round_up
from fastml._kernels.panels cimport real
from fastml._kernels.simd cimport HALF, Vector, vload, vload_as, vsplat, vstore

cdef enum:
    STREAMS = 8  # lines that are read together; the processor prefetches only so many

cdef struct Move:
    int32_t id
    double change
    void* line  # its place in the cache, or NULL
    bint is_known  # whether the line is there already

cdef cppclass Sweep:
    vector[Move] moves
    vector[int32_t] unknown
    vector[double] normal
    Points rows
    const Points* points
    double* residuals
    const Team* team


cdef inline bint adds_up(const Source* source) noexcept nogil:
    """Whether any number of moves come to one line, which leaves nothing to cache."""
    return source.formula == LINEAR and not source.is_sparse


cdef inline void _subtract(
    const Move* moves, real** lines, Py_ssize_t count, Py_ssize_t width, double* residuals
) noexcept nogil:
    cdef Py_ssize_t unit, r, v
    cdef Vector[double] sums[UNIT_VECTORS]
    cdef Vector[double] change
    for unit in range(width // UNIT):
        for v in range(UNIT_VECTORS):
            sums[v] = vload(residuals + unit * UNIT + v * HALF)
        for r in range(count):
            change = vsplat(moves[r].change)
            for v in range(UNIT_VECTORS):
                sums[v] = sums[v] - change * vload_as(residuals, lines[r] + unit * UNIT + v * HALF)
        for v in range(UNIT_VECTORS):
            vstore(residuals + unit * UNIT + v * HALF, sums[v])


cdef inline int _sweep_chunk(
    const real* _, const Sweep* sweep, Py_ssize_t start, Scratch* scratch
) except -1 nogil:
    cdef Py_ssize_t width = min(CHUNK, round_up(sweep.points.count - start, UNIT))
    cdef Py_ssize_t i, first = 0, n_fresh = 0, n_taken = 0, count = 0
    cdef Py_ssize_t batch = batch_size(sweep.points.source), n_moves = sweep.moves.size()
    cdef real* spare = <real*>spare_lines(scratch, batch)
    cdef real* fresh[MOST_BATCH]
    cdef real* lines[STREAMS]
    cdef const Move* moves = sweep.moves.data()
    cdef const Move* move
    for i in range(n_moves):
        if not moves[i].is_known and n_taken == n_fresh:
            _subtract(moves + i - count, &lines[0], count, width, sweep.residuals + start)
            if is_stopped(sweep.team):
                return 0
            first += n_fresh
            count = n_fresh = n_taken = 0
            move = moves + i
            while n_fresh < batch and move < moves + n_moves:
                if not move.is_known:
                    fresh[n_fresh] = (
                        <real*>move.line + start if move.line else spare + n_fresh * LINE_STRIDE
                    )
                    n_fresh += 1
                move += 1
            fill_lines(&sweep.rows, first, n_fresh, sweep.points, start, width, &fresh[0], scratch)
        lines[count] = <real*>moves[i].line + start if moves[i].is_known else fresh[n_taken]
        n_taken += not moves[i].is_known
        count += 1
        if count == STREAMS or i + 1 == n_moves:
            _subtract(moves + i + 1 - count, &lines[0], count, width, sweep.residuals + start)
            count = 0
    return 0


cdef inline int _sweep_part(void* context, Py_ssize_t part, Scratch* scratch) except -1 nogil:
    cdef const Sweep* sweep = <Sweep*>context
    if sweep.points.is_narrow:
        return _sweep_chunk(<float*>NULL, sweep, part * CHUNK, scratch)
    return _sweep_chunk(<double*>NULL, sweep, part * CHUNK, scratch)


cdef inline int _add_up(Sweep* sweep, const Source* source) except -1 nogil:
    """Replace the moves with one, whose row is the change in the separating plane's normal."""
    cdef Py_ssize_t i, j
    cdef double* row = sweep.rows.row.data()
    refill(&sweep.normal, source.n_columns, 0)
    for i in range(<Py_ssize_t>sweep.moves.size()):
        place_dense(source, sweep.moves[i].id, row)
        for j in range(source.n_columns):
            sweep.normal[j] += sweep.moves[i].change * row[j]
    for j in range(source.n_columns):
        if sweep.rows.is_narrow:
            (<float*>sweep.rows.values)[j] = sweep.normal[j]
        else:
            (<double*>sweep.rows.values)[j] = sweep.normal[j]
    refill(&sweep.moves, 1, Move(0, 1, NULL, False))
    return 0


cdef inline int apply_moves(
    Sweep* sweep, const Points* points, double* residuals, Team* team
) except -1 nogil:
    """Apply the moves, clear them, and say if there were any. `residuals` is padded as `points`."""
    cdef const Source* source = points.source
    cdef size_t i
    if sweep.moves.empty():
        return False
    sweep.points, sweep.residuals, sweep.team = points, residuals, team
    sweep.unknown.clear()
    for i in range(1 if adds_up(source) else sweep.moves.size()):
        if not sweep.moves[i].is_known:
            sweep.unknown.push_back(sweep.moves[i].id)
    pack(&sweep.rows, source, sweep.unknown.data(), sweep.unknown.size(), points.is_narrow, False)
    if adds_up(source):
        _add_up(sweep, source)
    share(team, _sweep_part, sweep, (points.count + CHUNK - 1) // CHUNK)
    sweep.moves.clear()
    return True
