import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._core.blocks import BLOCK_CELLS
from fastml._core.rescale import rescale
from fastml._core.schema import read_table
from fastml._core.spread import column_spread

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: X.repeat(2, 1)[:, ::2],
    "sparse": sparse.csr_array,
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS)
every_size = pytest.mark.parametrize("n_rows", [1, 3, 8, 9, 255, 257, 600, BLOCK_CELLS // 2])


def gappy(n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.integers(-3, 9, (n_rows, 5)).astype(float)
    X[1:][rng.random(X[1:].shape) < 0.2] = np.nan
    weights = rng.random(n_rows) * (rng.random(n_rows) < 0.7)
    weights[0] = 0.5
    return X, weights


@every_layout
@every_size
@pytest.mark.parametrize("weighted", [False, True])
def test_spread_is_numpys(layout, n_rows, weighted):
    X, weights = gappy(n_rows)
    found = column_spread(read_table(LAYOUTS[layout](X)), weights if weighted else None)
    for index, column in enumerate(X.T):
        counted = ~np.isnan(column) * (weights if weighted else 1.0)
        values, counted = column[counted > 0], counted[counted > 0]
        mean = np.average(values, weights=counted)
        variance = np.average((values - mean) ** 2, weights=counted)
        expected = counted.sum(), mean, variance, variance**0.5, values.min(), values.max()
        assert_allclose([field[index] for field in found], expected, rtol=1e-11, atol=1e-14)


@every_layout
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e300, 0), (1e-300, 0)])
def test_units_cost_no_digits(layout, scale, shift):
    X, weights = gappy(2000)
    expected = column_spread(read_table(X), weights)
    found = column_spread(read_table(LAYOUTS[layout](X * scale + shift)), weights)
    assert_allclose(found.deviation, expected.deviation * scale, rtol=1e-13)
    assert_allclose(found.mean, expected.mean * scale + shift, rtol=1e-13)


@every_layout
def test_constant_and_empty_columns(layout):
    X = np.tile([0.1, 1e9 + 0.1, 0, np.nan], (1000, 1))
    found = column_spread(read_table(LAYOUTS[layout](X)), gappy(1000)[1])
    assert_array_equal(found.mean, X[0])
    assert_array_equal(found.scale, [1, 1, 1, np.nan])


def test_merged_halves_are_the_whole():
    X, _ = gappy(500)
    X[:200, 0] = X[200:, 1] = X[:, 2] = np.nan
    first, second, whole = (column_spread(read_table(part)) for part in (X[:200], X[200:], X))
    assert_allclose(first.merge(second), whole, rtol=1e-13)


@pytest.mark.parametrize("function", [column_spread, rescale])
def test_infinity_is_refused_by_column(function):
    with pytest.raises(ValueError, match="'b' holds infinity"):
        function(read_table(pd.DataFrame({"a": [1.0, 2], "b": [0, -np.inf]})))


@every_layout
@every_size
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rescaling_is_numpys(layout, n_rows, dtype):
    X, _ = gappy(n_rows)
    factor, shift, divisor, offset, fill = np.arange(1.0, 26).reshape(5, 5)
    expected = (np.where(np.isnan(X), fill, X) * factor - shift) / divisor + offset
    table = read_table(LAYOUTS[layout](X))
    found = rescale(
        table, dtype, factor=factor, shift=shift, divisor=divisor, offset=offset, fill=fill
    )
    if layout == "sparse":
        found, expected = found.toarray(), np.where(X == 0, 0, expected)
    assert_array_equal(found, expected.astype(dtype), strict=True)
