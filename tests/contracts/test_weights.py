"""A weight of zero is an absent row, and an integer is a repeated row."""

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit

from .support import (
    assert_close,
    converged,
    every_estimator,
    make,
    numeric_problem,
    outputs,
    parameters_of,
)


@every_estimator
def test_unit_weights_change_nothing(cls):
    X, y, queries = numeric_problem(cls)
    weighted = make(cls).fit(X, y, sample_weight=np.ones(len(y)))
    assert_close(outputs(weighted, queries), outputs(make(cls).fit(X, y), queries))


@every_estimator
@pytest.mark.parametrize("fractional", [False, True])
def test_a_row_of_zero_weight_is_absent(cls, fractional):
    X, y, queries = numeric_problem(cls)
    rng = np.random.default_rng(1)
    present = rng.random(len(y)) < 0.7
    weights = present * (rng.uniform(0.5, 2, len(y)) if fractional else 1)
    X[~present] += 2  # Values of their own, which would move thresholds if they were seen.
    y[~present] = rng.permutation(y[~present])
    without = make(cls).fit(X[present], y[present], sample_weight=weights[present])
    weighted = make(cls).fit(X, y, sample_weight=weights)
    assert_close(outputs(weighted, queries), outputs(without, queries))


@every_estimator
def test_an_integer_weight_is_a_repeated_row_unless_rows_are_drawn(cls):
    X, y, queries = numeric_problem(cls)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    # Neighbours are counted by row, which makes no difference to the nearest one.
    settings = {"bootstrap": False, "n_neighbors": 1, **converged(cls)}
    weighted, repeated = make(cls, **settings), make(cls, **settings)
    if "final_estimator" in parameters_of(cls):  # A row's copies must share its fold.
        folds = np.arange(len(y)) % 2
        weighted.set_params(cv=PredefinedSplit(folds))
        repeated.set_params(cv=PredefinedSplit(folds.repeat(counts)))
    weighted.fit(X, y, sample_weight=counts)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_close(outputs(weighted, queries), outputs(repeated, queries))


@every_estimator
def test_score_counts_rows_by_weight(cls):
    X, y, _ = numeric_problem(cls)
    model = make(cls).fit(X[:60], y[:60])
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    expected = model.score(X.repeat(counts, axis=0), y.repeat(counts))
    assert model.score(X, y, sample_weight=counts) == pytest.approx(expected)
