"""A pass over the rows, and coordinate descent, against NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_softmax

from fastml._core.design import Design
from fastml._core.moments import moments
from fastml._core.primal.passes import Columns, Kind, Loss, Passes
from fastml._core.schema import read_table
from fastml._kernels.margins import assemble
from fastml._kernels.quadratic import descend_coordinates


def far_sparse(X):
    X = X * (np.abs(X) > 0.8)
    X[:, 0] += 1000
    return sparse.csr_array(X)


FORMS = {
    "rows": lambda X: X,
    "float32 columns": lambda X: np.asfortranarray(X, np.float32),
    "sparse": far_sparse,
    "many levels": lambda X: (
        pd.DataFrame(X).assign(level=pd.Categorical(np.arange(len(X)) % 140)).rename(columns=str)
    ),
}


def prepare(form, n_rows, n_columns, n_classes, loss, weighted=True):
    """Return passes, the centred rows that they should see, the weights, and some parameters."""
    rng = np.random.default_rng(n_rows)
    table = read_table(FORMS[form](rng.normal(size=(n_rows, n_columns))))
    weights = np.r_[1, rng.integers(0, 3, n_rows - 1) / 2] if weighted else None
    design = Design(table, table.indicators(weights))
    columns = Columns(design, weights, moments(design, weights, diagonal=True), True)
    codes = rng.integers(0, n_classes, n_rows, np.int32)
    rows = np.c_[design.rows(slice(None), columns.centre), np.ones(n_rows)]
    passes = Passes(columns, codes, n_classes, loss)
    theta = rng.normal(size=(rows.shape[1], passes.n_margins)) / np.sqrt(n_columns)
    return passes, rows, np.ones(n_rows) if weights is None else weights, theta


def binary_oracle(loss, m):
    """Return the loss, minus its slope, and its curvature, at signed margins."""
    if loss.kind == Kind.LOGISTIC:
        return np.logaddexp(0, -m), expit(-m), expit(m) * expit(-m)
    if loss.kind == Kind.SQUARED_HINGE:
        return (1 - m).clip(0) ** 2, 2 * (1 - m).clip(0), 2.0 * (m < 1)
    u = (loss.anchors + (1 - m) / loss.width).clip(0, 1)
    return u * (1 - m) - loss.width / 2 * (u - loss.anchors) ** 2, u, (u % 1 > 0) / loss.width


def hessian_of(sums):
    assemble(sums.curvature, hessian := np.zeros(sums.gradient.shape * 2))
    return hessian


def assert_near(found, expected):
    assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize(("n_rows", "n_columns"), [(3, 1), (65, 3), (131, 8), (700, 31), (90, 70)])
@pytest.mark.parametrize("weighted", [False, True])
def test_binary_sums(form, kind, n_rows, n_columns, weighted):
    loss = Loss(kind, 0.7, np.linspace(0, 1, n_rows), np.zeros(n_rows))
    passes, rows, weights, theta = prepare(form, n_rows, n_columns, 2, loss, weighted)
    signs = 2 * passes.codes - 1
    m = signs * (rows @ theta[:, 0])
    losses, pulls, bends = binary_oracle(loss, m)
    hessian = rows.T * (weights * bends) @ rows
    for curvature in ("none", "diagonal", "full"):
        sums = passes.sweep(theta, curvature)
        assert_near(sums.loss, weights @ losses)
        assert_near(sums.gradient[:, 0], -rows.T @ (weights * signs * pulls))
    assert_near(hessian_of(sums)[:, 0, :, 0], hessian)
    assert_near(passes.sweep(theta, "diagonal").curvature[:, 0], hessian.diagonal())
    if kind == Kind.HINGE:
        assert_near(sums.loss + sums.slack, weights @ (1 - m).clip(0))
        assert_near(loss.duals, pulls * (weights > 0))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [3, 4, 9, 17])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(5, 1), (131, 8), (300, 19)])
def test_softmax_sums(form, n_classes, n_rows, n_columns):
    passes, rows, weights, theta = prepare(form, n_rows, n_columns, n_classes, Loss(Kind.LOGISTIC))
    logs, truth = log_softmax(rows @ theta, axis=1), np.eye(n_classes)[passes.codes]
    p, sums = np.exp(logs), passes.sweep(theta, "diagonal")
    assert_near(sums.loss, -weights @ (logs * truth).sum(axis=1))
    assert_near(sums.gradient, rows.T * weights @ (p - truth))
    assert_near(sums.curvature, rows.T**2 * weights @ (p * (1 - p)))
    hessian = hessian_of(passes.sweep(theta, "full"))
    for k, other in [(0, 0), (0, 1), (2, 1), (-1, -1), (-1, 0)]:
        bends = weights * p[:, k] * ((k == other) - p[:, other])
        assert_near(hessian[:, k, :, other], rows.T * bends @ rows)


def test_a_thinned_hessian_is_near_the_exact_one():
    passes, _, _, theta = prepare("rows", 6000, 3, 8, Loss(Kind.LOGISTIC))
    exact, thinned = (passes.sweep(theta, "full", grain).curvature for grain in (0, 0.03))
    assert 0 < np.linalg.norm(thinned - exact) < 0.1 * np.linalg.norm(exact)


def test_a_sample_stands_for_all_rows():
    passes, rows, weights, theta = prepare("rows", 200, 4, 2, Loss(Kind.LOGISTIC))
    losses = weights * np.logaddexp(0, (1 - 2 * passes.codes) * (rows @ theta[:, 0]))
    assert_near(passes.sample(7).sweep(theta, "none").loss, 7 * losses[::7].sum())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("lead", [50.0, -2000.0])
def test_near_certainty_keeps_its_digits(n_classes, lead):
    passes, _, _, theta = prepare("rows", 9, 1, n_classes, Loss(Kind.LOGISTIC), weighted=False)
    passes.codes[:], theta[:] = n_classes - 1, 0
    theta[-1, -1] = lead
    sums, against = passes.sweep(theta, "none"), np.log(n_classes - 1) - lead
    assert_allclose(sums.loss, 9 * np.logaddexp(0, against), rtol=1e-12)
    assert_allclose(sums.gradient[-1, -1], -9 * expit(against), rtol=1e-12)


def test_coordinate_descent_meets_the_lassos_conditions():
    rng = np.random.default_rng(0)
    root, gradient = rng.normal(size=(40, 11)), 10 * rng.normal(size=11)
    hessian, lasso = root.T @ root, np.r_[np.full(10, 8.0), 0]
    point, slope = np.zeros(11), gradient.copy()
    descend_coordinates(hessian, lasso, point, slope, 300)
    assert_near(slope, gradient + hessian @ point)
    assert 1 < np.count_nonzero(point) < 11
    assert_near(slope[point != 0], -(lasso * np.sign(point))[point != 0])
    assert (np.abs(slope) <= lasso)[point == 0].all()
