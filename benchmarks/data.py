"""The tables that workloads run on, and the forms they can be handed over in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1

from benchmarks import DATA_FOLDER


@dataclass(frozen=True)
class Data:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def split(cls, X: Any, y: np.ndarray, n_train: int) -> Self:
        return cls(X[:n_train], y[:n_train], X[n_train:], y[n_train:])

    def convert(self, function: Callable[..., Any], *arguments: Any) -> Self:
        """Pass the training and held-out features through `function`."""
        X, X_test = function(self.X, *arguments), function(self.X_test, *arguments)
        return replace(self, X=X, X_test=X_test)

    def weighted(self) -> Self:
        return replace(self, weights=np.random.default_rng(0).lognormal(size=len(self.y)))


def synthetic(
    n_rows: int, n_columns: int = 30, dtype: type = np.float32, n_test: int = 25_000
) -> Data:
    X, y = make_classification(
        n_rows + n_test, n_columns, n_informative=15, flip_y=0.05, random_state=0
    )
    return Data.split(X.astype(dtype, order="C"), y, n_rows)


def friedman(
    n_rows: int, n_columns: int = 10, dtype: type = np.float32, n_test: int = 25_000
) -> Data:
    X, y = make_friedman1(n_rows + n_test, n_columns, noise=1, random_state=0)
    return Data.split(X.astype(dtype), y, n_rows)


def word_counts(n_rows: int, n_words: int, n_test: int = 5_000) -> Data:
    """Sparse documents of 50 words, common and rare, labelled by the sum of their words' tones."""
    rng = np.random.default_rng(0)
    shape = (n_rows + n_test, n_words)
    documents = np.repeat(np.arange(shape[0], dtype=np.int32), 50)
    words = (n_words ** rng.random(len(documents))).astype(np.int32)
    X = sparse.csr_array((np.ones(len(words), np.float32), (documents, words)), shape)
    tone = X @ rng.normal(size=n_words)
    return Data.split(X, (tone > np.median(tone)).astype(int), n_rows)


def frame(name: str) -> Data:
    """A real table as a pandas frame, with its text and gaps."""
    X, y = _read(name)
    return Data.split(X, y, _without_a_fifth(y))


def codes(name: str, dtype: type = np.float32) -> Data:
    """The same rows as `frame`, as an array that every peer can read."""
    X, y = _read(name)
    for column in X.select_dtypes(exclude="number"):
        X[column] = X[column].factorize(sort=True, use_na_sentinel=False)[0]
    return Data.split(np.ascontiguousarray(X.fillna(X.median()), dtype), y, _without_a_fifth(y))


def _read(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.read_csv(DATA_FOLDER / "tables" / f"{name}.csv.gz").sample(frac=1, random_state=0)
    y = X.pop(X.columns[-1])
    return X, y.to_numpy() if pd.api.types.is_numeric_dtype(y) else y.factorize(sort=True)[0]


def _without_a_fifth(y: np.ndarray) -> int:
    return len(y) * 4 // 5
