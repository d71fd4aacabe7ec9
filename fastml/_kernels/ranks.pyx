"""Dense ranks: replace each value by its place among the distinct values of its column.

Present values get 1 to L and NaN gets L + 1. A column with few distinct values is hashed, in
O(n), and only those values are sorted. Any other is sorted whole by NumPy's vectorised sort, as
words that hold a value's leading bits above its row; values that share those bits are then put
in order one group at a time. Work space is two words a row.
"""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport (
    INT64_MAX, INT64_MIN, UINT64_MAX, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport is_sorted, sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Column, borrow, read_values, value_at
from fastml._kernels.simd cimport bit_length

import numpy as np

cdef enum:
    BLOCK = 512  # values converted at a time
    MOST_HASHED = 8192  # distinct values; a larger hash table would leave the L2 cache


cdef inline uint64_t key_of(double value) noexcept nogil:
    """An integer that sorts as the value does: never 0, one for -0 and 0, the largest for NaN."""
    cdef int64_t bits, sign
    memcpy(&bits, &value, 8)
    sign = bits >> 63
    return UINT64_MAX if isnan(value) else <uint64_t>((bits & INT64_MAX ^ sign) - sign) ^ INT64_MIN


cdef class ColumnRanker:
    """Ranks columns of `n_rows` values, one after another, in one work space."""

    cdef readonly int64_t n_distinct  # of the last column, NaN aside
    cdef readonly bint has_gaps, has_infinity
    cdef Py_ssize_t n_rows
    cdef object words_array, ranks_array
    cdef uint64_t[::1] words
    cdef uint32_t[::1] ranks
    cdef vector[uint64_t] slot_keys
    cdef vector[uint32_t] slot_ranks
    cdef vector[pair[uint64_t, uint32_t]] group

    def __cinit__(self, Py_ssize_t n_rows):
        self.n_rows = n_rows
        self.words = self.words_array = np.empty(n_rows, np.uint64)
        self.ranks = self.ranks_array = np.empty(n_rows, np.uint32)
        # A table that is at most a quarter full seldom makes a look-up probe twice.
        self.slot_keys.resize(4 << bit_length(min(n_rows, MOST_HASHED - 1)))
        self.slot_ranks.resize(self.slot_keys.size())

    def rank(self, values):
        """Return the ranks of a 1-D array. The next call overwrites them."""
        cdef Column column = borrow(values, NULL)
        cdef bint is_hashed, is_cut
        with nogil:
            is_hashed = self.hash(column)
            if not is_hashed:
                is_cut = self.pack(column)
        if not is_hashed:
            self.words_array.sort()
            with nogil:
                self.unpack(column, is_cut)
        return self.ranks_array

    cdef int hash(self, Column column) except -1 nogil:
        """Rank the column through a hash table; false if it has too many distinct values."""
        cdef double values[BLOCK]
        cdef uint64_t* keys = self.slot_keys.data()
        cdef uint32_t* ranks = &self.ranks[0]
        cdef uint64_t key, last = self.slot_keys.size() - 1
        cdef int shift = 64 - bit_length(last)
        cdef Py_ssize_t start = 0, count, i, probes = 0
        cdef uint32_t slot
        memset(keys, 0, self.slot_keys.size() * sizeof(uint64_t))
        self.group.clear()
        while start < self.n_rows:
            count = min(BLOCK, self.n_rows - start)
            read_values(column, start, count, values, 1)
            for i in range(count):
                key = key_of(values[i])
                slot = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> shift
                while keys[slot] != key:
                    if keys[slot] == 0:
                        keys[slot] = key
                        self.group.push_back(pair[uint64_t, uint32_t](key, slot))
                    else:
                        slot = (slot + 1) & last
                        probes += 1
                ranks[start + i] = slot
            start += count
            if probes > 4 * start or (
                <Py_ssize_t>self.group.size() > min(MOST_HASHED, BLOCK // 2 + start * 7 // 8)
            ):
                return False
        sort(self.group.begin(), self.group.end())
        for i in range(<Py_ssize_t>self.group.size()):
            self.slot_ranks[self.group[i].second] = i + 1
        cdef const uint32_t* slot_ranks = self.slot_ranks.data()
        for i in range(self.n_rows):
            ranks[i] = slot_ranks[ranks[i]]
        self.has_gaps = self.group.back().first == UINT64_MAX
        self.n_distinct = self.group.size() - self.has_gaps
        self.note_extremes(self.group[0].first, self.group[max(self.n_distinct - 1, 0)].first)
        return True

    cdef bint pack(self, Column column) noexcept nogil:
        """Fill the words; true if making room for the rows cut off bits that some value uses."""
        cdef double values[BLOCK]
        cdef uint64_t* words = &self.words[0]
        cdef uint64_t key, low = UINT64_MAX, above = 0, used = 0, row_mask = self.row_mask()
        cdef Py_ssize_t start = 0, count, i, n_rows = self.n_rows
        cdef bint has_gaps = False
        while start < n_rows:
            count = min(BLOCK, n_rows - start)
            read_values(column, start, count, values, 1)
            for i in range(count):
                key = words[start + i] = key_of(values[i])
                low = min(low, key)
                above = max(above, key + 1)  # NaN's key wraps round to 0
                has_gaps |= key == UINT64_MAX
            start += count
        self.has_gaps = has_gaps
        self.note_extremes(low, above - 1)
        # Spend the leading bits on the column's own range, and keep the top one for NaN.
        cdef int spare = 64 - bit_length((above - low) | 1)
        for i in range(n_rows):
            key = 0 if words[i] == UINT64_MAX else (words[i] - low) << spare
            used |= key
            key = UINT64_MAX if words[i] == UINT64_MAX else key >> 1
            words[i] = key & ~row_mask | i
        return used & (row_mask << 1 | 1) != 0

    cdef int unpack(self, Column column, bint is_cut) except -1 nogil:
        """Turn the sorted words into ranks."""
        cdef const uint64_t* words = &self.words[0]
        cdef uint32_t* ranks = &self.ranks[0]
        cdef uint64_t row_mask = self.row_mask(), previous = ~words[0]
        cdef Py_ssize_t i = 0, n_rows = self.n_rows
        cdef uint32_t rank = 0
        while i < n_rows:
            if is_cut and i + 1 < n_rows and words[i] ^ words[i + 1] <= row_mask:
                rank = self.settle(column, i, rank)
                i += self.group.size()
                continue
            rank += words[i] ^ previous > row_mask
            previous = words[i]
            ranks[previous & row_mask] = rank
            i += 1
        self.n_distinct = rank - self.has_gaps
        return 0

    cdef int64_t settle(self, Column column, Py_ssize_t start, uint32_t rank) except -1 nogil:
        """Rank the words from `start` on that share its leading bits. Returns their last rank."""
        cdef uint64_t row_mask = self.row_mask(), previous = 0
        cdef Py_ssize_t i = start
        cdef uint32_t row
        self.group.clear()
        while i < self.n_rows and self.words[i] ^ self.words[start] <= row_mask:
            row = self.words[i] & row_mask
            self.group.push_back(pair[uint64_t, uint32_t](key_of(value_at(column, row)), row))
            i += 1
        if not is_sorted(self.group.begin(), self.group.end()):
            sort(self.group.begin(), self.group.end())
        for i in range(<Py_ssize_t>self.group.size()):
            rank += self.group[i].first != previous
            previous = self.group[i].first
            self.ranks[self.group[i].second] = rank
        return rank

    cdef uint64_t row_mask(self) noexcept nogil:
        return (1ULL << bit_length(self.n_rows)) - 1

    cdef void note_extremes(self, uint64_t low, uint64_t high) noexcept nogil:
        self.has_infinity = low == key_of(-INFINITY) or high == key_of(INFINITY)


cdef inline void _copy_ranks(
    Column source, Py_ssize_t start, Py_ssize_t stop, uint8_t* target, Py_ssize_t step, size_t size
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t rank
    for i in range(start, stop):
        if source.format == b"H":
            rank = (<const uint16_t*>source.first)[i]
        else:
            rank = (<const uint32_t*>source.first)[i]
        memcpy(target + i * step, &rank, size)


def interleave(list columns, uint8_t[:, :, ::1] table, Py_ssize_t start, Py_ssize_t stop):
    """Copy rows `start` to `stop` of each uint16 or uint32 column to the table, skipping None.

    The table lies as [row][column][byte], with the lowest byte first.
    """
    cdef vector[pair[Py_ssize_t, Column]] sources
    cdef Py_ssize_t j, end, size = table.shape[2], step = table.shape[1] * size
    cdef Column source
    cdef uint8_t* target
    for j in range(table.shape[1]):
        if columns[j] is not None:
            sources.push_back(pair[Py_ssize_t, Column](j, borrow(columns[j], NULL)))
    with nogil:
        while start < stop:
            end = min(start + 128, stop)  # the rows being written stay in cache
            for j in range(<Py_ssize_t>sources.size()):
                source, target = sources[j].second, &table[0, sources[j].first, 0]
                if size == 1:  # a constant size makes each copy a store
                    _copy_ranks(source, start, end, target, step, 1)
                elif size == 2:
                    _copy_ranks(source, start, end, target, step, 2)
                elif size == 3:
                    _copy_ranks(source, start, end, target, step, 3)
                else:
                    _copy_ranks(source, start, end, target, step, 4)
            start = end
