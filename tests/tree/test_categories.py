"""Trees on text and categorical columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.tree_oracle import assert_same_splits, new_tree
from tests.tree_samples import draw_targets, each_task, generator


def shops(codes):
    return pd.DataFrame({"shop": pd.Categorical([f"shop {code:04}" for code in codes])})


def colours(*values):
    return pd.DataFrame({"colour": values})


def test_one_split_parts_levels_that_alternate():
    X = colours("amber", "blue", "cyan", "dun", None)
    model = DecisionTreeClassifier().fit(X, [0, 1, 0, 1, 0])
    left = model.tree_.left_levels(0)
    assert model.get_n_leaves() == 2
    assert np.isnan(model.tree_.threshold[0])
    assert left[0] == left[2] == model.tree_.missing_go_to_left[0] != left[1] == left[3]
    assert_array_equal(model.predict(X), [0, 1, 0, 1, 0])


@each_task
@pytest.mark.parametrize("n_levels", [4, 100])
def test_an_ordered_category_is_split_like_its_positions(criterion, n_classes, n_levels):
    rng = generator(criterion, n_classes, n_levels)
    codes = rng.permutation(np.arange(600) % (n_levels + 1) - 1)
    names = [f"grade {number}" for number in rng.permutation(n_levels)]
    frame = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, names, ordered=True)})
    positions = np.where(codes < 0, np.nan, codes)[:, None]
    y = draw_targets(rng, positions, n_classes, noise=1)
    by_grade, by_position = (new_tree(criterion).fit(X, y) for X in (frame, positions))
    assert_same_splits(by_grade.tree_, by_position.tree_)
    assert_array_equal(by_grade.apply(frame), by_position.apply(positions))
    expected = np.arange(n_levels) <= by_position.tree_.threshold[0]
    assert_array_equal(by_grade.tree_.left_levels(0), expected)


@pytest.mark.parametrize("n_levels", [2, 64, 65, 300])
@pytest.mark.parametrize("gap_target", [0, 1, 2])
def test_an_unseen_level_goes_where_gaps_went(n_levels, gap_target):
    codes = np.arange(4 * n_levels) % n_levels
    X, y = shops(codes), codes % 2
    X.loc[:1, "shop"], y[:2] = None, gap_target
    model = DecisionTreeRegressor().fit(X, y)
    assert_array_equal(model.predict(X), y)
    with pytest.warns(UserWarning, match="'shop' has 'shop 9999'"):
        assert model.predict(shops([9999])) == gap_target


@pytest.mark.parametrize(("weights", "expected"), [([1, 1, 1], 5), ([1, 1, 3], 9)])
def test_without_training_gaps_an_unseen_level_joins_the_heavier_child(weights, expected):
    model = DecisionTreeRegressor().fit(colours("red", "red", "blue"), [5, 5, 9], weights)
    assert model.predict(colours(None)) == expected
    with pytest.warns(UserWarning, match="colour"):
        assert model.predict(colours("green")) == expected


@pytest.mark.parametrize("y", [[0, 0, 1, 100], [1, 1, 0, 100]])
def test_a_level_that_a_node_never_saw_joins_its_heavier_child(y):
    X = colours("red", "red", "blue", "green")
    X.insert(0, "size", [1, 1, 1, 2])
    model = DecisionTreeRegressor().fit(X, y)
    assert model.predict(X.assign(size=1))[3] == y[0]


def test_a_level_of_zero_weight_is_unseen():
    model = DecisionTreeRegressor().fit(colours("red", "blue", "green"), [1, 2, 3], [2, 1, 0])
    with pytest.warns(UserWarning, match="green"):
        assert model.predict(colours("green")) == 1


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("squared_error", 2), ("gini", 2), ("gini", 4)]
)
def test_levels_that_decide_the_target_are_grouped_however_many(criterion, n_classes):
    rng = generator(criterion, n_classes)
    codes = rng.permutation(5000) % 500
    y = rng.integers(0, n_classes, 500)[codes]
    model = new_tree(criterion).fit(shops(codes), y)
    assert model.get_n_leaves() == n_classes
    assert_array_equal(model.predict(shops(codes)), y)


def test_noisy_effects_of_many_levels_are_learned_by_a_shallow_tree():
    rng = generator("effects")
    effects, codes = rng.normal(size=300), rng.permutation(9000) % 300
    model = DecisionTreeRegressor(max_depth=4)
    model.fit(shops(codes), effects[codes] + rng.normal(size=9000))
    assert model.score(shops(range(300)), effects) > 0.9


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("squared_error", 0), ("gini", 2), ("gini", 3)]
)
@pytest.mark.parametrize("rows_a_level", [1, 2, 5])
def test_many_levels_of_noise_do_not_beat_a_weak_real_signal(criterion, n_classes, rows_a_level):
    rng = generator(criterion, n_classes, rows_a_level)
    X = shops(rng.permutation(4000) // rows_a_level).assign(size=rng.normal(size=4000))
    y = 0.3 * X["size"] + rng.normal(size=4000)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    assert new_tree(criterion, max_depth=1).fit(X, y).tree_.feature[0] == 1


def test_one_extreme_row_does_not_move_its_level_past_well_measured_ones():
    rng = generator("extreme")
    codes = np.append(np.arange(8000) % 80, 80)
    y = np.where(codes % 2, 0.4, -0.4) + rng.normal(size=len(codes))
    y[-1] = 4
    order = DecisionTreeRegressor(max_depth=1).fit(shops(codes), y).tree_.level_ranks
    assert order[0:80:2].max() < order[80] < order[1:80:2].min()


@each_task
def test_integer_weights_repeat_rows_in_the_order_of_many_levels(criterion, n_classes):
    rng = generator(criterion, n_classes)
    codes, repeats = rng.integers(0, 150, 900), rng.integers(0, 4, 900)
    y = draw_targets(rng, codes[:, None], n_classes, noise=1)
    weighted = new_tree(criterion).fit(shops(codes), y, repeats)
    X = shops(codes.repeat(repeats))
    repeated = new_tree(criterion).fit(X, y.repeat(repeats))
    assert_array_equal(weighted.tree_.level_ranks, repeated.tree_.level_ranks)
    assert_array_equal(weighted.apply(X), repeated.apply(X))


@pytest.mark.parametrize(
    ("scale", "shift", "weight_scale"),
    [(1e-9, 0, 1), (1, 1e9, 1), (1e130, 0, 1), (1, 0, 1e-200), (1, 0, 1e-9), (1, 0, 1e200)],
)
def test_the_order_of_many_levels_has_no_units(scale, shift, weight_scale):
    rng = generator("units")
    codes, weights = rng.integers(0, 100, 500), rng.uniform(0.5, 2, 500)
    y = (8 * (rng.normal(size=100)[codes] + 2 * rng.normal(size=500))).round()
    model = DecisionTreeRegressor(max_depth=1)
    expected = model.fit(shops(codes), y, weights).tree_.level_ranks
    model.fit(shops(codes), y * scale + shift, weights * weight_scale)
    assert_array_equal(model.tree_.level_ranks, expected)
