import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import feature_selection as reference
from statsmodels.multivariate.manova import MANOVA

from fastml.feature_selection import SelectKBest, f_classif, f_regression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 6)).clip(0)
Y = X[:, 1] - X[:, 4] + RNG.normal(size=120) + 2
LABELS = np.digitize(Y, [1.5, 2.5])
TOWNS = RNG.choice(list("pqrs"), 120)
every_test = pytest.mark.parametrize(("test", "y"), [(f_regression, Y), (f_classif, LABELS)])


@every_test
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_values_are_scikit_learns(test, y, container):
    assert_allclose(test(container(X), y), getattr(reference, test.__name__)(X, y), rtol=1e-9)


def test_without_an_intercept():
    assert_allclose(f_regression(X, Y, center=False), reference.f_regression(X, Y, center=False))


@every_test
def test_weights_repeat_rows_in_any_units(test, y):
    counts = np.arange(120) % 3
    expected = test(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(test(X * 1e-9, y, sample_weight=counts), expected, rtol=1e-9)
    assert_allclose(test(X + 1e9, y, sample_weight=counts), expected, rtol=1e-3)


def test_a_factor_gets_one_test():
    frame = pd.DataFrame({"town": TOWNS})
    expected = stats.f_oneway(*(Y[town == TOWNS] for town in "pqrs"))
    assert_allclose(np.ravel(f_regression(frame, Y)), expected)
    levels = pd.get_dummies(frame, drop_first=True, dtype=float).to_numpy()
    design = np.column_stack([np.ones(120), LABELS == 1, LABELS == 2])
    result = MANOVA(levels, design).mv_test([("classes", np.eye(3)[1:])])["classes"]["stat"]
    expected = result.loc["Pillai's trace", ["F Value", "Pr > F"]].astype(float)
    assert_allclose(np.ravel(f_classif(frame, LABELS)), expected)


def test_constant_and_perfect_columns():
    table = np.column_stack([np.full(120, 0.1), 3 * Y + 1])
    assert_array_equal(f_regression(table, Y), [[0, np.finfo(float).max], [1, 0]])
    assert_array_equal(f_regression(table, Y, force_finite=False), [[np.nan, np.inf], [np.nan, 0]])
    table[:, 1] = LABELS
    assert_array_equal(f_classif(table, LABELS), [[np.nan, np.inf], [np.nan, 0]])


@pytest.mark.parametrize("k", [1, 3, "all"])
@pytest.mark.parametrize("score", [reference.chi2, reference.r_regression, f_classif])
def test_k_best_is_scikit_learns(score, k):
    table = np.column_stack([X, X[:, 1]])
    ours = SelectKBest(score, k=k).fit(table, LABELS)
    theirs = reference.SelectKBest(score, k=k).fit(table, LABELS)
    kept = ours.transform(table)
    assert_array_equal(kept, theirs.transform(table))
    assert_array_equal(ours.inverse_transform(kept), theirs.inverse_transform(kept))
    restored = ours.inverse_transform(sparse.csr_array(kept))
    assert_array_equal(restored.toarray(), theirs.inverse_transform(kept))


def test_k_best_names_what_it_cannot_do():
    with pytest.warns(UserWarning, match="k=10 is greater than n_features=6"):
        assert SelectKBest().fit(X, LABELS).support_.all()
    with pytest.raises(TypeError, match="sample_weight"):
        SelectKBest(reference.chi2, k=1).fit(X, LABELS, np.ones(120))
    with pytest.raises(ValueError, match="score each of 6"):
        SelectKBest(lambda X, y: y, k=1).fit(X, LABELS)
