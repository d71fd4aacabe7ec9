"""Forests, bagging, cross-validation and searches under a joblib back end."""

import os
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal

import fastml
from fastml._core.budget import _usable_cores, thread_budget
from fastml._core.workers import selected_workers
from fastml.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
)
from fastml.exceptions import ConvergenceWarning
from fastml.linear_model import LogisticRegression
from fastml.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from fastml.tree import DecisionTreeClassifier

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 3)), columns=["a", "b", "c"])
X["colour"] = RNG.choice(["red", "green", "blue"], len(X))
Y = (X.a + (X.colour == "red") + RNG.normal(size=len(X)) > 0).to_numpy(int)
WEIGHTS = RNG.integers(0, 4, len(X))


@pytest.fixture
def on_dask(client):
    return lambda: parallel_config(backend="dask")


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(25, oob_score=True, class_weight="balanced_subsample"),
        RandomForestRegressor(7, quantiles=True),
        BaggingClassifier(n_estimators=7),
        BaggingClassifier(LogisticRegression(), 5, max_features=3, bootstrap_features=True),
    ],
    ids=["classes", "quantiles", "bagged trees", "bagged lines"],
)
def test_an_ensemble_has_the_bits_of_one_machine(model, on_dask, client):
    here = fastml.clone(model).set_params(random_state=0).fit(X, Y, WEIGHTS)
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    with on_dask():
        there = fastml.clone(here).fit(X, Y, WEIGHTS)
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(after.values()) > sum(before.values())
    method = "predict_proba" if hasattr(here, "predict_proba") else "predict"
    assert_array_equal(getattr(there, method)(X), getattr(here, method)(X))
    assert_array_equal(there.estimators_samples_, here.estimators_samples_)
    assert getattr(there, "oob_score_", None) == getattr(here, "oob_score_", None)


def test_a_warm_start_adds_the_same_trees_and_reports_them(on_dask, capsys):
    forest = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, Y)
    with on_dask():
        forest.set_params(n_estimators=5, verbose=1).fit(X, Y)
    assert capsys.readouterr().err.splitlines() == ["Grew tree 4 of 5", "Grew tree 5 of 5"]
    whole = RandomForestRegressor(5, random_state=0).fit(X, Y)
    assert_array_equal(forest.predict(X), whole.predict(X))


def test_searches_and_predictions_have_the_bits_of_one_machine(on_dask):
    def run():
        forest = RandomForestClassifier(5, random_state=0)
        search = GridSearchCV(forest, {"max_depth": [2, 5], "n_estimators": [3, 5]}, cv=3)
        search.fit(X, Y, sample_weight=WEIGHTS)
        held_out = cross_val_predict(LogisticRegression(), X, Y, method="predict_proba")
        return search.cv_results_["mean_test_score"], search.predict_proba(X), held_out

    with on_dask():
        there = run()
    for found, expected in zip(there, run(), strict=True):
        assert_array_equal(found, expected)


def test_a_stack_has_the_bits_of_one_machine(on_dask):
    members = [("line", LogisticRegression()), ("trees", RandomForestClassifier(3, random_state=0))]
    stack = StackingClassifier(members, cv=2)
    with on_dask():
        there = stack.fit(X, Y, WEIGHTS).predict_proba(X)
    assert_array_equal(there, stack.fit(X, Y, WEIGHTS).predict_proba(X))


def test_folds_run_on_the_workers_unless_one_job_is_asked_for(on_dask, client):
    def processes(**options):
        def scorer(model, X, y):
            return os.getpid()

        with on_dask():
            return set(cross_val_score(LogisticRegression(), X, Y, scoring=scorer, **options))

    assert processes() <= set(client.run(os.getpid).values())
    assert processes(n_jobs=1) == {os.getpid()}


def test_a_table_travels_to_each_worker_once(on_dask, client, monkeypatch):
    def received():
        counts = client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total)
        return sum(counts.values())

    table, scattered, scatter = RNG.normal(size=(len(Y), 500)), [], client.scatter

    def record(data, **options):
        scattered.append(sum(getattr(part, "nbytes", 0) for part in data))
        return scatter(data, **options)

    monkeypatch.setattr(client, "scatter", record)
    before = received()
    with on_dask():
        cross_val_score(DecisionTreeClassifier(max_depth=1), table, Y, cv=12)
    (size,) = [size for size in scattered if size > table.nbytes / 2]
    assert table.nbytes < size < 1.1 * table.nbytes
    assert received() - before <= 1


def test_a_cluster_of_one_thread_is_used(on_dask, client, monkeypatch):
    monkeypatch.setattr(client, "ncores", lambda: {"only": 1})
    with on_dask():
        processes = cross_val_score(LogisticRegression(), X, Y, scoring=lambda *_: os.getpid())
    assert set(processes) <= set(client.run(os.getpid).values())


def test_a_worker_killed_during_a_search_changes_nothing(on_dask, client, tmp_path):
    def die_once(model, X, y):
        with suppress(FileExistsError):
            (tmp_path / "died").touch(exist_ok=False)
            os._exit(1)
        return model.score(X, y)

    with on_dask():
        scores = cross_val_score(LogisticRegression(), X, Y, scoring=die_once)
    client.wait_for_workers(2, timeout=120)
    assert_array_equal(scores, cross_val_score(LogisticRegression(), X, Y))


def test_nested_work_stays_on_its_worker(on_dask, client):
    def spreads(*arguments):
        with parallel_config(backend="dask"):
            return selected_workers(None) is not None

    assert spreads()
    assert not client.submit(spreads).result()
    with on_dask():
        assert not cross_val_score(LogisticRegression(), X, Y, scoring=spreads).any()


def test_a_task_has_its_workers_share_of_the_cores(client):
    def budget(n_threads):
        from distributed import get_worker

        state = get_worker().state
        given, state.nthreads = state.nthreads, n_threads
        try:
            return thread_budget()
        finally:
            state.nthreads = given

    assert client.submit(budget, 1).result() == 1
    assert client.submit(budget, 2).result() == min(2, _usable_cores())


def test_warnings_and_refusals_reach_the_caller(on_dask):
    with on_dask(), pytest.warns(ConvergenceWarning, match="did not converge"):
        cross_val_score(LogisticRegression(max_iter=1, tol=1e-12), X, Y, cv=2)
    with on_dask(), pytest.raises(ValueError, match="'a' is text, but holds mostly numbers"):
        cross_val_score(DecisionTreeClassifier(), X.astype({"a": str}), Y, cv=2)


def test_only_a_named_back_end_of_processes_takes_the_work():
    assert selected_workers(2) is None
    for settings in {"n_jobs": 2}, {"backend": "threading"}, {"backend": "sequential"}:
        with parallel_config(**settings):
            assert selected_workers(2) is None


def test_loky_gives_the_same_forest(run_python):
    code = """
import joblib, numpy as np, os
from fastml.ensemble import RandomForestRegressor
from fastml.model_selection import cross_val_score
X = np.random.default_rng(0).random((300, 600))
forest = RandomForestRegressor(4, max_depth=2, random_state=0)
here = forest.fit(X, X[:, 0]).predict(X)
with joblib.parallel_config("loky", n_jobs=2):
    there = forest.fit(X, X[:, 0]).predict(X)
    processes = cross_val_score(forest, X, X[:, 0], cv=2, scoring=lambda *_: os.getpid())
print((here == there).all(), os.getpid() in processes)
"""
    assert run_python(code).stdout.split() == ["True", "False"]
