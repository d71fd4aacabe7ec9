"""One seed gives the same bits, whatever the threads and whatever came before."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._core.estimator import Classifier
from fastml._core.generative import Generative
from fastml._core.threads import Job

from .support import (
    assert_identical,
    every_estimator,
    fingerprint,
    for_estimators,
    is_linear,
    make,
    mixed_problem,
    numeric_problem,
    outputs,
    parameters_of,
    reads_counts,
)


@pytest.fixture
def thread_counts(monkeypatch):
    """The number of threads of each job that has been entered."""
    counts, enter = [], Job.__enter__
    monkeypatch.setattr(Job, "__enter__", lambda job: counts.append(job.n_threads) or enter(job))
    return counts


@every_estimator
@pytest.mark.parametrize("weighted", [False, True])
def test_the_same_bits_at_any_thread_count(cls, weighted, monkeypatch, thread_counts):
    is_quick = is_linear(cls) or issubclass(cls, Generative)
    X, y, _ = numeric_problem(cls, n_rows=120_000 if is_quick else 30_000, n_columns=12)
    # Sums of these depend on their order, unlike sums of whole numbers.
    rng = np.random.default_rng(1)
    X[:, ::2] += rng.normal(size=X[:, ::2].shape)
    y = y if issubclass(cls, Classifier) else y / 7
    weights = rng.random(len(y)) if weighted else None
    queries = X + rng.normal(size=X.shape)
    if reads_counts(cls):
        X, queries = np.abs(X).round(), np.abs(queries).round()
    results = []
    for n_threads in (1, 2, 7):
        monkeypatch.setenv("FASTML_NUM_THREADS", str(n_threads))
        thread_counts.clear()
        model = make(cls, epsilon=1.2).fit(X, y, sample_weight=weights)
        assert max(thread_counts) == n_threads
        results.append((fingerprint(model), outputs(model, queries)))
    for state, predictions in results[1:]:
        assert state == results[0][0]
        assert_identical(predictions, results[0][1])


@for_estimators(lambda cls: "n_jobs" in parameters_of(cls))
def test_n_jobs_governs_every_stage(cls, monkeypatch, thread_counts):
    monkeypatch.setenv("FASTML_NUM_THREADS", "7")
    frame, y = mixed_problem(cls, n_rows=50_000)
    outputs(make(cls, n_jobs=2, epsilon=40.0).fit(frame, y), frame)
    assert max(thread_counts) == 2


@every_estimator
def test_a_refit_keeps_nothing_of_the_earlier_fit(cls):
    frame, labels = mixed_problem(cls)
    model = make(cls).fit(frame, labels)
    outputs(model, frame)
    X, y, queries = numeric_problem(cls, n_columns=3)
    fresh = make(cls).fit(X, y)
    assert_identical(outputs(model.fit(X, y), queries), outputs(fresh, queries))
    assert fingerprint(model) == fingerprint(fresh)


@for_estimators(lambda cls: {"warm_start", "n_estimators"} <= parameters_of(cls).keys())
def test_a_warm_start_adds_members_to_the_earlier_ones(cls):
    X, y, queries = numeric_problem(cls)
    model = make(cls, n_estimators=2, warm_start=True).fit(X, y)
    outputs(model, queries)
    earlier = [fingerprint(member) for member in model.estimators_]
    model.set_params(n_estimators=5).fit(X, y)
    assert_identical(outputs(model, queries), outputs(make(cls, n_estimators=5).fit(X, y), queries))
    model.set_params(n_estimators=6).fit(X[::-1], y)
    assert [fingerprint(member) for member in model.estimators_[:2]] == earlier


@every_estimator
def test_a_row_is_predicted_alike_alone_and_in_a_batch(cls):
    X, y, queries = numeric_problem(cls)
    model = make(cls).fit(X, y)
    batch = outputs(model, queries)
    for row in (slice(0, 1), slice(37, 38), slice(-1, None)):
        assert_identical(outputs(model, queries[row]), {name: batch[name][row] for name in batch})


@for_estimators(lambda cls: hasattr(make(cls), "predict_proba"))
def test_the_prediction_is_the_first_most_probable_class(cls):
    X, y, queries = numeric_problem(cls)
    # Every row comes with two labels, so that probabilities tie.
    model = make(cls).fit(np.vstack([X, X]), np.array(["c", "a", "b"])[np.hstack([y, y - 1])])
    probabilities = model.predict_proba(queries)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert_array_equal(model.predict(queries), model.classes_[probabilities.argmax(axis=1)])
