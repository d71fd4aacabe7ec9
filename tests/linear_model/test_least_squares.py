import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from fastml.exceptions import ConvergenceWarning
from fastml.linear_model import LinearRegression, LogLinearRegression, Ridge, _base, _factor
from tests.linear_model.rows import counts, fractions, problem, shortest_fit

either_intercept = pytest.mark.parametrize("fit_intercept", [True, False])
either_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def assert_fit(model, expected, tolerance=1e-9):
    assert_allclose(model.coef_, expected[0], rtol=tolerance, atol=tolerance)
    assert_allclose(model.intercept_, expected[1], rtol=tolerance, atol=tolerance)


@either_intercept
@either_container
@pytest.mark.parametrize("shape", [(120, 4), (500, 150), (20, 60), (20, 20), (9, 1100)], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("alpha", [0, 3])
def test_the_fit_is_numpys(shape, weighted, alpha, fit_intercept, container):
    X, y = problem(*shape)
    X[:, 1::2] *= X[:, 1::2] > 2
    weights = fractions(len(y)) * (np.arange(len(y)) % 7 > 0) if weighted else None
    model = (Ridge(alpha) if alpha else LinearRegression()).set_params(fit_intercept=fit_intercept)
    model.fit(container(X), y, weights)
    assert_fit(model, shortest_fit(X, y, weights, alpha, fit_intercept))


@either_container
def test_a_wide_table_with_repeated_rows_has_the_shortest_fit_and_no_tests(container):
    X, y = problem(20, 60)
    X[5] = X[6]
    model = LinearRegression().fit(container(X), y)
    assert_fit(model, shortest_fit(X, y))
    assert model.rank_ == 18
    assert np.isnan(model.summary().p_value).all()
    assert "more coefficients than rows" in str(model.summary())
    with pytest.raises(ValueError, match="no tests"):
        model.predict_interval(X)


def test_the_later_of_two_equal_columns_is_aliased():
    x = [1, 2, 3, 4, 5]
    model = LinearRegression().fit(pd.DataFrame({"a": x, "b": x}), [2, 4, 5, 4, 5])
    table = model.summary()
    assert model.aliased_.tolist() == ["b"]
    assert "'b'" in table.notes[0]
    assert_allclose(table.coef, [2.2, 0.6, 0])
    assert_allclose(table.std_err, [0.938083, 0.282843, np.nan], atol=1e-6)
    assert_allclose(table.p_value[1:], [0.124027, np.nan], atol=1e-6)


@either_intercept
@pytest.mark.parametrize("n_columns", [6, 200])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_aliasing_does_not_depend_on_units(n_columns, scale, shift, fit_intercept):
    X, y = problem(600, n_columns)
    X[:, :2] = X[:, :2] * scale + shift
    X[:, 2], X[:, 4] = 0.3 * X[:, 0] - 0.3 * X[:, 1], 0.1 * fit_intercept
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert model.aliased_.tolist() == ["x2", "x4"]
    without = LinearRegression(fit_intercept=fit_intercept).fit(np.delete(X, [2, 4], 1), y)
    assert_allclose(model.summary().rss, without.summary().rss, rtol=1e-6)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-7, 1e-11])
def test_a_column_that_is_nearly_aliased_is_kept(gap):
    X, y = problem(5_000)
    expected = LinearRegression().fit(X, y)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 4
    assert_allclose(model.coef_[1] * gap, expected.coef_[1], rtol=1e-14 / gap + 1e-10)


def test_numbers_whose_squares_vanish_are_refused():
    X, y = problem()
    for arguments in [(X * 1e-170, y), (X, y * 1e-170)]:
        with pytest.raises(ValueError, match="underflow"):
            LinearRegression().fit(*arguments)


@pytest.mark.parametrize("noise", [1e-1, 1e-4, 1e-9])
def test_a_close_fit_keeps_the_digits_of_its_error(noise):
    X, y = problem()
    expected = LinearRegression().fit(X, y).summary().rse * noise
    found = LinearRegression().fit(X, X.sum(axis=1) + noise * y).summary().rse
    assert_allclose(found, expected, rtol=1e-14 / noise + 1e-11)


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_ill_conditioned_sparse_rows_are_refined_and_not_written_out(monkeypatch, alpha):
    X, y = problem(2_000, 60)
    X *= X > 4
    X[:, 1], X[:, 5] = X[:, 0] + 1e-4 * X[:, 1], X[:, 2] + X[:, 3]
    expected = Ridge(alpha).fit(X, y, counts(2_000))
    monkeypatch.setattr(_factor, "_QUICK_QR_SECONDS", 0)
    monkeypatch.setattr(_factor, "_LONGEST_SPARSE_QR_SECONDS", 0)
    monkeypatch.delattr(_factor, "_fold_all")
    model = Ridge(alpha).fit(sparse.csr_array(X), y, counts(2_000))
    assert_allclose(model.coef_[:2], expected.coef_[:2], rtol=1e-9)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-8)


def test_word_counts_that_add_up_to_a_constant_are_not_written_out(monkeypatch):
    monkeypatch.delattr(_factor, "_fold_all")
    rng = np.random.default_rng(0)
    words = (300 ** rng.random(2_000_000)).astype(int) - 1
    X = sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 20, words)))
    assert LinearRegression().fit(X, rng.normal(size=100_000)).aliased_.tolist() == ["x298"]


@either_intercept
@pytest.mark.parametrize("shape", [(300, 40), (40, 300)], ids=str)
@pytest.mark.parametrize("alpha", [0, 3])
def test_a_table_too_large_to_factorise_is_iterated(monkeypatch, shape, alpha, fit_intercept):
    monkeypatch.setattr(_base, "LARGEST_SIDE", {"sparse": 10, "dense": 10})
    X, y = problem(*shape)
    X, weights = X * (X > 2), fractions(len(y))
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(sparse.csr_array(X), y, weights)
    assert model.solver_ == "sparse_cg"
    assert_fit(model, shortest_fit(X, y, weights, alpha, fit_intercept), 1e-5)
    with pytest.warns(ConvergenceWarning, match="in 2 steps"):
        model.set_params(max_iter=2).fit(sparse.csr_array(X), y)


def test_several_targets_are_fitted_as_each_alone():
    X, y = problem()
    targets = np.column_stack([y, 2 * y, np.ones(len(y)), problem(seed=1)[1]])
    model = LinearRegression().fit(X, targets)
    for index in (0, 1, 3):
        alone = LinearRegression().fit(X, targets[:, index])
        assert_allclose(model.predict(X)[:, index], alone.predict(X))
        assert_allclose(model.summary(target=index).std_err, alone.summary().std_err)
        assert_allclose(model.predict_interval(X)[0][:, index], alone.predict_interval(X)[0])
    assert "perfect" in str(model.summary(target=2))
    with pytest.raises(ValueError, match="target must be an integer from 0 to 3"):
        model.summary()


@either_intercept
def test_batches_give_the_fit_of_all_rows_so_far(fit_intercept):
    X, y = problem(120, 8)
    weights, model = 1 + counts(120), LinearRegression(fit_intercept=fit_intercept)
    for start, stop in [(0, 1), (1, 2), (2, 50), (50, 120)]:
        model.partial_fit(X[start:stop], y[start:stop], weights[start:stop])
        assert_fit(model, shortest_fit(X[:stop], y[:stop], weights[:stop], 0, fit_intercept))
    whole = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(model.summary().p_value, whole.summary().p_value, rtol=1e-8)


def test_an_intercept_alone_is_the_mean():
    table = LinearRegression().fit(pd.DataFrame({"same": ["a"] * 4}), [1, 2, 3, 6]).summary()
    assert table.terms == ["Intercept"]
    assert_allclose([table.coef[0], table.std_err[0]], [3, np.sqrt(14 / 12)])


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_positive_coefficients_are_scikit_learns(name):
    X, y = problem(120, 8)
    theirs = getattr(linear_model, name)(positive=True, tol=1e-12).fit(X, y)
    model = {"LinearRegression": LinearRegression, "Ridge": Ridge}[name](positive=True).fit(X, y)
    assert (model.coef_ == 0).any()
    assert_fit(model, (theirs.coef_, theirs.intercept_), 1e-4)


def test_singular_values_are_those_of_the_centred_columns():
    X, y = problem()
    assert_allclose(LinearRegression().fit(X, y).singular_, np.linalg.svdvals(X - X.mean(axis=0)))


def test_predictions_follow_coefficients_that_are_set_by_hand():
    model = LinearRegression().fit(*problem())
    model.coef_, model.intercept_ = np.array([1.0, 0, 0, 2]), 5.0
    assert_allclose(model.predict([[1, 2, 3, 4]]), [14])


def test_a_log_linear_fit_is_least_squares_on_the_logarithm():
    X, y = problem()
    plain, model = LinearRegression().fit(X, y / 9), LogLinearRegression().fit(X, np.exp(y / 9))
    assert_allclose(model.summary().std_err, plain.summary().std_err)
    assert_allclose(model.predict(X), np.exp(plain.predict(X)))
    assert_allclose(model.predict_interval(X), np.exp(plain.predict_interval(X)))
    with pytest.raises(ValueError, match=r"must be positive .* in row 1"):
        model.fit(X[:3], [1, 0, 2])


@pytest.mark.parametrize("gap", [1, 1e-7, 0], ids=["plain", "ill-conditioned", "aliased"])
def test_a_tall_table_is_not_copied(gap):
    X, y = problem(100_000, 50)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    LinearRegression().fit(X[:99], y[:99]).summary()
    tracemalloc.start()
    LinearRegression().fit(X, y).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9, 0])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_few_weak_columns_in_a_tall_table_keep_their_digits(gap, weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(20_000, 24)), 1 + np.arange(20_000) % 3 * weighted
    y = X @ rng.normal(size=24) + rng.normal(size=20_000)
    X[:, 5], X[:, 9] = X[:, 0] - X[:, 1] + gap * X[:, 5], X[:, 20] + 1e-4 * X[:, 9]
    model, kept = LinearRegression().fit(X, y, weights), np.delete(np.arange(24), [] if gap else 5)
    rows = np.c_[X[:, kept], np.ones(len(y)), y] * np.sqrt(weights)[:, None]
    root = np.linalg.qr(rows, "r")
    expected = np.linalg.solve(root[:-1, :-1], root[:-1, -1])[:-1]
    assert len(model.aliased_) == (not gap)
    assert_allclose(model.coef_[kept], expected, rtol=1e-4 if gap == 1e-9 else 1e-7)
    assert_allclose(model.summary().rss, root[-1, -1] ** 2, rtol=1e-7)
