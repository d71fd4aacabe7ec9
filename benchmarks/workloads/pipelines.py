"""Transformers and pipelines. The score is the mean size of the output's cells."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.workload import OURS, REFERENCE, Trial, Workload

PACKAGES = {OURS: "fastml", REFERENCE: "sklearn"}
WORDS = np.array([f"word-{letter}" for letter in "abcdefghijkl"], dtype=object)


def numbers(n_rows: int, n_columns: int = 20) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def gappy(n_rows: int) -> np.ndarray:
    X = numbers(n_rows, 10).round(2)
    return np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)


def integers(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, len(WORDS), (n_rows, 4))


def text(n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(WORDS[integers(n_rows)]).add_prefix("text")


def mixed(n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(gappy(n_rows)[:, :6]).add_prefix("number").join(text(n_rows))


def stored(n_rows: int, density: float = 0.05) -> Any:
    return sparse.random_array((n_rows, 200), density=density, format="csr", rng=0)


def single(path: str, **settings: Any) -> Callable[[str], Any]:
    module, name = path.split(":")
    return lambda package: getattr(import_module(f"{package}.{module}"), name)(**settings)


def by_column(package: str) -> Any:
    compose, pipeline = (import_module(f"{package}.{name}") for name in ("compose", "pipeline"))
    return compose.make_column_transformer(
        (pipeline.make_pipeline(imputer()(package), standard(package)), slice(0, 6)),
        (one_hot()(package), slice(6, 10)),
    )


def united(package: str) -> Any:
    scalers = standard(package), single("preprocessing:MinMaxScaler")(package)
    return import_module(f"{package}.pipeline").make_union(*scalers)


def transforming(make: Callable[[], Any], load: Callable[[], Any], method: str) -> Trial:
    X, model = load(), make()
    model.fit(X)
    return Trial(
        run=lambda: getattr(model, method)(X),
        score=lambda result: float(abs(result).mean()),
        n_cells=X.shape[0] * X.shape[1],
    )


def workloads(size: str, n_rows: int, method: str, target: float) -> list[Workload]:
    return [
        Workload(
            f"{name}-{method.replace('_', '-')}-{size}",
            {
                who: partial(transforming, partial(make, package), partial(load, n_rows), method)
                for who, package in PACKAGES.items()
            },
            target,
        )
        for name, (make, load) in CASES.items()
    ]


standard = single("preprocessing:StandardScaler")
imputer = partial(single, "impute:SimpleImputer")
one_hot = partial(single, "preprocessing:OneHotEncoder")
polynomial = single("preprocessing:PolynomialFeatures")

CASES = {
    "standard-scaler": (standard, numbers),
    "standard-scaler-frame": (standard, lambda n_rows: pd.DataFrame(numbers(n_rows))),
    "standard-scaler-sparse": (single("preprocessing:StandardScaler", with_mean=False), stored),
    "min-max-scaler": (single("preprocessing:MinMaxScaler"), numbers),
    "imputer-mean": (imputer(), gappy),
    "imputer-median": (imputer(strategy="median"), gappy),
    "imputer-most-frequent": (imputer(strategy="most_frequent"), gappy),
    "one-hot-text": (one_hot(), text),
    "one-hot-integers": (one_hot(), integers),
    "one-hot-dense": (one_hot(sparse_output=False), integers),
    "ordinal-text": (single("preprocessing:OrdinalEncoder"), text),
    "ordinal-integers": (single("preprocessing:OrdinalEncoder"), integers),
    "polynomial": (polynomial, partial(numbers, n_columns=8)),
    "polynomial-sparse": (polynomial, partial(stored, density=0.025)),
    "column-transformer": (by_column, mixed),
    "feature-union": (united, numbers),
}

MAIN = workloads("1m-rows", 1_000_000, "fit_transform", 2)
EXTRA = [
    *workloads("1m-rows", 1_000_000, "transform", 2),
    *workloads("100-rows", 100, "fit_transform", 1),
    *workloads("100-rows", 100, "transform", 1),
]
LARGE: list[Workload] = []
