"""A dense table's buckets, worked out once where tree after tree will search all of its columns.

Every large node cuts a column into the same buckets. The index lists each row's bucket, its code,
and each bucket's rows, its members. A large node then seldom reads the table of ranks, can afford
finer buckets, and opens one for the price of its own rows. The index takes six bytes a cell.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastml._kernels.growth.buckets cimport FINEST_BUCKETS, Buckets, begin, cover
from fastml._kernels.growth.problem cimport (
    GROUP, WEIGHT, Carry, Entry, Problem, Region, Sample, code_at, codes_of, counts_rows,
    is_regression, load_rank,
)
from fastml._kernels.growth.runs cimport look_up_ranks
from fastml._kernels.simd cimport RELAXED, atomic_load

cdef enum:
    STARTS = FINEST_BUCKETS + 2  # for each column
    LANE_SUMS = FINEST_BUCKETS + 8  # with a line to spare, so that lanes start in different sets
    STAT_SUMS = GROUP * LANE_SUMS


cdef inline void cover_column(
    const Problem* problem, Buckets* buckets, int lane, int32_t column, int bits
) noexcept nogil:
    cdef bint gaps_last = problem.has_gaps and not problem.is_fractional
    cover(buckets, lane, 1 - problem.is_fractional, problem.gap_ranks[column] - 1 + gaps_last, bits)


cdef inline void index_group(const Problem* problem, int32_t first_column) noexcept nogil:
    """Fill in the index for the GROUP columns from this one on."""
    cdef uint64_t* codes = codes_of(problem, first_column)
    cdef const uint8_t* ranks = problem.ranks + <int64_t>first_column * problem.rank_size
    cdef int32_t* members = problem.index.members + <int64_t>first_column * problem.n_rows
    cdef int32_t* starts = problem.index.starts + <int64_t>first_column * STARTS
    cdef int64_t row, lane, rank, n_rows = problem.n_rows
    cdef int64_t n_lanes = min(problem.n_columns - first_column, GROUP)
    cdef uint64_t word
    cdef Buckets buckets
    begin(&buckets)
    for lane in range(n_lanes):
        cover_column(problem, &buckets, lane, first_column + lane, problem.index.bits)
    for row in range(n_rows):
        word = 0
        for lane in range(n_lanes):
            rank = load_rank(ranks + lane * problem.rank_size, problem.rank_mask)
            word |= <uint64_t>(rank - buckets.low[lane] >> buckets.shift[lane]) << 16 * lane
        codes[row] = word
        ranks += problem.row_size
    if buckets.coarse:
        _list_members(codes, n_rows, starts, members)


cdef inline void _list_members(
    const uint64_t* codes, int64_t n_rows, int32_t* starts, int32_t* members
) noexcept nogil:
    """Sort the rows by each of a group's codes, abreast, so that the waits overlap."""
    cdef int64_t row, lane, bucket
    cdef int32_t places[GROUP]
    cdef uint64_t word
    for row in range(n_rows):
        word = codes[row]
        for lane in range(GROUP):
            starts[lane * STARTS + code_at(word, lane)] += 1
    for lane in range(GROUP):
        for bucket in range(lane * STARTS + 1, (lane + 1) * STARTS):
            starts[bucket] += starts[bucket - 1]
    for row in range(n_rows - 1, -1, -1):
        word = codes[row]
        for lane in range(GROUP):
            bucket = lane * STARTS + code_at(word, lane)
            starts[bucket] -= 1
            places[lane] = starts[bucket]
        for lane in range(GROUP):
            members[lane * n_rows + places[lane]] = row


cdef inline void _add_rows(
    const Sample* samples, int64_t count, const uint64_t* codes, const double* distances,
    double* sums, bint counts, bint is_regressor,
) noexcept nogil:
    """Sum weights, or count rows, as [stat][lane][bucket]: a group's sums then fit the cache.

    A regressor's sums are pairs of a weight and a distance.
    """
    cdef int64_t i, lane, width = 1 + is_regressor, stat_step = 0 if counts else width * STAT_SUMS
    cdef uint64_t word, next_word = codes[samples[0].row]
    cdef double* next_stat = sums + samples[0].stat * stat_step
    cdef double* stat
    cdef double* slot
    cdef double weight, distance
    for i in range(count):
        # Each row is read one turn early, so that its loads do not wait behind these stores.
        word, stat = next_word, next_stat
        next_word, next_stat = codes[samples[i + 1].row], sums + samples[i + 1].stat * stat_step
        weight, distance = 1 if counts else samples[i].weight, distances[i] if is_regressor else 0
        for lane in range(GROUP):
            slot = stat + (lane * LANE_SUMS + code_at(word, lane)) * width
            slot[0] += weight
            if is_regressor:
                slot[1] += distance


cdef inline void _add_changes(
    const Carry* carry, int64_t group, int64_t size, const uint64_t* codes, double* sums
) noexcept nogil:
    """Bring the `size` sums that are carried for a group up to date, and copy them."""
    cdef double* carried = carry.sums + group * size
    cdef double factor = carry.factor
    cdef int64_t i
    for i in range(size):
        sums[i] = carried[i] * factor
    _add_rows(carry.changes, carry.n_changes, codes, NULL, sums, False, False)
    memcpy(carried, sums, size * sizeof(double))


cdef inline void _drain(
    double* sums, int64_t step, Buckets* buckets, int64_t stat, int first_lane
) noexcept nogil:
    """Move one stat of a group to the buckets, and leave zeros behind."""
    cdef double* target = buckets.sums + stat * buckets.width + first_lane
    cdef int64_t lane, n_lanes = min(buckets.n_lanes - first_lane, GROUP)
    for _ in range(buckets.n_buckets):
        for lane in range(GROUP):
            if lane < n_lanes:
                target[lane] += sums[lane * LANE_SUMS * step]
            sums[lane * LANE_SUMS * step] = 0
        sums += step
        target += buckets.stride


cdef inline void fill_from_index(
    const Problem* problem, const Region* region, Buckets* buckets, double* sums
) noexcept nogil:
    """Fill the buckets of consecutive columns, by way of `sums`, which are zeros between calls."""
    cdef const Sample* samples = region.samples
    cdef const double* distances = region.distances
    cdef const uint64_t* codes
    cdef const Carry* carry = &problem.index.carry
    cdef int64_t stat, column
    cdef int lane = 0
    while lane < buckets.n_lanes:
        column = buckets.candidates[lane].column
        codes = codes_of(problem, column)
        if is_regression(problem):
            _add_rows(samples, region.count, codes, distances, sums, False, True)
            for stat in range(2):
                _drain(sums + 2 * stat * STAT_SUMS, 2, buckets, WEIGHT, lane)
                _drain(sums + 2 * stat * STAT_SUMS + 1, 2, buckets, stat, lane)
        else:
            if carry.changes and region.depth == 0:
                _add_changes(carry, column // GROUP, region.n_classes * STAT_SUMS, codes, sums)
            else:
                _add_rows(samples, region.count, codes, NULL, sums, False, False)
            for stat in range(region.n_classes):
                _drain(sums + stat * STAT_SUMS, 1, buckets, stat, lane)
        if counts_rows(problem):
            _add_rows(samples, region.count, codes, NULL, sums, True, False)
            _drain(sums, 1, buckets, region.n_stats - 1, lane)
        lane += GROUP


cdef inline int64_t collect_members(
    const Problem* problem, const Region* region, const Buckets* buckets, int lane, Entry* survivors
) noexcept nogil:
    """List the region's rows in a lane's live buckets, and return their number."""
    cdef const Sample* samples = region.samples
    cdef int64_t column = buckets.candidates[lane].column, bucket, i, place, count = 0
    cdef const int32_t* members = problem.index.members + column * problem.n_rows
    cdef const int32_t* starts = problem.index.starts + column * STARTS
    for bucket in range(buckets.n_buckets):
        if buckets.alive[bucket] >> lane & 1:
            for i in range(starts[bucket], starts[bucket + 1]):
                if region.count == problem.n_rows:  # each row is in its own place
                    survivors[count] = Entry(members[i], members[i])
                    count += 1
                    continue
                # The place of a row outside the region may be stale, or changing.
                place = atomic_load(problem.index.places + members[i], RELAXED) - region.start
                if 0 <= place < region.count and samples[place].row == members[i]:
                    survivors[count] = Entry(members[i], place)
                    count += 1
    look_up_ranks(problem, region, column, survivors, count)
    return count
