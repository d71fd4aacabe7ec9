"""Draw rows with replacement, evenly or by weight, in O(1) a draw.

Weighted draws use Walker's alias method, with the table built in O(rows) as by Vose (1991): a draw
picks a slot evenly, then the slot's own row or its alias.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.random cimport next_random, uint128
from fastml._kernels.simd cimport RELAXED, atomic_load

import numpy as np

cdef enum:
    AHEAD = 256  # rows drawn before they are counted, so that their cache misses overlap

cdef struct Slot:
    double own_share
    int32_t rows[2]  # its own, then its alias


cdef class RowSampler:
    """Draws from `n_rows` rows. Rows of weight 0 have no slot, so they do not alter the draws."""

    cdef int64_t n_rows
    cdef vector[Slot] slots  # empty for even draws

    def __cinit__(self, int64_t n_rows, const double[::1] weights=None):
        self.n_rows = n_rows
        if weights is not None:
            with nogil:
                self.list_rows(&weights[0])
                self.share_out()

    cdef int list_rows(self, const double* weights) except -1 nogil:
        """Give each row a slot, with its weight over the mean."""
        self.slots.resize(self.n_rows)
        cdef Slot* slots = self.slots.data()
        cdef double total = 0
        cdef int64_t i, count = 0
        for i in range(self.n_rows):
            if weights[i] > 0:
                slots[count].own_share = weights[i]
                slots[count].rows[0] = slots[count].rows[1] = i
                count += 1
                total += weights[i]
        self.slots.resize(count)
        for i in range(count):
            slots[i].own_share = slots[i].own_share / total * count
        return 0

    cdef int share_out(self) except -1 nogil:
        """Top up each light slot from a heavy one, which may so become light."""
        cdef Slot* slots = self.slots.data()
        cdef int64_t i, count = self.slots.size(), n_light = 0, heavy = count
        cdef vector[int32_t] order = vector[int32_t](count)  # the light slots, then the heavy ones
        cdef Slot* giver
        for i in range(count):
            order[n_light] = order[heavy - 1] = i
            n_light += slots[i].own_share < 1
            heavy -= slots[i].own_share >= 1
        i = 0
        while i < heavy < count:
            giver = slots + order[heavy]
            slots[order[i]].rows[1] = giver.rows[0]
            giver.own_share = (giver.own_share + slots[order[i]].own_share) - 1
            heavy += giver.own_share < 1
            i += 1
        return 0

    def count_draws(self, uint64_t seed, int64_t n_draws, const int32_t[::1] stop):
        """Return how often each row comes up, as floats, which serve as weights."""
        result = np.zeros(self.n_rows)
        cdef double[::1] counts = result
        cdef uint64_t n_slots = self.slots.size() or self.n_rows
        cdef const Slot* slots = <Slot*>NULL if self.slots.empty() else self.slots.data()
        cdef uint128 point
        cdef double fraction
        cdef int64_t rows[AHEAD]
        cdef int64_t i, row, size
        with nogil:
            while n_draws and not atomic_load(&stop[0], RELAXED):
                size = min(n_draws, AHEAD)
                for i in range(size):
                    point = <uint128>next_random(&seed) * n_slots
                    row = <int64_t>(point >> 64)
                    if slots:  # the fraction that is left over decides within the slot
                        fraction = (<uint64_t>point >> 11) * 2.0**-53
                        row = slots[row].rows[fraction >= slots[row].own_share]
                    rows[i] = row
                for i in range(size):
                    counts[rows[i]] += 1
                n_draws -= size
        return result
