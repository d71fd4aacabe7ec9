"""The distance tile, at sizes around the vector width and the block size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._kernels.distances import FORMULAS, fill_dense


def gower(a, b):
    gaps = np.minimum(abs(a - b), 1)
    counts = (~np.isnan(gaps)).sum(-1)
    return np.where(counts > 0, np.nansum(gaps, -1) / counts.clip(1), 1)


ORACLES = {
    "euclidean": lambda a, b: np.sqrt(((a - b) ** 2).sum(-1)),
    "sqeuclidean": lambda a, b: ((a - b) ** 2).sum(-1),
    "manhattan": lambda a, b: abs(a - b).sum(-1),
    "chebyshev": lambda a, b: abs(a - b).max(-1),
    "minkowski": lambda a, b: (abs(a - b) ** 3).sum(-1) ** (1 / 3),
    "hamming": lambda a, b: (a != b).sum(-1),
    "jaccard": lambda a, b: (a != b).sum(-1) / np.maximum(a, b).sum(-1).clip(1),
    "gower": gower,
    "product": lambda a, b: (a * b).sum(-1),
}


def distances(formula, queries, points, fused):
    out = np.empty((len(queries), len(points)))
    metric = {"formula": FORMULAS.index(formula), "p": 3, "divisor": 1, "fused": fused}
    fill_dense(metric, queries, points, out)
    return out


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 15, 2), (6, 16, 3), (7, 17, 9), (13, 70, 500)])
def test_every_formula_matches_numpy(formula, shape):
    n_queries, n_points, n_columns = shape
    rows = np.random.default_rng(0).integers(0, 5, (n_queries + n_points, n_columns)) / 3
    if formula == "jaccard":
        rows = np.sign(rows)
    if formula == "gower":
        rows[rows == 1] = np.nan
    queries, points = rows[:n_queries], rows[n_queries:]
    expected = ORACLES[formula](queries[:, None], points)
    assert_allclose(distances(formula, queries, points, fused=True), expected, rtol=1e-13)


def test_unfused_squares_have_numpys_bits():
    rows = np.random.default_rng(0).normal(size=(40, 20))
    expected = np.sqrt(((rows[:, None] - rows) ** 2).cumsum(-1)[..., -1])
    assert_array_equal(distances("euclidean", rows, rows, fused=False), expected)
