"""Check loaded trees in O(nodes), since the other kernels trust every index in them.

The trees lie end to end in the columns that `packing` makes, and `starts` has each one's first
node and then the number of all. No branch depends on whether a node is a leaf.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastml._kernels.nodes cimport COLUMN_SHIFT, KIND_MASK, MULTIWAY, OBLIQUE, UNMET, Payload

import numpy as np


def check_shapes(const int64_t[::1] starts, const int32_t[::1] right, const uint32_t[::1] tests):
    """Return the end of each node's subtree, and each tree's first leaf and then their number."""
    cdef int32_t[::1] ends = np.zeros(right.shape[0] + 1, np.int32)
    cdef int64_t[::1] leaf_starts = np.zeros(starts.shape[0], np.int64)
    cdef int64_t tree, node, last, child, stop, n_leaves = 0
    with nogil:
        for tree in range(starts.shape[0] - 1):
            stop = starts[tree + 1]
            for node in range(stop - 1, starts[tree] - 1, -1):
                last = node + <uint32_t>right[node]
                _require(last < stop, "a child's index")
                ends[node] = node + 1
                ends[node] = ends[last]
                child = node + (last > node) * (ends[node + 1] - node)
                while child < last and tests[node] & KIND_MASK == MULTIWAY:
                    child = ends[child]
                _require(child == last, "a child's index")
                n_leaves += last == node
            _require(ends[starts[tree]] == stop, "a child's index")
            leaf_starts[tree + 1] = n_leaves
    return ends.base, leaf_starts.base


def check_splits(
    const int32_t[::1] right,
    const uint32_t[::1] tests,
    const uint64_t[::1] split_payloads,
    const int32_t[::1] ends,
    const uint8_t[::1] column_kinds,
    const int32_t[::1] n_levels,
    const int32_t[::1] branch_levels,
):
    """Return the number of oblique splits. If a column is MULTIWAY, each node has a level."""
    cdef Py_ssize_t node, child, n_children, n_splits = 0, n_oblique = 0
    cdef uint32_t kind, column
    cdef int32_t latest
    cdef bint is_split
    cdef Payload payload
    with nogil:
        for node in range(right.shape[0]):
            kind, column = tests[node] & KIND_MASK, tests[node] >> COLUMN_SHIFT
            is_split = right[node] != 0
            _require(is_split | (tests[node] == 0), "a leaf")
            if kind == OBLIQUE:
                _require(column == n_oblique, "an oblique split")
                n_oblique += 1
            else:
                _require(column < column_kinds.shape[0], "a split's column")
                _require(kind == is_split * column_kinds[column], "a split's kind")
            if kind == MULTIWAY:
                child, n_children, latest = node + 1, 0, UNMET - 1
                while child < ends[node]:
                    _require(latest < branch_levels[child] <= n_levels[column], "a branch's level")
                    latest, child, n_children = branch_levels[child], ends[child], n_children + 1
                payload.levels = split_payloads[n_splits]
                _require(0 <= payload.pair.first < n_children, "a multiway split's child for gaps")
            n_splits += is_split
    return n_oblique


def check_classes(
    const int64_t[::1] leaf_starts, const uint64_t[::1] leaf_payloads, int64_t n_classes
):
    """Return where each tree's part of `leaf_classes` starts, and then where the last ends."""
    cdef int64_t[::1] list_starts = np.zeros(leaf_starts.shape[0], np.int64)
    cdef int64_t tree, leaf, n_listed
    cdef Payload payload
    with nogil:
        for tree in range(leaf_starts.shape[0] - 1 if n_classes else 0):
            n_listed = 0
            for leaf in range(leaf_starts[tree], leaf_starts[tree + 1]):
                payload.levels = leaf_payloads[leaf]
                if payload.pair.second:
                    _require(payload.pair.first == n_listed, "a leaf's range of classes")
                    _require(payload.pair.second > 0, "a leaf's range of classes")
                    n_listed += payload.pair.second
                else:
                    _require(0 <= payload.pair.first < n_classes, "a leaf's class")
            list_starts[tree + 1] = list_starts[tree] + n_listed
    return list_starts.base


cdef inline int _require(bint holds, const char* what) except -1 nogil:
    if not holds:
        with gil:
            raise ValueError(f"The tree is damaged: {what.decode()} is wrong.")
    return 0
