"""The layout of a tree, shared by the kernels that grow, walk and summarise one.

Nodes lie in preorder: a split's left child is the next node and its right child is `right` nodes
further on, so a subtree is one range of nodes and can be moved as it is. NumPy sees the same 16
bytes as the dtype NODE in `fastml.tree._structure`.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

cdef enum:  # the low bits of Node.test
    GAPS_LEFT = 1  # a missing value goes left
    THRESHOLD = 0  # left if the value is at most payload.number
    SUBSET = 2  # left if bit `code` of payload.levels is set
    REORDERED = 4  # left if the level's rank in the tree's level_ranks is at most payload.number
    KIND_MASK = 6
    COLUMN_SHIFT = 3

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
