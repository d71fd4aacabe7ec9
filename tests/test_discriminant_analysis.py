import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import discriminant_analysis as reference
from sklearn.metrics import confusion_matrix, roc_auc_score

from fastml.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from tests.textbook_classifiers import assert_published, confusion_at, default_table, smarket

both = pytest.mark.parametrize("cls", [LDA, QDA])


def blobs(n_rows=400, n_columns=6, n_classes=3):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes + 1, size=n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_columns)) * (1 + y[:, None] / 4)
    X += rng.normal(size=(n_classes, n_columns))[y] + rng.normal(size=(n_rows, 1))
    return X * np.linspace(1, 3, n_columns), y


def test_lda_on_the_stock_market(data_folder):
    expected, X, y, X_test, y_test = smarket(data_folder, "lda")
    model = LDA().fit(X, y)
    assert_published(model.priors_, expected["priors"])
    assert_published(model.means_, expected["means"])
    assert_allclose(model.scalings_[:, 0], expected["scalings_scikit_learn"], rtol=1e-12)
    assert_published(model.scalings_[:, 0] * np.sqrt(996 / 998), expected["scalings"])
    found = confusion_matrix(model.predict(X_test), y_test)
    assert_array_equal(found, expected["confusion_test"]["published"])


def test_qda_on_the_stock_market(data_folder):
    expected, X, y, X_test, y_test = smarket(data_folder, "qda")
    model = QDA().fit(X, y)
    assert_allclose(model.covariance_[0], expected["covariance_down_scikit_learn"], rtol=1e-12)
    assert_published(model.covariance_[0] * 491 / 490, expected["covariance_down"])
    assert_published(model.score(X_test, y_test), expected["accuracy"])
    found = confusion_matrix(model.predict(X_test), y_test)
    assert_array_equal(found, expected["confusion_test"]["published"])


def test_lda_on_credit_defaults(data_folder):
    expected, X, y = default_table(data_folder, "islr_table_4.4_4.5")
    risks = LDA().fit(X, y).predict_proba(X)[:, 1]
    assert confusion_at(risks, y) == expected["recomputed_with_covariance_divided_by_n"]
    assert_published(roc_auc_score(y, risks), expected["auc"])


@pytest.mark.parametrize("n_classes", [2, 3, 9])
@pytest.mark.parametrize("given_priors", [False, True])
def test_lda_agrees_with_scikit_learn(n_classes, given_priors):
    X, y = blobs(n_classes=n_classes)
    priors = np.full(n_classes, 1 / n_classes) if given_priors else None
    ours = LDA(priors=priors).fit(X, y)
    theirs = reference.LinearDiscriminantAnalysis(priors=priors).fit(X, y)
    for name in ("coef_", "intercept_", "means_", "priors_", "xbar_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-10)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-9)


@pytest.mark.parametrize("shape", [(400, 6), (40, 90), (900, 420)], ids=["tall", "wide", "large"])
@pytest.mark.parametrize("shrinkage", [0.2, 1.0, "auto"])
@both
def test_shrinkage_agrees_with_scikit_learn(cls, shape, shrinkage):
    X, y = blobs(*shape)
    ours = cls(shrinkage=shrinkage).fit(X, y)
    theirs = getattr(reference, cls.__name__)(
        solver="eigen", shrinkage=shrinkage, store_covariance=True
    ).fit(X, y)
    assert_allclose(ours.covariance_, theirs.covariance_, atol=1e-9)
    assert_allclose(ours.predict_proba(X / 2), theirs.predict_proba(X / 2), atol=1e-8)


@pytest.mark.parametrize("n_columns", [1, 4, 13, 37])
@pytest.mark.parametrize("settings", [{}, {"reg_param": 0.3, "priors": [0.1, 0.2, 0.7]}])
def test_qda_agrees_with_scikit_learn(n_columns, settings):
    X, y = blobs(n_columns=n_columns)
    ours = QDA(**settings).fit(X, y)
    theirs = reference.QuadraticDiscriminantAnalysis(**settings).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert_allclose(ours.scalings_, theirs.scalings_, atol=1e-10)
    assert_allclose(np.abs(ours.rotations_), np.abs(theirs.rotations_), atol=1e-8)


@both
def test_small_or_absent_spread_inside_the_classes_still_parts_them(cls):
    for x in (np.array([-1, 0, 1, 9, 10, 11]) * 1e-3, np.array([2, 2, 5, 5])):
        y = np.arange(len(x)) * 2 // len(x)
        assert_array_equal(cls().fit(x[:, None], y).predict(x[:, None]), y)


@both
def test_constant_and_repeated_columns_change_nothing(cls):
    X, y = blobs()
    padded = np.column_stack([np.full(len(X), 0.1), X, X[:, 0] - 2 * X[:, 1]])
    expected = cls().fit(X, y).predict_proba(X)
    assert_allclose(cls().fit(padded, y).predict_proba(padded), expected, atol=1e-5)


def test_a_wide_table_gives_the_model_of_its_repeated_rows():
    X, y = blobs(30, 50)
    wide, tall = LDA().fit(X, y), LDA().fit(X.repeat(2, 0), y.repeat(2))
    assert_allclose(wide.coef_, tall.coef_, atol=1e-4 * abs(tall.coef_).max())


@both
@pytest.mark.parametrize("shrinkage", [None, 0.1])
def test_batches_give_the_model_of_all_rows(cls, shrinkage):
    X, y = blobs()
    X, weights = X + 1e6, np.linspace(0, 2, len(y))
    model = cls(shrinkage=shrinkage)
    for rows in np.split(np.argsort(y), [3, 150, 151]):
        model.partial_fit(X[rows], y[rows], [0, 1, 2], weights[rows])
    expected = cls(shrinkage=shrinkage).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)


@both
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_many_levels_and_sparse_rows_give_the_model_of_the_dense_matrix(cls, shrinkage):
    X, y = blobs(3000, 2)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=pd.Categorical(np.arange(3000) % 40))
    dense = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    expected = cls(shrinkage=shrinkage).fit(dense, y).predict_proba(dense)
    for table in (frame, sparse.csr_array(dense)):
        found = cls(shrinkage=shrinkage).fit(table, y).predict_proba(table)
        assert_allclose(found, expected, atol=1e-9)


@both
def test_automatic_shrinkage_counts_weights_as_rows(cls):
    X, y = blobs(60)
    counts = np.arange(60) % 4
    expected = cls(shrinkage="auto").fit(X.repeat(counts, 0), y.repeat(counts)).covariance_
    assert_allclose(cls(shrinkage="auto").fit(X, y, counts).covariance_, expected, atol=1e-11)


@both
def test_a_tall_table_is_not_copied(cls):
    X, y = blobs(100_000, 50)
    cls().fit(X[:500], y[:500])
    tracemalloc.start()
    cls().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda X, y: LDA(n_components=3).fit(X, y), "at most 2"),
        (lambda X, y: LDA(priors=[0.5, 0.5]).fit(X, y), "2 values.* 3 classes"),
        (lambda X, y: QDA(priors=[1, 1, 1]).fit(X, y), "sums to 3"),
        (lambda X, y: LDA(shrinkage="auto").partial_fit(X, y, [0, 1, 2]), "all of the rows"),
        (lambda X, y: QDA().partial_fit(X, y), "classes must be passed"),
        (lambda X, y: QDA().partial_fit(X, y, [0, 1]), "labels 2"),
    ],
)
def test_impossible_requests_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call(*blobs())


def test_a_sparse_column_that_is_far_from_zero_in_one_class_keeps_its_spread():
    rng = np.random.default_rng(0)
    y = np.arange(2000) < 400
    X = rng.normal(size=(2000, 200)) * (rng.random((2000, 200)) < 0.02)
    X[y, 0] = 1e9 + rng.normal(size=400)
    model = LDA(store_covariance=True).fit(sparse.csr_array(X), y)
    expected = 0.2 * (X[y, 0] - 1e9).var() + 0.8 * X[~y, 0].var()
    assert model.covariance_[0, 0] == pytest.approx(expected)


def test_a_level_that_one_class_lacks_blurs_the_indicators():
    X, y = blobs(300, 2, 2)
    town = np.where(np.arange(300) == y.argmax(), "c", np.array(["a", "b"])[np.arange(300) % 2])
    frame = pd.DataFrame({"x": X[:, 0], "town": town})
    model, dense = QDA().fit(frame, y), pd.get_dummies(frame, drop_first=True).to_numpy(float)
    noise = np.array([[0, 0, 0], [0, 2, -1], [0, -1, 2]]) / 36
    assert_allclose(model.covariance_[0], np.cov(dense[y == 0].T, ddof=0) + noise, atol=1e-12)
    renamed = frame.replace({"a": "z"})
    assert_allclose(QDA().fit(renamed, y).predict_proba(renamed), model.predict_proba(frame))


def test_qda_on_a_raw_census_beats_the_commonest_class(data_folder):
    X = pd.read_csv(data_folder / "tables" / "adult.csv.gz", nrows=4000)
    y = X.pop("income")
    assert QDA().fit(X, y).score(X, y) > 0.8 > y.value_counts(normalize=True).max()
