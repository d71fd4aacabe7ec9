"""Bucket a node's rows in up to LANES columns of a dense table at once.

A tile holds the ranks of some rows as [row][lane]. The table lies row by row, so a deep node costs
a cache line or two for each row however many columns it looks at, and a small subtree stays in
cache. A node that fits one tile has its buckets fitted to its own ranges; a larger one streams
through the tile with buckets that cover the whole columns.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.growth.buckets cimport (
    MOST_PLACED, Buckets, Candidate, begin, bucket_bits, clear, cover, place,
)
from fastml._kernels.growth.index cimport collect_members, cover_column, fill_from_index
from fastml._kernels.growth.minority cimport MOST_PIVOTS, list_pivots
from fastml._kernels.growth.problem cimport (
    AHEAD, TILE_ROWS, WEIGHT, Entry, Problem, Region, Sample, counts_rows, has_plain_columns,
    is_indexed, is_regression, is_sketched, load_rank, read_ranks,
)
from fastml._kernels.growth.sketch cimport collect_from_sketch, fill_from_sketch
from fastml._kernels.nodes cimport REORDERED, SUBSET
from fastml._kernels.simd cimport (
    LANES, iless, iload, imax, imin, iota, isplat, istore, iwiden_bytes, iwiden_words, prefetch, vi,
)

cdef enum:
    CHUNK_ROWS = 64  # rows whose buckets are worked out ahead of adding them

cdef cppclass Tile:
    int32_t ranks[(TILE_ROWS + 4) * LANES]
    int32_t slots[CHUNK_ROWS * LANES]  # where in a bucket's stat each rank's sum lies
    int32_t pivots[MOST_PIVOTS * LANES]
    int32_t low[LANES]  # over the whole node
    int32_t high[LANES]
    vector[double] group_sums  # for `fill_from_index`
    bint is_consecutive  # the lanes are neighbouring columns


cdef inline void _gather_consecutive(
    const Problem* problem, const Sample* samples, int64_t count, const Buckets* buckets,
    int32_t* ranks,
) noexcept nogil:
    cdef int64_t i, row_size = problem.row_size, column = buckets.candidates[0].column
    cdef const uint8_t* first = problem.ranks + column * problem.rank_size
    cdef int lane, n_lanes = buckets.n_lanes, rank_size = problem.rank_size
    cdef const uint8_t* address
    for i in range(count):
        prefetch(first + samples[i + AHEAD].row * row_size)
        address = first + samples[i].row * row_size
        if rank_size == 1:
            istore(ranks + i * LANES, iwiden_bytes(address))
        elif rank_size == 2:
            istore(ranks + i * LANES, iwiden_words(<const uint16_t*>address))
        elif rank_size == 3:
            for lane in range(LANES):
                if lane == n_lanes:
                    break
                ranks[i * LANES + lane] = load_rank(address + 3 * lane, 0xFFFFFFFFU)
        else:
            istore(ranks + i * LANES, iload(<const int32_t*>address))


cdef inline void _gather_scattered(
    const Problem* problem, const Sample* samples, int64_t count, const Buckets* buckets,
    int32_t* ranks,
) noexcept nogil:
    cdef int64_t offsets[LANES]
    cdef int64_t i, row_size = problem.row_size, nearest = row_size, farthest = 0
    cdef int lane, n_lanes = buckets.n_lanes
    cdef const uint8_t* table = problem.ranks
    cdef const uint8_t* row
    for lane in range(n_lanes):
        offsets[lane] = <int64_t>buckets.candidates[lane].column * problem.rank_size
        nearest, farthest = min(nearest, offsets[lane]), max(farthest, offsets[lane])
    for i in range(count):
        row = table + samples[i + AHEAD].row * row_size
        prefetch(row + nearest)
        prefetch(row + (nearest + farthest >> 1))
        prefetch(row + farthest)
        row = table + samples[i].row * row_size
        for lane in range(LANES):  # a constant trip count unrolls
            if lane == n_lanes:
                break
            ranks[i * LANES + lane] = load_rank(row + offsets[lane], 0xFFFFFFFFU)


cdef inline bint _is_altered(const Problem* problem, Candidate candidate) noexcept nogil:
    return candidate.gaps_as or problem.kinds[candidate.column] == REORDERED


cdef inline int32_t _alter(
    const Problem* problem, Candidate candidate, int32_t rank
) noexcept nogil:
    """A rank of the table as the candidate sees it. Gaps that are set aside have rank 0."""
    if problem.is_fractional and rank == problem.gap_ranks[candidate.column]:
        return 0
    if problem.kinds[candidate.column] == REORDERED:
        rank = problem.level_ranks[problem.level_starts[candidate.column] + rank - 1]
    if candidate.gaps_as:
        rank = candidate.gaps_as if rank == problem.gap_ranks[candidate.column] else rank
    return rank


cdef inline void _set_gaps_aside(
    const Problem* problem, int64_t count, const Buckets* buckets, Tile* tile
) noexcept nogil:
    """Do for all the lanes at once what `_alter` would."""
    cdef int32_t gap_ranks[LANES]
    cdef vi ranks
    cdef int64_t i
    for i in range(LANES):
        gap_ranks[i] = problem.gap_ranks[buckets.candidates[min(i, buckets.n_lanes - 1)].column]
    for i in range(count):
        ranks = iload(tile.ranks + i * LANES) & isplat(problem.rank_mask)
        istore(tile.ranks + i * LANES, ranks & iless(ranks, iload(gap_ranks)))


cdef inline void _gather(
    const Problem* problem, const Sample* samples, int64_t count, const Buckets* buckets, Tile* tile
) noexcept nogil:
    """Fill the tile, and widen its ranges to take in these rows.

    Ranks are gathered with other columns' bytes above them, and masked a vector at a time.
    """
    cdef vi low = iload(tile.low), high = iload(tile.high), mask = isplat(problem.rank_mask), ranks
    cdef Candidate candidate
    cdef int32_t* rank
    cdef int64_t i
    cdef int lane
    if tile.is_consecutive:
        _gather_consecutive(problem, samples, count, buckets, tile.ranks)
    else:
        _gather_scattered(problem, samples, count, buckets, tile.ranks)
    if problem.has_gaps or problem.has_reordered:
        for lane in range(buckets.n_lanes):
            candidate = buckets.candidates[lane]
            if _is_altered(problem, candidate):
                for i in range(count):
                    rank = &tile.ranks[i * LANES + lane]
                    rank[0] = _alter(problem, candidate, rank[0] & problem.rank_mask)
    if problem.is_fractional:
        _set_gaps_aside(problem, count, buckets, tile)
    for i in range(count):
        ranks = iload(tile.ranks + i * LANES) & mask
        istore(tile.ranks + i * LANES, ranks)
        low, high = imin(low, ranks), imax(high, ranks)
    istore(tile.low, low)
    istore(tile.high, high)


cdef inline void _add(
    double* sums, const int32_t* slots, int n_lanes, double amount
) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        if lane == n_lanes:
            break
        sums[<uint32_t>slots[lane]] += amount


cdef inline void _add_two(
    double* distances, double* weights, const int32_t* slots, int n_lanes, double distance,
    double weight,
) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        if lane == n_lanes:
            break
        distances[<uint32_t>slots[lane]] += distance
        weights[<uint32_t>slots[lane]] += weight


cdef inline void _fill(
    const Problem* problem, const Region* region, int64_t start, int64_t count, Buckets* buckets,
    Tile* tile,
) noexcept nogil:
    """Add the tile's rows, which are the region's from `start` on, to the buckets."""
    cdef const Sample* samples = region.samples + start
    cdef const double* distances = region.distances + start
    cdef const int32_t* ranks = &buckets.places[0] if buckets.n_placed else &tile.ranks[0]
    cdef double* sums = buckets.sums
    cdef vi low = isplat(0) if buckets.n_placed else iload(buckets.low)
    cdef vi shift = isplat(0) if buckets.n_placed else iload(buckets.shift)
    cdef vi stride = isplat(buckets.stride)
    cdef int64_t i, size, width = buckets.width
    cdef int n_lanes = buckets.n_lanes
    cdef int32_t* slots = tile.slots
    while count > 0:
        size = min(count, CHUNK_ROWS)
        for i in range(size):
            istore(slots + i * LANES, ((iload(ranks + i * LANES) - low) >> shift) * stride + iota())
        if is_regression(problem):
            for i in range(size):
                _add_two(
                    sums + samples[i].stat * width, sums + WEIGHT * width, slots + i * LANES,
                    n_lanes, distances[i], samples[i].weight,
                )
            distances += size
        else:
            for i in range(size):
                _add(sums + samples[i].stat * width, slots + i * LANES, n_lanes, samples[i].weight)
        if counts_rows(problem):
            for i in range(size):
                _add(sums + (region.n_stats - 1) * width, slots + i * LANES, n_lanes, 1)
        samples += size
        ranks += size * LANES
        count -= size


cdef inline void _cover_lanes(
    const Problem* problem, const Region* region, Buckets* buckets, const Tile* tile, bint is_whole
) noexcept nogil:
    cdef int lane, bits = bucket_bits(region.count)
    cdef int32_t column
    if is_indexed(problem, region):
        bits = problem.index.bits
    for lane in range(buckets.n_lanes):
        column = buckets.candidates[lane].column
        if is_whole:  # every level of a SUBSET column needs its own bucket
            cover(
                buckets, lane, tile.low[lane], tile.high[lane],
                7 if problem.kinds[column] == SUBSET else bits,
            )
        else:
            cover_column(problem, buckets, lane, column, bits)


cdef inline bint bucket_tile(
    const Problem* problem, const Region* region, Buckets* buckets, Tile* tile
) noexcept nogil:
    """Fill the buckets for their candidates; false if there is nothing to sweep."""
    cdef const Sample* samples = region.samples
    cdef int64_t start = 0, size, count = region.count
    cdef int32_t widest = 0
    cdef int lane
    istore(tile.low, isplat(INT32_MAX))
    istore(tile.high, isplat(0))
    begin(buckets)
    if is_sketched(problem, region):
        fill_from_sketch(problem, region, buckets)
        return True
    if count > TILE_ROWS:
        _cover_lanes(problem, region, buckets, tile, False)
        clear(buckets, region)
        # Gaps and categories need the node's own range of ranks, which only gathering finds.
        if is_indexed(problem, region) and tile.is_consecutive and has_plain_columns(problem):
            fill_from_index(problem, region, buckets, tile.group_sums.data())
            return True
        while start < count:
            size = min(count - start, 4 * CHUNK_ROWS)
            _gather(problem, samples + start, size, buckets, tile)
            _fill(problem, region, start, size, buckets, tile)
            start += size
        return True
    _gather(problem, samples, count, buckets, tile)
    for lane in range(buckets.n_lanes):
        widest = max(widest, tile.high[lane] - tile.low[lane])
    if widest == 0:
        return False
    istore(buckets.low, iload(tile.low))
    cdef int n_pivots = list_pivots(problem, region, tile.ranks, min(count, widest), tile.pivots)
    if n_pivots:
        place(buckets, tile.ranks, count, tile.pivots, n_pivots, 0)
    elif count <= MOST_PLACED and widest >= min(count, 16):
        place(buckets, tile.ranks, count, tile.ranks, count, 0)
    else:
        _cover_lanes(problem, region, buckets, tile, True)
    clear(buckets, region)
    _fill(problem, region, 0, count, buckets, tile)
    return True


cdef inline int64_t collect_survivors(
    const Problem* problem, const Region* region, const Buckets* buckets, const Tile* tile,
    int lane, Entry* survivors,
) noexcept nogil:
    """List the rows in a lane's live buckets, and return their number."""
    cdef const Sample* samples = region.samples
    cdef Candidate candidate = buckets.candidates[lane]
    cdef const uint8_t* column = problem.ranks + <int64_t>candidate.column * problem.rank_size
    cdef int32_t rank, low = buckets.low[lane], shift = buckets.shift[lane]
    cdef int64_t i, count = 0, row_size = problem.row_size, n_rows = region.count
    cdef uint32_t mask = problem.rank_mask
    cdef bint is_altered = problem.is_fractional or _is_altered(problem, candidate)
    if is_sketched(problem, region):
        return collect_from_sketch(problem, region, buckets, lane, survivors)
    if is_indexed(problem, region) and not is_altered:
        return collect_members(problem, region, buckets, lane, survivors)
    for i in range(n_rows):
        if n_rows <= TILE_ROWS:
            rank = tile.ranks[i * LANES + lane]
        else:
            prefetch(column + samples[i + AHEAD].row * row_size)
            rank = load_rank(column + samples[i].row * row_size, mask)
            if is_altered:
                rank = _alter(problem, candidate, rank)
        survivors[count] = Entry(rank, i)
        count += buckets.alive[(rank - low) >> shift] >> lane & 1
    return count


cdef inline void read_column(
    const Problem* problem, const Region* region, Candidate candidate, int32_t* ranks
) noexcept nogil:
    cdef int64_t i
    read_ranks(problem, region, candidate.column, ranks)
    if problem.is_fractional or _is_altered(problem, candidate):
        for i in range(region.count):
            ranks[i] = _alter(problem, candidate, ranks[i])


cdef inline bint varies(
    const Problem* problem, const Region* region, int32_t column
) noexcept nogil:
    cdef const Sample* samples = region.samples
    cdef const uint8_t* ranks = problem.ranks + <int64_t>column * problem.rank_size
    cdef int64_t i, count = region.count, row_size = problem.row_size
    cdef uint32_t mask = problem.rank_mask
    cdef int32_t first = load_rank(ranks + samples[0].row * row_size, mask)
    # Three probes in one branch settle most columns, and that branch is easy to predict.
    if (
        first ^ load_rank(ranks + samples[1].row * row_size, mask)
        | first ^ load_rank(ranks + samples[count >> 1].row * row_size, mask)
        | first ^ load_rank(ranks + samples[count - 1].row * row_size, mask)
    ):
        return True
    if problem.gap_ranks[column] <= 2 and not problem.has_gaps:  # constant in the whole table
        return False
    for i in range(2, count - 1):
        if load_rank(ranks + samples[i].row * row_size, mask) != first:
            return True
    return False
