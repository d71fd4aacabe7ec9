"""Sums, depths and cuts of a tree in preorder, given the offset of each node's last child."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport reverse
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

from fastml._kernels.containers cimport enqueue
from fastml._kernels.simd cimport RELAXED, atomic_load

import numpy as np

ctypedef pair[double, int64_t] Link  # negated, so that the queue gives the weakest, then the first

DAMAGED = "The tree is damaged: a child's index is wrong."


def find_parents(const int32_t[:] right):
    """Return each node's parent, -1 for the root. Refuses offsets that are not one whole tree's."""
    result = np.empty(right.shape[0], np.int32)
    cdef int32_t[::1] parents = result
    cdef vector[int32_t] unfinished = vector[int32_t](right.shape[0] + 2, -1)
    cdef Py_ssize_t node, parent, top = 1  # the root finishes a made-up parent
    for node in range(right.shape[0]):
        if top == 0:
            raise ValueError(DAMAGED)
        parent = parents[node] = unfinished[top]
        top -= node == 0 or node - parent == right[parent]
        unfinished[top + 1] = node
        top += right[node] != 0
    if top:
        raise ValueError(DAMAGED)
    return result


def sum_up(const int32_t[:] right, double[:, ::1] values):
    """Add to each split's row of `values` the finished rows of its children."""
    cdef const int32_t[::1] parents = find_parents(right)
    cdef Py_ssize_t node, k
    with nogil:
        for node in range(right.shape[0] - 1, 0, -1):
            for k in range(values.shape[1]):
                values[parents[node], k] += values[node, k]


def find_depths(const int32_t[:] right):
    """Return each node's depth; the root's is 0."""
    result = np.zeros(right.shape[0], np.int64)
    cdef const int32_t[::1] parents = find_parents(right)
    cdef int64_t[::1] depths = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(1, right.shape[0]):
            depths[node] = depths[parents[node]] + 1
    return result


def find_ends(const int32_t[:] right):
    """Return for each node the index that follows its subtree: its next sibling, if it has one."""
    result = np.arange(1, right.shape[0] + 1, dtype=np.int64)
    cdef int64_t[::1] ends = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            ends[node] = ends[node + right[node]]
    return result


def find_paths(const int32_t[:] right, const int64_t[:] leaves, int64_t[::1] paths):
    """Write the nodes from the root to each leaf, one path after another."""
    cdef const int32_t[::1] parents = find_parents(right)
    cdef Py_ssize_t i, node, start, filled = 0
    with nogil:
        for i in range(leaves.shape[0]):
            node, start = leaves[i], filled
            while node >= 0:
                paths[filled] = node
                filled += 1
                node = parents[node]
            reverse(&paths[0] + start, &paths[0] + filled)


def cut_costly(const int32_t[:] right, const double[::1] as_leaf, double least_saving):
    """Mark, from the leaves up, the splits whose subtrees save no more than `least_saving`."""
    cdef const int32_t[::1] parents = find_parents(right)
    cdef uint8_t[::1] is_cut = np.zeros(right.shape[0], np.uint8)
    cdef double[::1] below = np.zeros(right.shape[0])
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            is_cut[node] = not right[node] or as_leaf[node] - below[node] <= least_saving
            if node:
                below[parents[node]] += as_leaf[node] if is_cut[node] else below[node]
    return np.asarray(is_cut).view(bool)


cdef inline void _total(
    int64_t node, const int64_t* ends, const double* risks, double* savings, int64_t* n_added
) noexcept nogil:
    """Work out the risk that a subtree saves, and the leaves that it adds, from its children's."""
    cdef int64_t child = node + 1
    cdef double gain = risks[node], below = 0
    n_added[node] = -1
    while child < ends[node]:
        gain -= risks[child]
        below += savings[child]
        n_added[node] += 1 + n_added[child]
        child = ends[child]
    savings[node] = max(gain, 0) + below


def cut_weakest_links(
    const int32_t[:] right, const double[::1] risks, double most_alpha, const int32_t[::1] stop
):
    """Minimal cost-complexity pruning (Breiman et al. 1984), as far as `most_alpha`.

    A split's alpha is the risk that its subtree saves, for each leaf it adds. Returns the nodes
    cut in order, their alphas, and the risk that each cut adds. A cut only raises its ancestors'
    alphas, so their places in the queue are mended as they come up: O(nodes * (depth + log nodes)).
    """
    cdef Py_ssize_t n_nodes = right.shape[0], node, above
    cdef vector[double] savings = vector[double](n_nodes), alphas, costs
    cdef vector[int64_t] n_added = vector[int64_t](n_nodes), cuts
    cdef const int32_t[::1] parents = find_parents(right)
    cdef const int64_t[::1] ends = find_ends(right)
    cdef priority_queue[Link] links
    cdef double alpha, queued, highest = 0
    with nogil:
        for node in range(n_nodes - 1, -1, -1):
            if right[node]:
                _total(node, &ends[0], &risks[0], savings.data(), n_added.data())
                enqueue(&links, Link(-savings[node] / n_added[node], -node))
        while not links.empty() and not atomic_load(&stop[0], RELAXED):
            queued, node = -links.top().first, -links.top().second
            links.pop()
            above = node
            while above >= 0 and n_added[above]:
                above = parents[above]
            if above >= 0:  # it went with an earlier cut
                continue
            alpha = savings[node] / n_added[node]
            if alpha > queued:
                enqueue(&links, Link(-alpha, -node))
                continue
            highest = max(highest, alpha)
            if highest > most_alpha:
                break
            cuts.push_back(node)
            alphas.push_back(highest)
            costs.push_back(savings[node])
            savings[node] = n_added[node] = 0
            while parents[node] >= 0:  # summed afresh, since subtracting would lose the digits
                node = parents[node]
                _total(node, &ends[0], &risks[0], savings.data(), n_added.data())
    return np.array(cuts, np.int64), np.array(alphas), np.array(costs)
