"""Decision trees and random forests."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from joblib import cpu_count
from scipy import sparse

from benchmarks.data import Data, codes, frame, friedman, synthetic, word_counts
from benchmarks.workload import (
    OURS,
    REFERENCE,
    MakeModel,
    Workload,
    each,
    estimator,
    fitting,
    predicting,
)

Load = Callable[[], Data]

FLIGHTS_TEXT_COLUMNS = [6, 8, 9, 10]
# A fit from a frame may cost 1.3 times the fit from its codes.
FRAME_TARGET = 1 / 1.3


def trees(task: str = "Classifier", **settings: Any) -> dict[str, MakeModel]:
    """Only exact trees take part."""
    name = f"DecisionTree{task}"
    tree = partial(estimator, random_state=0, **settings)
    return {
        OURS: tree(f"fastml.tree:{name}"),
        REFERENCE: tree(f"sklearn.tree:{name}"),
        "snapml": tree(f"snapml:{name}", use_histograms=False, n_jobs=cpu_count()),
    }


def forests(n_trees: int, task: str = "Classifier", **settings: Any) -> dict[str, MakeModel]:
    name = f"RandomForest{task}"
    forest = partial(estimator, n_estimators=n_trees, random_state=0, **settings)
    max_features = "sqrt" if task == "Classifier" else None
    return {
        OURS: forest(f"fastml.ensemble:{name}"),
        REFERENCE: forest(f"sklearn.ensemble:{name}", n_jobs=cpu_count()),
        "onedal": forest(f"sklearnex.ensemble:{name}", n_jobs=cpu_count()),
        "snapml": forest(f"snapml:{name}", n_jobs=cpu_count(), max_features=max_features),
    }


def fit(
    name: str, models: dict[str, MakeModel], load: Load, target: float | None = None
) -> Workload:
    return Workload(name, each(fitting, models, load), target)


def tree_and_forest(
    name: str, load: Load, n_trees: int, task: str = "Classifier", **settings: Any
) -> list[Workload]:
    return [
        fit(f"tree-fit-{name}", trees(task, **settings), load),
        fit(f"forest-fit-{name}", forests(n_trees, task, **settings), load),
    ]


def by_criterion(criterion: str, load: Load, n_trees: int) -> list[Workload]:
    """Of the peers, only scikit-learn has these regression criteria."""
    name = criterion.replace("_", "-")
    makers = {"tree": trees, "forest": partial(forests, n_trees)}
    models = {kind: make("Regressor", criterion=criterion) for kind, make in makers.items()}
    return [
        fit(f"{kind}-fit-{name}", {who: made[who] for who in (OURS, REFERENCE)}, load, target=2)
        for kind, made in models.items()
    ]


def fit_flights_frame(
    name: str, make: Callable[..., dict[str, MakeModel]], load: Load, target: float | None = None
) -> Workload:
    """Race our fit from the frame against our fits from its codes, as numbers and as categories."""
    ours = make("Regressor")[OURS]
    told = make("Regressor", categorical_features=FLIGHTS_TEXT_COLUMNS)[OURS]
    contenders = {
        OURS: partial(fitting, ours, load),
        "fastml-codes": partial(fitting, ours, flights),
        "fastml-categories": partial(fitting, told, flights),
    }
    return Workload(name, contenders, target)


def fit_adult_frame(name: str, models: dict[str, MakeModel]) -> Workload:
    """We read the raw frame; the peers, which cannot, get ready-made codes."""
    ours = partial(fitting, models[OURS], partial(frame, "adult"))
    return Workload(name, each(fitting, models, partial(codes, "adult")) | {OURS: ours})


def event_counts() -> Data:
    """Counts with a mean near 1.4, whose log rate is Friedman's function."""
    data, rng = friedman(100_000), np.random.default_rng(0)
    y, y_test = (rng.poisson(np.exp(y / 5 - 3)) for y in (data.y, data.y_test))
    return replace(data, y=y, y_test=y_test)


def flights_polars() -> Data:
    return frame("flights").convert(pl.from_pandas)


synthetic_100k = partial(synthetic, 100_000)
letter = partial(codes, "letter")
mnist = partial(codes, "mnist_5k")
california = partial(codes, "california_housing")
flights = partial(codes, "flights")
flights_pandas = partial(frame, "flights")

MAIN = [
    fit("tree-fit-synthetic", trees(), synthetic_100k, target=10),
    fit("tree-fit-letter", trees(), letter, target=4),
    fit("tree-fit-flights", trees("Regressor"), flights, target=4),
    fit("forest-fit-synthetic", forests(50), synthetic_100k, target=4),
    fit("forest-fit-letter", forests(100), letter, target=2),
    fit("forest-fit-mnist", forests(100), mnist, target=2),
    fit("forest-fit-flights", forests(20, "Regressor"), flights, target=2),
    Workload(
        "forest-predict-synthetic",
        each(predicting, forests(50), partial(synthetic_100k, n_test=200_000)),
        target=2,
    ),
    Workload(
        "forest-predict-flights", each(predicting, forests(20, "Regressor"), flights), target=3
    ),
    Workload("forest-predict-letter-row", each(predicting, forests(100), letter, 1), target=10),
]

EXTRA = [
    fit_flights_frame("tree-fit-flights-pandas", trees, flights_pandas, FRAME_TARGET),
    fit_flights_frame("tree-fit-flights-polars", trees, flights_polars, FRAME_TARGET),
    fit_flights_frame("forest-fit-flights-pandas", partial(forests, 20), flights_pandas),
    fit_adult_frame("tree-fit-adult-frame", trees()),
    fit_adult_frame("forest-fit-adult-frame", forests(100)),
    fit("tree-fit-mnist", trees(), mnist),
    *tree_and_forest("float64", partial(synthetic_100k, dtype=np.float64), 50),
    *tree_and_forest("fortran", lambda: synthetic_100k().convert(np.asfortranarray), 50),
    *tree_and_forest("weights", lambda: synthetic_100k().weighted(), 50),
    *tree_and_forest("entropy", synthetic_100k, 50, criterion="entropy"),
    *tree_and_forest("entropy-letter", letter, 100, criterion="entropy"),
    *tree_and_forest("friedman", partial(friedman, 100_000), 20, "Regressor"),
    *by_criterion("poisson", event_counts, 20),
    *by_criterion("absolute_error", california, 20),
    *tree_and_forest("1k-rows", partial(synthetic, 1_000), 100),
    *tree_and_forest("shuttle", partial(codes, "shuttle"), 100),
    *tree_and_forest("isolet", partial(codes, "isolet_1560"), 100),
    *tree_and_forest("magic", partial(codes, "magic"), 100),
    *tree_and_forest("california", california, 100, "Regressor"),
    *tree_and_forest("sparse-mnist", lambda: mnist().convert(sparse.csr_array), 100),
    *tree_and_forest("sparse-wide", partial(word_counts, 20_000, 100_000), 20),
    Workload("tree-predict-flights", each(predicting, trees("Regressor"), flights)),
    Workload("forest-predict-letter", each(predicting, forests(100), letter)),
    Workload(
        "forest-predict-letter-frame-row",
        each(predicting, forests(100), partial(frame, "letter"), 1),
    ),
]

LARGE = [
    *tree_and_forest("1m-rows", partial(synthetic, 1_000_000), 50),
    *tree_and_forest("5m-rows", partial(synthetic, 5_000_000), 10),
    fit("forest-fit-10m-rows", forests(10), partial(synthetic, 10_000_000)),
]
