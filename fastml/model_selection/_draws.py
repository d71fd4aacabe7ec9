"""Splitters that draw each split afresh: hold-outs and the bootstrap."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._core.interop import count_rows, take_rows
from fastml._core.parameters import RANDOM_STATE, Boolean, Choice, Integer, Real
from fastml._core.random import RandomState, draw_seeds
from fastml._core.values import Array, quote
from fastml._kernels.folds import Shuffler
from fastml.model_selection._splitter import (
    GroupSplitter,
    Split,
    Splitter,
    make_shuffler,
    rows_by_class,
)

_SIZE = Integer(1) | Real(0, 1, closed="neither") | Choice(None)


class ShuffleSplit(Splitter):
    """Hold out a random share of the rows, several times over.

    Parameters
    ----------
    n_splits : int, default=10
    test_size, train_size : int or float, optional
        A count of rows, or a share of them. One that is left out takes the rest; if both are, a
        tenth of the rows is tested.
    random_state : int, RandomState, Generator or None, default=None
        An integer gives the same splits on every call.
    """

    _rules = {
        "n_splits": Integer(1),
        "test_size": _SIZE,
        "train_size": _SIZE,
        "random_state": RANDOM_STATE,
    }
    _default_test_size = 0.1

    test_size: float | None
    train_size: float | None
    random_state: RandomState

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(
            n_splits=n_splits, test_size=test_size, train_size=train_size, random_state=random_state
        )

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        n_train, n_test = self._sizes(n_rows)
        shuffler = make_shuffler(self.random_state)
        for _ in range(self.n_splits):
            rows = shuffler.permutation(n_rows)
            yield rows[n_test : n_test + n_train], rows[:n_test]

    def _sizes(self, count: int) -> tuple[int, int]:
        train, test = self.train_size, self.test_size
        if train is None and test is None:
            test = self._default_test_size
        if train and test and max(train, test) < 1 < train + test:
            raise ValueError(f"train_size={train} and test_size={test} add up to more than 1.")
        n_train, n_test = (
            size if size is None or size >= 1 else rounded(size * count)
            for size, rounded in ((train, math.floor), (test, math.ceil))
        )
        n_train = count - (n_test or 0) if n_train is None else n_train
        n_test = count - n_train if n_test is None else n_test
        if min(n_train, n_test) < 1 or n_train + n_test > count:
            raise ValueError(
                f"train_size={train} and test_size={test} ask for {n_train} to train on and "
                f"{n_test} to test, of n_samples={count}. Each needs at least 1, and they cannot "
                "overlap."
            )
        return int(n_train), int(n_test)


class StratifiedShuffleSplit(ShuffleSplit):
    """`ShuffleSplit` in which both sides have nearly the same share of each class."""

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        n_train, n_test = self._sizes(n_rows)
        classes, members = rows_by_class(y, n_rows, fractions=True)
        sizes = np.array(list(map(len, members)))
        if sizes.min() < 2:
            raise ValueError(
                f"The least populated classes in y, {quote(classes[sizes < 2])}, have only 1 row "
                "each, and a stratified split needs 2. Merge or drop them."
            )
        if min(n_train, n_test) < len(classes):
            raise ValueError(
                f"{n_train} training and {n_test} test rows cannot each hold all "
                f"{len(classes)} classes. Change test_size or train_size."
            )
        shuffler = make_shuffler(self.random_state)
        for _ in range(self.n_splits):
            in_train = _apportion(n_train, sizes, shuffler)
            in_test = _apportion(n_test, sizes - in_train, shuffler)
            trains, tests = [], []
            for rows, start, count in zip(members, in_train, in_test, strict=True):
                shuffler.shuffle(drawn := rows.copy())
                trains.append(drawn[:start])
                tests.append(drawn[start : start + count])
            shuffler.shuffle(train := np.concatenate(trains))
            shuffler.shuffle(test := np.concatenate(tests))
            yield train, test


class GroupShuffleSplit(ShuffleSplit, GroupSplitter):
    """`ShuffleSplit` of whole groups. The sizes count groups; by default a fifth is tested."""

    _default_test_size = 0.2

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            n_splits, test_size=test_size, train_size=train_size, random_state=random_state
        )

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        codes, sizes = self._read_groups(groups, n_rows)
        for train, test in super()._split(len(sizes), None, None):
            sides = np.zeros(len(sizes), np.int8)
            sides[train], sides[test] = 1, 2
            sides = sides.take(codes)
            yield np.flatnonzero(sides == 1), np.flatnonzero(sides == 2)


class Bootstrap(Splitter):
    """Train on as many rows as there are, drawn with replacement, and test those not drawn.

    About 36.8% of the rows are tested. A draw that leaves none is made again. `bootstrap_score`
    gives the .632 estimate.

    Parameters
    ----------
    n_splits : int, default=100
    random_state : int, RandomState, Generator or None, default=None
    """

    _rules = {"n_splits": Integer(1), "random_state": RANDOM_STATE}

    random_state: RandomState

    def __init__(self, n_splits: int = 100, *, random_state: RandomState = None) -> None:
        self._keep(n_splits=n_splits, random_state=random_state)

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        if n_rows < 2:
            raise ValueError(f"Bootstrap needs at least 2 rows; got n_samples={n_rows}.")
        generator, n_made = np.random.default_rng(draw_seeds(self.random_state, 1)), 0
        while n_made < self.n_splits:
            train, is_left = generator.integers(n_rows, size=n_rows), np.ones(n_rows, bool)
            is_left[train] = False
            if is_left.any():
                n_made += 1
                yield train, np.flatnonzero(is_left)


def train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: RandomState = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """Return the training rows and then the test rows of each argument, in its own container.

    Parameters
    ----------
    *arrays : arrays, data frames, series, sparse matrices or lists, of one length
    test_size, train_size : int or float, optional
        A count of rows, or a share of them. One that is left out takes the rest; if both are, a
        quarter of the rows is tested.
    random_state : int, RandomState, Generator or None, default=None
    shuffle : bool, default=True
        If False, the first rows train and the next are tested.
    stratify : array-like of shape (n_rows,), optional
        Classes, of which both sides get nearly the same shares.

    Examples
    --------
    >>> train_test_split(list("abcd"), shuffle=False)
    [['a', 'b', 'c'], ['d']]
    """
    Boolean().check("shuffle", shuffle)
    lengths = list(map(count_rows, arrays))
    if len(set(lengths)) != 1:
        raise ValueError(
            "Found inconsistent numbers of samples: train_test_split needs one or more arrays of "
            f"the same length; got the lengths {lengths}."
        )
    if test_size is None and train_size is None:
        test_size = 0.25
    kind = ShuffleSplit if stratify is None else StratifiedShuffleSplit
    splitter = kind(1, test_size=test_size, train_size=train_size, random_state=random_state)
    if shuffle:
        sides = next(splitter.split(arrays[0], stratify))
    elif stratify is None:
        n_train, n_test = splitter._sizes(lengths[0])
        sides = np.arange(n_train), np.arange(n_train, n_train + n_test)
    else:
        raise ValueError("stratify needs shuffle=True.")
    return [take_rows(array, rows) for array in arrays for rows in sides]


def _apportion(total: int, sizes: Array, shuffler: Shuffler) -> Array:
    """Share `total` in proportion to `sizes`, by largest remainders, with ties drawn by lot."""
    quotas = sizes / sizes.sum() * total
    shares: Array = quotas.astype(np.int64)
    remainders = quotas - shares
    while (spare := total - shares.sum()) > 0:
        tied = np.flatnonzero(remainders == remainders.max())
        shuffler.shuffle(tied)
        shares[tied[:spare]] += 1
        remainders[tied] = -1
    return shares
