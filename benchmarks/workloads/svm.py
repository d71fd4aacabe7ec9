"""Support vector machines. Every contender gets the same numeric gamma, tolerance and cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import Data, codes, frame, friedman, synthetic, word_counts
from benchmarks.workload import OURS, REFERENCE, Trial, Workload, estimator, fitting, predicting

Load = Callable[[], Data]

MODULES = {OURS: "fastml", REFERENCE: "sklearn", "onedal": "sklearnex"}


def standardised(load: Callable[..., Data], *arguments: Any) -> Data:
    data = load(*arguments)
    mean, deviation = data.X.mean(axis=0), data.X.std(axis=0)
    return data.convert(lambda X: (X - mean) / np.where(deviation > 0, deviation, 1))


def rows(n_rows: int) -> Load:
    return partial(standardised, synthetic, n_rows, 30, np.float64, 20_000)


def table(name: str) -> Load:
    return partial(standardised, codes, name, np.float64)


def encoded_adult() -> Data:
    """What fastml makes of the raw frame, for the peers: indicators and standardised numbers."""
    data = frame("adult")
    X = pd.concat([data.X, data.X_test])
    numbers = X.select_dtypes("number")
    X[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    matrix = pd.get_dummies(X, dummy_na=True).to_numpy(np.float64)
    return Data.split(np.ascontiguousarray(matrix), np.append(data.y, data.y_test), len(data.y))


def with_gamma(measure: Callable[..., Trial], path: str, load: Load, **parameters: Any) -> Trial:
    data = load()
    X = data.X.astype(np.float64)
    gamma = 1 / float(((X * X).mean(axis=0) - X.mean(axis=0) ** 2).sum())
    return measure(estimator(path, gamma=gamma, **parameters), lambda: data)


def machine(
    name: str,
    load: Load,
    target: float = 2,
    measure: Callable[..., Trial] = fitting,
    peers: tuple[str, ...] = (REFERENCE, "onedal"),
    **parameters: Any,
) -> Workload:
    """The name's first word is the class."""
    cls = name.partition("-")[0].upper()
    contenders = {
        who: partial(with_gamma, measure, f"{MODULES[who]}.svm:{cls}", load, **parameters)
        for who in (OURS, *peers)
    }
    return Workload(name, contenders, target)


def raw_adult() -> Workload:
    encoded = machine("svc-fit-adult-frame", encoded_adult)
    ours = partial(fitting, estimator("fastml.svm:SVC"), partial(frame, "adult"))
    return Workload(encoded.name, {**encoded.contenders, OURS: ours}, encoded.target)


mnist = partial(codes, "mnist_5k", np.float64)
one_row = partial(predicting, n_rows=1)

MAIN = [
    machine("svc-fit-20k-rows", rows(20_000), 4),
    machine("svc-fit-20k-rows-c-100", rows(20_000), 8, C=100),
    machine("svc-fit-100k-rows", rows(100_000), 4, peers=("onedal",)),
    machine("svc-fit-letter", table("letter"), 5, C=10),
    machine("svc-fit-mnist", mnist, 3, C=10),
    machine("svc-predict-20k-rows", rows(20_000), 2, predicting),
    machine("svr-fit-friedman", partial(friedman, 20_000, 10, np.float64, 5_000), 4),
]
EXTRA = [
    *(
        machine(f"svc-fit-{kernel}", rows(10_000), kernel=kernel)
        for kernel in ("linear", "poly", "sigmoid")
    ),
    raw_adult(),
    machine("svc-fit-sparse", partial(word_counts, 10_000, 50_000, 2_000)),
    machine("svc-fit-probabilities", rows(5_000), probability=True, random_state=0),
    machine("svc-fit-200-rows", rows(200)),
    machine("svc-predict-letter", table("letter"), measure=predicting, C=10),
    machine("svc-predict-one-row", rows(10_000), measure=one_row),
    machine("svc-predict-mnist-one-row", mnist, measure=one_row, C=10),
]
LARGE: list[Workload] = []
