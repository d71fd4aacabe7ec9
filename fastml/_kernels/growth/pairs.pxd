"""The best subset of a category's levels under absolute error, in O(levels * n log n).

No one order of the levels has it as a prefix. But if the two sides predict a and b, each level
joins the side where it costs less, so the search is for the best pair (a, b), one on either side of
the median. A level's cost is convex in the prediction, and so the best b never falls as a rises:
the best b for the middle a divides the candidates for the others.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._kernels.growth.problem cimport MOST_SUBSET_LEVELS
from fastml._kernels.simd cimport HALF, dload, dmin, dsplat, dstore, dsum, vd

cdef enum:
    ROOM = MOST_SUBSET_LEVELS + 8  # for gaps too, in whole vectors

cdef struct Point:
    double value, weight
    int32_t level

cdef struct Lines:  # each level's cost, as a line in the prediction, about one point
    int64_t point
    double slopes[ROOM]
    double bases[ROOM]

cdef cppclass Pairs:
    vector[Point] points  # in order of value
    int64_t width  # the levels, in whole vectors
    double cost  # of the best pair
    double leanings[ROOM]  # how much more each level costs at its a than at its b


cdef inline void _copy(const Pairs* pairs, const Lines* source, Lines* target) noexcept nogil:
    cdef int64_t i
    target.point = source.point
    for i in range(pairs.width // HALF):
        dstore(target.slopes + i * HALF, dload(source.slopes + i * HALF))
        dstore(target.bases + i * HALF, dload(source.bases + i * HALF))


cdef inline void _advance(const Pairs* pairs, Lines* lines, int64_t point) noexcept nogil:
    cdef const Point* points = pairs.points.const_data()
    cdef int64_t i
    for i in range(lines.point, point):
        lines.slopes[points[i].level] += 2 * points[i].weight
        lines.bases[points[i].level] -= 2 * points[i].weight * points[i].value
    lines.point = point


cdef inline vd _costs(const Pairs* pairs, const Lines* lines, int64_t level) noexcept nogil:
    cdef vd value = dsplat(pairs.points[lines.point].value)
    return dload(lines.bases + level) + dload(lines.slopes + level) * value


cdef inline void _search(
    Pairs* pairs, const Lines* first_a, int64_t last_a, const Lines* first_b, int64_t last_b
) noexcept nogil:
    cdef Lines a, b
    cdef int64_t i, point, best_b = first_b.point
    cdef double cost, least = INFINITY
    cdef vd costs
    _copy(pairs, first_a, &a)
    _copy(pairs, first_b, &b)
    _advance(pairs, &a, (a.point + last_a) // 2)
    for point in range(first_b.point, last_b + 1):
        _advance(pairs, &b, point)
        costs = dsplat(0)
        for i in range(pairs.width // HALF):
            costs += dmin(_costs(pairs, &a, i * HALF), _costs(pairs, &b, i * HALF))
        cost = dsum(costs)
        best_b, least = point if cost < least else best_b, min(cost, least)
    _copy(pairs, first_b, &b)
    _advance(pairs, &b, best_b)
    if least < pairs.cost:
        pairs.cost = least
        for i in range(pairs.width // HALF):
            costs = _costs(pairs, &a, i * HALF) - _costs(pairs, &b, i * HALF)
            dstore(pairs.leanings + i * HALF, costs)
    if first_a.point < a.point:
        _search(pairs, first_a, a.point - 1, first_b, best_b)
    if a.point < last_a:
        _advance(pairs, &a, a.point + 1)
        _search(pairs, &a, last_a, &b, last_b)


cdef inline void find_best_pair(Pairs* pairs, int n_levels) noexcept nogil:
    """Set `cost` and `leanings` for the `points`."""
    cdef const Point* points = pairs.points.data()
    cdef int64_t i, median = 0, count = pairs.points.size()
    cdef double rest = 0
    cdef Lines a, b
    memset(&a, 0, sizeof(Lines))
    for i in range(count):
        a.slopes[points[i].level] -= points[i].weight
        a.bases[points[i].level] += points[i].weight * points[i].value
        rest += points[i].weight / 2
    while rest > points[median].weight:
        rest -= points[median].weight
        median += 1
    pairs.width, pairs.cost, b = n_levels + HALF - 1 & -HALF, INFINITY, a
    _advance(pairs, &b, median)
    _search(pairs, &a, median, &b, count - 1)
