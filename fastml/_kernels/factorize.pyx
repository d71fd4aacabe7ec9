"""Number the distinct items of a sequence in order of first appearance, in expected O(n).

`codes[i]` is the number of item i, and `firsts[code]` the place where that item first appears.
"""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill

ctypedef PyObject* PyObjectPointer

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    FREE = -1
    FIRST_SLOT_BITS = 10
    SLOTS_PER_ITEM = 4  # more slots cost cache; fewer, mispredicted probes
    RECENT_SLOTS = 8191  # objects remembered by address; a prime, as addresses are evenly spaced
    ROWS_BETWEEN_POLLS = 1024


def factorize_rows(const word[:, :] items):
    """Factorise the rows of `items`, which are equal when their bits are."""
    codes = np.empty(items.shape[0], np.int32)
    cdef int32_t[::1] out = codes
    cdef int bits = FIRST_SLOT_BITS
    cdef vector[int32_t] slots = vector[int32_t](<size_t>1 << bits, FREE)
    cdef vector[Py_ssize_t] firsts
    cdef Py_ssize_t row
    cdef size_t slot, code
    with nogil:
        for row in range(items.shape[0]):
            slot = find_slot(items, row, slots.data(), bits, firsts.data())
            if slots[slot] != FREE:
                out[row] = slots[slot]
                continue
            out[row] = slots[slot] = firsts.size()
            firsts.push_back(row)
            if firsts.size() * SLOTS_PER_ITEM > slots.size():
                bits += 1
                refill(&slots, <size_t>1 << bits, FREE)
                for code in range(firsts.size()):
                    slots[find_slot(items, firsts[code], slots.data(), bits, firsts.data())] = code
    return codes, as_array(firsts)


def factorize_objects(items, poll):
    """Factorise a 1-D object array, whose items are equal when a dict takes them for one key.

    This holds the GIL, so it calls `poll` now and then, which lets Ctrl-C in and may raise.
    """
    codes = np.empty(len(items), np.int32)
    cdef int32_t[::1] out = codes
    cdef dict seen = {}
    cdef object next_code = 0
    cdef vector[Py_ssize_t] firsts
    # Readers reuse one object for equal strings, and its address is quicker to find than its hash.
    cdef vector[PyObjectPointer] recent = vector[PyObjectPointer](RECENT_SLOTS)
    cdef vector[int32_t] recent_codes = vector[int32_t](RECENT_SLOTS)
    cdef PyObject* address
    cdef size_t slot
    cdef Py_ssize_t row
    cdef Py_buffer view  # a typed memoryview of objects cannot be read-only
    PyObject_GetBuffer(items, &view, PyBUF_STRIDES)
    try:
        for row in range(out.shape[0]):
            address = (<PyObject**>(<char*>view.buf + row * view.strides[0]))[0]
            slot = <size_t>address % RECENT_SLOTS
            if recent[slot] != address:
                if row % ROWS_BETWEEN_POLLS == 0:
                    poll()
                recent[slot] = address
                recent_codes[slot] = seen.setdefault(<object>address, next_code)
                if <size_t>recent_codes[slot] == firsts.size():
                    firsts.push_back(row)
                    next_code = firsts.size()
            out[row] = recent_codes[slot]
    finally:
        PyBuffer_Release(&view)
    return codes, as_array(firsts)


cdef inline size_t find_slot(
    const word[:, :] items, Py_ssize_t row, const int32_t* slots, int bits, const Py_ssize_t* firsts
) noexcept nogil:
    """Return the slot that holds this row's item, or else the free one where it belongs."""
    cdef uint64_t mixed = 0
    cdef Py_ssize_t place
    for place in range(items.shape[1]):
        mixed ^= items[row, place]
        mixed = (mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15ULL  # 2**64 over the golden ratio
    cdef size_t slot = mixed >> (64 - bits)
    while slots[slot] != FREE and not same_rows(items, row, firsts[slots[slot]]):
        slot = (slot + 1) & ((<size_t>1 << bits) - 1)
    return slot


cdef inline bint same_rows(const word[:, :] items, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(items.shape[1]):
        if items[a, place] != items[b, place]:
            return False
    return True


cdef as_array(const vector[Py_ssize_t]& values):
    array = np.empty(values.size(), np.intp)
    cdef Py_ssize_t[::1] out = array
    cdef Py_ssize_t place
    for place in range(out.shape[0]):
        out[place] = values[place]
    return array
