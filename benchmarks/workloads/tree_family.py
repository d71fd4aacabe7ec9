"""C4.5, pruning, fractional gaps and oblique trees."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Data, codes, frame, synthetic
from benchmarks.workload import OURS, REFERENCE, Workload, each, estimator, fitting, predicting
from benchmarks.workloads.trees import Load, letter, synthetic_100k

# An oblique fit may cost 20 times an ordinary one.
OBLIQUE_TARGET = 1 / 20

c45 = estimator("fastml.tree:C45Classifier")
entropy_tree = estimator("sklearn.tree:DecisionTreeClassifier", criterion="entropy", random_state=0)


def on_adult(name: str, trial: Any, ours: Any, target: float | None = None) -> Workload:
    """We read the raw frame; scikit-learn, which cannot, gets ready-made codes."""
    contenders = {
        OURS: partial(trial, ours, partial(frame, "adult")),
        REFERENCE: partial(trial, entropy_tree, partial(codes, "adult")),
    }
    return Workload(name, contenders, target)


def fit_oblique(name: str, load: Load, max_depth: int | None) -> Workload:
    models = {
        OURS: estimator("fastml.tree:ObliqueTreeClassifier", max_depth=max_depth),
        "fastml-ordinary": estimator("fastml.tree:DecisionTreeClassifier", max_depth=max_depth),
    }
    return Workload(f"oblique-fit-{name}", each(fitting, models, load), OBLIQUE_TARGET)


def half_missing() -> Data:
    rng = np.random.default_rng(0)
    return synthetic(50_000).convert(lambda X: np.where(rng.random(X.shape) < 0.5, np.nan, X))


c45_and_peer = {OURS: c45, REFERENCE: entropy_tree}
post_pruned = estimator("fastml.tree:DecisionTreeClassifier", pruning="post", random_state=0)

MAIN = [
    on_adult("c45-fit-adult-frame", fitting, c45, target=2),
    fit_oblique("letter-depth-5", letter, 5),
]

EXTRA = [
    on_adult("c45-predict-adult-frame", predicting, c45),
    on_adult("id3-fit-adult-frame", fitting, estimator("fastml.tree:ID3Classifier")),
    on_adult("tree-fit-post-pruned-adult-frame", fitting, post_pruned),
    Workload("c45-fit-synthetic", each(fitting, c45_and_peer, synthetic_100k)),
    Workload("c45-fit-half-missing", each(fitting, c45_and_peer, half_missing)),
    Workload("c45-predict-half-missing", each(predicting, c45_and_peer, half_missing)),
    fit_oblique("letter", letter, None),
    fit_oblique("synthetic", synthetic_100k, None),
]

LARGE = [
    Workload("c45-fit-1m-rows", each(fitting, c45_and_peer, partial(synthetic, 1_000_000))),
]
