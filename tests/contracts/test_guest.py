"""An estimator shares its process: with threads, with forks, and with Ctrl-C."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastml._core.threads import Job
from tests.ctrl_c import ends_by_ctrl_c

from .support import (
    HANG_SECONDS,
    assert_identical,
    assert_passes_in_fork,
    every_estimator,
    fingerprint,
    for_classes,
    make,
    numeric_problem,
    outputs,
    reads_counts,
)

THREADED_ROWS = 10_000
# The queries hold new values, which an encoder would refuse.
LENIENT = {
    "OneHotEncoder": {"handle_unknown": "ignore", "sparse_output": False},
    "OrdinalEncoder": {"handle_unknown": "use_encoded_value", "unknown_value": -1},
}
every_user_of_kernels = for_classes(
    lambda cls: cls._traits.reads_values and (hasattr(cls, "predict") or hasattr(cls, "transform"))
)


def make_lenient(cls):
    return make(cls, **LENIENT.get(cls.__name__, {}))


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "2")


@every_user_of_kernels
def test_a_forked_child_fits_and_predicts_the_same(cls):
    X, y, _ = numeric_problem(cls, THREADED_ROWS)
    model = make_lenient(cls).fit(X, y)
    expected = outputs(model, X + 1)

    def in_child():
        assert_identical(outputs(model, X + 1), expected)
        assert_identical(outputs(make_lenient(cls).fit(X, y), X + 1), expected)

    assert_passes_in_fork(in_child)


@every_user_of_kernels
def test_many_threads_predict_at_once(cls):
    X, y, _ = numeric_problem(cls, THREADED_ROWS)
    batches = [X[:size] + shift for size in (1, 100, THREADED_ROWS) for shift in range(8)]
    reference, model = make_lenient(cls).fit(X, y), make_lenient(cls).fit(X, y)
    with ThreadPoolExecutor(8) as users:
        results = users.map(lambda batch: outputs(model, batch), batches, timeout=HANG_SECONDS)
        for found, batch in zip(results, batches, strict=True):
            assert_identical(found, outputs(reference, batch))


@every_estimator
def test_fits_inside_parallel_folds_stay_within_the_one_budget(cls):
    X, y, _ = numeric_problem(cls, THREADED_ROWS)
    folds = [slice(start, None, 2) for start in range(2)]

    def fit(rows):
        return fingerprint(make(cls, n_jobs=7).fit(X[rows], y[rows]))

    expected = [fit(rows) for rows in folds]

    def in_child():  # A child starts with one thread, so any more are ours.
        with Job(None, cost=10) as job:
            assert job.map(fit, folds) == expected
        assert threading.active_count() == 1 + 2

    assert_passes_in_fork(in_child)


@every_estimator
def test_nothing_is_printed(cls, capfd):
    X, y, queries = numeric_problem(cls)
    outputs(make(cls).fit(X, y), queries)
    assert capfd.readouterr() == ("", "")


@pytest.fixture(scope="module")
def noise():
    """A large table with nothing to learn, which makes for a long fit."""
    rng = np.random.default_rng(0)
    return rng.random((1_000_000, 20), dtype=np.float32), rng.integers(0, 3, 1_000_000)


@every_estimator
@pytest.mark.parametrize(("n_threads", "seconds"), [(1, 0.3), (2, 1.5)])
def test_ctrl_c_ends_a_fit_and_changes_nothing(cls, noise, n_threads, seconds):
    X, y, _ = numeric_problem(cls)
    model = make(cls).fit(X, y)
    before = fingerprint(model)
    if reads_counts(cls):
        noise = noise[0].round(), noise[1]
    if not ends_by_ctrl_c(lambda: model.fit(*noise), seconds, n_threads):
        pytest.skip("the fit ended before Ctrl-C")
    assert fingerprint(model) == before
