"""Least squares on a changing subset of terms, by updating one orthogonal factorisation.

It starts from any matrix A whose columns have the same products as the centred columns of
[X, y], such as their triangular factor, and never sees a row of X. With k columns in the model,
Q'A is kept so that its first k rows span them. What any other column could add is then in the
rows below, and what a member alone contributes lies along its row of the k x k inverse.
A step costs one pass over A for each column that it moves.

Call everything under `lapack()`.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml._core.triangles import invert, lengths, routines
from fastml._core.values import Array, Floats

# A column with more than this share of its length left is not aliased, whatever the rounding.
_CLEARLY_NEW = 1e-3
_LEAST_NOISE = 8 * np.finfo(float).eps


class Changes(NamedTuple):
    """For each of some terms, by how much it would change the RSS and the rank."""

    squares: Floats
    ranks: Array


class Submodel:
    """A fit of the last column of `root` on some terms, at first none.

    `owners` gives the term of each other column, in rising order, and `noise` the length of each
    column's rounding. Sums of squares are shares of the target's, which is `length**2`.
    """

    def __init__(self, root: Floats, noise: Floats, owners: Array, n_terms: int) -> None:
        sizes = lengths(root)
        units = np.where(sizes > noise, sizes, np.inf)
        self.length = float(sizes[-1])
        self.matrix = np.ascontiguousarray(root / units)
        self.noise = np.maximum(noise / units, _LEAST_NOISE)
        self.starts = np.searchsorted(owners, np.arange(n_terms + 1))
        self.members = np.zeros(n_terms, bool)
        self._owners = owners
        self._basis = np.zeros(0, np.intp)  # the members' columns that are not aliased
        self._inverse = np.zeros((0, 0))

    @property
    def rank(self) -> int:
        return len(self._basis)

    @property
    def rss(self) -> float:
        residual = self.matrix[self.rank :, -1]
        return float(residual @ residual)

    def copy(self) -> "Submodel":
        twin = copy.copy(self)
        twin.matrix, twin.members = self.matrix.copy(), self.members.copy()
        return twin

    def add(self, terms: Sequence[int] | Array) -> None:
        """Take in some terms, and of their columns those that are not aliased."""
        self.members[terms] = True
        self._extend(np.flatnonzero(self._marked(terms)[self._owners]))

    def remove(self, terms: Sequence[int] | Array) -> None:
        """Let some terms go. Columns that they had aliased take their place."""
        self.members[terms] = False
        leaving, k = self._marked(terms)[self._owners[self._basis]], self.rank
        if not (count := int(leaving.sum())):
            return
        reflections = _Reflections(self._inverse[leaving].T, 0.0)
        self.matrix[:k] = np.roll(reflections.apply(self.matrix[:k]), -count, axis=0)
        self._inverse = reflections.apply(self._inverse[~leaving].T)[count:].T
        self._basis = self._basis[~leaving]
        self._extend(self._aliased())

    def gains(self, terms: Array) -> Changes:
        """Return what adding each of these terms, alone, would do."""
        rest = self.matrix[self.rank :]
        sizes = lengths(rest)[:-1]
        floors = self.noise[:-1].copy()
        doubtful = np.flatnonzero((sizes < _CLEARLY_NEW) & ~self.members[self._owners])
        floors[doubtful] = self._floors(doubtful)
        is_new = sizes > floors
        effects = (rest[:, -1] @ rest)[:-1] / np.where(is_new, sizes, np.inf)
        changes = self._by_term(self._owners, effects**2, is_new, terms)
        for place in np.flatnonzero(changes.ranks > 1):
            columns = np.arange(*self.starts[terms[place] : terms[place] + 2])
            span = _Reflections(rest[:, columns] / self._floors(columns), 1.0)
            changes.squares[place] = np.square(span.apply(rest[:, -1:].copy())[: span.rank]).sum()
            changes.ranks[place] = span.rank
        return changes

    def losses(self, terms: Array) -> Changes:
        """Return what removing each of these members, alone, would do."""
        inverse, top, owners = self._inverse, self.matrix[: self.rank], self._owners[self._basis]
        squares = (inverse @ top[:, -1]) ** 2 / np.einsum("ij,ij->i", inverse, inverse)
        changes = self._by_term(owners, squares, np.ones(self.rank), terms)
        aliased = self._aliased()
        standing_in = top[:, aliased] / self._floors(aliased)
        for place in np.flatnonzero(changes.ranks > (0 if len(aliased) else 1)):
            own = _Reflections(inverse[owners == terms[place]].T, 0.0)
            others = standing_in[:, self._owners[aliased] != terms[place]]
            lost = own.apply(np.column_stack([others, top[:, -1]]))[: own.rank]
            regained = _Reflections(lost[:, :-1], 1.0)
            changes.squares[place] = np.square(regained.apply(lost)[regained.rank :, -1]).sum()
            changes.ranks[place] -= regained.rank
        return changes

    def inflation(self) -> Floats:
        """Return the factor by which the other members inflate each one's generalised variance."""
        owners, factors = self._owners[self._basis], np.ones(len(self.members))
        factors[owners] = lengths(self._inverse.T) ** 2
        for term in np.flatnonzero(np.bincount(owners) > 1):
            own = owners == term
            parts = self.matrix[: self.rank, self._basis[own]], self._inverse[own].T
            factors[term] = np.exp(sum(np.linalg.slogdet(part.T @ part)[1] for part in parts))
        return factors

    def _marked(self, terms: Sequence[int] | Array) -> Array:
        marks = np.zeros(len(self.members), bool)
        marks[terms] = True
        return marks

    def _aliased(self) -> Array:
        is_left_out = self.members[self._owners]
        is_left_out[self._basis] = False
        return np.flatnonzero(is_left_out)

    def _floors(self, columns: Array) -> Floats:
        """Return how much of each column rounding alone could leave beside the model."""
        coefficients = self._inverse @ self.matrix[: self.rank, columns]
        floors = self.noise[columns] + self.noise[self._basis] @ np.abs(coefficients)
        return np.asarray(floors * len(columns) ** 0.5)

    def _by_term(self, owners: Array, squares: Floats, ranks: Array, terms: Array) -> Changes:
        totals = [np.bincount(owners, v, len(self.members))[terms] for v in (squares, ranks)]
        return Changes(totals[0].astype(float), totals[1].astype(np.intp))

    def _extend(self, columns: Array) -> None:
        k = self.rank
        span = _Reflections(self.matrix[k:, columns] / self._floors(columns), 1.0)
        if not span.rank:
            return
        new, end = columns[span.order[: span.rank]], k + span.rank
        self.matrix[k:] = span.apply(self.matrix[k:])
        inverse = np.zeros((end, end))
        inverse[:k, :k] = self._inverse
        inverse[k:, k:] = invert(np.triu(self.matrix[k:end, new]))
        inverse[:k, k:] = -(self._inverse @ self.matrix[:k, new]) @ inverse[k:, k:]
        self._inverse, self._basis = inverse, np.concatenate([self._basis, new])


class _Reflections:
    """A pivoted QR factorisation, whose `rank` counts the pivots that are longer than `floor`."""

    def __init__(self, block: Floats, floor: float) -> None:
        self.rank = 0
        if block.size:
            work = 64 * (block.shape[1] + 1)
            self._vectors, order, self._sizes, *_ = routines().dgeqp3(block, lwork=work)
            self.order = order - 1
            self.rank = int(np.count_nonzero(np.abs(self._vectors.diagonal()) > floor))

    def apply(self, matrix: Floats) -> Floats:
        """Return Q'matrix, whose first `rank` rows span the block. It may overwrite `matrix`."""
        if not (self.rank and matrix.size):
            return matrix
        vectors, sizes = self._vectors[:, : self.rank], self._sizes[: self.rank]
        work = 64 * (matrix.shape[1] + 65)
        turned = routines().dormqr("R", "N", vectors, sizes, matrix.T, work, overwrite_c=1)[0]
        return np.asarray(turned.T)
