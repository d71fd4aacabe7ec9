"""Nodes as columns, with what differs in kind between splits and leaves kept apart, and back.

Whether a node is a leaf cannot be predicted, so each is written to both sides and counted on one.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from fastml._kernels.nodes cimport Node

import numpy as np


def part_nodes(const uint64_t[:, ::1] words, const double[::1] impurity):
    """Return the columns by name."""
    cdef const Node* nodes = <const Node*>&words[0, 0]
    cdef Py_ssize_t node, n_leaves = 0, n_nodes = words.shape[0]
    cdef int32_t[::1] right = np.empty(n_nodes, np.int32)
    cdef uint32_t[::1] tests = np.empty(n_nodes, np.uint32)
    cdef uint64_t[:, ::1] payloads = np.empty((2, n_nodes), np.uint64)
    cdef double[:, ::1] impurities = np.empty((2, n_nodes))
    with nogil:
        for node in range(n_nodes):
            right[node], tests[node] = nodes[node].right, nodes[node].test
            payloads[0, node - n_leaves] = payloads[1, n_leaves] = nodes[node].payload.levels
            impurities[0, node - n_leaves] = impurities[1, n_leaves] = impurity[node]
            n_leaves += nodes[node].right == 0
    return {
        "right": right.base,
        "tests": tests.base,
        "split_payloads": payloads.base[0, : n_nodes - n_leaves],
        "split_impurity": impurities.base[0, : n_nodes - n_leaves],
        "leaf_payloads": payloads.base[1, :n_leaves],
        "leaf_impurity": impurities.base[1, :n_leaves],
    }


def join_nodes(
    const int32_t[::1] right,
    const uint32_t[::1] tests,
    const uint64_t[::1] payloads,
    const double[::1] impurities,
    Py_ssize_t n_splits,
):
    """Return `words` and `impurity`. Both `payloads` and `impurities` have the splits' first."""
    cdef uint64_t[:, ::1] words = np.empty((right.shape[0], 2), np.uint64)
    cdef double[::1] impurity = np.empty(right.shape[0])
    cdef Node* nodes = <Node*>&words[0, 0]
    cdef Py_ssize_t node, place, is_leaf, n_leaves = 0
    with nogil:
        for node in range(right.shape[0]):
            is_leaf = right[node] == 0
            place = node - n_leaves + is_leaf * (n_splits + 2 * n_leaves - node)
            nodes[node].right, nodes[node].test = right[node], tests[node]
            nodes[node].payload.levels, impurity[node] = payloads[place], impurities[place]
            n_leaves += is_leaf
    return words.base, impurity.base
