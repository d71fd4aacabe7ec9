"""Finish a twig, a classifier's split into two leaves, without moving its samples.

A leaf needs only the weight of each class, so its rows are pooled into one sample for each.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastml._kernels.growth.pieces cimport (
    Piece, add_leaf, add_record, set_thresholds, two_way_node,
)
from fastml._kernels.growth.problem cimport Problem, Region, Sample, Split
from fastml._kernels.growth.regions cimport (
    TALLIES, ClassTally, Division, find_class_rows, has_codes, mark_sides, summarise,
)


cdef inline bint is_twig(
    const Problem* problem, const Region* region, const Split* split
) noexcept nogil:
    if problem.deals or not problem.n_classes or region.depth + 1 < problem.max_depth:
        return False
    return problem.outputs and has_codes(problem, region, split)


cdef inline int64_t _tally_sides(const Region* region, ClassTally* tally) noexcept nogil:
    """Sum the weights in `tally.partial`, as [class][side][copy], and count the right rows."""
    cdef const Sample* samples = region.samples
    cdef const uint8_t* goes_right = tally.goes_right.data()
    cdef double* partial = tally.partial.data()
    cdef int64_t i, n_right = 0, slot, next_slot = 2 * samples[0].stat + goes_right[0]
    memset(partial, 0, region.n_classes * 2 * TALLIES * sizeof(double))
    for i in range(region.count):
        slot, next_slot = next_slot, 2 * samples[i + 1].stat + goes_right[i + 1]
        partial[slot * TALLIES + (i & TALLIES - 1)] += samples[i].weight
        n_right += slot & 1
    return n_right


cdef inline void _pool(
    const Region* region, int side, const ClassTally* tally, Region* leaf
) noexcept nogil:
    """Give a leaf a sample for each of its classes, whose row is any of that class."""
    cdef const double* partial = tally.partial.const_data() + side * TALLIES
    cdef double weight
    cdef int32_t k
    leaf.count = 0
    for k in range(region.n_classes):
        weight = (partial[0] + partial[1]) + (partial[2] + partial[3])
        if weight > 0:
            leaf.samples[leaf.count] = Sample(weight, tally.new_stat[k], k)
            leaf.count += 1
        partial += 2 * TALLIES


cdef inline int add_twig(
    const Problem* problem, const Region* region, const Split* split, ClassTally* tally,
    Piece* piece,
) except -1 nogil:
    """Fill an empty piece with the split and its leaves."""
    cdef const Sample* samples = region.samples
    cdef const uint8_t* goes_right = tally.goes_right.data()
    cdef Division division = mark_sides(problem, region, split, tally.goes_right.data())
    cdef int64_t i, n_right = _tally_sides(region, tally)
    cdef Region leaves[2]
    cdef double outputs[2]
    cdef int side
    find_class_rows(region, tally)
    for side in range(2):
        leaves[side] = region[0]
        leaves[side].depth += 1
        leaves[side].samples = problem.samples[1 - region.buffer] + region.start
        leaves[side].samples += leaves[0].count if side else 0
        _pool(region, side, tally, &leaves[side])
    for side in range(2):
        summarise(problem, &leaves[side], tally)
    add_record(region, two_way_node(split, division, &leaves[0], &leaves[1]), piece)
    piece.records[0].node.right = 2
    set_thresholds(problem, piece)
    for side in range(2):
        add_leaf(problem, &leaves[side], tally, piece)
        piece.records.back().count = n_right if side else region.count - n_right
        outputs[side] = problem.outputs[leaves[side].samples[0].row]
    for i in range(region.count):
        problem.outputs[samples[i].row] = outputs[goes_right[i]]
    return 0
