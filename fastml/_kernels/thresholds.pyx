"""Compare the scores of two classes, once each class's are sorted ascending. Every pass is O(rows).

Sorting the classes apart needs no row numbers, so a plain vectorised sort does it.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from fastml._kernels.simd cimport HALF, dless, dload, dselect, dsplat, dsum, vd

import numpy as np

cdef enum:
    GROUP = 16  # scores compared at once: more cost comparisons; fewer, mispredicted branches


def part_by_class(const double[::1] values, const uint8_t[::1] is_positive):
    """Return the values of the negative rows, and those of the positive rows in reverse."""
    result = np.empty(values.shape[0])
    cdef double[::1] parted = result
    cdef Py_ssize_t row, front = 0, back = values.shape[0] - 1
    cdef bint positive
    with nogil:
        for row in range(values.shape[0]):
            positive = is_positive[row] != 0
            parted[front] = parted[back] = values[row]  # the wrong one is overwritten later
            front += not positive
            back -= positive
    return result[:front], result[front:]


def count_pairs_below(const double[::1] lower, const double[::1] upper):
    """Count the pairs of one value from each array in which that from `lower` is strictly less."""
    cdef double[GROUP] group
    cdef vd[GROUP] below  # only GROUP / HALF of them are used
    cdef vd value, one = dsplat(1), zero = dsplat(0)
    cdef int64_t total = 0
    cdef Py_ssize_t start = 0, passed = 0, size, place
    cdef double highest
    with nogil:
        for place in range(GROUP // HALF):
            below[place] = zero
        while start < upper.shape[0]:
            size = min(<Py_ssize_t>GROUP, upper.shape[0] - start)
            for place in range(GROUP):
                group[place] = upper[start + place] if place < size else -INFINITY
            # What an earlier group has passed is below all of this one.
            total += passed * size
            highest = upper[start + size - 1]
            while passed < lower.shape[0] and lower[passed] < highest:
                value = dsplat(lower[passed])
                for place in range(GROUP // HALF):
                    below[place] += dselect(dless(value, dload(&group[place * HALF])), one, zero)
                passed += 1
            start += size
        for place in range(GROUP // HALF):
            total += <int64_t>dsum(below[place])
    return total


def sweep(
    const double[::1] negatives,
    const double[::1] negative_weights,
    const double[::1] positives,
    const double[::1] positive_weights,
):
    """Lower a threshold from infinity through each distinct score.

    Returns the thresholds, and the weight of the negatives and of the positives at or above each.
    """
    cdef Py_ssize_t i = negatives.shape[0] - 1, j = positives.shape[0] - 1, point = 0
    result = np.empty((3, i + j + 3))
    cdef double[::1] thresholds = result[0], false_counts = result[1], true_counts = result[2]
    cdef bint is_weighted = negative_weights is not None, takes_negative, takes_positive
    cdef double negative, positive, score, last = INFINITY, n_false = 0, n_true = 0
    thresholds[0], false_counts[0], true_counts[0] = INFINITY, 0, 0
    with nogil:
        while i >= 0 or j >= 0:
            negative = negatives[i] if i >= 0 else -INFINITY
            positive = positives[j] if j >= 0 else -INFINITY
            takes_negative, takes_positive = negative >= positive, positive >= negative
            n_false += takes_negative * (negative_weights[i] if is_weighted and i >= 0 else 1.0)
            n_true += takes_positive * (positive_weights[j] if is_weighted and j >= 0 else 1.0)
            i -= takes_negative
            j -= takes_positive
            score = max(negative, positive)
            point += score != last
            last = score
            thresholds[point], false_counts[point], true_counts[point] = score, n_false, n_true
    return result[:, : point + 1]


def upper_hull(const double[::1] x, const double[::1] y):
    """Return the positions of the upper convex hull's corners, of points sorted by x, then y."""
    result = np.empty(x.shape[0], np.int64)
    cdef int64_t[::1] hull = result
    cdef Py_ssize_t point, size = 0, a, b
    with nogil:
        for point in range(x.shape[0]):
            while size >= 2:
                a, b = hull[size - 2], hull[size - 1]
                if (y[b] - y[a]) * (x[point] - x[b]) > (y[point] - y[b]) * (x[b] - x[a]):
                    break
                size -= 1
            hull[size] = point
            size += 1
    return result[:size].copy()
