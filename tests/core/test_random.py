import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._core.random import draw_seeds


def seed_globally(seed):
    np.random.seed(seed)  # noqa: NPY002


@pytest.mark.parametrize(
    "state", [int, np.uint8, np.random.RandomState, np.random.default_rng, seed_globally]
)
def test_seeds_repeat_extend_and_differ(state):
    seeds = draw_seeds(state(0), 1000)
    assert seeds.dtype == np.uint64
    assert_array_equal(draw_seeds(state(0), 7), seeds[:7])
    assert len({*seeds, *draw_seeds(state(1), 1000)}) == 2000


@pytest.mark.parametrize("state", [np.random.RandomState, np.random.default_rng, seed_globally])
def test_a_generator_gives_new_seeds_each_time(state):
    generator = state(0)
    assert draw_seeds(generator, 1) != draw_seeds(generator, 1)
