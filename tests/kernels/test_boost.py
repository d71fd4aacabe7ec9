"""The weights of boosting and the weighted median, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._kernels.boost import RowWeights, weighted_medians

SIZES = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 1000]
LOSSES = {
    "zero_one": lambda ratios: ratios > 0,
    "linear": lambda ratios: ratios,
    "square": np.square,
    "exponential": lambda ratios: -np.expm1(-ratios),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_errors_and_new_weights(loss, n_rows, scale):
    rng = np.random.default_rng(n_rows)
    first = scale * rng.integers(0, 4, n_rows).astype(float)
    first[0] = scale
    targets = rng.integers(0, 5, n_rows) / scale
    rows, expected = RowWeights(first, targets, loss), first.copy()
    for step in (0.3, 2, 9):
        outputs = rng.integers(0, 5, n_rows) / scale
        outputs[0], outputs[first == 0] = 7 / scale, 99 / scale
        residuals = np.abs(outputs - targets) * (first > 0)
        losses = LOSSES[loss](residuals / residuals.max())
        assert rows.judge(outputs) == pytest.approx(np.average(losses, weights=expected), rel=1e-12)
        rows.reweigh(step)
        expected *= np.exp(step * losses)
        expected *= first.sum() / expected.sum()
        assert_allclose(rows.weights, expected, rtol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_huge_step_loses_no_row(loss):
    rows = RowWeights(np.array([1.0, 2, 0, 3]), np.zeros(4), loss)
    rows.judge(np.array([0.0, 1, 5, 0]))
    rows.reweigh(1e100)
    assert_allclose(rows.weights, [2.0**-256, 6, 0, 3 * 2.0**-256])


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("n_distinct", [2, 10**6])
def test_weighted_medians(count, n_distinct):
    rng = np.random.default_rng(count)
    values = rng.integers(0, n_distinct, (50, count + 3)).astype(float)
    for weights in (np.ones(count), rng.integers(1, 9, count).astype(float)):
        repeated = np.sort(values[:, :count].repeat(weights.astype(int), axis=1))
        expected = repeated[:, (repeated.shape[1] - 1) // 2]
        assert_array_equal(weighted_medians(values, weights), expected)
