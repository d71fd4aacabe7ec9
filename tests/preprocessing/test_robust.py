import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing

from fastml.preprocessing import RobustScaler


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"with_centering": False},
        {"with_scaling": False},
        {"quantile_range": (10, 95), "unit_variance": True},
    ],
    ids=str,
)
def test_scaling_is_scikit_learns(settings):
    X = np.random.default_rng(0).standard_cauchy((101, 3))
    X[::7, 0], X[:, 2] = np.nan, 5
    ours = RobustScaler(**settings).fit(X)
    expected = preprocessing.RobustScaler(**settings).fit_transform(X)
    assert_allclose(ours.transform(X), expected, atol=1e-12)
    assert_allclose(ours.inverse_transform(expected), X, atol=1e-12)


def test_the_whole_range_has_no_normal_equivalent():
    with pytest.raises(ValueError, match="strictly inside"):
        RobustScaler(quantile_range=(0, 100), unit_variance=True).fit([[0], [1]])
