"""Ranks of columns and of whole tables, against `np.unique`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from fastml._core.ranks import rank_table
from fastml._core.schema import read_table
from fastml._core.threads import Job
from fastml._kernels.ranks import ColumnRanker, interleave
from tests.tree_samples import COLUMNS, generator

EXTREMES = [0.0, -0.0, 5e-324, -5e-324, np.finfo(float).max, np.finfo(float).min, np.nan, -np.nan]


def expected_ranks(values):
    return np.unique(values, return_inverse=True)[1] + 1


def as_numbers(ranks):
    return ranks.padded @ 256 ** np.arange(ranks.padded.shape[1])


def check(ranker, values):
    assert_array_equal(ranker.rank(values), expected_ranks(values))
    assert ranker.n_distinct == len(np.unique(values[~np.isnan(values)]))
    assert ranker.has_gaps == np.isnan(values).any()
    assert ranker.has_infinity == np.isinf(values).any()


def ranks_of_table(X, n_jobs=1):
    with Job(n_jobs, cost=1, label="Ranking") as job:
        return rank_table(read_table(X), job)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 255, 256, 511, 512, 513, 1024, 3000, 20_000])
def test_one_ranker_serves_columns_of_every_kind(n_rows):
    rng, ranker = generator(n_rows), ColumnRanker(n_rows)
    for draw in COLUMNS.values():
        values = draw(rng, n_rows).astype(np.float64)
        check(ranker, values)
        for strays in ([np.nan], EXTREMES, [np.inf, np.nan], [-np.inf]):
            check(ranker, np.where(rng.random(n_rows) < 0.05, rng.choice(strays, n_rows), values))
    check(ranker, np.full(n_rows, np.nan))


@pytest.mark.parametrize("n_distinct", [100, 2047, 4096, 8191, 8192, 8193, 9000, 20_000])
@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_any_number_of_distinct_values(n_distinct, order):
    rng = generator(n_distinct)
    values = np.sort(rng.normal(size=n_distinct)).repeat(4)
    values = {"ascending": values, "descending": values[::-1], "shuffled": rng.permutation(values)}
    check(ColumnRanker(4 * n_distinct), values[order])


@pytest.mark.parametrize("n_rows", [700, 4096, 30_000])
def test_values_that_differ_in_their_last_bits_stay_apart_beside_far_ones(n_rows):
    rng = generator(n_rows)
    centres = rng.choice([-1e300, -1.0, 1e-300, 3.0, 1e300], n_rows)
    values = centres * (1 + rng.integers(0, n_rows, n_rows) * 2.0**-52)
    check(ColumnRanker(n_rows), values)
    values[::9] = np.nan
    check(ColumnRanker(n_rows), values)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4"])
@pytest.mark.parametrize("step", [1, 3, -1])
def test_every_dtype_and_stride(dtype, step):
    rng = generator(dtype)
    if dtype[0] == "f":
        values = rng.normal(size=6000).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        values = rng.integers(max(limits.min, -(2**53)), min(limits.max, 2**53), 6000, dtype, True)
    check(ColumnRanker(len(values[::step])), values[::step])


@pytest.mark.parametrize(
    ("n_distinct", "n_bytes"), [(1, 1), (254, 1), (255, 2), (65_534, 2), (65_535, 3), (70_000, 3)]
)
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_table_takes_the_narrowest_ranks_that_leave_room_for_gaps(n_distinct, n_bytes, n_jobs):
    rng = generator(n_distinct)
    widest = rng.permutation(np.append(np.arange(n_distinct), [np.nan, np.nan]))
    X = np.column_stack([widest % 7, widest, np.zeros(len(widest)), -widest, widest % 200])
    ranks = ranks_of_table(X, n_jobs)
    expected = np.column_stack([expected_ranks(column) for column in X.T])
    assert ranks.padded.shape[1] == n_bytes
    assert_array_equal(as_numbers(ranks)[: X.size].reshape(X.shape), expected)
    assert_array_equal(ranks.gap_ranks, expected.max(axis=0) + ~np.isnan(X).any(axis=0))
    assert ranks.has_gaps


def test_ranks_of_four_bytes_are_laid_side_by_side():
    columns = [np.array([1, 2**24, 2**30], np.uint32), np.array([65_535, 1, 2], np.uint16)]
    table = np.empty((3, 2, 4), np.uint8)
    interleave(columns, table, 0, 3)
    assert_array_equal(table.view(np.uint32)[..., 0].T, columns)


@pytest.mark.parametrize("stored", [[], [2, 1], [-1, -2], [3, np.nan, 5e-324, -4, 3]])
def test_stored_values_are_ranked_around_zero(stored):
    places = np.arange(len(stored))
    ranks = ranks_of_table(csr_array((np.array(stored, float), (places, places)), (9, 9)))
    assert [*as_numbers(ranks)[: len(stored)], ranks.zero_rank] == list(
        expected_ranks([*stored, 0])
    )
    assert ranks.has_gaps == np.isnan(stored).any()


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("n_rows", [5, 5000])
def test_infinity_is_refused_with_its_column(container, n_rows):
    X = generator(n_rows).normal(size=(n_rows, 4))
    X[-1, 2] = -np.inf
    with pytest.raises(ValueError, match="x2"):
        ranks_of_table(container(X))


@pytest.mark.parametrize(
    ("n_distinct", "shift"), [(1, 0), (256, 0), (257, 1), (511, 1), (512, 2), (70_000, 9)]
)
def test_a_sketch_is_as_fine_as_a_byte_allows(n_distinct, shift):
    x = np.arange(70_000) % n_distinct
    sketch = ranks_of_table(x[:, None]).sketch
    assert sketch.shifts[0] == shift
    assert_array_equal(sketch.codes[0], np.ceil(x / 2**shift))
