import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml._kernels.canonical import is_canonical


@pytest.mark.parametrize("index", [np.int32, np.int64])
@given(st.lists(st.lists(st.integers(-1, 8), max_size=3), min_size=1, max_size=4), st.booleans())
def test_rows_must_rise_within_the_columns(index, rows, tidied):
    if tidied:
        rows = [sorted({column % 8 for column in row}) for row in rows]
    columns = np.array([column for row in rows for column in row], index)
    starts = np.cumsum([0, *map(len, rows)], dtype=index)
    expected = all(row == sorted(set(row) & set(range(8))) for row in rows)
    assert is_canonical(np.ones(len(columns)), columns, starts, 8) == expected


@pytest.mark.parametrize("starts", [[0, 4], [-1, 3], [0, 2, 1, 3], [0, 10**9, 3], [0, -5, 3]])
def test_row_starts_must_rise_within_the_values(starts):
    assert not is_canonical(np.ones(3), np.arange(3), np.array(starts), 8)


def test_a_stored_zero_is_untidy():
    assert not is_canonical(np.array([1, 0], np.float32), np.arange(2), np.array([0, 2]), 8)
