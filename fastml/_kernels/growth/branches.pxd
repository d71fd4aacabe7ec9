"""Sort a node's samples into the branches of a split of any kind, and rate the split. O(rows).

Branches count from 1. Branch 0 holds the gaps that are set aside to be shared among all the others.
"""

from libc.math cimport log, log1p
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.growth.buckets cimport add_sample
from fastml._kernels.growth.medians cimport Medians, value_of
from fastml._kernels.growth.problem cimport (
    ABSOLUTE_ERROR, POISSON, SQUARED_ERROR, WEIGHT, Problem, Region, Sample, Split, is_regression,
    may_be_leaf, read_ranks, tolerance, weight_of,
)
from fastml._kernels.growth.regions cimport Division, class_cost, side_rank
from fastml._kernels.growth.targets cimport centred_sample, centred_sum, side_gain
from fastml._kernels.nodes cimport MULTIWAY, SUBSET, THRESHOLD

cdef cppclass Branches:
    int32_t count
    vector[int32_t] of_sample
    vector[double] sums  # [branch][stat], and then the stats of all but branch 0
    vector[double] weights
    Division division
    const Medians* medians
    vector[double] unspent  # of the lower half of each branch's weight
    # The column's distinct ranks in the node; in order, for a MULTIWAY split.
    int32_t n_ranks
    vector[int32_t] ranks
    vector[int32_t] of_rank  # all 0 between splits

cdef struct Rating:  # in the units of Region.cost, but for the last
    double gain, cost_after
    double known_weight  # of the samples outside branch 0
    double information  # weight times the entropy of the branches' shares, in nats


cdef inline int _list_ranks(
    const Problem* problem, const Region* region, int32_t column, Branches* branches
) except -1 nogil:
    """Put each sample's rank in `of_sample`, and a row that has each rank, plus 1, in `of_rank`."""
    if branches.of_rank.size() <= <size_t>problem.gap_ranks[column]:
        branches.of_rank.resize(problem.gap_ranks[column] + 1)
        branches.ranks.resize(problem.gap_ranks[column] + 1)
    cdef int32_t* of_sample = branches.of_sample.data()
    cdef int32_t* of_rank = branches.of_rank.data()
    cdef int32_t* ranks = branches.ranks.data()
    cdef const Sample* samples = region.samples
    cdef int64_t i, n_ranks = 0
    read_ranks(problem, region, column, of_sample)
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
    cdef int64_t i, n_stats = region.n_stats
    refill(&branches.sums, (branches.count + 2) * n_stats, 0)
    branches.weights.resize(branches.count + 1)
    branches.unspent.resize(branches.count + 1)
    cdef double* sums = branches.sums.data()
    cdef const int32_t* of_sample = branches.of_sample.data()
    for i in range(region.count):
        add_sample(problem, region, region.samples, i, sums + of_sample[i] * n_stats, 1)
    for i in range(branches.count + 1):
        branches.weights[i] = weight_of(region, sums + i * n_stats, 1)
    return 0


cdef inline int sort_out(
    const Problem* problem, const Region* region, const Split* split, Branches* branches
) except -1 nogil:
    """Apply a split on one column."""
    cdef int32_t i, gap_rank = problem.gap_ranks[split.column]
    _list_ranks(problem, region, split.column, branches)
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
        if branches.weights[branch] < problem.min_weight_level or not may_be_leaf(
            problem, region, branches.sums.const_data() + branch * region.n_stats
        ):
            return False
        n_heavy += branches.weights[branch] >= problem.min_weight_leaf
    return n_heavy >= 2


cdef inline double _cost(
    const Problem* problem, const Region* region, const double* sums
) noexcept nogil:
    """For a regressor, this leaves out the rows' cost at the node's mean: no split changes it."""
    if is_regression(problem):
        return -side_gain(problem.criterion, centred_sum(problem, sums), sums[WEIGHT])
    return class_cost(problem.criterion, sums, region.n_classes)


cdef inline double omitted_cost(
    const Problem* problem, const Region* region, const Branches* branches
) noexcept nogil:
    """What `Rating.cost_after` leaves out."""
    cdef double total = 0
    cdef int64_t i
    for i in range(region.count if problem.criterion in (SQUARED_ERROR, POISSON) else 0):
        if branches.of_sample[i]:
            total += side_gain(
                problem.criterion, centred_sample(region, i), region.samples[i].weight
            )
    return total


cdef inline double _spend(double* unspent, double weight) noexcept nogil:
    """The part of a row's weight that lies in the upper half of its group's, less the rest."""
    cdef double lower = min(unspent[0], weight)
    unspent[0] -= lower
    return weight - 2 * lower


cdef inline void _rate_by_medians(
    const Region* region, Branches* branches, Rating* rating
) noexcept nogil:
    """A group's absolute error is the weighted sum of its upper half, less that of its lower."""
    cdef double* unspent = branches.unspent.data()
    cdef double weight, value, before = 0, after = 0
    cdef int32_t i, sample, branch
    for branch in range(branches.count + 1):
        unspent[branch] = (branches.weights[branch] if branch else rating.known_weight) / 2
    for i in range(region.count):
        sample = branches.medians.by_target[i].sample
        if branches.of_sample[sample]:
            weight, value = region.samples[sample].weight, value_of(branches.medians, sample)
            before += value * _spend(unspent, weight)
            after += value * _spend(unspent + branches.of_sample[sample], weight)
    rating.gain, rating.cost_after = before - after, after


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
    if problem.criterion == ABSOLUTE_ERROR:
        _rate_by_medians(region, branches, &rating)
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
