"""Histograms of several columns side by side, one to a vector lane.

A lane's buckets hold consecutive ranges of ranks, and "edge e" is the split after bucket e. Sums
lie as [bucket][stat][lane], so a sweep over the edges scores all the lanes at once and never
needs a sum across a vector. Buckets are made in one of two ways:

- by shift: bucket (rank - low) >> shift. A lane whose shift is 0 is exact; any other is coarse.
- by place: a row's bucket is the number of pivots of lower rank, found in O(rows * pivots) vector
  comparisons and no branches. A few rows are their own pivots, which sorts them, ties together.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._kernels.growth.problem cimport (
    MOST_SUBSET_LEVELS, TILE_ROWS, WEIGHT, Problem, Region, Sample, counts_rows, is_regression,
)
from fastml._kernels.simd cimport (
    HALF, LANES, aligned, bit_length, iless, iload, imax, isplat, istore, vi,
)

cdef enum:
    MOST_PLACED = 48  # rows; beyond this the comparisons cost more than opening coarse buckets
    MOST_BUCKETS = 256  # two classes then fill the L1 cache
    FINEST_BUCKETS = 1024  # with an index, which fills fewer lanes at a time
    FEWEST_BUCKETS = 16
    ROWS_A_BUCKET = 8  # at least, on average: fewer makes the sweep dearer than the openings

cdef struct Candidate:  # a column, and where its missing values sort
    int32_t column
    int32_t gaps_as  # 0: last. Otherwise they go left, by sharing this rank, the node's lowest

cdef cppclass Buckets:
    int n_lanes
    int width  # lanes in memory: whole vectors of doubles
    int n_buckets
    int64_t stride  # doubles in a bucket
    Candidate candidates[LANES]
    int32_t low[LANES]
    int32_t high[LANES]
    int32_t shift[LANES]
    uint32_t coarse  # a bit for each coarse lane
    # By place only: the ranks and their buckets, as [row][lane].
    int n_placed
    const int32_t* ranks
    int32_t places[(TILE_ROWS + 4) * LANES]
    # For a lane that is a SUBSET column: the rank of the level in each bucket.
    int n_levels[LANES]
    uint8_t levels[LANES][MOST_SUBSET_LEVELS + 1]
    uint32_t alive[FINEST_BUCKETS + 2]  # a bit for each lane whose bucket may hide the best split
    double* sums
    vector[double] storage


cdef inline int reserve(Buckets* buckets, int64_t n_buckets, int64_t n_stats) except -1 nogil:
    buckets.storage.resize((n_buckets + 2) * n_stats * LANES + HALF)
    buckets.sums = <double*>aligned(buckets.storage.data())
    return 0


cdef inline int bucket_bits(int64_t n_rows) noexcept nogil:
    """How finely to bucket so many rows."""
    cdef int64_t wanted = n_rows // ROWS_A_BUCKET
    return bit_length(min(max(wanted, FEWEST_BUCKETS), MOST_BUCKETS)) - 1


cdef inline void cover_by_shift(
    Buckets* buckets, int lane, int32_t low, int32_t high, int shift
) noexcept nogil:
    """Spread a lane's ranks over buckets of 2^shift, except that the first holds `low` alone.

    The lowest value is often the commonest, and a bucket of one rank never needs opening.
    """
    buckets.low[lane] = low - ((1 << shift) - 1)
    buckets.high[lane], buckets.shift[lane] = high, shift
    buckets.coarse |= <uint32_t>(shift > 0) << lane
    buckets.n_buckets = max(buckets.n_buckets, ((high - buckets.low[lane]) >> shift) + 1)


cdef inline void cover(
    Buckets* buckets, int lane, int32_t low, int32_t high, int bits
) noexcept nogil:
    """Spread a lane's ranks over about 2^bits buckets."""
    cover_by_shift(buckets, lane, low, high, max(0, bit_length(high - low) - bits))


cdef inline void begin(Buckets* buckets) noexcept nogil:
    buckets.n_buckets = buckets.n_placed = buckets.coarse = 0


cdef inline void clear(Buckets* buckets, const Region* region) noexcept nogil:
    buckets.width = buckets.n_lanes + HALF - 1 & -HALF
    buckets.stride = <int64_t>region.n_stats * buckets.width
    memset(buckets.sums, 0, buckets.n_buckets * buckets.stride * sizeof(double))


cdef inline void place(
    Buckets* buckets, const int32_t* ranks, int n_rows, const int32_t* pivots, int n_pivots,
    int first,
) noexcept nogil:
    """Bucket rows by place, from bucket `first` on. Reads up to three rows past the last."""
    cdef vi a, b, c, d, place_a, place_b, place_c, place_d, other
    cdef int group, i, j
    buckets.ranks, buckets.n_placed, buckets.n_buckets = ranks, n_rows, n_pivots + first
    buckets.n_buckets += pivots != ranks  # for the rows above them all
    for group in range((n_rows + 3) // 4):
        i = group * 4 * LANES
        a, b = iload(ranks + i), iload(ranks + i + LANES)
        c, d = iload(ranks + i + 2 * LANES), iload(ranks + i + 3 * LANES)
        place_a = place_b = place_c = place_d = isplat(first)
        for j in range(n_pivots):
            other = iload(pivots + j * LANES)
            place_a -= iless(other, a)
            place_b -= iless(other, b)
            place_c -= iless(other, c)
            place_d -= iless(other, d)
        istore(buckets.places + i, place_a)
        istore(buckets.places + i + LANES, place_b)
        istore(buckets.places + i + 2 * LANES, place_c)
        istore(buckets.places + i + 3 * LANES, place_d)


cdef inline int32_t rank_at_edge(const Buckets* buckets, int lane, int edge) noexcept nogil:
    """A rank that parts the lane's rows as the edge does."""
    cdef int32_t ranks[LANES]
    cdef vi highest = iload(buckets.low) - isplat(1), is_left
    cdef int64_t last
    cdef int i
    if not buckets.n_placed:
        last = buckets.low[lane] + (<int64_t>(edge + 1) << buckets.shift[lane]) - 1
        return min(last, buckets.high[lane])
    for i in range(buckets.n_placed):
        is_left = iless(iload(buckets.places + i * LANES), isplat(edge + 1))
        highest = imax(highest, iload(buckets.ranks + i * LANES) & is_left)
    istore(ranks, highest)
    return ranks[lane]


cdef inline void add_sample(
    const Problem* problem, const Region* region, const Sample* samples, int64_t i,
    double* sums, int64_t step,
) noexcept nogil:
    """Add the region's sample i to stats that lie `step` apart."""
    if is_regression(problem):
        sums[samples[i].stat * step] += region.distances[i]
        sums[WEIGHT * step] += samples[i].weight
    else:
        sums[samples[i].stat * step] += samples[i].weight
    if counts_rows(problem):
        sums[(region.n_stats - 1) * step] += 1


cdef inline double* lane_sums(Buckets* buckets, int lane, int bucket) noexcept nogil:
    return buckets.sums + bucket * buckets.stride + lane
