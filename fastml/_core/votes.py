"""Votes of two-class members on many classes."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastml._core.values import Floats
from fastml._kernels.votes import add_stakes


class Stakes(NamedTuple):
    """Member `members[i]` has class `classes[i]` on its side `sides[i]`, +1 or -1. By member."""

    members: NDArray[np.intp]
    classes: NDArray[np.intp]
    sides: NDArray[np.int8]

    @classmethod
    def of_code(cls, code: NDArray[np.int8]) -> Self:
        """Read a matrix of -1, 0 and 1, with a row a class and a column a member."""
        members, classes = map(np.ascontiguousarray, code.T.nonzero())
        return cls(members, classes, code[classes, members])

    def between(self, start: int, stop: int) -> "Stakes":
        """Return the stakes of a range of members, which are numbered from 0 again."""
        part = slice(*self.members.searchsorted([start, stop]))
        return Stakes(self.members[part] - start, self.classes[part], self.sides[part])


class Tally:
    """For each class and row: the members that vote for its side, and their summed margins."""

    def __init__(self, n_classes: int, n_rows: int) -> None:
        self.wins, self.confidence = np.zeros((2, n_classes, n_rows))

    def add(self, stakes: Stakes, margins: Floats) -> None:
        """Count members' margins, of shape (n_members, n_rows)."""
        add_stakes(np.ascontiguousarray(margins), *stakes, self.wins, self.confidence)

    def ranking(self) -> Floats:
        """Return the wins, a row a row, plus the confidence pressed to within a third of a win."""
        scores = np.abs(self.confidence)
        scores += 1
        scores *= 3
        np.divide(self.confidence, scores, out=scores)
        scores += self.wins
        return np.asarray(scores.T)


@lru_cache(maxsize=8)
def pair_stakes(n_classes: int) -> Stakes:
    """Return the stakes of the pairs (0, 1), (0, 2), ... (1, 2), ..., whose second is positive."""
    pairs = np.column_stack(np.triu_indices(n_classes, 1))
    sides = np.tile(np.array([-1, 1], np.int8), len(pairs))
    return Stakes(np.arange(len(pairs)).repeat(2), pairs.ravel(), sides)
