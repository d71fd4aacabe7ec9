"""The points that a screen could not rule out for each query, and the limits that they set.

A candidate waits with its 16-bit score until k others surely beat it, or until it has to be
measured in float64. screen.pyx gives the bounds.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint16_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, row_of
from fastml._kernels.collector cimport Collector, offer
from fastml._kernels.metric cimport Block, finish, largest_sum, pack_point
from fastml._kernels.panels cimport WIDTH, RoundedSquares, strip
from fastml._kernels.selection cimport select_key
from fastml._kernels.simd cimport (
    HALF, LANES, Vector, lowest_bit, prefetch, vbits_at_most, vload, vsplat, vstore,
)

cdef enum:
    PANEL_ROWS = 2 * LANES
    # Candidates beyond 2 k that a query gathers before its limit is lowered.
    SPARE_CANDIDATES = 4
    # A lone point costs about as much to measure as this many in tiles, so a query is given up
    # once it has measured that share of the points so far, after some grace.
    LONE_POINT_COST = 12
    GRACE_POINTS = 64

cdef cppclass Query:
    Collector found
    vector[int64_t] candidates  # score, then row; not measured yet
    double norm, byte_norm  # |q|^2
    Py_ssize_t n_measured
    size_t n_settled  # the candidates that the last thinning left
    bint given_up

cdef cppclass Sieve:
    # The points and the negated queries at one precision. A cell is two or four columns.
    const int32_t* panels
    const int32_t* half_norms
    Py_ssize_t n_cells
    vector[int32_t] queries
    vector[int32_t] limits  # the highest score that each query still wants

cdef cppclass Search:
    Block block
    Cells points
    vector[Query] queries
    Sieve fine, coarse  # of int16, and of bytes
    const uint16_t* offsets
    const char* outside
    Py_ssize_t n_points, k, n_passed, grace
    Py_ssize_t patience  # the new candidates after which a query's limit is lowered, at the latest
    double unit, error, byte_scale


cdef inline uint64_t hits_within(const int32_t* scores, int32_t limit) noexcept nogil:
    """One bit for each of a panel's scores that is within the limit."""
    cdef Vector[int32_t] limits = vsplat[int32_t](limit)
    return (
        vbits_at_most[int32_t](vload[int32_t](scores), limits)
        | vbits_at_most[int32_t](vload[int32_t](scores + LANES), limits) << LANES
    )


cdef inline int take(
    Search* search, Py_ssize_t index, const int32_t* scores, Py_ssize_t start, uint64_t among
) except -1 nogil:
    """Make candidates of a panel's points that are `among` these, and within a query's limit."""
    cdef Query* query = &search.queries[index]
    cdef int64_t key
    cdef uint64_t hits = among & hits_within(scores, search.fine.limits[index])
    cdef Py_ssize_t row
    search.n_passed = start
    hits &= (1ULL << min(<Py_ssize_t>PANEL_ROWS, search.n_points - start)) - 1
    while hits:
        row = start + lowest_bit(hits)
        key = scores[row - start] * (1LL << 32) + row
        if search.outside[row]:  # It has no upper bound, so it must not count towards the k.
            _measure(search, index, &key, 1)
        else:
            query.candidates.push_back(key)
        hits &= hits - 1
    cdef size_t room = min(2 * search.k + SPARE_CANDIDATES, search.grace)
    if query.candidates.size() >= min(room, query.n_settled + search.patience):
        thin(search, index)
        if 4 * query.candidates.size() > 3 * room:
            measure_candidates(search, index)
        query.n_settled = max(<Py_ssize_t>query.candidates.size(), search.k)
    return 0


cdef inline void lower_limit(Search* search, Py_ssize_t index, double units) noexcept nogil:
    """Want no point that is surely beyond `units`, or beyond the collector's reach."""
    cdef Query* query = &search.queries[index]
    cdef double reach = sqrt(largest_sum(&search.block.metric, query.found.reach)) / search.unit
    units = -INFINITY if query.given_up else min(units, reach)
    _lower(&search.fine.limits[index], units + search.error, query.norm)
    if search.byte_scale:
        _lower(&search.coarse.limits[index], units * search.byte_scale, query.byte_norm)


cdef inline void _lower(int32_t* limit, double distance, double norm) noexcept nogil:
    """Lower a limit to the score of a rounded point at this distance, or to none if negative."""
    cdef double score = (distance * distance - norm) / 2 + 1
    if distance < 0:
        limit[0] = INT32_MIN
    elif score < limit[0]:
        limit[0] = <int32_t>score


cdef inline void thin(Search* search, Py_ssize_t index) noexcept nogil:
    """Drop the candidates that are surely farther than k others."""
    cdef Query* query = &search.queries[index]
    cdef int64_t* keys = query.candidates.data()
    cdef Py_ssize_t i, n_kept = search.k, size = query.candidates.size()
    if size <= search.k:
        return
    select_key(keys, size, search.k - 1)
    cdef double score = keys[search.k - 1] >> 32
    lower_limit(search, index, sqrt(query.norm + 2 * score + 1) + search.error)
    cdef int32_t limit = search.fine.limits[index]
    for i in range(search.k, size):
        keys[n_kept] = keys[i]
        n_kept += keys[i] >> 32 <= limit
    query.candidates.erase(query.candidates.begin() + n_kept, query.candidates.end())


cdef inline int measure_candidates(Search* search, Py_ssize_t index) except -1 nogil:
    cdef Query* query = &search.queries[index]
    _measure(search, index, query.candidates.data(), query.candidates.size())
    query.candidates.clear()
    return 0


cdef inline int _measure(
    Search* search, Py_ssize_t index, const int64_t* keys, Py_ssize_t count
) except -1 nogil:
    """Offer some points at their float64 distances, unless that gives the query up."""
    cdef Query* query = &search.queries[index]
    cdef Block* block = &search.block
    cdef Vector[double] sums[2]
    cdef double distances[WIDTH]
    cdef Py_ssize_t i, size
    query.n_measured += count
    if query.n_measured > search.grace + search.n_passed // LONE_POINT_COST:
        query.given_up = True
    while count > 0 and not query.given_up:
        size = min(count, <Py_ssize_t>WIDTH)
        for i in range(size, min(count, 2 * size)):
            prefetch(row_of(&search.points, <int32_t>keys[i]).first)
        for i in range(size):
            pack_point(block, &search.points, <int32_t>keys[i], i)
        strip(
            <RoundedSquares*>NULL, &block.queries[index * block.n_columns], block.panels.data(),
            block.n_columns, &sums[0],
        )
        vstore[double](distances, sums[0])
        vstore[double](distances + HALF, sums[1])
        finish(&block.metric, distances, WIDTH)
        for i in range(size):
            offer(&query.found, distances[i], <int32_t>keys[i])
        keys, count = keys + size, count - size
    lower_limit(search, index, INFINITY)
    return 0
