"""Metrics, splitters and searches. A metric's score is its value, which the contenders share."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from benchmarks.data import Data, codes
from benchmarks.workload import OURS, REFERENCE, Trial, Workload

PACKAGES = {OURS: "fastml", REFERENCE: "sklearn"}
WITH_ONEDAL = PACKAGES | {"onedal": "sklearnex"}
WORDS = np.array(["ham", "spam"], dtype=object)
# The rows of each size of input, and its target.
SIZES = {"1m": (1_000_000, 2), "100": (100, 1)}

Draw = Callable[[int], dict[str, Any]]


def scores(n_rows: int, positive_share: float = 0.5) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < positive_share).astype(int)
    return {"y_true": y, "y_score": y + rng.normal(size=n_rows)}


def labels(n_rows: int) -> dict[str, Any]:
    y, score = scores(n_rows).values()
    return {"y_true": y, "y_pred": (score > 0.5).astype(int)}


def words(n_rows: int, container: Callable[..., Any] = np.asarray) -> dict[str, Any]:
    return {name: container(WORDS[y]) for name, y in labels(n_rows).items()}


def shares(n_rows: int, name: str = "y_proba") -> dict[str, Any]:
    rng = np.random.default_rng(0)
    return {"y_true": rng.integers(0, 4, n_rows), name: rng.dirichlet([1] * 4, n_rows)}


def numbers(n_rows: int) -> dict[str, Any]:
    y, errors = np.random.default_rng(0).normal(size=(2, n_rows))
    return {"y_true": y, "y_pred": y + errors}


def weighted(draw: Draw) -> Draw:
    return lambda n: draw(n) | {"sample_weight": np.random.default_rng(1).lognormal(size=n)}


def measuring(package: str, name: str, draw: Draw, n_rows: int, **options: Any) -> Trial:
    metric, arguments = resolve_name(f"{package}.metrics:{name}"), draw(n_rows)
    return Trial(
        run=lambda: metric(**arguments, **options),
        score=lambda value: float(np.mean(value[0] if isinstance(value, tuple) else value)),
        n_cells=2 * n_rows,
    )


def splitting(package: str, name: str, n_rows: int, **options: Any) -> Trial:
    splitter = resolve_name(f"{package}.model_selection:{name}")(**options)
    y = labels(n_rows)["y_true"]
    groups = np.random.default_rng(0).integers(0, n_rows // 10, n_rows) if "Group" in name else None
    return Trial(
        run=lambda: [len(test) for _, test in splitter.split(y, y, groups)],
        score=lambda sizes: float(np.mean(sizes) / n_rows),
        n_cells=n_rows,
    )


def holding_out(package: str, n_rows: int, stratified: bool) -> Trial:
    split = resolve_name(f"{package}.model_selection:train_test_split")
    X, y = np.random.default_rng(0).random((n_rows, 10)), labels(n_rows)["y_true"]
    return Trial(
        run=lambda: split(X, y, random_state=0, stratify=y if stratified else None),
        score=lambda parts: float(parts[-1].mean()),
        n_cells=X.size,
    )


def searching(package: str, model: str, grid: dict[str, Any], load: Callable[[], Data]) -> Trial:
    # oneDAL has no search of its own, and its models take all of the cores themselves.
    search = resolve_name(f"{package.removesuffix('ex')}.model_selection:GridSearchCV")
    n_jobs = cpu_count() if package == "sklearn" else None
    estimator, data = resolve_name(f"{package}.{model}")(), load()
    return Trial(
        run=lambda: search(estimator, grid, n_jobs=n_jobs).fit(data.X, data.y),
        score=lambda fitted: float(fitted.score(data.X_test, data.y_test)),
        n_cells=data.X.size,
    )


def standard_magic() -> Data:
    data = codes("magic", np.float64)
    return data.convert(lambda X: (X - data.X.mean(0)) / data.X.std(0))


def race(
    name: str,
    target: float | None,
    trial: Callable[..., Trial],
    *arguments: Any,
    packages: dict[str, str] = PACKAGES,
    **options: Any,
) -> Workload:
    contenders = {who: partial(trial, p, *arguments, **options) for who, p in packages.items()}
    return Workload(name, contenders, target)


METRICS: dict[str, tuple[str, Draw, dict[str, Any]]] = {
    "accuracy": ("accuracy_score", labels, {}),
    "accuracy-text": ("accuracy_score", words, {}),
    "f1-text-series": ("f1_score", partial(words, container=pd.Series), {"pos_label": "spam"}),
    "confusion-weighted": ("confusion_matrix", weighted(labels), {}),
    "roc-auc-weighted": ("roc_auc_score", weighted(scores), {}),
    "roc-auc-classes": ("roc_auc_score", partial(shares, name="y_score"), {"multi_class": "ovr"}),
    "roc-curve": ("roc_curve", scores, {}),
    "precision-recall-curve": ("precision_recall_curve", scores, {}),
    "average-precision": ("average_precision_score", scores, {}),
    "top-k": ("top_k_accuracy_score", partial(shares, name="y_score"), {}),
    "log-loss": ("log_loss", shares, {}),
    "brier": ("brier_score_loss", shares, {}),
    "mse": ("mean_squared_error", numbers, {}),
    "mae-weighted": ("mean_absolute_error", weighted(numbers), {}),
    "median-error": ("median_absolute_error", numbers, {}),
    "percentage-error": ("mean_absolute_percentage_error", numbers, {}),
    "pinball": ("mean_pinball_loss", numbers, {"alpha": 0.9}),
    "max-error": ("max_error", numbers, {}),
    "r2": ("r2_score", numbers, {}),
}
SPLITTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "k-fold": ("KFold", {}),
    "k-fold-shuffled": ("KFold", {"shuffle": True, "random_state": 0}),
    "stratified-k-fold": ("StratifiedKFold", {"shuffle": True, "random_state": 0}),
    "group-k-fold": ("GroupKFold", {}),
    "shuffle": ("ShuffleSplit", {"n_splits": 3, "random_state": 0}),
    "stratified-shuffle": ("StratifiedShuffleSplit", {"n_splits": 3, "random_state": 0}),
    "time-series": ("TimeSeriesSplit", {}),
}
KNN_GRID = "neighbors:KNeighborsClassifier", {"n_neighbors": range(1, 40, 2)}
FOREST_GRID = "ensemble:RandomForestClassifier", {"n_estimators": [5, 10, 20, 40]}
PRUNING_GRID = "tree:DecisionTreeClassifier", {"ccp_alpha": np.geomspace(1e-5, 1e-2, 10)}

MAIN = [
    race("roc-auc-5m", 8, measuring, "roc_auc_score", scores, 5_000_000, packages=WITH_ONEDAL),
    race("f1-5m", 30, measuring, "f1_score", labels, 5_000_000),
    race("grid-knn-magic", 20, searching, *KNN_GRID, standard_magic, packages=WITH_ONEDAL),
]
EXTRA = [
    race(
        "roc-auc-rare-5m",
        8,
        measuring,
        "roc_auc_score",
        partial(scores, positive_share=0.02),
        5_000_000,
        packages=WITH_ONEDAL,
    ),
    race("split-stratified-group-k-fold-100k", 2, splitting, "StratifiedGroupKFold", 100_000),
    race("grid-forest-magic", None, searching, *FOREST_GRID, standard_magic),
    race("grid-pruning-magic", None, searching, *PRUNING_GRID, standard_magic),
]
for size, (n_rows, target) in SIZES.items():
    EXTRA += [
        race(f"metric-{key}-{size}", target, measuring, name, draw, n_rows, **options)
        for key, (name, draw, options) in METRICS.items()
    ]
    EXTRA += [
        race(f"split-{key}-{size}", target, splitting, name, n_rows, **options)
        for key, (name, options) in SPLITTERS.items()
    ]
    EXTRA += [
        race(f"split-hold-out-{size}", target, holding_out, n_rows, False),
        race(f"split-hold-out-stratified-{size}", target, holding_out, n_rows, True),
    ]
LARGE: list[Workload] = []
