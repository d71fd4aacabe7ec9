"""Search a column under absolute error, in O(n log n).

No sums tell a side's error, so buckets do not serve. The node's rows are sorted by the column, and
added to a `ladder` from the right and then from the left.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset
from libcpp.algorithm cimport rotate
from libcpp.vector cimport vector

from fastml._kernels.growth.choice cimport add_level, offer, two_way_split
from fastml._kernels.growth.ladder cimport Ladder, absolute_error, add_target, empty, set_up
from fastml._kernels.growth.pairs cimport Pairs, Point, find_best_pair
from fastml._kernels.growth.problem cimport (
    MOST_SUBSET_LEVELS, Entry, Problem, Region, Sample, Split, best_of, is_stopped, tolerance,
)
from fastml._kernels.growth.sorting cimport sort_entries
from fastml._kernels.growth.subsets cimport MOST_ENUMERATED, Levels, order_by_chain, order_by_keys
from fastml._kernels.growth.targets cimport sort_by_target
from fastml._kernels.nodes cimport SUBSET

cdef cppclass Medians:
    vector[Entry] by_target
    vector[int32_t] slots  # of each sample's target in the ladder
    vector[int32_t] ranks  # of each sample in the column; 0 for a gap that is set aside
    vector[Entry] entries, spare
    vector[double] gains  # of the split before each entry
    Ladder ladder
    Pairs pairs
    Levels levels


cdef inline int open_node(
    const Problem* problem, const Region* region, Medians* medians
) except -1 nogil:
    cdef int64_t i, count = region.count
    if count > <int64_t>medians.slots.size():
        medians.by_target.resize(count)
        medians.slots.resize(count)
        medians.ranks.resize(count)
        medians.entries.resize(count)
        medians.spare.resize(count)
        medians.gains.resize(count)
    cdef Entry* by_target = medians.by_target.data()
    cdef double target
    sort_by_target(problem, region, by_target, medians.spare.data())
    medians.ladder.values.clear()
    for i in range(count):
        if i == 0 or by_target[i].rank != by_target[i - 1].rank:
            target = problem.targets[region.samples[by_target[i].sample].row]
            medians.ladder.values.push_back((target - region.value) / region.unit)
        medians.slots[by_target[i].sample] = medians.ladder.values.size() - 1
    return set_up(&medians.ladder)


cdef inline double value_of(const Medians* medians, int32_t sample) noexcept nogil:
    return medians.ladder.values[medians.slots[sample]]


cdef inline double _scan(
    const Problem* problem, const Region* region, Medians* medians, int64_t count, double floor
) noexcept nogil:
    """Find the `gains` of the sorted entries that reach `floor`, and return the highest."""
    cdef const Entry* entries = medians.entries.data()
    cdef const int32_t* slots = medians.slots.data()
    cdef const Sample* samples = region.samples
    cdef double* gains = medians.gains.data()
    cdef Ladder* ladder = &medians.ladder
    cdef int64_t i, sample, fewest = problem.min_samples_leaf
    cdef double top = -INFINITY, left = 0, lightest = problem.min_weight_leaf
    empty(ladder)
    for i in range(count - 1, fewest - 1, -1):
        sample, gains[i] = entries[i].sample, NAN
        add_target(ladder, slots[sample], samples[sample].weight)
        if entries[i - 1].rank != entries[i].rank and (
            count - i >= fewest and ladder.weight >= lightest
        ):
            gains[i] = region.cost - absolute_error(ladder)
    empty(ladder)
    for i in range(1, count):
        sample = entries[i - 1].sample
        add_target(ladder, slots[sample], samples[sample].weight)
        if i >= fewest and ladder.weight >= lightest and gains[i] - left >= floor:
            left = absolute_error(ladder)  # which never falls
            gains[i] -= left
            top = max(top, gains[i])
        else:
            gains[i] = NAN
    return top


cdef inline int32_t _best_edge(
    const Problem* problem, const Region* region, Medians* medians, int64_t count,
    const Split* best, double* gain,
) noexcept nogil:
    """The rank before the first edge that ties with the best of all; 0 if there is none."""
    cdef int64_t i = 1
    gain[0] = _scan(problem, region, medians, count, best.gain - 2 * tolerance(region))
    cdef double floor = max(gain[0], best.gain) - tolerance(region)
    if gain[0] < floor:
        return 0
    while not medians.gains[i] >= floor:
        i += 1
    return medians.entries[i - 1].rank


cdef inline int64_t _sort_rows(
    const Region* region, Medians* medians, const uint8_t* places
) noexcept nogil:
    """Sort the rows that are not set aside by rank, or by its place if given; count them."""
    cdef Entry* entries = medians.entries.data()
    cdef const int32_t* ranks = medians.ranks.data()
    cdef int64_t i, count = 0
    for i in range(region.count):
        entries[count] = Entry(places[ranks[i]] if places else ranks[i], i)
        count += ranks[i] != 0
    sort_entries(entries, count, medians.spare.data())
    return count


cdef inline void _search_thresholds(
    const Problem* problem, const Region* region, int32_t column, Medians* medians, Split* best
) noexcept nogil:
    cdef Entry* entries = medians.entries.data()
    cdef int64_t count = _sort_rows(region, medians, NULL), known = count
    cdef Split split = two_way_split(problem, region, column)
    if count == 0 or entries[0].rank == entries[count - 1].rank:
        return
    split.rank = _best_edge(problem, region, medians, count, best, &split.gain)
    if split.rank:
        offer(best, &split, tolerance(region))
    while entries[known - 1].rank == problem.gap_ranks[column]:
        known -= 1
        entries[known].rank = entries[0].rank
    if known < count:
        rotate(entries, entries + known, entries + count)
        split.rank = _best_edge(problem, region, medians, count, best, &split.gain)
        split.gaps_left = True
        if split.rank:
            offer(best, &split, tolerance(region))


cdef inline double _offer_order(
    const Problem* problem, const Region* region, int32_t column, Medians* medians, Split* best
) noexcept nogil:
    """Offer the best prefix of `levels.order`, and return its gain."""
    cdef const Levels* levels = &medians.levels
    cdef uint8_t places[MOST_SUBSET_LEVELS + 2]
    cdef Split split = two_way_split(problem, region, column)
    cdef int32_t i, n_left
    places[0] = 0
    for i in range(levels.count):
        places[levels.ranks[levels.order[i]]] = i + 1
    n_left = _best_edge(
        problem, region, medians, _sort_rows(region, medians, places), best, &split.gain
    )
    if n_left:
        for i in range(levels.count):
            add_level(problem, &split, levels.ranks[levels.order[i]], i < n_left)
        offer(best, &split, tolerance(region))
    return split.gain


cdef inline int _list_points(const Region* region, Medians* medians) except -1 nogil:
    """List the node's `levels`, and its rows as points of those."""
    cdef Levels* levels = &medians.levels
    cdef double weights[MOST_SUBSET_LEVELS + 2]
    cdef int32_t level_of[MOST_SUBSET_LEVELS + 2]
    cdef int32_t i, sample
    memset(weights, 0, sizeof(weights))
    for i in range(region.count):
        weights[medians.ranks[i]] += region.samples[i].weight
    levels.count = 0
    for i in range(1, MOST_SUBSET_LEVELS + 2):
        if weights[i]:
            level_of[i] = levels.count
            levels.ranks[levels.count], levels.weights[levels.count] = i, weights[i]
            levels.count += 1
    medians.pairs.points.clear()
    for i in range(region.count if levels.count > 1 else 0):
        sample = medians.by_target[i].sample
        if medians.ranks[sample]:
            medians.pairs.points.push_back(Point(
                value_of(medians, sample), region.samples[sample].weight,
                level_of[medians.ranks[sample]],
            ))
    return 0


cdef inline int _search_subsets(
    const Problem* problem, const Region* region, int32_t column, Medians* medians, Split* best
) except -1 nogil:
    cdef Levels* levels = &medians.levels
    cdef Pairs* pairs = &medians.pairs
    cdef uint32_t members
    _list_points(region, medians)
    if levels.count < 2:
        return 0
    find_best_pair(pairs, levels.count)
    cdef double most = region.cost - pairs.cost
    if most < best.gain - 2 * tolerance(region):
        return 0
    order_by_keys(levels, pairs.leanings)
    if _offer_order(problem, region, column, medians, best) >= most - tolerance(region):
        return 0
    # A limit on leaves has ruled out the best subset.
    for members in range(1U << levels.count - 1 if levels.count <= MOST_ENUMERATED else 0):
        if order_by_chain(levels, members) and not is_stopped(problem):
            _offer_order(problem, region, column, medians, best)
    return 0


cdef inline int search_medians(
    const Problem* problem, const Region* region, int32_t column, Medians* medians, Split* best
) except -1 nogil:
    """Search a column of the open node, whose ranks are in `medians.ranks`."""
    if is_stopped(problem):
        return 0
    if problem.kinds[column] == SUBSET:
        return _search_subsets(problem, region, column, medians, best_of(problem, best, column))
    _search_thresholds(problem, region, column, medians, best_of(problem, best, column))
    return 0
