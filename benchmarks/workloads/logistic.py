"""Logistic and softmax regression, and LinearSVC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.data import Data, codes, frame, synthetic, word_counts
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
from benchmarks.workloads.svm import MODULES, encoded_adult, standardised, table

Load = Callable[[], Data]

# The peers need more than their default to reach the tolerance.
SETTINGS = {"tol": 1e-6, "max_iter": 10_000}


def rows(n_rows: int, n_columns: int = 50, dtype: type = np.float64) -> Load:
    return partial(synthetic, n_rows, n_columns, dtype, min(n_rows, 25_000))


def words() -> Data:
    """Documents scaled to unit length."""
    normalize = resolve_name("sklearn.preprocessing:normalize")
    return word_counts(100_000, 50_000).convert(lambda X: normalize(X.astype(np.float64)))


def delays() -> Data:
    """Late flights, from a frame with 4,000 levels."""
    data = frame("flights")
    return replace(data, y=data.y > 15, y_test=data.y_test > 15)


def encoded_delays() -> Data:
    data = delays()
    encoder = resolve_name("sklearn.compose:make_column_transformer")(
        (
            resolve_name("sklearn.preprocessing:OneHotEncoder")(handle_unknown="ignore"),
            list(data.X.select_dtypes(exclude="number")),
        ),
        remainder=resolve_name("sklearn.preprocessing:StandardScaler")(),
    )
    return data.convert(encoder.fit(data.X).transform)


def logistic(**parameters: Any) -> dict[str, Any]:
    return {
        who: estimator(f"{module}.linear_model:LogisticRegression", **SETTINGS | parameters)
        for who, module in MODULES.items()
    }


def fit(name: str, load: Load, target: float = 2, **parameters: Any) -> Workload:
    return Workload(f"logistic-{name}", each(fitting, logistic(**parameters), load), target)


def fit_frame(name: str, load: Load, encoded: Load) -> Workload:
    """We read the raw frame, and the peers get it encoded and standardised."""
    contenders = each(fitting, logistic(), encoded) | {
        OURS: partial(fitting, logistic()[OURS], load)
    }
    return Workload(f"logistic-{name}", contenders, 2)


def predict(name: str, load: Load, n_rows: int | None = None) -> Workload:
    return Workload(f"logistic-predict-{name}", each(predicting, logistic(), load, n_rows), 2)


def our_tests(data: Data) -> np.ndarray:
    model = resolve_name("fastml.linear_model:LogisticRegression")(C=np.inf)
    return model.fit(data.X, data.y).summary().std_err


def statsmodels_tests(data: Data) -> np.ndarray:
    api = resolve_name("statsmodels.api")
    results = api.Logit(data.y, api.add_constant(data.X)).fit(disp=False)
    results.summary()
    return results.bse


def with_tests(find_errors: Callable[[Data], np.ndarray]) -> Trial:
    """Measure a fit with its table, on independent columns. The score is the summed errors."""
    make = resolve_name("sklearn.datasets:make_classification")
    X, y = make(1_000_000, 50, n_informative=15, n_redundant=0, flip_y=0.05, random_state=0)
    data = Data.split(np.ascontiguousarray(X), y, len(y))
    return Trial(lambda: find_errors(data), lambda errors: float(errors.sum()), X.size)


def machine(name: str, load: Load, target: float = 2, **parameters: Any) -> Workload:
    models = {
        who: estimator(f"{MODULES[who]}.svm:LinearSVC", **parameters) for who in (OURS, REFERENCE)
    }
    return Workload(f"linear-svc-{name}", each(fitting, models, load), target)


MAIN = [
    fit("1m-rows", rows(1_000_000), 4),
    fit("softmax-letter", table("letter"), 3),
    Workload(
        "logistic-summary",
        each(with_tests, {OURS: our_tests, "statsmodels": statsmodels_tests}),
        8,
    ),
    machine("1m-rows", partial(standardised, rows(1_000_000)), 10),
]
EXTRA = [
    fit("float32", rows(1_000_000, dtype=np.float32)),
    fit("100-rows", rows(100, 20)),
    fit("1000-columns", rows(20_000, 1_000)),
    fit("wide", rows(500, 10_000)),
    fit("sparse", words),
    fit("unscaled", partial(codes, "magic", np.float64)),
    fit("softmax-shuttle", table("shuttle")),
    fit("l1", rows(100_000), l1_ratio=1, C=0.01, solver="liblinear"),
    fit("l1-sparse", words, l1_ratio=1, solver="liblinear", tol=1e-4),
    fit_frame("adult-frame", partial(frame, "adult"), encoded_adult),
    fit_frame("many-levels", delays, encoded_delays),
    predict("synthetic", partial(synthetic, 10_000, 50, np.float64, 1_000_000)),
    predict("letter", table("letter")),
    predict("one-row", table("letter"), n_rows=1),
    machine("hinge", partial(standardised, rows(100_000)), loss="hinge"),
    machine("letter", table("letter")),
    machine("100-rows", rows(100, 20)),
    machine("wide", rows(500, 10_000)),
    machine("sparse", words),
    machine("sparse-hinge", words, loss="hinge"),
]
LARGE: list[Workload] = []
