"""The solver reaches the optimum: by its own conditions, and by LIBSVM's answer."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.svm import SVC, SVR

from .oracle import (
    KERNELS,
    assert_optimal_classifier,
    assert_optimal_regressor,
    kernel_matrix,
    multipliers_of,
    noisy,
    objective,
)

every_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def some_weights(n_rows):
    return np.random.default_rng(1).uniform(0.1, 3, n_rows)


@every_kernel
@pytest.mark.parametrize("n_rows", [3, 33, 65, 1100])
@pytest.mark.parametrize(("C", "tol"), [(0.01, 1e-3), (1, 1e-10), (30, 1e-3)])
def test_the_optimality_conditions_hold_on_every_row(kernel, n_rows, C, tol):
    X, y, targets = noisy(n_rows)
    K, weights = kernel_matrix(X, X, **kernel), some_weights(n_rows)
    assert_optimal_classifier(SVC(C=C, tol=tol, **kernel).fit(X, y, weights), K, y, weights)
    model = SVR(C=C, tol=tol, **kernel).fit(X, targets, weights)
    assert_optimal_regressor(model, K, targets, weights)


@every_kernel
@pytest.mark.parametrize("cache_size", [0.001, 0.3, 200])
@pytest.mark.parametrize(("n_columns", "density"), [(150, 1), (150, 0.1), (1500, 0.03)])
def test_wide_and_sparse_rows_with_any_cache(kernel, cache_size, n_columns, density):
    X, y, _ = noisy(600, n_columns, density=density)
    K = kernel_matrix(X, X, **kernel)
    model = SVC(cache_size=cache_size, **kernel).fit(X, y)
    assert_optimal_classifier(model, K, y)
    values = model.decision_function(X)
    assert_allclose(values, K @ multipliers_of(model, len(y)) + model.intercept_, atol=1e-10)
    assert_array_equal(model.decision_function(X[:1]), values[:1])
    twin = SVC(cache_size=cache_size, **kernel).fit(sparse.csr_array(X), y)
    assert_array_equal(twin.decision_function(sparse.csr_array(X)), values)


@pytest.mark.parametrize("settings", [{"shrinking": False}, {"epsilon": 0}, {"C": 1e6, "gamma": 3}])
def test_other_settings_are_optimal_too(settings):
    X, _, targets = noisy(400)
    model = SVR(**{"gamma": 0.2} | settings).fit(X, targets)
    assert_optimal_regressor(model, kernel_matrix(X, X, "rbf", model.gamma), targets)


@every_kernel
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_one_machine_agrees_with_libsvm(kernel, name):
    X, y, targets = noisy()
    given, signed, epsilon = (y, 2.0 * y - 1, 0) if name == "SVC" else (targets, targets, 0.1)
    ours, theirs = (
        cls(tol=1e-7, **kernel).fit(X, given, some_weights(len(y)))
        for cls in ({"SVC": SVC, "SVR": SVR}[name], getattr(sklearn.svm, name))
    )
    K = kernel_matrix(X, X, **kernel)
    found, expected = (
        objective(K, signed, multipliers_of(model, len(y)), epsilon) for model in (ours, theirs)
    )
    assert found == pytest.approx(expected, rel=1e-8)
    method, queries = "decision_function" if name == "SVC" else "predict", noisy(seed=1)[0]
    # LIBSVM keeps the kernel in float32, which leaves it this far from the optimum.
    assert_allclose(getattr(ours, method)(queries), getattr(theirs, method)(queries), atol=1e-3)


@every_kernel
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_many_classes_agree_with_libsvm(kernel, shape):
    X, y, _ = noisy(n_classes=4)
    X, y, queries = X[30:], y[30:], noisy(40, seed=1)[0]  # Repeated rows share out at will.
    settings = {"tol": 1e-7, "class_weight": {1: 2.5}, "decision_function_shape": shape, **kernel}
    ours, theirs = SVC(**settings).fit(X, y), sklearn.svm.SVC(**settings).fit(X, y)
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-3)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    for name in ("support_", "n_support_", "support_vectors_", "class_weight_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-2)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    if kernel["kernel"] == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    else:
        assert not hasattr(ours, "coef_")


def test_far_clusters_keep_their_inner_distances():
    X, y, _ = noisy()
    X[::2, 0] += 1e7
    model = SVC(gamma=0.2, tol=1e-6).fit(X, y)
    assert_optimal_classifier(model, kernel_matrix(X, X, "rbf", 0.2), y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("n_columns", "density"), [(6, 1), (200, 0.05)])
def test_shifting_one_column_changes_nothing(kernel, n_columns, density):
    X, y, _ = noisy(n_columns=n_columns, density=density)
    X = np.round(X * 1024) / 1024
    shifted = X + 1e9 * (np.arange(n_columns) == 1)
    expected = SVC(kernel=kernel, tol=1e-10).fit(X, y).decision_function(X)
    for given in (shifted, sparse.csr_array(shifted)):
        found = SVC(kernel=kernel, tol=1e-10).fit(given, y).decision_function(given)
        assert_allclose(found, expected, atol=1e-7)


def test_gamma_scale_is_one_over_the_sum_of_the_variances():
    X, y, _ = noisy()
    X = X * [1, 2, 3, 1, 1, 1] + np.arange(6) * 10
    for rule, gamma in (("scale", 1 / X.var(axis=0).sum()), ("auto", 1 / 6)):
        assert_optimal_classifier(SVC(gamma=rule).fit(X, y), kernel_matrix(X, X, "rbf", gamma), y)


def test_the_hard_margin_of_a_textbook_example():
    # Li Hang, Statistical Learning Methods, example 7.1.
    model = SVC(kernel="linear", C=np.inf, tol=1e-12).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose(model.coef_, [[0.5, 0.5]])
    assert_allclose(model.intercept_, [-2])
    assert_allclose(multipliers_of(model, 3), [0.25, 0, -0.25], atol=1e-12)


@pytest.mark.parametrize("kernel", [KERNELS["linear"], KERNELS["rbf"]], ids=["linear", "rbf"])
def test_a_thin_hard_margin_is_found(kernel):
    X = noisy(800)[0]
    y = X.sum(axis=1) > 0.3
    model = SVC(C=np.inf, **kernel).fit(X, y)
    assert_optimal_classifier(model, kernel_matrix(X, X, **kernel), y)


@pytest.mark.parametrize(
    ("kernel", "X", "y"),
    [
        ("linear", [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
        ("linear", [[0], [1], [1], [2]], [0, 0, 1, 1]),
        ("linear", [[0], [0]], [0, 1]),
        ("linear", noisy(2000)[0][200:], noisy(2000)[1][200:]),
        ("rbf", *noisy()[:2]),
    ],
    ids=["exclusive or", "touching", "constant", "overlapping", "contradictory"],
)
def test_a_hard_margin_says_when_there_is_none(kernel, X, y):
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_a_hard_tube_fits_every_row_or_says_that_it_cannot():
    X, y = [[0], [1], [2]], [0, 1, 0]
    assert_allclose(SVR(C=np.inf, tol=1e-9).fit(X, y).predict(X), [0.1, 0.9, 0.1])
    with pytest.raises(ValueError, match="within epsilon"):
        SVR(kernel="linear", C=np.inf).fit(X, y)
