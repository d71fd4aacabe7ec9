import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import dummy

from fastml.dummy import DummyClassifier, DummyRegressor

rng = np.random.default_rng(0)
X = pd.DataFrame({"id": [f"row-{i}" for i in range(300)], "x": np.inf})
LABELS, TARGETS = rng.choice([*"abbccc"], 300), rng.normal(size=300)
COUNTS = rng.integers(0, 4, 300)


@pytest.mark.parametrize("strategy", ["prior", "most_frequent", "constant"])
def test_the_classifier_is_scikit_learns(strategy):
    ours, theirs = (
        cls(strategy=strategy, constant="a").fit(X, LABELS, COUNTS)
        for cls in (DummyClassifier, dummy.DummyClassifier)
    )
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert ours.score(None, LABELS, COUNTS) == pytest.approx(theirs.score(None, LABELS, COUNTS))


@pytest.mark.parametrize(
    ("strategy", "shares"), [("stratified", [0.25, 0.75]), ("uniform", [0.5, 0.5])]
)
def test_draws_follow_the_shares_and_the_seed(strategy, shares):
    model = DummyClassifier(strategy=strategy, random_state=0).fit(X[:3], [0, 1, 2], [1, 3, 0])
    drawn = model.predict(np.empty((20_000, 2)))
    assert_allclose(np.bincount(drawn) / 20_000, shares, atol=0.01)
    assert_array_equal(model.predict(np.empty((20_000, 2))), drawn)


@pytest.mark.parametrize("strategy", ["mean", "median", "quantile", "constant"])
@pytest.mark.parametrize("level", [0, 0.33, 1])
def test_the_regressor_is_scikit_learns_on_repeated_rows(strategy, level):
    settings = {"strategy": strategy, "quantile": level, "constant": 2.5}
    repeated = TARGETS.repeat(COUNTS)
    expected = dummy.DummyRegressor(**settings).fit(repeated, repeated).predict(X)
    assert_allclose(DummyRegressor(**settings).fit(X, TARGETS, COUNTS).predict(X), expected)
    assert_allclose(DummyRegressor(**settings).fit(repeated, repeated).predict(X), expected)


def test_a_missing_constant_is_named():
    with pytest.raises(ValueError, match="one of the classes, 'a', 'b', 'c'; got 'z'"):
        DummyClassifier(strategy="constant", constant="z").fit(X, LABELS)
    with pytest.raises(ValueError, match="quantile must be given"):
        DummyRegressor(strategy="quantile").fit(X, TARGETS)
