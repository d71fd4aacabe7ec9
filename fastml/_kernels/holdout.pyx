"""Choose a tree's cuts by the loss of its own predictions on validation rows.

A row ends at one node or, if it is divided at gaps, in parts at several. The parts are in order of
their nodes, so a subtree's are one range. Each has a source, the node that now predicts for it. A
cut or a split moves some sources, and is made only if that strictly lowers the total loss. A
divided row's loss is that of the sum of its parts' predictions.

Every part is visited once for each node on its path: O(nodes + paths), times the classes for the
parts of divided rows.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from fastml._kernels.simd cimport RELAXED, atomic_load

import numpy as np

cdef double TIE = 1e-12  # losses, or shares of classes, this close are equal


cdef class Jury:
    """Judges one tree, once. Each of its nodes has a row of `values`, and a guess."""

    cdef const int64_t[::1] ends, starts
    cdef const double[:, ::1] values
    cdef const double[::1] guesses, shares, targets, weights
    cdef const int32_t[::1] rows, slots
    cdef int32_t[::1] sources
    cdef bint has_classes
    # For each divided row's slot: its prediction, and what the moves under trial would make it.
    cdef double[:, ::1] predictions, proposals
    cdef uint8_t[::1] is_moved
    cdef vector[int32_t] moved_rows
    cdef double before, after

    def __cinit__(self, ends, values, guesses, bint has_classes, parts, targets, weights):
        """`ends` are those of the subtrees, and `parts` what `Walker.find_parts` returns."""
        nodes, rows, shares = parts
        order, is_divided = nodes.argsort(kind="stable"), np.bincount(rows) > 1
        self.ends, self.values, self.guesses, self.has_classes = ends, values, guesses, has_classes
        self.sources, self.rows, self.shares = nodes[order], rows[order], shares[order]
        self.starts = np.append(0, np.bincount(nodes, minlength=len(ends)).cumsum())
        self.targets, self.weights = targets, weights
        self.slots = np.where(is_divided, is_divided.cumsum() - 1, -1).astype(np.int32)
        self.predictions, self.proposals = np.zeros((2, is_divided.sum(), values.shape[1]))
        self.is_moved = np.zeros(is_divided.sum(), np.uint8)
        self.moved_rows.reserve(is_divided.sum())

    def cut_from_leaves(self, const int32_t[::1] stop):
        """Start from the whole tree, and mark the splits that do better as leaves."""
        cdef uint8_t[::1] is_cut = np.zeros(len(self.ends), np.uint8)
        cdef int64_t node
        with nogil:
            self.predict()
            for node in range(self.ends.shape[0] - 1, -1, -1):
                if self.ends[node] > node + 1 and not atomic_load(&stop[0], RELAXED):
                    self.propose(node)
                    is_cut[node] = self.decide()
                    if is_cut[node]:
                        self.move(node)
        return np.asarray(is_cut).view(bool)

    def cut_from_root(self, const int32_t[::1] stop):
        """Start from the root alone, and mark the splits that do no better than it would."""
        cdef uint8_t[::1] is_cut = np.zeros(len(self.ends), np.uint8)
        cdef int64_t node = 0, child
        with nogil:
            self.move(0)
            self.predict()
            while node < self.ends.shape[0] and not atomic_load(&stop[0], RELAXED):
                child = node + 1
                while child < self.ends[node]:
                    self.propose(child)
                    child = self.ends[child]
                is_cut[node] = not self.decide()
                child = node + 1
                while child < self.ends[node] and not is_cut[node]:
                    self.move(child)
                    child = self.ends[child]
                node = self.ends[node] if is_cut[node] else node + 1
        return np.asarray(is_cut).view(bool)

    cdef void predict(self) noexcept nogil:
        cdef int64_t part, slot, k
        for part in range(self.rows.shape[0]):
            slot = self.slots[self.rows[part]]
            for k in range(self.values.shape[1] if slot >= 0 else 0):
                self.predictions[slot, k] += self.shares[part] * self.values[self.sources[part], k]

    cdef void move(self, int64_t node) noexcept nogil:
        cdef int64_t part
        for part in range(self.starts[node], self.starts[self.ends[node]]):
            self.sources[part] = node

    cdef int propose(self, int64_t node) except -1 nogil:
        """Add to the trial that a node predicts for all the parts in its subtree."""
        cdef int64_t part, row, slot, source, k
        for part in range(self.starts[node], self.starts[self.ends[node]]):
            row, source = self.rows[part], self.sources[part]
            slot = self.slots[row]
            if slot < 0:
                self.before += self.loss(row, self.guesses[source])
                self.after += self.loss(row, self.guesses[node])
                continue
            if not self.is_moved[slot]:
                self.is_moved[slot] = True
                self.moved_rows.push_back(row)
                for k in range(self.values.shape[1]):
                    self.proposals[slot, k] = self.predictions[slot, k]
            for k in range(self.values.shape[1]):
                self.proposals[slot, k] += (
                    self.shares[part] * (self.values[node, k] - self.values[source, k])
                )
        return 0

    cdef bint decide(self) noexcept nogil:
        """End the trial, and keep its predictions if they are strictly better."""
        cdef int64_t row, slot, k
        for row in self.moved_rows:
            self.before += self.loss(row, self.guess(&self.predictions[self.slots[row], 0]))
            self.after += self.loss(row, self.guess(&self.proposals[self.slots[row], 0]))
        cdef bint is_better = self.after < self.before * (1 - TIE)
        for row in self.moved_rows:
            slot = self.slots[row]
            self.is_moved[slot] = False
            for k in range(self.values.shape[1] if is_better else 0):
                self.predictions[slot, k] = self.proposals[slot, k]
        self.moved_rows.clear()
        self.before = self.after = 0
        return is_better

    cdef inline double guess(self, const double* prediction) noexcept nogil:
        cdef int64_t k, likeliest = 0
        for k in range(1, self.values.shape[1]):
            likeliest = k if prediction[k] > prediction[likeliest] + TIE else likeliest
        return likeliest if self.has_classes else prediction[0]

    cdef inline double loss(self, int64_t row, double guess) noexcept nogil:
        cdef double error = self.targets[row] - guess
        return self.weights[row] * (min(abs(error), 1.0) if self.has_classes else error * error)
