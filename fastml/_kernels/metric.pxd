"""Distances between dense rows, block by block, in float64.

A distance is a sum of terms (see panels.pxd) and a last step: a root or a division. Sums come from
the differences themselves, so a row is at exactly 0 from itself and a shift costs no digits.
"""

from libc.math cimport pow, sqrt
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Cells, read_values, row_of
from fastml._kernels.panels cimport (
    TILE_ROWS, WIDTH, Absences, CappedGaps, Gaps, Mismatches, Powers, Products, RoundedSquares,
    Squares, WidestGap, powers_of, term, tile,
)
from fastml._kernels.simd cimport HALF, Vector, vsqrt, vstore

cdef enum Formula:  # in the order of FORMULAS in distances.pyx
    EUCLIDEAN
    SQUARED
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI
    HAMMING
    JACCARD  # of rows that hold only 0 and 1
    GOWER  # of columns that are scaled to a range of 1, or hold category codes
    PRODUCT

cdef enum:
    # Cells of the points that are packed at a time: they stay in the second-level cache.
    BLOCK_CELLS = 16384

cdef struct Metric:
    Formula formula
    double p
    double divisor  # of a SQUARED or HAMMING sum
    bint fused  # whether squares may trade the last bit's portability for speed


cdef inline void finish(const Metric* metric, double* sums, Py_ssize_t count) noexcept nogil:
    """Turn sums into distances, under any formula that has one sum."""
    cdef Py_ssize_t i
    cdef double divisor = metric.divisor
    if metric.formula == EUCLIDEAN:
        for i in range(count):
            sums[i] = sqrt(sums[i])
    elif metric.formula == MINKOWSKI:
        for i in range(count):
            sums[i] = pow(sums[i], 1 / metric.p)
    elif divisor != 1:
        for i in range(count):
            sums[i] /= divisor


cdef inline double largest_sum(const Metric* metric, double distance) noexcept nogil:
    """Bound from above the sums that `finish` turns into `distance` or less."""
    if metric.formula == EUCLIDEAN:
        return distance * distance * (1 + 1e-15)
    if metric.formula == MINKOWSKI:
        return pow(distance * (1 + 1e-12), metric.p) * (1 + 1e-12)
    return distance * metric.divisor * (1 + 1e-15)


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit * unit


cdef cppclass Block:
    # Measures a batch of queries, TILE_ROWS at a time, against up to `capacity` packed points.
    Metric metric
    Py_ssize_t n_columns, capacity, n_points
    vector[double] queries, panels
    vector[double] distances, counts  # TILE_ROWS rows of `capacity`


cdef inline int prepare_block(
    Block* block, Metric metric, const Cells* queries, Py_ssize_t n_queries, Py_ssize_t n_points,
    Py_ssize_t n_columns,
) except -1 nogil:
    cdef Py_ssize_t i
    block.metric, block.n_columns = metric, n_columns
    block.capacity = round_up(min(n_points, BLOCK_CELLS // (n_columns + 2 * TILE_ROWS) + 1), WIDTH)
    block.queries.resize(round_up(n_queries, TILE_ROWS) * n_columns)
    block.panels.resize(block.capacity * n_columns)
    block.distances.resize(TILE_ROWS * block.capacity)
    block.counts.resize(TILE_ROWS * block.capacity)
    for i in range(n_queries):
        read_values(row_of(queries, i), 0, n_columns, &block.queries[i * n_columns], 1)
    return 0


cdef inline void pack_point(
    Block* block, const Cells* points, Py_ssize_t row, size_t position
) noexcept nogil:
    cdef double* panel = &block.panels[position // WIDTH * WIDTH * block.n_columns]
    read_values(row_of(points, row), 0, block.n_columns, panel + position % WIDTH, WIDTH)


cdef inline void pack_points(
    Block* block, const Cells* points, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Pack as many of the rows from `start` to `end` as fit."""
    cdef Py_ssize_t i
    block.n_points = min(block.capacity, end - start)
    for i in range(block.n_points):
        pack_point(block, points, start + i, i)


cdef inline void _sum_into(
    const term* kind, Block* block, Py_ssize_t first, double* out
) noexcept nogil:
    cdef Vector[double] sums[2 * TILE_ROWS]
    cdef Py_ssize_t panel, r, n_columns = block.n_columns, stride = block.capacity
    cdef const double* rows = &block.queries[first * n_columns]
    cdef const double* panels = block.panels.data()
    for panel in range((block.n_points + WIDTH - 1) // WIDTH):
        tile(kind, rows, panels + panel * WIDTH * n_columns, n_columns, &sums[0])
        if block.metric.formula == EUCLIDEAN:  # Here the roots overlap with the next tile.
            for r in range(2 * TILE_ROWS):
                sums[r] = vsqrt(sums[r])
        for r in range(TILE_ROWS):
            vstore[double](out + r * stride + panel * WIDTH, sums[2 * r])
            vstore[double](out + r * stride + panel * WIDTH + HALF, sums[2 * r + 1])


cdef inline void measure(Block* block, Py_ssize_t first) noexcept nogil:
    """Fill `distances` for the queries from `first` on."""
    cdef Formula formula = block.metric.formula
    cdef Powers powers = powers_of(block.metric.p)
    cdef double* out = block.distances.data()
    cdef double* counts = block.counts.data()
    cdef Py_ssize_t i, size = block.distances.size()
    if formula == EUCLIDEAN or formula == SQUARED:
        if block.metric.fused:
            _sum_into(<Squares*>NULL, block, first, out)
        else:
            _sum_into(<RoundedSquares*>NULL, block, first, out)
    elif formula == MANHATTAN:
        _sum_into(<Gaps*>NULL, block, first, out)
    elif formula == CHEBYSHEV:
        _sum_into(<WidestGap*>NULL, block, first, out)
    elif formula == MINKOWSKI:
        _sum_into(&powers, block, first, out)
    elif formula == HAMMING:
        _sum_into(<Mismatches*>NULL, block, first, out)
    elif formula == PRODUCT:
        _sum_into(<Products*>NULL, block, first, out)
    elif formula == JACCARD:
        _sum_into(<Squares*>NULL, block, first, out)
        _sum_into(<Products*>NULL, block, first, counts)
        for i in range(size):
            out[i] /= max(out[i] + counts[i], 1.0)
    else:
        _sum_into(<CappedGaps*>NULL, block, first, out)
        _sum_into(<Absences*>NULL, block, first, counts)
        for i in range(size):
            out[i] = out[i] / (block.n_columns - counts[i]) if counts[i] < block.n_columns else 1
    if formula != EUCLIDEAN:
        finish(&block.metric, out, size)
