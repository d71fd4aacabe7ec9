"""Carry the root's sums from one tree of boosting to the next, and add only the rows that changed.

A round multiplies the weights of the rows that it got right by one factor, and the others' by more.
So the new sums are the old ones times that factor, plus what the others gained beyond it. Nothing
is subtracted, so a light bucket keeps its digits. Any weights will do: at worst, all are added.
"""

from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.stdint cimport int64_t, uint64_t

from fastml._kernels.growth.problem cimport Carry, Sample
from fastml._kernels.simd cimport (
    HALF, dbits_at_least, dload, dmin, dsplat, dstore, lowest_bit, vd,
)

cdef enum:
    BATCH = 64  # rows whose changes are the bits of a word; `Carry.weights` is padded to it
    ROUNDINGS = 8  # a change within so many of them is none
    MOST_CARRIES = 32  # before a fresh start, which keeps those roundings far below a tie's margin


cdef inline double _least_ratio(const double* new, const double* old, int64_t size) noexcept nogil:
    cdef vd least = dsplat(DBL_MAX)
    cdef double lanes[HALF]
    cdef int64_t i
    for i in range(size // HALF):
        least = dmin(dload(new + i * HALF) / dload(old + i * HALF), least)
    dstore(lanes, least)
    for i in range(HALF):
        lanes[0] = min(lanes[0], lanes[i])
    return lanes[0] if lanes[0] >= DBL_MIN else 0  # a smaller one has lost digits


cdef inline void list_changes(
    Carry* carry, const Sample* samples, int64_t n_rows, Sample* changes
) noexcept nogil:
    """Set the factor and the changes that lead to a root whose `samples` are all of the rows."""
    cdef double* new = carry.weights[carry.age & 1]
    cdef const double* old = carry.weights[~carry.age & 1]
    cdef int64_t row, batch, i, count = 0, n_batches = (n_rows + BATCH - 1) // BATCH
    cdef uint64_t same, changed
    cdef vd weight
    for row in range(n_rows):
        new[row] = samples[row].weight
    cdef double factor = _least_ratio(new, old, n_batches * BATCH) if carry.age else 0
    for batch in range(n_batches):
        same = 0
        for i in range(BATCH // HALF):
            row = batch * BATCH + i * HALF
            weight = dload(new + row) * dsplat(1 - ROUNDINGS * DBL_EPSILON)
            same |= <uint64_t>dbits_at_least(dload(old + row) * dsplat(factor), weight) << i * HALF
        changed = ~same
        while changed:
            row = batch * BATCH + lowest_bit(changed)
            changes[count] = Sample(new[row] - old[row] * factor, row, samples[row].stat)
            count += 1
            changed &= changed - 1
    carry.factor, carry.changes, carry.n_changes = factor, changes, count
    carry.age = (carry.age + 1) % MOST_CARRIES
