"""Rows as small integers, for the screen.

Clipping cells to a range and pulling rows onto a ball never move two rows apart. So bounds from
below on a distance need only allow for the rounding itself.
Each function takes a row that is padded with zeros to a multiple of PADDING.
"""

from libc.math cimport rint, sqrt
from libc.stdint cimport int32_t, uint16_t, uint32_t

from fastml._kernels.panels cimport TILE_ROWS
from fastml._kernels.simd cimport (
    HALF, LANES, Vector, vdot_bytes, vload, vmax, vmin, vsettled, vsplat, vstore, vsum_pairs,
    vtotal,
)

cdef enum:
    PADDING = 4 * HALF
    # With the screen's MAX_COLUMNS, rounded rows fit in int16 and scores in int32.
    RADIUS = 32000
    # Bytes lie within plus or minus BYTE_LIMIT, so a query's are positive after BYTE_SHIFT.
    BYTE_LIMIT = 63
    BYTE_SHIFT = 64
    # The longest that a row's even or odd bytes may be: a dot product of two fits in int16.
    BYTE_RADIUS = 181

cdef struct ByteRow:
    int32_t norm  # the squared length, less what covers its part of the rounding
    uint16_t offsets[2]  # which take a query's BYTE_SHIFT out of the even and odd sums again


cdef inline Vector[double] _rounded(Vector[double] cells) noexcept nogil:
    cdef Vector[double] rounder = vsplat[double](1.5 * 2.0**52)
    return cells + rounder - rounder


cdef inline double _squared_length(const double* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef Vector[double] cells, squares = vsplat[double](0)
    for j in range((count + HALF - 1) // HALF):
        cells = vload[double](row + j * HALF)
        squares = squares + cells * cells
    return vtotal(squares)


cdef inline bint place(
    double* row, Py_ssize_t n_columns, const double* centre, double unit
) noexcept nogil:
    """Put a row in the ball's units. Say whether it had to be pulled in."""
    cdef Py_ssize_t j
    cdef double factor = 1 / unit
    for j in range(n_columns):
        row[j] = (row[j] - centre[j]) * factor
    if _squared_length(row, n_columns) <= <double>RADIUS * RADIUS:
        return False
    for j in range(n_columns):  # Onto a cube first, where nothing overflows.
        row[j] = min(<double>RADIUS, max(-<double>RADIUS, row[j])) if row[j] == row[j] else 0
    factor = RADIUS / max(sqrt(_squared_length(row, n_columns)), <double>RADIUS)
    for j in range(n_columns):
        row[j] *= factor
    return True


cdef inline int32_t round_to_pairs(
    const double* row, Py_ssize_t n_pairs, double sign, int32_t* pairs
) noexcept nogil:
    """Round a placed row to pairs of int16, and return its squared length."""
    cdef Py_ssize_t j
    cdef int32_t first, second, norm = 0
    for j in range(n_pairs):
        first, second = <int32_t>rint(sign * row[2 * j]), <int32_t>rint(sign * row[2 * j + 1])
        pairs[j] = <uint32_t>second << 16 | first & 0xFFFF
        norm += first * first + second * second
    return norm


cdef inline ByteRow round_to_quads(
    const double* row, Py_ssize_t n_quads, double scale, int32_t shift, int32_t* quads,
    double* part,
) noexcept nogil:
    """Round `scale` times a placed row to fours of int8: two even columns, then two odd ones.

    `shift` is added to each byte. `part` is work space for half of a row.

    Let rows a and b round to a + e and b + f, with the midpoints m and n. Their dot product then
    changes by e.n + f.m, and 2 |e.n| <= w |e|^2 + |n|^2 / w for any weight w. Each row takes its
    own two terms off its norm, so norm(a) + norm(b) - 2 (a + e).(b + f) <= |a - b|^2.
    """
    cdef Py_ssize_t j, odd, n_vectors = (2 * n_quads + HALF - 1) // HALF
    cdef int32_t first, second, total
    cdef uint32_t pair
    cdef ByteRow result
    cdef double radius = BYTE_RADIUS - sqrt(n_quads / 2.0)  # Rounding may add that much.
    cdef double weight = radius * sqrt(5.0 / n_quads)  # a typical |m| / |e|
    cdef Vector[double] limit = vsplat[double](BYTE_LIMIT), zero = vsplat[double](0)
    cdef Vector[double] cells, whole, factor, squares = zero, errors = zero, middles = zero
    for odd in range(2):
        for j in range(n_vectors * HALF):
            part[j] = scale * row[2 * j + odd]
        for j in range(n_vectors):
            vstore(part + j * HALF, vmin(limit, vmax(zero - limit, vload(part + j * HALF))))
        factor = vsplat[double](radius / max(sqrt(_squared_length(part, 2 * n_quads)), radius))
        for j in range(n_vectors):
            cells = factor * vload(part + j * HALF)
            whole = _rounded(cells)
            vstore(part + j * HALF, whole)
            squares = squares + cells * cells
            errors = errors + (whole - cells) * (whole - cells)
            middles = middles + (whole + cells) * (whole + cells)
        total = 0
        for j in range(n_quads):
            first, second = <int32_t>part[2 * j], <int32_t>part[2 * j + 1]
            pair = (second + shift & 0xFF) << 8 | first + shift & 0xFF
            quads[j] = pair << 16 | <uint32_t>quads[j] >> 16
            total += first + second
        result.offsets[odd] = <uint16_t>(-BYTE_SHIFT * total)
    cdef double norm = vtotal(squares) - weight * vtotal(errors) - vtotal(middles) / 4 / weight
    result.norm = <int32_t>norm - 2  # which covers the rounding of floats
    return result


cdef inline void byte_tile(
    const int32_t* rows, const int32_t* panel, const uint16_t* offsets, Py_ssize_t n_quads,
    Vector[int32_t]* sums,
) noexcept nogil:
    """Do as `tile` for dot products of shifted rows. Sums may wrap on the way, but end in range."""
    cdef int r
    cdef Py_ssize_t j
    cdef Vector[int32_t] cell, left, right
    cdef Vector[uint16_t] totals[2 * TILE_ROWS]
    for r in range(2 * TILE_ROWS):
        totals[r] = vload[uint16_t](offsets + (r & 1) * 2 * LANES)
    for j in range(n_quads):
        left, right = vload(panel + 2 * j * LANES), vload(panel + (2 * j + 1) * LANES)
        for r in range(TILE_ROWS):
            cell = vsplat(rows[r * n_quads + j])
            totals[2 * r] = vsettled[uint16_t](totals[2 * r] + vdot_bytes(cell, left))
            totals[2 * r + 1] = vsettled[uint16_t](totals[2 * r + 1] + vdot_bytes(cell, right))
    for r in range(2 * TILE_ROWS):
        sums[r] = vsum_pairs(totals[r])
