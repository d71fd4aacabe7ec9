import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom
from sklearn import compose, ensemble, linear_model, naive_bayes, pipeline, preprocessing, svm
from sklearn.datasets import make_blobs

from fastml import clone
from fastml.ensemble import VotingClassifier, VotingRegressor, majority_vote_error
from fastml.model_selection import GridSearchCV, GroupKFold
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, CODES = make_blobs(200, 4, centers=4, cluster_std=6, random_state=0)
Y = np.array(list("dcba"))[CODES]
TREE = DecisionTreeClassifier(max_depth=3)
CLASSIFIERS = [
    ("tree", TREE),
    ("none", "drop"),
    ("bayes", naive_bayes.GaussianNB()),
    ("stump", DecisionTreeClassifier(max_depth=1)),
]
REGRESSORS = [
    ("tree", DecisionTreeRegressor(max_depth=3)),
    ("none", "drop"),
    ("ridge", linear_model.Ridge()),
    ("stump", DecisionTreeRegressor(max_depth=1)),
]


@pytest.mark.parametrize("weights", [None, [2, 9, 1.5, 1]])
@pytest.mark.parametrize(
    ("cls", "members", "y", "settings"),
    [
        (VotingClassifier, CLASSIFIERS, Y, {}),
        (VotingClassifier, CLASSIFIERS, Y, {"voting": "soft", "n_jobs": 1}),
        (VotingRegressor, REGRESSORS, X[:, 0] * X[:, 1], {}),
    ],
    ids=["hard", "soft", "mean"],
)
def test_answers_are_scikit_learns(cls, members, y, settings, weights):
    ours, theirs = (
        kind(members, weights=weights, **settings).fit(X, y, sample_weight=np.arange(200) % 3)
        for kind in (cls, getattr(ensemble, cls.__name__))
    )
    assert ours.predict(X).tolist() == pytest.approx(theirs.predict(X).tolist())
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert list(ours.named_estimators_) == list(theirs.named_estimators_)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
    if hasattr(ours, "predict_proba"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
        assert ours.set_params(flatten_transform=False).transform(X).shape == (3, 200, 4)


def test_members_get_the_labels_so_class_weights_can_name_them():
    member = DecisionTreeClassifier(max_depth=2, class_weight={"a": 50})
    found = VotingClassifier([("tree", member)]).fit(X, Y).predict(X)
    assert_array_equal(found, member.fit(X, Y).predict(X))


@pytest.mark.parametrize(
    "labels",
    [CODES, CODES + 7, CODES > 1, pd.cut(X[:, 0], 3), pd.Series(CODES / 2, dtype="category")],
    ids=["positions", "integers", "booleans", "intervals", "fractions"],
)
def test_votes_are_counted_for_any_kind_of_label(labels):
    found = VotingClassifier([("tree", TREE)]).fit(X, labels).predict(X)
    assert_array_equal(found, clone(TREE).fit(X, labels).predict(X), strict=True)


def test_a_member_that_invents_a_label_is_refused():
    model = VotingClassifier([("tree", TREE)]).fit(X, CODES)
    model.estimators_[0].fit(X, CODES + 1)
    with pytest.raises(ValueError, match="A member predicts 4"):
        model.predict(X)


def test_weights_can_change_after_fit():
    model = VotingClassifier(CLASSIFIERS).fit(X, Y).set_params(weights=[0, 0, 1, 0])
    assert_array_equal(model.predict(X), model.named_estimators_.bayes.predict(X))


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_raw_frame_with_weights_and_groups_reaches_our_members_and_foreign_ones(n_jobs):
    frame = pd.DataFrame({"size": X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right")})
    encode = compose.make_column_transformer((preprocessing.OneHotEncoder(), ["side"]))
    foreign = pipeline.make_pipeline(encode, linear_model.LogisticRegression())
    search = GridSearchCV(TREE, {"max_depth": [1, 3]}, cv=GroupKFold(2))
    weights, groups = 1 + np.arange(200) % 3, np.arange(200) % 4
    model = VotingClassifier([("a", foreign), ("b", search)], voting="soft", n_jobs=n_jobs)
    found = model.fit(frame, Y, weights, groups).predict_proba(frame)
    foreign.fit(frame, Y, logisticregression__sample_weight=weights)
    search.fit(frame, Y, sample_weight=weights, groups=groups)
    assert_allclose(found, (foreign.predict_proba(frame) + search.predict_proba(frame)) / 2)


def test_an_argument_can_go_to_one_member():
    model = VotingClassifier(CLASSIFIERS).fit(X, Y, tree__sample_weight=Y == "b")
    assert set(model.named_estimators_.tree.predict(X)) == {"b"}
    assert len(set(model.named_estimators_.bayes.predict(X))) == 4


@pytest.mark.parametrize(
    ("members", "settings", "cause"),
    [
        ([], {}, "at least one member"),
        ([("a", "drop")], {}, "at least one member"),
        ([TREE], {}, r"\(name, estimator\) pairs"),
        ([("a", TREE), ("a", TREE)], {}, "unique"),
        ([("a", DecisionTreeClassifier)], {}, "member 'a'.*an instance"),
        ([("a", "skip")], {}, "member 'a'.*'drop'"),
        (REGRESSORS, {}, "member 'tree'.*DecisionTreeRegressor is a regressor"),
        ([("a", svm.LinearSVC())], {"voting": "soft"}, "member 'a'.*predict_proba"),
        (CLASSIFIERS, {"weights": [1, 1, 1]}, "weights.*each of the 4"),
        (CLASSIFIERS, {"weights": list("1234")}, "weights must have a number"),
        (CLASSIFIERS, {"weights": [1, 1, -1, 1]}, "weights must be finite, not negative"),
        (CLASSIFIERS, {"weights": [1, 1, np.nan, 1]}, "weights must be finite"),
        (CLASSIFIERS, {"weights": [0, 1, 0, 0]}, "not all 0"),
    ],
)
def test_bad_members_and_weights_are_refused(members, settings, cause):
    with pytest.raises(ValueError, match=cause):
        VotingClassifier(members, **settings).fit(X, Y)


def test_the_error_of_a_majority_is_the_binomial_tail_with_half_of_a_tie():
    m, r = np.arange(1, 200)[:, None], np.array([0, 1e-3, 0.35, 0.5, 0.9, 1])
    tail = binom.sf(m // 2, m, r) + (m % 2 == 0) * binom.pmf(m // 2, m, r) / 2
    assert_allclose(majority_vote_error(m, r), tail, rtol=1e-9, atol=1e-200)
    assert majority_vote_error(3, 0.1) == pytest.approx(0.028)


@pytest.mark.parametrize(
    ("m", "r", "name"), [(0, 0.1, "m"), (2.5, 0.1, "m"), (3, 1.1, "r"), (3, np.nan, "r")]
)
def test_bad_voters_are_refused(m, r, name):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        majority_vote_error(m, r)


def test_importing_the_ensembles_leaves_slow_packages_alone(run_python):
    loaded = set(run_python("import fastml.ensemble, sys; print(*sys.modules)").stdout.split())
    assert "fastml.ensemble" in loaded
    assert not loaded & {"fastml.model_selection", "pandas", "scipy", "sklearn"}
