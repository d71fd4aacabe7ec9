"""Powers and products of columns."""

from functools import cached_property
from itertools import accumulate, groupby
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.blocks import map_blocks
from fastml._core.column import Column
from fastml._core.estimator import Traits
from fastml._core.memory import require_memory
from fastml._core.parameters import Boolean, Choice, Integer, Satisfies
from fastml._core.reshape import with_booleans_as_numbers
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml._core.transformer import TableTransformer
from fastml._core.values import Array
from fastml._core.weights import Weights
from fastml._kernels.products import multiply_dense, multiply_sparse

# Beyond this power, all numbers but those within a factor of 2 of 1 overflow or vanish.
_DEGREE = Integer(0, 1024)


class _Terms(NamedTuple):
    """The layout that `fastml/_kernels/products.pyx` describes."""

    starts: Array
    follows: Array
    first: int
    bias: bool

    @property
    def width(self) -> int:
        return int(self.starts[-1, -1]) - self.first + self.bias


def _is_degree_range(value: Any) -> bool:
    pair = isinstance(value, tuple | list) and len(value) == 2
    return pair and all(map(_DEGREE.accepts, value)) and value[0] <= value[1]


class PolynomialFeatures(TableTransformer):
    """Make every product of the columns, up to some degree.

    A categorical column takes part as one indicator column a level. Two of its indicators are never
    multiplied together, since that gives nothing new.

    Parameters
    ----------
    degree : int or (lowest, highest), default=2
    interaction_only : bool, default=False
        Whether to leave out the terms that hold a column more than once.
    include_bias : bool, default=True
        Whether to begin with a column of ones.
    order : "C" or "F", default="C"
        The memory layout of dense output.

    Attributes
    ----------
    n_output_features_ : int
    powers_ : ndarray of shape (n_terms, n_columns)
        The power of each column, or of each of its indicators, in each term.
    """

    _rules = {
        "degree": _DEGREE | Satisfies(_is_degree_range, "a rising pair of such integers"),
        "interaction_only": Boolean(),
        "include_bias": Boolean(),
        "order": Choice("C", "F"),
    }
    _traits = Traits(sparse=True)
    _kept_dtypes = ("float64", "float32")

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: Any = "C",
    ) -> None:
        self.degree, self.order = degree, order
        self.interaction_only, self.include_bias = interaction_only, include_bias

    @property
    def powers_(self) -> Array:
        self._check_fitted()
        powers = np.zeros((self.n_output_features_, len(self._terms.follows)), np.int64)
        for row, factors in zip(powers, self._factors(), strict=True):
            np.add.at(row, list(factors), 1)
        return powers

    @property
    def _ignores_rows(self) -> bool:
        """Whether any other training rows would have given the same fit."""
        return not self._indicators.shares

    def _read_training(self, X: Any) -> Table:
        return with_booleans_as_numbers(read_table(X))  # Doubtful text would become indicators.

    def _read_table(self, X: Any) -> Table:
        self._check_fitted()
        return self.schema_.read(X)

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        table.require_finite(allow_missing=False)
        lowest, highest = self.degree if isinstance(self.degree, tuple | list) else (0, self.degree)
        self._settings = int(lowest), int(highest), self.interaction_only, self.include_bias
        self._indicators = table.indicators(weights)
        self.n_output_features_ = self._terms.width
        if not self.n_output_features_:
            raise ValueError(f"degree={self.degree} with include_bias=False leaves no terms.")

    @cached_property
    def _terms(self) -> _Terms:
        lowest, highest, interaction_only, bias = self._settings
        sources = self._indicators.sources
        n_columns = len(sources)
        single = np.isin(sources, list(self._indicators.shares)) | interaction_only
        follows = np.where(single, sources.searchsorted(sources, "right"), np.arange(n_columns))
        # Python's integers, since the count may be far beyond 64 bits.
        starts = [[0] * (n_columns + 1), list(range(1, n_columns + 2))]
        for _ in range(1, highest):
            lower = starts[-1]
            lengths = (lower[-1] - lower[column] for column in follows.tolist())
            starts.append(list(accumulate(lengths, initial=lower[-1])))
            require_memory(8 * starts[-1][-1], f"One row of the terms of degree {highest}")
        first = starts[lowest or 1][0] if highest else n_columns + 1
        return _Terms(np.array(starts, np.int64), follows.astype(np.int64), first, bool(bias))

    def _factors(self) -> list[tuple[int, ...]]:
        """Return the columns that each output term multiplies."""
        starts, follows, first, bias = self._terms
        terms = [(), *((column,) for column in range(len(follows)))]
        for lower in starts[1:-1]:
            for column, following in enumerate(follows):
                terms += [(column, *rest) for rest in terms[lower[following] : lower[-1]]]
        return terms[:bias] + terms[first:]

    def _names_out(self, names: list[str]) -> list[str]:
        names = self._indicators.names_from(names)

        def name(factors: tuple[int, ...]) -> str:
            powers = ((names[column], len(list(run))) for column, run in groupby(factors))
            return " ".join(base if power == 1 else f"{base}^{power}" for base, power in powers)

        return [name(factors) or "1" for factors in self._factors()]

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        matrix, finite = (self._sparse if table.is_sparse else self._dense)(table, dtype)
        if not finite:
            table.require_finite(allow_missing=False)
            raise ValueError(
                f"Terms of degree {self._settings[1]} are too large for {np.dtype(dtype)}. Scale "
                "the columns first."
            )
        return matrix, {}

    def _dense(self, table: Table, dtype: DTypeLike) -> tuple[Array, bool]:
        terms = self._terms
        data = self._indicators.matrix(table) if self._indicators.shares else table.data
        n_bytes = np.dtype(dtype).itemsize * table.n_rows * terms.width
        require_memory(n_bytes, f"A table of {terms.width:,} polynomial terms")
        matrix = np.empty((table.n_rows, terms.width), dtype, self.order)
        finite = map_blocks(
            lambda rows: multiply_dense(data, rows.start, *terms, matrix[rows]),
            table.n_rows,
            table.n_rows * int(terms.starts[-1, -1]),
            "Multiplying columns",
        )
        return matrix, all(finite)

    def _sparse(self, table: Table, dtype: DTypeLike) -> tuple[Any, bool]:
        from scipy import sparse

        terms, (lowest, highest, interaction_only, bias) = self._terms, self._settings
        n_stored = np.diff(table.data.indptr)
        sizes = np.flatnonzero(np.bincount(n_stored))
        degrees = range(lowest or 1, highest + 1)
        n_terms = np.zeros(sizes[-1] + 1, np.int64)
        n_terms[sizes] = [
            bias + sum(comb(size if interaction_only else size + k - 1, k) for k in degrees)
            for size in sizes.tolist()
        ]
        starts = np.append(0, n_terms[n_stored].cumsum())
        total = int(starts[-1])
        require_memory(12 * total, f"A sparse table of {total:,} polynomial values")
        index = sparse.get_index_dtype(maxval=max(total, terms.width))
        values, columns = np.empty(total, dtype), np.empty(total, index)

        def write(rows: slice) -> bool:
            part = slice(starts[rows.start], starts[rows.stop])
            return multiply_sparse(
                table.data, rows.start, rows.stop, *terms, columns[part], values[part]
            )

        finite = map_blocks(write, table.n_rows, total, "Multiplying columns")
        shape = table.n_rows, terms.width
        return sparse.csr_array((values, columns, starts.astype(index)), shape), all(finite)

    def _check_state(self) -> None:
        super()._check_state()
        if not (self._indicators.schema == self.schema_ and self._indicators.is_intact()):
            raise self._damaged("its terms do not fit its schema")
