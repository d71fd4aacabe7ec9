import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import compose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PowerTransformer

from fastml.compose import TransformedTargetRegressor
from fastml.preprocessing import StandardScaler

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 2))
y = np.exp(X @ [1, 0.5] + rng.normal(size=80))
COUNTS = rng.integers(0, 3, 80)
LOG = {"func": np.log, "inverse_func": np.exp}


@pytest.mark.parametrize("settings", [LOG, {"transformer": PowerTransformer()}, {}])
def test_predictions_are_scikit_learns(settings):
    expected = compose.TransformedTargetRegressor(Ridge(), **settings).fit(X, y).predict(X)
    assert_allclose(TransformedTargetRegressor(Ridge(), **settings).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("settings", [LOG, {"transformer": StandardScaler()}])
def test_weights_reach_the_transformer_and_the_regressor(settings):
    model = TransformedTargetRegressor(Ridge(fit_intercept=False), **settings)
    expected = model.fit(X.repeat(COUNTS, 0), y.repeat(COUNTS)).predict(X)
    assert_allclose(model.fit(X, np.where(COUNTS, y, -1), COUNTS).predict(X), expected)


def test_a_bad_transform_is_named():
    with pytest.warns(UserWarning, match="not strictly inverse"):
        TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.square).fit(X, y)
    with pytest.raises(ValueError, match="both func and inverse_func"):
        TransformedTargetRegressor(Ridge(), func=np.log).fit(X, y)
    with (
        np.errstate(divide="ignore"),
        pytest.raises(ValueError, match="-inf in row 1, where y is 0"),
    ):
        TransformedTargetRegressor(Ridge(), **LOG).fit(X[:2], [1, 0])


def test_the_default_regressor_is_least_squares():
    model = TransformedTargetRegressor(**LOG).fit([[0], [1], [2]], [1, 10, 100])
    assert_allclose(model.predict([[3]]), [1000])


@pytest.mark.parametrize("settings", [LOG, {"transformer": PowerTransformer()}])
@pytest.mark.parametrize("targets", [np.c_[y], np.c_[y, y**2 + 1]], ids=["one", "two"])
def test_a_table_of_targets_gives_a_table_of_predictions(settings, targets):
    ours = TransformedTargetRegressor(**settings).fit(X, targets)
    theirs = compose.TransformedTargetRegressor(**settings).fit(X, targets)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
    assert_allclose(ours.score(X, targets), theirs.score(X, targets))
