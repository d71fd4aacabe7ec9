"""Fisher's linear discriminant of a node's classes, on the numeric columns that best part them.

With z the centred columns, T their weighted products and s_k the weighted sum of class k's rows,
the direction b maximises sum_k (b's_k)^2 / w_k over b'Tb. With T = LL', that makes L'b the first
principal axis of the class means once they are multiplied by the inverse of L. Weights are shares
of the node's, and columns are divided by their ranges, so no unit matters and nothing overflows.

A node costs O(rows * (columns + terms^2) + terms^3).
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport nth_element, sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.growth.problem cimport AHEAD, Problem, Region, is_stopped, numbers_of
from fastml._kernels.nodes cimport Term
from fastml._kernels.simd cimport LANES, prefetch
from fastml._kernels.tiles cimport Ahead, add_products

cdef enum:
    MOST_TERMS = 32  # each costs a multiplication for every other term, in every row
    PACKED_ROWS = 64
    POWER_STEPS = 12  # an axis that is slow to emerge is hardly better than the next

cdef cppclass Discriminant:
    # For each column of the table. A scale is 1 over the range, or 0 if the column is of no use.
    vector[double] lows, highs, known, centres, scales, squares
    vector[pair[double, int32_t]] ranking
    # For each term.
    int64_t n_terms, stride
    int32_t columns[MOST_TERMS]
    Term terms[MOST_TERMS]
    double axis[MOST_TERMS]
    double products[MOST_TERMS * MOST_TERMS]  # T, and then L
    double packed[PACKED_ROWS * MOST_TERMS]
    double weighted[PACKED_ROWS * MOST_TERMS]
    # For each class.
    vector[double] class_weights, sums  # once the axis is found: reciprocals, and whitened


cdef inline int _survey(
    const Problem* problem, const Region* region, Discriminant* work
) except -1 nogil:
    """Find each column's mean and scale, and list those of use in `ranking`."""
    cdef int64_t i, j, n_columns = problem.n_columns
    refill(&work.lows, n_columns, INFINITY)
    refill(&work.highs, n_columns, -INFINITY)
    refill(&work.known, n_columns, 0)
    refill(&work.centres, n_columns, 0)
    refill(&work.scales, n_columns, 0)
    refill(&work.class_weights, region.n_classes, 0)
    cdef double* lows = work.lows.data()
    cdef double* highs = work.highs.data()
    cdef double* known = work.known.data()
    cdef double* centres = work.centres.data()
    cdef double share, value, unit = 1 / region.weight
    cdef const double* row
    for i in range(region.count):
        if is_stopped(problem):
            break
        prefetch(numbers_of(problem, region.samples[i + AHEAD].row))
        row, share = numbers_of(problem, region.samples[i].row), region.samples[i].weight * unit
        work.class_weights[region.samples[i].stat] += share
        for j in range(n_columns):
            lows[j] = row[j] if row[j] < lows[j] else lows[j]
            highs[j] = row[j] if row[j] > highs[j] else highs[j]
        for j in range(n_columns):
            value = row[j]
            known[j] += share * (value == value)
            centres[j] += share * (value if value == value else 0)
    work.ranking.clear()
    for j in range(n_columns):
        if problem.is_number[j] and 1e-300 < highs[j] - lows[j] < 1e300 and known[j] > 0:
            centres[j] /= known[j]
            work.scales[j] = 1 / (highs[j] - lows[j])
            work.ranking.push_back(pair[double, int32_t](0, j))
    return 0


cdef inline double _scaled(double value, double centre, double scale) noexcept nogil:
    cdef double scaled = (value - centre) * scale
    return scaled if scaled == scaled else 0


cdef inline int _keep_best_columns(
    const Problem* problem, const Region* region, Discriminant* work
) except -1 nogil:
    """Cut the ranking to the columns with the greatest share of variance between the classes."""
    cdef int64_t i, j, k, n_columns = problem.n_columns
    refill(&work.sums, region.n_classes * n_columns, 0)
    refill(&work.squares, n_columns, 1e-300)
    cdef const double* centres = work.centres.data()
    cdef const double* scales = work.scales.data()
    cdef double* squares = work.squares.data()
    cdef double share, value
    cdef const double* row
    cdef double* sums
    for i in range(region.count):
        if is_stopped(problem):
            break
        row = numbers_of(problem, region.samples[i].row)
        share = region.samples[i].weight / region.weight
        sums = work.sums.data() + region.samples[i].stat * n_columns
        for j in range(n_columns):
            value = _scaled(row[j], centres[j], scales[j])
            sums[j] += share * value
            squares[j] += share * value * value
    for i in range(<int64_t>work.ranking.size()):
        j, share = work.ranking[i].second, 0
        for k in range(region.n_classes):
            value = work.sums[k * n_columns + j]
            share += value * value / max(work.class_weights[k], 1e-300)
        work.ranking[i].first = -<float>(share / squares[j])  # rounded, so that equals tie
    nth_element(work.ranking.begin(), work.ranking.begin() + problem.n_terms, work.ranking.end())
    work.ranking.resize(problem.n_terms)
    return 0


cdef inline int _add_moments(
    const Problem* problem, const Region* region, Discriminant* work
) except -1 nogil:
    cdef int64_t i, j, size, start = 0, n_terms = work.n_terms, stride = work.stride
    cdef double centres[MOST_TERMS]
    cdef double scales[MOST_TERMS]
    cdef double* packed
    cdef double* weighted
    cdef double* sums
    cdef const double* row
    cdef double share, unit = 1 / region.weight
    refill(&work.sums, region.n_classes * stride, 0)
    for j in range(stride):
        centres[j] = work.centres[work.columns[j]]
        scales[j] = work.scales[work.columns[j]] if j < n_terms else 0
    for j in range(stride * stride):
        work.products[j] = 0
    while start < region.count and not is_stopped(problem):
        size = min(region.count - start, PACKED_ROWS)
        for i in range(size):
            row = numbers_of(problem, region.samples[start + i].row)
            for j in range(stride):
                work.packed[i * stride + j] = row[work.columns[j]]
        for i in range(size):
            packed, weighted = work.packed + i * stride, work.weighted + i * stride
            sums = work.sums.data() + region.samples[start + i].stat * stride
            share = region.samples[start + i].weight * unit
            for j in range(stride):
                packed[j] = _scaled(packed[j], centres[j], scales[j])
                weighted[j] = share * packed[j]
            for j in range(stride):
                sums[j] += weighted[j]
        add_products(
            work.weighted, work.packed, size, n_terms, stride, work.products,
            Ahead(<const char*>work.packed, 0),
        )
        start += size
    return 0


cdef inline double _dot(const double* left, const double* right, int64_t size) noexcept nogil:
    cdef double total = 0
    cdef int64_t i
    for i in range(size):
        total += left[i] * right[i]
    return total


cdef inline void _whiten(Discriminant* work, double* values, int64_t size) noexcept nogil:
    """Multiply by the inverse of L's first `size` rows. Its diagonal is kept as reciprocals."""
    cdef const double* row = work.products
    cdef int64_t j
    for j in range(size):
        values[j] = (values[j] - _dot(row, values, j)) * row[j]
        row += work.stride


cdef inline void _factorise(Discriminant* work, double ridge) noexcept nogil:
    """Cholesky's method, after raising T's diagonal by the share `ridge`."""
    cdef double* row = work.products
    cdef int64_t j
    for j in range(work.n_terms):
        work.terms[j].centre = work.centres[work.columns[j]]
        work.terms[j].spread = sqrt(row[j]) / work.scales[work.columns[j]]
        _whiten(work, row, j)
        row[j] = 1 / sqrt(row[j] * (1 + ridge) + 1e-300 - _dot(row, row, j))
        row += work.stride


cdef inline void _find_axis(const Region* region, Discriminant* work) noexcept nogil:
    """Find the whitened means' first axis by the power method, from the most telling mean."""
    cdef int64_t j, k, n_terms = work.n_terms
    cdef double next_axis[MOST_TERMS]
    cdef double along, longest = -1
    cdef double* sums
    for k in range(region.n_classes):
        sums = work.sums.data() + k * work.stride
        _whiten(work, sums, n_terms)
        work.class_weights[k] = 1 / max(work.class_weights[k], 1e-300)
        along = _dot(sums, sums, n_terms) * work.class_weights[k]
        if along > longest:
            longest = along
            for j in range(n_terms):
                work.axis[j] = sums[j]
    for _ in range(POWER_STEPS if region.n_classes > 2 else 0):
        for j in range(n_terms):
            next_axis[j] = 0
        for k in range(region.n_classes):
            sums = work.sums.data() + k * work.stride
            along = _dot(sums, work.axis, n_terms) * work.class_weights[k] / longest
            for j in range(n_terms):
                next_axis[j] += along * sums[j]
        for j in range(n_terms):
            work.axis[j] = next_axis[j]


cdef inline void regroup(
    const Region* region, const double* groups, Discriminant* work
) noexcept nogil:
    """Turn the axis to the discriminant of two groups, given each class's weight in one."""
    cdef int64_t j, k
    cdef double share
    for j in range(work.n_terms):
        work.axis[j] = 0
    for k in range(region.n_classes):
        share = groups[k] / region.weight * work.class_weights[k]
        for j in range(work.n_terms):
            work.axis[j] += share * work.sums[k * work.stride + j]


cdef inline bint set_weights(Discriminant* work) noexcept nogil:
    """Solve L'b for the axis. Scale b to add 1 for a deviation of its weightiest column."""
    cdef int64_t i, j = work.n_terms
    cdef double* weights = work.axis
    cdef double effect, greatest = 0
    while j:
        j -= 1
        weights[j] *= work.products[j * work.stride + j]
        for i in range(j):
            weights[i] -= weights[j] * work.products[j * work.stride + i]
        effect = weights[j] * (work.scales[work.columns[j]] * work.terms[j].spread)
        greatest = effect if abs(effect) > abs(greatest) * (1 - 1e-6) else greatest
    for j in range(work.n_terms):
        work.terms[j].weight = weights[j] / greatest * work.scales[work.columns[j]]
        if not abs(work.terms[j].weight) < INFINITY:
            return False
    return True


cdef inline int fit_discriminant(
    const Problem* problem, const Region* region, Discriminant* work
) except -1 nogil:
    """Find the axis, and the terms but for their weights; false if too few columns vary."""
    cdef int64_t j
    _survey(problem, region, work)
    if work.ranking.size() < 2:
        return False
    if work.ranking.size() > <size_t>problem.n_terms:
        _keep_best_columns(problem, region, work)
    work.n_terms = work.ranking.size()
    work.stride = work.n_terms + LANES - 1 & -LANES
    for j in range(MOST_TERMS):
        work.columns[j] = work.ranking[j if j < work.n_terms else 0].second
        work.terms[j] = Term(0, 0, 0)
    sort(work.columns, work.columns + work.n_terms)
    _add_moments(problem, region, work)
    # Few rows cannot tell how the columns move together, so their correlations are shrunk.
    _factorise(work, max(0.1 * work.n_terms * problem.case_weight / region.weight, 1e-6))
    _find_axis(region, work)
    return True
