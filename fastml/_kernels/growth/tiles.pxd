"""Bucket a node's rows in up to LANES columns of a dense table at once.

A tile holds the ranks of some rows as [row][lane]. The table lies row by row, so a deep node costs
a cache line or two for each row however many columns it looks at, and a small subtree stays in
cache. A small node has its buckets fitted to its own ranges; a larger one streams through the
tile with buckets that cover the whole columns.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastml._kernels.growth.buckets cimport (
    MOST_PLACED, Buckets, Candidate, begin, bucket_bits, clear, cover, place,
)
from fastml._kernels.growth.problem cimport (
    SQUARED_ERROR, WEIGHT, Problem, Region, Sample, counts_rows, is_stopped, load_rank, samples_of,
)
from fastml._kernels.growth.regions cimport AHEAD
from fastml._kernels.growth.runs cimport Entry
from fastml._kernels.nodes cimport REORDERED, SUBSET
from fastml._kernels.simd cimport (
    LANES, bit_length, iload, imax, imin, iota, ioverlap, isplat, istore, iwiden_bytes,
    iwiden_words, prefetch, vi,
)

cdef enum:
    FITTED_ROWS = 2048  # these and their rows of the table share the L2 cache
    KEPT_ROWS = 1 << 17  # the most in a tile: a few megabytes, against gathering them again
    STREAMED_ROWS = 256  # of a larger node, at a time
    CHUNK_ROWS = 64  # rows whose buckets are worked out ahead of adding them

cdef cppclass Tile:
    int32_t* ranks  # room for the rows of a node, up to KEPT_ROWS, and four more
    int32_t* shortlist  # room for the rows of any node
    int n_lanes  # of the last gather
    int32_t slots[CHUNK_ROWS * LANES]  # where in a bucket's stat each rank's sum lies
    int32_t low[LANES]  # over the whole node
    int32_t high[LANES]
    bint is_consecutive  # the lanes are neighbouring columns


cdef inline void _gather_consecutive(
    const Problem* problem, const Sample* samples, int64_t count, int32_t column, int32_t* ranks
) noexcept nogil:
    cdef const uint8_t* first = problem.ranks + <int64_t>column * problem.rank_size
    cdef int64_t i, row_size = problem.row_size
    cdef int rank_size = problem.rank_size
    cdef const uint8_t* address
    for i in range(count):
        prefetch(first + samples[i + AHEAD].row * row_size)
        address = first + samples[i].row * row_size
        if rank_size == 1:
            istore(ranks + i * LANES, iwiden_bytes(address))
        elif rank_size == 2:
            istore(ranks + i * LANES, iwiden_words(<const uint16_t*>address))
        else:
            istore(ranks + i * LANES, iload(<const int32_t*>address))


cdef inline void _gather_scattered(
    const Problem* problem, const Sample* samples, int64_t count, const Buckets* buckets,
    int32_t* ranks,
) noexcept nogil:
    """Leaves other columns' bytes above each rank: `_gather` masks them off a vector at a time."""
    cdef int64_t offsets[LANES]
    cdef int64_t i, row_size = problem.row_size, nearest = row_size, farthest = 0
    cdef int lane, n_lanes = buckets.n_lanes
    cdef const uint8_t* table = problem.ranks
    cdef const uint8_t* row
    for lane in range(n_lanes):
        offsets[lane] = <int64_t>buckets.candidates[lane].column * problem.rank_size
        nearest, farthest = min(nearest, offsets[lane]), max(farthest, offsets[lane])
    for i in range(count):
        if count >= STREAMED_ROWS:  # a smaller node's rows are still in cache from its parent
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
    """A rank of the table as the candidate sees it."""
    if problem.kinds[candidate.column] == REORDERED:
        rank = problem.level_ranks[problem.level_starts[candidate.column] + rank - 1]
    if candidate.gaps_as:
        rank = candidate.gaps_as if rank == problem.gap_ranks[candidate.column] else rank
    return rank


cdef inline int32_t* _ranks_from(const Region* region, Tile* tile, int64_t start) noexcept nogil:
    return tile.ranks + (start * LANES if region.count <= KEPT_ROWS else 0)


cdef inline void _gather(
    const Problem* problem, const Region* region, int64_t start, int64_t count,
    const Buckets* buckets, Tile* tile,
) noexcept nogil:
    """Put some of the region's rows in the tile, and widen its ranges to take them in."""
    cdef const Sample* samples = samples_of(problem, region) + start
    cdef int32_t* rows = _ranks_from(region, tile, start)
    cdef vi low = iload(tile.low), high = iload(tile.high), mask = isplat(problem.rank_mask), ranks
    cdef Candidate candidate
    cdef int32_t* rank
    cdef int64_t i
    cdef int lane
    if tile.is_consecutive:
        _gather_consecutive(problem, samples, count, buckets.candidates[0].column, rows)
    else:
        _gather_scattered(problem, samples, count, buckets, rows)
    if problem.has_gaps or problem.has_reordered:
        for lane in range(buckets.n_lanes):
            candidate = buckets.candidates[lane]
            if _is_altered(problem, candidate):
                for i in range(count):
                    rank = rows + i * LANES + lane
                    rank[0] = _alter(problem, candidate, rank[0] & problem.rank_mask)
    for i in range(count):
        ranks = iload(rows + i * LANES) & mask
        istore(rows + i * LANES, ranks)
        low, high = imin(low, ranks), imax(high, ranks)
    istore(tile.low, low)
    istore(tile.high, high)
    tile.n_lanes = buckets.n_lanes


cdef inline void _add(
    double* sums, const int32_t* slots, int n_lanes, double amount
) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        if lane == n_lanes:
            break
        sums[<uint32_t>slots[lane]] += amount


cdef inline void _fill(
    const Problem* problem, const Region* region, int64_t start, int64_t count, Buckets* buckets,
    Tile* tile,
) noexcept nogil:
    """Add the tile's rows, which are the region's from `start` on, to the buckets."""
    cdef const Sample* samples = samples_of(problem, region) + start
    cdef const double* distances = problem.distances + region.start + start
    cdef const int32_t* ranks = (
        &buckets.places[0] if buckets.n_placed else _ranks_from(region, tile, start)
    )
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
        if problem.criterion == SQUARED_ERROR:
            for i in range(size):
                _add(sums + samples[i].stat * width, slots + i * LANES, n_lanes, distances[i])
                _add(sums + WEIGHT * width, slots + i * LANES, n_lanes, samples[i].weight)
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
    for lane in range(buckets.n_lanes):
        column = buckets.candidates[lane].column
        cover(
            buckets, lane,
            tile.low[lane] if is_whole else 1,
            tile.high[lane] if is_whole else problem.gap_ranks[column] - (not problem.has_gaps),
            7 if problem.kinds[column] == SUBSET else bits,  # every level needs its own bucket
        )


cdef inline bint bucket_tile(
    const Problem* problem, const Region* region, Buckets* buckets, Tile* tile
) noexcept nogil:
    """Fill the buckets for their candidates; false if there is nothing to sweep."""
    cdef int64_t start = 0, size, count = region.count
    cdef int32_t widest = 0
    cdef int lane
    istore(tile.low, isplat(INT32_MAX))
    istore(tile.high, isplat(0))
    begin(buckets)
    if count > FITTED_ROWS:
        _cover_lanes(problem, region, buckets, tile, False)
        clear(buckets, region)
        while start < count:
            size = min(count - start, STREAMED_ROWS)
            _gather(problem, region, start, size, buckets, tile)
            _fill(problem, region, start, size, buckets, tile)
            start += size
        return True
    _gather(problem, region, 0, count, buckets, tile)
    for lane in range(buckets.n_lanes):
        widest = max(widest, tile.high[lane] - tile.low[lane])
    if widest == 0:
        return False
    if count <= MOST_PLACED and widest >= min(count, 16):
        place(buckets, tile.ranks, count, 0)
        istore(buckets.low, iload(tile.low))
    else:
        _cover_lanes(problem, region, buckets, tile, True)
    clear(buckets, region)
    _fill(problem, region, 0, count, buckets, tile)
    return True


cdef inline int64_t shortlist_rows(
    const Problem* problem, const Region* region, const Buckets* buckets, Tile* tile, uint32_t lanes
) noexcept nogil:
    """List the rows that are in or near a live bucket of any of `lanes`, and count them.

    Each lane's buckets are taken in 32 groups, so that one shift looks a row up in all the lanes.
    """
    cdef int coarser = max(0, bit_length(buckets.n_buckets - 1) - 5), bucket
    cdef vi live = isplat(0), one = isplat(1), low = iload(buckets.low)
    cdef vi shift = iload(buckets.shift) + isplat(coarser), group
    cdef int64_t i, size, start = 0, count = 0
    cdef int32_t* shortlist = tile.shortlist
    cdef const int32_t* ranks
    for bucket in range(buckets.n_buckets):
        live |= (isplat(buckets.alive[bucket] & lanes) >> iota() & one) << (bucket >> coarser)
    while start < region.count:
        size = min(region.count - start, STREAMED_ROWS)
        if region.count > KEPT_ROWS:
            _gather(problem, region, start, size, buckets, tile)
        ranks = _ranks_from(region, tile, start)
        for i in range(size):
            group = (iload(ranks + i * LANES) - low) >> shift & isplat(31)
            shortlist[count] = start + i
            count += ioverlap(live >> group, one)
        start += size
    return count


cdef inline int64_t collect_survivors(
    const Problem* problem, const Region* region, const Buckets* buckets, const Tile* tile,
    int64_t n_listed, int lane, Entry* survivors,
) noexcept nogil:
    """List the shortlisted rows that are in a lane's live buckets, and count them."""
    cdef const Sample* samples = samples_of(problem, region)
    cdef Candidate candidate = buckets.candidates[lane]
    cdef const uint8_t* column = problem.ranks + <int64_t>candidate.column * problem.rank_size
    cdef int32_t rank, low = buckets.low[lane], shift = buckets.shift[lane]
    cdef int64_t i, listed, count = 0, row_size = problem.row_size
    cdef uint32_t mask = problem.rank_mask
    cdef bint is_altered = _is_altered(problem, candidate), is_kept = region.count <= KEPT_ROWS
    for listed in range(n_listed):
        i = tile.shortlist[listed]
        if is_kept:
            rank = tile.ranks[i * LANES + lane]
        else:
            rank = load_rank(column + samples[i].row * row_size, mask)
            if is_altered:
                rank = _alter(problem, candidate, rank)
        survivors[count] = Entry(rank, i)
        count += buckets.alive[(rank - low) >> shift] >> lane & 1
    return count


cdef inline const int32_t* kept_lane(
    const Region* region, const Buckets* buckets, const Tile* tile, int32_t column
) noexcept nogil:
    """Right after a region's search: a column's lane, if the tile still holds it, or NULL."""
    cdef const int32_t* found = NULL
    cdef int lane
    for lane in range(tile.n_lanes if region.count <= KEPT_ROWS else 0):
        if buckets.candidates[lane].column == column:
            found = tile.ranks + lane
    return found


cdef inline bint varies(
    const Problem* problem, const Region* region, int32_t column
) noexcept nogil:
    cdef const Sample* samples = samples_of(problem, region)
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
