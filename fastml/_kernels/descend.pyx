"""Send rows down trees to their leaves, in O(rows * trees * depth).

Rows go down in batches (`abreast`): one tree and many rows or, where rows are few, many trees.
Where a tree has multiway or oblique splits, or divides a row at a gap, they take its `routes`.

A C-ordered float matrix is read in place, and any other table is copied a block at a time. In the
copy, a SUBSET column holds the bit of its level, and a REORDERED one its rank in the current tree.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.abreast cimport (
    ABREAST, BATCH, DEEP, Batch, depth_up_to, real, walk_batch, walk_shallow,
)
from fastml._kernels.cells cimport (
    Cells, Column, borrow_table, column_of, index_at, read_values, value_at,
)
from fastml._kernels.nodes cimport MULTIWAY, REORDERED, SUBSET, Node, Payload
from fastml._kernels.routes cimport (
    Part, Routes, Spread, add_row, borrow_routes, find_leaf, spread_rows,
)
from fastml._kernels.simd cimport RELAXED, atomic_load, prefetch

import numpy as np

cdef enum:
    BLOCK_BYTES = 4 << 20  # of rows that visit each tree together, while it is in cache
    LINE_NODES = 4  # in a cache line
    ROUTED_ROWS = 64  # that go down together: enough to fill a level, with their parts in cache
    MOST_PARTS = 2048  # a row is divided about this finely, which bounds its cost
    MOST_LISTED = 1 << 22  # parts of all the rows together, roughly

cdef enum:  # what a block's values include
    GAPS = 1
    INFINITIES = 2

cdef struct Tree:
    const Node* nodes
    int64_t n_nodes
    const int32_t* leaf_classes
    const double* leaf_shares
    const int32_t* level_ranks

cdef struct Category:
    int64_t column
    int32_t first_level, n_levels  # of a REORDERED column, in a tree's level_ranks

cdef struct Block:
    int64_t start, n_rows
    int found  # GAPS, INFINITIES
    const int32_t* levels  # [REORDERED column][row]: the place in level_ranks, or -1 for a gap
    # The output, from the block's first row on: one of the first three.
    double* sums  # [row][class]
    int64_t* leaves  # [row][tree]
    vector[Part]* parts  # of the table's rows that have `weights`, no finer than `most_parts`
    const double* weights
    int64_t most_parts
    const uint64_t* voters  # if set, a bit for each tree that may add to a row's sums


cdef class Walker:
    """Walks some trees, which it keeps alive. Any number of threads may use it at once."""

    cdef vector[Tree] trees
    cdef vector[Routes] routes  # for all the trees, or none
    cdef vector[Category] subsets, reordered
    cdef list arrays, route_arrays
    cdef int64_t n_columns, n_classes
    cdef int depth  # of the deepest tree, or DEEP if that is less
    cdef bint always_routes  # otherwise only blocks with gaps need the routes

    def __cinit__(
        self, trees, const uint8_t[::1] kinds, const int32_t[::1] level_starts, int64_t n_classes,
        list routes,
    ):
        """Each tree is (nodes, leaf_classes, leaf_shares, level_ranks); 0 classes: a regressor."""
        cdef const uint64_t[:, ::1] words
        cdef const int32_t[::1] classes, levels
        cdef const double[::1] shares
        cdef Tree tree
        cdef Py_ssize_t j
        self.arrays, self.n_columns, self.n_classes = list(trees), len(kinds), n_classes
        for arrays in self.arrays:
            words, classes, shares, levels = arrays
            tree = Tree(<const Node*>&words[0, 0], len(words), NULL, NULL, NULL)
            if len(classes):
                tree.leaf_classes, tree.leaf_shares = &classes[0], &shares[0]
            if len(levels):
                tree.level_ranks = &levels[0]
            self.trees.push_back(tree)
            if self.depth < DEEP:
                self.depth = DEEP if routes else max(self.depth, depth_up_to(tree.nodes, DEEP))
        self.route_arrays = routes
        for j in range(len(routes)):
            self.routes.push_back(borrow_routes(self.trees[j].nodes, routes[j]))
            self.always_routes |= MULTIWAY in np.asarray(kinds) or len(routes[j].terms) > 0
        for j in range(self.n_columns):
            if kinds[j] == SUBSET:
                self.subsets.push_back(Category(j, 0, 0))
            elif kinds[j] == REORDERED:
                self.reordered.push_back(
                    Category(j, level_starts[j], level_starts[j + 1] - level_starts[j] - 1)
                )

    def add_values(
        self, data, int64_t start, double[:, ::1] sums, const int32_t[::1] stop,
        const uint64_t[::1] voters=None,
    ):
        """Add each tree's prediction, in order, for the rows from `start` on.

        `voters` has for each of those rows a bit for each of at most 64 trees; without its bit a
        tree is passed over. Returns false, having done only part, if a value is infinite.
        """
        cdef Block block = Block(0, 0, 0, NULL, &sums[0, 0], NULL, NULL, NULL, MOST_PARTS, NULL)
        if voters is not None:
            block.voters = &voters[0]
        return self.descend(data, start, start + sums.shape[0], block, &stop[0])

    def find_leaves(self, data, int64_t start, int64_t[:, ::1] leaves, const int32_t[::1] stop):
        """Like `add_values`, but write the leaf that each row reaches in each tree."""
        cdef Block block = Block(0, 0, 0, NULL, NULL, &leaves[0, 0], NULL, NULL, 1, NULL)
        return self.descend(data, start, start + leaves.shape[0], block, &stop[0])

    def find_parts(self, data, const double[::1] weights, const int32_t[::1] stop):
        """For one tree with routes: the nodes, rows and shares of the parts of the weighted rows.

        Many rows are divided less finely than in prediction. Returns None if a value is infinite.
        """
        cdef vector[Part] parts
        cdef Block block = Block(0, 0, 0, NULL, NULL, NULL, &parts, &weights[0], MOST_PARTS, NULL)
        block.most_parts = min(max(MOST_LISTED // np.count_nonzero(weights), 16), MOST_PARTS)
        if not self.descend(data, 0, len(weights), block, &stop[0]) or parts.empty():
            return None
        listed = np.asarray(<char[:parts.size() * sizeof(Part)]><char*>parts.data())
        listed = listed.view([("share", "f8"), ("node", "i4"), ("row", "i4")])
        return listed["node"].copy(), listed["row"].copy(), listed["share"].copy()

    cdef int descend(
        self, data, int64_t start, int64_t end, Block block, const int32_t* stop
    ) except -1:
        cdef Cells cells
        borrow_table(data, &cells)
        cdef Column origin = cells.origin
        cdef int64_t n_columns = self.n_columns, item = 4 if origin.format == b"f" else 8
        cdef bint is_in_place = (
            cells.columns.empty() and not cells.is_sparse and origin.format in b"fd"
            and cells.column_stride == item and origin.stride == item * n_columns
            and self.subsets.empty() and self.reordered.empty()
        )
        cdef int64_t most_rows = 1 + BLOCK_BYTES // (n_columns * (item if is_in_place else 8))
        cdef vector[double] copy
        cdef vector[int32_t] levels
        cdef char* rows
        if not is_in_place:
            copy.resize(min(most_rows, end - start) * n_columns)
            levels.resize(min(most_rows, end - start) * self.reordered.size())
        with nogil:
            while start < end and not block.found & INFINITIES and not atomic_load(stop, RELAXED):
                block.start, block.n_rows = start, min(most_rows, end - start)
                block.levels = levels.data()
                if is_in_place:
                    rows = <char*>origin.first + start * origin.stride
                    if item == 4:
                        block.found = _survey(<float*>rows, block.n_rows * n_columns)
                        _descend_block(self, <float*>rows, &block, stop)
                    else:
                        block.found = _survey(<double*>rows, block.n_rows * n_columns)
                        _descend_block(self, <double*>rows, &block, stop)
                elif cells.is_sparse:
                    block.found = _scatter(
                        &cells, start, block.n_rows, n_columns, copy.data(), True
                    )
                    _descend_block(self, copy.data(), &block, stop)
                    _scatter(&cells, start, block.n_rows, n_columns, copy.data(), False)
                else:
                    block.found = self.copy(&cells, start, block.n_rows, copy.data(), levels.data())
                    _descend_block(self, copy.data(), &block, stop)
                start += block.n_rows
                if block.leaves:
                    block.leaves += block.n_rows * self.trees.size()
                elif block.sums:
                    block.sums += block.n_rows * max(self.n_classes, 1)
                    block.voters += block.n_rows if block.voters else 0
        return not block.found & INFINITIES

    cdef int copy(
        self, const Cells* cells, int64_t start, int64_t count, double* rows, int32_t* levels
    ) noexcept nogil:
        """Copy and survey a dense block, and note its levels."""
        cdef int64_t column, first, size, row, n_columns = self.n_columns
        cdef int found = 0
        cdef Category category
        cdef Payload* cell
        cdef size_t i
        for first in range(0, count, 64):  # the rows being written stay in cache
            size = min(64, count - first)
            for column in range(n_columns):
                read_values(column_of(cells, column), start + first, size, rows + column, n_columns)
            found |= _survey(rows, size * n_columns)
            for i in range(self.subsets.size()):
                for row in range(size):
                    cell = <Payload*>rows + row * n_columns + self.subsets[i].column
                    if 0 <= cell.number < 64:
                        cell.levels = 1ULL << <int>cell.number
            for i in range(self.reordered.size()):
                category = self.reordered[i]
                for row in range(size):
                    cell = <Payload*>rows + row * n_columns + category.column
                    levels[i * count + first + row] = (
                        category.first_level + <int32_t>cell.number
                        if 0 <= cell.number < category.n_levels else -1
                    )
            rows += size * n_columns
        return found


cdef inline int _survey(const real* values, int64_t count) noexcept nogil:
    cdef int found = 0
    cdef int64_t i
    for i in range(count):
        found |= GAPS * (values[i] != values[i]) | INFINITIES * (abs(values[i]) == <real>INFINITY)
    return found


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


cdef inline void _rank_levels(
    Walker walker, real* rows, const Block* block, int64_t tree, int64_t first_row, int64_t end_row
) noexcept nogil:
    """Write the ranks that the REORDERED columns' levels have in one tree."""
    cdef int64_t row, level
    cdef size_t i
    for i in range(walker.reordered.size()):
        for row in range(first_row, end_row):
            level = block.levels[i * block.n_rows + row]
            rows[row * walker.n_columns + walker.reordered[i].column] = (
                NAN if level < 0 else walker.trees[tree].level_ranks[level]
            )


cdef int _route_rows(
    Walker walker, const double* rows, const Block* block, int64_t tree, int64_t first,
    int64_t count, Spread* spread,
) except -1 nogil:
    """Route a few rows, which are the block's from `first` on."""
    cdef const Routes* routes = &walker.routes[tree]
    cdef int64_t i, k, n_columns = walker.n_columns, width = max(walker.n_classes, 1)
    cdef const double* values
    cdef Part part
    for i in range(count):
        values = rows + i * n_columns
        if block.leaves:
            block.leaves[(first + i) * walker.trees.size() + tree] = find_leaf(routes, values)
        elif block.parts:
            if block.weights[block.start + first + i]:
                add_row(routes, values, i, spread)
        elif not block.voters or block.voters[first + i] >> tree & 1:
            add_row(routes, values, i, spread)
    spread_rows(routes, rows, n_columns, block.most_parts, spread)
    for i in range(spread.n_ended):
        part = spread.ended[i]
        if block.parts:
            block.parts.push_back(Part(part.share, part.node, block.start + first + part.row))
            continue
        for k in range(width):
            block.sums[(first + part.row) * width + k] += (
                part.share * routes.values[part.node * width + k]
            )
    return 0


cdef int _route_block(
    Walker walker, real* rows, const Block* block, const int32_t* stop
) except -1 nogil:
    cdef int64_t tree, first, count, k, n_columns = walker.n_columns
    cdef vector[double] widened
    cdef const double* values
    cdef Spread spread
    spread.n_moved = 0
    for tree in range(<int64_t>walker.trees.size()):
        _rank_levels(walker, rows, block, tree, 0, block.n_rows)
        first = 0
        while first < block.n_rows and not atomic_load(stop, RELAXED):
            count = min(block.n_rows - first, ROUTED_ROWS)
            if real is double:
                values = rows + first * n_columns
            else:
                widened.resize(count * n_columns)
                for k in range(count * n_columns):
                    widened[k] = rows[first * n_columns + k]
                values = widened.data()
            _route_rows(walker, values, block, tree, first, count, &spread)
            first += count
    return 0


cdef void _descend_batch(
    Walker walker, real* rows, const Block* block, int64_t first_tree, int64_t end_tree,
    int64_t first_row, int64_t end_row,
) noexcept nogil:
    cdef const Tree* trees = walker.trees.data()
    cdef int64_t tree, row, slot = 0, count = 0, n_columns = walker.n_columns
    cdef const real* values[BATCH + ABREAST]
    cdef Batch batch
    _rank_levels(walker, rows, block, first_tree, first_row, end_row)
    if walker.depth < DEEP and not block.voters:
        for tree in range(first_tree, end_tree):
            walk_shallow[real](
                trees[tree].nodes, walker.depth, rows + first_row * n_columns, n_columns,
                end_row - first_row, batch.leaves + (tree - first_tree) * (end_row - first_row),
                block.found & GAPS or not walker.subsets.empty(),
            )
        _deliver(walker, block, batch.leaves, first_tree, end_tree, first_row, end_row)
        return
    for tree in range(first_tree, end_tree):
        for row in range(first_row, end_row):
            values[count] = rows + row * n_columns
            prefetch(values[count])
            prefetch(values[count] + n_columns // 2)
            batch.nodes[count], batch.slots[count] = trees[tree].nodes, slot
            batch.leaves[slot] = NULL
            count += block.voters[row] >> tree & 1 if block.voters else 1
            slot += 1
    walk_batch(&batch, count, values, block.found & GAPS, not walker.subsets.empty())
    _deliver(walker, block, batch.leaves, first_tree, end_tree, first_row, end_row)


cdef inline void _deliver(
    Walker walker, const Block* block, const Node** leaves, int64_t first_tree, int64_t end_tree,
    int64_t first_row, int64_t end_row,
) noexcept nogil:
    """Write a batch's leaves, or add their values."""
    cdef const Tree* trees = walker.trees.data()
    cdef int64_t tree, row, slot = 0, n_trees = walker.trees.size()
    cdef int64_t n_classes = walker.n_classes, width = max(n_classes, 1)
    cdef const Node* leaf
    for tree in range(first_tree, end_tree):
        for row in range(first_row, end_row):
            leaf = leaves[slot]
            if block.leaves:
                block.leaves[row * n_trees + tree] = leaf - trees[tree].nodes
            elif leaf:
                _add_leaf(trees + tree, leaf, n_classes, block.sums + row * width)
            slot += 1


cdef int _descend_block(
    Walker walker, real* rows, const Block* block, const int32_t* stop
) except -1 nogil:
    if not walker.routes.empty() and (walker.always_routes or block.found & GAPS or block.parts):
        return _route_block(walker, rows, block, stop)
    cdef int64_t n_trees = walker.trees.size(), n_rows = block.n_rows, tree = 0, part, line
    cdef int64_t together = max(1, BATCH // n_rows) if walker.reordered.empty() else 1
    cdef const Tree* first
    if walker.depth < DEEP:  # the trees are small, so it is the rows that should stay in cache
        for part in range((n_rows + BATCH - 1) // BATCH):
            tree = 0
            while tree < n_trees and not atomic_load(stop, RELAXED):
                _descend_batch(
                    walker, rows, block, tree, min(tree + together, n_trees),
                    part * BATCH, min((part + 1) * BATCH, n_rows),
                )
                tree += together
        return 0
    while tree < n_trees and not atomic_load(stop, RELAXED):
        first = &walker.trees[tree]
        if first.n_nodes < 4 * LINE_NODES * n_rows:  # most lines will be read, so stream them in
            for line in range(first.n_nodes // LINE_NODES):
                prefetch(first.nodes + line * LINE_NODES)
        for part in range((n_rows + BATCH - 1) // BATCH):
            _descend_batch(
                walker, rows, block, tree, min(tree + together, n_trees),
                part * BATCH, min((part + 1) * BATCH, n_rows),
            )
        tree += together
    return 0
