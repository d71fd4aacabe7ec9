import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from fastml._core.softmax import softmax


@pytest.mark.parametrize("shape", [(1, 2), (700, 3), (17, 2), (41, 26), (3, 600)])
@pytest.mark.parametrize("scale", [0, 1, 1000])
def test_softmax_matches_scipy(shape, scale):
    scores = np.random.default_rng(0).normal(size=shape) * scale
    scores[0, 0] = -np.inf
    assert_allclose(softmax(scores), special.softmax(scores, axis=1), rtol=1e-13, atol=1e-300)
    assert_allclose(softmax(scores, log=True), special.log_softmax(scores, axis=1), atol=1e-14)


def test_log_odds_keep_their_digits_in_both_tails():
    odds = np.array([-700, -40, 0, 1e-9, 40, 700])
    both = np.column_stack([-odds, odds])
    assert_allclose(softmax(odds), special.expit(both), rtol=1e-13)
    assert_allclose(softmax(odds, log=True), special.log_expit(both), rtol=1e-13)


def test_infinite_log_odds_are_certain():
    assert softmax(np.array([-np.inf, np.inf])).tolist() == [[1, 0], [0, 1]]
