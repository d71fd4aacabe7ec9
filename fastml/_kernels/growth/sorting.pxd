"""Sort entries by rank, stably, in O(entries) and with no branch to guess."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from fastml._kernels.growth.problem cimport Entry
from fastml._kernels.simd cimport LANES, bit_length, iless, iload, isplat, istore, vi

cdef enum:
    MOST_COMPARED = 64  # entries; beyond this, comparing all pairs costs more than radix passes
    WIDEST_DIGIT = 11  # bits; the counts of a wider one leave the L1 cache


cdef inline void _by_place(const Entry* entries, int64_t count, Entry* ordered) noexcept nogil:
    cdef int32_t ranks[MOST_COMPARED + LANES]
    cdef int32_t places[MOST_COMPARED + LANES]
    cdef int32_t taken[MOST_COMPARED]
    cdef int64_t i, group
    cdef vi own, place
    istore(ranks + count, isplat(0))
    for i in range(count):
        ranks[i], taken[i] = entries[i].rank, i
    for group in range((count + LANES - 1) // LANES):
        own, place = iload(ranks + group * LANES), isplat(0)
        for i in range(count):
            place -= iless(isplat(ranks[i]), own)
        istore(places + group * LANES, place)
    for i in range(count):
        ordered[taken[places[i]]] = entries[i]
        taken[places[i]] += 1


cdef inline void _by_digit(
    const Entry* entries, int64_t count, int32_t low, int shift, int bits, Entry* ordered
) noexcept nogil:
    cdef int32_t cursors[1 << WIDEST_DIGIT]
    cdef uint32_t digit, mask = (1U << bits) - 1
    cdef int32_t total = 0
    cdef int64_t i
    memset(cursors, 0, sizeof(int32_t) << bits)
    for i in range(count):
        cursors[entries[i].rank - low >> shift & mask] += 1
    for i in range(1 << bits):
        cursors[i], total = total, total + cursors[i]
    for i in range(count):
        digit = entries[i].rank - low >> shift & mask
        ordered[cursors[digit]] = entries[i]
        cursors[digit] += 1


cdef inline void sort_entries(Entry* entries, int64_t count, Entry* spare) noexcept nogil:
    """`spare` has room for as many."""
    cdef Entry* source = entries
    cdef int32_t low = INT32_MAX, high = 0
    cdef int64_t i
    cdef int bits, n_digits, widest = min(bit_length(count), WIDEST_DIGIT)
    if count <= MOST_COMPARED:
        _by_place(entries, count, spare)
        source = spare
    else:
        for i in range(count):
            low, high = min(low, entries[i].rank), max(high, entries[i].rank)
        n_digits = (bit_length(high - low | 1) + widest - 1) // widest
        bits = (bit_length(high - low) + n_digits - 1) // n_digits
        for i in range(n_digits):
            _by_digit(source, count, low, i * bits, bits, spare)
            source, spare = spare, source
    if source != entries:
        memcpy(entries, source, count * sizeof(Entry))
