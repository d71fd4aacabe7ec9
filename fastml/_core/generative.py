"""Classifiers that model each class's rows: statistics of a table, merged, then solved."""

from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.batches import read_batch
from fastml._core.design import TooLargeError
from fastml._core.estimator import Classifier, fitting
from fastml._core.indicators import Indicators
from fastml._core.moments import SAFE_EXPONENT, Codes
from fastml._core.parameters import CATEGORICAL_FEATURES, N_JOBS, Choice, Satisfies
from fastml._core.schema import Schema
from fastml._core.softmax import best_classes, softmax
from fastml._core.spread import Spread, column_spread
from fastml._core.table import Table
from fastml._core.targets import encode_labels, positions
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import read_weights
from fastml._kernels.likelihoods import padded_width

# Priors that were typed with a few decimals, or kept in float32, may miss 1 by this much.
_PRIOR_SLACK = 1e-5


def are_amounts(value: Any) -> bool:
    """Say whether this is a flat sequence of finite numbers, none negative."""
    array = np.asarray(value)
    is_list = array.ndim == 1 and array.dtype.kind in "iuf"
    return is_list and bool(np.isfinite(array).all() and (array >= 0).all())


PRIORS = Satisfies(are_amounts, "a list of non-negative numbers") | Choice(None)


class Mergeable(Protocol):
    def merge(self, other: Any, /) -> Any: ...


Statistics = TypeVar("Statistics", bound=Mergeable)


class Generative(Classifier, Generic[Statistics]):
    """A subclass has `_measure`, `_widen`, `_solve` and `_scores`, and perhaps `_prepare`."""

    _rules = {"categorical_features": CATEGORICAL_FEATURES, "n_jobs": N_JOBS}

    categorical_features: Any
    n_jobs: int | None

    _statistics: Statistics
    # What each column is multiplied by, if some are so large that their squares would overflow.
    _units: Floats | None = None

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            It may hold text, categories and dates.
        y : array-like of shape (n_rows,)
            The class of each row.
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent, and an integer weight repeats a row.
        """
        table = self._learn_table(X, self.categorical_features)
        self.classes_, codes = encode_labels(y, table.n_rows)
        self._start(table, codes, read_weights(sample_weight, table.n_rows))
        self._solve()
        return self

    @fitting
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from these rows together with all earlier ones, as `fit` would from them all.

        The first call needs `classes`: every label that any call will bring. Any call may bring
        new categories.
        """
        self._check_mergeable()
        if (previous := self._previous) is None:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            table = self._learn_table(X, self.categorical_features)
        else:
            state = previous._state()
            vars(self).update({name: state[name] for name in previous._learned if name in state})
            table = read_batch(previous.schema_, X, self.n_jobs)
            self._adopt_schema(table.schema)
        if classes is not None:
            self.classes_ = encode_labels(classes, len(np.asarray(classes)))[0]
        if previous is not None and self.classes_.tolist() != previous.classes_.tolist():
            raise ValueError(
                f"classes is {quote(self.classes_)}, which is not the same as on the last call to "
                f"partial_fit: {quote(previous.classes_)}."
            )
        codes, weights = self._codes(y, table.n_rows), read_weights(sample_weight, table.n_rows)
        if previous is None:
            self._start(table, codes, weights)
        else:
            earlier = self._widen(previous.schema_, table, weights)
            self._statistics = earlier.merge(self._measure(self._in_units(table), codes, weights))
        self._solve()
        return self

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        scores = self._scores(self._read_rows(X))
        return best_classes(scores, self.classes_, self.n_jobs)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, in the order of `classes_`."""
        return softmax(self._scores(self._read_rows(X)), self.n_jobs)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of each probability, accurate even where that underflows."""
        return softmax(self._scores(self._read_rows(X)), self.n_jobs, log=True)

    def _prepare(self, table: Table, weights: Floats | None) -> None:
        """Fix, from the first rows, how every table will be read."""

    def _measure(self, table: Table, codes: Codes, weights: Floats | None) -> Statistics:
        """Return all that the model needs of these rows."""
        raise NotImplementedError

    def _widen(self, earlier: Schema, batch: Table, weights: Floats | None) -> Statistics:
        """Take in a batch's levels, and return the earlier rows' statistics with room for them."""
        raise NotImplementedError

    def _solve(self) -> None:
        """Set the fitted attributes from `_statistics` alone."""
        raise NotImplementedError

    def _scores(self, table: Table) -> Floats:
        """Return the log-probabilities up to a constant a row, or the log-odds of two classes."""
        raise NotImplementedError

    def _check_mergeable(self) -> None:
        """Refuse parameters under which `_measure` needs all of the rows at once."""

    def _start(self, table: Table, codes: Codes, weights: Floats | None) -> None:
        self._prepare(table, weights)
        try:
            self._statistics = self._measure(table, codes, weights)
        except TooLargeError:
            self._choose_units(column_spread(table, weights, self.n_jobs))
            self._statistics = self._measure(self._in_units(table), codes, weights)

    def _choose_units(self, spread: Spread) -> None:
        exponents = np.frexp(np.maximum(-spread.low, spread.high))[1]
        self._units = 0.5 ** np.maximum(exponents - SAFE_EXPONENT // 2, 0)

    def _read_rows(self, X: Any) -> Table:
        return self._in_units(self._read_table(X))

    def _in_units(self, table: Table) -> Table:
        if self._units is None:
            return table
        if table.is_sparse:
            data = table.data.astype(np.float64)
            data.data *= self._units[data.indices]
        else:
            data = [table.column(index) * unit for index, unit in enumerate(self._units)]
        return Table(table.schema, data, table.n_rows, table.unseen)

    def _codes(self, y: ArrayLike, n_rows: int) -> Codes:
        labels, codes = encode_labels(y, n_rows)
        places = positions(labels, self.classes_)
        if (places < 0).any():
            raise ValueError(
                f"y has the labels {quote(labels[places < 0])}, which are not among the classes "
                f"{quote(self.classes_, 20)}."
            )
        return places.astype(np.int32).take(codes)

    def _priors(self, name: str, counts: Floats) -> Floats:
        """Return the priors in the parameter `name`, or else the classes' shares of `counts`."""
        if (given := getattr(self, name)) is None:
            return np.asarray(counts / counts.sum())
        priors = np.array(given, np.float64)
        if len(priors) != len(counts):
            raise ValueError(
                f"{name} has {len(priors)} values, but there are {len(counts)} classes."
            )
        if abs(priors.sum() - 1) > _PRIOR_SLACK:
            raise ValueError(f"{name} must sum to 1, but sums to {priors.sum():g}.")
        if not priors[counts > 0].any():
            raise ValueError(f"{name} is 0 for every class that has rows.")
        return np.asarray(priors / priors.sum())

    def _check_state(self) -> None:
        super()._check_state()
        self._require(N_JOBS.accepts(self.n_jobs) and self.classes_.ndim == 1)
        if self._units is not None:
            self._require_shapes((self._units, (self.n_features_in_,)))

    def _require_shapes(self, *arrays: tuple[Any, tuple[int, ...]]) -> None:
        for array, shape in arrays:
            is_array = isinstance(array, np.ndarray) and array.dtype == np.float64
            self._require(is_array and array.shape == shape)

    def _require_indicators(self, indicators: Indicators) -> int:
        """Return the number of terms, if the indicators are those of the schema."""
        self._require(type(indicators) is Indicators and indicators.schema == self.schema_)
        self._require(indicators.is_intact())
        return len(indicators.sources)

    def _require(self, intact: bool) -> None:
        if not intact:
            raise ValueError(
                f"This {type(self).__name__} is damaged: its arrays do not fit its columns and "
                "classes."
            )


def log(values: Floats) -> Floats:
    """Return logarithms, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def padded(values: Floats) -> Floats:
    """Return a copy whose last axis is filled out with zeros, as the Gaussian kernels read it."""
    *shape, p = values.shape
    out = np.zeros((*shape, padded_width(p)))
    out[..., :p] = values
    return out
