"""Keep the best split seen. Among ties: the lowest priority, then rank, then gaps to the right."""

from libc.float cimport DBL_MAX
from libc.stdint cimport UINT32_MAX, int32_t, uint32_t, uint64_t

from fastml._kernels.growth.buckets cimport Buckets, rank_at_edge
from fastml._kernels.growth.problem cimport (
    Problem, Region, Split, best_of, priority_of, tolerance,
)
from fastml._kernels.growth.sweeps cimport Sweep, score_edges
from fastml._kernels.nodes cimport SUBSET
from fastml._kernels.simd cimport HALF, LANES, dbits_at_least, dload, dsplat, lowest_bit


cdef inline Split no_split() noexcept nogil:
    return Split(-DBL_MAX, -1, 0, 0, UINT32_MAX, 0, False, 0, 0, 0)


cdef inline void offer(Split* best, const Split* split, double margin) noexcept nogil:
    cdef double top = max(best.gain, split.gain)
    if split.column < 0 or split.gain < top - margin:
        return
    if best.gain < top - margin or split.priority < best.priority or (
        split.priority == best.priority
        and 2 * (split.rank - best.rank) + split.gaps_left - best.gaps_left < 0
    ):
        best[0] = split[0]
    best.gain = top


cdef inline Split two_way_split(
    const Problem* problem, const Region* region, int32_t column
) noexcept nogil:
    """Its rank is that of a subset: dividing ranks the left levels 1, and the others 2."""
    cdef uint32_t priority = priority_of(problem, region, column)
    return Split(0, column, problem.kinds[column], 2, priority, 1, False, 0, 0, 0)


cdef inline void add_level(
    const Problem* problem, Split* split, int32_t rank, bint goes_left
) noexcept nogil:
    if rank == problem.gap_ranks[split.column]:
        split.gaps_left = goes_left
    else:
        split.left_levels |= <uint64_t>goes_left << rank - 1
        split.right_levels |= <uint64_t>(not goes_left) << rank - 1


cdef inline void _offer_lane(
    const Problem* problem, const Region* region, const Buckets* buckets, const Sweep* sweep,
    int lane, double top, Split* best,
) noexcept nogil:
    """Offer a lane's first edge that ties with the gain `top`."""
    cdef double floor = max(top, best.gain) - tolerance(region)
    cdef Split split = two_way_split(problem, region, buckets.candidates[lane].column)
    cdef int bucket, edge = 0
    while not sweep.gains[edge * LANES + lane] >= floor:
        edge += 1
    split.gain = top
    if split.kind == SUBSET:
        for bucket in range(buckets.n_levels[lane]):
            add_level(problem, &split, buckets.levels[lane][bucket], bucket <= edge)
    else:
        split.rank = rank_at_edge(buckets, lane, edge)
        split.gaps_left = buckets.candidates[lane].gaps_as != 0
    offer(best, &split, tolerance(region))


cdef inline void offer_edges(
    const Problem* problem, const Region* region, const Buckets* buckets, Sweep* sweep, Split* best
) noexcept nogil:
    """Score the edges of filled buckets, and offer the best."""
    cdef double top = -DBL_MAX, floor
    cdef uint32_t tied = 0, first = 0, priority, lowest = UINT32_MAX
    cdef int half, lane
    cdef Split* own
    score_edges(problem, region, buckets, sweep)
    if problem.by_column:
        for lane in range(buckets.n_lanes):
            own = best_of(problem, best, buckets.candidates[lane].column)
            if sweep.best[lane] >= own.gain - tolerance(region):
                _offer_lane(problem, region, buckets, sweep, lane, sweep.best[lane], own)
        return
    for lane in range(buckets.n_lanes):
        top = max(top, sweep.best[lane])
    floor = max(top, best.gain) - tolerance(region)
    if top < floor:
        return
    for half in range(buckets.width // HALF):
        lane = half * HALF
        tied |= dbits_at_least(dload(sweep.best + lane), dsplat(floor)) << lane
    while tied:  # several lanes may hold parts of one column
        lane = lowest_bit(tied)
        tied &= tied - 1
        priority = priority_of(problem, region, buckets.candidates[lane].column)
        first = first & -<uint32_t>(priority >= lowest) | <uint32_t>(priority <= lowest) << lane
        lowest = min(lowest, priority)
    while first:
        _offer_lane(problem, region, buckets, sweep, lowest_bit(first), top, best)
        first &= first - 1
