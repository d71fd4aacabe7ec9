"""The subset of terms whose least-squares fit scores best, by branch and bound.

A term is a run of columns. A subset of rank r scores `RSS * factors[r] + offsets[r]`, which must
not fall as r grows. A node of the search has fixed terms, already projected out, and free terms
t1..tm in row echelon form beside the target. That form gives the RSS of every prefix t1..tj at
once. Child j fixes the terms before tj and drops tj, so each subset is a prefix of just one node.

No subset fits better than all of its node's terms together. And leaving out several terms costs
at least `independence` times the sum of what each costs alone, where that is the least eigenvalue
of the columns' products, once each term's own are made orthonormal. These are the bounds.

A child costs O(m^2) in Givens rotations. The number of nodes is at worst 2^(m-1).
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from fastml._kernels.simd cimport HALF, RELAXED, atomic_load, count_bits, dload, dsplat, dstore, vd

cdef enum:
    MOST_TERMS = 64  # a subset is one word of bits
    # Sorting a node's terms costs O(m^3), which pays when this many children are in the running.
    SORTED_CHILDREN = 4

cdef double TIE = 1 - 1e-10  # a score must fall below this share of the best, to replace it

cdef struct Node:
    double* cells  # by rows: the free terms' columns, then the target
    int n_terms
    int terms[MOST_TERMS]
    int starts[MOST_TERMS + 1]  # each term's first column
    int ranks[MOST_TERMS + 1]  # each term's first row
    double rss  # with every free term


cdef inline void _rotate(double* upper, double* lower, int count) noexcept nogil:
    """Make lower[0] zero. Both rows have room for whole vectors."""
    cdef double length = sqrt(upper[0] * upper[0] + lower[0] * lower[0])
    cdef vd cosine = dsplat(upper[0] / length), sine = dsplat(lower[0] / length), a, b
    cdef int i = 0
    while i < count:
        a, b = dload(upper + i), dload(lower + i)
        dstore(upper + i, cosine * a + sine * b)
        dstore(lower + i, cosine * b - sine * a)
        i += HALF
    lower[0] = 0


cdef class SubsetSearch:
    """A search among the terms that begin at `starts` in `factor`, whose last column is the target.

    Columns have length 1, and one with at most `aliased` left of it adds nothing. Only subsets of
    `fewest` to `most` terms count. Of equal columns the first is chosen.
    """

    cdef vector[double] cells
    cdef vector[Node] nodes  # two for each depth: as made, and sorted
    cdef const double[::1] factors, offsets
    cdef const int32_t* stop
    cdef int stride, fewest, most
    cdef double aliased, independence, best_score
    cdef int64_t nodes_left
    cdef uint64_t best

    def __cinit__(
        self, const double[:, :] factor, const int64_t[::1] starts, const double[::1] factors,
        const double[::1] offsets, int fewest, int most, double aliased, double independence,
    ):
        cdef int n_terms = starts.shape[0] - 1, n_rows = factor.shape[0], i, j
        self.factors, self.offsets, self.aliased = factors, offsets, aliased
        self.fewest, self.most, self.independence = fewest, most, independence
        self.stride = factor.shape[1] + HALF
        self.nodes.resize(2 * n_terms + 4)
        self.cells.resize(self.nodes.size() * n_rows * self.stride)
        for i in range(2 * n_terms + 4):
            self.nodes[i].cells = &self.cells[i * n_rows * self.stride]
        cdef Node* root = &self.nodes[0]
        root.n_terms = n_terms
        for i in range(n_terms):
            root.terms[i], root.starts[i + 1] = i, starts[i + 1]
        for i in range(n_rows):
            for j in range(factor.shape[1]):
                root.cells[i * self.stride + j] = factor[i, j]
        self._make_echelon(root, n_rows)

    def run(self, int64_t max_nodes, const int32_t[::1] stop):
        """Return the best subset as bits, and whether the search came to its end."""
        self.nodes_left, self.stop = max_nodes, &stop[0]
        self.best, self.best_score = 0, INFINITY
        with nogil:
            self._visit(&self.nodes[0], 0, 0)
        return self.best, self.nodes_left >= 0

    cdef void _make_echelon(self, Node* node, int n_rows) noexcept nogil:
        cdef int target = node.starts[node.n_terms], rank = 0, term, column, row
        cdef double* pivot
        cdef double* cell
        for term in range(node.n_terms):
            for column in range(node.starts[term], node.starts[term + 1]):
                if rank == n_rows:
                    break
                pivot = node.cells + rank * self.stride + column
                for row in range(rank + 1, n_rows):
                    cell = node.cells + row * self.stride + column
                    if cell[0] * cell[0] > 0:
                        _rotate(pivot, cell, target + 1 - column)
                if fabs(pivot[0]) > self.aliased:
                    rank += 1
                else:
                    pivot[0] = 0
            node.ranks[term + 1] = rank
        for row in range(rank, n_rows):
            node.rss += node.cells[row * self.stride + target] ** 2

    cdef void _derive(
        self, const Node* parent, int n_fixed, const int* places, int n_terms, Node* node
    ) noexcept nogil:
        """Make the node that fixes the parent's first terms, and has those at `places` free."""
        cdef int n_rows = parent.ranks[parent.n_terms] - parent.ranks[n_fixed]
        cdef int i, row, column, width = 0
        cdef const double* source = parent.cells + parent.ranks[n_fixed] * self.stride
        cdef int64_t stride = self.stride
        for i in range(n_terms):
            for column in range(parent.starts[places[i]], parent.starts[places[i] + 1]):
                for row in range(n_rows):
                    node.cells[row * stride + width] = source[row * stride + column]
                width += 1
            node.terms[i], node.starts[i + 1] = parent.terms[places[i]], width
        for row in range(n_rows):
            node.cells[row * stride + width] = source[row * stride + parent.starts[parent.n_terms]]
        node.n_terms, node.rss = n_terms, parent.rss
        self._make_echelon(node, n_rows)

    cdef void _drop(self, const Node* parent, int place, Node* child) noexcept nogil:
        cdef int later[MOST_TERMS]
        cdef int i, count = parent.n_terms - place - 1
        for i in range(count):
            later[i] = place + 1 + i
        self._derive(parent, place, later, count, child)

    cdef void _sort(self, Node* node, double* without) noexcept nogil:
        """Fill the next node with this one's terms by falling `without`, the RSS without each."""
        cdef int order[MOST_TERMS]
        cdef int place, i
        for place in range(node.n_terms):
            self._drop(node, place, node + 1)
            i = place
            while i and max(without[i - 1], self.aliased ** 2) < node[1].rss * TIE:
                without[i], order[i] = without[i - 1], order[i - 1]
                i -= 1
            without[i], order[i] = node[1].rss, place
        self._derive(node, 0, order, node.n_terms, node + 1)

    cdef inline double _score(self, double rss, int rank) noexcept nogil:
        return max(rss, self.aliased * self.aliased) * self.factors[rank] + self.offsets[rank]

    cdef inline void _offer(self, uint64_t subset, double rss, int rank) noexcept nogil:
        cdef double score = self._score(rss, rank)
        if score < self.best_score * TIE and self.fewest <= count_bits(subset) <= self.most:
            self.best, self.best_score = subset, score

    cdef inline bint _has_room(self, double rss, int n_terms, int rank) noexcept nogil:
        """Say whether a subset of this size or more, and with this RSS or more, could win."""
        return n_terms <= self.most and self._score(rss, rank) < self.best_score * TIE

    cdef bint _may_win(
        self, const Node* node, int place, const double* without, int n_fixed, int rank
    ) noexcept nogil:
        """Say whether the child that drops `place` could win, keeping any number of its terms."""
        cdef double costs = without[place] - node.rss, rss
        cdef int count
        n_fixed, rank = n_fixed + place, rank + node.ranks[place]
        for count in range(node.n_terms - place - 1, max(self.fewest - n_fixed, 1) - 1, -1):
            rss = max(without[place], node.rss + self.independence * costs)
            # Where some columns are aliased, a term need not add to the rank.
            if self._has_room(rss, n_fixed + count, rank + count * (self.independence > 0)):
                return True
            costs += without[place + count] - node.rss
        return False

    cdef void _offer_singles(self, const Node* node, uint64_t fixed, int rank) noexcept nogil:
        """Try each free term alone, where each is one column."""
        cdef double squares[MOST_TERMS + 1]
        cdef double products[MOST_TERMS + 1]
        cdef double effect, rss
        cdef const double* cells
        cdef int m = node.n_terms, row, i
        for i in range(m + 1):
            squares[i] = products[i] = 0
        for row in range(m):
            cells = node.cells + row * self.stride
            for i in range(row, m + 1):
                squares[i] += cells[i] * cells[i]
                products[i] += cells[i] * cells[m]
        for i in range(m):
            effect = products[i] / squares[i]
            rss = node.rss + squares[m] - effect * products[i]
            # That difference may have cancelled, so a close call is summed from its residuals.
            if self._has_room(rss - (1 - TIE) * squares[m], 0, rank + 1):
                rss = node.rss
                for row in range(m):
                    cells = node.cells + row * self.stride
                    rss += (cells[m] - effect * cells[i]) ** 2
                self._offer(fixed | <uint64_t>1 << node.terms[i], rss, rank + 1)

    cdef void _offer_prefixes(self, const Node* node, uint64_t subset, int rank) noexcept nogil:
        cdef const double* target = node.cells + node.starts[node.n_terms]
        cdef double rss[MOST_TERMS + 1]
        cdef int count, row
        rss[node.n_terms] = node.rss
        for count in range(node.n_terms - 1, -1, -1):
            rss[count] = rss[count + 1]
            for row in range(node.ranks[count], node.ranks[count + 1]):
                rss[count] += target[row * self.stride] ** 2
        for count in range(node.n_terms + 1):
            if count:
                subset |= <uint64_t>1 << node.terms[count - 1]
            self._offer(subset, rss[count], rank + node.ranks[count])

    cdef void _visit(self, Node* node, uint64_t fixed, int rank) noexcept nogil:
        cdef double without[MOST_TERMS]
        cdef Node* child = node + 2
        cdef int n_fixed = count_bits(fixed), m = node.n_terms, place
        self.nodes_left -= 1
        if self.nodes_left < 0 or atomic_load(self.stop, RELAXED):
            return
        if m == node.starts[m] == node.ranks[m] > 1 and not self._has_room(
            node.rss, n_fixed + 2, rank + 2
        ):
            self._offer_prefixes(node, fixed, rank)
            self._offer_singles(node, fixed, rank)
            return
        if m > SORTED_CHILDREN and self._has_room(
            node.rss, n_fixed + SORTED_CHILDREN, rank + node.ranks[SORTED_CHILDREN]
        ):
            self._sort(node, without)
            node += 1
        else:
            for place in range(m):
                without[place] = node.rss
        self._offer_prefixes(node, fixed, rank)
        for place in range(m - 1):
            fixed |= <uint64_t>1 << node.terms[place]
        for place in range(m - 2, -1, -1):
            fixed ^= <uint64_t>1 << node.terms[place]
            if self._may_win(node, place, without, n_fixed, rank):
                self._drop(node, place, child)
                self._visit(child, fixed, rank + node.ranks[place])
