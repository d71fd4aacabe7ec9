"""Samplers against imbalanced-learn, and wrappers against their own members.

`members` makes only the calls that a wrapper must make of its members, on rows that were cut
beforehand. A wrapper may add a tenth to that, so its target is 1 / 1.1.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from benchmarks.data import Data, codes, frame, friedman, synthetic, word_counts
from benchmarks.workload import OURS, MakeModel, Trial, Workload, estimator, fitting, predicting

MEMBERS = "members"
PEER = "imbalanced-learn"
A_TENTH_MORE = 1 / 1.1

Load = Callable[[], Data]


def resampling(make: MakeModel, load: Load, rare_share: float) -> Trial:
    """Measure `fit_resample` with one class thinned. The score is that class's share afterwards."""
    data = load()
    y = (data.y == 1) & (np.random.default_rng(0).random(len(data.y)) < 2 * rare_share)
    y = y.astype(int)
    return Trial(
        run=lambda: make().fit_resample(data.X, y),
        score=lambda result: float(result[1].mean()),
        n_cells=data.X.shape[0] * data.X.shape[1],
    )


def sampler(
    name: str, ours: str, theirs: MakeModel, load: Load, rare_share: float, target: float
) -> Workload:
    models = {OURS: estimator(f"fastml.imbalance:{ours}"), PEER: theirs}
    trials = {who: partial(resampling, make, load, rare_share) for who, make in models.items()}
    return Workload(name, trials, target)


def smote(name: str, load: Load, rare_share: float) -> Workload:
    peer = estimator("imblearn.over_sampling:SMOTE")
    return sampler(f"smote-{name}", "SMOTE", peer, load, rare_share, 3)


def categorical(name: str) -> Data:
    """A real frame with its text as categories and a gap as one more, as the peer needs it."""

    def convert(X: Any) -> Any:
        text = X.select_dtypes(exclude="number").columns
        return X.fillna(dict.fromkeys(text, "gap")).astype(dict.fromkeys(text, "category"))

    return frame(name).convert(convert)


def training_sets(model: Any, data: Data) -> list[tuple[Any, Any, np.ndarray]]:
    """Return each fit that a fitted wrapper needed: the estimator, its X and its y."""
    from fastml.model_selection import check_cv

    X, y = data.X, data.y
    kind = type(model).__name__
    if kind == "RescaledClassifier":
        return [(model.estimator, X, y)]
    if kind.startswith(("Voting", "Stacking")):
        fits = [(member, X, y) for member in model.estimators_]
        if kind.startswith("Stacking"):
            folds = check_cv(5, y, classifier=hasattr(model, "classes_")).split(X, y)
            fits += [
                (member, X[rows], y[rows]) for rows, _ in folds for member in model.estimators_
            ]
            fits.append((model.final_estimator_, model.transform(X), y))
        return fits
    words = np.eye(len(model.classes_))
    if kind == "OneVsOneClassifier":
        code = np.column_stack([second - first for first, second in combinations(words, 2)])
    else:
        code = getattr(model, "code_book_", 2 * words - 1)
    sides = code[model.classes_.searchsorted(y)].T
    return [(model.estimator, X if s.all() else X[s != 0], (s[s != 0] > 0) * 1) for s in sides]


def members_fitting(make: MakeModel, load: Load) -> Trial:
    from fastml import clone

    data = load()
    model = make().fit(data.X, data.y)
    fits = training_sets(model, data)
    return Trial(
        run=lambda: [clone(member).fit(X, y) for member, X, y in fits],
        score=lambda _: model.score(data.X_test, data.y_test),
        n_cells=data.X.shape[0] * data.X.shape[1],
    )


def members_predicting(make: MakeModel, load: Load, n_rows: int | None = None) -> Trial:
    data = load()
    model, X = make().fit(data.X, data.y), data.X_test[:n_rows]
    members = getattr(model, "estimators_", None) or [model.estimator_]
    votes = getattr(model, "voting", None) == "hard" or not hasattr(model, "classes_")
    method = "predict" if votes else "predict_proba"
    by_margin = type(model).__name__.startswith(("OneVsOne", "OutputCode"))
    if by_margin and hasattr(members[0], "decision_function"):
        method = "decision_function"
    calls = [(getattr(member, method), X) for member in members]
    if hasattr(model, "final_estimator_"):
        calls.append((model.final_estimator_.predict, model.transform(X)))

    def run() -> None:
        for call, rows in calls:
            call(rows)

    return Trial(run, lambda _: model.score(data.X_test, data.y_test), X.shape[0] * X.shape[1])


def wrapper(name: str, make: MakeModel, load: Load) -> list[Workload]:
    trials = {"fit": (fitting, members_fitting), "predict": (predicting, members_predicting)}
    return [
        Workload(
            f"{name}-{call}",
            {OURS: partial(ours, make, load), MEMBERS: partial(members, make, load)},
            A_TENTH_MORE,
        )
        for call, (ours, members) in trials.items()
    ]


def around(path: str, member: MakeModel, **settings: Any) -> MakeModel:
    return lambda: estimator(f"fastml.{path}", estimator=member(), **settings)()


def committee(name: str, **settings: Any) -> MakeModel:
    task = "Classifier" if name.endswith("Classifier") else "Regressor"
    members = {
        "forest": estimator(f"fastml.ensemble:RandomForest{task}", n_estimators=10, random_state=0),
        "tree": estimator(f"fastml.tree:DecisionTree{task}"),
        "small": estimator(f"fastml.tree:DecisionTree{task}", max_depth=6),
    }
    return lambda: estimator(
        f"fastml.ensemble:{name}",
        estimators=[(label, make()) for label, make in members.items()],
        **settings,
    )()


tree = estimator("fastml.tree:DecisionTreeClassifier")
logistic = estimator("fastml.linear_model:LogisticRegression")
letter = partial(codes, "letter")
two_classes = partial(synthetic, 50_000, n_test=100_000)
numbers = partial(friedman, 50_000, n_test=100_000)
wide = partial(synthetic, 100_000, dtype=np.float64)

MAIN = [
    smote("synthetic", wide, 0.1),
    *wrapper("one-vs-one-letter", around("multiclass:OneVsOneClassifier", tree), letter),
    *wrapper("one-vs-rest-letter", around("multiclass:OneVsRestClassifier", tree), letter),
    *wrapper(
        "output-code-letter",
        around("multiclass:OutputCodeClassifier", tree, random_state=0),
        letter,
    ),
    *wrapper("rescaled", around("imbalance:RescaledClassifier", tree), two_classes),
    *wrapper("voting-hard", committee("VotingClassifier"), two_classes),
    *wrapper("voting-soft", committee("VotingClassifier", voting="soft"), two_classes),
    *wrapper("voting-regressor", committee("VotingRegressor"), numbers),
    *wrapper("stacking", committee("StackingClassifier"), two_classes),
    *wrapper("stacking-regressor", committee("StackingRegressor"), numbers),
]
EXTRA = [
    *wrapper("one-vs-one-logistic", around("multiclass:OneVsOneClassifier", logistic), letter),
    *wrapper("one-vs-rest-logistic", around("multiclass:OneVsRestClassifier", logistic), letter),
    *wrapper("rescaled-logistic", around("imbalance:RescaledClassifier", logistic), two_classes),
    *wrapper(
        "rescaled-costs",
        around("imbalance:RescaledClassifier", tree, costs=[[0, 1], [5, 0]]),
        two_classes,
    ),
    *wrapper("voting-frame", committee("VotingClassifier"), partial(frame, "adult")),
    smote("1k-rows", partial(synthetic, 1000, dtype=np.float64), 0.1),
    smote("1m-rows-rare", partial(synthetic, 1_000_000, dtype=np.float64), 0.002),
    smote("float32", partial(synthetic, 100_000), 0.1),
    smote("magic", partial(codes, "magic", np.float64), 0.25),
    smote("magic-frame", partial(frame, "magic"), 0.25),
    smote("sparse", partial(word_counts, 20_000, 10_000), 0.1),
    sampler(
        "smote-adult-frame",
        "SMOTE",
        estimator("imblearn.over_sampling:SMOTENC", categorical_features="auto"),
        partial(categorical, "adult"),
        0.25,
        3,
    ),
    *(
        sampler(
            f"random-{way}sampling",
            name,
            estimator(f"imblearn.{way}_sampling:{name}"),
            wide,
            0.1,
            2,
        )
        for way, name in [("under", "RandomUnderSampler"), ("over", "RandomOverSampler")]
    ),
]
LARGE: list[Workload] = []
