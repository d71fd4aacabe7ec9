"""One machine for each pair of classes: their order, their problems and their votes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastml._core.values import Array, Floats
from fastml._core.votes import Tally, pair_stakes
from fastml.svm._dual import Problems, Solutions


class Pairs(NamedTuple):
    """The pairs (0, 1), (0, 2) ... (1, 2) ..., whose machines are positive for the first class.

    Row c of the last two arrays has a place for each other class, in order: the pair of the two,
    and whether c is its first.
    """

    first: Array
    second: Array
    of_class: Array
    is_first: Array

    def join(self, sums: Floats) -> Floats:
        """Add each machine's two sums. The axes are row, class and other class."""
        return np.asarray(sums[:, self.first, self.second - 1] + sums[:, self.second, self.first])

    def votes(self, values: Floats) -> Array:
        """Count the pairs that each class wins."""
        return self._tally(values).wins.T

    def scores(self, values: Floats) -> Floats:
        """Return the votes, plus the sum of the margins squeezed to less than a third of one."""
        return self._tally(values).ranking()

    def pose(self, part: slice, sizes: Array, bounds: Floats) -> Problems:
        """Set some pairs' classes against each other. Places go by class, which have `sizes`."""
        sides = np.column_stack([self.first[part], self.second[part]]).ravel()
        lengths = sizes[sides]
        ends = lengths.cumsum()
        places = np.arange(ends[-1]) + (sizes.cumsum()[sides] - ends).repeat(lengths)
        targets = np.tile([1.0, -1.0], len(sides) // 2).repeat(lengths)
        limits = targets * bounds[places]
        starts = np.append(0, ends[1::2])
        return Problems(places, targets, np.minimum(limits, 0), np.maximum(limits, 0), starts)

    def share_support(self, codes: Array, solutions: Solutions) -> tuple[Array, Floats]:
        """Return the places that support any machine, and their multipliers against each class."""
        pairs = np.arange(len(self.first)).repeat(solutions.n_support[: len(self.first)])
        places, multipliers = solutions.places[: len(pairs)], solutions.multipliers[: len(pairs)]
        first, second = self.first[pairs], self.second[pairs]
        support, columns = np.unique(places, return_inverse=True)
        coefficients = np.zeros((self.of_class.shape[1], len(support)))
        coefficients[np.where(codes[places] == first, second - 1, first), columns] = multipliers
        return support, coefficients

    def _tally(self, values: Floats) -> Tally:
        tally = Tally(len(self.of_class), len(values))
        tally.add(pair_stakes(len(self.of_class)), np.negative(values.T, order="C"))
        return tally


@lru_cache(maxsize=8)
def pairs_of(n_classes: int) -> Pairs:
    first, second = np.triu_indices(n_classes, 1)
    of_class = np.empty((n_classes, n_classes - 1), np.intp)
    of_class[first, second - 1] = of_class[second, first] = np.arange(len(first))
    return Pairs(first, second, of_class, first[of_class] == np.arange(n_classes)[:, None])
