"""Search the columns of a sparse table, in time that follows a node's stored values.

A column's negative values make one run and its positive values another. The zeros, which are never
listed, join the sums beside those runs. Only absolute error, which has no sums, must list them.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport fill_n, nth_element
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.growth.buckets cimport Candidate, add_sample
from fastml._kernels.growth.draws cimport Draw, inverse_step, next_column, start_draw, turn_of
from fastml._kernels.growth.medians cimport Medians, search_medians
from fastml._kernels.growth.problem cimport (
    ABSOLUTE_ERROR, Entry, Problem, Region, Sample, Split, is_stopped,
)
from fastml._kernels.growth.runs cimport Runs, add_run, search_runs
from fastml._kernels.growth.stored cimport (
    Listing, Picker, entries_of, list_rows, mark_rows, pick, prefers_picking,
)
from fastml._kernels.growth.sweeps cimport Sweep
from fastml._kernels.simd cimport LANES

cdef enum:
    MOST_CANCELLED = 64  # a difference this many times smaller than its terms still breaks ties

cdef cppclass SparseColumns:
    Listing listing
    Picker picker
    Medians* medians
    vector[int64_t] turns  # each listed column, below its turn in the draw
    vector[double] sums  # the stats of the node, then of a column's negatives, positives and zeros
    vector[int32_t] rows  # for each sample stat: the node's rows, then a column's nonzero ones


cdef inline int32_t _rank_of(
    const Problem* problem, Candidate candidate, Entry entry
) noexcept nogil:
    if candidate.gaps_as and entry.rank == problem.gap_ranks[candidate.column]:
        return candidate.gaps_as
    return entry.rank


cdef inline void _sum_zeros(
    const Problem* problem, const Region* region, SparseColumns* sparse, Candidate candidate,
    const Entry* entries, int32_t count, bint has_zeros,
) noexcept nogil:
    """The zeros are what the other rows leave of the node, unless that difference would cancel."""
    cdef int64_t i, stored = 0, n_stats = region.n_stats
    cdef const double* node = sparse.sums.data()
    cdef double* zeros = sparse.sums.data() + 3 * n_stats
    cdef bint cancels = False, has_rows
    for i in range(n_stats):
        has_rows = sparse.rows[n_stats + i] < sparse.rows[i] if sparse.rows[i] else has_zeros
        zeros[i] = (node[i] - node[n_stats + i] - node[2 * n_stats + i]) * has_rows
        cancels |= has_rows & (zeros[i] * MOST_CANCELLED < node[i])
    if not cancels:
        return
    for i in range(n_stats):
        zeros[i] = 0
    for i in range(region.count):
        if stored < count and entries[stored].sample == i:
            stored += 1
            if _rank_of(problem, candidate, entries[stored - 1]) != problem.zero_rank:
                continue
        add_sample(problem, region, region.samples, i, zeros, 1)


cdef inline int _add_runs(
    const Problem* problem, const Region* region, SparseColumns* sparse, Candidate candidate,
    const Entry* entries, int32_t count, Runs* runs,
) except -1 nogil:
    cdef const Sample* samples = region.samples
    cdef int64_t i, n_stats = region.n_stats
    cdef double* negative = sparse.sums.data() + n_stats
    cdef double* positive = negative + n_stats
    cdef Entry* room = runs.entries + runs.used
    cdef int32_t n_negative = 0, n_positive = 0
    cdef double* sides
    cdef const double* zeros = positive + n_stats
    cdef int32_t* nonzero_rows = sparse.rows.data() + n_stats
    cdef Entry entry
    for i in range(n_stats):
        negative[i] = positive[i] = nonzero_rows[i] = 0
    for i in range(count):
        entry = Entry(_rank_of(problem, candidate, entries[i]), entries[i].sample)
        nonzero_rows[samples[entry.sample].stat] += entry.rank != problem.zero_rank
        if entry.rank < problem.zero_rank:
            room[n_negative] = entry
            n_negative += 1
            add_sample(problem, region, samples, entry.sample, negative, 1)
        elif entry.rank > problem.zero_rank:
            n_positive += 1
            room[count - n_positive] = entry
            add_sample(problem, region, samples, entry.sample, positive, 1)
    runs.used += count
    _sum_zeros(
        problem, region, sparse, candidate, entries, count, n_negative + n_positive < region.count
    )
    if n_negative:
        sides = add_run(region, runs, candidate, room, n_negative)
        for i in range(n_stats):
            sides[i], sides[n_stats + i] = 0, zeros[i] + positive[i]
    if n_positive:
        sides = add_run(region, runs, candidate, room + count - n_positive, n_positive)
        for i in range(n_stats):
            sides[i], sides[n_stats + i] = negative[i] + zeros[i], 0
    return 0


cdef inline int _search_column(
    const Problem* problem, const Region* region, SparseColumns* sparse, int32_t column,
    const Entry* entries, int32_t count, Runs* runs, Sweep* sweep, Split* best,
) except -1 nogil:
    """Queue the runs of a column; false if it is constant in the node."""
    cdef int32_t i, gaps_left
    cdef int32_t low = problem.zero_rank if count < region.count else entries[0].rank, high = low
    for i in range(count):
        low, high = min(low, entries[i].rank), max(high, entries[i].rank)
    if low == high:
        return False
    if problem.criterion == ABSOLUTE_ERROR:
        fill_n(sparse.medians.ranks.data(), region.count, problem.zero_rank)
        for i in range(count):
            sparse.medians.ranks[entries[i].sample] = entries[i].rank
        search_medians(problem, region, column, sparse.medians, best)
        return True
    for gaps_left in range(1 + (high == problem.gap_ranks[column])):
        if runs.used + count > runs.capacity or runs.short_runs.size() >= 8 * LANES:
            search_runs(problem, region, runs, sweep, best)
        _add_runs(problem, region, sparse, Candidate(column, low * gaps_left), entries, count, runs)
    return True


cdef inline int _search_picked(
    const Problem* problem, const Region* region, SparseColumns* sparse, Runs* runs, Sweep* sweep,
    Split* best,
) except -1 nogil:
    cdef Picker* picker = &sparse.picker
    cdef Draw draw = start_draw(problem.deck, region.seed, problem.max_features)
    cdef int32_t column, count
    mark_rows(problem, region, picker, True)
    while not is_stopped(problem) and next_column(problem.deck, &draw, &column):
        count = pick(picker, column)
        draw.wanted -= _search_column(
            problem, region, sparse, column, picker.picked.data(), count, runs, sweep, best
        )
    return mark_rows(problem, region, picker, False)


cdef inline int _search_listed(
    const Problem* problem, const Region* region, SparseColumns* sparse, Runs* runs, Sweep* sweep,
    Split* best,
) except -1 nogil:
    cdef Listing* listing = &sparse.listing
    list_rows(problem, region.samples, region.count, listing)
    cdef int32_t i, column, size = listing.n_columns, end = 0, wanted = problem.max_features
    cdef Draw draw = start_draw(problem.deck, region.seed, wanted)
    cdef int64_t inverse = inverse_step(&draw) if wanted < size else 0
    sparse.turns.resize(size)
    cdef int64_t* turns = sparse.turns.data()
    for i in range(size):
        turns[i] = listing.columns[i]
        if wanted < size:
            turns[i] |= <int64_t>turn_of(problem.deck, &draw, inverse, listing.columns[i]) << 32
    while wanted and end < size and not is_stopped(problem):
        nth_element(turns + end, turns + min(end + wanted, size), turns + size)
        for i in range(end, min(end + wanted, size)):
            column = <int32_t>turns[i]
            wanted -= _search_column(
                problem, region, sparse, column, entries_of(listing, column),
                listing.counts[column], runs, sweep, best,
            )
            end += 1
    return 0


cdef inline int search_sparse(
    const Problem* problem, const Region* region, SparseColumns* sparse, Runs* runs, Sweep* sweep,
    Split* best,
) except -1 nogil:
    cdef const Sample* samples = region.samples
    cdef int64_t i
    refill(&sparse.sums, 4 * region.n_stats, 0)
    refill(&sparse.rows, 2 * region.n_stats, 0)
    for i in range(region.count):
        add_sample(problem, region, samples, i, sparse.sums.data(), 1)
        sparse.rows[samples[i].stat] += 1
    if prefers_picking(problem, region):
        return _search_picked(problem, region, sparse, runs, sweep, best)
    return _search_listed(problem, region, sparse, runs, sweep, best)
