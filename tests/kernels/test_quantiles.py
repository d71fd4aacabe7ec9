from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml._kernels.quantiles import LeafMixer, list_by_leaf

GO, STOP = np.zeros(1, np.int32), np.ones(1, np.int32)
# Many of these equal a cumulative share exactly, where rounding must not tip the answer.
LEVELS = [Fraction(k, 60) for k in range(61)]
A_LEAF = st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 5)), min_size=1, max_size=12)


def as_tree(targets, weights):
    """A tree that is one leaf."""
    order = np.argsort(targets)
    listed = list_by_leaf(np.zeros(len(order), np.int64), targets[order], weights[order], 1)
    return np.array([0, len(order)], np.int32), *listed


def quantiles_of(trees, levels, stop=GO):
    found = np.full((1, len(levels)), np.nan)
    leaves = np.zeros((1, len(trees)), np.int64)
    LeafMixer(trees).find_quantiles(leaves, np.array(levels, float), found, stop)
    return found[0]


@given(st.lists(A_LEAF, min_size=1, max_size=9), st.sampled_from([1, 1e-300, 0.1, 1e300]))
def test_quantiles_match_exact_arithmetic(leaves, scale):
    shares = dict.fromkeys(range(-9, 10), 0)
    for leaf in leaves:
        for target, weight in leaf:
            shares[target] += Fraction(weight, len(leaves) * sum(w for _, w in leaf))
    targets = [target for target in shares if shares[target]]
    reached = np.cumsum([shares[target] for target in targets])
    expected = [targets[np.argmax(reached >= level)] for level in LEVELS]
    trees = [as_tree(*np.array(leaf, float).T * scale) for leaf in leaves]
    assert_array_equal(quantiles_of(trees, LEVELS), np.multiply(expected, scale))


def test_big_leaves_match_numpy():
    rng = np.random.default_rng(0)
    leaves = [(rng.normal(size=n), rng.random(n)) for n in (1, 2, 3, 1000, 50_000)]
    levels = [0, *rng.random(200), 1]
    expected = np.quantile(
        np.concatenate([targets for targets, _ in leaves]),
        levels,
        weights=np.concatenate([weights / weights.sum() for _, weights in leaves]),
        method="inverted_cdf",
    )
    assert_array_equal(quantiles_of([as_tree(*leaf) for leaf in leaves], levels), expected)


def test_the_ends_are_the_extremes_however_light():
    tree = as_tree(np.array([1.0, 2, 3]), np.array([1e-30, 1, 1e-30]))
    assert_array_equal(quantiles_of([tree], [0, 1e-9, 1 - 1e-9, 1]), [1, 2, 2, 3])


def test_rows_are_grouped_by_leaf_in_their_order():
    leaves, weights = np.array([4, 1, 4, 3, 1]), np.array([1.0, 2, 3, 4, 2])
    listed = list_by_leaf(leaves, np.array([10.0, 20, 30, 40, 50]), weights, 5)
    assert_array_equal(listed, [[20, 50, 40, 10, 30], [0.5, 1, 1, 0.25, 1]])


def test_a_stopped_job_ends_the_search():
    assert np.isnan(quantiles_of([as_tree(np.ones(1), np.ones(1))], [0.5], STOP)).all()


def test_a_level_is_found_alike_alone_and_among_others_in_any_order():
    rng = np.random.default_rng(1)
    trees = [as_tree(rng.integers(40, size=n) / 4, rng.random(n)) for n in (1, 7, 300, 900)]
    levels = [1, 0.5, *rng.random(40), 0.5, 0]
    assert_array_equal(quantiles_of(trees, levels), [quantiles_of(trees, [q])[0] for q in levels])
