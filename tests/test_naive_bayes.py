import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import naive_bayes as reference
from sklearn.metrics import confusion_matrix

from fastml.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)
from tests.textbook_classifiers import assert_published, confusion_at, default_table, smarket

COUNTING = [MultinomialNB, ComplementNB, BernoulliNB]


def counts(n_columns=7, n_rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n_rows) % 3
    rates = rng.random((3, n_columns)) * 14 / n_columns
    return rng.poisson(rates[y]).astype(float), y, rng.random(n_rows)


def test_gaussian_on_the_stock_market(data_folder):
    expected, X, y, X_test, y_test = smarket(data_folder, "naive_bayes")
    model = GaussianNB().fit(X, y)
    assert_published(model.var_, expected["variances"])
    rises = model.predict_proba(X_test)[:5, 1]
    assert_published(rises, expected["first_five_test_probabilities_of_up"])
    found = confusion_matrix(model.predict(X_test), y_test)
    assert_array_equal(found, expected["confusion_test"]["published"])


def test_mixed_columns_on_credit_defaults(data_folder):
    expected, X, y = default_table(data_folder, "islr_table_4.8_4.9")
    for name, found in confusion_at(
        NaiveBayes(alpha=0).fit(X, y).predict_proba(X)[:, 1], y
    ).items():
        assert found == expected[name]["published"]


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (GaussianNB, {"var_smoothing": 0}),
        (GaussianNB, {"var_smoothing": 0, "priors": [0.2, 0.3, 0.5]}),
        (CategoricalNB, {}),
        (CategoricalNB, {"alpha": 0.1, "min_categories": 6, "fit_prior": False}),
        (MultinomialNB, {"alpha": np.arange(1.0, 8), "class_prior": [0.2, 0.3, 0.5]}),
        (ComplementNB, {"norm": True}),
        (BernoulliNB, {"binarize": 1.0}),
        *[(cls, {}) for cls in COUNTING],
    ],
)
def test_agrees_with_scikit_learn(cls, settings):
    X, y, weights = counts()
    ours = cls(**settings).fit(X, y, weights)
    theirs = getattr(reference, cls.__name__)(**settings).fit(X, y, weights)
    for method in ("predict_joint_log_proba", "predict_log_proba", "predict_proba", "predict"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-11)
    for name in vars(theirs).keys() - theirs.get_params().keys() - {"epsilon_", "n_features_in_"}:
        for found, expected in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            assert_allclose(found, expected, atol=1e-11, err_msg=name)


@pytest.mark.parametrize("cls", COUNTING)
@pytest.mark.parametrize("n_levels", [3, 90])
def test_sparse_counts_and_categories_agree_with_scikit_learn_on_indicators(cls, n_levels):
    X, y, weights = counts(60 if n_levels == 3 else 2)
    frame = pd.DataFrame(X).add_prefix("x").assign(town=pd.Categorical(np.arange(300) % n_levels))
    dense = pd.get_dummies(frame).to_numpy(float)
    expected = getattr(reference, cls.__name__)().fit(dense, y, weights).predict_proba(dense)
    for table in (frame, sparse.csr_array(dense)):
        assert_allclose(cls().fit(table, y, weights).predict_proba(table), expected, atol=1e-11)


@pytest.mark.parametrize("cls", [*COUNTING, GaussianNB, CategoricalNB])
def test_batches_give_the_model_of_all_rows(cls):
    X, y, weights = counts()
    model = cls()
    for rows in np.split(np.argsort(y), [1, 100, 200]):
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(X[rows], y[rows], [0, 1, 2], weights[rows])
        assert model.predict(X[rows]).max() <= y[rows].max()
    assert_allclose(model.predict_proba(X), cls().fit(X, y, weights).predict_proba(X), atol=1e-11)


def test_a_column_that_is_empty_in_the_first_batch_still_learns():
    model = NaiveBayes().partial_fit(pd.DataFrame({"a": [0, 0], "b": [None, None]}), [0, 1], [0, 1])
    model.partial_fit(pd.DataFrame({"a": [0, 0], "b": [2, 7]}), [0, 1])
    assert_allclose(model.theta_, [[0, 2], [0, 7]])


def test_an_unseen_code_gives_the_priors():
    model = CategoricalNB().fit([[0], [0], [0], [1]], [0, 0, 0, 1])
    with pytest.warns(UserWarning, match="not seen.*x0"):
        assert_allclose(model.predict_proba([[2]]), [[0.75, 0.25]])


def test_gaps_are_skipped_column_by_column():
    frame = pd.DataFrame(
        {"size": [1, 3, None, 6, 8, 10], "colour": ["red", None, "red", "red", "blue", None]}
    )
    model = NaiveBayes(var_smoothing=0).fit(frame, [0, 0, 0, 1, 1, 1])
    by_size, by_colour = stats.norm.pdf(4, [2, 8], np.sqrt([1, 8 / 3])), np.array([3 / 4, 2 / 4])
    queries = pd.DataFrame({"size": [4, 4, None, None], "colour": ["red", None, "red", None]})
    expected = np.array([by_size * by_colour, by_size, by_colour, [1, 1]]) / 2
    assert_allclose(np.exp(model.predict_joint_log_proba(queries)), expected)


def test_a_class_without_values_in_a_column_takes_the_overall_ones():
    model = GaussianNB(var_smoothing=0).fit([[1], [3], [np.nan]], [0, 0, 1])
    assert_allclose([model.theta_, model.var_], [[[2], [2]], [[1], [1]]])


def test_a_level_found_only_in_rows_of_no_weight_is_absent():
    X, y = [["a"], ["a"], ["b"], ["c"]], [0, 0, 1, 1]
    expected = NaiveBayes().fit(X[:3], y[:3]).predict_proba(X[:3])
    found = NaiveBayes().fit(X, y, [1, 1, 1, 0]).predict_proba(X)
    assert_allclose(found, [*expected, [2 / 3, 1 / 3]])


def test_a_row_that_every_class_rules_out_still_has_probabilities():
    model = MultinomialNB(alpha=0).fit([[1, 0], [0, 1]], [0, 1])
    assert_allclose(model.predict_proba([[1, 1], [1, 0]]), [[0.5, 0.5], [1, 0]], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "value", "words"),
    [
        (MultinomialNB(), -1, "Negative.*'x1'"),
        (CategoricalNB(), -1, "Negative.*'x1'"),
        (CategoricalNB(), 0.5, "'x1' holds 0.5"),
        (CategoricalNB(), 1e12, "'x1'.*categorical_features"),
        (BernoulliNB(binarize=None), 5, "between 0 and 1"),
    ],
)
def test_numbers_that_the_model_cannot_mean_are_refused(model, value, words):
    with pytest.raises(ValueError, match=words):
        model.fit([[0, 1], [1, value]], [0, 1])
