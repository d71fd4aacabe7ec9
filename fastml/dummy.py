"""Baselines that ignore the columns, against which to judge a real model."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.codes import weigh
from fastml._core.estimator import Classifier, Estimator, Regressor, Traits, fitting
from fastml._core.interop import count_rows
from fastml._core.parameters import RANDOM_STATE, Choice, Real, Satisfies
from fastml._core.quantile import present, weighted_quantile
from fastml._core.random import RandomState, draw_seeds
from fastml._core.schema import outline, require_cells
from fastml._core.targets import encode_labels, read_targets
from fastml._core.values import quote
from fastml._core.weights import read_weights
from fastml._kernels.tally import mean_errors

__all__ = ["DummyClassifier", "DummyRegressor"]


def _is_one(value: Any, kinds: str) -> bool:
    single = np.asarray(value, dtype=object).size == 1
    return single and np.asarray(value).dtype.kind in kinds


class _Baseline(Estimator):
    _traits = Traits(missing=True, sparse=True, reads_values=False)

    def _learn_rows(self, X: Any) -> int:
        self._adopt_schema(outline(X))
        self.n_outputs_ = 1
        require_cells(n_rows := count_rows(X), self.n_features_in_ or 1)
        return n_rows

    def _count_rows(self, X: Any) -> int:
        self._check_fitted()
        return count_rows(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.no_validation = True
        (tags.classifier_tags or tags.regressor_tags).poor_score = True
        return tags


class DummyClassifier(_Baseline, Classifier):
    """Predict a class without looking at the columns.

    Parameters
    ----------
    strategy : str, default="prior"
        "prior" predicts the class of most weight, with the classes' shares as probabilities.
        "most_frequent" gives that class a probability of 1, and "constant" gives it to `constant`.
        "stratified" draws each row's class by the shares, and "uniform" evenly.
    random_state : int, RandomState or Generator, optional
        Seeds the draws.
    constant : label, optional
        One of the classes.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and each one's share of the weight.
    """

    _rules = {
        "strategy": Choice("prior", "most_frequent", "constant", "stratified", "uniform"),
        "random_state": RANDOM_STATE,
        "constant": Satisfies(lambda value: _is_one(value, "biufUSOM"), "one label, None"),
    }

    class_prior_: NDArray[np.float64]

    def __init__(
        self, *, strategy: str = "prior", random_state: RandomState = None, constant: Any = None
    ) -> None:
        self.strategy, self.random_state, self.constant = strategy, random_state, constant

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Count the classes. X, of which only the shape and names are read, may be None."""
        n_rows = self._learn_rows(y if X is None else X)
        self.classes_, codes = encode_labels(y, n_rows)
        totals = weigh(codes, len(self.classes_), read_weights(sample_weight, n_rows))[:-1]
        self.class_prior_ = totals / totals.sum()
        self.n_classes_, self.sparse_output_ = len(totals), False
        if self.strategy == "constant":
            self._constant_class()
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        n_rows = self._count_rows(X)
        return np.full(n_rows, self.classes_[self._choose(n_rows)])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return a probability for each row and class."""
        n_rows = self._count_rows(X)
        if self.strategy in ("prior", "uniform"):
            return np.tile(self._shares(), (n_rows, 1))
        probabilities = np.zeros((n_rows, self.n_classes_))
        probabilities[np.arange(n_rows), self._choose(n_rows)] = 1
        return probabilities

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted share of rows that are predicted correctly. X may be None."""
        return super().score(y if X is None else X, y, sample_weight)

    def _shares(self) -> NDArray[np.float64]:
        present = self.class_prior_ > 0
        return present / present.sum() if self.strategy == "uniform" else self.class_prior_

    def _choose(self, n_rows: int) -> NDArray[np.intp]:
        """Return the position of each row's class, or one position if all rows get the same."""
        if self.strategy in ("stratified", "uniform"):
            generator = np.random.default_rng(draw_seeds(self.random_state, 1))
            return generator.choice(self.n_classes_, n_rows, p=self._shares())
        if self.strategy == "constant":
            return np.array([self._constant_class()])
        return np.array([self.class_prior_.argmax()])

    def _constant_class(self) -> int:
        labels, constant = self.classes_.tolist(), np.asarray(self.constant).item()
        if constant not in labels:
            raise ValueError(
                f"With strategy='constant', constant must be one of the classes, "
                f"{quote(labels, 20)}; got {constant!r}."
            )
        return int(labels.index(constant))

    def _check_state(self) -> None:
        super()._check_state()
        if not self.classes_.shape == self.class_prior_.shape == (self.n_classes_,):
            raise self._damaged("see class_prior_")


class DummyRegressor(_Baseline, Regressor):
    """Predict one number without looking at the columns.

    Parameters
    ----------
    strategy : "mean", "median", "quantile" or "constant", default="mean"
    constant : float, optional
        The prediction under "constant".
    quantile : float from 0 to 1, optional
        The level under "quantile".

    Attributes
    ----------
    constant_ : ndarray of shape (1, 1)
        The prediction.
    """

    _rules = {
        "strategy": Choice("mean", "median", "quantile", "constant"),
        "constant": Satisfies(
            lambda value: _is_one(value, "iuf") and np.isfinite(value).all(), "a finite number"
        )
        | Choice(None),
        "quantile": Real(0, 1) | Choice(None),
    }

    def __init__(
        self, *, strategy: str = "mean", constant: Any = None, quantile: float | None = None
    ) -> None:
        self.strategy, self.constant, self.quantile = strategy, constant, quantile

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Summarise the targets. X, of which only the shape and names are read, may be None."""
        n_rows = self._learn_rows(y if X is None else X)
        targets, weights = read_targets(y, n_rows), read_weights(sample_weight, n_rows)
        if self.strategy in ("constant", "quantile") and getattr(self, self.strategy) is None:
            raise ValueError(f"With strategy={self.strategy!r}, {self.strategy} must be given.")
        if weights is not None:
            targets, weights = present(targets, weights)
        if self.strategy == "constant":
            value = self.constant
        elif self.strategy == "mean":
            value = targets[0] + mean_errors(targets, None, weights)[0]
        else:
            level: Any = 0.5 if self.strategy == "median" else self.quantile
            value = weighted_quantile(targets, weights, level)
        self.constant_ = np.array(value, np.float64).reshape(1, 1)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the constant for each row, and if asked, a standard deviation of 0 for each."""
        predicted = np.full(self._count_rows(X), self.constant_.item())
        return (predicted, np.zeros(len(predicted))) if return_std else predicted

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R^2. X may be None."""
        return super().score(y if X is None else X, y, sample_weight)

    def _check_state(self) -> None:
        super()._check_state()
        if self.constant_.shape != (1, 1):
            raise self._damaged("see constant_")
