import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._core.codes import look_up, weigh
from fastml._kernels.factorize import factorize_objects, factorize_rows


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("shape", [(0, 1), (1, 1), (300, 1), (5000, 2), (5000, 5)])
def test_items_are_numbered_in_order_of_first_appearance(dtype, shape):
    high_bits = 8 * np.dtype(dtype).itemsize - 5
    items = (np.random.default_rng(0).integers(32, size=shape, dtype=dtype) << high_bits)[::-1]
    _, firsts, inverse = np.unique(items, axis=0, return_index=True, return_inverse=True)
    objects = np.fromiter(map(tuple, items[::-1]), object)[::-1]
    for codes, found in factorize_rows(items), factorize_objects(objects, lambda: None):
        assert_array_equal(found, np.sort(firsts))
        assert_array_equal(found[codes], firsts[inverse.ravel()])


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("n_rows", [0, 1, 512, 1300])
def test_codes_of_any_type_are_looked_up_and_weighed(dtype, n_rows):
    rng = np.random.default_rng(0)
    slots, weights = rng.integers(5, size=n_rows), rng.random(n_rows)
    codes = np.where(slots < 4, slots, np.nan if dtype[0] == "f" else -1).astype(dtype)
    for values in np.arange(5) % 2 == 0, np.arange(5, dtype="f2"), np.arange(5) / 3:
        out = np.zeros((n_rows, 2), values.dtype)
        look_up(values, codes[::-1], out[:, 1])
        assert_array_equal(out, np.c_[np.zeros(n_rows), values[slots[::-1]]])
    assert_array_equal(weigh(codes, 4), np.bincount(slots, minlength=5))
    assert_array_equal(weigh(codes, 4, weights), np.bincount(slots, weights, 5))


def test_codes_out_of_range_count_as_gaps():
    assert weigh(np.array([0, 2, 1e18, -np.inf, np.inf]), 2).tolist() == [1, 0, 4]
