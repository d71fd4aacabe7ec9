"""Quickselect and quicksort of distinct integer keys, with no branch on a comparison.

A key is a rank in its upper half and a row in its lower half, so ties go by row. Pivots are drawn
at random, so no order of the input is slow.
"""

from libc.stdint cimport int64_t, uint64_t

from fastml._kernels.random cimport next_random, uint128

ctypedef fused key:
    int64_t
    uint128

cdef enum:
    # Up to here, insertion's mispredicted branches cost less than more rounds of partitioning.
    FEW_KEYS = 8
    RUN = 8


cdef inline void insert_key(key* keys, Py_ssize_t place, key new) noexcept nogil:
    """Put `new` among the sorted keys before `place`, and move the later ones up."""
    while place > 0 and keys[place - 1] > new:
        keys[place] = keys[place - 1]
        place -= 1
    keys[place] = new


cdef inline Py_ssize_t _place(
    key* keys, Py_ssize_t position, key current, Py_ssize_t n_lower, key pivot
) noexcept nogil:
    keys[position] = keys[n_lower]
    keys[n_lower] = current
    return n_lower + (current < pivot)


cdef inline Py_ssize_t _partition(key* keys, Py_ssize_t size, uint64_t* seed) noexcept nogil:
    """Move a median of three to its sorted place, between the lower keys and the higher."""
    cdef uint64_t draw = next_random(seed), third = size // 3
    cdef Py_ssize_t i, start = 0, n_lower = 0, a = (draw & 0xFFFFFFFFU) * third >> 32
    cdef Py_ssize_t b = third + ((draw >> 32) * third >> 32), c = size - 1 - a
    cdef bint a_first = keys[a] < keys[b]
    cdef Py_ssize_t middle = (
        a + (c - a) * (a_first == (keys[a] < keys[c])) if a_first != (keys[b] < keys[c]) else b
    )
    cdef key run[RUN]
    cdef key pivot = keys[middle]
    keys[middle] = keys[size - 1]
    # Reading a run before moving any of it keeps each load from waiting on the last comparison.
    while start + RUN < size:
        for i in range(RUN):
            run[i] = keys[start + i]
        for i in range(RUN):
            n_lower = _place(keys, start + i, run[i], n_lower, pivot)
        start += RUN
    for i in range(start, size - 1):
        n_lower = _place(keys, i, keys[i], n_lower, pivot)
    keys[size - 1] = keys[n_lower]
    keys[n_lower] = pivot
    return n_lower


cdef inline void select_key(key* keys, Py_ssize_t size, Py_ssize_t place) noexcept nogil:
    """Give `place` the key that it would have if all were sorted, with the lower ones before it."""
    cdef uint64_t seed = size
    cdef Py_ssize_t split
    while size > 2:
        split = _partition(keys, size, &seed)
        if split == place:
            return
        if split > place:
            size = split
        else:
            keys, size, place = keys + split + 1, size - split - 1, place - split - 1
    if size == 2:
        insert_key(keys, 1, keys[1])


cdef inline void sort_keys(key* keys, Py_ssize_t size) noexcept nogil:
    cdef uint64_t seed = size
    cdef Py_ssize_t split, i
    while size > FEW_KEYS:
        split = _partition(keys, size, &seed)
        if 2 * split < size:  # Recursing into the smaller side keeps the stack shallow.
            sort_keys(keys, split)
            keys, size = keys + split + 1, size - split - 1
        else:
            sort_keys(keys + split + 1, size - split - 1)
            size = split
    for i in range(1, size):
        insert_key(keys, i, keys[i])
