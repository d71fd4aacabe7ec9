import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from fastml._kernels.resample import RowSampler

GO, STOP = np.zeros(1, np.int32), np.ones(1, np.int32)
WEIGHTS = {
    "equal": np.full(49, 0.1),
    "rising": np.arange(1.0, 101),
    "one giant": np.append(np.ones(99), 5000),
    "skewed": 0.05 + np.random.default_rng(0).lognormal(0, 2, 300),
    "tiny": np.arange(1.0, 8) * 5e-324,
    "huge": np.arange(1.0, 8) * 1e306,
}


@pytest.mark.parametrize("n_rows", [2, 7, 1000])
def test_without_weights_all_rows_are_as_likely(n_rows):
    counts = RowSampler(n_rows).count_draws(1, 200_000, GO)
    assert counts.sum() == 200_000
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("name", WEIGHTS)
def test_rows_come_up_in_proportion_to_their_weights(name):
    weights, n_draws = WEIGHTS[name], 1_000_000
    counts = RowSampler(len(weights), weights).count_draws(2, n_draws, GO)
    assert stats.chisquare(counts, weights / weights.sum() * n_draws).pvalue > 1e-3


def test_draws_are_independent():
    counts = RowSampler(100_000).count_draws(3, 100_000, GO).astype(int)
    expected = np.append(stats.poisson.pmf(range(5), 1), stats.poisson.sf(4, 1))
    assert stats.chisquare(np.bincount(counts.clip(max=5)), expected * len(counts)).pvalue > 1e-3


@pytest.mark.parametrize("name", WEIGHTS)
def test_rows_of_weight_zero_are_as_if_absent(name):
    weights = WEIGHTS[name]
    padded = np.zeros(3 * len(weights))
    padded[1::3] = weights
    counts = RowSampler(len(padded), padded).count_draws(4, 5000, GO)
    assert_array_equal(counts[1::3], RowSampler(len(weights), weights).count_draws(4, 5000, GO))
    assert counts[1::3].sum() == counts.sum()


def test_equal_weights_draw_as_none_do():
    weighted = RowSampler(49, WEIGHTS["equal"]).count_draws(5, 1000, GO)
    assert_array_equal(weighted, RowSampler(49).count_draws(5, 1000, GO))


def test_the_seed_decides_the_draws():
    sampler = RowSampler(100)
    first, again, other = (sampler.count_draws(seed, 100, GO) for seed in (6, 6, 2**64 - 1))
    assert_array_equal(first, again)
    assert (first != other).any()


def test_a_stopped_job_ends_the_drawing():
    assert RowSampler(3).count_draws(0, 10**9, STOP).sum() < 10**6
