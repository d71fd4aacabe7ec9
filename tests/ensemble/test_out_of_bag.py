import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from tests.ensemble.support import both_forests, draw_counts, problem, values


def kept_values(forest):
    if isinstance(forest, RandomForestClassifier):
        return forest.oob_decision_function_
    return forest.oob_prediction_[:, None]


@both_forests
@pytest.mark.parametrize("n_trees", [3, 64, 65, 140])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:Every tree drew")
def test_each_row_is_predicted_and_scored_by_the_trees_that_did_not_draw_it(cls, n_trees, weighted):
    X, y = problem(cls, 700)
    X[::9, 0] = np.nan
    weights = np.arange(700) % 3 if weighted else np.ones(700)
    forest = cls(n_trees, oob_score=True, min_samples_leaf=3, random_state=0)
    forest.fit(X, y, weights if weighted else None)
    votes = ((draw_counts(forest, 700) == 0) & (weights > 0))[..., None]
    with np.errstate(invalid="ignore"):
        expected = (votes * [values(member, X) for member in forest]).sum(0) / votes.sum(0)
    assert_allclose(kept_values(forest), expected, atol=1e-12)

    rows = votes.any(axis=0)[:, 0]
    if cls is RandomForestClassifier:
        metric, predicted = metrics.accuracy_score, kept_values(forest).argmax(axis=1)
    else:
        metric, predicted = metrics.r2_score, expected[:, 0]
    score = metric(y[rows], predicted[rows], sample_weight=weights[rows])
    assert forest.oob_score_ == pytest.approx(score)


def test_rows_that_every_tree_drew_have_no_prediction_and_stay_out_of_the_score():
    forest = RandomForestRegressor(1, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match=r"Every tree drew \d of the 10 rows") as caught:
        forest.fit(np.arange(10)[:, None], np.full(10, 100))
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(forest.oob_prediction_, np.where(draw_counts(forest, 10)[0], np.nan, 100))
    assert forest.oob_score_ == 1


@both_forests
def test_with_no_row_left_out_there_is_no_score(cls):
    with pytest.warns(UserWarning, match="Every tree drew 1 of the 1 rows"):
        assert np.isnan(cls(3, oob_score=True).fit([[0]], [1]).oob_score_)


def test_a_metric_gets_the_labels_and_the_weights_if_it_takes_them():
    X, codes = problem(RandomForestClassifier)
    y, weights = np.array(["low", "mid", "top"])[codes], 1 + np.arange(200) % 2

    def missed_tops(truth, predicted):
        return np.sum((truth == "top") & (predicted != "top"))

    forest = RandomForestClassifier(60, oob_score=missed_tops, random_state=0).fit(X, y, weights)
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == missed_tops(y, predicted) > 0
    forest.set_params(oob_score=metrics.cohen_kappa_score).fit(X, y, weights)
    assert forest.oob_score_ == metrics.cohen_kappa_score(y, predicted, sample_weight=weights)


@both_forests
@pytest.mark.parametrize("n_levels", [40, 1000])
def test_nothing_leaks_through_a_category_of_noise(cls, n_levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"tag": pd.Categorical(rng.integers(0, n_levels, 4000))})
    forest = cls(40, oob_score=True, random_state=0).fit(frame, rng.integers(0, 2, 4000))
    assert forest.oob_score_ < (0.53 if cls is RandomForestClassifier else 0.01)


@both_forests
def test_scoring_changes_no_tree_and_a_refit_without_it_leaves_no_score(cls):
    X, y = problem(cls)
    forest = cls(40, oob_score=True, random_state=0).fit(X, y)
    expected = values(forest, X)
    assert_array_equal(values(forest.set_params(oob_score=False).fit(X, y), X), expected)
    assert not [name for name in dir(forest) if name.startswith("oob_") and name.endswith("_")]
