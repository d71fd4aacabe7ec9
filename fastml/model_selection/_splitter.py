"""What the splitters share: their base class, shuffling, and reading classes and groups."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from fastml._core.interop import count_rows
from fastml._core.parameters import Rule
from fastml._core.random import RandomState, draw_seeds
from fastml._core.sklearn_glue import helper_request
from fastml._core.targets import encode_column, group_rows
from fastml._core.values import Array, factorize, object_array
from fastml._core.vectors import read_vector
from fastml._kernels.folds import Shuffler
from fastml.metrics._inputs import as_matrix

Split = tuple[Array, Array]

_SEEDS = 2**32


class Splitter:
    """A way to part rows into training and test rows, several times over.

    A subclass passes its arguments to `_keep`, gives each a rule, and implements `_split`.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {}

    n_splits: int

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the positions of the training rows and of the test rows of each split.

        Parameters
        ----------
        X : array, data frame, sparse matrix or list
            Only its number of rows matters.
        y : array-like of shape (n_rows,), optional
            The classes, for a stratified splitter.
        groups : array-like of shape (n_rows,), optional
            Each row's group, for a splitter that keeps groups whole.
        """
        return self._split(count_rows(X), y, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits."""
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's routing whether to pass groups."""
        wanted = {"groups": True} if isinstance(self, GroupSplitter) else {}
        return helper_request(type(self), "split", wanted)

    def __repr__(self) -> str:
        names = inspect.signature(type(self)).parameters
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"

    def _keep(self, **arguments: Any) -> None:
        for name, value in arguments.items():
            self._rules[name].check(f"The {name!r} parameter of {type(self).__name__}", value)
        vars(self).update(arguments)

    def _split(self, n_rows: int, y: Any, groups: Any) -> Iterator[Split]:
        raise NotImplementedError


class GroupSplitter(Splitter):
    """A splitter that never has one group on both sides."""

    def _read_groups(self, groups: Any, n_rows: int) -> tuple[Array, Array]:
        """Return each row's group, numbered in sorted order, and each group's size."""
        if groups is None:
            raise ValueError(f"{type(self).__name__} needs groups, one for each row; got None.")
        column = factorize(read_vector(groups, n_rows, "groups"))._replace(declared=True)
        codes = encode_column(column, "groups")[1]
        return codes, np.bincount(codes)


def make_shuffler(random_state: RandomState) -> Shuffler:
    """Return a source of shuffles. An integer seed gives those that scikit-learn makes from it."""
    if isinstance(random_state, int | np.integer) and random_state < _SEEDS:
        return Shuffler(int(random_state))
    return Shuffler(int(draw_seeds(random_state, 1)[0]) % _SEEDS)


def rows_by_class(y: Any, n_rows: int, fractions: bool = False) -> tuple[Array, list[Array]]:
    """Return the sorted classes, and the ascending rows of each. `fractions` admits any float."""
    classes, codes = read_strata(y, n_rows, fractions)
    return classes, group_rows(codes, len(classes))


def read_strata(y: Any, n_rows: int, fractions: bool = False) -> tuple[Array, Array]:
    """Encode classes. With several columns, each combination that occurs is one."""
    if y is None:
        raise ValueError("A stratified split needs y, the class of each row; got None.")
    if (matrix := as_matrix(y)) is None:
        return encode_column(read_vector(y, n_rows, "y"), "y", fractions)
    codes = np.zeros(n_rows, np.intp)
    for column in matrix.T:
        levels, places = read_strata(column, n_rows, fractions)
        _, firsts, codes = np.unique(codes * len(levels) + places, True, True)
    return object_array(list(map(tuple, matrix[firsts].tolist()))), codes
