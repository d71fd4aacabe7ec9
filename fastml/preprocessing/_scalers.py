"""Scalers. They take booleans as 0 and 1 and dates as days, and leave categories as they are."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._core.column import Column
from fastml._core.estimator import Traits, fitting
from fastml._core.output import in_sparse_style, to_array
from fastml._core.parameters import Boolean, Satisfies
from fastml._core.rescale import rescale
from fastml._core.reshape import new_table, with_booleans_as_numbers, with_unseen_as_levels
from fastml._core.schema import Schema, unseen_reported
from fastml._core.spread import Spread, column_spread
from fastml._core.table import Table
from fastml._core.transformer import TableTransformer
from fastml._core.values import Floats
from fastml._core.weights import Weights, read_weights

# Terms for `rescale`, and the value with which each changes nothing.
Recipe = dict[str, Any]
_NEUTRAL = {"factor": 1.0, "shift": 0.0, "divisor": 1.0, "offset": 0.0}


class Scaler(TableTransformer):
    """Maps each numeric column along a straight line."""

    _kept_dtypes = ("float64", "float32")

    def inverse_transform(self, X: Any) -> Any:
        """Return scaled rows in their original units, with dates as days."""
        self._check_fitted()
        schema = self.schema_
        scaled = Schema(schema.n_columns, schema.labels, _categories(schema))
        with unseen_reported():
            table = with_unseen_as_levels(scaled.read(X))
        matrix, special = self._follow(self._backward(), table, self._output_dtype(X))
        if table.is_sparse:
            return in_sparse_style(matrix, X)
        return to_array(new_table(matrix, table.n_rows, None, special))

    def _line(self) -> tuple[Any, Any]:
        """Return the centre and the scale of each column, unless the recipes are overridden."""
        raise NotImplementedError

    def _forward(self) -> Recipe:
        centre, scale = self._line()
        unit = _safe_unit(scale)
        return {"factor": unit, "shift": centre * unit, "divisor": scale * unit}

    def _backward(self) -> Recipe:
        centre, scale = self._line()
        return {"factor": scale, "offset": centre}

    @property
    def _expects_numbers(self) -> bool:
        return True

    def _read_training(self, X: Any) -> Table:
        return with_booleans_as_numbers(super()._read_training(X))

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        return self._follow(self._forward(), table, dtype)

    def _follow(
        self, recipe: Recipe, table: Table, dtype: DTypeLike
    ) -> tuple[Any, dict[int, Column]]:
        self._require_zeros_kept(table)
        if special := _categories(table.schema):
            kept = np.isin(np.arange(table.n_columns), list(special))
            recipe = {term: np.where(kept, _NEUTRAL[term], value) for term, value in recipe.items()}
        return rescale(table, dtype, **recipe), special

    def _require_zeros_kept(self, table: Table) -> None:
        if table.is_sparse and getattr(self, "with_mean", True):
            raise ValueError(
                f"{type(self).__name__} cannot shift a sparse X, whose zeros would all have to be "
                "stored. Use StandardScaler(with_mean=False), or pass X.toarray()."
            )


class RunningScaler(Scaler):
    """A scaler whose line depends only on sums and extremes, which more rows can update."""

    n_samples_seen_: Any
    _spread: Spread

    @fitting
    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows together with all earlier ones."""
        if (previous := self._previous) is None:
            return self.fit(X, y, sample_weight)
        self._adopt_schema(previous.schema_.with_empty_as_numbers())
        table = self._read_table(X)
        weights = read_weights(sample_weight, table.n_rows)
        self._keep(previous._spread.merge(self._measure(table, weights)))
        return self

    def _describe(self, spread: Spread) -> None:
        """Set the public attributes."""
        raise NotImplementedError

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        self._keep(self._measure(table, weights))

    def _measure(self, table: Table, weights: Weights | None) -> Spread:
        self._require_zeros_kept(table)
        spread = column_spread(table, weights)
        if categorical := list(_categories(table.schema)):
            for field in spread[1:]:
                field[categorical] = np.nan
        return spread

    def _keep(self, spread: Spread) -> None:
        self._spread = spread
        self._describe(spread)


class StandardScaler(RunningScaler):
    """Give each numeric column a mean of 0 and a standard deviation of 1. Gaps stay gaps.

    Parameters
    ----------
    copy : bool, default=True
        A hint only: the input is never changed.
    with_mean : bool, default=True
        Whether to subtract the mean. It must be False for a sparse table.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_columns,), or None if not used
        `scale_` is the root of `var_`, or 1 for a constant column. All are NaN for categories.
    n_samples_seen_ : float, or ndarray of shape (n_columns,) if the columns' gaps differ
        The total weight of the values.
    """

    _rules = {"copy": Boolean(), "with_mean": Boolean(), "with_std": Boolean()}
    _traits = Traits(missing=True, sparse=True)

    mean_: Any
    var_: Any
    scale_: Any

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy, self.with_mean, self.with_std = copy, with_mean, with_std

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return the standardised rows, in the container chosen by `set_output`."""
        return super().transform(X)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return standardised rows in their original units, with dates as days."""
        return super().inverse_transform(X)

    def _describe(self, spread: Spread) -> None:
        weight = spread.weight
        self.n_samples_seen_ = weight[0] if (weight == weight[0]).all() else weight
        self.mean_ = spread.mean if self.with_mean or self.with_std else None
        self.var_, self.scale_ = (spread.variance, spread.scale) if self.with_std else (None, None)

    def _line(self) -> tuple[Any, Any]:
        return self.mean_ if self.with_mean else 0.0, self.scale_ if self.with_std else 1.0

    def _check_state(self) -> None:
        super()._check_state()
        self._require_one_a_column("mean_", "scale_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags


def _is_interval(value: Any) -> bool:
    pair = isinstance(value, tuple | list) and len(value) == 2
    return pair and all(isinstance(end, Real) for end in value) and 0 < value[1] - value[0] < np.inf


class MinMaxScaler(RunningScaler):
    """Map each numeric column's range onto one interval. Gaps stay gaps.

    Parameters
    ----------
    feature_range : (low, high), default=(0, 1)
        The interval. A constant column goes to its low end.
    copy : bool, default=True
        A hint only: the input is never changed.
    clip : bool, default=False
        Whether to move later values that fall outside the interval to its ends.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_columns,)
        NaN for categories.
    scale_, min_ : ndarray of shape (n_columns,)
        A value x becomes `x * scale_ + min_`.
    n_samples_seen_ : float
        The total weight of the fullest column.
    """

    _rules = {
        "feature_range": Satisfies(_is_interval, "a pair of rising finite numbers"),
        "copy": Boolean(),
        "clip": Boolean(),
    }
    _traits = Traits(missing=True)

    data_min_: Floats
    data_max_: Floats

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range, self.copy, self.clip = feature_range, copy, clip

    def _describe(self, spread: Spread) -> None:
        self.n_samples_seen_ = spread.weight.max()
        self.data_min_, self.data_max_ = spread.low, spread.high
        recipe = self._forward()
        with np.errstate(over="ignore"):
            self.data_range_ = spread.high - spread.low
            self.scale_ = recipe["factor"] / recipe["divisor"]
            self.min_ = recipe["offset"] - recipe["shift"] / recipe["divisor"]

    def _forward(self) -> Recipe:
        low, high = self.feature_range
        unit = _safe_unit(np.maximum(-self.data_min_, self.data_max_))
        span = self.data_max_ * unit - self.data_min_ * unit
        divisor = np.where(span == 0, unit, span) / (high - low)
        return {"factor": unit, "shift": self.data_min_ * unit, "divisor": divisor, "offset": low}

    def _backward(self) -> Recipe:
        forward = self._forward()
        factor = forward["divisor"] / forward["factor"]
        return {"factor": factor, "shift": forward["offset"] * factor, "offset": self.data_min_}

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        matrix, special = super()._apply(table, dtype)
        if self.clip:
            limits = np.tile(np.array(self.feature_range, dtype)[:, None], table.n_columns)
            limits[:, list(special)] = [[-np.inf], [np.inf]]
            matrix.clip(*limits, out=matrix)
        return matrix, special

    def _check_state(self) -> None:
        super()._check_state()
        self._require_one_a_column("data_min_", "data_max_")


def _categories(schema: Schema) -> dict[int, Column]:
    return {index: column for index, column in schema.special.items() if column.is_categorical}


def _safe_unit(sizes: Any) -> Floats:
    """Return 1/2 for large columns: it changes no digit, and no gap between halves overflows."""
    return np.where(sizes > 1, 0.5, 1.0)
