"""The absolute error of a growing set of targets about their weighted median, in O(log n) a step.

Each distinct target has a slot, in order of value. The slots are the leaves of a tree, whose nodes
hold, for each child, the weight and the weighted sum of all the children before it. Adding a row is
then a vector sum on each level, and finding the median a vector comparison. Nothing is taken out,
and values are measured from the node's median, so rounding errors are small beside the node's cost.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._kernels.simd cimport (
    HALF, aligned, bit_length, dbits_at_least, dload, dsplat, dstore, vd,
)

cdef enum:
    FAN_BITS = 3
    FAN = 8  # children of a node, whose weights then fill a cache line
    MOST_RUNGS = 10  # levels, for 2^30 slots

cdef cppclass Ladder:
    vector[double] values  # of the slots
    int n_rungs
    double* rungs[MOST_RUNGS + 1]  # from the root down, as [node][weight, sum][child]; then the end
    double weight, moment
    double steps[2 * FAN]  # zeros, then ones
    vector[double] storage


cdef inline int set_up(Ladder* ladder) except -1 nogil:
    """Make room for the slots that `values` lists."""
    cdef int64_t i, last = ladder.values.size() - 1
    ladder.n_rungs = (bit_length(last | 1) + FAN_BITS - 1) // FAN_BITS
    cdef size_t size = 2 * FAN * (last // (FAN - 1) + ladder.n_rungs) + HALF
    if size > ladder.storage.size():
        ladder.storage.resize(size)
    ladder.rungs[0] = <double*>aligned(ladder.storage.data())
    for i in range(ladder.n_rungs):
        size = (last >> FAN_BITS * (ladder.n_rungs - i)) + 1
        ladder.rungs[i + 1] = ladder.rungs[i] + 2 * FAN * size
    for i in range(2 * FAN):
        ladder.steps[i] = i >= FAN
    return 0


cdef inline void empty(Ladder* ladder) noexcept nogil:
    memset(ladder.rungs[0], 0, (ladder.rungs[ladder.n_rungs] - ladder.rungs[0]) * sizeof(double))
    ladder.weight = ladder.moment = 0


cdef inline void add_target(Ladder* ladder, int64_t slot, double weight) noexcept nogil:
    cdef double moment = weight * ladder.values[slot]
    cdef vd weights = dsplat(weight), moments = dsplat(moment), is_later
    cdef const double* steps
    cdef double* node
    cdef int64_t rung, part
    ladder.weight += weight
    ladder.moment += moment
    for rung in range(ladder.n_rungs - 1, -1, -1):
        steps = ladder.steps + FAN - 1 - (slot & FAN - 1)
        slot >>= FAN_BITS
        node = ladder.rungs[rung] + 2 * FAN * slot
        for part in range(FAN // HALF):
            is_later = dload(steps + part * HALF)
            dstore(node, dload(node) + is_later * weights)
            dstore(node + FAN, dload(node + FAN) + is_later * moments)
            node += HALF


cdef inline double absolute_error(const Ladder* ladder) noexcept nogil:
    cdef double rest = ladder.weight / 2, below = 0
    cdef const double* node
    cdef int64_t rung, part, child, slot = 0
    cdef unsigned int passed
    for rung in range(ladder.n_rungs):
        node, passed = ladder.rungs[rung] + 2 * FAN * slot, 0
        for part in range(FAN // HALF):
            passed |= dbits_at_least(dsplat(rest), dload(node + part * HALF)) << part * HALF
        child = bit_length(passed | 1) - 1
        rest -= node[child]
        below += node[FAN + child]
        slot = FAN * slot + child
    return ladder.moment - 2 * (below + rest * ladder.values[slot])
