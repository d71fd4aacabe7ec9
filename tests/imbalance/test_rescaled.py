import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from fastml.imbalance import RescaledClassifier
from fastml.tree import DecisionTreeClassifier

X, Y = make_classification(
    400, 5, n_informative=3, n_classes=3, weights=[0.8, 0.15], random_state=0
)
# One leaf, in which a fifth of the rows are ill.
CLINIC = [[0]] * 5, ["ill", "well", "well", "well", "well"]


@pytest.mark.parametrize("weights", [None, 1 + np.arange(400) % 5])
def test_rescaling_gives_the_probabilities_of_even_priors(weights):
    model = RescaledClassifier(GaussianNB()).fit(X, Y, weights)
    even = GaussianNB(priors=[1 / 3] * 3).fit(X, Y, weights)
    assert_allclose(model.predict_proba(X), even.predict_proba(X), atol=1e-12)
    assert_array_equal(model.predict(X), even.predict(X))


def test_the_prediction_is_the_most_probable_class_after_rescaling():
    model = RescaledClassifier(DecisionTreeClassifier(max_depth=2)).fit(X, Y)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    assert (model.predict(X) != model.estimator_.predict(X)).any()


def test_a_class_of_no_weight_has_no_chance():
    chances = RescaledClassifier(DecisionTreeClassifier()).fit(X, Y, Y != 1).predict_proba(X)
    assert not chances[:, 1].any()
    assert_allclose(chances.sum(axis=1), 1)


@pytest.mark.parametrize(("miss", "expected"), [(3.9, "well"), (4.1, "ill")])
def test_costs_move_the_threshold_and_leave_the_probabilities(miss, expected):
    for costs in [[0, miss], [1, 0]], {"ill": {"well": miss}, "well": {"ill": 1}}:
        model = RescaledClassifier(DecisionTreeClassifier(), costs).fit(*CLINIC)
        assert model.predict([[0]]) == [expected]
        assert_allclose(model.predict_proba([[0]]), [[0.2, 0.8]])


def test_the_class_of_least_expected_cost_wins():
    costs = np.array([[0, 1, 2], [9, 0, 1], [30, 5, 0]])
    chances = GaussianNB().fit(X, Y).predict_proba(X)
    found = RescaledClassifier(GaussianNB(), costs).fit(X, Y).predict(X)
    assert_array_equal(found, (chances @ costs).argmin(axis=1))


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (np.ones((3, 3)), r"costs must have a row and a column.*'ill', 'well'.*\(3, 3\)"),
        ([[0, 1], [1]], "costs must be a square table"),
        ([[0, "high"], [1, 0]], "costs must be a square table.*high"),
        ([[0, np.nan], [1, 0]], "costs must hold finite"),
        ({"ill": {"well": 1}}, r"no entry \['well'\]\['ill'\]"),
        ({"ill": 5}, r"costs\['ill'\] must be a dict"),
    ],
)
def test_bad_costs_are_refused(costs, cause):
    with pytest.raises(ValueError, match=cause):
        RescaledClassifier(DecisionTreeClassifier(), costs).fit(*CLINIC)


def test_a_member_without_probabilities_is_refused():
    with pytest.raises(ValueError, match=r"predict_proba.*LinearSVC"):
        RescaledClassifier(LinearSVC()).fit(X, Y)
