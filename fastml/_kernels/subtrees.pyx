"""Sums, depths and weakest links of a tree in preorder, given the offsets of right children."""

from libc.stdint cimport int32_t, int64_t
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

from fastml._kernels.simd cimport RELAXED, atomic_load

import numpy as np

ctypedef pair[double, int64_t] Link  # negated, so that the queue gives the weakest, then the first


def sum_up(const int32_t[:] right, double[:, ::1] values):
    """Replace each split's row of `values` by the sum of its children's."""
    cdef Py_ssize_t node, k
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            for k in range(values.shape[1] if right[node] else 0):
                values[node, k] = values[node + 1, k] + values[node + right[node], k]


def find_depths(const int32_t[:] right):
    """Return each node's depth; the root's is 0."""
    result = np.zeros(right.shape[0], np.int64)
    cdef int64_t[::1] depths = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0]):
            if right[node]:
                depths[node + 1] = depths[node + right[node]] = depths[node] + 1
    return result


def find_paths(const int32_t[:] right, const int64_t[:] leaves, int64_t[::1] paths):
    """Write the nodes from the root to each leaf, one path after another."""
    cdef Py_ssize_t i, node, filled = 0
    with nogil:
        for i in range(leaves.shape[0]):
            node = 0
            while True:
                paths[filled] = node
                filled += 1
                if node == leaves[i]:
                    break
                node += right[node] if leaves[i] >= node + right[node] else 1


cdef inline void _total(
    int64_t node, int64_t right, const double* risks, double* savings, int64_t* n_splits
) noexcept nogil:
    cdef int64_t left = node + 1
    n_splits[node] = 1 + n_splits[left] + n_splits[right]
    cdef double gain = max(risks[node] - risks[left] - risks[right], 0)
    savings[node] = gain + savings[left] + savings[right]


def cut_weakest_links(
    const int32_t[:] right, const double[::1] risks, double most_alpha, const int32_t[::1] stop
):
    """Minimal cost-complexity pruning (Breiman et al. 1984), as far as `most_alpha`.

    A split's alpha is the risk that its subtree saves, for each split in it. Returns the nodes cut
    in order, their alphas, and the risk that each cut adds. A cut only raises its ancestors'
    alphas, so their places in the queue are mended as they come up: O(nodes * (depth + log nodes)).
    """
    cdef Py_ssize_t n_nodes = right.shape[0], node, above
    cdef vector[double] savings = vector[double](n_nodes), alphas, costs
    cdef vector[int64_t] n_splits = vector[int64_t](n_nodes), cuts
    cdef vector[int64_t] parents = vector[int64_t](n_nodes, -1)
    cdef priority_queue[Link] links
    cdef double alpha, queued, highest = 0
    with nogil:
        for node in range(n_nodes - 1, -1, -1):
            if right[node]:
                parents[node + 1] = parents[node + right[node]] = node
                _total(node, node + right[node], &risks[0], savings.data(), n_splits.data())
                links.push(Link(-savings[node] / n_splits[node], -node))
        while not links.empty() and not atomic_load(&stop[0], RELAXED):
            queued, node = -links.top().first, -links.top().second
            links.pop()
            above = node
            while above >= 0 and n_splits[above]:
                above = parents[above]
            if above >= 0:  # it went with an earlier cut
                continue
            alpha = savings[node] / n_splits[node]
            if alpha > queued:
                links.push(Link(-alpha, -node))
                continue
            highest = max(highest, alpha)
            if highest > most_alpha:
                break
            cuts.push_back(node)
            alphas.push_back(highest)
            costs.push_back(savings[node])
            savings[node] = n_splits[node] = 0
            while parents[node] >= 0:  # summed afresh, since subtracting would lose the digits
                node = parents[node]
                _total(node, node + right[node], &risks[0], savings.data(), n_splits.data())
    return np.array(cuts, np.int64), np.array(alphas), np.array(costs)


def is_preorder(const int32_t[:] right):
    """Whether the offsets describe one whole tree. The other functions here assume that they do."""
    cdef vector[int64_t] awaited = [right.shape[0]]  # where each unfinished subtree must end
    cdef Py_ssize_t node
    for node in range(right.shape[0]):
        if right[node]:
            awaited.push_back(node + right[node])
        elif awaited.back() != node + 1:
            return False
        else:
            awaited.pop_back()
            if awaited.empty():
                return node + 1 == right.shape[0]
    return False
