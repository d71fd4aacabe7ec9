"""Walk a batch of rows down two-way trees, in O(rows * depth).

A walk waits on memory, since each step needs the node that the last one chose. So several walks
step abreast, free of branches, and their misses overlap; every few steps the finished ones are
squeezed out of their batch.
"""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint32_t

from fastml._kernels.nodes cimport COLUMN_SHIFT, GAPS_LEFT, SUBSET, Node, Payload
from fastml._kernels.simd cimport choose, prefetch

ctypedef fused real:
    float
    double

cdef enum:
    BATCH = 120  # walks; they and their rows fit the L1 cache
    ABREAST = 12  # walks that step together, with their nodes in registers
    STEPS = 6  # between squeezes; a finished walk marks time on its leaf
    DEEP = 3  # levels; shallower trees are walked sooner a level at a time

cdef struct Batch:
    # For each unfinished walk.
    const Node* nodes[BATCH + ABREAST]
    uint32_t slots[BATCH]
    # For each slot: NULL if its walk was passed over.
    const Node* leaves[BATCH]


cdef inline const Node* _step(
    const Node* node, const real* row, bint has_gaps, bint has_subsets
) noexcept nogil:
    cdef Payload cell
    cell.number = row[node.test >> COLUMN_SHIFT]
    cdef uint32_t goes_right = cell.number > node.payload.number
    if has_subsets:
        goes_right = choose(node.test & SUBSET, not cell.levels & node.payload.levels, goes_right)
    if has_gaps:
        goes_right = choose(isnan(cell.number), ~node.test & GAPS_LEFT, goes_right)
    return node + choose(goes_right, <uint32_t>node.right, <uint32_t>-node.right >> 31)


cdef inline void _advance(
    const Node** walks, const real** rows, bint has_gaps, bint has_subsets
) noexcept nogil:
    cdef const Node* nodes[ABREAST]
    cdef int i
    for i in range(ABREAST):
        nodes[i] = walks[i]
    for _ in range(STEPS):
        for i in range(ABREAST):
            nodes[i] = _step(nodes[i], rows[i], has_gaps, has_subsets)
    for i in range(ABREAST):
        walks[i] = nodes[i]
        prefetch(nodes[i])


cdef inline void walk_batch(
    Batch* batch, int64_t count, const real** rows, bint has_gaps, bint has_subsets
) noexcept nogil:
    cdef const Node* node
    cdef int64_t group, i, kept
    cdef uint32_t slot
    while count:
        for i in range(count, count + ABREAST):  # pad the last group with copies of the first walk
            batch.nodes[i], rows[i] = batch.nodes[0], rows[0]
        for group in range((count + ABREAST - 1) // ABREAST):
            i = group * ABREAST
            if has_subsets and has_gaps:
                _advance(batch.nodes + i, rows + i, True, True)
            elif has_subsets:
                _advance(batch.nodes + i, rows + i, False, True)
            elif has_gaps:
                _advance(batch.nodes + i, rows + i, True, False)
            else:
                _advance(batch.nodes + i, rows + i, False, False)
        kept = 0
        for i in range(count):
            node, slot = batch.nodes[i], batch.slots[i]
            batch.leaves[slot] = node
            batch.nodes[kept], rows[kept], batch.slots[kept] = node, rows[i], slot
            kept += node.right != 0
        count = kept


cdef inline void walk_shallow(
    const Node* root, int depth, const real* rows, int64_t n_columns, int64_t count,
    const Node** leaves, bint is_mixed,
) noexcept nogil:
    """Step all the rows a level at a time, with nothing to squeeze out on so short a way."""
    cdef int64_t row
    for row in range(count):
        leaves[row] = root
    for _ in range(depth):
        for row in range(count):
            if is_mixed:
                leaves[row] = _step(leaves[row], rows + row * n_columns, True, True)
            else:
                leaves[row] = _step(leaves[row], rows + row * n_columns, False, False)


cdef inline int depth_up_to(const Node* node, int limit) noexcept nogil:
    """The depth of a two-way tree, or `limit` if that is less."""
    if not (node.right and limit):
        return 0
    limit -= 1
    return 1 + max(depth_up_to(node + 1, limit), depth_up_to(node + node.right, limit))
