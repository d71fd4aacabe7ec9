"""Quantiles of a mixture of leaves, each a sorted list of targets with a total weight of 1.

The quantile at level q is the least target whose cumulative share reaches q. It is found by
quickselect over the lists, which are cut by binary search and never merged: O(trees) for small
leaves, and O(trees * log^2(rows)) for large ones. Levels share each cut until it parts them,
and a level meets the same pivots whatever the others are.
"""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport upper_bound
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


cdef inline void _cut(Stretch* stretch, double pivot) noexcept nogil:
    """Count the targets under the pivot and up to it. The halving has no branch to mispredict."""
    cdef const double* first = stretch.targets
    cdef const double* end = first + stretch.count
    cdef int64_t size = stretch.count, half
    while size > 1:
        half = size >> 1
        first += half * (first[half - 1] < pivot)
        size -= half
    stretch.n_below = first - stretch.targets + (first[0] < pivot)
    if first[0] == pivot:
        stretch.n_through = upper_bound(first, end, pivot) - stretch.targets
    else:
        stretch.n_through = stretch.n_below


cdef int64_t _keep(Stretch* stretches, int64_t count, bint lower, Stretch* out) noexcept nogil:
    """Write the parts on one side of the cut that are not empty, and return their number."""
    cdef Stretch rest
    cdef int64_t i, kept = 0
    for i in range(count):
        rest = stretches[i]
        if lower:
            rest.count = rest.n_below
        else:
            rest.before += _share(&rest, rest.n_through)
            rest.targets += rest.n_through
            rest.reached += rest.n_through
            rest.count -= rest.n_through
        out[kept] = rest
        kept += rest.count > 0
    return kept


cdef int _select(Stretch* stretches, int64_t count, double* wanted, int64_t n) except -1 nogil:
    """Replace each of n rising shares with the least target that reaches it."""
    cdef vector[Stretch] lower
    cdef double pivot, below, through
    cdef int64_t i, n_below, n_above, n_lower, n_settled, longest
    while n:
        longest = count // 2
        for i in range(count):
            longest = i if stretches[i].count > stretches[longest].count else longest
        pivot = stretches[longest].targets[stretches[longest].count // 2]
        below = through = n_below = n_above = n_lower = 0
        for i in range(count):
            _cut(stretches + i, pivot)
            n_below += stretches[i].n_below
            n_above += stretches[i].count - stretches[i].n_through
            below += _share(stretches + i, stretches[i].n_below)
            through += _share(stretches + i, stretches[i].n_through)
        while n_below and n_lower < n and wanted[n_lower] <= below:
            n_lower += 1
        if n_lower == n:
            count = _keep(stretches, count, True, stretches)
            continue
        if n_lower:
            lower.resize(count)
            _select(lower.data(), _keep(stretches, count, True, lower.data()), wanted, n_lower)
        n_settled = n_lower
        while n_settled < n and (wanted[n_settled] <= through or not n_above):
            wanted[n_settled] = pivot
            n_settled += 1
        wanted, n = wanted + n_settled, n - n_settled
        for i in range(n):
            wanted[i] -= through
        count = _keep(stretches, count, False, stretches)
    return 0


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
        cdef const Py_ssize_t[::1] order = np.argsort(levels)
        cdef vector[Stretch] whole = vector[Stretch](n_trees)
        cdef vector[double] wanted = vector[double](levels.shape[0])
        cdef const Leaves* of_tree
        cdef double share
        with nogil:
            for row in range(leaves.shape[0]):
                if atomic_load(&stop[0], RELAXED):
                    break
                for tree in range(n_trees):
                    of_tree = &self.trees[tree]
                    start = of_tree.starts[leaves[row, tree]]
                    whole[tree] = Stretch(
                        of_tree.targets + start, of_tree.reached + start,
                        of_tree.starts[leaves[row, tree] + 1] - start, 0, 0, 0,
                    )
                for level in range(levels.shape[0]):
                    share = levels[order[level]]
                    # A share that reaches the level but for rounding has reached it.
                    wanted[level] = n_trees * share * (1 - 1e-12 if share < 1 else 2)
                _select(whole.data(), n_trees, wanted.data(), levels.shape[0])
                for level in range(levels.shape[0]):
                    quantiles[row, order[level]] = wanted[level]
