"""Nearest neighbours and distance matrices.

A search is timed with the building of its index, and scored by the mean distance that it finds.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from joblib import cpu_count

from benchmarks.data import Data, codes, word_counts
from benchmarks.workload import OURS, REFERENCE, Trial, Workload, each, estimator, predicting

Load = Callable[[], Data]

MODULES = {OURS: "fastml", REFERENCE: "sklearn", "onedal": "sklearnex"}


def normal(n_rows: int, n_columns: int, n_queries: int, dtype: type = np.float64) -> Data:
    X = np.random.default_rng(0).standard_normal((n_rows + n_queries, n_columns), dtype)
    return Data.split(X, np.zeros(len(X)), n_rows)


def unscaled() -> Data:
    """Columns whose units run over twelve orders of magnitude."""
    return normal(50_000, 32, 5_000).convert(np.multiply, np.logspace(6, -6, 32))


def far_clusters() -> Data:
    """One column of large steps, beside which the rest vanish at low precision."""

    def spread_out(X: np.ndarray) -> np.ndarray:
        return np.column_stack([1e6 * np.sign(X[:, 0]), X[:, 1:]])

    return normal(50_000, 32, 5_000).convert(spread_out)


def table(name: str) -> Load:
    return partial(codes, name, np.float64)


def with_estimator(module: str, algorithm: str, data: Data, k: int) -> np.ndarray:
    cls = resolve_name(f"{module}.neighbors:NearestNeighbors")
    model = cls(n_neighbors=k, algorithm=algorithm, n_jobs=cpu_count()).fit(data.X)
    return model.kneighbors(data.X_test)[0]


def with_scipy(data: Data, k: int) -> np.ndarray:
    return resolve_name("scipy.spatial:KDTree")(data.X).query(data.X_test, k, workers=-1)[0]


def with_pykdtree(data: Data, k: int) -> np.ndarray:
    return resolve_name("pykdtree.kdtree:KDTree")(data.X).query(data.X_test, k)[0]


def finding(find: Callable[..., np.ndarray], load: Load, *arguments: Any) -> Trial:
    data = load()
    n_cells = data.X.shape[0] * data.X.shape[1]
    return Trial(lambda: find(data, *arguments), lambda found: float(found.mean()), n_cells)


def search(
    name: str,
    load: Load,
    algorithm: str = "auto",
    k: int = 10,
    target: float = 1,
    trees: bool = True,
) -> Workload:
    finders = {who: partial(with_estimator, module, algorithm) for who, module in MODULES.items()}
    if trees:
        finders |= {"scipy": with_scipy, "pykdtree": with_pykdtree}
    return Workload(f"neighbours-{name}", each(finding, finders, load, k), target)


def matrix(metric: str, target: float) -> Workload:
    paths = {
        OURS: "fastml.metrics:pairwise_distances",
        REFERENCE: "sklearn.metrics:pairwise_distances",
        "scipy": "scipy.spatial.distance:cdist",
    }
    measures = {
        who: lambda data, path=path: resolve_name(path)(data.X, data.X_test, metric)
        for who, path in paths.items()
    }
    load = partial(normal, 8_000, 50, 8_000)
    return Workload(f"distances-{metric}", each(finding, measures, load), target)


def predict(name: str, load: Load, n_rows: int | None = None) -> Workload:
    # Threads only slow the peers down on one row.
    n_jobs = None if n_rows == 1 else cpu_count()
    models = {
        who: estimator(f"{module}.neighbors:KNeighborsClassifier", n_jobs=n_jobs)
        for who, module in MODULES.items()
    }
    return Workload(f"neighbours-predict-{name}", each(predicting, models, load, n_rows), 1)


brute = partial(search, algorithm="brute", trees=False)

MAIN = [
    search("tree-3-columns", partial(normal, 1_000_000, 3, 200_000), "kd_tree", target=3),
    search("tree-8-columns", partial(normal, 200_000, 8, 20_000), "kd_tree", target=3),
    brute("brute-32-columns", partial(normal, 100_000, 32, 10_000), target=3.5),
    brute("brute-256-columns", partial(normal, 50_000, 256, 5_000, np.float32), target=2),
    matrix("euclidean", 2),
    matrix("cityblock", 6),
]
EXTRA = [
    search("magic", table("magic")),
    search("letter", table("letter")),
    search("mnist", table("mnist_5k"), trees=False),
    search("letter-k-1", table("letter"), k=1),
    search("letter-k-500", table("letter"), k=500),
    search("3-columns-k-500", partial(normal, 100_000, 3, 5_000), k=500),
    search("unscaled", unscaled),
    brute("brute-unscaled", unscaled),
    search("far-clusters", far_clusters, trees=False),
    search("sparse", partial(word_counts, 20_000, 50_000, 2_000), trees=False),
    predict("magic", table("magic")),
    predict("letter", table("letter")),
    predict("magic-one-row", table("magic"), n_rows=1),
    predict("mnist-one-row", table("mnist_5k"), n_rows=1),
]
LARGE: list[Workload] = []
