import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, multiclass, naive_bayes, neighbors, svm
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs

from fastml.model_selection import GridSearchCV, GroupKFold
from fastml.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier, _base
from fastml.tree import DecisionTreeClassifier

X, CODES = make_blobs(300, 4, centers=5, cluster_std=4, random_state=0)
Y = np.array(list("edcba"))[CODES]
QUERIES = X[::2] + 0.5
THREE = [[0], [1], [2]], ["A", "B", "C"]

every_strategy = pytest.mark.parametrize(
    "wrap",
    [
        OneVsOneClassifier,
        OneVsRestClassifier,
        lambda member: OutputCodeClassifier(member, code="ternary", random_state=0),
    ],
    ids=["one-vs-one", "one-vs-rest", "output-code"],
)


class Recorder(BaseEstimator):
    def fit(self, X, y, sample_weight=None, groups=None, tags=None):
        self.seen_ = X, y, sample_weight, groups, tags
        return self

    def predict(self, X):
        return np.zeros(len(X))


class Says(BaseEstimator):
    """Answers with one column of the query as its margin."""

    def __init__(self, column=0):
        self.column = column

    def decision_function(self, X):
        return np.asarray(X)[:, self.column]


def answering_by_column(model, n_classes):
    model.fit([[place] for place in range(n_classes)], list("ABCD")[:n_classes])
    model.estimators_ = [Says(place) for place in range(len(model.estimators_))]
    return model


@pytest.mark.parametrize("name", ["OneVsOneClassifier", "OneVsRestClassifier"])
@pytest.mark.parametrize("member", [linear_model.LogisticRegression(), svm.SVC()], ids=repr)
@pytest.mark.parametrize("labels", [Y, Y == "a"], ids=["five", "two"])
def test_answers_are_scikit_learns(name, member, labels):
    ours = globals()[name](member).fit(X, labels)
    theirs = getattr(multiclass, name)(member).fit(X, labels)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
    for method in filter(lambda name: hasattr(ours, name), ["decision_function", "predict_proba"]):
        expected = getattr(theirs, method)(QUERIES)
        assert_allclose(getattr(ours, method)(QUERIES), expected, atol=1e-9)


def test_our_members_answer_as_inside_scikit_learns_wrapper():
    member = DecisionTreeClassifier(max_depth=3)
    expected = multiclass.OneVsRestClassifier(member).fit(X, Y).predict_proba(QUERIES)
    found = OneVsRestClassifier(member).fit(X, Y).predict_proba(QUERIES)
    claimed = expected.sum(axis=1) > 0
    assert_allclose(found[claimed], expected[claimed])


def test_when_every_member_says_no_the_classes_are_even():
    model = OneVsRestClassifier(DecisionTreeClassifier()).fit(np.eye(3), THREE[1])
    assert_array_equal(model.predict_proba([[0, 0, 0]]), [[1 / 3] * 3])


def test_a_circle_of_votes_goes_to_the_class_with_the_best_margins():
    model = answering_by_column(OneVsOneClassifier(Recorder()), 3)
    a_over_b, c_over_a, b_over_c = -0.1, 0.2, -2.0
    assert model.predict([[a_over_b, c_over_a, b_over_c]]) == ["B"]
    assert model.predict([[-0.1, -0.1, -1e9]]) == ["A"]


def test_the_most_confident_wins_where_probabilities_round_to_one():
    model = OneVsRestClassifier(linear_model.LogisticRegression()).fit(X, Y)
    far = 1e4 * QUERIES
    expected = model.classes_[model.decision_function(far).argmax(axis=1)]
    assert (model.classes_[model.predict_proba(far).argmax(axis=1)] != expected).any()
    assert_array_equal(model.predict(far), expected)


def assert_is_a_sound_code(code):
    assert len(np.unique(code, axis=0)) == len(code)
    assert ((code == 1).any(axis=0) & (code == -1).any(axis=0)).all()
    assert len(np.unique(np.vstack([code.T, -code.T]), axis=0)) == 2 * code.shape[1]
    assert ((code[:, None] * code == -1).any(axis=2) == ~np.eye(len(code), dtype=bool)).all()


def test_a_random_code_is_cut_to_the_columns_that_exist():
    for seed in range(100):
        model = OutputCodeClassifier(DecisionTreeClassifier(), random_state=seed).fit(*THREE)
        assert model.code_book_.shape == (3, 3)
        assert_is_a_sound_code(model.code_book_)
        assert model.score(*THREE) == 1


@pytest.mark.parametrize(
    ("code", "n_classes", "code_size", "n_members"),
    [
        ("binary", 2, 1.5, 1),
        ("ternary", 2, 9, 1),
        ("ternary", 3, 9, 6),
        ("binary", 5, 1e300, 15),
        ("ternary", 4, 99, 25),
        ("binary", 9, 0.01, 4),
        ("ternary", 26, 1.5, 39),
        ("binary", 300, 1, 300),
    ],
)
def test_random_codes_are_sound_at_any_size(code, n_classes, code_size, n_members):
    rows = np.arange(n_classes)[:, None]
    model = OutputCodeClassifier(
        DecisionTreeClassifier(), code=code, code_size=code_size, random_state=0
    ).fit(rows, rows[:, 0])
    assert model.code_book_.shape == (n_classes, n_members)
    assert (0 in model.code_book_) == (code == "ternary" and n_classes > 2)
    assert_is_a_sound_code(model.code_book_)


@pytest.mark.parametrize("distance", ["hamming", "euclidean"])
@pytest.mark.parametrize("batch", [1, 10**6])
def test_the_nearest_word_wins(distance, batch, monkeypatch):
    monkeypatch.setattr(_base, "BATCH_MARGINS", batch)
    drawn = OutputCodeClassifier(Recorder(), code="ternary", code_size=5, random_state=0)
    code = answering_by_column(drawn, 4).code_book_
    model = answering_by_column(OutputCodeClassifier(Recorder(), code=code, distance=distance), 4)
    margins = np.random.default_rng(0).normal(size=(200, 1, 20))
    if distance == "hamming":
        distances = (np.abs(np.sign(margins) - code) / 2).sum(axis=2)
    else:
        distances = ((margins - code) ** 2).sum(axis=2) / 2
    assert_array_equal(model.predict(margins[:, 0]), model.classes_[distances.argmin(axis=1)])
    assert_allclose(np.diff(model.decision_function(margins[:, 0])), -np.diff(distances), atol=1e-9)


def test_a_code_of_zeros_and_ones_is_binary():
    member = linear_model.LogisticRegression()
    expected = OneVsRestClassifier(member).fit(X, Y).predict(QUERIES)
    model = OutputCodeClassifier(member, code=np.eye(5)).fit(X, Y)
    assert_array_equal(model.predict(QUERIES), expected)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ([[1, -1], [-1, 1]], r"a row for each of the classes 'A', 'B', 'C'.*\(2, 2\)"),
        ([[1], [-1, 1], [0]], "a row for each"),
        ([[1, 2], [-1, 1], [1, -1]], "only -1, 0 and 1; got 2"),
        ([[1, 1], [-1, 1], [1, 0]], "Column 1"),
        ([[1, -1], [-1, 1], [1, -1]], "'A', 'C' share"),
    ],
)
def test_a_bad_code_is_refused(code, cause):
    with pytest.raises(ValueError, match=cause):
        OutputCodeClassifier(Recorder(), code=code).fit(*THREE)


@every_strategy
def test_a_foreign_member_gets_its_own_raw_rows_with_all_that_goes_with_them(wrap):
    frame = pd.DataFrame({"label": Y, "row": np.arange(300)})
    weights = frame["row"] % 4
    model = wrap(Recorder()).fit(frame, Y, weights, groups=frame["row"] + 1, tags=-frame["row"])
    for member in model.estimators_:
        rows, y, own_weights, groups, tags = member.seen_
        wanted = frame["label"].isin(rows["label"]) & (weights > 0)
        pd.testing.assert_frame_equal(rows, frame[wanted])
        assert len(set(zip(rows["label"], y, strict=True))) == rows["label"].nunique()
        assert set(y) == {0, 1}
        assert_array_equal(
            [own_weights, groups, tags], [rows["row"] % 4, rows["row"] + 1, -rows["row"]]
        )


@every_strategy
def test_groups_reach_a_search(wrap):
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 4]}, cv=GroupKFold(2))
    assert wrap(search).fit(X, Y, groups=np.arange(300) % 4).score(X, Y) > 0.7


@every_strategy
def test_a_class_of_no_weight_is_no_class(wrap):
    model = wrap(DecisionTreeClassifier()).fit(X, Y, sample_weight=Y != "c")
    without = wrap(DecisionTreeClassifier()).fit(X[Y != "c"], Y[Y != "c"])
    assert_array_equal(model.classes_, list("abde"))
    assert_array_equal(model.predict(QUERIES), without.predict(QUERIES))


def test_a_category_that_one_pair_lacks_is_no_cause_to_warn():
    frame = pd.DataFrame({"colour": ["red", "green", "blue"] * 2})
    assert (
        OneVsOneClassifier(DecisionTreeClassifier())
        .fit(frame, [0, 1, 2] * 2)
        .score(frame, [0, 1, 2] * 2)
        == 1
    )


@every_strategy
def test_a_precomputed_kernel_is_cut_to_each_members_rows(wrap):
    weights = np.arange(300) % 3
    expected = wrap(svm.SVC(kernel="linear", C=0.01)).fit(X, Y, weights).decision_function(QUERIES)
    model = wrap(svm.SVC(kernel="precomputed", C=0.01)).fit(X @ X.T, Y, weights)
    assert_allclose(model.decision_function(QUERIES @ X.T), expected, atol=1e-2)


@every_strategy
def test_batches_give_the_model_of_all_rows(wrap):
    member = naive_bayes.MultinomialNB()
    model = wrap(member).partial_fit(abs(X[:2]), Y[:2], classes=list("abcde"))
    model = pickle.loads(pickle.dumps(model)).partial_fit(abs(X[2:]), Y[2:])
    for found, expected in zip(
        model.estimators_, wrap(member).fit(abs(X), Y).estimators_, strict=True
    ):
        assert_allclose(found.feature_count_, expected.feature_count_)
    assert not hasattr(wrap(DecisionTreeClassifier()), "partial_fit")


def test_a_bad_batch_is_refused_and_changes_nothing():
    model = OneVsOneClassifier(naive_bayes.MultinomialNB())
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(*THREE)
    before = pickle.dumps(model.partial_fit(*THREE, classes=THREE[1]).estimators_)
    for arguments, cause in [
        (([[1]], ["D"]), "y has 'D'"),
        ((*THREE, ["A", "B"]), "as at first"),
        (([[1], [-1]], ["A", "C"]), "Negative"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*arguments)
    assert pickle.dumps(model.estimators_) == before


@every_strategy
def test_bad_members_and_labels_are_refused(wrap):
    with pytest.raises(ValueError, match=r"'estimator'.*an instance"):
        wrap(DecisionTreeClassifier).fit(X, Y)
    with pytest.raises(TypeError, match=r"KNeighborsClassifier\.fit takes no sample_weight"):
        wrap(neighbors.KNeighborsClassifier()).fit(X, Y, np.ones(300))
    with pytest.raises(ValueError, match="one class: 'a'"):
        wrap(Recorder()).fit(X, Y, Y == "a")
    with pytest.raises(ValueError, match="groups has 2 values"):
        wrap(Recorder()).fit(X, Y, groups=[1, 2])


@every_strategy
def test_too_many_classes_are_refused_with_the_size(wrap):
    rows = np.arange(500_000)
    with pytest.raises(MemoryError, match=r"500,000 classes.*GiB"):
        wrap(Recorder()).fit(rows[:, None], rows)
