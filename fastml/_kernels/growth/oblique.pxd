"""Split a node across its linear discriminant, where that beats the best split on one column.

The rows' places along the discriminant are turned into ranks, and searched as one run. With many
classes, a split makes two groups of them, and the discriminant of those two is tried next.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.growth.branches cimport Branches, tally_branches
from fastml._kernels.growth.buckets cimport Candidate
from fastml._kernels.growth.choice cimport no_split
from fastml._kernels.growth.discriminant cimport (
    Discriminant, fit_discriminant, regroup, set_weights,
)
from fastml._kernels.growth.problem cimport (
    Entry, Problem, Region, Split, is_stopped, numbers_of, tolerance,
)
from fastml._kernels.growth.runs cimport add_run, search_runs
from fastml._kernels.growth.search cimport Search
from fastml._kernels.nodes cimport OBLIQUE, Term, project

cdef enum:
    # Places closer than the range over this are one value, which rounding alone may have parted.
    # It is prime, so that evenly spaced places miss the boundaries between ranks.
    STEPS = 100000007
    MOST_LINES = 3  # each costs about as much as searching all the columns

cdef cppclass Combinations:  # `problem.n_terms` of each for every OBLIQUE split
    vector[int32_t] columns
    vector[Term] terms

cdef cppclass Tilting:
    Discriminant discriminant
    vector[double] places, beyond


cdef inline int32_t _rank(double place, double low, double high) noexcept nogil:
    return <int32_t>((place - low) * (STEPS / (high - low)) + 1.3)


cdef inline int _search_line(
    const Problem* problem, const Region* region, Search* search, Tilting* work, Split* split
) except -1 nogil:
    """Find the best threshold along the axis, and sum up the classes beyond it; false if none."""
    cdef Discriminant* line = &work.discriminant
    cdef double* places = work.places.data()
    cdef Entry* entries = search.runs.entries
    cdef double low = INFINITY, high = -INFINITY
    cdef int64_t i
    if not set_weights(line):
        return False
    for i in range(region.count):
        places[i] = project(
            numbers_of(problem, region.samples[i].row), line.columns, line.terms, line.n_terms
        )
        low, high = min(low, places[i]), max(high, places[i])
    if not 1e-9 < high - low < INFINITY:
        return False
    for i in range(region.count):
        entries[i] = Entry(_rank(places[i], low, high), i)
    cdef double* sides = add_run(
        region, &search.runs, Candidate(line.columns[0], 0), entries, region.count
    )
    for i in range(2 * region.n_stats):
        sides[i] = 0
    split[0] = no_split()
    search_runs(problem, region, &search.runs, &search.sweep, split)
    cdef double last_left = low, first_right = high
    cdef bint goes_right
    refill(&work.beyond, region.n_classes, 0)
    for i in range(region.count):
        goes_right = _rank(places[i], low, high) > split.rank
        last_left = max(last_left, low if goes_right else places[i])
        first_right = min(first_right, places[i] if goes_right else high)
        work.beyond[region.samples[i].stat] += region.samples[i].weight * goes_right
    split.kind, split.threshold = OBLIQUE, (last_left + first_right) / 2
    # Equal places can still straddle a boundary by chance.
    return split.column >= 0 and first_right - last_left > 1e-12 * (high - low)


cdef inline int tilt(
    const Problem* problem, const Region* region, Search* search, Tilting* work,
    Combinations* combinations, Split* best,
) except -1 nogil:
    """Replace `best` if an OBLIQUE split is better. Its column is then its combination's number."""
    cdef Discriminant* line = &work.discriminant
    cdef int64_t i, first = combinations.terms.size()
    cdef Split split
    if best.gain >= region.cost - tolerance(region) or not fit_discriminant(problem, region, line):
        return 0
    work.places.resize(max(work.places.size(), <size_t>region.count))
    for _ in range(MOST_LINES if region.n_classes > 2 else 1):
        if is_stopped(problem) or not _search_line(problem, region, search, work, &split):
            break
        if split.gain > best.gain + tolerance(region):
            split.column = first // problem.n_terms
            best[0] = split
            combinations.columns.resize(first + problem.n_terms)
            combinations.terms.resize(first + problem.n_terms)
            for i in range(problem.n_terms):
                combinations.columns[first + i] = line.columns[i]
                combinations.terms[first + i] = line.terms[i]
        regroup(region, work.beyond.data(), line)
    return 0


cdef inline int sort_out_oblique(
    const Problem* problem, const Region* region, const Split* split,
    const Combinations* combinations, Branches* branches,
) except -1 nogil:
    cdef int64_t i, first = <int64_t>split.column * problem.n_terms
    for i in range(region.count):
        branches.of_sample[i] = 1 + (split.threshold < project(
            numbers_of(problem, region.samples[i].row), combinations.columns.const_data() + first,
            combinations.terms.const_data() + first, problem.n_terms,
        ))
    branches.count, branches.division.saw_gaps = 2, False
    return tally_branches(problem, region, branches)
