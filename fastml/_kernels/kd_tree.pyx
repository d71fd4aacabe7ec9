"""A KD-tree that is built by halves and searched WIDTH ways at a time.

Nodes are numbered as in a heap: the root is 1, and node h has the halves 2 h and 2 h + 1. Every
split is at the middle panel, with ties going by row, so all leaves are at one depth whatever the
values. The points lie in panels (see panels.pxd), leaf by leaf.

A search skips levels: from node h it sees the WIDTH nodes from h * WIDTH on, whose bounding boxes
lie side by side in `boxes[h]`. The nearest corner of a box goes through the same formula as a
point, so its sum bounds theirs to the last bit. Building costs O(n log n).
"""

from libc.stdint cimport INT32_MAX, INT64_MAX, UINT64_MAX, int32_t, int64_t, uint16_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, borrow, borrow_table, read_values, row_of
from fastml._kernels.collector cimport (
    Collector, Harvest, as_arrays, begin, bits_of, key_of, offer, reap,
)
from fastml._kernels.metric cimport (
    CHEBYSHEV, MANHATTAN, MINKOWSKI, Metric, finish, largest_sum, round_up,
)
from fastml._kernels.panels cimport (
    WIDTH, Gaps, Powers, RoundedSquares, WidestGap, add_term, aligned_zeros, powers_of, real, strip,
)
from fastml._kernels.selection cimport select_key
from fastml._kernels.simd cimport (
    HALF, RELAXED, Vector, atomic_load, bit_length, lowest_bit, prefetch, vbits_at_most, vload,
    vload_as, vmax, vmin, vsplat, vstore,
)

import numpy as np

PANEL_ROWS = WIDTH

cdef enum:
    # Rows that choose a node's axis: these, and one more in every SAMPLE_SPACING, up to MAX_SAMPLE.
    MIN_SAMPLE = 12
    SAMPLE_SPACING = 32
    MAX_SAMPLE = 256
    # How many rows ahead the build asks for a point.
    PREFETCH_ROWS = 24
    # After so many leaves the limit falls slowly, and taking the nearest leaf first stops paying.
    ORDERED_LEAVES = 4

ctypedef fused minkowski_term:
    RoundedSquares
    Gaps
    WidestGap
    Powers

cdef struct Layout:
    Py_ssize_t n_points, n_columns, n_leaves
    void* panels  # [panel, column, WIDTH]
    int32_t* rows  # of each place in the panels
    void* boxes  # [h, column, low or high, WIDTH]
    int32_t* first_rows  # the lowest row under each node
    int32_t* axes  # of each split
    double* cuts

cdef cppclass Walk:
    Layout tree
    Metric metric
    Collector found
    vector[double] query
    double limit  # No sum above it can be a neighbour's.
    int64_t n_leaves_read  # for this query
    int64_t n_panels_read


cdef class Tree:
    """Room for a tree of `depth` levels of splits. Call `grow`, then `enclose_branches`."""

    cdef readonly object panels, rows
    cdef object boxes, first_rows, axes, cuts
    cdef Layout layout
    cdef Metric metric
    cdef bint is_float32

    def __cinit__(self, points, int depth, Metric metric):
        n_points, d = points.shape
        n_leaves = 1 << <object>depth
        self.metric, self.is_float32 = metric, points.dtype == np.float32
        self.panels = aligned_zeros((round_up(n_points, WIDTH) // WIDTH, d, WIDTH), points.dtype)
        self.boxes = aligned_zeros((2 * n_leaves // WIDTH + 1, d, 2, WIDTH), points.dtype)
        self.rows, self.first_rows = np.empty(n_points, np.int32), np.empty(2 * n_leaves, np.int32)
        self.axes, self.cuts = np.empty(n_leaves, np.int32), np.empty(n_leaves)
        self.layout = Layout(
            n_points, d, n_leaves, _start(self.panels), <int32_t*>_start(self.rows),
            _start(self.boxes), <int32_t*>_start(self.first_rows), <int32_t*>_start(self.axes),
            <double*>_start(self.cuts),
        )

    def grow(self, points, int64_t[::1] keys, Py_ssize_t node, bint whole):
        """Split one node, or build its `whole` subtree. The low half of each key is a row."""
        cdef const void* first = _start(points)
        cdef vector[double] moments = vector[double](2 * self.layout.n_columns)
        with nogil:
            if self.is_float32:
                _grow(&self.layout, <const float*>first, &keys[0], node, whole, moments.data())
            else:
                _grow(&self.layout, <const double*>first, &keys[0], node, whole, moments.data())

    def enclose_branches(self):
        """Make the boxes above the leaves."""
        with nogil:
            if self.is_float32:
                _enclose_branches(&self.layout, <const float*>self.layout.boxes)
            else:
                _enclose_branches(&self.layout, <const double*>self.layout.boxes)

    def find_homes(self, const double[:, ::1] queries, int depth, uint16_t[::1] homes):
        """Write the node that holds each query, `depth` levels down (15 at most)."""
        cdef const int32_t* axes = self.layout.axes
        cdef const double* cuts = self.layout.cuts
        cdef Py_ssize_t i, _level
        homes[:] = 1
        with nogil:
            for _level in range(depth):
                for i in range(queries.shape[0]):
                    homes[i] = 2 * homes[i] + (queries[i, axes[homes[i]]] > cuts[homes[i]])

    def search(self, queries, Py_ssize_t k, const double[:] radii, const int32_t[::1] stop):
        """Return what `as_arrays` does, and how many panels of points and boxes were read."""
        cdef Walk walk
        cdef Harvest harvest
        cdef Cells cells
        cdef Py_ssize_t i
        walk.tree, walk.metric, walk.n_panels_read = self.layout, self.metric, 0
        walk.query.resize(walk.tree.n_columns)
        borrow_table(queries, &cells)
        with nogil:
            for i in range(radii.shape[0]):
                if atomic_load(&stop[0], RELAXED):
                    break
                read_values(row_of(&cells, i), 0, walk.tree.n_columns, walk.query.data(), 1)
                begin(&walk.found, k, radii[i])
                if self.is_float32:
                    _walk(<const float*>walk.tree.panels, &walk)
                else:
                    _walk(<const double*>walk.tree.panels, &walk)
                reap(&walk.found, &harvest)
        return as_arrays(&harvest, np.empty), walk.n_panels_read


cdef void* _start(array) except NULL:
    cdef Py_ssize_t column_stride
    return <void*>borrow(array, &column_stride).first


cdef inline Py_ssize_t _edge(const Layout* tree, Py_ssize_t node, int side) noexcept nogil:
    """Where a node's points start (side 0) or end (side 1)."""
    cdef int level = bit_length(node) - 1
    cdef Py_ssize_t n_panels = (tree.n_points + WIDTH - 1) // WIDTH
    return min((((node + side - (1LL << level)) * n_panels) >> level) * WIDTH, tree.n_points)


cdef void _grow(
    Layout* tree, const real* points, int64_t* keys, Py_ssize_t node, bint whole, double* moments
) noexcept nogil:
    if node >= tree.n_leaves:
        _fill_leaf(tree, points, keys, node)
        return
    _split(tree, points, keys, node, moments)
    if whole:
        _grow(tree, points, keys, 2 * node, whole, moments)
        _grow(tree, points, keys, 2 * node + 1, whole, moments)


cdef inline int32_t _widest_axis(
    const real* points, Py_ssize_t d, const int64_t* keys, Py_ssize_t size, double* sums
) noexcept nogil:
    """Return the column that varies most in a sample of the rows."""
    cdef Py_ssize_t count = min(size, MIN_SAMPLE + size // SAMPLE_SPACING, <Py_ssize_t>MAX_SAMPLE)
    cdef Py_ssize_t i, j, axis = 0, step = size // count
    cdef const real* origin = points + <int32_t>keys[0] * d
    cdef const real* row
    cdef double gap, spread, widest = 0
    cdef double* squares = sums + d
    for j in range(2 * d):
        sums[j] = 0
    for i in range(1, count):
        row = points + <int32_t>keys[i * step] * d
        for j in range(d):
            gap = <double>row[j] - origin[j]
            sums[j] += gap
            squares[j] += gap * gap
    for j in range(d):
        spread = squares[j] * count - sums[j] * sums[j]
        if spread > widest:
            axis, widest = j, spread
    return axis


cdef void _split(
    Layout* tree, const real* points, int64_t* keys, Py_ssize_t node, double* moments
) noexcept nogil:
    cdef Py_ssize_t i, d = tree.n_columns, start = _edge(tree, node, 0)
    cdef Py_ssize_t size = _edge(tree, node, 1) - start, middle = _edge(tree, 2 * node, 1) - start
    keys += start
    tree.axes[node] = _widest_axis(points, d, keys, size, moments)
    cdef const real* column = points + tree.axes[node]
    cdef double origin = column[<int32_t>keys[size // 2] * d]
    cdef int64_t bits
    # A rank is the leading bits of the offset from a typical value. Near ties may go either way,
    # since searches trust only the boxes.
    for i in range(size):
        prefetch(column + <int32_t>keys[min(i + PREFETCH_ROWS, size - 1)] * d)
        bits = bits_of(column[<int32_t>keys[i] * d] - origin)
        bits ^= bits >> 63 & INT64_MAX
        keys[i] = bits & -(1LL << 32) | <int32_t>keys[i]
    select_key(keys, size, middle)
    tree.cuts[node] = column[<int32_t>keys[middle] * d]


cdef inline real* _box(const Layout* tree, const real* _, Py_ssize_t node) noexcept nogil:
    return <real*>tree.boxes + node // WIDTH * 2 * WIDTH * tree.n_columns + node % WIDTH


cdef void _fill_leaf(
    Layout* tree, const real* points, const int64_t* keys, Py_ssize_t node
) noexcept nogil:
    cdef Py_ssize_t i, j, d = tree.n_columns
    cdef Py_ssize_t start = _edge(tree, node, 0), end = _edge(tree, node, 1)
    cdef real* panel = <real*>tree.panels + start * d
    cdef real* box = _box(tree, points, node)
    cdef int32_t first_row = INT32_MAX
    cdef const real* row
    cdef Py_ssize_t n_panels = (end - start + WIDTH - 1) // WIDTH
    for i in range(start, end):
        tree.rows[i] = <int32_t>keys[i]
        first_row = min(first_row, tree.rows[i])
    tree.first_rows[node] = first_row
    for i in range(n_panels * WIDTH):  # The last row fills any places that are left.
        row = points + tree.rows[min(start + i, end - 1)] * d
        for j in range(d):
            panel[(<size_t>i // WIDTH * d + j) * WIDTH + <size_t>i % WIDTH] = row[j]
    for j in range(d):
        _enclose(panel + j * WIDTH, 0, n_panels, d * WIDTH, box + 2 * j * WIDTH)


cdef inline void _enclose(
    const real* lows, Py_ssize_t to_highs, Py_ssize_t n_runs, Py_ssize_t stride, real* box
) noexcept nogil:
    """Set one column of a box to hold some runs of WIDTH values."""
    cdef const double* like = NULL
    cdef Vector[double] low = vload_as(like, lows), high = vload_as(like, lows + to_highs)
    cdef Py_ssize_t i
    for i in range(2 * n_runs):
        low = vmin(low, vload_as(like, lows + i // 2 * stride + i % 2 * HALF))
        high = vmax(high, vload_as(like, lows + to_highs + i // 2 * stride + i % 2 * HALF))
    cdef double lowest = low[0], highest = high[0]
    for i in range(1, HALF):
        lowest, highest = min(lowest, low[i]), max(highest, high[i])
    box[0], box[WIDTH] = lowest, highest


cdef void _enclose_branches(Layout* tree, const real* boxes) noexcept nogil:
    cdef Py_ssize_t node, j, d = tree.n_columns, first = tree.n_leaves // WIDTH
    while first:
        for node in range(first, 2 * first):
            for j in range(d):
                _enclose(
                    boxes + (node * d + j) * 2 * WIDTH, WIDTH, 1, 0,
                    _box(tree, boxes, node) + 2 * j * WIDTH,
                )
            tree.first_rows[node] = INT32_MAX
            for j in range(node * WIDTH, (node + 1) * WIDTH):
                tree.first_rows[node] = min(tree.first_rows[node], tree.first_rows[j])
        first //= WIDTH


cdef int _walk(const real* panels, Walk* walk) except -1 nogil:
    cdef Powers powers = powers_of(walk.metric.p)
    walk.limit, walk.n_leaves_read = largest_sum(&walk.metric, walk.found.reach), 0
    if walk.metric.formula == MANHATTAN:
        return _visit(<Gaps*>NULL, panels, walk, 0)
    if walk.metric.formula == CHEBYSHEV:
        return _visit(<WidestGap*>NULL, panels, walk, 0)
    if walk.metric.formula == MINKOWSKI:
        return _visit(&powers, panels, walk, 0)
    return _visit(<RoundedSquares*>NULL, panels, walk, 0)


cdef int _visit(
    const minkowski_term* kind, const real* panels, Walk* walk, Py_ssize_t parent
) except -1 nogil:
    """Search the nodes that `parent` sees, nearest first. Node 0 sees the topmost."""
    cdef double bounds[WIDTH]
    cdef uint64_t turns[WIDTH]  # a bound's leading bits, then its lane
    cdef uint64_t turn
    cdef Py_ssize_t lane, node, n_top = walk.tree.n_leaves
    _bound_boxes(kind, _box(&walk.tree, panels, parent * WIDTH), walk, bounds)
    if parent * WIDTH >= walk.tree.n_leaves and walk.n_leaves_read > ORDERED_LEAVES:
        return _sweep_leaves(kind, panels, walk, parent * WIDTH, bounds)
    for lane in range(WIDTH):
        turns[lane] = bits_of(bounds[lane]) & -<uint64_t>WIDTH | lane
    if parent == 0:
        while n_top >= WIDTH:
            n_top //= WIDTH
        for lane in range(WIDTH):
            if not n_top <= lane < 2 * n_top:
                turns[lane] = UINT64_MAX
    while True:
        turn = turns[0]
        for lane in range(1, WIDTH):
            turn = min(turn, turns[lane])
        if turn & -<uint64_t>WIDTH > bits_of(walk.limit):
            return 0
        lane = turn % WIDTH
        turns[lane], node = UINT64_MAX, parent * WIDTH + lane
        if _is_beaten(walk, node, bounds[lane]):
            continue
        if node < walk.tree.n_leaves:
            _visit(kind, panels, walk, node)
        else:
            _scan_leaf(kind, panels, walk, node)


cdef inline int _sweep_leaves(
    const minkowski_term* kind, const real* panels, Walk* walk, Py_ssize_t first,
    const double* bounds,
) except -1 nogil:
    """Scan the leaves within the limit in the order of memory, which the CPU can read ahead in."""
    cdef Vector[double] limit = vsplat(walk.limit)
    cdef unsigned lane, near = (
        vbits_at_most(vload(bounds), limit) | vbits_at_most(vload(bounds + HALF), limit) << HALF
    )
    while near:
        lane = lowest_bit(near)
        if not _is_beaten(walk, first + lane, bounds[lane]):
            _scan_leaf(kind, panels, walk, first + lane)
        near &= near - 1
    return 0


cdef inline bint _is_beaten(Walk* walk, Py_ssize_t node, double bound) noexcept nogil:
    """Say whether a node is too far, or at best ties and has only later rows."""
    if bound * (1 + 1e-6) < walk.limit:
        return False
    finish(&walk.metric, &bound, 1)
    return key_of(bound, walk.tree.first_rows[node]) >= walk.found.last


cdef inline void _bound_boxes(
    const minkowski_term* kind, const real* boxes, Walk* walk, double* bounds
) noexcept nogil:
    cdef const double* query = walk.query.data()
    cdef Vector[double] cell, nearest
    cdef Vector[double] sums[2]
    cdef Py_ssize_t j, half
    sums[0] = sums[1] = vsplat(0.0)
    for j in range(walk.tree.n_columns):
        cell = vsplat(query[j])
        for half in range(2):
            nearest = vmax(cell, vload_as(query, boxes + 2 * j * WIDTH + half * HALF))
            nearest = vmin(nearest, vload_as(query, boxes + (2 * j + 1) * WIDTH + half * HALF))
            sums[half] = add_term(kind, query, sums[half], cell, nearest)
    vstore(bounds, sums[0])
    vstore(bounds + HALF, sums[1])
    walk.n_panels_read += 2


cdef inline int _scan_leaf(
    const minkowski_term* kind, const real* panels, Walk* walk, Py_ssize_t node
) except -1 nogil:
    cdef Py_ssize_t lane, d = walk.tree.n_columns
    cdef Py_ssize_t start = _edge(&walk.tree, node, 0), end = _edge(&walk.tree, node, 1)
    cdef Vector[double] sums[2]
    cdef Vector[double] limit = vsplat(walk.limit)
    cdef double distances[WIDTH]
    cdef unsigned hits
    walk.n_leaves_read += 1
    walk.n_panels_read += (end - start) // WIDTH
    while start < end:
        strip(kind, walk.query.data(), panels + start * d, d, &sums[0])
        hits = vbits_at_most(sums[0], limit) | vbits_at_most(sums[1], limit) << HALF
        if hits:
            vstore(distances, sums[0])
            vstore(distances + HALF, sums[1])
            finish(&walk.metric, distances, WIDTH)
            hits &= (1U << min(end - start, <Py_ssize_t>WIDTH)) - 1
            while hits:
                lane = lowest_bit(hits)
                offer(&walk.found, distances[lane], walk.tree.rows[start + lane])
                hits &= hits - 1
            walk.limit = largest_sum(&walk.metric, walk.found.reach)
            limit = vsplat(walk.limit)
        start += WIDTH
    return 0
