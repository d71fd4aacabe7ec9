"""Lay the pieces of a grown tree end to end in preorder, as the arrays that a `Tree` keeps."""

from posix.mman cimport MADV_DONTNEED, madvise

from libc.stdint cimport int32_t, int64_t, uint32_t, uintptr_t
from libc.string cimport memcpy
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._kernels.growth.oblique cimport Combinations
from fastml._kernels.growth.pieces cimport Record, Share
from fastml._kernels.growth.problem cimport Problem
from fastml._kernels.growth.schedule cimport Schedule, Task
from fastml._kernels.nodes cimport COLUMN_SHIFT, KIND_MASK, OBLIQUE, Node, Term

cdef enum:
    RELEASED = 1 << 17  # bytes at a time: whole pages, and enough to repay the call

cdef struct Sizes:
    int64_t nodes, leaves, shares, obliques

cdef struct Arrays:
    Node* nodes
    double* impurity
    double* leaf_weights
    int32_t* leaf_counts
    int32_t* leaf_classes
    double* leaf_shares
    # Only some trees have these.
    int32_t* branch_levels
    int32_t* split_counts
    double* split_values
    int32_t* term_columns
    Term* terms


cdef inline Sizes count_pieces(const Problem* problem, Schedule* schedule) noexcept nogil:
    cdef Sizes sizes = Sizes(0, 0, 0, 0)
    cdef Record record
    cdef size_t i
    for i in range(schedule.tasks.size()):
        sizes.nodes += schedule.tasks[i].piece.records.size()
        sizes.shares += schedule.tasks[i].piece.shares.size()
        if problem.deals:
            for record in schedule.tasks[i].piece.records:
                sizes.leaves += not record.node.right
                sizes.obliques += record.node.test & KIND_MASK == OBLIQUE
    if not problem.deals:
        sizes.leaves = (sizes.nodes + 1) // 2
    return sizes


cdef inline void _add_extras(
    const Problem* problem, const Record* record, const Combinations* combinations, Arrays* arrays,
    Sizes* filled,
) noexcept nogil:
    cdef int64_t size = problem.n_terms, first = (record.node.test >> COLUMN_SHIFT) * size
    if arrays.branch_levels:
        arrays.branch_levels[filled.nodes] = record.level
    if arrays.split_counts and record.node.right:
        arrays.split_counts[filled.nodes - filled.leaves] = record.count
    if arrays.split_values and record.node.right:
        arrays.split_values[filled.nodes - filled.leaves] = record.amount
    if record.node.test & KIND_MASK == OBLIQUE:
        arrays.nodes[filled.nodes].test = <uint32_t>filled.obliques << COLUMN_SHIFT | OBLIQUE
        memcpy(
            arrays.term_columns + filled.obliques * size,
            combinations.columns.const_data() + first, size * sizeof(int32_t),
        )
        memcpy(
            arrays.terms + filled.obliques * size, combinations.terms.const_data() + first,
            size * sizeof(Term),
        )
        filled.obliques += 1


cdef inline void _release_before(const Record* records, size_t i) noexcept nogil:
    """Give back the pages of records as they are copied, so that a tree is never held twice."""
    cdef uintptr_t end = <uintptr_t>(records + i) & -<uintptr_t>RELEASED
    if end + sizeof(Record) > <uintptr_t>(records + i) and end >= <uintptr_t>records + RELEASED:
        madvise(<void*>(end - RELEASED), RELEASED, MADV_DONTNEED)


cdef inline int join_pieces(
    const Problem* problem, Schedule* schedule, double weight_unit, Arrays* arrays
) except -1 nogil:
    cdef vector[pair[int64_t, int64_t]] stack  # a task, and its parent's node
    cdef Sizes filled = Sizes(0, 0, 0, 0)
    cdef int64_t parent, child
    cdef Task* task
    cdef Record record
    cdef Share share
    cdef size_t i
    stack.push_back(pair[int64_t, int64_t](0, -1))
    while not stack.empty():
        task, parent = &schedule.tasks[stack.back().first], stack.back().second
        stack.pop_back()
        if parent >= 0:
            arrays.nodes[parent].right = filled.nodes - parent
        for child in range(task.end_child - 1, task.first_child - 1, -1):
            stack.push_back(pair[int64_t, int64_t](child, filled.nodes))
        for i in range(task.piece.records.size()):
            record = task.piece.records[i]
            _release_before(task.piece.records.data(), i)
            if filled.shares and not record.node.right and record.node.payload.pair.second:
                record.node.payload.pair.first += filled.shares
            arrays.nodes[filled.nodes], arrays.impurity[filled.nodes] = record.node, record.impurity
            arrays.leaf_weights[filled.leaves] = record.amount * weight_unit
            arrays.leaf_counts[filled.leaves] = record.count
            if problem.deals or arrays.split_values:
                _add_extras(problem, &record, &task.piece.combinations, arrays, &filled)
            filled.nodes += 1
            filled.leaves += not record.node.right
        for share in task.piece.shares:
            arrays.leaf_classes[filled.shares] = share.label
            arrays.leaf_shares[filled.shares] = share.share
            filled.shares += 1
    return 0
