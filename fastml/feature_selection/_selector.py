"""What all selectors share: they learn a mask of columns from X and y."""

from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._core.blocks import map_blocks
from fastml._core.column import Column
from fastml._core.errors import warn
from fastml._core.estimator import fitting
from fastml._core.output import in_sparse_style, is_sparse, to_array
from fastml._core.rescale import rescale
from fastml._core.reshape import as_table, select_columns
from fastml._core.table import Table
from fastml._core.transformer import TableTransformer
from fastml._core.values import Array
from fastml._core.weights import Weights, read_weights

# Few enough cells to stay in the cache between their copying and their check.
_BLOCK_CELLS = 2**17


class Selector(TableTransformer):
    """A transformer that keeps the columns in `support_`. A subclass has `_choose`."""

    _kept_dtypes = ("float64", "float32")

    support_: Array

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Choose among the columns of X.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            A column of text or categories is kept or left out whole.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent, and an integer weight repeats a row.
        """
        return self._fit_table(X, y, sample_weight)

    def get_support(self, indices: bool = False) -> Array:
        """Return the chosen columns as a mask or, if `indices`, by position."""
        self._check_fitted()
        return np.flatnonzero(self.support_) if indices else self.support_.copy()

    def inverse_transform(self, X: Any) -> Any:
        """Return the chosen columns in their first places, with zeros between them."""
        places, table = self.get_support(indices=True), as_table(X)
        if table.n_columns != len(places):
            raise ValueError(f"X has {table.n_columns} columns, but {len(places)} were chosen.")
        chosen, shape = to_array(table), (table.n_rows, self.n_features_in_)
        if is_sparse(chosen):
            arrays = chosen.data.copy(), places[chosen.indices], chosen.indptr.copy()
            return in_sparse_style(type(chosen)(arrays, shape=shape), X)
        restored = np.zeros(shape, chosen.dtype)
        restored[:, places] = chosen
        return restored

    def _choose(self, table: Table, y: Any, weights: Weights | None) -> Array:
        """Return the mask of columns to keep."""
        raise NotImplementedError

    @fitting
    def _fit_table(self, X: Any, y: Any, sample_weight: Any) -> Self:
        table = self._learn_table(X, getattr(self, "categorical_features", None))
        self.support_ = self._choose(table, y, read_weights(sample_weight, table.n_rows))
        return self

    def _fit_transform(self, X: Any, y: Any, sample_weight: Any, groups: Any, encoded: bool) -> Any:
        table = as_table(X)
        return self._fit_table(table, y, sample_weight)._transform(X, encoded, table)

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        places, data = np.flatnonzero(self.support_), table.data
        if not len(places):
            table.require_finite(allow_missing=False)
            warn(
                f"No features were selected: {type(self).__name__} found none that helps, so no "
                "model can follow it. To keep the best, set n_features_to_select or k."
            )
            return np.empty((table.n_rows, 0), dtype), {}
        chosen = select_columns(table, places.tolist())
        if isinstance(data, np.ndarray) and data.flags.c_contiguous:
            return _gather(table, places, dtype), chosen.schema.special
        table.require_finite(allow_missing=False)
        if table.is_sparse:  # These columns are a copy already.
            return chosen.data.astype(dtype, copy=False), {}
        return rescale(chosen, dtype), chosen.schema.special

    def _names_out(self, names: list[str]) -> list[str]:
        return list(compress(names, self.support_))

    def _check_state(self) -> None:
        super()._check_state()
        if (self.support_.shape, self.support_.dtype.kind) != ((self.n_features_in_,), "b"):
            raise self._damaged("see support_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _gather(table: Table, places: Array, dtype: DTypeLike) -> Array:
    """Copy some columns of a row-major table, checking each block while it is in the cache."""
    kept = np.empty((table.n_rows, len(places)), dtype)

    def copy(rows: slice) -> bool:
        block = table.data[rows]
        kept[rows] = block.take(places, axis=1)
        return bool(np.isfinite(block).all())

    if not all(map_blocks(copy, table.n_rows, table.n_cells, "Selecting", None, _BLOCK_CELLS)):
        table.require_finite(allow_missing=False)
    return kept
