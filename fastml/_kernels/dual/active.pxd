"""The rows that the solver still works on, and the choice of a working set among them.

Raising a multiplier improves the objective at the rate `residual + rise`, and lowering it worsens
it at the rate `residual + fall`. The offsets hold epsilon, or are infinite at a bound. The gap is
the highest rate of rising less the lowest rate of falling; at the optimum it is 0 or less.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.dual.points cimport UNIT
from fastml._kernels.metric cimport round_up
from fastml._kernels.selection cimport select_key
from fastml._kernels.simd cimport HALF, dload, dmax, dmin, dsplat, dstore, vd

cdef struct Problem:  # see smo.pyx
    Py_ssize_t n_rows
    const int32_t* ids
    const double* targets
    const double* lows
    const double* highs
    double epsilon
    double* multipliers

cdef cppclass Active:
    vector[int32_t] rows, ids  # in the problem, and in the table
    vector[double] residuals, rises, falls  # padded with rows that cannot move
    double highest, lowest  # rates
    Py_ssize_t n_free
    vector[int32_t] chosen  # the working set, as positions among the active rows
    vector[pair[double, int32_t]] retained  # from the last one, by the size of their moves
    vector[char] is_chosen
    vector[int64_t] keys


cdef inline double rise_of(double multiplier, double high, double epsilon) noexcept nogil:
    return -INFINITY if multiplier >= high else epsilon if multiplier < 0 else -epsilon


cdef inline double fall_of(double multiplier, double low, double epsilon) noexcept nogil:
    return INFINITY if multiplier <= low else -epsilon if multiplier > 0 else epsilon


cdef inline void _set_offsets(Active* active, const Problem* problem, Py_ssize_t i) noexcept nogil:
    cdef int32_t row = active.rows[i]
    active.rises[i] = rise_of(problem.multipliers[row], problem.highs[row], problem.epsilon)
    active.falls[i] = fall_of(problem.multipliers[row], problem.lows[row], problem.epsilon)


cdef inline bint is_free(const Active* active, Py_ssize_t i) noexcept nogil:
    return active.rises[i] == active.falls[i]


cdef inline double set_multiplier(
    Active* active, const Problem* problem, Py_ssize_t i, double value
) noexcept nogil:
    """Return the change."""
    cdef double change = value - problem.multipliers[active.rows[i]]
    problem.multipliers[active.rows[i]] = value
    active.n_free -= is_free(active, i)
    _set_offsets(active, problem, i)
    active.n_free += is_free(active, i)
    return change


cdef inline int _index_rows(Active* active, const Problem* problem) except -1 nogil:
    cdef Py_ssize_t i, count = active.rows.size(), padded = round_up(count, UNIT)
    active.ids.resize(count)
    active.residuals.resize(padded)
    refill(&active.rises, padded, -INFINITY)
    refill(&active.falls, padded, INFINITY)
    refill(&active.is_chosen, count, False)
    active.keys.resize(count)
    active.retained.clear()
    active.n_free = 0
    for i in range(count):
        active.ids[i] = problem.ids[active.rows[i]]
        _set_offsets(active, problem, i)
        active.n_free += is_free(active, i)
    return 0


cdef inline int activate_all(
    Active* active, const Problem* problem, const double* residuals
) except -1 nogil:
    cdef Py_ssize_t i
    active.rows.resize(problem.n_rows)
    for i in range(problem.n_rows):
        active.rows[i] = i
    active.residuals.assign(residuals, residuals + problem.n_rows)
    return _index_rows(active, problem)


cdef inline int keep_active(
    Active* active, const Problem* problem, const vector[int32_t]& kept
) except -1 nogil:
    cdef size_t i
    for i in range(kept.size()):
        active.rows[i], active.residuals[i] = active.rows[kept[i]], active.residuals[kept[i]]
    active.rows.resize(kept.size())
    return _index_rows(active, problem)


cdef inline double measure_gap(Active* active) noexcept nogil:
    """Find the extreme rates. The gap is NaN if a residual has overflowed."""
    cdef vd residuals, highest = dsplat(-INFINITY), lowest = dsplat(INFINITY), zeros = dsplat(0)
    cdef double lanes[3][HALF]
    cdef double zero = 0
    cdef Py_ssize_t v
    for v in range(<Py_ssize_t>active.residuals.size() // HALF):
        residuals = dload(&active.residuals[v * HALF])
        highest = dmax(residuals + dload(&active.rises[v * HALF]), highest)
        lowest = dmin(residuals + dload(&active.falls[v * HALF]), lowest)
        zeros = zeros + (residuals - residuals)
    dstore(lanes[0], highest)
    dstore(lanes[1], lowest)
    dstore(lanes[2], zeros)
    active.highest, active.lowest = -INFINITY, INFINITY
    for v in range(HALF):
        active.highest = max(active.highest, lanes[0][v])
        active.lowest = min(active.lowest, lanes[1][v])
        zero += lanes[2][v]
    return active.highest - active.lowest + zero


cdef inline double find_intercept(const Active* active) noexcept nogil:
    """The mean rate of the free rows or, with none, the middle of what the others allow."""
    cdef size_t i
    cdef double total = 0
    for i in range(active.rows.size()):
        if is_free(active, i):
            total += active.residuals[i] + active.rises[i]
    if active.n_free:
        return total / active.n_free
    if active.highest == -INFINITY or active.lowest == INFINITY:  # one class
        return active.highest if active.lowest == INFINITY else active.lowest
    return (active.highest + active.lowest) / 2


cdef inline Py_ssize_t list_unsettled(const Active* active, vector[int32_t]* rows) except -1 nogil:
    """List the rows that are in a violating pair, and count them."""
    cdef Py_ssize_t i, count = 0
    rows.resize(active.rows.size())
    for i in range(<Py_ssize_t>active.rows.size()):
        rows[0][count] = i
        count += (active.residuals[i] + active.rises[i] >= active.lowest) | (
            active.residuals[i] + active.falls[i] <= active.highest
        )
    rows.resize(count)
    return count


cdef inline int retain(Active* active, int32_t i, double change) except -1 nogil:
    """Offer a row a place in the next working set."""
    active.retained.push_back(pair[double, int32_t](-fabs(change), i))
    return 0


cdef inline int _choose_steepest(
    Active* active, const double* offsets, double best, double span, Py_ssize_t wanted
) except -1 nogil:
    """Add the rows whose rates are nearest to `best`, and less than `span` away."""
    cdef Py_ssize_t i, count = 0
    cdef double distance, unit = 1 / span
    cdef int64_t* keys = active.keys.data()
    cdef const double* residuals = active.residuals.data()
    cdef const char* is_chosen = active.is_chosen.data()
    for i in range(<Py_ssize_t>active.rows.size()):
        distance = min((residuals[i] + offsets[i] - best) * unit, 1)
        keys[count] = <int64_t>(distance * (1 << 30)) << 32 | i
        count += (distance < 1) & (not is_chosen[i])
    if count > wanted:
        select_key(keys, count, wanted)
    for i in range(min(count, wanted)):
        active.chosen.push_back(<int32_t>keys[i])
        active.is_chosen[<int32_t>keys[i]] = True
    return 0


cdef inline int choose_rows(Active* active, Py_ssize_t size) except -1 nogil:
    """Choose a working set of at most `size` rows.

    Up to half are those that moved furthest in the last, since the others' moves would otherwise
    push them to and fro. The rest are the steepest, from each side alike.
    """
    cdef double gap = active.highest - active.lowest
    cdef Py_ssize_t i
    active.chosen.clear()
    if <Py_ssize_t>active.rows.size() <= size:
        for i in range(<Py_ssize_t>active.rows.size()):
            active.chosen.push_back(i)
    else:
        sort(active.retained.begin(), active.retained.end())
        for i in range(min(<Py_ssize_t>active.retained.size(), size // 2)):
            active.chosen.push_back(active.retained[i].second)
            active.is_chosen[active.retained[i].second] = True
        size -= active.chosen.size()
        _choose_steepest(active, active.rises.data(), active.highest, -gap, size // 2)
        _choose_steepest(active, active.falls.data(), active.lowest, gap, size // 2)
        sort(active.chosen.begin(), active.chosen.end())
    for i in range(<Py_ssize_t>active.chosen.size()):
        active.is_chosen[active.chosen[i]] = False
    active.retained.clear()
    return 0
