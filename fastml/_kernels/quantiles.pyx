"""Quantiles of a mixture of leaves, each a sorted list of targets with a total weight of 1.

The quantile at level q is the least target whose cumulative share reaches q. It is found by
quickselect over the lists, which are cut by binary search and never merged: O(trees) for small
leaves, and O(trees * log^2(rows)) for large ones.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport lower_bound, upper_bound
from libcpp.vector cimport vector

from fastml._kernels.simd cimport RELAXED, atomic_load

import numpy as np

cdef struct Leaves:  # of one tree
    const int32_t* starts  # for each node, and one more
    const double* targets
    const double* reached  # the leaf's share up to and including each target

cdef struct Stretch:  # the part of a leaf that may still hold the answer
    const double* targets
    const double* reached
    int64_t count
    double before  # the leaf's share ahead of the stretch
    int64_t n_below, n_through  # targets under the pivot, and up to it


def list_by_leaf(
    const int64_t[::1] leaves, const double[::1] targets, const double[::1] weights,
    int64_t n_nodes,
):
    """Group rows by leaf, keeping their order. Return two rows: `targets` and `reached`."""
    result = np.empty((2, leaves.shape[0]))
    cdef double[:, ::1] listed = result
    cdef vector[int32_t] places = vector[int32_t](n_nodes + 1)
    cdef int64_t row, node, place, start = 0
    with nogil:
        for row in range(leaves.shape[0]):
            places[leaves[row] + 1] += 1
        for node in range(n_nodes):
            places[node + 1] += places[node]
        for row in range(leaves.shape[0]):
            place = places[leaves[row]]
            places[leaves[row]] += 1
            listed[0, place], listed[1, place] = targets[row], weights[row]
        for node in range(n_nodes):  # each place has moved on to the end of its leaf
            for place in range(start + 1, places[node]):
                listed[1, place] += listed[1, place - 1]
            for place in range(start, places[node]):
                listed[1, place] /= listed[1, places[node] - 1]
            start = places[node]
    return result


cdef inline double _share(const Stretch* stretch, int64_t count) noexcept nogil:
    return stretch.reached[count - 1] - stretch.before if count else 0


cdef double _select(Stretch* stretches, int64_t count, double wanted) noexcept nogil:
    cdef Stretch* stretch
    cdef Stretch rest
    cdef double pivot = 0, below, through
    cdef int64_t i, kept, n_below, longest = count // 2
    while count:
        pivot = stretches[longest].targets[stretches[longest].count // 2]
        below = through = n_below = 0
        for i in range(count):
            stretch = stretches + i
            if stretch.count == 1:
                stretch.n_below = stretch.targets[0] < pivot
                stretch.n_through = not stretch.targets[0] > pivot
            else:
                stretch.n_below = (
                    lower_bound(stretch.targets, stretch.targets + stretch.count, pivot)
                    - stretch.targets
                )
                stretch.n_through = (
                    upper_bound(stretch.targets, stretch.targets + stretch.count, pivot)
                    - stretch.targets
                )
            n_below += stretch.n_below
            below += _share(stretch, stretch.n_below)
            through += _share(stretch, stretch.n_through)
        if (below < wanted or not n_below) and wanted <= through:
            break
        kept = longest = 0
        for i in range(count):
            rest = stretches[i]
            if wanted <= through:
                rest.count = rest.n_below
            else:
                rest.before += _share(&rest, rest.n_through)
                rest.targets += rest.n_through
                rest.reached += rest.n_through
                rest.count -= rest.n_through
            stretches[kept] = rest
            longest = kept if rest.count > stretches[longest].count else longest
            kept += rest.count > 0
        wanted -= through if wanted > through else 0
        count = kept
    return pivot


cdef class LeafMixer:
    """Holds each tree's (starts, targets, reached), and may be used by many threads at once."""

    cdef vector[Leaves] trees
    cdef list arrays

    def __cinit__(self, trees):
        cdef const int32_t[::1] starts
        cdef const double[::1] targets, reached
        self.arrays = list(trees)
        for arrays in self.arrays:
            starts, targets, reached = arrays
            self.trees.push_back(Leaves(&starts[0], &targets[0], &reached[0]))

    def find_quantiles(
        self, const int64_t[:, ::1] leaves, const double[::1] levels, double[:, ::1] quantiles,
        const int32_t[::1] stop,
    ):
        """Fill in each row's quantiles, given its leaf in each tree."""
        cdef int64_t n_trees = self.trees.size(), row, tree, level, start
        cdef vector[Stretch] whole = vector[Stretch](n_trees), stretches
        cdef const Leaves* of_tree
        cdef double wanted
        with nogil:
            for row in range(leaves.shape[0]):
                for tree in range(n_trees):
                    of_tree = &self.trees[tree]
                    start = of_tree.starts[leaves[row, tree]]
                    whole[tree] = Stretch(
                        of_tree.targets + start, of_tree.reached + start,
                        of_tree.starts[leaves[row, tree] + 1] - start, 0, 0, 0,
                    )
                for level in range(levels.shape[0]):
                    if atomic_load(&stop[0], RELAXED):
                        break
                    stretches = whole
                    # A share that reaches the level but for rounding has reached it.
                    wanted = n_trees * levels[level] * (1 - 1e-12 if levels[level] < 1 else 2)
                    quantiles[row, level] = _select(stretches.data(), n_trees, wanted)
