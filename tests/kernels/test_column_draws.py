"""`max_features` draws columns fairly, afresh at each node, from those that vary in it."""

from collections import Counter
from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import chisquare

from fastml.tree import DecisionTreeRegressor

UNLIKELY = 1e-4


def splits_by_seed(X, y, n_seeds, **parameters):
    model = DecisionTreeRegressor(**parameters)
    return np.array(
        [model.set_params(random_state=seed).fit(X, y).tree_.feature for seed in range(n_seeds)]
    )


@pytest.mark.parametrize(("n_columns", "max_features"), [(2, 1), (4, 2), (7, 3), (8, 1), (24, 17)])
def test_every_set_of_columns_is_equally_likely(n_columns, max_features):
    """All the columns tie, so the split shows the lowest of those drawn."""
    X = np.tile([[0], [1]], n_columns)
    roots = splits_by_seed(X, [0, 1], 600, max_features=max_features)[:, 0]
    chances = np.array([comb(n_columns - 1 - j, max_features - 1) for j in range(n_columns)])
    expected = chances / chances.sum() * len(roots)
    found, is_common = np.bincount(roots, minlength=n_columns), expected >= 5
    assert not found[chances == 0].any()
    scale = found[is_common].sum() / expected[is_common].sum()
    assert chisquare(found[is_common], expected[is_common] * scale).pvalue > UNLIKELY


def test_a_parent_and_its_children_draw_independently():
    X = np.tile(np.arange(4)[:, None], 3)
    splits = splits_by_seed(X, [0, 1, 10, 11], 800, max_features=1)
    counts = Counter(map(tuple, splits[:, [0, 1, 4]]))
    assert len(counts) == 27
    assert chisquare(list(counts.values())).pvalue > UNLIKELY


@pytest.mark.parametrize("n_columns", [4, 10, 24])
def test_the_nodes_of_one_tree_use_all_columns_alike(n_columns):
    X = np.tile(np.arange(4096)[:, None], n_columns)
    splits = splits_by_seed(X, np.arange(4096), 5, max_features=1)
    for tree in splits:
        assert chisquare(np.bincount(tree[tree >= 0], minlength=n_columns)).pvalue > UNLIKELY


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_constant_columns_do_not_use_up_the_draw(container):
    X = np.zeros((8, 100))
    X[:, 3], X[:, 4] = 7, np.nan
    X[:, 20], X[:, 90] = [0, 1] * 4, [0] * 4 + [1] * 4
    assert (splits_by_seed(container(X), X[:, 90], 50, max_features=2)[:, 0] == 90).all()


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("odd_value", [1, -1, np.nan])
def test_a_column_that_differs_in_a_single_row_is_still_drawn(container, odd_value):
    X, y = np.where(np.eye(40, dtype=bool), odd_value, 0), np.arange(40.0)
    model = DecisionTreeRegressor(max_features=1, random_state=0).fit(container(X), y)
    np.testing.assert_array_equal(model.predict(X), y)
