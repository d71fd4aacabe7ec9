"""Turn each row's class scores into probabilities, or their logarithms."""

from libc.math cimport log1p
from libcpp.vector cimport vector

from fastml._kernels.simd cimport HALF, dexp, dless, dload, dmax, dselect, dsplat, dstore, vd, vmask

cdef enum:
    TILE_ROWS = 16  # They lie class by class, so that even two classes fill the vectors.


def normalise(const double[:, ::1] scores, bint logarithms, double[:, ::1] out):
    """Write the softmax of each row. A single score is that of a second class against 0."""
    cdef Py_ssize_t k = out.shape[1], start = 0, count, i, j
    cdef vector[double] space = vector[double](k * TILE_ROWS)
    cdef double* tile = space.data()
    with nogil:
        while start < out.shape[0]:
            count = min(<Py_ssize_t>TILE_ROWS, out.shape[0] - start)
            for j in range(scores.shape[1]):
                for i in range(count):
                    tile[j * TILE_ROWS + i] = scores[start + i, j]
            for i in range(TILE_ROWS if scores.shape[1] < k else 0):
                tile[i], tile[TILE_ROWS + i] = min(-tile[i], 0.0), min(tile[i], 0.0)
            for i in range((count + HALF - 1) // HALF):
                normalise_lanes(tile + i * HALF, k, logarithms)
            for j in range(k):
                for i in range(count):
                    out[start + i, j] = tile[j * TILE_ROWS + i]
            start += count


cdef inline void normalise_lanes(double* tile, Py_ssize_t k, bint logarithms) noexcept nogil:
    cdef vd zero = dsplat(0), one = dsplat(1), top = dload(tile), rest = zero, n_ties = -one
    cdef vd gap, power
    cdef vmask is_lower
    cdef double lanes[HALF]
    cdef Py_ssize_t j
    for j in range(1, k):
        top = dmax(dload(tile + j * TILE_ROWS), top)
    # The top's own power of 1 stays out of the sum, where it would swallow the others' digits.
    for j in range(k):
        gap = dload(tile + j * TILE_ROWS) - top
        power, is_lower = dexp(gap), dless(gap, zero)
        rest += dselect(is_lower, power, zero)
        n_ties += dselect(is_lower, zero, one)
        dstore(tile + j * TILE_ROWS, gap if logarithms else power)
    rest += n_ties
    if logarithms:
        dstore(lanes, rest)
        for j in range(HALF):
            lanes[j] = log1p(lanes[j])
        for j in range(k):
            dstore(tile + j * TILE_ROWS, dload(tile + j * TILE_ROWS) - dload(lanes))
    else:
        rest = one / (one + rest)
        for j in range(k):
            dstore(tile + j * TILE_ROWS, dload(tile + j * TILE_ROWS) * rest)
