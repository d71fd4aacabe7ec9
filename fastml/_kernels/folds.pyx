"""Shuffle rows, deal groups of them into folds, and part them into a fold and the rest.

Shuffling and parting are O(rows) and free of branches. Dealing is O(groups * classes * folds).
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastml._kernels.simd cimport bit_length

import numpy as np

cdef extern from "<random>" nogil:
    """
    // std::mt19937 on 32-bit words, so that a vector holds twice as many as of its 64-bit ones.
    using Twister = std::mersenne_twister_engine<uint32_t, 32, 624, 397, 31, 0x9908b0df, 11,
        0xffffffff, 7, 0x9d2c5680, 15, 0xefc60000, 18, 1812433253>;
    """
    cdef cppclass Twister:
        void seed(uint32_t)
        uint32_t operator()()

cdef enum:
    BATCH = 512  # places drawn before any is swapped, so that the swaps' cache misses overlap


cdef class Shuffler:
    """Fisher-Yates shuffles of under 2**32 items, with the draws of NumPy's `RandomState(seed)`."""

    cdef Twister twister

    def __cinit__(self, uint32_t seed):
        self.twister.seed(seed)

    def shuffle(self, int64_t[::1] items):
        """Shuffle in place."""
        cdef uint32_t[BATCH] places
        cdef int64_t last = items.shape[0] - 1, size, drawn, place
        cdef uint32_t mask
        with nogil:
            while last > 0:
                mask = (<uint64_t>1 << bit_length(last)) - 1
                size, drawn = min(<int64_t>BATCH, last - (mask >> 1)), 0
                while drawn < size:
                    place = places[drawn] = self.twister() & mask
                    drawn += place <= last - drawn
                for drawn in range(size):
                    place = places[drawn]
                    items[last], items[place] = items[place], items[last]
                    last -= 1

    def permutation(self, Py_ssize_t count):
        """Return 0 to `count` - 1 in a random order."""
        items = np.arange(count, dtype=np.int64)
        self.shuffle(items)
        return items


def deal_groups(const double[:, ::1] loads, Py_ssize_t n_folds):
    """Return a fold for each group, whose `loads` have a column a class.

    Each in turn goes where it adds least to the sum of the squares of the folds' loads, which is
    least when they are even. Of equal folds it takes the lightest, and then the first.
    """
    cdef Py_ssize_t n_classes = loads.shape[1], group, fold, best, k
    cdef double[:, ::1] held = np.zeros((n_folds, n_classes))
    cdef double[::1] totals = np.zeros(n_folds)
    cdef double overlap, least = 0
    chosen = np.empty(loads.shape[0], np.int32)
    cdef int32_t[::1] folds = chosen
    with nogil:
        for group in range(loads.shape[0]):
            best = 0
            for fold in range(n_folds):
                overlap = 0
                for k in range(n_classes):
                    overlap += held[fold, k] * loads[group, k]
                if not fold or overlap < least or overlap == least and totals[fold] < totals[best]:
                    best, least = fold, overlap
            folds[group] = best
            for k in range(n_classes):
                held[best, k] += loads[group, k]
                totals[best] += loads[group, k]
    return chosen


def part_rows(const int32_t[::1] folds, int32_t fold):
    """Return the rows outside `fold` and those in it, each ascending."""
    cdef Py_ssize_t n_rows = folds.shape[0], size = 0, row, n_inside = 0
    with nogil:
        for row in range(n_rows):
            size += folds[row] == fold
    # Each row is written to both, so each needs one spare place.
    rest, held = np.empty(n_rows - size + 1, np.int64), np.empty(size + 1, np.int64)
    cdef int64_t[::1] outside = rest, inside = held
    with nogil:
        for row in range(n_rows):
            outside[row - n_inside] = inside[n_inside] = row
            n_inside += folds[row] == fold
    return rest[: n_rows - size], held[:size]
