"""Search a large node from the table's sketch: each row's bucket in a byte, column by column.

The ranks lie row by row, so a node with many rows and a few drawn columns would stream the whole
table through the cache. The sketch of those columns is a small fraction of that, and ranks are
then read only for the rows of the buckets that are opened.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastml._kernels.growth.buckets cimport Buckets, clear, cover_by_shift
from fastml._kernels.growth.problem cimport (
    WEIGHT, Entry, Problem, Region, Sample, counts_rows, is_regression, sketch_of,
)
from fastml._kernels.growth.runs cimport look_up_ranks
from fastml._kernels.simd cimport LANES


cdef inline void _add_rows(
    const Problem* problem, const Region* region, Buckets* buckets, bint is_regressor, bint counts
) noexcept nogil:
    cdef const Sample* samples = region.samples
    cdef const uint8_t* codes[LANES]
    cdef int64_t i, lane, row, slot, width = buckets.width, stride = buckets.stride
    cdef int64_t n_lanes = buckets.n_lanes, n_rows = region.count
    cdef double* sums = buckets.sums
    cdef double* weights = sums + WEIGHT * width
    cdef double* rows = sums + (region.n_stats - 1) * width
    cdef double* stat
    cdef double weight, amount
    for lane in range(LANES):
        codes[lane] = sketch_of(problem, buckets.candidates[min(lane, n_lanes - 1)].column)
    for i in range(n_rows):
        row, weight, stat = samples[i].row, samples[i].weight, sums + samples[i].stat * width
        amount = region.distances[i] if is_regressor else weight
        for lane in range(LANES):  # a constant trip count unrolls
            if lane == n_lanes:
                break
            slot = codes[lane][row] * stride + lane
            stat[slot] += amount
            if is_regressor:
                weights[slot] += weight
            if counts:
                rows[slot] += 1


cdef inline void fill_from_sketch(
    const Problem* problem, const Region* region, Buckets* buckets
) noexcept nogil:
    cdef int32_t column
    cdef int lane
    for lane in range(buckets.n_lanes):
        column = buckets.candidates[lane].column
        cover_by_shift(buckets, lane, 1, problem.gap_ranks[column] - 1, problem.shifts[column])
    clear(buckets, region)
    if counts_rows(problem):
        _add_rows(problem, region, buckets, is_regression(problem), True)
    elif is_regression(problem):
        _add_rows(problem, region, buckets, True, False)
    else:
        _add_rows(problem, region, buckets, False, False)


cdef inline int64_t collect_from_sketch(
    const Problem* problem, const Region* region, const Buckets* buckets, int lane, Entry* survivors
) noexcept nogil:
    """List the region's rows in a lane's live buckets, and return their number."""
    cdef const Sample* samples = region.samples
    cdef const uint8_t* codes = sketch_of(problem, buckets.candidates[lane].column)
    cdef int64_t i, count = 0, n_rows = region.count
    for i in range(n_rows):
        if buckets.alive[codes[samples[i].row]] >> lane & 1:
            survivors[count] = Entry(samples[i].row, i)
            count += 1
    look_up_ranks(problem, region, buckets.candidates[lane].column, survivors, count)
    return count
