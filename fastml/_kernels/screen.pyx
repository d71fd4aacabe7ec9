"""Euclidean neighbours by brute force, behind a screen of 16-bit integers.

Rows are shifted to a centre, measured in a common unit, pulled onto the ball of RADIUS units if
they lie outside it, and rounded. For rounded rows q and x, the tile gives score = |x|^2 / 2 - q.x
with no error, and so their distance D, from D^2 = |q|^2 + 2 score (+ 1 if |x|^2 is odd).

Rounding moves each row by at most sqrt(d) / 2, and pulling never moves two rows apart. So the true
distance is at least D - sqrt(d) units, and for rows inside the ball at most D + sqrt(d). A query
keeps the points that these bounds cannot rule out, and only those get the float64 formula. A query
that lies outside the ball, or that would keep too many, is left to the caller.
"""

from libc.math cimport INFINITY, rint, sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow_table, read_values, row_of
from fastml._kernels.collector cimport Collector, Harvest, as_arrays, begin, offer, reap
from fastml._kernels.metric cimport (
    Block, Metric, finish, largest_sum, pack_point, prepare_block, round_up,
)
from fastml._kernels.panels cimport (
    TILE_ROWS, WIDTH, Products, RoundedSquares, aligned_zeros, strip, tile,
)
from fastml._kernels.selection cimport select_key
from fastml._kernels.simd cimport (
    HALF, LANES, RELAXED, Vector, atomic_load, lowest_bit, prefetch, vbits_at_most, vload, vmin,
    vsplat, vstore,
)

import numpy as np

cdef enum:
    # With MAX_COLUMNS, rounded rows fit in int16 and scores in int32.
    RADIUS = 32000
    PANEL_ROWS = 2 * LANES
    # Panels that all queries meet before the next are read: they stay in the second-level cache.
    BLOCK_BYTES = 131072
    # Candidates beyond 2 k that a query gathers before its limit is lowered.
    SPARE_CANDIDATES = 4
    # A lone point costs about as much to measure as this many in tiles, so a query is given up
    # once it has measured that share of the points so far, after some grace.
    LONE_POINT_COST = 12
    GRACE_POINTS = 64

MAX_COLUMNS = 2**20

cdef cppclass Query:
    Collector found
    vector[int64_t] candidates  # score, then row; not measured yet
    double norm  # |q|^2
    Py_ssize_t n_measured
    bint given_up

cdef cppclass Search:
    Block block
    Cells points
    vector[Query] queries
    vector[int32_t] limits  # the highest score that each query still wants
    const int32_t* half_norms
    const char* outside
    Py_ssize_t n_points, k, n_passed, grace
    double unit, error


cdef class Screen:
    """The rounded copy of `points`, whose ball has this `centre` and `radius`."""

    cdef object points
    cdef const double[::1] centre
    cdef readonly double radius
    cdef double unit
    cdef Py_ssize_t n_points, n_columns, n_pairs
    cdef int32_t[::1] panels, half_norms  # A panel's cell is a pair of columns.
    cdef char[::1] outside

    def __cinit__(self, points, const double[::1] centre, double radius):
        self.points, self.centre = points, centre
        self.radius, self.unit = radius, radius / <double>RADIUS
        self.n_points, self.n_columns = points.shape
        self.n_pairs = (self.n_columns + 1) // 2
        cdef Py_ssize_t n_slots = round_up(self.n_points, PANEL_ROWS)
        self.panels = aligned_zeros((n_slots * self.n_pairs,), np.int32)
        self.half_norms = np.zeros(n_slots, np.int32)
        self.outside = np.zeros(n_slots, np.int8)

    def round_points(self, Py_ssize_t start, Py_ssize_t end):
        """Fill in some of the rows. Every row must be done before a search."""
        cdef Cells cells
        cdef vector[double] row = vector[double](round_up(self.n_columns, WIDTH))
        cdef vector[int32_t] pairs = vector[int32_t](self.n_pairs)
        cdef Py_ssize_t i, j, first
        cdef int32_t norm
        borrow_table(self.points, &cells)
        with nogil:
            for i in range(start, min(end, self.n_points)):
                read_values(row_of(&cells, i), 0, self.n_columns, row.data(), 1)
                self.outside[i] = self.place(row.data())
                norm = _round(row.data(), self.n_pairs, 1, pairs.data())
                self.half_norms[i] = norm >> 1
                first = i // PANEL_ROWS * PANEL_ROWS * self.n_pairs + i % PANEL_ROWS
                for j in range(self.n_pairs):
                    self.panels[first + j * PANEL_ROWS] = pairs[j]

    cdef bint place(self, double* row) noexcept nogil:
        """Put a row, padded with zeros, in the ball's units. Say whether it had to be pulled in."""
        cdef Py_ssize_t j
        cdef const double* centre = &self.centre[0]
        cdef double factor = 1 / self.unit, norm = 0
        cdef Vector[double] cells, squares = vsplat[double](0)
        for j in range(self.n_columns):
            row[j] = (row[j] - centre[j]) * factor
        for j in range((self.n_columns + HALF - 1) // HALF):
            cells = vload[double](row + j * HALF)
            squares = squares + cells * cells
        for j in range(HALF):
            norm += squares[j]
        if norm <= <double>RADIUS * RADIUS:
            return False
        norm = 0
        for j in range(self.n_columns):  # Onto a cube first, where nothing overflows.
            row[j] = min(<double>RADIUS, max(-<double>RADIUS, row[j])) if row[j] == row[j] else 0
            norm += row[j] * row[j]
        factor = RADIUS / max(sqrt(norm), <double>RADIUS)
        for j in range(self.n_columns):
            row[j] *= factor
        return True

    def search(
        self, Metric metric, queries, Py_ssize_t k, const double[:] radii,
        const int32_t[::1] stop,
    ):
        """Return what `as_arrays` does, and a mask of the queries that were given up."""
        cdef Search search
        cdef Harvest harvest
        cdef Cells cells
        cdef Py_ssize_t i, n_queries = radii.shape[0], d = self.n_columns, start = 0
        cdef Py_ssize_t step = round_up(BLOCK_BYTES // (4 * self.n_pairs) + 1, PANEL_ROWS)
        cdef vector[double] row = vector[double](round_up(d, WIDTH))
        cdef vector[int32_t] pairs = vector[int32_t](round_up(n_queries, TILE_ROWS) * self.n_pairs)
        mask = np.empty(n_queries, np.int8)
        cdef char[::1] given_up = mask
        cdef Query* query
        borrow_table(queries, &cells)
        borrow_table(self.points, &search.points)
        prepare_block(&search.block, metric, &cells, n_queries, WIDTH, d)
        search.queries.resize(n_queries)
        search.limits.resize(round_up(n_queries, TILE_ROWS), INT32_MIN)
        search.half_norms, search.outside = &self.half_norms[0], &self.outside[0]
        search.n_points, search.k, search.unit = self.n_points, k, self.unit
        search.grace = GRACE_POINTS + (2 * k if k < self.n_points else 0)
        search.error = sqrt(d) * 1.001  # The rest covers the rounding of floats.
        with nogil:
            for i in range(n_queries):
                query = &search.queries[i]
                begin(&query.found, k, radii[i])
                memcpy(row.data(), &search.block.queries[i * d], d * sizeof(double))
                query.given_up = self.place(row.data())
                query.norm = _round(row.data(), self.n_pairs, -1, &pairs[i * self.n_pairs])
                search.limits[i] = INT32_MAX
                _lower_limit(&search, i, INFINITY)
            while start < self.n_points and not atomic_load(&stop[0], RELAXED):
                for i in range(<Py_ssize_t>search.limits.size() // TILE_ROWS):
                    _sift(
                        &search, i * TILE_ROWS, pairs.data(), &self.panels[0], self.n_pairs, start,
                        min(start + step, self.n_points),
                    )
                start += step
            search.n_passed = self.n_points
            for i in range(n_queries):
                _thin(&search, i)
                _measure_candidates(&search, i)
                given_up[i] = search.queries[i].given_up
                if given_up[i]:
                    search.queries[i].found.size = 0
                reap(&search.queries[i].found, &harvest)
        return as_arrays(&harvest, np.empty), mask.view(bool)


cdef inline int32_t _round(
    const double* row, Py_ssize_t n_pairs, double sign, int32_t* pairs
) noexcept nogil:
    """Round a row to pairs of int16, and return its squared length."""
    cdef Py_ssize_t j
    cdef int32_t first, second, norm = 0
    for j in range(n_pairs):
        first, second = <int32_t>rint(sign * row[2 * j]), <int32_t>rint(sign * row[2 * j + 1])
        pairs[j] = <uint32_t>second << 16 | first & 0xFFFF
        norm += first * first + second * second
    return norm


cdef int _sift(
    Search* search, Py_ssize_t first, const int32_t* pairs, const int32_t* panels,
    Py_ssize_t n_pairs, Py_ssize_t start, Py_ssize_t end,
) except -1 nogil:
    """Pass the points from `start` to `end` before one tile of queries."""
    cdef Vector[int32_t] sums[2 * TILE_ROWS]
    cdef Vector[int32_t] left, right, limit
    cdef int32_t scores[TILE_ROWS][PANEL_ROWS]
    cdef const int32_t* limits = &search.limits[first]
    cdef unsigned wanting
    cdef int r
    for r in range(TILE_ROWS):
        if limits[r] != INT32_MIN:
            break
    else:
        return 0
    while start < end:
        tile(<Products*>NULL, pairs + first * n_pairs, panels + start * n_pairs, n_pairs, &sums[0])
        left = vload[int32_t](search.half_norms + start)
        right = vload[int32_t](search.half_norms + start + LANES)
        wanting = 0
        for r in range(TILE_ROWS):
            sums[2 * r], sums[2 * r + 1] = sums[2 * r] + left, sums[2 * r + 1] + right
            vstore[int32_t](&scores[r][0], sums[2 * r])
            vstore[int32_t](&scores[r][LANES], sums[2 * r + 1])
            limit = vsplat[int32_t](limits[r])
            wanting |= (
                vbits_at_most[int32_t](vmin[int32_t](sums[2 * r], sums[2 * r + 1]), limit) != 0
            ) << r
        while wanting:
            r = lowest_bit(wanting)
            _take(search, first + r, &scores[r][0], start)
            wanting &= wanting - 1
        start += PANEL_ROWS
    return 0


cdef int _take(
    Search* search, Py_ssize_t index, const int32_t* scores, Py_ssize_t start
) except -1 nogil:
    """Make candidates of a panel's points that are within a query's limit."""
    cdef Query* query = &search.queries[index]
    cdef Vector[int32_t] limit = vsplat[int32_t](search.limits[index])
    cdef int64_t key
    cdef uint64_t hits = (
        vbits_at_most[int32_t](vload[int32_t](scores), limit)
        | vbits_at_most[int32_t](vload[int32_t](scores + LANES), limit) << LANES
    )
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
    if query.candidates.size() >= room:
        _thin(search, index)
        if 4 * query.candidates.size() > 3 * room:
            _measure_candidates(search, index)
    return 0


cdef inline void _lower_limit(Search* search, Py_ssize_t index, double units) noexcept nogil:
    """Want no point that is surely beyond `units`, or beyond the collector's reach."""
    cdef Query* query = &search.queries[index]
    cdef double reach = sqrt(largest_sum(&search.block.metric, query.found.reach)) / search.unit
    cdef double rounded = min(units, reach) + search.error
    cdef double score = (rounded * rounded - query.norm) / 2 + 1
    if query.given_up:
        search.limits[index] = INT32_MIN
    elif score < search.limits[index]:
        search.limits[index] = <int32_t>score


cdef void _thin(Search* search, Py_ssize_t index) noexcept nogil:
    """Drop the candidates that are surely farther than k others."""
    cdef Query* query = &search.queries[index]
    cdef int64_t* keys = query.candidates.data()
    cdef Py_ssize_t i, n_kept = search.k, size = query.candidates.size()
    if size <= search.k:
        return
    select_key(keys, size, search.k - 1)
    cdef double score = keys[search.k - 1] >> 32
    _lower_limit(search, index, sqrt(query.norm + 2 * score + 1) + search.error)
    cdef int32_t limit = search.limits[index]
    for i in range(search.k, size):
        keys[n_kept] = keys[i]
        n_kept += keys[i] >> 32 <= limit
    query.candidates.erase(query.candidates.begin() + n_kept, query.candidates.end())


cdef int _measure_candidates(Search* search, Py_ssize_t index) except -1 nogil:
    cdef Query* query = &search.queries[index]
    _measure(search, index, query.candidates.data(), query.candidates.size())
    query.candidates.clear()
    return 0


cdef int _measure(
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
    _lower_limit(search, index, INFINITY)
    return 0
