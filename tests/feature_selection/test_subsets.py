from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.exceptions import ConvergenceWarning
from fastml.feature_selection import BestSubsetSelector, StepwiseSelector
from fastml.linear_model import LinearRegression
from fastml.model_selection import GridSearchCV
from fastml.pipeline import make_pipeline

CRITERIA = ["aic", "bic", "cp", "adj_r2"]
SELECTORS = {
    "forward": lambda **settings: StepwiseSelector("forward", **settings),
    "backward": lambda **settings: StepwiseSelector("backward", **settings),
    "both": lambda **settings: StepwiseSelector("both", **settings),
    "best": BestSubsetSelector,
}
every_selector = pytest.mark.parametrize("make", SELECTORS.values(), ids=SELECTORS)
# statsmodels is given aliased columns on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")


def study(seed, aliased=False, n=70):
    """Correlated numbers and two factors. `proxy` is the best column alone, and later needless."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    X["proxy"] = X.a + X.b + rng.normal(size=n) * 0.6
    X["town"], X["kind"] = rng.choice(list("pqrs"), n), rng.choice(list("uvw"), n)
    if aliased:
        X["kind"] = X.kind.where(X.town != "p", "only in p")
        X["d"] = 2.0 * (X.town == "q") + 1
    y = X.a + X.b + 0.2 * X.c + 0.6 * (X.town == "r") + 0.4 * (X.town == "p")
    return X, y + rng.normal(size=n) * 0.6


def refit(X, y, names):
    design = pd.get_dummies(X[sorted(names)].assign(one=1), drop_first=True, dtype=float)
    return sm.OLS(y.to_numpy(), design.to_numpy(float)).fit()


def judge(X, y, criterion):
    """Return the criterion of a subset by statsmodels, with the sign that makes lower better."""
    variance = refit(X, y, X).scale

    def score(names):
        fit = refit(X, y, names)
        cp = fit.ssr / variance - len(y) + 2 * (fit.df_model + 1)
        return {"aic": fit.aic, "bic": fit.bic, "cp": cp, "adj_r2": -fit.rsquared_adj}[criterion]

    return score


def chosen(selector):
    return selector.get_feature_names_out().tolist()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("aliased", [False, True])
def test_each_step_is_the_best_by_refitting_and_none_remains(criterion, direction, aliased):
    X, y = study(1, aliased)
    score, sign = judge(X, y, criterion), -1 if criterion == "adj_r2" else 1
    selector = StepwiseSelector(direction, criterion).fit(X, y)
    kept = set(X) if direction == "backward" else set()
    for action, name, value in selector.steps_:
        rivals = kept if action == "remove" else set(X) - kept
        best = min(score(kept ^ {rival}) for rival in rivals)
        assert best <= score(kept) + 1e-9
        kept ^= {name}
        assert_allclose([score(kept), sign * value], best, rtol=1e-9)
    assert kept == set(chosen(selector))
    rivals = {"forward": set(X) - kept, "backward": kept, "both": set(X)}[direction]
    assert all(score(kept ^ {rival}) >= score(kept) - 1e-9 for rival in rivals)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_p_values_are_those_of_partial_f_tests(direction):
    X, y = study(1)

    def p_value(kept, name):
        return refit(X, y, kept | {name}).compare_f_test(refit(X, y, kept - {name}))[1]

    kept = set(X) if direction == "backward" else set()
    for action, name, value in StepwiseSelector(direction, "p_value").fit(X, y).steps_:
        rivals = [p_value(kept, rival) for rival in (set(X) - kept if action == "add" else kept)]
        assert value == pytest.approx(min(rivals) if action == "add" else max(rivals), rel=1e-8)
        assert value < 0.05 if action == "add" else value > 0.1
        kept ^= {name}
    assert direction == "forward" or all(p_value(kept, name) <= 0.1 for name in kept)
    assert direction == "backward" or all(p_value(kept, name) >= 0.05 for name in set(X) - kept)


def test_mixed_selection_removes_what_forward_selection_keeps():
    X, y = study(1, n=400)
    assert "proxy" in chosen(StepwiseSelector("forward").fit(X, y))
    steps = [step[:2] for step in StepwiseSelector("both").fit(X, y).steps_]
    assert steps[0] == ("add", "proxy")
    assert ("remove", "proxy") in steps


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("aliased", [False, True])
def test_no_subset_beats_the_best(criterion, aliased):
    X, y = study(2, aliased)
    score = judge(X, y, criterion)
    best = min(score(names) for size in range(8) for names in combinations(X, size))
    selector = BestSubsetSelector(criterion).fit(X, y)
    assert score(chosen(selector)) == pytest.approx(best)
    assert selector.score_ == pytest.approx(-best if criterion == "adj_r2" else best)


def test_best_and_forward_subsets_of_the_credit_data_part_at_four(data_folder):
    credit = pd.read_csv(data_folder / "textbook/islr/Credit.csv")
    X, y = credit.drop(columns="Balance"), credit.Balance
    best = BestSubsetSelector(n_features_to_select=4).fit(X, y)
    forward = StepwiseSelector("forward", n_features_to_select=4).fit(X, y)
    assert set(chosen(best)) == {"Cards", "Income", "Student", "Limit"}
    assert [step.feature for step in forward.steps_] == ["Rating", "Income", "Student", "Limit"]


@every_selector
def test_every_useful_column_is_kept(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    assert make().fit(X, X.sum(axis=1) + rng.normal(size=30) / 100).get_support().all()


@every_selector
def test_a_factor_is_kept_whole_though_one_level_matters(make):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"noise": rng.normal(size=90), "town": list("pqr") * 30})
    y = np.tile([0, 0, 3], 30) + rng.normal(size=90)
    selector = make().set_output(transform="polars").fit(X, y)
    assert selector.transform(X).to_dict(as_series=False) == {"town": list("pqr") * 30}


@every_selector
@pytest.mark.parametrize("k", [1, 3, 7])
def test_a_given_number_of_columns_is_selected(make, k):
    assert make(n_features_to_select=k).fit(*study(3, aliased=True)).support_.sum() == k


@every_selector
def test_a_perfect_fit_takes_no_more_and_a_twin_never_replaces_the_first(make):
    X = np.random.default_rng(0).normal(size=(50, 12))
    X[:, 9], X[:, 11], X[:, 5] = X[:, 2], 3 * X[:, 7], 4.0
    y = X[:, 2] - 2 * X[:, 7] + 1
    assert make().fit(X, y).get_support(indices=True).tolist() == [2, 7]
    y += np.random.default_rng(1).normal(size=50) / 10
    assert make(n_features_to_select=2).fit(X, y).get_support(indices=True).tolist() == [2, 7]


@every_selector
def test_a_constant_target_selects_nothing(make):
    X, _ = study(0)
    selector = make().fit(X, np.full(len(X), 0.1))
    with pytest.warns(UserWarning, match="No features were selected"):
        nothing = selector.transform(X)
    assert nothing.shape == (len(X), 0)
    with pytest.raises(ValueError, match="it kept no column: set its n_features_to_select"):
        LinearRegression().fit(nothing, np.ones(len(X)))


@every_selector
def test_units_weights_and_containers_change_nothing(make):
    X, y = study(4)
    X, counts = X.iloc[:, :5].to_numpy(), np.arange(len(y)) % 4
    expected = make(criterion="aic").fit(X.repeat(counts, axis=0), y.repeat(counts)).support_
    assert 0 < expected.sum() < 5
    for table, target in [
        (X, y),
        (X * 1e-9, y * 1e9),
        (X + 1e9, y + 1e9),
        (sparse.csr_array(X), y),
    ]:
        assert_array_equal(make(criterion="aic").fit(table, target, counts).support_, expected)


@pytest.mark.parametrize("name", ["forward", "both", "best"])
def test_a_few_columns_are_found_among_more_than_there_are_rows(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 40))
    y = 3 * X[:, 4] - 2 * X[:, 33] + rng.normal(size=30) / 10
    assert chosen(SELECTORS[name](n_features_to_select=2).fit(X, y)) == ["x4", "x33"]


@pytest.mark.parametrize(
    ("selector", "shape", "cause"),
    [
        (StepwiseSelector("backward"), (10, 20), "backward.*more rows"),
        (StepwiseSelector(criterion="cp"), (10, 20), "cp.*more rows"),
        (BestSubsetSelector(), (10, 20), "every size.*more rows"),
        (BestSubsetSelector(n_features_to_select=9), (10, 20), "Select fewer"),
        (BestSubsetSelector(), (100, 65), "up to 64 columns.* has 65"),
        (StepwiseSelector(n_features_to_select=4), (10, 3), "is 4.*only 3"),
        (StepwiseSelector(criterion="p_value", p_enter=0.2), (10, 3), "p_enter must be at most"),
    ],
)
def test_what_cannot_be_done_is_named(selector, shape, cause):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=cause):
        selector.fit(rng.normal(size=shape), rng.normal(size=shape[0]))


def test_a_search_that_runs_out_warns_and_keeps_its_best():
    rng = np.random.default_rng(0)
    selector = BestSubsetSelector(n_features_to_select=8, max_nodes=5)
    with pytest.warns(ConvergenceWarning, match="max_nodes=5"):
        selector.fit(rng.normal(size=(60, 30)), rng.normal(size=60))
    assert selector.support_.sum() == 8


@every_selector
def test_a_factor_that_repeats_another_is_no_better_than_it(make):
    X, y = study(6, n=400)
    assert chosen(make().fit(X.assign(again=X.town.str.upper()), y)) == chosen(make().fit(X, y))


def test_the_size_can_be_chosen_by_cross_validation():
    X, y = study(5, n=600)
    model = make_pipeline(BestSubsetSelector(), LinearRegression())
    search = GridSearchCV(model, {"bestsubsetselector__n_features_to_select": [1, 2, 4]}).fit(X, y)
    assert search.best_estimator_[-1].feature_names_in_.tolist() == ["a", "b", "c", "town"]
