import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from tests.ensemble.support import both_forests, draw_counts, problem, values


@both_forests
def test_growing_in_steps_gives_the_forest_and_the_score_of_one_fit(cls):
    X, y = problem(cls)
    stepped = cls(7, warm_start=True, random_state=0).fit(X, y)
    stepped = pickle.loads(pickle.dumps(stepped))
    stepped.set_params(n_estimators=40, oob_score=True).fit(X, y)
    whole = cls(40, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(values(stepped, -X), values(whole, -X))
    assert stepped.oob_score_ == whole.oob_score_


def test_new_trees_learn_from_the_new_rows_by_the_old_columns_and_levels():
    first = pd.DataFrame({"colour": ["blue", "green", "red"], "size": 0})
    forest = RandomForestRegressor(1, bootstrap=False, warm_start=True).fit(first, [0, 10, 20])
    second = pd.DataFrame({"size": 0, "colour": ["red", "green", "blue", "red"]})
    forest.set_params(n_estimators=2).fit(second[:2], [40, 30])
    assert_array_equal(forest.predict(second[:2]), [30, 20])
    assert [len(rows) for rows in forest.estimators_samples_] == [3, 2]
    with pytest.warns(UserWarning, match="'colour' has 'pink'") as caught:
        forest.set_params(n_estimators=3).fit(
            second.assign(colour=[*first.colour, "pink"]), [0] * 4
        )
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"lacks columns .* 'size'"):
        forest.set_params(n_estimators=4).fit(second[["colour"]], [0] * 4)


@pytest.mark.parametrize("labels", [["a", "b", "d"], ["a", "b", "b"], [0, 1, 2]])
def test_other_classes_are_refused(labels):
    X = [[0], [1], [2]]
    forest = RandomForestClassifier(2, warm_start=True).fit(X, ["a", "b", "c"])
    with pytest.raises(ValueError, match="classes of the earlier fit, 'a', 'b', 'c'"):
        forest.set_params(n_estimators=4).fit(X, labels)
    assert len(forest) == 2
    assert forest.classes_.tolist() == ["a", "b", "c"]


@both_forests
@pytest.mark.parametrize(("n_rows", "seed", "bootstrap"), [(150, 0, 1), (200, 1, 1), (200, 0, 0)])
def test_trees_of_other_rows_cannot_be_scored_out_of_bag(cls, n_rows, seed, bootstrap):
    forest = cls(2, warm_start=True, bootstrap=bool(bootstrap))
    forest.fit(*problem(cls, n_rows, seed=seed))
    with pytest.raises(ValueError, match="every tree to have been drawn from these rows"):
        forest.set_params(n_estimators=40, oob_score=True, bootstrap=True).fit(*problem(cls))


@both_forests
def test_n_estimators_must_rise(cls):
    X, y = problem(cls)
    forest = cls(3, warm_start=True).fit(X, y)
    members = list(forest)
    with pytest.warns(UserWarning, match="adds no trees") as caught:
        assert list(forest.fit(X, y)) == members
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="n_estimators=2 must be at least the 3 trees"):
        forest.set_params(n_estimators=2).fit(X, y)


@both_forests
@pytest.mark.parametrize("kept", [slice(3), slice(3, None), slice(None, None, 2), slice(0)])
def test_a_trimmed_forest_is_filled_up_with_trees_that_it_does_not_have(cls, kept):
    X, y = problem(cls)
    forest = cls(6, warm_start=True, random_state=0).fit(X, y)
    forest.estimators_ = forest.estimators_[kept]
    forest.fit(X, y)
    assert len(np.unique(draw_counts(forest, 200), axis=0)) == len(forest) == 6
    assert_allclose(values(forest, X), np.mean([values(tree, X) for tree in forest], axis=0))
