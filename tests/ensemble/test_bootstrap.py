import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from fastml.tree import DecisionTreeRegressor
from tests.ensemble.support import both_forests, draw_counts, problem, values

X, LABELS = problem(RandomForestClassifier, 60)
WEIGHTS = np.arange(60) % 4 * 1.5


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "chances"),
    [
        (None, None, np.ones(60)),
        (WEIGHTS, None, WEIGHTS),
        (None, {0: 0, 1: 5}, np.array([0, 5, 1])[LABELS]),
        (WEIGHTS, {2: 3}, WEIGHTS * np.array([1, 1, 3])[LABELS]),
        (WEIGHTS, "balanced", WEIGHTS / np.bincount(LABELS, WEIGHTS)[LABELS]),
        (WEIGHTS, "balanced_subsample", WEIGHTS),
    ],
)
def test_rows_are_drawn_in_proportion_to_their_weights(sample_weight, class_weight, chances):
    forest = RandomForestClassifier(300, class_weight=class_weight, random_state=0)
    counts = draw_counts(forest.fit(X, LABELS, sample_weight), 60)
    present = chances > 0
    assert_array_equal(counts.sum(axis=1), present.sum())
    assert not counts[:, ~present].any()
    assert len(np.unique(counts, axis=0)) == 300
    expected = chances[present] / chances.sum() * counts.sum()
    assert stats.chisquare(counts.sum(axis=0)[present], expected).pvalue > 1e-3


@both_forests
def test_each_tree_is_the_tree_of_its_drawn_rows_with_no_further_weight(cls):
    X, y = problem(cls, 60, n_columns=2)
    forest = cls(5, max_features=None, max_depth=1, random_state=0).fit(X, y, WEIGHTS)
    for member, counts in zip(forest, draw_counts(forest, 60), strict=True):
        alone = type(member)(max_depth=1).fit(X, y, counts)
        assert_allclose(values(member, X), values(alone, X))
        assert member.tree_.weighted_n_node_samples[0] == counts.sum()


def test_balanced_subsample_evens_out_the_classes_that_each_tree_drew():
    labels = np.append(LABELS[:-1], 3)
    forest = RandomForestClassifier(20, class_weight="balanced_subsample", random_state=0)
    n_classes = set()
    for member, rows in zip(forest.fit(X, labels), forest.estimators_samples_, strict=True):
        drawn = np.isin(forest.classes_, labels[rows])
        assert_allclose(member.tree_.value[0, 0], drawn / drawn.sum())
        n_classes.add(drawn.sum())
    assert n_classes == {3, 4}


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_without_a_bootstrap_the_trees_take_the_weights(class_weight):
    forest = RandomForestClassifier(3, bootstrap=False, class_weight=class_weight)
    for member in forest.fit(X, LABELS, WEIGHTS):
        assert_allclose(member.tree_.value[0, 0], 1 / 3)
        assert member.tree_.weighted_n_node_samples[0] == pytest.approx(WEIGHTS.sum())
    assert_array_equal(forest.estimators_samples_, [np.arange(60)] * 3)


def test_with_every_row_and_column_a_forest_is_one_tree():
    X, y = problem(RandomForestRegressor)
    forest = RandomForestRegressor(3, bootstrap=False, max_depth=2).fit(X, y)
    assert_allclose(forest.predict(-X), DecisionTreeRegressor(max_depth=2).fit(X, y).predict(-X))


@pytest.mark.parametrize(
    ("max_samples", "weights", "n_draws"),
    [
        (7, None, 7),
        (np.int8(100), WEIGHTS, 100),
        (1, None, 1),
        (1.0, None, 60),
        (0.26, None, 15),
        (2.5, None, 150),
        (1e-9, None, 1),
        (0.5, WEIGHTS, 67),
    ],
)
def test_max_samples_is_a_count_or_a_share_of_the_weight(max_samples, weights, n_draws):
    forest = RandomForestClassifier(2, max_samples=max_samples).fit(X, LABELS, weights)
    assert [len(rows) for rows in forest.estimators_samples_] == [n_draws] * 2


def test_a_share_of_normalised_weights_is_warned_of():
    with pytest.warns(UserWarning, match="draws only 1 of 60 rows") as caught:
        RandomForestClassifier(2, max_samples=0.8).fit(X, LABELS, np.full(60, 1 / 60))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_samples": 10**400}, "more than 8,589,934,592 rows"),
        ({"max_samples": 1e308}, "more than 8,589,934,592 rows"),
        ({"max_samples": 5, "bootstrap": False}, "max_samples needs bootstrap=True"),
        ({"oob_score": True, "bootstrap": False}, "oob_score needs bootstrap=True"),
    ],
)
def test_impossible_draws_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**params).fit(X, LABELS)


def test_the_drawn_rows_outlast_pickling_and_the_callers_weights():
    weights = WEIGHTS.copy()
    forest = RandomForestClassifier(3).fit(X, LABELS, weights)
    drawn = forest.estimators_samples_
    weights[:] = 1
    assert_array_equal(pickle.loads(pickle.dumps(forest)).estimators_samples_, drawn)
