"""Subset splits of an unordered category, by putting its levels in order and sweeping the edges.

Where a leaf predicts one mean, the best subset is a prefix of the levels in order of their means
(Fisher 1958; Breiman et al. 1984). With more classes, or where a limit on leaves rules some subsets
out, that fails. Then up to MOST_ENUMERATED levels, enough orders are swept for every subset to be
a prefix of one. With more levels than that, each class in turn orders the levels by its share.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.growth.buckets cimport Buckets, Candidate, begin, clear, lane_sums
from fastml._kernels.growth.choice cimport offer_edges
from fastml._kernels.growth.problem cimport (
    MOST_SUBSET_LEVELS, Problem, Region, Split, is_regression, may_be_leaf, weight_of,
)
from fastml._kernels.growth.sweeps cimport Sweep
from fastml._kernels.growth.targets cimport centred_sum
from fastml._kernels.simd cimport LANES

cdef enum:
    MOST_ENUMERATED = 10  # levels in a node: 126 orders; each further level doubles them

cdef cppclass Levels:  # one column's levels that have rows in the node
    int32_t column
    int count
    uint8_t ranks[MOST_SUBSET_LEVELS + 1]
    double weights[MOST_SUBSET_LEVELS + 1]
    uint8_t order[MOST_SUBSET_LEVELS + 1]
    vector[double] sums  # [level][stat]


cdef inline void _take_levels(
    const Region* region, Buckets* buckets, int lane, Levels* levels
) noexcept nogil:
    """Move the sums out of an exact lane."""
    cdef double* sums = lane_sums(buckets, lane, 0)
    cdef double* taken = levels.sums.data()
    cdef double weight
    cdef int64_t width = buckets.width, n_stats = region.n_stats, stat
    cdef int bucket, i, count = 0, end = buckets.n_buckets
    cdef uint8_t* ranks = buckets.levels[lane]
    if buckets.n_placed:
        for i in range(buckets.n_placed):
            ranks[buckets.places[i * LANES + lane]] = buckets.ranks[i * LANES + lane]
    else:
        end = buckets.high[lane] - buckets.low[lane] + 1
        for bucket in range(end):
            ranks[bucket] = buckets.low[lane] + bucket
    for bucket in range(end):
        weight = weight_of(region, sums, width)
        for stat in range(n_stats):
            taken[count * n_stats + stat] = sums[stat * width]
            sums[stat * width] = 0
        levels.ranks[count], levels.weights[count] = ranks[bucket], weight
        count += weight > 0
        sums += buckets.stride
    levels.column, levels.count = buckets.candidates[lane].column, count


cdef inline void _put_levels(
    const Region* region, const Levels* levels, Buckets* buckets, int lane
) noexcept nogil:
    """Write the levels to an empty lane, in `levels.order`."""
    cdef double* sums = lane_sums(buckets, lane, 0)
    cdef int64_t bucket, stat, level, n_stats = region.n_stats, width = buckets.width
    for bucket in range(levels.count):
        level = levels.order[bucket]
        buckets.levels[lane][bucket] = levels.ranks[level]
        for stat in range(n_stats):
            sums[stat * width] = levels.sums[level * n_stats + stat]
        sums += buckets.stride
    buckets.candidates[lane], buckets.n_levels[lane] = Candidate(levels.column, 0), levels.count


cdef inline void order_by_keys(Levels* levels, double* keys) noexcept nogil:
    """Order the levels by `keys`, which this divides by their weights."""
    cdef int i, j, place, count = levels.count
    for i in range(count):
        keys[i] /= levels.weights[i]
    for i in range(count):  # counting is quicker than a sort that branches
        place = 0
        for j in range(count):
            place += (keys[j] < keys[i]) | (keys[j] == keys[i]) & (j < i)
        levels.order[place] = i


cdef inline void _order_by_share(
    const Problem* problem, const Region* region, Levels* levels, int stat
) noexcept nogil:
    """Order the levels by mean target, or by one class's share."""
    cdef double keys[MOST_SUBSET_LEVELS + 1]
    cdef const double* sums = levels.sums.data()
    cdef int i
    for i in range(levels.count):
        keys[i] = centred_sum(problem, sums) if is_regression(problem) else sums[stat]
        sums += region.n_stats
    order_by_keys(levels, keys)


cdef inline bint order_by_chain(Levels* levels, uint32_t members) noexcept nogil:
    """Order the levels for the chain of subsets that starts at `members`, if one does.

    Read the bits as brackets, 0 opening and 1 closing. The sets with no unmatched 1 start disjoint
    chains that cover all subsets, and a chain grows by its unmatched 0s, left to right (Greene and
    Kleitman 1976). The last level always stays on the right, since sides can be swapped.
    """
    cdef uint8_t opened[MOST_ENUMERATED]
    cdef int level, n_open = 0, front = 0, back = levels.count - 1
    levels.order[back] = back
    for level in range(levels.count - 1):
        if not members >> level & 1:
            opened[n_open] = level
            n_open += 1
        elif n_open == 0:
            return False
        else:
            n_open -= 1
            back -= 1
            levels.order[front], levels.order[back] = level, opened[n_open]
            front += 1
    for level in range(n_open):
        levels.order[front + level] = opened[level]
    return True


cdef inline bint _has_small_level(
    const Problem* problem, const Region* region, const Levels* levels
) noexcept nogil:
    cdef int level
    for level in range(levels.count):
        if levels.weights[level] < problem.min_weight_leaf or not may_be_leaf(
            problem, region, levels.sums.const_data() + level * region.n_stats
        ):
            return True
    return False


cdef inline void _start_batch(
    const Region* region, const Levels* levels, Buckets* spare
) noexcept nogil:
    begin(spare)
    spare.n_lanes, spare.n_buckets = LANES, levels.count
    clear(spare, region)
    spare.n_lanes = 0


cdef inline void order_levels(
    const Problem* problem, const Region* region, Buckets* buckets, int lane, Levels* levels,
    Buckets* spare, Sweep* sweep, Split* best,
) noexcept nogil:
    """Put a filled lane's levels in their likeliest order, and offer any others that are due."""
    cdef bint enumerates
    cdef uint32_t i
    _take_levels(region, buckets, lane, levels)
    _order_by_share(problem, region, levels, 0)
    _put_levels(region, levels, buckets, lane)
    enumerates = levels.count <= MOST_ENUMERATED
    if levels.count <= 2 or (
        region.n_classes <= 2 and not (enumerates and _has_small_level(problem, region, levels))
    ):
        return
    _start_batch(region, levels, spare)
    for i in range(1U << levels.count - 1 if enumerates else <uint32_t>region.n_classes):
        if not enumerates:
            _order_by_share(problem, region, levels, i)
        elif not order_by_chain(levels, i):
            continue
        if spare.n_lanes == LANES:
            offer_edges(problem, region, spare, sweep, best)
            _start_batch(region, levels, spare)
        _put_levels(region, levels, spare, spare.n_lanes)
        spare.n_lanes += 1
    offer_edges(problem, region, spare, sweep, best)
