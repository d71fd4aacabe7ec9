"""Walk one row down a tree with splits of any kind, in O(nodes visited).

In a fractional tree, a row with a gap takes every branch, with that branch's share of the weight.
A part of a row that is too slight to divide again stops, and takes the value of the split itself.
That is the mean of the leaves below, so the cost of a row is bounded whatever the size of the tree.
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


cdef inline int64_t _follow(
    const Routes* routes, int64_t index, const double* row, bint divides
) noexcept nogil:
    """Return the child that a row takes, or -1 if it `divides` among all of them."""
    cdef const Node* node = routes.nodes + index
    cdef uint32_t kind = node.test & KIND_MASK
    cdef int64_t column = node.test >> COLUMN_SHIFT
    cdef bint goes_left
    cdef Payload cell
    if kind == OBLIQUE:
        column *= routes.n_terms
        cell.number = project(
            row, routes.term_columns + column, routes.terms + column, routes.n_terms
        )
    else:
        cell.number = row[column]
    if isnan(cell.number):
        if divides:
            return -1
        if kind == MULTIWAY:
            return routes.children[routes.starts[index] + node.payload.pair.first]
        goes_left = node.test & GAPS_LEFT
    elif kind == MULTIWAY:
        return _child_of_level(routes, index, cell.number)
    elif kind == SUBSET:
        goes_left = cell.levels & node.payload.levels != 0
    else:
        goes_left = cell.number <= node.payload.number
    return index + (1 if goes_left else node.right)


cdef inline int64_t find_leaf(const Routes* routes, const double* row) noexcept nogil:
    """The leaf that a row reaches if it stays whole."""
    cdef int64_t node = 0
    while routes.nodes[node].right:
        node = _follow(routes, node, row, False)
    return node


cdef inline int spread_row(
    const Routes* routes, const double* values, int32_t row, int64_t most_parts,
    vector[Part]* waiting, vector[Part]* ended,
) except -1 nogil:
    """List where a row's parts end. One of under 1 / `most_parts` is not divided again."""
    cdef double share = 1
    cdef int64_t i, child, node = 0
    while True:
        child = 0
        while routes.nodes[node].right:
            child = _follow(routes, node, values, routes.is_fractional)
            if child < 0:
                break
            node = child
        if child < 0 and share * most_parts >= 1:
            for i in range(routes.starts[node], routes.starts[node + 1]):
                if routes.shares[i] > 0:
                    waiting.push_back(Part(share * routes.shares[i], routes.children[i], row))
        else:
            ended.push_back(Part(share, node, row))
        if waiting.empty():
            return 0
        share, node = waiting.back().share, waiting.back().node
        waiting.pop_back()
