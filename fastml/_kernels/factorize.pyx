"""Number the distinct items of a sequence in order of first appearance, in expected O(n).

`codes[i]` is the number of item i, and `firsts[code]` the place where that item first appears.
Codes are then read in any numeric type, with NaN or a negative number for a gap.
"""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport Column, borrow, read_values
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
    TILE = 512  # codes converted at a time


def factorize_rows(const word[:, :] items):
    """Factorise the rows of `items`, which are equal when their bits are."""
    codes = np.empty(items.shape[0], np.int32)
    cdef int32_t[::1] out = codes
    cdef int bits = FIRST_SLOT_BITS
    cdef vector[int32_t] slots = vector[int32_t](<size_t>1 << bits, FREE)
    cdef vector[Py_ssize_t] firsts
    cdef vector[uint64_t] hashes
    cdef Py_ssize_t width = items.shape[1], row, place
    cdef uint64_t mixed
    cdef size_t slot, last = slots.size() - 1
    cdef int32_t code
    with nogil:
        for row in range(items.shape[0]):
            mixed = mix(items[row, 0]) if width else 0
            for place in range(1, width):
                mixed = mix(mixed ^ items[row, place])
            slot = mixed >> (64 - bits)
            code = slots[slot]
            while code != FREE and not (
                hashes[code] == mixed and (width == 1 or same_rows(items, row, firsts[code]))
            ):
                slot = (slot + 1) & last
                code = slots[slot]
            if code == FREE:
                code = slots[slot] = firsts.size()
                firsts.push_back(row)
                hashes.push_back(mixed)
                if firsts.size() * SLOTS_PER_ITEM > last:
                    bits, last = bits + 1, 2 * last + 1
                    spread_out(hashes, bits, &slots)
            out[row] = code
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


def look_up(codes, const word[::1] values, word[:] out):
    """Write each code's value. The last value is that of a gap."""
    cdef Column column = borrow(codes, NULL)
    cdef int32_t slots[TILE]
    cdef Py_ssize_t start = 0, count, i
    with nogil:
        while start < out.shape[0]:
            count = read_slots(column, start, out.shape[0], values.shape[0], slots)
            for i in range(count):
                out[start + i] = values[slots[i]]
            start += count


def add_weights(codes, const double[::1] weights, double[::1] totals):
    """Add each row's weight, or 1, to its code's total. The last total is that of the gaps."""
    cdef Column column = borrow(codes, NULL)
    cdef int32_t slots[TILE]
    cdef Py_ssize_t start = 0, n_rows = len(codes), count, i
    cdef bint weighted = weights is not None
    with nogil:
        while start < n_rows:
            count = read_slots(column, start, n_rows, totals.shape[0], slots)
            for i in range(count):
                totals[slots[i]] += weights[start + i] if weighted else 1
            start += count


cdef inline Py_ssize_t read_slots(
    Column codes, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_slots, int32_t* slots
) noexcept nogil:
    """Read a tile of codes, and count them. Any that is out of range takes the last slot."""
    cdef Py_ssize_t count = min(stop - start, <Py_ssize_t>TILE), i
    cdef double values[TILE]
    cdef double last = n_slots - 1
    read_values(codes, start, count, values, 1)
    for i in range(count):
        values[i] = values[i] if values[i] >= 0 else last
    for i in range(count):
        values[i] = values[i] if values[i] < last else last
    for i in range(count):
        slots[i] = <int32_t>values[i]
    return count


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    """A hash that can be undone, so one word needs no further comparison."""
    return (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL  # 2**64 over the golden ratio


cdef int spread_out(
    const vector[uint64_t]& hashes, int bits, vector[int32_t]* slots
) except -1 nogil:
    cdef size_t n_slots = <size_t>1 << bits, slot, code
    refill(slots, n_slots, FREE)
    for code in range(hashes.size()):
        slot = hashes[code] >> (64 - bits)
        while slots[0][slot] != FREE:
            slot = (slot + 1) & (n_slots - 1)
        slots[0][slot] = code
    return 0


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
