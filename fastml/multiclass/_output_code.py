"""Error-correcting output codes (Dietterich and Bakiri 1995; Allwein, Schapire and Singer 2000)."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.parameters import ARRAY, RANDOM_STATE, Choice, Real
from fastml._core.random import RandomState, draw_seeds
from fastml._core.values import Array, Floats, quote
from fastml._core.votes import Stakes
from fastml._kernels.votes import first_best
from fastml.multiclass._base import Dichotomies

Code = NDArray[np.int8]

# More draws find a code whose words lie further apart. Each compares every pair of words.
_MOST_DRAWS = 16
_MOST_COMPARISONS = 2**24


class OutputCodeClassifier(Dichotomies):
    """Give each class a code word, fit a member for each place in it, and pick the nearest word.

    Parameters
    ----------
    estimator : classifier
        Its margin is its `decision_function`, or else the difference of its two probabilities.
    code_size : float, default=1.5
        The members of a random code, as a multiple of the classes. It is raised to what tells all
        classes apart, and cut to the number of different splits that exist.
    code : {"binary", "ternary"} or array-like of shape (n_classes, n_members), default="binary"
        The kind of random code, or a given one with a row for each of the sorted classes. A member
        learns +1 against -1, and never sees the classes at 0. In a code of only 0 and 1, 0 is -1.
    distance : {"euclidean", "hamming"}, default="euclidean"
        From a word to the members' margins, or to their votes. In the second, a 0 counts as half.
    random_state : int, RandomState, Generator or None, default=None
        Seeds a random code.
    n_jobs : int or None, default=None
        The most threads. None means every usable core, but runs foreign members one at a time.

    Attributes
    ----------
    code_book_ : ndarray of shape (n_classes, n_members)
    estimators_ : list
        A member for each column of the code.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> code = [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]
    >>> model = OutputCodeClassifier(DecisionTreeClassifier(), code=code, distance="hamming")
    >>> model.fit([[1], [5], [9]], ["a", "b", "c"]).predict([[6]])
    array(['b'], dtype='<U1')
    """

    _rules = {
        **Dichotomies._rules,
        "code_size": Real(0, closed="neither"),
        "code": Choice("binary", "ternary") | ARRAY,
        "distance": Choice("euclidean", "hamming"),
        "random_state": RANDOM_STATE,
    }

    code_size: float
    code: Any
    distance: str
    random_state: RandomState

    def __init__(
        self,
        estimator: Any,
        *,
        code_size: float = 1.5,
        code: str | ArrayLike = "binary",
        distance: str = "euclidean",
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def predict(self, X: Any) -> Array:
        """Return the class of the nearest code word; the first in `classes_` wins a tie."""
        return self._labels(first_best(self._closeness(X).T))

    def decision_function(self, X: Any) -> Floats:
        """Return each word's closeness; with two classes, how much closer the second is.

        That is minus the Hamming distance, or minus half the squared Euclidean distance, plus a
        term that all of a row's classes share.
        """
        closeness = self._closeness(X)
        return np.asarray(closeness[1] - closeness[0] if self.n_classes_ == 2 else closeness.T)

    def _closeness(self, X: Any) -> Floats:
        tally = self._tally(X)
        closeness = tally.wins if self.distance == "hamming" else tally.confidence
        closeness -= np.count_nonzero(self.code_book_, axis=1, keepdims=True) / 2
        return np.asarray(closeness)

    def _plan(self) -> None:
        if not isinstance(self.code, str):
            self.code_book_ = _read_code(self.code, self.classes_)
            return
        n_classes, ternary = self.n_classes_, self.code == "ternary"
        n_splits = (3**n_classes + 1) // 2 - 2**n_classes if ternary else 2 ** (n_classes - 1) - 1
        n_members = int(min(self.code_size * n_classes, n_splits))
        self._require_room(n_members, n_members * n_classes)
        rng = np.random.default_rng(draw_seeds(self.random_state, 1))
        affordable = _MOST_COMPARISONS // (n_classes**2 * max(n_members, 1))
        n_draws = min(_MOST_DRAWS, n_classes, affordable)
        codes = [_draw_code(n_classes, n_members, ternary, rng) for _ in range(n_draws or 1)]
        self.code_book_ = max(codes, key=_least_opposition) if n_draws else codes[0]

    @cached_property
    def _stakes(self) -> Stakes:
        return Stakes.of_code(self.code_book_)

    def _is_planned(self) -> bool:
        code = self.code_book_
        return code.dtype == np.int8 and code.shape[:-1] == (self.n_classes_,) and bool(code.any())


def _draw_code(n_classes: int, n_members: int, ternary: bool, rng: np.random.Generator) -> Code:
    """Return a code in which no column is one-sided, or is another or its opposite.

    The first columns spell a different number for each class, in as few bits as possible. So they
    oppose every pair of classes, and none of them is spare.
    """
    n_bits = (n_classes - 1).bit_length()
    numbers = rng.choice(2**n_bits, n_classes, replace=False)
    drawn = 2 * (numbers >> np.arange(n_bits)[:, None] & 1).astype(np.int8) - 1
    symbols = np.array([-1, 0, 1] if ternary else [-1, 1], np.int8)
    splits: dict[bytes, Code] = {}
    while True:
        for column in drawn[_has_two_sides(drawn.T)]:
            splits.setdefault(min(column.tobytes(), (-column).tobytes()), column)
        if len(splits) >= n_members:
            return np.column_stack(list(splits.values())[: max(n_members, n_bits)])
        drawn = rng.choice(symbols, (n_members, n_classes))


def _least_opposition(code: Code) -> int:
    """Return the fewest members that have any two classes on opposite sides."""
    opposed = (code > 0).astype(np.int32) @ (code < 0).T
    return int((opposed + opposed.T)[np.triu_indices(len(code), 1)].min())


def _has_two_sides(code: Code) -> Array:
    return np.asarray((code > 0).any(axis=0) & (code < 0).any(axis=0))


def _read_code(given: Any, classes: Array) -> Code:
    cells = np.asarray(given, dtype=object)
    if cells.ndim != 2 or len(cells) != len(classes):
        raise ValueError(
            f"code must have a row for each of the classes {quote(classes, 20)}; its shape is "
            f"{cells.shape}."
        )
    if odd := [cell for cell in cells.flat if cell not in (-1, 0, 1)]:
        raise ValueError(f"code must hold only -1, 0 and 1; got {quote(odd)}.")
    code = cells.astype(np.int8)
    code = code if (code < 0).any() else 2 * code - 1
    if len(one_sided := np.flatnonzero(~_has_two_sides(code))):
        raise ValueError(f"Column {one_sided[0]} of code does not put classes on both sides.")
    words = [word.tobytes() for word in code]
    if repeated := [place for place, word in enumerate(words) if words.count(word) > 1]:
        raise ValueError(f"The classes {quote(classes[repeated])} share words in code.")
    return code
