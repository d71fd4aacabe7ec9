"""Splitters that test each row at most once in a pass: k-fold and its kin."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.errors import warn
from fastml._core.interop import count_rows
from fastml._core.memory import require_memory
from fastml._core.parameters import RANDOM_STATE, Boolean, Choice, Integer
from fastml._core.random import RandomState
from fastml._core.values import Array, Floats, quote
from fastml._kernels.folds import Shuffler, deal_groups, part_rows
from fastml.model_selection._splitter import (
    GroupSplitter,
    Split,
    Splitter,
    make_shuffler,
    read_strata,
    rows_by_class,
)


class _Folds(Splitter):
    """Deals the rows into folds, and tests each fold in turn."""

    _rules = {
        "n_splits": Integer(2),
        "n_repeats": Integer(1),
        "shuffle": Boolean(),
        "random_state": RANDOM_STATE,
    }

    n_repeats = 1
    shuffle = True
    random_state: RandomState

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        self._keep(n_splits=n_splits, shuffle=shuffle, random_state=random_state)
        if random_state is not None and not shuffle:
            raise ValueError(
                "random_state has no effect unless shuffle=True. Set both, or neither."
            )

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits."""
        return self.n_splits * self.n_repeats

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        self._require_enough(n_rows, "rows")
        shuffler = make_shuffler(self.random_state) if self.shuffle else None
        for folds in self._deal(n_rows, y, groups, shuffler):
            for fold in range(self.n_splits):
                yield part_rows(folds, fold)

    def _deal(self, n_rows: int, y: Any, groups: Any, shuffler: Shuffler | None) -> Iterator[Array]:
        """Yield each row's fold, once for each repeat."""
        for _ in range(self.n_repeats):
            yield self._deal_evenly(n_rows, shuffler)

    def _deal_evenly(self, count: int, shuffler: Shuffler | None) -> Array:
        runs = np.arange(self.n_splits, dtype=np.int32).repeat(self._shares(0, count))
        if shuffler is None:
            return runs
        folds = np.empty_like(runs)
        folds[shuffler.permutation(count)] = runs
        return folds

    def _shares(self, start: int, count: int) -> Array:
        """Return what each fold gets of `count` items dealt in turn, after `start` earlier ones."""
        each, spare = divmod(count, self.n_splits)
        return each + ((np.arange(self.n_splits) - start) % self.n_splits < spare)

    def _require_enough(self, count: int, what: str) -> None:
        if count < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the number of {what}: n_samples={count}."
            )


class KFold(_Folds):
    """Cut the rows into folds of nearly equal size, and test each in turn.

    Parameters
    ----------
    n_splits : int, default=5
    shuffle : bool, default=False
        If False, each fold is a run of consecutive rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffle. An integer gives the same splits on every call.

    Examples
    --------
    >>> [test.tolist() for train, test in KFold(2).split(range(5))]
    [[0, 1, 2], [3, 4]]
    """

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        if self.shuffle:
            return super()._split(n_rows, y, groups)
        self._require_enough(n_rows, "rows")
        rows, runs = np.arange(n_rows), pairwise([0, *self._shares(0, n_rows).cumsum()])
        return ((np.concatenate([rows[:a], rows[b:]]), rows[a:b]) for a, b in runs)


class StratifiedKFold(_Folds):
    """`KFold` in which every fold has nearly the same share of each class."""

    def _deal(self, n_rows: int, y: Any, groups: Any, shuffler: Shuffler | None) -> Iterator[Array]:
        classes, members = rows_by_class(y, n_rows)
        self._check_sizes(classes, np.array(list(map(len, members))))
        # In order of appearance, so that renaming the classes changes no fold.
        members.sort(key=lambda rows: rows[0])
        for _ in range(self.n_repeats):
            folds, n_dealt = np.empty(n_rows, np.int32), 0
            for rows in members:
                dealt = np.arange(self.n_splits).repeat(self._shares(n_dealt, len(rows)))
                if shuffler is not None:
                    shuffler.shuffle(dealt)
                folds[rows] = dealt
                n_dealt += len(rows)
            yield folds

    def _check_sizes(self, classes: Array, sizes: Array) -> None:
        if (small := sizes < self.n_splits).any():
            message = (
                f"The least populated class in y, {quote(classes[[sizes.argmin()]])}, has only "
                f"{sizes.min()} rows, fewer than n_splits={self.n_splits}, so some test folds lack "
                f"it. Use fewer splits, or merge or drop the classes {quote(classes[small])}."
            )
            if small.all():
                raise ValueError(message)
            warn(message)


class _Repeated(_Folds):
    def __init__(
        self, *, n_splits: int = 5, n_repeats: int = 10, random_state: RandomState = None
    ) -> None:
        self._keep(n_splits=n_splits, n_repeats=n_repeats, random_state=random_state)


class RepeatedKFold(_Repeated, KFold):
    """A shuffled `KFold`, made `n_repeats` times with fresh shuffles."""


class RepeatedStratifiedKFold(_Repeated, StratifiedKFold):
    """A shuffled `StratifiedKFold`, made `n_repeats` times with fresh shuffles."""


class GroupKFold(_Folds, GroupSplitter):
    """`KFold` in which all of a group's rows share one fold.

    The folds have nearly equal numbers of rows; if shuffled, nearly equal numbers of groups.
    """

    def _deal(self, n_rows: int, y: Any, groups: Any, shuffler: Shuffler | None) -> Iterator[Array]:
        codes, sizes = self._read_groups(groups, n_rows)
        self._require_enough(len(sizes), "groups")
        if shuffler is None:
            yield self._balance(sizes[:, None].astype(float), sizes).take(codes)
        else:
            yield self._deal_evenly(len(sizes), shuffler).take(codes)

    def _balance(self, loads: Floats, sizes: Array) -> Array:
        """Return each group's fold. The largest go first, so that the rest can even them out."""
        order = sizes.argsort(kind="stable")[::-1]
        folds = np.empty(len(sizes), np.int32)
        folds[order] = deal_groups(loads[order], self.n_splits)
        return folds


class StratifiedGroupKFold(GroupKFold, StratifiedKFold):
    """`GroupKFold` in which every fold has, as nearly as groups allow, its share of each class."""

    def __init__(
        self, n_splits: int = 5, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)

    def _deal(self, n_rows: int, y: Any, groups: Any, shuffler: Shuffler | None) -> Iterator[Array]:
        classes, labels = read_strata(y, n_rows)
        self._check_sizes(classes, totals := np.bincount(labels))
        codes, sizes = self._read_groups(groups, n_rows)
        self._require_enough(n_groups := len(sizes), "groups")
        n_cells = n_groups * len(classes)
        require_memory(24 * n_cells, f"{n_groups:,} groups by {len(classes):,} classes")
        counts = np.bincount(codes * np.intp(len(classes)) + labels, minlength=n_cells)
        shares = counts.reshape(n_groups, -1) / totals
        bulk = np.einsum("gk,gk->g", shares, shares)
        if shuffler is not None:  # Only groups of like size change places, which keeps the balance.
            bulk *= n_groups + shuffler.permutation(n_groups)
        yield self._balance(shares, bulk).take(codes)


class LeaveOneGroupOut(GroupSplitter):
    """Test each group in turn, training on all of the others."""

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of groups."""
        return len(self._read_groups(groups, 0 if groups is None else count_rows(groups))[1])

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        codes, sizes = self._read_groups(groups, n_rows)
        if len(sizes) < 2:
            raise ValueError("LeaveOneGroupOut needs at least 2 groups, but there is only one.")
        return (part_rows(codes, group) for group in range(len(sizes)))


class LeaveOneOut(Splitter):
    """Test each row in turn, training on all of the others."""

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of rows."""
        return count_rows(X)

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        if n_rows < 2:
            raise ValueError(f"LeaveOneOut needs at least 2 rows; got n_samples={n_rows}.")
        for row in range(n_rows):
            train = np.arange(1, n_rows)
            train[:row] -= 1
            yield train, np.array([row])


class PredefinedSplit(Splitter):
    """Test the rows with each value of `test_fold` in turn. Rows marked -1 always train.

    Examples
    --------
    >>> list(PredefinedSplit([-1, -1, 0]).split())
    [(array([0, 1]), array([2]))]
    """

    def __init__(self, test_fold: ArrayLike) -> None:
        self.test_fold = np.array(test_fold, np.int32).ravel()
        self._tested = np.setdiff1d(self.test_fold, [-1]).tolist()
        self.n_splits = len(self._tested)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the positions of the training rows and of the test rows of each split."""
        if X is not None and (n_rows := count_rows(X)) != len(self.test_fold):
            raise ValueError(f"test_fold has {len(self.test_fold):,} values for {n_rows:,} rows.")
        return (part_rows(self.test_fold, fold) for fold in self._tested)


class TimeSeriesSplit(Splitter):
    """Test consecutive runs of rows, training each time only on rows before them.

    Parameters
    ----------
    n_splits : int, default=5
    max_train_size : int, optional
        Train on no more than this many of the latest rows.
    test_size : int, optional
        The rows in each test. By default `n_rows // (n_splits + 1)`.
    gap : int, default=0
        The rows to skip between the training and the test rows.
    """

    _rules = {
        "n_splits": Integer(2),
        "max_train_size": Integer(1) | Choice(None),
        "test_size": Integer(1) | Choice(None),
        "gap": Integer(0),
    }

    max_train_size: int | None
    test_size: int | None
    gap: int

    def __init__(
        self,
        n_splits: int = 5,
        *,
        max_train_size: int | None = None,
        test_size: int | None = None,
        gap: int = 0,
    ) -> None:
        self._keep(n_splits=n_splits, max_train_size=max_train_size, test_size=test_size, gap=gap)

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        size = self.test_size or max(1, n_rows // (self.n_splits + 1))
        first = n_rows - self.n_splits * size
        if first <= self.gap:
            raise ValueError(
                f"Too many splits: {self.n_splits} tests of {size} rows and gap={self.gap} leave "
                f"none of the {n_rows} rows to train on."
            )
        rows = np.arange(n_rows)
        for start, stop in pairwise(range(first, n_rows + 1, size)):
            yield rows[: start - self.gap][-(self.max_train_size or n_rows) :], rows[start:stop]


class GivenSplits(Splitter):
    """Splits that a caller has listed, as positions or masks."""

    def __init__(self, splits: Iterable[Any]) -> None:
        self.splits = [(np.asarray(train), np.asarray(test)) for train, test in splits]
        self.n_splits = len(self.splits)

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        rows = np.arange(n_rows)
        return ((rows[train], rows[test]) for train, test in self.splits)


def check_cv(
    cv: Any = 5,
    y: Any = None,
    *,
    classifier: bool = False,
    shuffle: bool = False,
    random_state: RandomState = None,
) -> Any:
    """Return the splitter that a `cv=` argument stands for.

    Parameters
    ----------
    cv : int, splitter, iterable of (train, test), or None
        A number of folds, 5 for None, is stratified for a `classifier` with one column `y`.
    y : array-like, optional
    classifier : bool, default=False
    shuffle, random_state
        For a number of folds, as in `KFold`.
    """
    if cv is None or isinstance(cv, int | np.integer):
        stratified = classifier and y is not None and getattr(y, "shape", ())[1:] in ((), (1,))
        folds = StratifiedKFold if stratified else KFold
        return folds(5 if cv is None else int(cv), shuffle=shuffle, random_state=random_state)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test); got {cv!r}."
        )
    return cv if hasattr(cv, "split") else GivenSplits(cv)
