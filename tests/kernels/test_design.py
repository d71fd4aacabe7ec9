from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._core.design import Design
from fastml._core.moments import class_moments, moments
from fastml._core.schema import read_table, unseen_reported

KINDS = ["rows", "columns", "float32", "int16", "reversed", "csr", "csr32", "frame", "many levels"]


def sample(kind, n_rows, n_columns):
    rng = np.random.default_rng(n_rows + n_columns)
    X = rng.normal(size=(n_rows, n_columns)) * 10
    if kind.startswith("csr"):
        X *= rng.random(X.shape) < np.linspace(0.05, 1, n_columns)
        X = sparse.csr_array(X.astype(np.float32) if kind == "csr32" else X)
        if kind == "csr32":
            X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
        return X
    if kind in ("frame", "many levels"):
        frame = pd.DataFrame(X).add_prefix("x")
        frame.insert(0, "few", pd.Categorical(rng.choice(["a", "b", None], n_rows)))
        n_levels = 3 if kind == "frame" else 150
        frame["many"] = pd.Categorical(rng.integers(n_levels, size=n_rows))
        return frame.assign(count=rng.integers(9, size=n_rows))
    return {
        "rows": X,
        "columns": np.asfortranarray(X),
        "float32": X.astype(np.float32),
        "int16": X.astype(np.int16),
        "reversed": X[::-1],
    }[kind]


def design_and_matrix(X, extras=None, n_jobs=None, drop_first=False):
    table = read_table(X)
    indicators = table.indicators(drop_first=drop_first)
    matrix = indicators.matrix(table)
    matrix = np.asarray(matrix.toarray() if table.is_sparse else matrix, float)
    if extras is not None:
        matrix = np.column_stack([matrix, extras])
    return Design(table, indicators, n_jobs, extras), matrix


def slow_moments(matrix, weights):
    mean = weights @ matrix / (weights.sum() or 1)
    return mean, (matrix - mean).T * weights @ (matrix - mean)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [*product(KINDS, [(1, 1), (64, 7), (65, 13), (700, 31), (200, 70)]), ("rows", (2100, 410))],
)
def test_moments_by_class_match_their_definition(kind, shape):
    rng = np.random.default_rng(0)
    design, matrix = design_and_matrix(sample(kind, *shape), rng.normal(size=(shape[0], 2)))
    codes = rng.integers(3, size=shape[0]).astype(np.int32)
    for weights in (None, rng.integers(4, size=shape[0]) / 3):
        counted = np.ones(shape[0]) if weights is None else weights
        means, products = zip(
            *(slow_moments(matrix, counted * (codes == k)) for k in range(4)), strict=True
        )
        expected = {
            "full": products,
            "pooled": np.sum(products, axis=0),
            "diagonal": np.diagonal(products, 0, 1, 2),
        }
        for form, wanted in expected.items():
            found = class_moments(design, codes, 4, weights, form)
            assert_allclose(found.weight, np.bincount(codes, counted, 4))
            assert_allclose(found.mean, means, atol=1e-11)
            assert_allclose(found.products, wanted, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 1), (5, 4), (67, 13), (200, 90)])
@pytest.mark.parametrize("k", [1, 2, 3, 4, 27])
def test_products_and_rows_match_the_written_matrix(kind, shape, k):
    rng = np.random.default_rng(0)
    design, matrix = design_and_matrix(sample(kind, *shape), rng.normal(size=shape[0]))
    n, p = matrix.shape
    coef, values, centre = rng.normal(size=(p, k)), rng.normal(size=(n, k)), rng.normal(size=p)
    assert_allclose(design.product(coef[:, 0], 2), matrix @ coef[:, 0] + 2, atol=1e-10)
    assert_allclose(
        design.product(coef, coef[0], centre), (matrix - centre) @ coef + coef[0], atol=1e-10
    )
    assert_allclose(design.transposed_product(values[:, 0]), values[:, 0] @ matrix, atol=1e-10)
    assert_allclose(
        design.transposed_product(values, centre), (matrix - centre).T @ values, atol=1e-10
    )
    rows, scales = rng.integers(n, size=70), rng.random(70)
    assert_array_equal(design.rows(slice(None)), matrix)
    assert_array_equal(design.rows(rows, centre, scales), (matrix[rows] - centre) * scales[:, None])


@pytest.mark.parametrize("shape", [(2, 2), (1027, 3), (2052, 21)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("k", [1, 3, 4])
def test_products_have_the_same_bits_by_rows_and_by_columns(shape, dtype, k):
    X, rng = sample("rows", *shape).astype(dtype), np.random.default_rng(0)
    coef, centre = rng.normal(size=(shape[1], k)), rng.normal(size=shape[1])
    rows, columns = design_and_matrix(X)[0], design_and_matrix(np.asfortranarray(X))[0]
    for terms in (coef, coef[0], centre), (coef,):
        assert_array_equal(columns.product(*terms), rows.product(*terms))


@pytest.mark.parametrize("threshold", [None, 0.5])
@pytest.mark.parametrize("k", [1, 2, 3, 5, 15])
def test_products_of_a_narrow_table_of_mostly_zeros(threshold, k):
    X = sparse.random_array((300, 6), density=0.2, format="csr", rng=0)
    design, matrix = design_and_matrix(X)
    design.layout = design.layout._replace(threshold=threshold)
    coef = np.random.default_rng(0).normal(size=(6, k))
    read = matrix if threshold is None else matrix > threshold
    assert_allclose(design.product(coef, coef[0]), read @ coef + coef[0], atol=1e-12)
    X.data[-1] = np.inf
    with pytest.raises(ValueError, match="holds infinity"):
        design.product(coef)


@pytest.mark.parametrize("shape", [(300, 6), (200_000, 6), (300, 70)])
@pytest.mark.parametrize("density", [0.1, 0.3])
@pytest.mark.parametrize("diagonal", [False, True])
def test_moments_of_mostly_zeros_keep_the_digits_of_a_filled_column(shape, density, diagonal):
    rng = np.random.default_rng(0)
    X = rng.integers(-999, 999, shape) / 1024 * (rng.random(shape) < density)
    weights, shift = np.arange(len(X)) % 3.0, 1e9 * (np.arange(shape[1]) == 2)
    found = moments(design_and_matrix(sparse.csr_array(X + shift))[0], weights, diagonal)
    mean, products = slow_moments(X, weights)
    assert_allclose(found.origin - shift + found.offset, mean, atol=1e-12)
    assert_allclose(found.products, products.diagonal() if diagonal else products, atol=1e-8)


@pytest.mark.parametrize("kind", ["frame", "many levels"])
@pytest.mark.parametrize("drop_first", [False, True])
def test_unknown_categories_are_the_average_of_the_levels(kind, drop_first):
    frame = sample(kind, 300, 2)
    indicators = read_table(frame).indicators(drop_first=drop_first)
    frame["many"] = [None, 999, 1] * 100
    with unseen_reported():
        table = indicators.schema.read(frame)
    design, matrix = Design(table, indicators), indicators.matrix(table)
    coef = np.random.default_rng(0).normal(size=(matrix.shape[1], 2))
    assert_array_equal(design.rows(slice(None)), matrix)
    assert_allclose(design.product(coef), matrix @ coef, atol=1e-11)
    assert_allclose(moments(design).products, slow_moments(matrix, np.ones(300))[1], atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_large_shift_costs_no_digits_even_across_merges(container):
    X = np.random.default_rng(0).integers(-999, 999, (3000, 5)) / 1024
    X[:, 4] = 0.1
    parts = [moments(design_and_matrix(container(part + 1e9))[0]) for part in (X[:70], X[70:])]
    found = parts[0].merge(parts[1])
    mean, products = slow_moments(X[:, :4], np.ones(3000))
    assert found.weight == 3000
    assert_allclose((found.origin - 1e9 + found.offset)[:4], mean, atol=1e-13)
    assert_allclose(found.products[:4, :4], products, atol=1e-10)
    assert not found.products[4].any()


@pytest.mark.parametrize("kind", ["rows", "csr", "many levels"])
def test_results_have_the_same_bits_at_any_thread_count(kind):
    X = sample(kind, 60_000, 20)
    results = []
    for n_jobs in (1, 2, 7):
        design, matrix = design_and_matrix(X, n_jobs=n_jobs)
        margins = design.product(matrix[0])
        results.append([moments(design).products, margins, design.transposed_product(margins)])
    for result in results[1:]:
        for found, expected in zip(result, results[0], strict=True):
            assert_array_equal(found, expected)
    assert_allclose(results[0][0], np.cov(matrix.T) * 59_999, atol=1e-6)
    assert_allclose(results[0][2], matrix @ matrix[0] @ matrix, rtol=1e-7, atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("value", "words"), [(np.nan, "missing"), (np.inf, "infinity")])
def test_numbers_that_are_not_finite_are_refused_by_name(container, value, words):
    X = np.eye(100, 6)
    X[70, 2] = value
    design, _ = design_and_matrix(container(X))
    for call in (
        lambda: moments(design),
        lambda: moments(design, diagonal=True),
        lambda: design.product(np.zeros(6)),
        lambda: design.product(np.zeros((6, 5))),
        lambda: design.transposed_product(np.zeros(100)),
    ):
        with pytest.raises(ValueError, match=f"'x2'.*{words}.*row 70"):
            call()
