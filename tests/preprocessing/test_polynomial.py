import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastml.preprocessing import PolynomialFeatures


def test_categories_interact_through_their_indicators():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "c": ["a", "b", "b", "b"]})
    model = PolynomialFeatures().fit(frame)
    names = ["1", "x", "c_a", "c_b", "x^2", "x c_a", "x c_b"]
    assert model.get_feature_names_out().tolist() == names
    assert_array_equal(model.transform(frame[:2]), [[1, 1, 1, 0, 1, 1, 0], [1, 2, 0, 1, 4, 0, 2]])
    with pytest.warns(UserWarning, match="'c' has 'z'"):
        found = model.transform(pd.DataFrame({"x": [4], "c": ["z"]}))
    assert_array_equal(found, [[1, 4, 0.25, 0.75, 16, 1, 3]])


def test_small_integers_do_not_wrap_around():
    assert PolynomialFeatures().fit_transform(np.array([[200]], np.uint8)).tolist() == [
        [1, 200, 40_000]
    ]


def test_degree_zero_is_the_constant_alone():
    assert PolynomialFeatures(0).fit_transform([[3, 4]]).tolist() == [[1]]
    with pytest.raises(ValueError, match="leaves no terms"):
        PolynomialFeatures(0, include_bias=False).fit([[3, 4]])


def test_gaps_and_too_many_terms_are_refused():
    with pytest.raises(ValueError, match="'x1' has missing values"):
        PolynomialFeatures().fit([[1, 2]]).transform([[1, np.nan]])
    with pytest.raises(MemoryError, match=r"degree 30 would need .* GiB"):
        PolynomialFeatures(30).fit(np.ones((2, 500)))
