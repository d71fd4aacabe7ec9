"""Walk rows down a tree with splits of any kind, in O(nodes visited).

In a fractional tree, a row with a gap takes every branch, with that branch's share of the weight.
A part of a row that is too slight to divide again stops, and takes the value of the split itself.
That is the mean of the leaves below, so the cost of a row is bounded whatever the size of the tree.
The parts of a few rows all move a level at a time, so that none waits for another.
"""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.vector cimport vector

from fastml._kernels.nodes cimport (
    COLUMN_SHIFT, GAPS_LEFT, KIND_MASK, MULTIWAY, OBLIQUE, SUBSET, Node, Payload, Term, project,
)

cdef struct Routes:
    const Node* nodes
    bint is_fractional
    # Each node's children are a range of the other three.
    const int32_t* starts
    const int32_t* children
    const int32_t* levels
    const double* shares
    const double* values  # [node][class]
    int64_t n_terms
    const int32_t* term_columns
    const Term* terms

cdef struct Part:  # of a row, at a node
    double share
    int32_t node, row

cdef cppclass Spread:  # the vectors only grow, and have room beyond their counts
    vector[Part] moved, open, ended
    int64_t n_moved, n_open, n_ended


cdef inline Routes borrow_routes(const Node* nodes, routes) except *:
    cdef const int32_t[::1] starts = routes.starts, children = routes.children
    cdef const int32_t[::1] levels = routes.levels
    cdef const double[::1] shares = routes.shares
    cdef const double[:, ::1] values = routes.values
    cdef const int32_t[:, ::1] columns = routes.term_columns
    cdef const double[:, :, ::1] terms = routes.terms
    cdef Routes result = Routes(
        nodes, routes.is_fractional, &starts[0], &children[0], &levels[0], &shares[0],
        &values[0, 0], columns.shape[1], NULL, NULL,
    )
    if columns.size:
        result.term_columns, result.terms = &columns[0, 0], <const Term*>&terms[0, 0, 0]
    return result


cdef inline int64_t _child_of_level(const Routes* routes, int64_t node, double code) noexcept nogil:
    cdef int64_t first = routes.starts[node], size = routes.starts[node + 1] - first
    cdef int64_t found = first, half
    while size > 1:
        half = size >> 1
        found += half if routes.levels[found + half] <= code else 0
        size -= half
    return routes.children[found if routes.levels[found] == code else first]


cdef inline double _tested_value(
    const Routes* routes, const Node* node, const double* row
) noexcept nogil:
    cdef int64_t column = node.test >> COLUMN_SHIFT
    if node.test & KIND_MASK != OBLIQUE:
        return row[column]
    column *= routes.n_terms
    return project(row, routes.term_columns + column, routes.terms + column, routes.n_terms)


cdef inline bint _goes_left(const Node* node, Payload cell) noexcept nogil:
    """The side of a value that is not missing."""
    if node.test & KIND_MASK == SUBSET:
        return cell.levels & node.payload.levels != 0
    return cell.number <= node.payload.number


cdef inline int64_t _child(const Routes* routes, int64_t index, Payload cell) noexcept nogil:
    """The child that a row takes if it stays whole."""
    cdef const Node* node = routes.nodes + index
    cdef bint goes_left
    if node.test & KIND_MASK != MULTIWAY:
        goes_left = node.test & GAPS_LEFT if isnan(cell.number) else _goes_left(node, cell)
        return index + (1 if goes_left else node.right)
    if isnan(cell.number):
        return routes.children[routes.starts[index] + node.payload.pair.first]
    return _child_of_level(routes, index, cell.number)


cdef inline int64_t find_leaf(const Routes* routes, const double* row) noexcept nogil:
    """The leaf that a row reaches if it stays whole."""
    cdef int64_t node = 0
    cdef Payload cell
    while routes.nodes[node].right:
        cell.number = _tested_value(routes, routes.nodes + node, row)
        node = _child(routes, node, cell)
    return node


cdef inline Part* _make_room(vector[Part]* parts, size_t size) except NULL nogil:
    if size >= parts.size():
        parts.resize(2 * size + 1)
    return parts.data()


cdef inline int _step_parts(
    const Routes* routes, const double* rows, int64_t n_columns, int64_t most_parts, Spread* spread
) except -1 nogil:
    """Move each open part to its children. At a two-way split there is no branch to guess."""
    cdef int64_t i, child, count = 0, n_open = spread.n_open, n_ended = spread.n_ended
    cdef const Part* parts = spread.open.data()
    cdef Part* moved = _make_room(&spread.moved, 2 * n_open)
    cdef Part* ended = _make_room(&spread.ended, n_ended + n_open)
    cdef double slightest = 1.0 / most_parts
    cdef double shares[2]
    cdef bint is_gap, divides, stops, goes_left
    cdef const Node* node
    cdef Payload cell
    cdef Part part
    for i in range(n_open):
        part, node = parts[i], routes.nodes + parts[i].node
        cell.number = _tested_value(routes, node, rows + part.row * n_columns)
        is_gap = isnan(cell.number)
        stops = is_gap & (part.share < slightest)
        divides = is_gap & (not stops)
        ended[n_ended] = part
        n_ended += stops
        child = routes.starts[part.node]
        if node.test & KIND_MASK != MULTIWAY:
            goes_left = _goes_left(node, cell)
            shares[0], shares[1] = 1, routes.shares[child]
            moved[count] = Part(part.share * shares[divides], part.node + 1, part.row)
            count += divides | goes_left & (not is_gap)
            shares[1] = routes.shares[child + 1]
            moved[count] = Part(part.share * shares[divides], part.node + node.right, part.row)
            count += divides | (not (goes_left | is_gap))
        elif not is_gap:
            moved[count] = Part(
                part.share, _child_of_level(routes, part.node, cell.number), part.row
            )
            count += 1
        elif divides:
            moved = _make_room(
                &spread.moved, count + routes.starts[part.node + 1] - child + 2 * (n_open - i)
            )
            for child in range(child, routes.starts[part.node + 1]):
                moved[count] = Part(
                    part.share * routes.shares[child], routes.children[child], part.row
                )
                count += routes.shares[child] > 0
    spread.n_moved, spread.n_ended = count, n_ended
    return 0


cdef inline int _end_at_leaves(const Routes* routes, Spread* spread) except -1 nogil:
    cdef int64_t i, n_open = 0, n_ended = spread.n_ended, n_moved = spread.n_moved
    cdef const Part* moved = spread.moved.data()
    cdef Part* parts = _make_room(&spread.open, n_moved)
    cdef Part* ended = _make_room(&spread.ended, n_ended + n_moved)
    cdef bint is_leaf
    for i in range(n_moved):
        is_leaf = routes.nodes[moved[i].node].right == 0
        parts[n_open] = moved[i]
        ended[n_ended] = moved[i]
        n_open += not is_leaf
        n_ended += is_leaf
    spread.n_open, spread.n_ended, spread.n_moved = n_open, n_ended, 0
    return 0


cdef inline int add_row(
    const Routes* routes, const double* values, int32_t row, Spread* spread
) except -1 nogil:
    """Ready a row for `spread_rows`. Where it cannot be divided, it goes straight to its leaf."""
    cdef int64_t node = 0 if routes.is_fractional else find_leaf(routes, values)
    _make_room(&spread.moved, spread.n_moved)[spread.n_moved] = Part(1, node, row)
    spread.n_moved += 1
    return 0


cdef inline int spread_rows(
    const Routes* routes, const double* rows, int64_t n_columns, int64_t most_parts, Spread* spread
) except -1 nogil:
    """List where the rows' parts end. One of under 1 / `most_parts` is not divided again."""
    spread.n_ended = 0
    while spread.n_moved:
        _end_at_leaves(routes, spread)
        _step_parts(routes, rows, n_columns, most_parts, spread)
    return 0
