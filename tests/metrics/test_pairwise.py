"""Distance matrices, against SciPy and plain NumPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastml.metrics import pairwise_distances

METRICS = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("cityblock", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 0.5}),
    ("minkowski", {"p": 1.5, "w": np.arange(7.0)}),
    ("minkowski", {"p": np.inf, "w": np.arange(7.0)}),
    ("seuclidean", {}),
    ("seuclidean", {"V": np.arange(1.0, 8)}),
    ("mahalanobis", {}),
    ("mahalanobis", {"VI": np.eye(7) + 0.5}),
    ("cosine", {}),
    ("correlation", {}),
    ("hamming", {}),
    ("jaccard", {}),
]
every_metric = pytest.mark.parametrize(("metric", "params"), METRICS)
every_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7)).round(1) * (rng.random((n_rows, 7)) < 0.6)
    X[:, 0] = 3
    X[::2, :2] = 0, 4
    return X


@every_metric
@every_form
@pytest.mark.parametrize("other_form", [np.asfortranarray, sparse.csc_matrix])
def test_values_are_scipys(metric, params, form, other_form):
    X, Y = rows(23), rows(41, seed=1)
    found = pairwise_distances(form(X), other_form(Y), metric, **params)
    if metric == "jaccard":
        X, Y = X != 0, Y != 0
    assert_allclose(found, cdist(X, Y, metric, **params), rtol=1e-12, atol=1e-15)


@every_metric
@every_form
def test_a_row_is_at_exactly_zero_from_itself_and_its_copies(metric, params, form):
    X = rows(20) * np.pi
    assert not pairwise_distances(form(X), None, metric, **params).diagonal().any()
    assert not pairwise_distances(form(X), form(X.copy()), metric, **params).diagonal().any()


@every_form
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_near_rows_far_from_the_origin_keep_their_digits(metric, form):
    X = form(1e9 + np.array([[0, 5], [1, 5], [2.75, 5]]))
    expected = [[0, 1, 2.75], [1, 0, 1.75], [2.75, 1.75, 0]]
    assert_array_equal(pairwise_distances(X, metric=metric), expected)


@every_form
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_cosine_keeps_small_angles_and_puts_zeros_apart(form, scale):
    X = form(scale * np.array([[1, 0], [1, 1e-10], [0, 0], [0, 0]]))
    expected = [[0, 5e-21, 1, 1], [5e-21, 0, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0]]
    assert_allclose(pairwise_distances(X, metric="cosine"), expected, rtol=1e-14)


def test_mahalanobis_ignores_units_and_repeated_columns():
    X = np.random.default_rng(0).integers(0, 99, (50, 3)).astype(float)
    changed = np.column_stack([X * [1e-9, 1, 1e9] + [0, 1e9, 0], X[:, 0], np.ones(50)])
    found = pairwise_distances(changed, metric="mahalanobis")
    assert_allclose(found, pairwise_distances(X, metric="mahalanobis"), rtol=1e-9)


def test_a_covariance_may_be_given_in_place_of_its_inverse():
    X, V = rows(9), np.eye(7) + 0.5
    expected = cdist(X, X, "mahalanobis", VI=np.linalg.inv(V))
    assert_allclose(pairwise_distances(X, metric="mahalanobis", V=V), expected)


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8", bool])
def test_narrow_numbers_are_measured_in_float64(dtype):
    X = np.random.default_rng(0).integers(0, 250, (30, 5)).astype(dtype)
    X[1] = 0
    assert_array_equal(pairwise_distances(X), cdist(X, X), strict=True)
    assert_array_equal(pairwise_distances(pd.DataFrame(X)), cdist(X, X), strict=True)


def test_a_boolean_column_counts_as_zeros_and_ones_even_if_constant():
    X, Y = pd.DataFrame({"a": [True, True], "b": [0.0, 1]}), pd.DataFrame({"a": [False], "b": [0]})
    assert_array_equal(pairwise_distances(X, Y, "manhattan"), [[1], [2]])
    assert_array_equal(pairwise_distances(X, Y, "jaccard"), [[1], [1]])


@pytest.mark.parametrize("library", [pd, pl])
def test_gower_averages_the_columns_that_both_rows_have(library):
    X = library.DataFrame(
        {
            "age": [20, 30, None, None],
            "eyes": ["blue", "grey", "blue", None],
            "one": [1, 1, 1, None],
        }
    )
    Y = library.DataFrame({"one": [1, 1], "eyes": ["green", None], "age": [60, 20]})
    expected = [[2 / 3, 0], [1.75 / 3, 0.25 / 2], [1 / 2, 0], [1, 1]]
    assert_allclose(pairwise_distances(X, Y, "gower"), expected)
    assert_allclose(pairwise_distances(X, metric="gower")[[0, 3]], [[0, 2 / 3, 0, 1], [1, 1, 1, 0]])


def test_hamming_compares_categories():
    X = pd.DataFrame({"eyes": ["blue", None, "grey"], "legs": [2, 2, 4]})
    Y = pd.DataFrame({"eyes": [None, "green"], "legs": [2, 4]})
    assert_array_equal(pairwise_distances(X, Y, "hamming"), [[0.5, 1], [0, 1], [1, 0.5]])


@every_form
def test_a_callable_gets_rows_and_parameters(form):
    X, Y = rows(4), rows(5, seed=1)
    found = pairwise_distances(form(X), Y, lambda a, b, unit: abs(a - b).sum() / unit, unit=2)
    assert_allclose(found, cdist(X, Y, "cityblock") / 2)


@every_metric
def test_a_table_against_itself_is_the_same_as_against_its_copy(metric, params):
    X = rows(500)
    if metric in ("seuclidean", "mahalanobis") and not params:
        params = {"V": np.ones(7) if metric == "seuclidean" else np.eye(7)}
    found = pairwise_distances(X, None, metric, **params)
    assert_array_equal(found, pairwise_distances(X, X.copy(), metric, **params))


@every_form
def test_large_matrices_have_the_same_bits_on_any_threads(form, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "3")
    X, Y = rows(400), rows(20_000, seed=1)
    found = pairwise_distances(form(X), Y)
    assert_array_equal(found, pairwise_distances(form(X), Y, n_jobs=1))
    assert_allclose(found[::7], cdist(X[::7], Y), rtol=1e-13)


def test_precomputed_distances_come_back():
    assert_array_equal(pairwise_distances([[0, 2], [2, 0]], metric="precomputed"), [[0, 2], [2, 0]])


@pytest.mark.parametrize(
    ("X", "arguments", "cause"),
    [
        ([[1, np.nan]], {}, "'x1' has missing"),
        ([[1, 2]], {"Y": [[np.inf, 1]], "metric": "gower"}, "'x0' holds infinity"),
        ([[1, 2]], {"Y": [[1]]}, "1 features.* 2 features"),
        ([[1, 2]], {"metric": "taxi"}, "'metric'.*'manhattan'.*got 'taxi'"),
        ([[1, 2]], {"p": 3}, "'euclidean' takes no parameters; got 'p'"),
        ([[1, 2]], {"metric": "minkowski", "p": 0}, "'p' must be"),
        ([[1, 2]], {"metric": "minkowski", "w": [1, -1]}, "'w' cannot hold -1"),
        ([[1, 2]], {"metric": "seuclidean", "V": [1]}, r"'V' must have shape \(2,\)"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": [[1, 2], [2, 1]]}, "semi-definite"),
        ([[1, 2]], {"metric": "precomputed"}, "one column for each"),
        ([[-1]], {"metric": "precomputed"}, "Negative"),
        (pd.DataFrame({"eyes": ["blue"]}), {}, "'eyes' holds categories.*gower"),
    ],
)
def test_bad_input_names_its_cause(X, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        pairwise_distances(X, **arguments)


def test_a_matrix_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000.*67,055\.2 GiB"):
        pairwise_distances(np.zeros((3_000_000, 1), np.uint8))
