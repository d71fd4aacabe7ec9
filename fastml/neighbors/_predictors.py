"""Predictions from the k nearest training rows."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.estimator import Classifier, Regressor, fitting
from fastml._core.memory import require_memory
from fastml._core.parameters import Choice, Satisfies
from fastml._core.table import Table
from fastml._core.targets import encode_labels, read_targets
from fastml._core.values import Floats
from fastml._core.weights import read_weights
from fastml.neighbors._base import Neighbors
from fastml.neighbors._finder import Rows


class Predictor(Neighbors):
    """An estimator whose neighbours vote."""

    _rules = {
        **Neighbors._rules,
        "weights": Choice("uniform", "distance", None) | Satisfies(callable, "a callable"),
    }

    weights: str | Callable[[Floats], ArrayLike] | None

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Floats], ArrayLike] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        standardize: bool | str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _fit_voters(self, table: Table, sample_weight: ArrayLike | None) -> None:
        weights = read_weights(sample_weight, table.n_rows)
        self._sample_weight = None if weights is None else weights.copy()
        self._fit_index(table, weights)

    def _path(self) -> tuple[str, Callable[..., Any]]:
        """Let a search score every `n_neighbors` from one query, as ties go by row."""
        return "n_neighbors", max

    def _predict_path(self, X: Any, values: list[int], method: str) -> Iterator[NDArray[Any]]:
        distances, rows = self.kneighbors(X)
        answer = getattr(self, f"_{method}_from")
        return (answer(distances[:, :k], rows[:, :k]) for k in values)

    def _predict_left_out(
        self, X: Any, y: Any, sample_weight: Any, values: list[int] | None, method: str
    ) -> Iterator[NDArray[Any]] | None:
        """Leave each row out of its own neighbours, unless it has shaped the distances."""
        space, features = self._index.space, self._features
        is_scaled = features is not None and features.scales is not None
        is_learned = any(part is not None for part in (space.origin, space.units, space.axes))
        if is_scaled or is_learned or not self.schema_.is_numeric or callable(self.weights):
            return None
        return self._predict_path(None, values or [self.n_neighbors], method)

    def _votes(self, distances: Floats, rows: Rows) -> Floats | None:
        """Return the weight of each neighbour, or None if all are equal."""
        votes = None
        if callable(self.weights):
            votes = _checked_votes(self.weights(distances), distances.shape)
        elif self.weights == "distance":
            # In proportion to 1 / distance. Exact matches, if there are any, share the whole vote.
            nearest = distances[:, :1]
            votes = np.divide(nearest, distances, np.ones(rows.shape), where=distances > nearest)
        if self._sample_weight is None:
            return votes
        return self._sample_weight[rows] * (1 if votes is None else votes)

    def _is_intact(self) -> bool:
        weights = self._sample_weight
        return super()._is_intact() and (weights is None or self._is_by_row(weights, np.float64))


class KNeighborsClassifier(Predictor, Classifier):
    """Predicts the class with the most votes among the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        A neighbour's vote: 1, one over its distance, or a function of the array of distances.
    {shared}

    Examples
    --------
    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [9]], list("abbc")).predict([[0]]).tolist()
    ['b']
    """

    outputs_2d_: bool

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows. A weight multiplies its row's vote, and 0 leaves the row out."""
        table = self._learn_table(X, self.categorical_features)
        self.classes_, self._codes = encode_labels(y, table.n_rows)
        self.outputs_2d_ = False
        self._fit_voters(table, sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the first class with the most votes. X=None leaves each training row out."""
        return self._predict_from(*self.kneighbors(X))

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's share of the votes. X=None leaves each training row out."""
        return self._predict_proba_from(*self.kneighbors(X))

    def _predict_path(self, X: Any, values: list[int], method: str) -> Iterator[NDArray[Any]]:
        if method != "predict" or self.weights != "uniform" or self._sample_weight is not None:
            yield from super()._predict_path(X, values, method)
            return
        # Whole votes add up exactly, so each k need only count its further neighbours.
        rows, totals = self.kneighbors(X, return_distance=False), np.zeros(1, np.intp)
        for start, stop in pairwise([0, *values]):
            totals = totals + self._tally(rows[:, start:stop], None)
            yield self.classes_.take(totals.argmax(axis=1))

    def _predict_left_out(
        self, X: Any, y: Any, sample_weight: Any, values: list[int] | None, method: str
    ) -> Iterator[NDArray[Any]] | None:
        if method != "predict" and np.bincount(self._codes).min() == 1:
            return None  # That row would take its class's column with it.
        return super()._predict_left_out(X, y, sample_weight, values, method)

    def _predict_from(self, distances: Floats, rows: Rows) -> NDArray[Any]:
        return np.asarray(self.classes_[self._predict_proba_from(distances, rows).argmax(axis=1)])

    def _predict_proba_from(self, distances: Floats, rows: Rows) -> Floats:
        votes = self._votes(distances, rows)
        totals = self._tally(rows, votes)
        whole = rows.shape[1] if votes is None else totals.sum(axis=1, keepdims=True)
        return np.asarray(totals / whole)

    def _tally(self, rows: Rows, votes: Floats | None) -> NDArray[Any]:
        """Return each query's votes for each class."""
        n_queries, n_classes = len(rows), len(self.classes_)
        what = f"The votes of {n_queries:,} rows for {n_classes:,} classes"
        require_memory(16 * n_queries * n_classes, what)
        cells = self._codes[rows] + np.arange(0, n_queries * n_classes, n_classes)[:, None]
        return np.bincount(
            cells.ravel(), None if votes is None else votes.ravel(), n_queries * n_classes
        ).reshape(n_queries, n_classes)

    def _is_intact(self) -> bool:
        codes = self._codes
        return (
            super()._is_intact()
            and self._is_by_row(codes, np.int32)
            and self.classes_.ndim == 1
            and 0 <= codes.min() <= codes.max() < len(self.classes_)
        )


class KNeighborsRegressor(Predictor, Regressor):
    """Predicts the mean target of the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        A neighbour's weight: 1, one over its distance, or a function of the array of distances.
    {shared}

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows. A weight multiplies its row's share, and 0 leaves the row out."""
        table = self._learn_table(X, self.categorical_features)
        self._targets = read_targets(y, table.n_rows).copy()
        self._fit_voters(table, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the neighbours' weighted mean. X=None leaves each training row out."""
        return self._predict_from(*self.kneighbors(X))

    def _predict_from(self, distances: Floats, rows: Rows) -> Floats:
        targets, votes = self._targets[rows], self._votes(distances, rows)
        return np.asarray(np.average(targets, axis=1, weights=votes))

    def _is_intact(self) -> bool:
        return super()._is_intact() and self._is_by_row(self._targets, np.float64)


def _checked_votes(returned: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Scale a callable's votes to at most 1. Infinite ones, if there are any, share the vote."""
    votes = np.asarray(returned, np.float64)
    if votes.shape != shape:
        raise ValueError(f"The 'weights' callable must return shape {shape}; got {votes.shape}.")
    if not (votes >= 0).all():
        raise ValueError(f"The 'weights' callable must return 0 or more; got {votes.min()}.")
    largest = votes.max(axis=1, keepdims=True)
    if not largest.all():
        raise ValueError(
            f"The 'weights' callable returned 0 for every neighbour of row {largest.argmin()}."
        )
    return np.asarray(np.divide(votes, largest, np.ones(shape), where=votes < largest))
