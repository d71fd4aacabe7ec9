"""Euclidean neighbours by brute force, behind a screen of 16-bit integers.

Rows are shifted to a centre, measured in a common unit, pulled onto the ball of RADIUS units if
they lie outside it, and rounded. For rounded rows q and x, the tile gives score = |x|^2 / 2 - q.x
with no error, and so their distance D, from D^2 = |q|^2 + 2 score (+ 1 if |x|^2 is odd).

Rounding moves each row by at most sqrt(d) / 2, and pulling never moves two rows apart. So the true
distance is at least D - sqrt(d) units, and for rows inside the ball at most D + sqrt(d). A query
keeps the points that these bounds cannot rule out, and only those get the float64 formula. A query
that lies outside the ball, or that would keep too many, is left to the caller.

A large, wide table may also be rounded to bytes, whose tile is twice as quick. Their lower bound
(see rounding.pxd) rules out most points, and the rest get their 16-bit scores a vector at a time.
If too many pass, the search goes back to the 16-bit tile until the limits have had time to fall.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint16_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._kernels.candidates cimport (
    GRACE_POINTS, PANEL_ROWS, Query, Search, Sieve, hits_within, lower_limit, measure_candidates,
    take, thin,
)
from fastml._kernels.cells cimport Cells, borrow_table, read_values, row_of
from fastml._kernels.collector cimport Harvest, as_arrays, begin, reap
from fastml._kernels.metric cimport Metric, prepare_block, round_up
from fastml._kernels.panels cimport TILE_ROWS, WIDTH, Products, aligned_zeros, tile
from fastml._kernels.rounding cimport (
    BYTE_RADIUS, BYTE_SHIFT, PADDING, RADIUS, ByteRow, byte_tile, place, round_to_pairs,
    round_to_quads,
)
from fastml._kernels.simd cimport (
    LANES, RELAXED, Vector, atomic_load, lowest_bit, prefetch, vbits_at_most, vdot_pairs, vload,
    vmin, vsplat, vstore,
)

import numpy as np

cdef enum:
    # Panels that all queries meet before the next are read: they stay in the second-level cache.
    BLOCK_BYTES = 131072
    # The same behind bytes, where lone vectors of scores need them in the first-level cache.
    REFINED_BLOCK_BYTES = 8192
    # Bytes are first tried after this many points for each neighbour, and then kept while at most
    # one vector of scores in BYTE_SHARE needs 16 bits.
    BYTE_DELAY = 128
    BYTE_SHARE = 5
    # The vectors by which they may fall behind that share, as luck may have it.
    BYTE_CREDIT = 1024
    # Cells that a lone vector of scores takes in one step.
    REFINED_CELLS = 4

MAX_COLUMNS = 2**20


cdef class Rounded:
    """The points at one precision."""

    cdef Py_ssize_t n_cells
    cdef int32_t[::1] panels, half_norms

    def __cinit__(self, Py_ssize_t n_slots, Py_ssize_t n_cells):
        self.n_cells = n_cells
        self.panels = aligned_zeros((n_slots * n_cells,), np.int32)
        self.half_norms = np.zeros(n_slots, np.int32)

    cdef void store(self, Py_ssize_t row, const int32_t* cells, int32_t norm) noexcept nogil:
        cdef Py_ssize_t j, first = row // PANEL_ROWS * PANEL_ROWS * self.n_cells + row % PANEL_ROWS
        self.half_norms[row] = norm >> 1
        for j in range(self.n_cells):
            self.panels[first + j * PANEL_ROWS] = cells[j]

    cdef int lend(self, Sieve* sieve, Py_ssize_t n_queries) except -1:
        sieve.panels, sieve.half_norms = &self.panels[0], &self.half_norms[0]
        sieve.n_cells = self.n_cells
        sieve.queries.resize(round_up(n_queries, TILE_ROWS) * self.n_cells)
        sieve.limits.resize(n_queries, INT32_MAX)
        sieve.limits.resize(round_up(n_queries, TILE_ROWS), INT32_MIN)
        return 0


cdef class Screen:
    """The rounded copy of `points`, whose ball has this `centre` and `radius`.

    With a `byte_radius`, within which most points lie, they are rounded to bytes too.
    """

    cdef object points
    cdef const double[::1] centre
    cdef readonly double radius
    cdef double unit, byte_scale
    cdef Py_ssize_t n_points, n_columns
    cdef Rounded fine, coarse
    cdef uint16_t[:, ::1] offsets
    cdef char[::1] outside

    def __cinit__(self, points, const double[::1] centre, double radius, double byte_radius=0):
        self.points, self.centre = points, centre
        self.radius, self.unit = radius, radius / <double>RADIUS
        self.n_points, self.n_columns = points.shape
        cdef Py_ssize_t n_slots = round_up(self.n_points, PANEL_ROWS)
        cdef Py_ssize_t n_pairs = (self.n_columns + 1) // 2
        self.fine = Rounded(n_slots, round_up(n_pairs, REFINED_CELLS) if byte_radius else n_pairs)
        self.outside = np.zeros(n_slots, np.int8)
        if byte_radius:
            self.byte_scale = sqrt(2) * BYTE_RADIUS * self.unit / byte_radius
            self.coarse = Rounded(n_slots, (self.n_columns + 3) // 4)
            self.offsets = np.zeros((n_slots, 2), np.uint16)

    def round_points(self, Py_ssize_t start, Py_ssize_t end):
        """Fill in some of the rows. Every row must be done before a search."""
        cdef Cells table
        cdef vector[double] row = vector[double](round_up(self.n_columns, PADDING)), part = row
        cdef vector[int32_t] cells = vector[int32_t](self.fine.n_cells)
        cdef Py_ssize_t i
        cdef int32_t norm
        cdef ByteRow as_bytes
        borrow_table(self.points, &table)
        with nogil:
            for i in range(start, min(end, self.n_points)):
                read_values(row_of(&table, i), 0, self.n_columns, row.data(), 1)
                self.outside[i] = place(row.data(), self.n_columns, &self.centre[0], self.unit)
                norm = round_to_pairs(row.data(), self.fine.n_cells, 1, cells.data())
                self.fine.store(i, cells.data(), norm)
                if self.byte_scale:
                    as_bytes = round_to_quads(
                        row.data(), self.coarse.n_cells, self.byte_scale, 0, cells.data(),
                        part.data(),
                    )
                    self.coarse.store(i, cells.data(), as_bytes.norm)
                    memcpy(&self.offsets[i, 0], as_bytes.offsets, sizeof(as_bytes.offsets))

    def search(
        self, Metric metric, queries, Py_ssize_t k, const double[:] radii,
        const int32_t[::1] stop,
    ):
        """Return what `as_arrays` does, and a mask of the queries that were given up."""
        cdef Search search
        cdef Harvest harvest
        cdef Py_ssize_t i, n_queries = radii.shape[0]
        mask = np.empty(n_queries, np.int8)
        cdef char[::1] given_up = mask
        self.prepare(&search, metric, queries, k)
        with nogil:
            for i in range(n_queries):
                begin(&search.queries[i].found, k, radii[i])
                lower_limit(&search, i, INFINITY)
            _sift_all(&search, &stop[0])
            search.n_passed = self.n_points
            for i in range(n_queries):
                thin(&search, i)
                measure_candidates(&search, i)
                given_up[i] = search.queries[i].given_up
                if given_up[i]:
                    search.queries[i].found.size = 0
                reap(&search.queries[i].found, &harvest)
        return as_arrays(&harvest, np.empty), mask.view(bool)

    cdef int prepare(self, Search* search, Metric metric, queries, Py_ssize_t k) except -1:
        cdef Cells table
        cdef Py_ssize_t i, n_queries = len(queries), d = self.n_columns
        cdef vector[double] row = vector[double](round_up(d, PADDING)), part = row
        cdef Query* query
        cdef Sieve* fine = &search.fine
        cdef Sieve* coarse = &search.coarse
        borrow_table(queries, &table)
        borrow_table(self.points, &search.points)
        prepare_block(&search.block, metric, &table, n_queries, WIDTH, d)
        search.queries.resize(n_queries)
        search.outside, search.n_points, search.k = &self.outside[0], self.n_points, k
        search.unit, search.byte_scale = self.unit, self.byte_scale
        search.grace = GRACE_POINTS + (2 * k if k < self.n_points else 0)
        search.error = sqrt(d) * 1.001  # The rest covers the rounding of floats.
        self.fine.lend(fine, n_queries)
        if self.byte_scale:
            self.coarse.lend(coarse, n_queries)
            search.offsets = &self.offsets[0, 0]
        with nogil:
            for i in range(n_queries):
                query = &search.queries[i]
                memcpy(row.data(), &search.block.queries[i * d], d * sizeof(double))
                query.given_up = place(row.data(), d, &self.centre[0], self.unit)
                query.norm = round_to_pairs(
                    row.data(), fine.n_cells, -1, &fine.queries[i * fine.n_cells]
                )
                if self.byte_scale:
                    query.byte_norm = round_to_quads(
                        row.data(), coarse.n_cells, -self.byte_scale, BYTE_SHIFT,
                        &coarse.queries[i * coarse.n_cells], part.data(),
                    ).norm
        return 0


cdef int _sift_all(Search* search, const int32_t* stop) except -1 nogil:
    cdef Py_ssize_t start = 0, end = search.n_points
    if search.byte_scale:
        end = min(end, BYTE_DELAY * (search.k if search.k < search.n_points else 1))
    while start < search.n_points and not atomic_load(stop, RELAXED):
        if start < end:
            start = _sift_fine_block(search, start)
        else:
            start = _sift_bytes(search, start, stop)
            end = start + start // 2
    return 0


cdef inline Py_ssize_t _block_end(
    const Search* search, Py_ssize_t start, Py_ssize_t n_bytes
) noexcept nogil:
    cdef Py_ssize_t n_rows = round_up(n_bytes // (4 * search.fine.n_cells) or 1, PANEL_ROWS)
    return min(start + n_rows, search.n_points)


cdef Py_ssize_t _sift_fine_block(Search* search, Py_ssize_t start) except -1 nogil:
    """Pass one block before all queries, and return its end."""
    cdef Py_ssize_t i, end = _block_end(search, start, BLOCK_BYTES)
    search.patience = search.n_points
    for i in range(<Py_ssize_t>search.fine.limits.size() // TILE_ROWS):
        _sift(search, &search.fine, i * TILE_ROWS, start, end)
    return end


cdef Py_ssize_t _sift_bytes(Search* search, Py_ssize_t start, const int32_t* stop) except -1 nogil:
    """Pass blocks before all queries for as long as bytes pay, and return where that ended."""
    cdef Py_ssize_t i, end, credit = BYTE_CREDIT, n_tiles = search.fine.limits.size() // TILE_ROWS
    search.patience = search.k // 4 + 2  # A stale limit costs more here.
    while start < search.n_points and credit >= 0 and not atomic_load(stop, RELAXED):
        end = _block_end(search, start, REFINED_BLOCK_BYTES)
        for i in range(n_tiles):
            _read_ahead(&search.fine, end, min(2 * end - start, search.n_points), i, n_tiles)
            credit += TILE_ROWS * (end - start) // LANES
            credit -= BYTE_SHARE * _sift(search, &search.coarse, i * TILE_ROWS, start, end)
        start, credit = end, min(credit, <Py_ssize_t>BYTE_CREDIT)
    return start


cdef inline void _read_ahead(
    const Sieve* sieve, Py_ssize_t start, Py_ssize_t end, Py_ssize_t part, Py_ssize_t n_parts
) noexcept nogil:
    """Ask for one part of these points' cache lines."""
    cdef Py_ssize_t line = part
    while 16 * line < (end - start) * sieve.n_cells:
        prefetch(sieve.panels + start * sieve.n_cells + 16 * line)
        line += n_parts


cdef Py_ssize_t _sift(
    Search* search, const Sieve* sieve, Py_ssize_t first, Py_ssize_t start, Py_ssize_t end
) except -1 nogil:
    """Pass some points before one tile of queries. Return how many vectors had to be refined."""
    cdef Vector[int32_t] sums[2 * TILE_ROWS]
    cdef Vector[int32_t] left, right, limit
    cdef bint is_coarse = sieve == &search.coarse
    cdef const int32_t* panel
    cdef int32_t scores[TILE_ROWS][PANEL_ROWS]
    cdef const int32_t* limits = &sieve.limits[first]
    cdef const int32_t* queries = &sieve.queries[first * sieve.n_cells]
    cdef Py_ssize_t n_refined = 0, n_cells = sieve.n_cells
    cdef unsigned wanting
    cdef int r
    for r in range(TILE_ROWS):
        if limits[r] != INT32_MIN:
            break
    else:
        return 0
    while start < end:
        panel = sieve.panels + start * n_cells
        if is_coarse:
            byte_tile(queries, panel, search.offsets + 2 * start, n_cells, &sums[0])
        else:
            tile(<Products*>NULL, queries, panel, n_cells, &sums[0])
        left = vload[int32_t](sieve.half_norms + start)
        right = vload[int32_t](sieve.half_norms + start + LANES)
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
            if is_coarse:
                n_refined += _refine(search, first + r, &scores[r][0], start)
            else:
                take(search, first + r, &scores[r][0], start, ~0ULL)
            wanting &= wanting - 1
        start += PANEL_ROWS
    return n_refined


cdef int _refine(
    Search* search, Py_ssize_t index, int32_t* scores, Py_ssize_t start
) except -1 nogil:
    """Score in 16 bits each half of a panel in which the bytes left a point. Count those halves."""
    cdef Py_ssize_t i, j, side, n_cells = search.fine.n_cells
    cdef const int32_t* query = &search.fine.queries[index * n_cells]
    cdef const int32_t* panel = search.fine.panels + start * n_cells
    cdef uint64_t hits = hits_within(scores, search.coarse.limits[index]), rest = hits
    cdef Vector[int32_t] total
    cdef int n_refined = 0
    while rest:
        side = lowest_bit(rest) & LANES
        total = vload[int32_t](search.fine.half_norms + start + side)
        for j in range(n_cells // REFINED_CELLS):
            for i in range(REFINED_CELLS * j, REFINED_CELLS * (j + 1)):
                total = total + vdot_pairs(
                    vsplat[int32_t](query[i]), vload[int32_t](panel + i * PANEL_ROWS + side)
                )
        vstore[int32_t](scores + side, total)
        rest &= ~0ULL << side + LANES
        n_refined += 1
    take(search, index, scores, start, hits)
    return n_refined
