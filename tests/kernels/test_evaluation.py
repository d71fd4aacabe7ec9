"""The kernels behind metrics and splitters, against NumPy, at sizes around their block widths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._kernels.folds import Shuffler, deal_groups, part_rows
from fastml._kernels.tally import add_pairs, mean_errors
from fastml._kernels.thresholds import count_pairs_below, part_by_class, sweep

pytestmark = pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 9, 16, 17, 513, 2049])


def test_mean_errors(size):
    targets, predicted, weights = np.random.default_rng(size).random((3, size))
    for guess, w in (predicted, weights), (None, weights), (predicted, None):
        errors = (targets - (targets[0] if guess is None else guess)) * 3 - 0.1
        expected = np.average([errors, abs(errors), errors**2], axis=1, weights=w)
        assert_allclose(mean_errors(targets, guess, w, 3, 0.1), [*expected, abs(errors).max()])


def test_pairs_outside_the_table_are_reported(size):
    truth, predicted = np.random.default_rng(size).integers(0, 3, (2, size))
    table = np.zeros((4, 3))
    assert add_pairs(truth, predicted.astype(np.int8), None, table, -1, 0)
    assert_array_equal(table.ravel(), np.bincount(3 * (truth + 1) + predicted, minlength=12))
    for stray in -2, 3, -(2**63), 2**63 - 1:
        truth[-1] = stray
        assert not add_pairs(truth, predicted, None, table, -1, 0)


@pytest.mark.parametrize("n_values", [1, 5, 10**6])
def test_ranking(size, n_values):
    rng = np.random.default_rng(size)
    scores, marks = rng.integers(0, n_values, size) * 1.0, rng.integers(0, 2, size, np.uint8)
    low, high = map(np.sort, part_by_class(scores, marks))
    assert_array_equal(low, np.sort(scores[marks == 0]))
    assert_array_equal(high, np.sort(scores[marks == 1]))
    assert count_pairs_below(low, high) == (low[:, None] < high).sum()
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    counts = [(side >= thresholds[:, None]).sum(1) for side in (low, high)]
    assert_array_equal(sweep(low, None, high, None), [thresholds, *counts])


def test_shuffles_are_numpys(size):
    ours, theirs = Shuffler(size), np.random.RandomState(size)
    for count in size, 0, 3 * size:
        assert_array_equal(ours.permutation(count), theirs.permutation(count))


def test_parting_rows(size):
    folds = np.random.default_rng(size).integers(0, 3, size, np.int32)
    for fold in range(4):
        rest, held = part_rows(folds, fold)
        assert_array_equal(rest, np.flatnonzero(folds != fold))
        assert_array_equal(held, np.flatnonzero(folds == fold))


def test_each_group_goes_where_it_adds_least_to_the_squared_loads(size):
    loads, held = np.random.default_rng(size).integers(0, 3, (size, 3)) * 1.0, np.zeros((4, 3))
    for load, fold in zip(loads, deal_groups(loads, 4), strict=True):
        growth = ((held + load) ** 2 - held**2).sum(1)
        assert fold == np.lexsort([held.sum(1), growth])[0]
        held[fold] += load
