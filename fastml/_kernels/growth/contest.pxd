"""Choose among the columns' own best splits, where the sweeps' gains cannot be compared.

They cannot under gain ratio, where gaps are set aside, or beside multiway splits.
"""

from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from fastml._kernels.growth.branches cimport (
    Branches, Rating, has_unmet, is_allowed, rate, sort_out,
)
from fastml._kernels.growth.choice cimport no_split, offer
from fastml._kernels.growth.problem cimport (
    Problem, Region, Split, is_stopped, priority_of, tolerance,
)
from fastml._kernels.nodes cimport MULTIWAY

cdef cppclass Contest:
    vector[int32_t] entrants  # the columns that vary in the node and were searched
    vector[Split] splits  # for each column of the table
    vector[Rating] ratings


cdef inline int enter(Contest* contest, int32_t column) except -1 nogil:
    contest.entrants.push_back(column)
    contest.splits[column] = no_split()
    return 0


cdef inline int rate_entrant(
    const Problem* problem, const Region* region, int32_t column, Contest* contest,
    Branches* branches,
) except -1 nogil:
    """Rate a searched column's split; false if it has none."""
    cdef Split* split = &contest.splits[column]
    if problem.kinds[column] == MULTIWAY:
        split.column, split.kind = column, MULTIWAY
        split.priority = priority_of(problem, region, column)
    elif split.column < 0:
        return False
    sort_out(problem, region, split, branches)
    if split.kind == MULTIWAY:
        if not is_allowed(problem, region, branches):
            return False
        split.n_children = branches.count + has_unmet(problem, split, branches)
    contest.ratings[column] = rate(problem, region, split, branches)
    split.gain = contest.ratings[column].gain
    return split.gain >= 0


cdef inline int judge(
    const Problem* problem, const Region* region, Contest* contest, Branches* branches, Split* best
) except -1 nogil:
    """Take the highest gain or, of the gains that are at least average, the highest ratio."""
    cdef int32_t column
    cdef size_t i, n_rated = 0
    cdef double total = 0, information
    cdef Split split
    for i in range(contest.entrants.size()):
        column = contest.entrants[i]
        if not is_stopped(problem) and rate_entrant(problem, region, column, contest, branches):
            contest.entrants[n_rated] = column
            n_rated += 1
            total += contest.splits[column].gain
    if problem.follows_quinlan and total == 0:
        return 0
    for i in range(n_rated):
        split = contest.splits[contest.entrants[i]]
        if not problem.uses_ratio:
            offer(best, &split, tolerance(region))
        elif split.gain >= total / n_rated - tolerance(region):
            information = contest.ratings[split.column].information
            split.gain /= information
            offer(best, &split, tolerance(region) / information)
    if best.column >= 0:
        best.gain = contest.splits[best.column].gain
    return 0
