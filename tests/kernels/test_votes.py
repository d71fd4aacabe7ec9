import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.multiclass import _ovr_decision_function

from fastml._core.votes import Stakes, Tally, pair_stakes
from fastml._kernels.votes import add_votes, as_shares, first_best


@pytest.mark.parametrize("n_rows", [1, 7, 512, 513, 1100])
def test_a_tally_in_parts_counts_each_members_vote_and_margin(n_rows):
    rng = np.random.default_rng(0)
    code = rng.integers(-1, 2, (5, 9), dtype=np.int8)
    margins = rng.integers(-3, 4, (9, n_rows)) / 2
    tally = Tally(5, n_rows)
    for start, stop in (0, 4), (4, 9):
        tally.add(Stakes.of_code(code).between(start, stop), margins[start:stop])
    assert_array_equal(tally.wins, (code[:, :, None] == np.where(margins > 0, 1, -1)).sum(axis=1))
    assert_array_equal(tally.confidence, code @ margins)


@pytest.mark.parametrize("n_classes", [2, 3, 8])
def test_pairwise_votes_are_scikit_learns(n_classes):
    margins = np.random.default_rng(0).normal(size=(50, n_classes * (n_classes - 1) // 2)).round(1)
    expected = _ovr_decision_function(margins > 0, margins, n_classes)
    tally = Tally(n_classes, len(margins))
    tally.add(pair_stakes(n_classes), margins.T)
    assert_allclose(tally.ranking(), expected, atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 512, 1100])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("divisors", [None, np.array([0.5, 3, np.inf])], ids=["plain", "divided"])
def test_winners_and_shares_are_numpys(n_rows, order, divisors):
    scores = np.random.default_rng(0).integers(0, 4, (n_rows, 3)).astype(float, order)
    divided = scores if divisors is None else scores / divisors
    assert_array_equal(first_best(scores, divisors), divided.argmax(axis=1))
    assert_array_equal(first_best(-1 - scores), scores.argmin(axis=1))
    even = np.where(divided.any(axis=1, keepdims=True), divided, 1)
    assert_allclose(as_shares(scores, divisors), even / even.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("kernel", [first_best, as_shares])
def test_divisors_must_match_the_columns(kernel):
    with pytest.raises(ValueError, match="3 columns for 2 classes"):
        kernel(np.ones((4, 3)), np.ones(2))


def test_votes_add_their_weight_to_one_class_a_row():
    totals = np.ones((3, 4))
    add_votes(np.array([2, 0, 0, 1]), 0.5, totals)
    assert_array_equal(totals, 1 + np.eye(3)[:, [2, 0, 0, 1]] / 2)
    with pytest.raises(ValueError, match="1 labels for 4 rows"):
        add_votes(np.array([2]), 0.5, totals)
