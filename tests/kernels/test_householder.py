import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml._core.design import Design
from fastml._core.schema import read_table
from fastml._kernels.householder import fold_design, fold_rows

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 70]


def triangle_of(rows):
    r = np.linalg.qr(rows, mode="r")
    return r * np.sign(r.diagonal())[:, None]


@pytest.mark.parametrize("q", WIDTHS)
@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 200])
def test_rows_fold_into_the_triangle_of_all_rows(q, n_rows):
    rng = np.random.default_rng(q)
    earlier, rows = rng.normal(size=(2 * q + 3, q)), rng.normal(size=(n_rows, q))
    root = triangle_of(earlier)
    fold_rows(rows, root)
    assert_allclose(root, triangle_of(np.vstack([earlier, rows])), atol=1e-12)


def test_two_triangles_merge():
    first, second = np.random.default_rng(0).normal(size=(2, 400, 150))
    root = triangle_of(first)
    fold_rows(triangle_of(second), root)
    assert_allclose(root, triangle_of(np.vstack([first, second])), atol=1e-12)


def test_many_copies_of_a_column_leave_the_next_one_exact():
    x, z = np.random.default_rng(0).integers(-3, 4, (2, 8)).astype(float)
    rows, root = np.column_stack([*[x] * 40, 0 * x, z]), np.zeros((42, 42))
    fold_rows(rows, root)
    assert_allclose(root.T @ root, rows.T @ rows, atol=1e-11)


@pytest.mark.parametrize("q", WIDTHS)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_design_is_centred_and_weighted_in_any_units(q, weighted):
    rng = np.random.default_rng(q)
    units = 10.0 ** rng.integers(-50, 50, q)
    X, (origin, offset) = rng.normal(size=(400, q)), rng.normal(size=(2, q))
    weights = rng.random(400) * (rng.random(400) < 0.7) if weighted else None
    table, root = read_table(X * units), np.zeros((q, q))
    layout, going = Design(table, table.indicators()).layout, np.zeros(1, np.int32)
    fold_design(layout, 5, 390, weights, origin * units, offset * units, root, going)
    rows = (X - origin - offset) * (np.sqrt(weights)[:, None] if weighted else 1)
    assert_allclose(root / units, triangle_of(rows[5:390]), atol=1e-12)
