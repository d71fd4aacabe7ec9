"""Draw rows with replacement, evenly or by weight, in O(1) a draw.

Weighted draws use Walker's alias method, with the table built in O(rows) as by Vose (1991): a draw
picks a slot evenly, then the slot's own row or its alias.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.random cimport next_random, uint128
from fastml._kernels.simd cimport RELAXED, atomic_load

import numpy as np

cdef struct Slot:
    double own_share
    int32_t rows[2]  # its own, then its alias


cdef class RowSampler:
    """Draws from `n_rows` rows. Rows of weight 0 have no slot, so they do not alter the draws."""

    cdef int64_t n_rows
    cdef vector[Slot] slots  # empty for even draws

    def __cinit__(self, int64_t n_rows, const double[::1] weights=None):
        cdef vector[int32_t] light, heavy
        cdef Slot slot
        cdef Slot* giver
        cdef double total = 0
        cdef int32_t i
        self.n_rows = n_rows
        if weights is None:
            return
        with nogil:
            for i in range(n_rows):
                if weights[i] > 0:
                    slot.own_share, slot.rows[0], slot.rows[1] = weights[i], i, i
                    self.slots.push_back(slot)
                    total += weights[i]
            for i in range(<int32_t>self.slots.size()):
                self.slots[i].own_share = self.slots[i].own_share / total * self.slots.size()
                if self.slots[i].own_share < 1:
                    light.push_back(i)
                else:
                    heavy.push_back(i)
            while not (light.empty() or heavy.empty()):
                i, giver = light.back(), &self.slots[heavy.back()]
                light.pop_back()
                self.slots[i].rows[1] = giver.rows[0]
                giver.own_share = (giver.own_share + self.slots[i].own_share) - 1
                if giver.own_share < 1:
                    light.push_back(heavy.back())
                    heavy.pop_back()

    def count_draws(self, uint64_t seed, int64_t n_draws, const int32_t[::1] stop):
        """Return how often each row comes up, as floats, which serve as weights."""
        result = np.zeros(self.n_rows)
        cdef double[::1] counts = result
        cdef uint64_t n_slots = self.slots.size() or self.n_rows
        cdef const Slot* slots = <Slot*>NULL if self.slots.empty() else self.slots.data()
        cdef uint128 point
        cdef double fraction
        cdef int64_t i, row
        with nogil:
            for i in range(n_draws):
                point = <uint128>next_random(&seed) * n_slots
                row = <int64_t>(point >> 64)
                if slots:  # the fraction that is left over decides within the slot
                    fraction = (<uint64_t>point >> 11) * 2.0**-53
                    row = slots[row].rows[fraction >= slots[row].own_share]
                counts[row] += 1
                if not i & 0xFFFF and atomic_load(&stop[0], RELAXED):
                    break
        return result
