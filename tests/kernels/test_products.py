import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import preprocessing

from fastml.preprocessing import PolynomialFeatures


@pytest.mark.parametrize("degree", [1, 2, 4, (0, 2), (2, 2), (3, 4)], ids=str)
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("include_bias", [False, True])
@pytest.mark.parametrize("shape", [(1, 4), (137, 5), (9000, 6)], ids=str)
def test_terms_are_scikit_learns(degree, interaction_only, include_bias, shape):
    X = np.random.default_rng(0).integers(-3, 4, shape).astype(float)
    settings = {"interaction_only": interaction_only, "include_bias": include_bias}
    theirs = preprocessing.PolynomialFeatures(degree, **settings)
    ours, expected = PolynomialFeatures(degree, **settings), theirs.fit_transform(X)
    assert_array_equal(ours.fit_transform(X), expected, strict=True)
    assert_array_equal(ours.powers_, theirs.powers_)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    stored = ours.transform(sparse.csr_array(X))
    assert stored.has_canonical_format
    assert_array_equal(stored.toarray(), expected)
    by_column = ours.set_params(order="F").transform(X.astype(np.float32))
    assert by_column.flags.f_contiguous
    assert_array_equal(by_column, expected.astype(np.float32), strict=True)


def test_sparse_terms_beyond_32_bits():
    X = sparse.csr_array(([2.0, 3.0], ([0, 0], [0, 69_999])), shape=(2, 70_000))
    found = PolynomialFeatures((2, 2), include_bias=False).fit_transform(X)
    assert found.indices.tolist() == [0, 69_999, 70_000 * 70_001 // 2 - 1]
    assert found.data.tolist() == [4, 6, 9]
