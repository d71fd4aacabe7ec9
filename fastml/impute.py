"""Fill the gaps in a table."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.column import Column
from fastml._core.errors import warn
from fastml._core.estimator import Traits
from fastml._core.frames import open_source
from fastml._core.output import in_sparse_style, is_sparse, side_by_side, to_array
from fastml._core.parameters import Boolean, Choice, Satisfies
from fastml._core.quantile import present, weighted_quantile
from fastml._core.rescale import rescale
from fastml._core.reshape import as_table, columns_of, select_columns
from fastml._core.schema import Schema
from fastml._core.spread import column_spread
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.transformer import TableTransformer
from fastml._core.values import TIME_KINDS, Array, Coded, missing_in, object_array, quote
from fastml._core.weights import Weights

__all__ = ["SimpleImputer"]

_SECONDS_A_SORTED_CELL = 1e-8
_TEXT_FILLING = "missing_value"
_SCALAR = Satisfies(
    lambda value: isinstance(value, Real | str | np.bool_) or _is_gap(value),
    "a number, a string, None",
)


class Gaps(NamedTuple):
    """`features_` has the positions of the columns that had gaps in `fit`."""

    features_: Array


class SimpleImputer(TableTransformer):
    """Fill each column's gaps with one value. Categories and dates stay what they are.

    Parameters
    ----------
    missing_values : number or str, default=np.nan
        A value that marks a gap, besides None, NaN, NA and NaT.
    strategy : "mean", "median", "most_frequent", "constant" or callable, default="mean"
        A callable takes a numeric column's values and returns one. Categories get their most
        frequent level unless the strategy is "constant". Ties go to the lowest value.
    fill_value : number or str, optional
        The constant. By default it is 0, and "missing_value" among text.
    copy : bool, default=True
        A hint only: the input is never changed.
    add_indicator : bool, default=False
        Whether to append a 0/1 column that marks the gaps, for each column that had some in `fit`.
    keep_empty_features : bool, default=False
        Whether a column with no values in `fit` is filled with the constant, rather than dropped.

    Attributes
    ----------
    statistics_ : ndarray of shape (n_columns,)
        Each column's filling, with dates as days, or NaN if the column is dropped.
    indicator_ : object or None
        With `add_indicator`, its `features_` has the positions of the columns that are marked.
    """

    _rules = {
        "missing_values": _SCALAR,
        "strategy": Choice("mean", "median", "most_frequent", "constant")
        | Satisfies(callable, "a function"),
        "fill_value": _SCALAR,
        "copy": Boolean(),
        "add_indicator": Boolean(),
        "keep_empty_features": Boolean(),
    }
    _traits = Traits(missing=True, sparse=True)
    _kept_dtypes = ("float64", "float32")

    missing_values: Any
    strategy: str | Callable[[Array], float]
    fill_value: Any
    add_indicator: bool
    keep_empty_features: bool

    statistics_: Array
    indicator_: Gaps | None
    _is_kept: Array

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        strategy: str | Callable[[Array], float] = "mean",
        fill_value: Any = None,
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self._keep_params(locals())

    def inverse_transform(self, X: Any) -> Any:
        """Put the gaps back where the columns of `add_indicator` mark them."""
        self._check_fitted()
        if self.indicator_ is None:
            raise ValueError("Only an imputer with add_indicator=True can put the gaps back.")
        kept, marked = self._kept, self.indicator_.features_
        filled = to_array(as_table(X))
        if filled.shape[1] != len(kept) + len(marked):
            raise ValueError(f"X has {filled.shape[1]} columns, not {len(kept) + len(marked)}.")
        filled = filled.toarray() if is_sparse(filled) else filled
        dtype = object if isinstance(self.missing_values, str) else np.result_type(filled, 0.0)
        gap = np.nan if _is_gap(self.missing_values) else self.missing_values
        restored = np.full((len(filled), self.n_features_in_), gap, dtype)
        restored[:, kept] = filled[:, : len(kept)]
        rows, columns = np.nonzero(filled[:, len(kept) :])
        restored[rows, marked[columns]] = gap
        return in_sparse_style(restored, X) if is_sparse(X) else restored

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        table = _with_gaps_at(table, self.missing_values)
        self._unfillable(table, weights)
        fills, special = self._numeric_fills(table, weights), dict(self.schema_.special)
        if categorical := [index for index, column in special.items() if column.is_categorical]:
            fills = fills.astype(object)
        for index in categorical:
            totals = table.level_weights(index, weights)[:-1]
            fills[index] = special[index].levels[totals.argmax()] if totals.any() else np.nan
        empty = missing_in(fills)
        constant = ~empty * (self.strategy == "constant") | empty * self.keep_empty_features
        if special or isinstance(self.fill_value, str):
            fills = fills.astype(object)
            for index in np.flatnonzero(constant).tolist():
                fills[index] = self._constant_for(index, special, X)
        else:
            fills[constant] = self._constant_for(0, special, X)
        self._adopt_schema(Schema(table.n_columns, table.schema.labels, special))
        numeric = not any(column.is_categorical for column in special.values())
        self.statistics_ = fills.astype(np.float64) if numeric else fills
        self.indicator_ = Gaps(_columns_with_gaps(table, weights)) if self.add_indicator else None
        self._is_kept = ~empty | self.keep_empty_features
        if empty.any() and not self.keep_empty_features:
            names = (table.schema.columns[index].name for index in np.flatnonzero(empty).tolist())
            message = f"Skipping features without any observed values: {quote(names)}."
            warn(f"{message} keep_empty_features=True keeps them.")

    def _numeric_fills(self, table: Table, weights: Weights | None) -> Array:
        """Return a filling for each numeric column, or NaN if it has no values."""
        means = column_spread(table, weights).mean
        if self.strategy in ("mean", "constant"):
            return means
        by_column = table.data.tocsc() if table.is_sparse and not callable(self.strategy) else None
        total = table.n_rows if weights is None else weights.sum()
        pending = ~np.isnan(means)
        fills = np.where(pending, 0.0, np.nan)
        if by_column is not None:  # Where zeros are a clear majority, they are the answer.
            row_weights = None if weights is None else weights.repeat(np.diff(table.data.indptr))
            pending &= np.bincount(table.data.indices, row_weights, len(means)) >= total / 3

        def summarise(index: int) -> float:
            if table.schema.columns[index].is_categorical:
                return np.nan
            if by_column is None:
                return self._summarise(*present(table.column(index), weights))
            stored = slice(*by_column.indptr[index : index + 2])
            rows = by_column.indices[stored]
            counts = np.ones(len(rows)) if weights is None else weights[rows]
            counts = np.append(counts, (total - counts.sum()) * (len(rows) < table.n_rows))
            return self._summarise(*present(np.append(by_column.data[stored], 0), counts))

        n_jobs = 1 if callable(self.strategy) else None
        cost = table.n_cells * _SECONDS_A_SORTED_CELL
        with Job(n_jobs, cost=cost, label="Finding fillings") as job:
            fills[pending] = job.map(summarise, np.flatnonzero(pending).tolist())
        return fills

    def _summarise(self, values: Array, weights: Array | None) -> float:
        if callable(self.strategy):
            return self.strategy(values)
        if self.strategy == "median":
            return weighted_quantile(values, weights, 0.5)
        if weights is None:
            distinct, totals = np.unique(values, return_counts=True)
        else:
            distinct, codes = np.unique(values, return_inverse=True)
            totals = np.bincount(codes, weights)
        return float(distinct[totals.argmax()])

    def _constant_for(self, index: int, special: dict[int, Column], X: Any) -> Any:
        """Return a column's constant. In `special`, an empty column becomes text or numbers."""
        value = self.fill_value if self.strategy == "constant" else None
        value = value.item() if isinstance(value, np.generic) else value
        column = self.schema_.columns[index]
        if column.kind == "empty":
            del special[index]
            if isinstance(value, str) or (not self._expects_numbers and _may_hold_text(X, index)):
                special[index] = Column(column.name, "category")
                if value is None and self.strategy == "constant":
                    return _TEXT_FILLING
        if value is not None:
            return value
        return _TEXT_FILLING if str in map(type, column.levels) else 0

    def _unfillable(self, table: Table, weights: Weights | None = None) -> list[int]:
        """Return the columns of numbers or times whose filling is text. Refuse gaps in them."""
        if not (self.strategy == "constant" and isinstance(self.fill_value, str)):
            return []
        columns = table.schema.columns
        unfit = [j for j in range(table.n_columns) if columns[j].kind in ("number", *TIME_KINDS)]
        if unfit and len(gappy := _columns_with_gaps(select_columns(table, unfit), weights)):
            column = columns[unfit[gappy[0]]]
            raise ValueError(
                f"fill_value={self.fill_value!r} cannot fill column {column.name!r}, which holds "
                f"{column.kind}s. Give each kind of column its own imputer, in a ColumnTransformer."
            )
        return unfit

    @property
    def _expects_numbers(self) -> bool:
        return self.strategy not in ("most_frequent", "constant")

    @property
    def _kept(self) -> Array:
        return np.flatnonzero(self._is_kept)

    def _names_out(self, names: list[str]) -> list[str]:
        marked: Any = [] if self.indicator_ is None else self.indicator_.features_
        return [names[j] for j in self._kept] + [f"missingindicator_{names[j]}" for j in marked]

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        whole = table = _with_gaps_at(table, self.missing_values)
        if len(kept := self._kept) < table.n_columns:
            table = select_columns(table, kept.tolist())
        fills, special = self.statistics_[kept], dict(table.schema.special)
        fills[self._unfillable(table)] = np.nan
        for index, column in special.items():
            if column.is_categorical and not _is_gap(level := fills[index]):
                fills[index] = column.code_of.get(level, len(column.levels))
                if level not in column.code_of:
                    levels = object_array([*column.levels, level])
                    kind = "category" if isinstance(level, str) else column.kind
                    special[index] = replace(column, kind=kind, levels=levels)
        matrix = rescale(table, dtype, fill=fills)
        if self.indicator_ is not None and len(marked := self.indicator_.features_):
            gaps = _gap_mask(select_columns(whole, marked.tolist()))
            matrix = side_by_side([matrix, gaps], table.is_sparse)
        return matrix, special

    def _check_state(self) -> None:
        super()._check_state()
        self._require_one_a_column("statistics_")
        columns = np.arange(self.n_features_in_)
        marked = columns if self.indicator_ is None else self.indicator_.features_
        if not (
            (self._is_kept.shape, self._is_kept.dtype.kind) == (columns.shape, "b")
            and marked.dtype == np.intp
            and np.array_equal(marked, np.intersect1d(marked, columns))
        ):
            raise self._damaged("it lists columns that it lacks")


def _is_gap(value: Any) -> bool:
    return np.ndim(value) == 0 and bool(missing_in(object_array([value]))[0])


def _may_hold_text(X: Any, index: int) -> bool:
    """Say whether a column with no values has a dtype for text, objects or categories."""
    if isinstance(X, Table) or (source := open_source(X)).matrix() is not None:
        return False
    column = source.column(index)
    return isinstance(column, Coded) or column.values.dtype.kind in "OT"


def _with_gaps_at(table: Table, marker: Any) -> Table:
    """Return the table with NaN in place of a value that marks gaps."""
    if _is_gap(marker):
        return table
    if table.is_sparse:
        if marker == 0:
            raise ValueError("missing_values=0 would fill every zero of a sparse X. Make it dense.")
        data = table.data.copy()
        data.data[data.data == marker] = np.nan
        return Table(table.schema, data, table.n_rows)
    data = columns_of(table)
    for index, column in enumerate(table.schema.columns):
        code = column.code_of.get(marker) if column.is_categorical else marker
        if isinstance(code, Real):
            data[index] = np.where(data[index] == code, np.float32("nan"), data[index])
    return Table(table.schema, data, table.n_rows)


def _gap_mask(table: Table) -> Any:
    if not table.is_sparse:
        return np.array([np.isnan(values) for values in columns_of(table)]).T
    mask = table.data.copy()
    mask.data = np.isnan(mask.data)
    mask.eliminate_zeros()
    return mask


def _columns_with_gaps(table: Table, weights: Weights | None) -> Array:
    mask = _gap_mask(table)
    return np.flatnonzero((mask if weights is None else mask[weights > 0]).sum(axis=0))
