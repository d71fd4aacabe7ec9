"""Models that merge their partitions equal the fit on one machine."""

import os
import pickle
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge as ForeignRidge

import fastml
from fastml import distributed
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.distributed import _logistic, _survey
from fastml.ensemble import RandomForestClassifier
from fastml.exceptions import ConvergenceWarning
from fastml.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogLinearRegression,
    Ridge,
    RidgeCV,
)
from fastml.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB, NaiveBayes
from fastml.preprocessing import MinMaxScaler, StandardScaler
from fastml.svm import SVC
from tests.distributed.support import scattered, uneven_table

pytestmark = pytest.mark.usefixtures("client")

X, LABELS, NUMBERS, WEIGHTS = uneven_table()
RNG = np.random.default_rng(1)


def both_fits(model, *arguments, **options):
    spread = [None if values is None else scattered(values, **options) for values in arguments]
    there = distributed.fit(fastml.clone(model), *spread)
    return there, fastml.clone(model).fit(*arguments)


def assert_same_model(there, here, X, tolerance=1e-8):
    assert there.schema_ == here.schema_
    assert vars(there).keys() - here._cached_names() == vars(here).keys() - here._cached_names()
    assert_array_equal(getattr(there, "classes_", []), getattr(here, "classes_", []))
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(here, m))
    found, expected = (getattr(m, method)(X) for m in (pickle.loads(pickle.dumps(there)), here))
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegression(), NUMBERS),
        (LogLinearRegression(shift=20), NUMBERS),
        (Ridge(3.0), NUMBERS),
        (LinearDiscriminantAnalysis(), LABELS),
        (QuadraticDiscriminantAnalysis(reg_param=0.1), LABELS),
        (NaiveBayes(), LABELS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unlike_partitions_give_the_model_of_one_machine(model, y, weights):
    assert_same_model(*both_fits(model, X, y, weights), X)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(tol=1e-9),
        LogisticRegression(C=0.3, l1_ratio=1, class_weight="balanced", tol=1e-9),
        LogisticRegression(class_weight={"maybe": 0, "no": 2}, tol=1e-9),
    ],
    ids=["ridge", "balanced lasso", "a class of no weight"],
)
def test_logistic_regression_reaches_the_same_minimum(model):
    there, here = both_fits(model, X, LABELS, WEIGHTS)
    assert_same_model(there, here, X, 1e-6)
    for index, shares in here.indicators_.shares.items():
        assert_allclose(there.indicators_.shares[index], shares)


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (LinearRegression(), NUMBERS, WEIGHTS),
        (LinearRegression(), NUMBERS, WEIGHTS.where(WEIGHTS.index < 599, 0.5)),
        (LogisticRegression(C=np.inf), NUMBERS > 0, WEIGHTS),
        (LogisticRegression(firth=True), NUMBERS > 0, None),
    ],
    ids=["least squares", "one fractional weight", "logistic", "Firth"],
)
def test_summaries_are_those_of_one_machine(model, y, weights):
    aliased = X.assign(twice=2 * X.a)
    there, here = (fit.summary() for fit in both_fits(model, aliased, y, weights))
    assert list(there.terms) == list(here.terms)
    assert (there.n_obs, there.notes) == (here.n_obs, here.notes)
    for name in "coef", "std_err", "p_value", "aic":
        assert_allclose(getattr(there, name), getattr(here, name), rtol=1e-5, atol=1e-9)


def test_logistic_regression_starts_from_a_sample_and_so_needs_few_passes(monkeypatch):
    rng = np.random.default_rng(2)
    table, weights = rng.normal(size=(40_000, 20)), rng.integers(0, 3, 40_000)
    table[:, 0].sort()
    y = table[:, :3] @ [3, 2, -2] > rng.logistic(size=len(table))
    sweeps, sweep = [], _logistic.SpreadPasses.sweep
    monkeypatch.setattr(
        _logistic.SpreadPasses, "sweep", lambda *args: sweeps.append(1) or sweep(*args)
    )

    def count_passes(n_cells):
        sweeps.clear()
        monkeypatch.setattr(_logistic, "_SAMPLE_CELLS", n_cells)
        fits = both_fits(LogisticRegression(), table, y, weights, edges=[0, 7, 7, 25_000, 40_000])
        assert_same_model(*fits, table, 1e-4)
        return len(sweeps)

    assert count_passes(table.size // 3) <= count_passes(1) - 3


def test_separation_is_named():
    with pytest.warns(ConvergenceWarning, match="Separation by 'a'"):
        distributed.fit(LogisticRegression(C=np.inf), scattered(X[["a"]]), scattered(X.a > 0))


@pytest.mark.parametrize("model", [StandardScaler(), MinMaxScaler()], ids=repr)
def test_scalers_skip_gaps_even_where_they_fill_a_partition(model):
    table = X[["a", "far", "flag", "day"]].assign(a=X.a.where(X.index >= 150))
    assert_same_model(*both_fits(model, table, None, WEIGHTS), table)


@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB(), CategoricalNB()], ids=repr)
def test_counts_and_codes_add_up(model):
    codes = RNG.integers(0, 3, (len(X), 4))
    codes[590, 0] = 7
    assert_same_model(*both_fits(model, codes, LABELS.to_numpy(str)), codes)


def test_sparse_partitions_of_unlike_density():
    density = np.where(np.arange(len(X)) < 150, 0.9, 0.01)[:, None]
    table = sparse.csr_array(RNG.random((len(X), 60)) * (RNG.random((len(X), 60)) < density))
    y = NUMBERS.to_numpy()
    assert_same_model(*both_fits(LogisticRegression(tol=1e-9), table, y > 0), table, 1e-6)
    assert_same_model(*both_fits(Ridge(), table, y), table, 1e-6)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge([0.0, 2.0]), Ridge(positive=True)], ids=repr
)
@pytest.mark.parametrize("n_rows", [8, 90])
def test_arrays_may_be_wide_cut_anywhere_and_have_several_targets(model, n_rows):
    table, y = RNG.normal(size=(n_rows, 12)), RNG.normal(size=(n_rows, 2))
    there = distributed.fit(fastml.clone(model), da.from_array(table, 5), da.from_array(y, (7, 1)))
    assert_allclose(there.coef_, fastml.clone(model).fit(table, y).coef_, atol=1e-8)


def test_numbers_too_large_to_square():
    table = RNG.normal(size=(len(X), 2)) * [1e200, 1]
    assert_same_model(*both_fits(GaussianNB(), table, LABELS.to_numpy(str)), table)


def test_columns_of_one_parquet_table_stay_paired(tmp_path):
    dd.from_pandas(X.assign(y=NUMBERS), npartitions=9).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = Ridge()
    assert distributed.fit(model, frame.drop(columns="y"), frame["y"]) is model
    assert_same_model(model, Ridge().fit(X, NUMBERS), X)


def test_arrays_of_unknown_length_are_matched_by_position():
    table, y = X[["a", "far"]], NUMBERS
    unknown = scattered(table).values, scattered(y, [0, 10, 600]).values
    assert_allclose(distributed.fit(Ridge(), *unknown).coef_, Ridge().fit(table, y).coef_)
    assert np.isnan(unknown[0].shape[0])


def test_text_is_judged_as_a_whole():
    codes = pd.DataFrame({"code": [f"c{row % 300}" for row in range(len(X))]})
    there, here = both_fits(Ridge(), codes, NUMBERS, edges=[0, 300, 600])
    assert_same_model(there, here, codes)
    prices = scattered(X[["a"]].round(1).astype(str))
    with pytest.raises(ValueError, match="'a' is text, but holds mostly numbers"):
        distributed.fit(NaiveBayes(), prices, scattered(LABELS))
    distributed.fit(NaiveBayes(categorical_features=["a"]), prices, scattered(LABELS))
    colours = pd.DataFrame({"colour": np.where(np.arange(len(X)) < 300, "red", "red ")})
    with pytest.raises(ValueError, match="'colour' has values that differ only in the spaces"):
        distributed.fit(Ridge(), *(scattered(v, edges=[0, 300, 600]) for v in (colours, NUMBERS)))


def test_too_many_levels_are_refused_before_they_are_gathered(monkeypatch):
    monkeypatch.setattr(_survey, "MAX_LEVELS", 3)
    first, second = (
        _survey.Survey.of(_survey.Raw(0, pd.DataFrame({"id": list(text)}), None, None), None, False)
        for text in ("abc", "cd")
    )
    assert first.merge(first).n_rows == 6
    with pytest.raises(ValueError, match="'id' has over 3 distinct values"):
        first.merge(second)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), RandomForestClassifier(6, random_state=0)],
    ids=["logistic", "forest"],
)
def test_a_worker_killed_during_a_fit_changes_nothing(model, client, tmp_path):
    marker = tmp_path / "reads"

    def die_in_the_second_pass(partition):
        if len(partition) and partition.index[0] == 520:
            with marker.open("a") as reads:
                reads.write("x")
            if marker.read_text() == "xx":
                os._exit(1)
        return partition

    table, y = scattered(X), scattered(LABELS)
    fatal = table.map_partitions(die_in_the_second_pass, meta=table._meta)
    survivor = distributed.fit(fastml.clone(model), fatal, y)
    assert len(marker.read_text()) > 2
    client.wait_for_workers(2, timeout=120)
    calm = distributed.fit(fastml.clone(model), table, y)
    assert_array_equal(survivor.predict_proba(X), calm.predict_proba(X))


def test_a_cluster_that_stays_full_is_reported(client, monkeypatch):
    def pause_at(fraction, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    monkeypatch.setattr("fastml.distributed._waiting.MOST_PAUSED_SECONDS", 0.5)
    client.run(pause_at, 1e-9)
    try:
        while {w["status"] for w in client.scheduler_info()["workers"].values()} != {"paused"}:
            time.sleep(0.05)
        with pytest.raises(MemoryError, match="worker has been paused"):
            distributed.fit(LogisticRegression(), scattered(X), scattered(LABELS))
    finally:
        client.run(pause_at, 0.8)


@pytest.mark.parametrize("model", [SVC(), RidgeCV(), ForeignRidge()], ids=repr)
def test_other_estimators_are_refused_by_name(model):
    with pytest.raises(TypeError, match=f"{type(model).__name__} cannot be fitted across"):
        distributed.fit(model, scattered(X), scattered(LABELS))


MIXED = pd.DataFrame({"a": np.array([1.5] * 400 + ["high"] * 200, object)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (X, NUMBERS), "X must be a Dask array, frame or series; got DataFrame"),
        (lambda: (scattered(X),), "requires y"),
        (lambda: (scattered(X), scattered(NUMBERS, [0, 600])), "y has 1 partitions, but X has 7"),
        (
            lambda: (scattered(X, [0, 0, 600]), scattered(NUMBERS, [0, 0, 599])),
            "In partition 1, y has 599 values for 600 rows",
        ),
        (lambda: (scattered(X, [0, 0]), scattered(NUMBERS, [0, 0])), "X has 0 rows"),
        (lambda: map(scattered, (X, NUMBERS, 0 * WEIGHTS)), "zero in every row"),
        (lambda: map(scattered, (X, NUMBERS, WEIGHTS - 1)), "must not be negative"),
        (lambda: map(scattered, (MIXED, NUMBERS)), "'a' is of kind '.*' in one partition"),
        (
            lambda: map(scattered, (X.assign(a=X.a.where(X.index != 152)), NUMBERS)),
            r"(?s)'a' has missing values \(NaN\), first in row 2.*in partition 2",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(arguments, message):
    model = Ridge().fit([[0], [1]], [0, 1])
    with pytest.raises((ValueError, TypeError), match=message):
        distributed.fit(model, *arguments())
    assert model.n_features_in_ == 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LinearDiscriminantAnalysis(shrinkage="auto"), {}, "needs all of the rows at once"),
        (RandomForestClassifier(oob_score=True), {}, "cannot use oob_score"),
        (RandomForestClassifier(warm_start=True), {}, "cannot use warm_start"),
        (RandomForestClassifier(), {"sample_rows": 0}, "sample_rows"),
        (NaiveBayes(), {"sample_rows": 10}, "sample_rows is for forests"),
        (NaiveBayes(alpha=-1), {}, "'alpha' parameter"),
    ],
)
def test_settings_that_cannot_work_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        distributed.fit(model, scattered(X), scattered(LABELS), **options)


def test_a_plain_fit_collects_dask_series():
    found = NaiveBayes().fit(X, scattered(LABELS), scattered(WEIGHTS))
    assert_same_model(found, NaiveBayes().fit(X, LABELS, WEIGHTS), X)
