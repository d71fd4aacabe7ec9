"""Look inside the coarse buckets that could still hide the best split.

A run is a stretch of one column: the rows with ranks in some range, and the sums of all the rows
to its left and right. Runs are searched a lane each, with those two sums as their first and last
buckets. A short run is bucketed by place, which settles it. A long one is bucketed by shift, and
its surviving buckets become runs of a range at least FEWEST_BUCKETS / 2 times narrower.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.growth.buckets cimport (
    FINEST_BUCKETS, MOST_PLACED, Buckets, Candidate, add_sample, begin, bucket_bits, clear, cover,
    lane_sums, place,
)
from fastml._kernels.growth.choice cimport offer_edges
from fastml._kernels.growth.problem cimport (
    Entry, Problem, Region, Sample, Split, is_stopped, load_rank,
)
from fastml._kernels.growth.sweeps cimport Sweep, mark_alive
from fastml._kernels.simd cimport LANES, isplat, istore, lowest_bit, prefetch

cdef enum:
    JOINED_ROWS = 16  # neighbouring buckets share a run up to here; more runs fill more lanes

cdef struct Run:
    Candidate candidate
    Entry* entries
    int32_t count
    int64_t sides  # where `Runs.sides` holds its left sums, and then its right sums

cdef cppclass Runs:
    vector[Run] short_runs, long_runs
    vector[double] sides
    int64_t sides_used
    Entry* entries  # room for `capacity`, of which `used` belong to waiting runs
    int64_t capacity, used
    Entry* survivors  # room for a region's rows
    int32_t ranks[(MOST_PLACED + 4) * LANES]
    Buckets buckets


cdef inline void look_up_ranks(
    const Problem* problem, const Region* region, int64_t column, Entry* entries, int64_t count
) noexcept nogil:
    """Give entries their ranks in place of their rows: in one loop, so that the misses overlap."""
    cdef const uint8_t* ranks = problem.ranks + column * problem.rank_size
    cdef int64_t i
    for i in range(count):
        prefetch(region.samples + entries[i].sample)
        entries[i].rank = load_rank(ranks + entries[i].rank * problem.row_size, problem.rank_mask)


cdef inline double* add_run(
    const Region* region, Runs* runs, Candidate candidate, Entry* entries, int32_t count
) except NULL nogil:
    """Queue a run, and return the room for its sides. The next call may move that room."""
    cdef Run run = Run(candidate, entries, count, runs.sides_used)
    runs.sides_used += 2 * region.n_stats
    if runs.sides_used > <int64_t>runs.sides.size():
        runs.sides.resize(2 * runs.sides_used)
    if count <= MOST_PLACED:
        runs.short_runs.push_back(run)
    else:
        runs.long_runs.push_back(run)
    return runs.sides.data() + run.sides


cdef inline int open_lane(
    const Region* region, Buckets* buckets, int lane, Runs* runs, int64_t n_survivors,
    Entry* entries,
) except -1 nogil:
    """Sort `runs.survivors`, the rows of a lane's live buckets, into new runs at `entries`."""
    cdef int32_t cursors[FINEST_BUCKETS + 2]
    cdef int firsts[FINEST_BUCKETS + 2]
    cdef int lasts[FINEST_BUCKETS + 2]
    cdef const Entry* survivors = runs.survivors
    cdef int32_t low = buckets.low[lane], shift = buckets.shift[lane], count, filled = 0
    cdef int bucket = 0, end = buckets.n_buckets, run, n_runs = 0
    cdef int64_t i, stat, n_stats = region.n_stats, stride = buckets.stride
    cdef int64_t first_sides = runs.sides_used
    cdef const double* sums
    cdef double total
    for i in range(end):
        cursors[i] = 0
    for i in range(n_survivors):
        cursors[(survivors[i].rank - low) >> shift] += 1
    while filled < n_survivors:
        while not cursors[bucket]:
            bucket += 1
        firsts[n_runs], count = bucket, 0
        while count == 0 or (
            bucket < end and buckets.alive[bucket] >> lane & 1
            and count + cursors[bucket] <= JOINED_ROWS
        ):
            count, cursors[bucket] = count + cursors[bucket], filled + count
            bucket += 1
        lasts[n_runs] = bucket - 1
        add_run(region, runs, buckets.candidates[lane], entries + filled, count)
        filled += count
        n_runs += 1
    for i in range(n_survivors):
        bucket = (survivors[i].rank - low) >> shift
        entries[cursors[bucket]] = survivors[i]
        cursors[bucket] += 1
    cdef double* sides = runs.sides.data() + first_sides
    for stat in range(n_stats):
        sums = lane_sums(buckets, lane, 0) + stat * buckets.width
        bucket, total = 0, 0
        for run in range(n_runs):
            while bucket < firsts[run]:
                total += sums[bucket * stride]
                bucket += 1
            sides[2 * run * n_stats + stat] = total
        bucket, total = end - 1, 0
        for run in range(n_runs - 1, -1, -1):
            while bucket > lasts[run]:
                total += sums[bucket * stride]
                bucket -= 1
            sides[(2 * run + 1) * n_stats + stat] = total
    return 0


cdef inline void _bucket_short(Runs* runs, const Run* batch) noexcept nogil:
    cdef Buckets* buckets = &runs.buckets
    cdef int lane, i, longest = 0
    cdef int32_t low
    for lane in range(buckets.n_lanes):
        longest = max(longest, batch[lane].count)
    for i in range(longest):
        istore(runs.ranks + i * LANES, isplat(INT32_MAX))
    for lane in range(buckets.n_lanes):
        low = INT32_MAX
        for i in range(batch[lane].count):
            runs.ranks[i * LANES + lane] = batch[lane].entries[i].rank
            low = min(low, batch[lane].entries[i].rank)
        buckets.low[lane] = low
    place(buckets, runs.ranks, longest, runs.ranks, longest, 1)


cdef inline void _bucket_long(Runs* runs, const Run* batch) noexcept nogil:
    cdef Buckets* buckets = &runs.buckets
    cdef int32_t low, high
    cdef int lane, i
    for lane in range(buckets.n_lanes):
        low, high = INT32_MAX, 0
        for i in range(batch[lane].count):
            low = min(low, batch[lane].entries[i].rank)
            high = max(high, batch[lane].entries[i].rank)
        # Bucket 0, which holds one rank alone, stands for everything to the left.
        cover(buckets, lane, low - 1, high, bucket_bits(batch[lane].count))


cdef inline void _fill(
    const Problem* problem, const Region* region, Runs* runs, const Run* run, int lane
) noexcept nogil:
    cdef Buckets* buckets = &runs.buckets
    cdef const Sample* samples = region.samples
    cdef const double* sides = runs.sides.data() + run.sides
    cdef double* left = lane_sums(buckets, lane, 0)
    cdef double* right = lane_sums(buckets, lane, buckets.n_buckets - 1)
    cdef int64_t i, bucket, width = buckets.width, stride = buckets.stride
    cdef int32_t low = buckets.low[lane], shift = buckets.shift[lane]
    cdef bint is_placed = buckets.n_placed
    buckets.candidates[lane] = run.candidate
    for i in range(region.n_stats):
        left[i * width], right[i * width] = sides[i], sides[region.n_stats + i]
    for i in range(run.count):
        if is_placed:
            bucket = buckets.places[i * LANES + lane]
        else:
            bucket = (run.entries[i].rank - low) >> shift
        add_sample(problem, region, samples, run.entries[i].sample, left + bucket * stride, width)


cdef inline int _reopen(const Region* region, Runs* runs, const Run* run, int lane) except -1 nogil:
    cdef Buckets* buckets = &runs.buckets
    cdef int32_t low = buckets.low[lane], shift = buckets.shift[lane]
    cdef int64_t i, count = 0
    for i in range(run.count):
        runs.survivors[count] = run.entries[i]
        count += buckets.alive[(run.entries[i].rank - low) >> shift] >> lane & 1
    return open_lane(region, buckets, lane, runs, count, run.entries)


cdef inline int search_runs(
    const Problem* problem, const Region* region, Runs* runs, Sweep* sweep, Split* best
) except -1 nogil:
    """Search the waiting runs, and those they give rise to."""
    cdef Buckets* buckets = &runs.buckets
    cdef Run batch[LANES]
    cdef vector[Run]* waiting
    cdef uint32_t lanes
    cdef int lane
    while not (runs.long_runs.empty() and runs.short_runs.empty()):
        waiting = &runs.short_runs if runs.long_runs.empty() else &runs.long_runs
        begin(buckets)
        buckets.n_lanes = min(<size_t>LANES, waiting.size())
        for lane in range(buckets.n_lanes):
            batch[lane] = waiting.back()
            waiting.pop_back()
        if is_stopped(problem):
            continue
        if waiting == &runs.short_runs:
            _bucket_short(runs, batch)
        else:
            _bucket_long(runs, batch)
        buckets.n_buckets += 1
        clear(buckets, region)
        for lane in range(buckets.n_lanes):
            _fill(problem, region, runs, batch + lane, lane)
        offer_edges(problem, region, buckets, sweep, best)
        if buckets.coarse:
            lanes = mark_alive(problem, region, buckets, sweep, best)
            buckets.alive[buckets.n_buckets - 1] = 0  # it stands for the rows to the right
            while lanes:
                _reopen(region, runs, batch + lowest_bit(lanes), lowest_bit(lanes))
                lanes &= lanes - 1
    runs.used = runs.sides_used = 0
    return 0
