import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.ensemble import RandomForestRegressor
from fastml.exceptions import NotFittedError
from tests.ensemble.support import draw_counts, problem

X, Y = problem(RandomForestRegressor, 400)
LEVELS = [0, 1, *np.random.default_rng(0).random(9)]


def by_numpy(forest, X, y, weights, queries):
    """Weigh each training row by its share of the query's leaf, summed over the trees."""
    weights = draw_counts(forest, len(y)).T if forest.bootstrap else weights[:, None]
    homes, found = forest.apply(X), []
    for leaves in forest.apply(queries):
        mates = (homes == leaves) * weights
        shares = (mates / mates.sum(axis=0)).sum(axis=1)
        rows = shares > 0
        found.append(np.quantile(y[rows], LEVELS, weights=shares[rows], method="inverted_cdf"))
    return found


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"min_samples_leaf": 5},
        {"max_depth": 1},
        {"min_samples_split": 1000},
        {"ccp_alpha": 0.05},
        {"max_leaf_nodes": 9, "max_samples": 90},
        {"bootstrap": False, "max_features": 2, "max_depth": 4},
    ],
    ids=str,
)
@pytest.mark.parametrize("y", [Y, Y.round(), 1e9 + Y], ids=["distinct", "tied", "shifted"])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_match_numpy(params, y, weighted):
    weights = np.random.default_rng(1).normal(1, 1, 400).clip(0) if weighted else np.ones(400)
    forest = RandomForestRegressor(11, quantiles=True, random_state=0, **params)
    forest.fit(X, y, weights if weighted else None)
    expected = by_numpy(forest, X, y, weights, -X[:25])
    assert_array_equal(forest.predict_quantiles(-X[:25], LEVELS), expected)


def test_categories_gaps_and_sparse_rows_reach_their_leaves():
    frame = pd.DataFrame({"few": X[:, 0].round(), "many": X[:, 1].round(2), "gaps": X[:, 2]})
    frame = frame.mask(X[:, 2:] > 1).astype({"few": "category", "many": "category"})
    for table in (frame, sparse.csr_array(X * (X > 1.6))):
        forest = RandomForestRegressor(5, quantiles=True, min_samples_leaf=2, random_state=0)
        expected = by_numpy(forest.fit(table, Y), table, Y, None, table[:30])
        assert_array_equal(forest.predict_quantiles(table[:30], LEVELS), expected)


def test_a_level_that_is_reached_exactly_takes_the_lower_target():
    forest = RandomForestRegressor(7, bootstrap=False, quantiles=True)
    forest.fit(np.zeros((10, 1)), np.arange(1, 11))
    assert_array_equal(forest.predict_quantiles([[0]], np.arange(1, 11) / 10)[0], np.arange(1, 11))


def test_the_mean_of_the_quantiles_is_the_prediction():
    forest = RandomForestRegressor(9, quantiles=True, max_depth=3, random_state=0).fit(X, Y)
    found = forest.predict_quantiles(X[:9], (np.arange(5000) + 0.5) / 5000)
    assert_allclose(found.mean(axis=1), forest.predict(X[:9]), atol=2e-3)


def test_intervals_cover_new_rows_and_follow_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (12_000, 1))
    y = rng.normal(0, x[:, 0])
    forest = RandomForestRegressor(30, quantiles=True, min_samples_leaf=100, random_state=0)
    low, high = forest.fit(x[:6000], y[:6000]).predict_quantiles(x[6000:], [0.05, 0.95]).T
    assert np.mean((low <= y[6000:]) & (y[6000:] <= high)) == pytest.approx(0.9, abs=0.025)
    assert np.corrcoef(high - low, x[6000:, 0])[0, 1] > 0.9


def test_quantiles_follow_pickling_trimming_and_warm_starts():
    y = Y.copy()
    forest = RandomForestRegressor(4, quantiles=True, warm_start=True, random_state=0).fit(X, y)
    expected = forest.predict_quantiles(X, 0.3)
    y[:] = 0
    assert expected.shape == (400,)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict_quantiles(X, 0.3), expected)
    assert forest.set_params(n_estimators=8).fit(X, Y + 100).predict_quantiles(X, 0.6).min() > 80
    del forest.estimators_[4:]
    assert_array_equal(forest.predict_quantiles(X, 0.3), expected)


@pytest.mark.parametrize("levels", [-0.1, [5, 95], np.nan, [], [[0.5]], "0.5", None, True])
def test_levels_must_be_numbers_from_0_to_1(levels):
    forest = RandomForestRegressor(1, quantiles=True).fit(X, Y)
    with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
        forest.predict_quantiles(X, levels)


def test_the_forest_must_have_kept_its_targets():
    with pytest.raises(NotFittedError):
        RandomForestRegressor(quantiles=True).predict_quantiles(X, 0.5)
    with pytest.raises(ValueError, match="fitted with quantiles=True"):
        RandomForestRegressor(1).fit(X, Y).set_params(quantiles=True).predict_quantiles(X, 0.5)


@pytest.mark.parametrize(
    "damage", [np.diff, np.negative, np.ravel, np.float32, lambda rows: rows * np.nan]
)
def test_damaged_targets_are_refused(damage):
    forest = RandomForestRegressor(1, quantiles=True, max_depth=2).fit(X, Y)
    origin = forest[0]._origin
    forest[0]._origin = origin._replace(leaf_targets=damage(origin.leaf_targets))
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(forest)).predict_quantiles(X, 0.5)
