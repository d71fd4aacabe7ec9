"""AdaBoost and bagging."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from joblib import cpu_count

from benchmarks.data import codes, friedman, synthetic
from benchmarks.workload import OURS, REFERENCE, MakeModel, Workload, each, estimator, predicting
from benchmarks.workloads.trees import fit, letter, synthetic_100k

# Bagging may cost a tenth more than the forest that grows the same trees.
FOREST_TARGET = 1 / 1.1
LIBRARIES = {OURS: "fastml", REFERENCE: "sklearn"}


def ensembles(
    name: str, member: str, member_settings: dict[str, Any], **settings: Any
) -> dict[str, MakeModel]:
    """Each library's ensemble of its own members."""

    def make(library: str) -> Any:
        own = resolve_name(f"{library}.{member}")(**member_settings)
        return resolve_name(f"{library}.ensemble:{name}")(own, random_state=0, **settings)

    return {contender: partial(make, library) for contender, library in LIBRARIES.items()}


def boosted(depth: int, task: str = "Classifier", **settings: Any) -> dict[str, MakeModel]:
    return ensembles(
        f"AdaBoost{task}", f"tree:DecisionTree{task}", {"max_depth": depth}, **settings
    )


def bagged(member: str = "tree:DecisionTreeClassifier", **settings: Any) -> dict[str, MakeModel]:
    return ensembles("BaggingClassifier", member, {}, n_jobs=cpu_count(), **settings)


california = partial(codes, "california_housing")
magic = partial(codes, "magic")
binned_stumps = estimator("lightgbm:LGBMClassifier", n_estimators=200, num_leaves=2, verbose=-1)
stumps = {OURS: boosted(1, n_estimators=200)[OURS], "lightgbm": binned_stumps}
resampled = boosted(1) | {OURS: boosted(1, resample=True)[OURS]}
forest = estimator("fastml.ensemble:RandomForestClassifier", n_estimators=10, max_features=None)

MAIN = [
    fit("adaboost-fit-50-stumps", boosted(1), synthetic_100k, target=150),
    fit("adaboost-fit-200-stumps", stumps, synthetic_100k, target=2),
    fit("adaboost-fit-california", boosted(3, "Regressor"), california, target=15),
    fit(
        "bagging-fit-trees",
        {OURS: bagged()[OURS], "fastml-forest": forest},
        synthetic_100k,
        FOREST_TARGET,
    ),
]

EXTRA = [
    fit("adaboost-fit-depth-4", boosted(4), magic),
    fit("adaboost-fit-letter", boosted(3), letter),
    fit("adaboost-fit-resample", resampled, magic),
    fit("adaboost-fit-friedman", boosted(3, "Regressor"), partial(friedman, 20_000)),
    fit("adaboost-fit-1k-rows", boosted(1), partial(synthetic, 1_000)),
    fit("bagging-fit-magic", bagged(), magic),
    fit("bagging-fit-subspaces", bagged(max_features=0.5), magic),
    fit("bagging-fit-logistic", bagged("linear_model:LogisticRegression"), synthetic_100k),
    Workload("adaboost-predict-200-stumps", each(predicting, stumps, synthetic_100k)),
    Workload("adaboost-predict-letter", each(predicting, boosted(3), letter)),
    Workload("adaboost-predict-letter-row", each(predicting, boosted(3), letter, 1)),
    Workload("adaboost-predict-california", each(predicting, boosted(3, "Regressor"), california)),
    Workload("bagging-predict-magic", each(predicting, bagged(), magic)),
    Workload("bagging-predict-subspaces", each(predicting, bagged(max_features=0.5), magic)),
]

LARGE = [fit("adaboost-fit-1m-rows", stumps, partial(synthetic, 1_000_000))]
