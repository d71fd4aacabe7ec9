import pickle
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import model_selection as theirs
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from fastml import model_selection as ours
from fastml.exceptions import FitFailedWarning
from fastml.metrics import get_scorer, make_scorer
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.model_selection.support import FRAME, LABELS, TARGETS, WEIGHTS, X

TREE = DecisionTreeClassifier()


@pytest.mark.parametrize(
    "scoring", [{}, {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}]
)
def test_results_equal_scikit_learns(scoring):
    grid = [
        {"max_depth": [1, 3, None], "criterion": ["gini", "entropy"]},
        {"ccp_alpha": [0.1, 0.0]},
    ]
    found, expected = (
        module.GridSearchCV(TREE, grid, return_train_score=True, **scoring).fit(FRAME, LABELS)
        for module in (ours, theirs)
    )
    tables = (pd.DataFrame(s.cv_results_).filter(regex="^(?!.*time)") for s in (found, expected))
    pd.testing.assert_frame_equal(*tables, check_like=True)
    assert found.best_params_ == expected.best_params_
    assert found.best_score_ == pytest.approx(expected.best_score_)
    assert found.score(FRAME, LABELS) == pytest.approx(expected.score(FRAME, LABELS))
    loaded = pickle.loads(pickle.dumps(found))
    assert_array_equal(loaded.predict_proba(FRAME), expected.predict_proba(FRAME))
    assert not hasattr(found, "decision_function")


def test_the_refit_takes_all_rows_and_their_weights():
    search = ours.GridSearchCV(Ridge(), {"alpha": [1, 1e4]}).fit(X, TARGETS, WEIGHTS)
    assert_allclose(search.best_estimator_.coef_, Ridge().fit(X, TARGETS, WEIGHTS).coef_)


def test_groups_reach_the_inner_folds():
    search = ours.GridSearchCV(TREE, {"max_depth": [1, 2]}, cv=ours.GroupKFold(2))
    options = {"groups": np.arange(120) // 10, "sample_weight": WEIGHTS, "return_estimator": True}
    found = ours.cross_validate(search, X, LABELS, cv=ours.GroupKFold(3), **options)
    assert [inner.n_splits_ for inner in found["estimator"]] == [2, 2, 2]


@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_failed_candidate_is_reported_and_ranks_last(error_score):
    options = {"scoring": "neg_mean_squared_error", "error_score": error_score}
    search = ours.GridSearchCV(DecisionTreeRegressor(), {"ccp_alpha": [-1, 0, 0.1]}, **options)
    with pytest.warns(FitFailedWarning, match=r"(?s)5 of 15.*'ccp_alpha': -1.*must be a float"):
        search.fit(X, TARGETS)
    assert search.cv_results_["rank_test_score"][0] == 3
    assert search.best_index_ != 0


def test_a_candidate_that_scores_nan_is_reported_and_ranks_last():
    scorer = make_scorer(lambda y, predicted: predicted[0] or np.nan)
    model = DummyRegressor(strategy="constant")
    search = ours.GridSearchCV(model, {"constant": [0, -5, -5]}, scoring=scorer)
    with pytest.warns(FitFailedWarning, match="NaN.*'constant': 0"):
        search.fit(X, TARGETS)
    assert_array_equal(search.cv_results_["rank_test_score"], [3, 1, 1])
    with pytest.raises(ValueError, match="Every candidate's score is NaN"):
        search.set_params(param_grid={"constant": [0]}).fit(X, TARGETS)


def test_if_all_fail_the_first_real_error_is_raised():
    with pytest.raises(ValueError, match=r"'max_depth'.*got -1"):
        ours.GridSearchCV(TREE, {"max_depth": [-1, -2]}, n_jobs=2).fit(X, LABELS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"param_grid": {"max_depth": 3}}, "Wrap a single value in a list"),
        ({"param_grid": {"depth": [3]}}, "Invalid parameter 'depth'"),
        ({"param_grid": {}, "scoring": ["accuracy", "f1_macro"]}, "refit must name the one"),
        ({"param_grid": {}, "refit": lambda table: 4}, "result of refit must be"),
    ],
)
def test_errors_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        ours.GridSearchCV(TREE, **options).fit(X, LABELS)


def test_a_randomised_search_is_seeded_and_draws_no_listed_candidate_twice():
    def drawn(space, n_iter):
        search = ours.RandomizedSearchCV(Ridge(), space, n_iter=n_iter, cv=2, random_state=0)
        return [setting["alpha"] for setting in search.fit(X, TARGETS).cv_results_["params"]]

    assert sorted(drawn([{"alpha": [1, 2]}, {"alpha": [3]}], 9)) == [1, 2, 3]
    alphas = drawn({"alpha": stats.uniform(4, 1)}, 3)
    assert alphas == drawn({"alpha": stats.uniform(4, 1)}, 3)
    assert len({alpha for alpha in alphas if 4 <= alpha <= 5}) == 3


@pytest.mark.filterwarnings("ignore:5 of 15 fits failed")
def test_a_search_holds_one_copy_of_the_table_for_each_thread():
    table = np.zeros((4000, 250))
    search = ours.GridSearchCV(DummyRegressor(), {"strategy": ["mean", "bad", "median"]}, n_jobs=2)
    search.fit(table[:50], table[:50, 0])
    tracemalloc.start()
    search.fit(table, table[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.2 * table.nbytes


def test_the_tuning_example_runs(capsys):
    runpy.run_path(Path(__file__).parents[2] / "docs" / "examples" / "tuning.py")
    assert "Test AUC: 0.9" in capsys.readouterr().out


@pytest.mark.parametrize("routing", [False, True])
def test_our_scorers_get_weights_in_scikit_learns_search(routing):
    arguments, options = (TREE, {"max_depth": [2]}), {"scoring": get_scorer("accuracy")}
    expected = ours.GridSearchCV(*arguments, **options).fit(X, LABELS, WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=routing):
        found = theirs.GridSearchCV(*arguments, **options).fit(X, LABELS, sample_weight=WEIGHTS)
    assert found.best_score_ == pytest.approx(expected.best_score_)
