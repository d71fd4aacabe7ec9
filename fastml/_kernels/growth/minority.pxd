"""Bucket a nearly pure node exactly, about the few rows that are not of its heaviest class.

As rows of one class cross a threshold, the gain in Gini or entropy is strictly convex. The best
split therefore has a row of another class beside it (Fayyad and Irani, 1992). With a pivot on
either side of each such row's rank, every split that matters is an edge, and no bucket is opened.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from fastml._kernels.growth.problem cimport (
    ENTROPY, GINI, Problem, Region, Sample, counts_rows, tolerance,
)
from fastml._kernels.simd cimport LANES, iload, isplat, istore, vi

cdef enum:
    MOST_PIVOTS = 48  # beyond this the comparisons cost more than opening coarse buckets
    LISTED = 32  # a power of two, with room for the rows of that many pivots


cdef inline bint _suits(const Problem* problem) noexcept nogil:
    """Whether the gain is strictly convex, and any threshold may be chosen."""
    return problem.criterion in (GINI, ENTROPY) and not (
        problem.has_subsets or problem.is_fractional or counts_rows(problem)
        or problem.min_weight_leaf > 0
    )


cdef inline int list_pivots(
    const Problem* problem, const Region* region, const int32_t* ranks, int limit, int32_t* pivots
) noexcept nogil:
    """List pivots for ranks that lie as [row][lane], and count them; 0 unless under `limit`."""
    cdef const Sample* samples = region.samples
    cdef int32_t rows[LISTED]
    cdef int64_t i, n_rows = 0
    cdef int32_t majority = region.majority
    cdef bint has_slight = False
    cdef vi own
    limit = min(limit, MOST_PIVOTS)
    if not _suits(problem) or 2 * region.minority_share * region.count >= limit:
        return 0
    # Between two edges the gain sags by at least minority_share * (row's share)^2 / 2 of the cost.
    # With a slighter row than this, a split there could still tie.
    cdef double tie = tolerance(region) / region.cost
    cdef double slight = region.weight * sqrt(4 * tie / region.minority_share)
    for i in range(region.count):
        rows[n_rows & LISTED - 1] = i
        n_rows += samples[i].stat != majority
        has_slight |= samples[i].weight < slight
    if 2 * n_rows >= limit or has_slight:
        return 0
    for i in range(n_rows):
        own = iload(ranks + rows[i] * LANES)
        istore(pivots + 2 * i * LANES, own - isplat(1))
        istore(pivots + (2 * i + 1) * LANES, own)
    return 2 * n_rows
