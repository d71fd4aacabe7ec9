"""SplitMix64 (Steele, Lea and Flood 2014): a one-word generator, so every task can own a stream."""

from libc.stdint cimport uint64_t

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t x = state[0]
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return x ^ x >> 31


cdef inline uint64_t random_below(uint64_t* state, uint64_t bound) noexcept nogil:
    return <uint64_t>(<uint128>next_random(state) * bound >> 64)
