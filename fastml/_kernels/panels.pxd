"""Sums over the columns of a term in a[j] and b[j], for many pairs of rows a and b at once.

One side is packed in panels. A panel holds two vectors' worth of rows, column by column, so
cell j of its row i lies at j * width + i. The other side is plain contiguous rows. `tile` keeps the
sums of TILE_ROWS rows against one panel in registers, and `strip` those of one row. Each pair has a
lane to itself and adds its columns in order, so its sum does not depend on the pairs around it.

The term is chosen at compile time, by the type of a null pointer: `tile(<Products*>NULL, ...)`.
"""

from libc.math cimport pow
from libc.stdint cimport int32_t

from fastml._kernels.simd cimport (
    HALF, LANES, Vector, vabs, vdot_pairs, vload, vload_as, vmax, vmin, vmultiply_add, vsettled,
    vsplat, vsqrt, vunequal,
)

cdef enum:
    # Twelve sums and their operands fill the sixteen registers of AVX2.
    TILE_ROWS = 6
    WIDTH = LANES  # rows in a panel of doubles; one of float or int32 holds twice as many
    # Up to here a whole or half power is quicker by products and a root than by `pow`.
    MULTIPLIED_POWER = 32

ctypedef fused real:
    float
    double

ctypedef fused stored:
    float
    double

ctypedef fused lane:
    float
    double
    int32_t  # two int16 columns, for Products only

cdef struct Products:  # a b
    char unused
cdef struct Squares:  # (a - b)^2, with one rounding where the CPU can fuse
    char unused
cdef struct RoundedSquares:  # the same, with the bits that NumPy gives, on every CPU
    char unused
cdef struct Gaps:  # |a - b|
    char unused
cdef struct WidestGap:  # |a - b|, of which the largest is kept in place of the sum
    char unused
cdef struct Powers:  # |a - b|^p; the one term whose pointer is read, and for doubles only
    double p
    int n_halves  # 2 p, or 0 if the power needs `pow`
cdef struct Mismatches:  # a != b
    char unused
cdef struct CappedGaps:  # min(|a - b|, 1), or 0 if either is NaN
    char unused
cdef struct Absences:  # 1 if either is NaN
    char unused

ctypedef fused term:
    Products
    Squares
    RoundedSquares
    Gaps
    WidestGap
    Powers
    Mismatches
    CappedGaps
    Absences


cdef inline Powers powers_of(double p) noexcept nogil:
    return Powers(p, <int>(2 * p) if p <= MULTIPLIED_POWER and 2 * p == <int>(2 * p) else 0)


cdef inline Vector[double] raised(const Powers* powers, Vector[double] gaps) noexcept nogil:
    """|gaps|^p. It never falls as a gap grows, which the KD-tree's bounds rely on."""
    cdef int i
    gaps = vabs(gaps)
    if powers.n_halves == 0:
        for i in range(HALF):
            gaps[i] = pow(gaps[i], powers.p)
        return gaps
    cdef Vector[double] product = vsqrt(gaps) if powers.n_halves & 1 else gaps
    for _ in range((powers.n_halves - 1) >> 1):
        product = product * gaps
    return vsettled(product)


cdef inline Vector[lane] add_term(
    const term* kind, const lane* _, Vector[lane] total, Vector[lane] a, Vector[lane] b
) noexcept nogil:
    cdef Vector[lane] gap = a - b
    if lane is int32_t:
        return vsettled(total + vdot_pairs(a, b))
    elif term is Products:
        return vmultiply_add(a, b, total)
    elif term is Squares:
        return vmultiply_add(gap, gap, total)
    elif term is RoundedSquares:
        return total + vsettled(gap * gap)
    elif term is Gaps:
        return total + vabs(gap)
    elif term is WidestGap:
        return vmax(total, vabs(gap))
    elif term is Powers and lane is double:
        return total + raised(kind, gap)
    elif term is Mismatches:
        return total + vunequal(a, b)
    elif term is CappedGaps:
        return total + vmin(vsplat(<lane>1), vmax(vabs(gap), vsplat(<lane>0)))
    else:
        return total + vunequal(gap, gap)


cdef inline void tile(
    const term* kind, const lane* rows, const lane* panel, Py_ssize_t n_columns, Vector[lane]* sums
) noexcept nogil:
    """Set sums[2 r] and sums[2 r + 1] to row r's sums, for each of TILE_ROWS rows."""
    cdef int r, half = 4 * LANES // sizeof(lane)
    cdef Py_ssize_t j
    cdef Vector[lane] cell, left, right
    cdef Vector[lane] totals[2 * TILE_ROWS]
    for r in range(2 * TILE_ROWS):
        totals[r] = vsplat(<lane>0)
    for j in range(n_columns):
        left, right = vload(panel + 2 * j * half), vload(panel + (2 * j + 1) * half)
        for r in range(TILE_ROWS):
            cell = vsplat(rows[r * n_columns + j])
            totals[2 * r] = add_term(kind, rows, totals[2 * r], cell, left)
            totals[2 * r + 1] = add_term(kind, rows, totals[2 * r + 1], cell, right)
    for r in range(2 * TILE_ROWS):
        sums[r] = totals[r]


cdef inline void strip(
    const term* kind, const lane* row, const stored* panel, Py_ssize_t n_columns, Vector[lane]* sums
) noexcept nogil:
    """Set sums[0] and sums[1] to one row's sums. The panel may be stored in a narrower type."""
    cdef int half = 4 * LANES // sizeof(lane)
    cdef Py_ssize_t j
    cdef Vector[lane] cell, left = vsplat(<lane>0), right = left
    for j in range(n_columns):
        cell = vsplat(row[j])
        left = add_term(kind, row, left, cell, vload_as(row, panel + 2 * j * half))
        right = add_term(kind, row, right, cell, vload_as(row, panel + (2 * j + 1) * half))
    sums[0], sums[1] = left, right


cdef inline object aligned_zeros(tuple shape, dtype):
    """Return an array that starts on a cache line, so that no vector straddles two."""
    import numpy as np

    memory = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)
