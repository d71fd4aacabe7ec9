"""Send rows down trees to their leaves.

A walk waits on memory, since each step needs the node that the last one chose. So a batch of
walks takes turns: every step is free of branches and of the steps around it, and the misses of
many overlap. Finished walks are squeezed out of the batch as it goes. A batch is one tree and many
rows or, where rows are few, many trees. The cost is O(rows * trees * depth).
"""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.cells cimport (
    Cells, Column, borrow_table, column_of, index_at, read_values, value_at,
)
from fastml._kernels.nodes cimport COLUMN_SHIFT, GAPS_LEFT, KIND_MASK, REORDERED, Node
from fastml._kernels.simd cimport RELAXED, atomic_load, prefetch

ctypedef fused real:
    float
    double

cdef enum:
    BATCH = 256  # walks; they and their rows fit the L1 cache
    BLOCK_BYTES = 2 << 20  # of rows that visit each tree together, while it is in cache
    STEPS = 2  # between squeezes; a finished walk marks time on its leaf

cdef enum Tests:  # what a step has to allow for
    NUMBERS
    GAPS
    CATEGORIES

cdef struct Tree:
    const Node* nodes
    const int32_t* leaf_classes
    const double* leaf_shares
    const int32_t* level_ranks
    uint32_t last_level

cdef struct Walk:
    const Node* node
    uint32_t row  # where its values start, from the batch's first
    uint32_t slot  # its place in the batch

cdef struct Output:  # either of these, for a block's first row
    double* sums  # [row][class]
    int64_t* leaves  # [row][tree]
    const uint64_t* voters  # if set, a bit for each tree that may add to a row's sums

cdef int32_t NO_LEVELS = 0


cdef inline const Node* _step(
    const Node* node, const real* row, const Tree* tree, Tests tests
) noexcept nogil:
    cdef double value = row[node.test >> COLUMN_SHIFT]
    cdef uint32_t goes_right = value > node.payload.number, kind, is_gap, code, level
    if tests != NUMBERS:
        is_gap = isnan(value)
        if tests == CATEGORIES:
            kind = node.test & KIND_MASK
            code = <uint32_t>min(1e9, max(0.0, value))
            level = min(node.payload.pair.first + code, tree.last_level) & -(kind == REORDERED)
            goes_right |= (~node.payload.levels >> (code & 63) & 1) << 2
            goes_right |= <uint32_t>(tree.level_ranks[level] > node.payload.pair.second) << 4
            goes_right = goes_right >> kind & ~is_gap & 1
        goes_right |= is_gap & ~node.test & GAPS_LEFT
    return node + min(<uint32_t>node.right, -goes_right | 1)


cdef inline void _walk(
    Walk* walks, int64_t count, const real* rows, const Tree** trees, const Node** leaves,
    Tests tests,
) noexcept nogil:
    cdef int64_t i, kept
    cdef Walk walk
    cdef bint goes_on
    while count:
        kept = 0
        for i in range(count):
            walk = walks[i]
            for _ in range(STEPS - 1):
                walk.node = _step(walk.node, rows + walk.row, trees[walk.slot], tests)
            leaves[walk.slot], goes_on = walk.node, walk.node.right != 0
            walk.node = _step(walk.node, rows + walk.row, trees[walk.slot], tests)
            prefetch(walk.node)
            walks[kept] = walk
            kept += goes_on
        count = kept


cdef inline int _survey(const real* values, int64_t count) noexcept nogil:
    """0 if all are finite, 1 if some are NaN, and 2 or 3 if some are infinite."""
    cdef int found = 0
    cdef int64_t i
    for i in range(count):
        found |= (values[i] != values[i]) | (abs(values[i]) == <real>INFINITY) << 1
    return found


cdef class Walker:
    """Walks some trees, which it keeps alive. Any number of threads may use it at once."""

    cdef vector[Tree] trees
    cdef list arrays
    cdef int64_t n_columns, n_classes
    cdef bint has_categories

    def __cinit__(self, trees, int64_t n_columns, int64_t n_classes, bint has_categories):
        """Each tree is (nodes, leaf_classes, leaf_shares, level_ranks); a regressor has no classes."""
        cdef const uint64_t[:, ::1] words
        cdef const int32_t[::1] classes, levels
        cdef const double[::1] shares
        cdef Tree tree
        self.arrays = list(trees)
        self.n_columns, self.n_classes, self.has_categories = n_columns, n_classes, has_categories
        for arrays in self.arrays:
            words, classes, shares, levels = arrays
            tree = Tree(<const Node*>&words[0, 0], NULL, NULL, &NO_LEVELS, 0)
            if len(classes):
                tree.leaf_classes, tree.leaf_shares = &classes[0], &shares[0]
            if len(levels):
                tree.level_ranks, tree.last_level = &levels[0], len(levels) - 1
            self.trees.push_back(tree)

    def add_values(
        self, data, int64_t start, double[:, ::1] sums, const int32_t[::1] stop,
        const uint64_t[::1] voters=None,
    ):
        """Add each tree's prediction, in order, for the rows from `start` on.

        `voters` has for each of those rows a bit for each of at most 64 trees; without its bit a
        tree is passed over. Returns false, having done only part, if a value is infinite.
        """
        cdef Output output = Output(&sums[0, 0], NULL, NULL)
        if voters is not None:
            output.voters = &voters[0]
        return self.descend(data, start, sums.shape[0], output, &stop[0])

    def find_leaves(self, data, int64_t start, int64_t[:, ::1] leaves, const int32_t[::1] stop):
        """Like `add_values`, but write the leaf that each row reaches in each tree."""
        cdef Output output = Output(NULL, &leaves[0, 0], NULL)
        return self.descend(data, start, leaves.shape[0], output, &stop[0])

    cdef int descend(
        self, data, int64_t start, int64_t count, Output output, const int32_t* stop
    ) except -1:
        cdef Cells cells
        borrow_table(data, &cells)
        cdef Column origin = cells.origin
        cdef int64_t n_columns = self.n_columns, size, end = start + count
        cdef int64_t item = 4 if origin.format == b"f" else 8
        cdef bint is_direct = not cells.is_sparse and cells.columns.empty() and (
            origin.format in b"fd"
            and cells.column_stride == item and origin.stride == item * n_columns
        )
        cdef int64_t block = max(1, BLOCK_BYTES // (n_columns * (item if is_direct else 8)))
        cdef const char* rows
        cdef vector[double] buffer
        cdef int found = 0
        if not is_direct:
            buffer.resize(min(block, count) * n_columns)
        with nogil:
            while start < end and found < 2:
                size = min(block, end - start)
                rows = origin.first + start * origin.stride if is_direct else <char*>buffer.data()
                if cells.is_sparse:
                    found = _scatter(&cells, start, size, n_columns, buffer.data(), True)
                elif is_direct and item == 4:
                    found = _survey(<const float*>rows, size * n_columns)
                else:
                    if not is_direct:
                        _interleave(&cells, start, size, n_columns, buffer.data())
                    found = _survey(<const double*>rows, size * n_columns)
                if is_direct and item == 4:
                    _descend_block(self, <const float*>rows, size, found, &output, stop)
                else:
                    _descend_block(self, <const double*>rows, size, found, &output, stop)
                if cells.is_sparse:
                    _scatter(&cells, start, size, n_columns, buffer.data(), False)
                start += size
                if output.leaves:
                    output.leaves += size * self.trees.size()
                else:
                    output.sums += size * max(self.n_classes, 1)
                    output.voters += size if output.voters else 0
        return found < 2


cdef void _interleave(
    const Cells* cells, int64_t start, int64_t count, int64_t n_columns, double* rows
) noexcept nogil:
    cdef int64_t column, first
    for first in range(0, count, 64):
        for column in range(n_columns):
            read_values(
                column_of(cells, column), start + first, min(64, count - first),
                rows + first * n_columns + column, n_columns,
            )


cdef int _scatter(
    const Cells* cells, int64_t start, int64_t count, int64_t n_columns, double* rows, bint writes
) noexcept nogil:
    """Write sparse rows over zeros and survey them, or make them zeros again."""
    cdef int64_t row, stored
    cdef double value
    cdef int found = 0
    for row in range(count):
        for stored in range(
            index_at(cells.row_starts, start + row), index_at(cells.row_starts, start + row + 1)
        ):
            value = value_at(cells.origin, stored) if writes else 0
            rows[row * n_columns + index_at(cells.indices, stored)] = value
            found |= _survey(&value, 1)
    return found


cdef inline void _add_leaf(
    const Tree* tree, const Node* leaf, int64_t n_classes, double* sums
) noexcept nogil:
    cdef int32_t i, first = leaf.payload.pair.first
    if not n_classes:
        sums[0] += leaf.payload.number
    elif not leaf.payload.pair.second:
        sums[first] += 1
    else:
        for i in range(first, first + leaf.payload.pair.second):
            sums[tree.leaf_classes[i]] += tree.leaf_shares[i]


cdef void _descend_block(
    Walker walker, const real* rows, int64_t n_rows, bint has_gaps, const Output* output,
    const int32_t* stop,
) noexcept nogil:
    cdef Walk walks[BATCH]
    cdef const Tree* trees[BATCH]
    cdef const Node* leaves[BATCH]
    cdef const Tree* forest = walker.trees.data()
    cdef int64_t n_trees = walker.trees.size(), n_columns = walker.n_columns
    cdef int64_t n_classes = walker.n_classes, width = max(n_classes, 1)
    cdef int64_t first_tree = 0, end_tree, part, first_row, size, tree, row, slot, count
    cdef const real* batch
    while first_tree < n_trees and not atomic_load(stop, RELAXED):
        end_tree = min(first_tree + max(1, BATCH // n_rows), n_trees)
        for part in range((n_rows + BATCH - 1) // BATCH):
            first_row = part * BATCH
            size, batch = min(BATCH, n_rows - first_row), rows + first_row * n_columns
            slot = count = 0
            for tree in range(first_tree, end_tree):
                for row in range(size):
                    walks[count] = Walk(forest[tree].nodes, row * n_columns, slot)
                    trees[slot] = forest + tree
                    leaves[slot] = NULL
                    count += output.voters[first_row + row] >> tree & 1 if output.voters else 1
                    slot += 1
            if walker.has_categories:
                _walk(walks, count, batch, trees, leaves, CATEGORIES)
            elif has_gaps:
                _walk(walks, count, batch, trees, leaves, GAPS)
            else:
                _walk(walks, count, batch, trees, leaves, NUMBERS)
            slot = 0
            for tree in range(first_tree, end_tree):
                for row in range(first_row, first_row + size):
                    if output.leaves:
                        output.leaves[row * n_trees + tree] = leaves[slot] - forest[tree].nodes
                    elif leaves[slot]:
                        _add_leaf(forest + tree, leaves[slot], n_classes, output.sums + row * width)
                    slot += 1
        first_tree = end_tree
