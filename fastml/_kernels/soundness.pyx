"""One pass over a loaded tree's nodes, since the other kernels trust every index in them."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.nodes cimport COLUMN_SHIFT, KIND_MASK, MULTIWAY, OBLIQUE, UNMET, Node, Pair


def check_nodes(
    const uint64_t[:, ::1] words,
    const int32_t[::1] parents,
    const uint8_t[::1] column_kinds,
    const int32_t[::1] n_levels,
    const int32_t[::1] branch_levels,
    const int32_t[::1] leaf_classes,
    int64_t n_classes,
):
    """Return the numbers of leaves and of oblique splits, or raise `ValueError`.

    `parents` come from `find_parents`. If a column is MULTIWAY, each node has a branch level.
    """
    cdef const Node* nodes = <const Node*>&words[0, 0]
    cdef vector[int32_t] n_children = vector[int32_t](words.shape[0])
    cdef Py_ssize_t node, n_leaves = 0, n_oblique = 0, n_listed = 0
    cdef uint32_t kind, column
    cdef Pair pair
    for node in range(1, words.shape[0]):
        n_children[parents[node]] += 1
    for node in range(words.shape[0]):
        pair = nodes[node].payload.pair
        kind, column = nodes[node].test & KIND_MASK, nodes[node].test >> COLUMN_SHIFT
        if nodes[node].right == 0:
            n_leaves += 1
            _require(nodes[node].test == 0, "a leaf")
            if n_classes and pair.second:
                _require(pair.first == n_listed and pair.second > 0, "a leaf's range of classes")
                n_listed += pair.second
            elif n_classes:
                _require(0 <= pair.first < n_classes, "a leaf's class")
            continue
        if kind == OBLIQUE:
            _require(column == n_oblique, "an oblique split")
            n_oblique += 1
        else:
            _require(column < column_kinds.shape[0], "a split's column")
            _require(kind == column_kinds[column], "a split's kind")
        if kind == MULTIWAY:
            _require(n_children[node] >= 2, "a child's index")
            _require(0 <= pair.first < n_children[node], "a multiway split's child for gaps")
        else:
            _require(n_children[node] == 2, "a child's index")

    _require(n_listed == leaf_classes.shape[0], "a leaf's range of classes")
    for node in range(n_listed):
        _require(0 <= leaf_classes[node] < n_classes, "a leaf's class")
    _check_branches(nodes, parents, n_levels, branch_levels)
    return n_leaves, n_oblique


cdef void _check_branches(
    const Node* nodes,
    const int32_t[::1] parents,
    const int32_t[::1] n_levels,
    const int32_t[::1] branch_levels,
) except *:
    cdef vector[int32_t] latest = vector[int32_t](branch_levels.shape[0], UNMET - 1)  # by parent
    cdef Py_ssize_t node, parent
    cdef int32_t highest
    for node in range(1, branch_levels.shape[0]):
        parent = parents[node]
        if nodes[parent].test & KIND_MASK == MULTIWAY:
            highest = n_levels[nodes[parent].test >> COLUMN_SHIFT]
            _require(latest[parent] < branch_levels[node] <= highest, "a branch's level")
            latest[parent] = branch_levels[node]


cdef inline int _require(bint holds, str what) except -1:
    if not holds:
        raise ValueError(f"The tree is damaged: {what} is wrong.")
    return 0
