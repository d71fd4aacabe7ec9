"""Kernel values, sums of them and the dual solver, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._kernels.expansion import PADDING, SQUARE, Expansion, fill_square
from fastml._kernels.smo import Outcome, Solver
from fastml.svm._kernel import Kernel, learn_kernel
from tests.svm.oracle import KERNELS, assert_optimal, kernel_matrix, noisy

STOP = np.zeros(1, np.int32)


def prepared(n_rows, layout, kernel, gamma=1, coef0=0.0, degree=3):
    X, _, targets = noisy(n_rows, *{"dense": (7, 1, 1), "sparse": (40, 1, 0.2)}[layout])
    table, ids = sparse.csr_array(X) if layout == "sparse" else X, np.arange(n_rows, dtype=np.int32)
    learned = learn_kernel(kernel, gamma, coef0, degree, table, None, ids, None)
    placed = X - learned.centre
    return learned, table, ids, kernel_matrix(placed, placed, kernel, gamma, coef0, degree), targets


every_kernel = pytest.mark.parametrize("settings", KERNELS.values(), ids=KERNELS)
every_layout = pytest.mark.parametrize("layout", ["dense", "sparse"])


@every_kernel
@every_layout
@pytest.mark.parametrize("n_rows", [2, 7, PADDING + 1, SQUARE + 3])
def test_the_whole_matrix(settings, layout, n_rows):
    kernel, table, ids, expected, _ = prepared(n_rows, layout, **settings)
    out = np.full((n_rows, n_rows + PADDING), np.nan)
    for top in range(0, n_rows, SQUARE):
        for left in range(0, top + 1, SQUARE):
            fill_square(kernel, table, ids, top, left, out)
    assert_allclose(out[:, :n_rows], expected, rtol=1e-12, atol=1e-13)


@every_kernel
@every_layout
def test_sums_by_group_are_the_same_alone_and_in_a_batch(settings, layout):
    kernel, table, ids, K, _ = prepared(600, layout, **settings)
    sizes, coefficients = np.array([1, 0, 40, 559]), np.random.default_rng(0).normal(size=(3, 600))
    expansion = Expansion(kernel, table, ids, sizes, coefficients)
    sums, alone = np.zeros((103, 4, 3)), np.zeros((1, 4, 3))
    expansion.add_sums(kernel, table, 5, sums, STOP)
    expansion.add_sums(kernel, table, 6, alone, STOP)
    for group, members in enumerate(np.split(ids, sizes.cumsum()[:-1])):
        assert_allclose(sums[:, group], K[5:108, members] @ coefficients[:, members].T, atol=1e-10)
    assert_array_equal(alone[0], sums[1])


@pytest.mark.parametrize("is_far", [False, True])
def test_the_exponential_over_its_whole_range(is_far):
    queries = np.r_[np.linspace(0, 45, 5000), 50, 1e100, 1e300][:, None]
    kernel, origin = Kernel("rbf", np.zeros(1), is_far=is_far), np.zeros((1, 1))
    values = np.zeros((len(queries), 1, 1))
    expansion = Expansion(kernel, origin, np.array([0]), np.array([1]), np.ones((1, 1)))
    expansion.add_sums(kernel, queries, 0, values, STOP)
    assert_allclose(values[:-3, 0], np.exp2(-(queries[:-3] ** 2) / 2), rtol=2e-15)
    assert (values[0], values[-3:].any()) == (1, False)


@every_kernel
@every_layout
@pytest.mark.parametrize("narrow_below", [0, 1e9])
def test_the_solver_s_answer_is_exact_and_does_not_depend_on_the_cache(
    settings, layout, narrow_below
):
    kernel, table, ids, K, targets = prepared(700, layout, **settings)
    highs, found = np.where(ids % 9, 2.0, 0), []
    for n_bytes, n_cells in [(0, 1e3), (100_000, 1e3), (100_000, 1), (10**7, 1e3)]:
        solver = Solver(
            *(kernel._replace(n_cells=n_cells), table, ids, targets, -highs, highs),
            *(np.array([0, len(ids)]), 0.1),
            tolerance=1e-8,
            budgets=np.array([10**7]),
            narrow_below=narrow_below,
            shrinks=True,
            cache=np.full(n_bytes, 255, np.uint8),
            stop=STOP,
            progress=np.zeros(1, np.int64),
        )
        solver.work()
        multipliers, residuals, (intercept,), _, _, (outcome,) = solver.results()
        assert outcome == Outcome.SOLVED
        found.append(multipliers)
    assert (found == found[0]).all()
    assert_allclose(residuals, targets - K @ found[0], atol=1e-10)
    assert_optimal(K, targets, -highs, highs, 0.1, found[0], intercept, 1e-8)
