"""The neighbours of one query: the first k within a radius, by distance and then by row.

Every search offers its candidates here, and prunes by `reach`. Distances are never negative, so
their bits are in the same order as their values, and a neighbour is one 128-bit key.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._kernels.cells cimport borrow
from fastml._kernels.random cimport uint128
from fastml._kernels.selection cimport FEW_KEYS, insert_key, select_key, sort_keys
from fastml._kernels.simd cimport HALF, dbits_at_least, dload, dsplat, lowest_bit

cdef enum:
    # Up to this k, the neighbours are kept sorted. Above it they pile up to 2 k, and are then
    # halved: that costs O(1) a neighbour, but leaves `reach` out of date for a while.
    SORTED_NEIGHBOURS = 32

cdef cppclass Collector:
    Py_ssize_t k, size
    uint128 last  # Only a key below this can enter.
    double reach  # its distance
    vector[uint128] keys

# The neighbours of a batch of queries, end to end.
cdef cppclass Harvest:
    vector[int64_t] counts
    vector[uint128] keys
    vector[int32_t] bucket_ends  # work space


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline uint128 key_of(double distance, int32_t row) noexcept nogil:
    return <uint128>bits_of(distance) << 64 | <uint64_t>row


cdef inline double distance_of(uint128 key) noexcept nogil:
    cdef uint64_t bits = <uint64_t>(key >> 64)
    cdef double distance
    memcpy(&distance, &bits, sizeof(bits))
    return distance


cdef inline int begin(Collector* found, Py_ssize_t k, double radius) except -1 nogil:
    found.k, found.size = k, 0
    found.last, found.reach = key_of(radius + 0.0, INT32_MAX), radius + 0.0  # -0 becomes 0
    if found.keys.empty():
        found.keys.resize(SORTED_NEIGHBOURS)
    return 0


cdef inline int offer(Collector* found, double distance, int32_t row) except -1 nogil:
    cdef uint128 key = key_of(distance, row)
    if key >= found.last:
        return 0
    if found.k > SORTED_NEIGHBOURS:
        return _pile(found, key)
    found.size += found.size < found.k
    insert_key(found.keys.data(), found.size - 1, key)
    if found.size == found.k:
        _close_at_k(found)
    return 0


cdef inline void _close_at_k(Collector* found) noexcept nogil:
    found.last = found.keys[found.k - 1]
    found.reach = distance_of(found.last)


cdef inline void _keep_first_k(Collector* found) noexcept nogil:
    select_key(found.keys.data(), found.size, found.k - 1)
    found.size = found.k
    _close_at_k(found)


cdef inline int _pile(Collector* found, uint128 key) except -1 nogil:
    if found.size == <Py_ssize_t>found.keys.size():
        found.keys.resize(2 * found.size)
    found.keys[found.size] = key
    found.size += 1
    if found.size == found.k or found.size == 2 * found.k:
        _keep_first_k(found)
    return 0


cdef inline int offer_run(
    Collector* found, const double* distances, Py_ssize_t count, int32_t first_row
) except -1 nogil:
    """Offer consecutive rows."""
    cdef Py_ssize_t i = 0, lane
    cdef unsigned hits
    while i + HALF <= count:
        hits = dbits_at_least(dsplat(found.reach), dload(distances + i))
        while hits:
            lane = i + lowest_bit(hits)
            offer(found, distances[lane] + 0.0, first_row + lane)
            hits &= hits - 1
        i += HALF
    for lane in range(i, count):
        offer(found, distances[lane] + 0.0, first_row + lane)
    return 0


cdef inline int _sort_into(
    const uint128* keys, Py_ssize_t size, uint128* out, vector[int32_t]& ends
) except -1 nogil:
    """Deal keys into as many buckets of distance, which leaves few of them to be compared."""
    cdef Py_ssize_t i, bucket, start = 0
    cdef double farthest = 0, total = 0
    for i in range(size):
        farthest, total = max(farthest, distance_of(keys[i])), total + distance_of(keys[i])
    # In many columns distances crowd towards the farthest, so the few near ones share a bucket.
    cdef double nearest = max(0.0, farthest - 4 * (farthest - total / size))
    cdef double scale = size / (farthest - nearest) if farthest > nearest else INFINITY
    if not 0 < scale < INFINITY:
        memcpy(out, keys, size * sizeof(uint128))
        sort_keys(out, size)
        return 0
    ends.assign(size + 2, 0)
    for i in range(size):
        ends[<Py_ssize_t>(max(distance_of(keys[i]) - nearest, 0.0) * scale) + 1] += 1
    for bucket in range(size):
        ends[bucket + 1] += ends[bucket]
    for i in range(size):
        bucket = <Py_ssize_t>(max(distance_of(keys[i]) - nearest, 0.0) * scale)
        out[ends[bucket]] = keys[i]
        ends[bucket] += 1
    for bucket in range(size + 1):
        if ends[bucket] - start > FEW_KEYS:
            sort_keys(out + start, ends[bucket] - start)
        start = ends[bucket]
    for i in range(1, size):
        insert_key(out, i, out[i])
    return 0


cdef inline int reap(Collector* found, Harvest* harvest) except -1 nogil:
    cdef size_t start = harvest.keys.size()
    if found.size > found.k:
        _keep_first_k(found)
    harvest.counts.push_back(found.size)
    harvest.keys.insert(harvest.keys.end(), found.keys.begin(), found.keys.begin() + found.size)
    if found.k > SORTED_NEIGHBOURS and found.size > 1:
        _sort_into(found.keys.data(), found.size, &harvest.keys[start], harvest.bucket_ends)
    return 0


cdef inline tuple as_arrays(const Harvest* harvest, empty):
    """Return each query's count, then the distances and rows of all, made by NumPy's `empty`."""
    cdef size_t i, size = harvest.keys.size()
    arrays = empty(harvest.counts.size(), "i8"), empty(size), empty(size, "i8")
    cdef int64_t* counts = <int64_t*>borrow(arrays[0], NULL).first
    cdef double* distances = <double*>borrow(arrays[1], NULL).first
    cdef int64_t* rows = <int64_t*>borrow(arrays[2], NULL).first
    with nogil:
        for i in range(harvest.counts.size()):
            counts[i] = harvest.counts[i]
        for i in range(size):
            distances[i], rows[i] = distance_of(harvest.keys[i]), <int32_t>harvest.keys[i]
    return arrays
