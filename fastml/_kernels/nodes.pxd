"""The layout of a tree, shared by the kernels that grow, walk and summarise one.

Nodes lie in preorder: a split's first child is the next node and its last child is `right` nodes
further on, so a subtree is one range of nodes and can be moved as it is. Only a MULTIWAY split has
children between those two.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cpdef enum:  # the low bits of Node.test
    GAPS_LEFT = 1  # a missing value goes left
    THRESHOLD = 0  # left if the value is at most payload.number
    SUBSET = 2  # left if bit `code` of payload.levels is set
    REORDERED = 4  # left if the level's rank in the tree's level_ranks is at most payload.number
    MULTIWAY = 6  # to the child whose branch level is the code; a gap to child payload.pair.first
    OBLIQUE = 8  # left if `project` is at most payload.number; the column counts the tree's terms
    KIND_MASK = 14
    COLUMN_SHIFT = 4

# A MULTIWAY split's children are in order of their levels. Gaps may have a level, after the last.
cpdef enum:
    UNMET = -1  # the branch level of the leaf that takes every level with no rows in the split

cdef struct Pair:
    int32_t first, second

# A regressor's leaf holds its mean in `number`. A classifier's leaf holds (class, 0) in `pair` if
# it is pure, and otherwise the (start, length) of its range of leaf_classes and leaf_shares.
cdef union Payload:
    double number
    uint64_t levels
    Pair pair

cdef struct Node:
    Payload payload
    int32_t right  # 0 at a leaf
    uint32_t test  # column << COLUMN_SHIFT | kind | GAPS_LEFT; 0 at a leaf

cdef struct Term:  # one column's part in an OBLIQUE split, with its mean and deviation in the node
    double weight, centre, spread


cdef inline double _add_term(double total, double value, const Term* term) noexcept nogil:
    return total + term.weight * (value - term.centre) if value == value else total


cdef inline double project(
    const double* row, const int32_t* columns, const Term* terms, int64_t n_terms
) noexcept nogil:
    """A row's place along an OBLIQUE split's direction. A gap counts as its column's mean."""
    cdef double even = 0, odd = 0  # two sums, so that neither waits for the other
    cdef int64_t i
    for i in range(0, n_terms - 1, 2):
        even = _add_term(even, row[columns[i]], terms + i)
        odd = _add_term(odd, row[columns[i + 1]], terms + i + 1)
    if n_terms & 1:
        even = _add_term(even, row[columns[n_terms - 1]], terms + n_terms - 1)
    return even + odd
