"""Sort a node's samples into the branches of a split of any kind, and rate the split. O(rows).

Branches count from 1. Branch 0 holds the gaps that are set aside to be shared among all the others.
"""

from libc.math cimport log, log1p
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.growth.buckets cimport add_sample
from fastml._kernels.growth.problem cimport (
    ABOVE, AHEAD, BELOW, SQUARED_ERROR, WEIGHT, Problem, Region, Sample, Split, counts_rows,
    load_rank, tolerance,
)
from fastml._kernels.growth.regions cimport Division, class_cost, side_rank
from fastml._kernels.nodes cimport MULTIWAY, SUBSET, THRESHOLD
from fastml._kernels.simd cimport prefetch

cdef cppclass Branches:
    int32_t count
    vector[int32_t] of_sample
    vector[double] sums  # [branch][stat], and then the stats of all but branch 0
    vector[double] weights
    Division division
    # The column's distinct ranks in the node; in order, for a MULTIWAY split.
    int32_t n_ranks
    vector[int32_t] ranks
    vector[int32_t] of_rank  # all 0 between splits

cdef struct Rating:  # in the units of Region.cost, but for the last
    double gain, cost_after
    double known_weight  # of the samples outside branch 0
    double information  # weight times the entropy of the branches' shares, in nats


cdef inline int _read_ranks(
    const Problem* problem, const Region* region, int32_t column, Branches* branches
) except -1 nogil:
    """Put each sample's rank in `of_sample`, and a row that has each rank, plus 1, in `of_rank`."""
    if branches.of_rank.size() <= <size_t>problem.gap_ranks[column]:
        branches.of_rank.resize(problem.gap_ranks[column] + 1)
        branches.ranks.resize(problem.gap_ranks[column] + 1)
    cdef const uint8_t* first = problem.ranks + <int64_t>column * problem.rank_size
    cdef int32_t* of_sample = branches.of_sample.data()
    cdef int32_t* of_rank = branches.of_rank.data()
    cdef int32_t* ranks = branches.ranks.data()
    cdef const Sample* samples = region.samples
    cdef int64_t i, n_ranks = 0
    for i in range(region.count):
        prefetch(first + samples[i + AHEAD].row * problem.row_size)
        of_sample[i] = load_rank(first + samples[i].row * problem.row_size, problem.rank_mask)
    for i in range(region.count):
        ranks[n_ranks] = of_sample[i]
        n_ranks += of_rank[of_sample[i]] == 0
        of_rank[of_sample[i]] = samples[i].row + 1
    branches.n_ranks = n_ranks
    return 0


cdef inline void _assign_levels(const Problem* problem, Branches* branches) noexcept nogil:
    cdef int32_t i
    sort(branches.ranks.data(), branches.ranks.data() + branches.n_ranks)
    for i in range(branches.n_ranks):
        branches.of_rank[branches.ranks[i]] = i + 1
    branches.count = branches.n_ranks - (problem.is_fractional and branches.division.saw_gaps)


cdef inline void _assign_sides(
    const Problem* problem, const Split* split, int32_t gap_rank, Branches* branches
) noexcept nogil:
    cdef int32_t* of_rank = branches.of_rank.data()
    cdef int32_t i, rank, seen, highest_left = 0, lowest_right = gap_rank + 1
    cdef Division* division = &branches.division
    for i in range(branches.n_ranks):
        seen = rank = branches.ranks[i]
        if rank == gap_rank:
            seen = 0 if split.gaps_left else gap_rank
        elif split.kind != THRESHOLD:
            seen = side_rank(problem, split, rank)
        if highest_left <= seen <= split.rank:
            highest_left, division.last_left = seen, of_rank[rank] - 1
        if split.rank < seen < lowest_right:
            lowest_right, division.first_right = seen, of_rank[rank] - 1
        of_rank[rank] = 1 + (seen > split.rank)
    branches.count = 2


cdef inline int tally_branches(
    const Problem* problem, const Region* region, Branches* branches
) except -1 nogil:
    """Sum up the branches, given their `count` and `of_sample`."""
    cdef int64_t i, stat, n_stats = region.n_stats
    refill(&branches.sums, (branches.count + 2) * n_stats, 0)
    refill(&branches.weights, branches.count + 1, 0)
    cdef double* sums = branches.sums.data()
    cdef const int32_t* of_sample = branches.of_sample.data()
    for i in range(region.count):
        add_sample(problem, region, region.samples, i, sums + of_sample[i] * n_stats, 1)
    for i in range(branches.count + 1):
        for stat in range(region.n_classes):
            branches.weights[i] += sums[i * n_stats + stat]
        if problem.criterion == SQUARED_ERROR:
            branches.weights[i] = sums[i * n_stats + WEIGHT]
    return 0


cdef inline int sort_out(
    const Problem* problem, const Region* region, const Split* split, Branches* branches
) except -1 nogil:
    """Apply a split on one column."""
    cdef int32_t i, gap_rank = problem.gap_ranks[split.column]
    _read_ranks(problem, region, split.column, branches)
    cdef int32_t* of_rank = branches.of_rank.data()
    cdef int32_t* of_sample = branches.of_sample.data()
    branches.division.saw_gaps = of_rank[gap_rank] != 0
    if split.kind == MULTIWAY:
        _assign_levels(problem, branches)
    else:
        _assign_sides(problem, split, gap_rank, branches)
    if problem.is_fractional:
        of_rank[gap_rank] = 0
    for i in range(region.count):
        of_sample[i] = of_rank[of_sample[i]]
    for i in range(branches.n_ranks):
        of_rank[branches.ranks[i]] = 0
    return tally_branches(problem, region, branches)


cdef inline bint has_unmet(
    const Problem* problem, const Split* split, const Branches* branches
) noexcept nogil:
    """Whether a MULTIWAY split's column has a level with no rows in the node."""
    return branches.n_ranks - branches.division.saw_gaps < problem.gap_ranks[split.column] - 1


cdef inline bint is_allowed(
    const Problem* problem, const Region* region, const Branches* branches
) noexcept nogil:
    """Whether a MULTIWAY split's branches meet the limits on leaves."""
    cdef int64_t branch, n_heavy = 0
    for branch in range(1, branches.count + 1):
        if branches.weights[branch] < problem.min_weight_level or (
            counts_rows(problem)
            and branches.sums[(branch + 1) * region.n_stats - 1] < problem.min_samples_leaf
        ):
            return False
        n_heavy += branches.weights[branch] >= problem.min_weight_leaf
    return n_heavy >= 2


cdef inline double _cost(
    const Problem* problem, const Region* region, const double* sums
) noexcept nogil:
    """For squared error, this leaves out the sum of squares, which no split changes."""
    if problem.criterion == SQUARED_ERROR:
        return -(sums[ABOVE] - sums[BELOW]) * (sums[ABOVE] - sums[BELOW]) / sums[WEIGHT]
    return class_cost(problem.criterion, sums, region.n_classes)


cdef inline double known_squares(
    const Problem* problem, const Region* region, const Branches* branches
) noexcept nogil:
    """What `Rating.cost_after` leaves out."""
    cdef double total = 0
    cdef int64_t i
    for i in range(region.count if problem.criterion == SQUARED_ERROR else 0):
        if branches.of_sample[i]:
            total += region.distances[i] / region.samples[i].weight * region.distances[i]
    return total


cdef inline Rating rate(
    const Problem* problem, const Region* region, const Split* split, Branches* branches
) noexcept nogil:
    """Rate the split that was last sorted out. As in C4.5, branch 0 adds to its information."""
    cdef int64_t branch, stat, n_stats = region.n_stats, heaviest = 0
    cdef double* known = branches.sums.data() + (branches.count + 1) * n_stats
    cdef const double* weights = branches.weights.data()
    cdef double rest = 0
    cdef Rating rating = Rating(0, 0, 0, 0)
    for branch in range(1, branches.count + 1):
        rating.cost_after += _cost(problem, region, &branches.sums[branch * n_stats])
        rating.known_weight += weights[branch]
        heaviest = branch if weights[branch] > weights[heaviest] else heaviest
        for stat in range(n_stats):
            known[stat] += branches.sums[branch * n_stats + stat]
    rating.gain = _cost(problem, region, known) - rating.cost_after
    if rating.gain <= tolerance(region):
        rating.gain = 0
    for branch in range(branches.count + 1):
        if branch != heaviest and weights[branch]:
            rating.information += weights[branch] * log(region.weight / weights[branch])
            rest += weights[branch]
    rating.information += weights[heaviest] * log1p(rest / weights[heaviest])
    if problem.follows_quinlan and split.kind != MULTIWAY and split.kind != SUBSET:
        # It costs this much to say which threshold is meant (Quinlan 1996).
        rating.gain -= problem.case_weight * log(branches.n_ranks - branches.division.saw_gaps - 1)
    return rating
