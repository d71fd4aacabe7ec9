import numpy as np
import pytest
from numpy.testing import assert_array_equal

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
