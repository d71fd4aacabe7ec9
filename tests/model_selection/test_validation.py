import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.svm import SVC

from fastml import linear_model
from fastml import model_selection as ours
from fastml._core import schema
from fastml._core.threads import Job
from fastml.metrics import make_scorer
from fastml.pipeline import make_pipeline
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.model_selection.support import FRAME, LABELS, TARGETS, WEIGHTS, X

TREE = DecisionTreeClassifier(max_depth=3)


class Spy(BaseEstimator):
    def fit(self, X, y, groups=None, extra=None):
        self.seen_ = X, groups, extra, threading.get_ident()
        with Job(None, cost=1) as job:
            self.n_threads_ = job.n_threads
        return self

    def score(self, X, y):
        return 0


@pytest.mark.parametrize("model", [TREE, LogisticRegression()], ids=["ours", "foreign"])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_scores_equal_scikit_learns(model, n_jobs):
    options = {"scoring": ["accuracy", "neg_log_loss", "roc_auc_ovr"], "return_train_score": True}
    found = ours.cross_validate(model, X, LABELS, n_jobs=n_jobs, **options)
    expected = theirs.cross_validate(model, X, LABELS, **options)
    assert found.keys() == expected.keys()
    for name in found.keys() - {"fit_time", "score_time"}:
        assert_allclose(found[name], expected[name])


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_weights_reach_the_scorer(scoring):
    model, w = DummyClassifier(strategy="constant", constant=1), [1, 9, 1, 9]
    for weights in {"sample_weight": w}, {"params": {"sample_weight": w}}:
        options = {"cv": ours.KFold(2), "scoring": scoring, **weights}
        assert_allclose(ours.cross_val_score(model, X[:4], [0, 1, 0, 1], **options), [0.9, 0.9])


def test_a_weighted_frame_is_encoded_once_and_scores_as_by_hand(monkeypatch):
    expected = []
    for train, test in ours.StratifiedKFold().split(X, LABELS):
        model = TREE.fit(FRAME.iloc[train], LABELS[train], WEIGHTS[train])
        predicted = model.predict(FRAME.iloc[test])
        expected += [
            f1_score(LABELS[test], predicted, average="macro", sample_weight=WEIGHTS[test])
        ]
    learned, learn = [], schema.learn_column
    monkeypatch.setattr(schema, "learn_column", lambda *a: learned.append(a[0]) or learn(*a))
    found = ours.cross_val_score(TREE, FRAME, LABELS, sample_weight=WEIGHTS, scoring="f1_macro")
    assert_allclose(found, expected)
    assert learned == ["a", "b"]


def test_a_foreign_estimator_gets_the_callers_rows_on_the_callers_thread():
    rows = np.arange(120)
    options = {"return_estimator": True, "return_indices": True, "params": {"extra": -rows}}
    found = ours.cross_validate(Spy(), FRAME, TARGETS, groups=rows, **options)
    for spy, train in zip(found["estimator"], found["indices"]["train"], strict=True):
        frame, groups, extra, thread = spy.seen_
        assert frame.equals(FRAME.iloc[train])
        assert_array_equal([groups, -extra], [train, train])
        assert thread == threading.get_ident()


def test_folds_share_the_thread_budget():
    found = ours.cross_validate(Spy(), X, TARGETS, n_jobs=2, return_estimator=True)
    assert [spy.n_threads_ for spy in found["estimator"]] == [1, 1, 1, 1, 2]


def test_a_users_scorer_gets_the_callers_rows():
    def scorer(model, frame, y):
        return {"rows": len(frame.index), "right": model.score(frame, y)}

    found = ours.cross_validate(TREE, FRAME, LABELS, scoring=scorer)
    assert_array_equal(found["test_rows"], [24] * 5)
    assert_array_equal(found["test_right"], ours.cross_val_score(TREE, FRAME, LABELS))


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist])
def test_a_precomputed_kernel_is_cut_both_ways(container):
    found = ours.cross_val_score(SVC(kernel="precomputed"), container(X @ X.T), LABELS)
    assert_allclose(found, ours.cross_val_score(SVC(kernel="linear"), X, LABELS))


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_out_of_fold_outputs_equal_scikit_learns_when_a_fold_lacks_a_class(method):
    y, cv = np.where(np.arange(120) == 7, "just once", LABELS), ours.KFold(3)
    found, expected = (
        m.cross_val_predict(TREE, X, y, cv=cv, method=method) for m in (ours, theirs)
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("learning_curve", {}),
        ("learning_curve", {"shuffle": True, "random_state": 1, "train_sizes": [20, 50]}),
        ("validation_curve", {"param_name": "alpha", "param_range": [10, 1, 100]}),
    ],
)
def test_curves_equal_scikit_learns(name, options):
    found, expected = (getattr(m, name)(Ridge(), X, TARGETS, **options) for m in (ours, theirs))
    for part, other in zip(found, expected, strict=True):
        assert_allclose(part, other)


def test_a_model_that_memorises_noise_gets_the_textbook_632_estimate():
    noise = np.random.default_rng(0).random((600, 2))
    found = ours.bootstrap_score(
        DecisionTreeClassifier(), noise[:, :1], noise[:, 1] > 0.5, n_splits=10, random_state=0
    )
    assert found.apparent == 1
    assert found.estimate == pytest.approx(0.368 + 0.632 * found.out_of_bag.mean())
    assert found.estimate == pytest.approx(1 - 0.316, abs=0.04)


def test_the_bias_and_variance_of_a_mean():
    found = ours.bias_variance(
        DummyRegressor(), X, TARGETS, X, TARGETS, n_rounds=400, random_state=0
    )
    assert found.variance == pytest.approx(TARGETS.var() / 120, rel=0.2)
    assert found.bias == pytest.approx(TARGETS.var(), rel=1e-3)
    assert found.loss == pytest.approx(found.bias + found.variance)
    assert found.noise is None


def test_the_true_function_separates_noise_from_bias():
    options = {"true_function": lambda X: X[:, 0] - X[:, 1], "n_rounds": 20, "random_state": 0}
    stump, deep = (
        ours.bias_variance(
            DecisionTreeRegressor(max_depth=depth),
            X[:80],
            TARGETS[:80],
            X[80:],
            TARGETS[80:],
            **options,
        )
        for depth in (1, None)
    )
    assert stump.bias > deep.bias
    assert stump.noise == pytest.approx(np.var(TARGETS[80:] - X[80:, 0] + X[80:, 1]), rel=0.2)


def test_zero_one_loss_is_measured_against_the_commonest_prediction():
    draws = ours.Bootstrap(9, random_state=0).split(X)
    rounds = np.array([TREE.fit(X[train], LABELS[train]).predict(X) for train, _ in draws])
    main = np.array([max(sorted(set(votes)), key=list(votes).count) for votes in rounds.T])
    found = ours.bias_variance(TREE, X, LABELS, X, LABELS, n_rounds=9, random_state=0)
    expected = [(rounds != LABELS).mean(), (main != LABELS).mean(), (rounds != main).mean()]
    assert_allclose(found[:3], expected)


def test_compare_ranks_models_on_shared_folds_beside_a_baseline():
    models = {"<tree>": TREE, "linear": LogisticRegression()}
    table = ours.compare(models, X, LABELS, scoring=["accuracy", "neg_log_loss"])
    assert table["model"] == ["linear", "<tree>", "baseline"]
    cv = ours.StratifiedKFold(shuffle=True, random_state=0)
    for place, name in enumerate(table["model"]):
        expected = theirs.cross_val_score(models.get(name, DummyClassifier()), X, LABELS, cv=cv)
        assert_allclose(table.scores["accuracy"][name], expected)
        assert table["std_accuracy"][place] == pytest.approx(expected.std())
    assert repr(table).splitlines()[0].split()[:2] == ["model", "mean_accuracy"]
    assert "<td>&lt;tree&gt;</td>" in table._repr_html_()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ours.cross_val_score(TREE, X, LABELS[1:]), "y has 119 values for 120 rows"),
        (lambda: ours.cross_val_score(TREE, X, LABELS, cv=iter([])), "cv has no splits"),
        (lambda: ours.cross_val_score(TREE, X, LABELS, scoring="f1"), "Choose average="),
        (lambda: ours.cross_val_score(Ridge(), X, TARGETS, cv=ours.GroupKFold()), "needs groups"),
        (lambda: ours.cross_val_predict(TREE, X, LABELS, cv=ours.Bootstrap(2)), "exactly once"),
        (lambda: ours.learning_curve(TREE, X, LABELS, train_sizes=[500]), "from 1 to the 96"),
        (lambda: ours.compare({"a": TREE, "b": Ridge()}, X, LABELS), "all classifiers or all"),
    ],
    ids=range(7),
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("promised", [4, 6])
def test_a_splitter_that_miscounts_is_refused(promised):
    class Careless(ours.KFold):
        def get_n_splits(self, X, y, groups):
            return promised

    with pytest.raises(ValueError, match=f"does not make the {promised} splits"):
        ours.cross_val_score(TREE, X, LABELS, cv=Careless())


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_is_no_failed_fit(n_jobs):
    class Interrupted(Spy):
        def fit(self, X, y):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ours.cross_val_score(Interrupted(), X, TARGETS, n_jobs=n_jobs)


@pytest.mark.parametrize("cv", [3, ours.KFold(3), theirs.KFold(3)])
@pytest.mark.parametrize("model", [TREE, make_pipeline(TREE), LogisticRegression()])
def test_groups_that_nothing_uses_are_reported(model, cv):
    with pytest.warns(UserWarning, match="groups is ignored by .*KFold.*cv=GroupKFold"):
        found = ours.cross_val_score(model, X, LABELS, groups=np.arange(120) % 6, cv=cv)
    assert_array_equal(found, ours.cross_val_score(model, X, LABELS, cv=cv))


def test_indices_are_those_of_the_splits_that_were_scored():
    options = {"cv": ours.KFold(3), "sample_weight": np.arange(120) >= 40, "return_indices": True}
    found = ours.cross_validate(TREE, X, LABELS, **options)
    assert len(found["test_score"]) == 2
    assert_array_equal(found["indices"]["test"], [range(40, 80), range(80, 120)])


def test_a_pipeline_that_computes_its_own_distances_takes_plain_rows():
    model = make_pipeline(KNeighborsTransformer(), KNeighborsClassifier(3, metric="precomputed"))
    expected = theirs.cross_val_score(model, X, LABELS)
    assert_allclose(ours.cross_val_score(model, X, LABELS), expected)


def test_a_class_and_a_lazy_frame_are_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"an instance, such as DecisionTreeClassifier\(\)"):
        ours.cross_val_score(DecisionTreeClassifier, X, LABELS)
    with pytest.raises(TypeError, match="Collect it first"):
        ours.cross_val_score(TREE, pl.LazyFrame(X), LABELS)


class OwnScore(DummyClassifier):
    def score(self, X, y):
        return 1.0


@pytest.mark.parametrize(
    "scoring", [lambda model, X, y: 1.0, make_scorer(lambda y, found: 1.0), None]
)
def test_a_scorer_that_takes_no_weights_is_refused_with_the_remedy(scoring):
    assert ours.cross_val_score(OwnScore(), X, LABELS, scoring=scoring).tolist() == [1] * 5
    with pytest.raises(TypeError, match=r"(<lambda>|OwnScore\.score) takes no sample_weight.*Give"):
        ours.cross_val_score(
            OwnScore(), X, LABELS, scoring=scoring, params={"sample_weight": WEIGHTS}
        )


@pytest.mark.parametrize("n_pairs", [10, 3000], ids=["in turn", "on threads"])
def test_a_level_that_a_fold_lacks_is_unknown_without_a_warning(n_pairs):
    frame = pd.DataFrame({"kind": ["rare", "a", "b", "a", "b"] + ["a", "b"] * n_pairs})
    y = frame["kind"].map({"rare": 50.0, "a": 0, "b": 6})
    predicted = ours.cross_val_predict(linear_model.LinearRegression(), frame, y, cv=ours.KFold(2))
    assert predicted[0] == pytest.approx(y[(len(y) + 1) // 2 :].mean())
