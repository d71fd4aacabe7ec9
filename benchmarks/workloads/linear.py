"""Least squares and ridge. The score is R² on held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Data, frame, friedman, word_counts
from benchmarks.workload import (
    OURS,
    REFERENCE,
    Trial,
    Workload,
    each,
    estimator,
    fitting,
    predicting,
)

PACKAGES = {OURS: "fastml", REFERENCE: "sklearn", "onedal": "sklearnex"}
Load = Callable[[], Data]


def models(name: str = "LinearRegression", **settings: Any) -> dict[str, Any]:
    peers = PACKAGES.items() if name != "RidgeCV" else list(PACKAGES.items())[:2]
    return {who: estimator(f"{home}.linear_model:{name}", **settings) for who, home in peers}


def numbers(n_rows: int = 1_000_000, n_columns: int = 50, dtype: type = np.float64) -> Data:
    return friedman(n_rows, n_columns, dtype, n_test=min(n_rows, 200_000))


def collinear(gap: float) -> Data:
    """The last column is the sum of the first two, but for `gap` times its old self."""
    data = numbers()
    for X in (data.X, data.X_test):
        X[:, -1] = X[:, 0] + X[:, 1] + gap * X[:, -1]
    return data


def documents(n_rows: int, n_words: int) -> Data:
    return word_counts(n_rows, n_words).convert(lambda X: X.astype(np.float64))


def indicators(name: str) -> Data:
    """The peers get a frame's text as sparse indicator columns, made beforehand."""
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder

    data = frame(name)
    text = OneHotEncoder(handle_unknown="ignore"), list(data.X.select_dtypes(exclude="number"))
    encoder = make_column_transformer(text, remainder="passthrough", sparse_threshold=1)
    return replace(data, X=encoder.fit_transform(data.X), X_test=encoder.transform(data.X_test))


def many_levels(name: str) -> dict[str, Callable[[], Trial]]:
    contenders = each(fitting, models(name), partial(indicators, "flights"))
    return contenders | {OURS: partial(fitting, models(name)[OURS], partial(frame, "flights"))}


def summarising(cov_type: str, load: Load) -> dict[str, Callable[[], Trial]]:
    """Measure a fit and its printed summary. The score is R² on the training rows."""

    def ours() -> Trial:
        data, make_model = load(), models()[OURS]

        def run() -> float:
            table = make_model().fit(data.X, data.y).summary(data.X, data.y, cov_type=cov_type)
            str(table)
            return table.r2

        return Trial(run, float, data.X.size)

    def theirs() -> Trial:
        import statsmodels.api as sm

        data = load()
        X = sm.add_constant(data.X)

        def run() -> float:
            results = sm.OLS(data.y, X).fit(cov_type=cov_type)
            str(results.summary())
            return results.rsquared

        return Trial(run, float, data.X.size)

    return {OURS: ours, "statsmodels": theirs}


def fit(name: str, load: Load, model: str = "LinearRegression", **settings: Any) -> Workload:
    return Workload(name, each(fitting, models(model, **settings), load))


MAIN = [
    Workload("least-squares-fit", each(fitting, models(), numbers), 2),
    Workload("least-squares-summary", summarising("nonrobust", numbers), 20),
]
EXTRA = [
    Workload("least-squares-summary-hc3", summarising("HC3", partial(numbers, 200_000))),
    Workload("least-squares-predict", each(predicting, models(), partial(numbers, 200_000))),
    Workload("least-squares-predict-one-row", each(predicting, models(), partial(numbers, 999), 1)),
    fit("least-squares-fit-float32", partial(numbers, dtype=np.float32)),
    fit("least-squares-fit-weighted", lambda: numbers().weighted()),
    fit("least-squares-fit-aliased", partial(collinear, 0)),
    fit("least-squares-fit-ill-conditioned", partial(collinear, 1e-6)),
    fit("least-squares-fit-100-rows", partial(numbers, 100, 10)),
    fit("least-squares-fit-1000-columns", partial(numbers, 20_000, 1_000)),
    fit("least-squares-fit-wide", partial(numbers, 500, 10_000)),
    fit("least-squares-fit-sparse", partial(documents, 100_000, 2_000)),
    Workload("least-squares-fit-flights-frame", many_levels("LinearRegression")),
    fit("ridge-fit", numbers, "Ridge"),
    fit("ridge-fit-wide", partial(numbers, 500, 10_000), "Ridge"),
    fit("ridge-fit-sparse", partial(documents, 100_000, 50_000), "Ridge"),
    Workload("ridge-fit-flights-frame", many_levels("Ridge")),
    fit("ridge-cv-20-alphas", partial(numbers, 200_000), "RidgeCV", alphas=np.logspace(-2, 3, 20)),
]
LARGE: list[Workload] = []
