import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, softmax

from fastml.svm import SVC
from fastml.svm._pairs import pairs_of
from fastml.svm._probability import couple, fit_sigmoid

from .oracle import noisy


def test_the_prediction_is_the_most_probable_class_under_a_heavy_penalty():
    X, y = np.c_[[-3, -1, 1, 2, 4]], [0, 0, 1, 1, 1]
    queries = np.linspace(-6, 6, 25)[:, None]
    for seed in range(5):
        model = SVC(C=0.01, probability=True, random_state=seed).fit(X, y)
        chances = model.predict_proba(queries)
        assert_array_equal(model.predict(queries), chances.argmax(axis=1))
        assert (np.diff(chances[model.decision_function(queries).argsort(), 1]) >= 0).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, n_classes))
    truth = softmax(1.5 * X, axis=1)
    y = (truth.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.025
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


def test_memorised_noise_gets_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), np.arange(400) % 2
    model = SVC(C=100, gamma=0.5, probability=True, random_state=0).fit(X, y)
    assert_array_equal(model.decision_function(X) > 0, y)
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.3


def test_probabilities_leave_the_machines_alone_and_follow_the_seed():
    X, y, _ = noisy(n_classes=3)
    y[0] = 3  # A class of one row is missing from a fold.
    first, second = (SVC(probability=True, random_state=1).fit(X, y) for _ in range(2))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert_array_equal(first.predict_proba(X[:1]), first.predict_proba(X)[:1])
    assert_allclose(first.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(first.decision_function(X), SVC().fit(X, y).decision_function(X))


def test_probabilities_must_be_asked_for_before_the_fit():
    model = SVC().fit(*noisy()[:2])
    assert not hasattr(model, "predict_proba")
    with pytest.raises(ValueError, match="probability=True"):
        model.set_params(probability=True).predict_proba(noisy()[0])


@pytest.mark.parametrize("strength", [-2, 0.5, 100])
def test_the_sigmoid_is_the_most_likely_one_that_does_not_fall(strength):
    rng = np.random.default_rng(0)
    margins, weights = rng.normal(size=200), rng.random(200)
    positive = rng.random(200) < expit(strength * margins + 1)
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss(line):
        logits = line[0] * margins + line[1]
        return weights @ (np.logaddexp(0, logits) - targets * logits)

    expected = minimize(loss, [1, 0], bounds=[(0, None), (None, None)], tol=1e-14).x
    assert_allclose(fit_sigmoid(margins, positive, weights), expected, atol=1e-3)


@pytest.mark.parametrize("chances", [[0.2, 0.8], [0.5, 0.2, 0.3], [1 - 3e-9, 1e-9, 1e-9, 1e-9]])
def test_coupling_recovers_probabilities_that_the_pairs_agree_on(chances):
    chances, pairs = np.array([chances]), pairs_of(len(chances))
    logits = np.log(chances[:, pairs.first] / chances[:, pairs.second])
    assert_allclose(couple(logits, pairs), chances, atol=1e-13)


@pytest.mark.parametrize("lone", [[50], [50, 70], [50, 70, 90, 110, 130, 150]])
def test_classes_of_one_row_spoil_no_probability(lone):
    X, y = np.c_[[*range(20), *lone]], [0] * 10 + [1] * 10 + [*range(2, 2 + len(lone))]
    model = SVC(C=1e4, probability=True, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict([[0], [19]]).tolist() == [0, 1]
