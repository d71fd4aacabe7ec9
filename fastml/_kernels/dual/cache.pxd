"""Whole lines of the kernel matrix of the active rows, in a fixed piece of memory.

When it is full, a hand goes round in search of a line that has not been used lately.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.dual.points cimport UNIT
from fastml._kernels.metric cimport round_up
from fastml._kernels.panels cimport real

cdef enum:
    # A new line looks at few slots, and evicts none that is in use: the solver goes round its
    # free rows, and when they do not all fit, it is better to keep some than to cycle through all.
    SEARCHED_SLOTS = 8
    IDLE_ROUNDS = 16

cdef cppclass Cache:
    char* memory
    Py_ssize_t n_bytes, line_bytes, capacity, hand
    int64_t now  # counts rounds
    vector[int32_t] slots  # by row, or -1
    vector[int32_t] owners  # by slot
    vector[int64_t] last_used


cdef inline void _measure(Cache* cache, Py_ssize_t n_rows, size_t value_bytes) noexcept nogil:
    cache.line_bytes = round_up(n_rows, UNIT) * value_bytes
    cache.capacity, cache.hand = min(n_rows, cache.n_bytes // cache.line_bytes), 0


cdef inline int clear(Cache* cache, Py_ssize_t n_rows, bint is_narrow) except -1 nogil:
    _measure(cache, n_rows, sizeof(float) if is_narrow else sizeof(double))
    refill(&cache.slots, n_rows, -1)
    cache.owners.clear()
    cache.last_used.clear()
    return 0


cdef inline void* find(Cache* cache, int32_t row) noexcept nogil:
    """The row's line, or NULL."""
    if cache.slots[row] < 0:
        return NULL
    cache.last_used[cache.slots[row]] = cache.now
    return cache.memory + cache.slots[row] * cache.line_bytes


cdef inline void* admit(Cache* cache, int32_t row) except? NULL nogil:
    """A place for the row's line, or NULL."""
    cdef Py_ssize_t slot = cache.owners.size()
    if slot < cache.capacity:
        cache.owners.push_back(row)
        cache.last_used.push_back(0)
    else:
        for _ in range(min(cache.capacity, SEARCHED_SLOTS)):
            slot = cache.hand
            cache.hand = (slot + 1) % cache.capacity
            if cache.last_used[slot] < cache.now - IDLE_ROUNDS:
                break
        else:
            return NULL
        cache.slots[cache.owners[slot]] = -1
        cache.owners[slot] = row
    cache.slots[row] = slot
    return find(cache, row)


cdef inline int keep_rows(const real* _, Cache* cache, const vector[int32_t]& kept) except -1 nogil:
    """Cut the matrix down to these rows, which ascend, and number them afresh."""
    cdef vector[int32_t] places = vector[int32_t](cache.slots.size(), -1)
    cdef Py_ssize_t slot, j, n_lines = 0, n_rows = kept.size(), old_bytes = cache.line_bytes
    cdef const real* old
    cdef real* new
    for j in range(n_rows):
        places[kept[j]] = j
    _measure(cache, n_rows, sizeof(real))
    refill(&cache.slots, n_rows, -1)
    for slot in range(<Py_ssize_t>cache.owners.size()):
        if places[cache.owners[slot]] < 0:
            continue
        old = <real*>(cache.memory + slot * old_bytes)
        new = <real*>(cache.memory + n_lines * cache.line_bytes)
        for j in range(n_rows):
            new[j] = old[kept[j]]
        cache.owners[n_lines] = places[cache.owners[slot]]
        cache.last_used[n_lines] = cache.last_used[slot]
        cache.slots[cache.owners[n_lines]] = n_lines
        n_lines += 1
    cache.owners.resize(n_lines)
    cache.last_used.resize(n_lines)
    return 0
