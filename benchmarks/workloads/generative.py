"""Discriminant analysis and naive Bayes."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.datasets import make_classification

from benchmarks.data import Data, codes, frame, word_counts
from benchmarks.workload import OURS, REFERENCE, Workload, each, estimator, fitting, predicting

Load = Callable[[], Data]

LDA = "discriminant_analysis:LinearDiscriminantAnalysis"
QDA = "discriminant_analysis:QuadraticDiscriminantAnalysis"
GAUSSIAN = "naive_bayes:GaussianNB"


def independent(n_rows: int, n_columns: int = 50, dtype: type = np.float64) -> Data:
    """Two classes in columns of which none repeats others, so that covariances have inverses."""
    X, y = make_classification(
        n_rows + min(n_rows, 200_000),
        n_columns,
        n_informative=15,
        n_redundant=0,
        flip_y=0.05,
        random_state=0,
    )
    return Data.split(X.astype(dtype, order="C"), y, n_rows)


def known_rows(name: str) -> Data:
    """A raw frame, less the held-out rows whose categories the peer's encoders would refuse."""
    data = frame(name)
    text = data.X.select_dtypes(exclude="number")
    known = np.all([data.X_test[column].isin(text[column]) for column in text], axis=0)
    return Data(data.X, data.y, data.X_test[known], data.y_test[known])


def late_flights() -> Data:
    """A raw frame in which one column has 4,000 levels."""
    data = known_rows("flights")
    return Data(data.X, data.y >= 15, data.X_test, data.y_test >= 15)


def both(path: str, **parameters: Any) -> dict[str, Callable[[], Any]]:
    return {
        OURS: estimator(f"fastml.{path}", **parameters),
        REFERENCE: estimator(f"sklearn.{path}", **parameters),
    }


def on_text(ours: str, theirs: str, encoder: str, **options: Any) -> dict[str, Callable[[], Any]]:
    """scikit-learn needs the text encoded first."""

    def encoded() -> Any:
        compose = resolve_name("sklearn.compose")
        text = compose.make_column_selector(dtype_exclude="number")
        encode = resolve_name(f"sklearn.preprocessing:{encoder}")(**options)
        columns = compose.make_column_transformer((encode, text), remainder="passthrough")
        model = resolve_name(f"sklearn.{theirs}")()
        return resolve_name("sklearn.pipeline:make_pipeline")(columns, model)

    return {OURS: estimator(f"fastml.{ours}"), REFERENCE: encoded}


def fit_and_predict(name: str, models: Any, load: Load, target: float = 2) -> list[Workload]:
    return [
        Workload(f"{name}-fit", each(fitting, models, load), target),
        Workload(f"{name}-predict", each(predicting, models, load), 2),
    ]


TALL = partial(independent, 1_000_000)
LETTER = partial(codes, "letter", np.float64)
WORDS = partial(word_counts, 200_000, 50_000, 200_000)
DENSE_INDICATORS = {"drop": "first", "sparse_output": False}

MAIN = [
    *fit_and_predict("lda-tall", both(LDA, solver="lsqr"), TALL, 10),
    *fit_and_predict("qda-tall", both(QDA), TALL, 20),
    *fit_and_predict("gaussian-nb-tall", both(GAUSSIAN), TALL, 10),
]
EXTRA = [
    *fit_and_predict("lda-float32", both(LDA, solver="lsqr"), partial(TALL, 50, np.float32)),
    *fit_and_predict("lda-100-rows", both(LDA), partial(independent, 100, 20)),
    *fit_and_predict("qda-letter", both(QDA), LETTER),
    *fit_and_predict("lda-mnist", both(LDA), partial(codes, "mnist_5k", np.float64)),
    *fit_and_predict("lda-wide", both(LDA), partial(independent, 300, 20_000)),
    *fit_and_predict("lda-auto-shrinkage", both(LDA, solver="lsqr", shrinkage="auto"), LETTER),
    *fit_and_predict(
        "lda-adult-frame",
        on_text(LDA, LDA, "OneHotEncoder", **DENSE_INDICATORS),
        partial(known_rows, "adult"),
    ),
    *fit_and_predict(
        "naive-bayes-flights-frame",
        on_text("naive_bayes:NaiveBayes", GAUSSIAN, "OrdinalEncoder"),
        late_flights,
    ),
    *fit_and_predict("categorical-nb-letter", both("naive_bayes:CategoricalNB"), LETTER),
    *fit_and_predict("multinomial-nb-words", both("naive_bayes:MultinomialNB"), WORDS),
    *fit_and_predict("bernoulli-nb-words", both("naive_bayes:BernoulliNB"), WORDS),
]
LARGE: list[Workload] = []
