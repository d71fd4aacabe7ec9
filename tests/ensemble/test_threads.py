import threading

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from fastml.ensemble import RandomForestRegressor
from tests.contracts.support import assert_passes_in_fork, fingerprint
from tests.ctrl_c import ends_by_ctrl_c
from tests.ensemble.support import both_forests, problem, values


def fit_and_use(cls):
    X, y = problem(cls, 500)
    forest = cls(64, oob_score=True, random_state=0)
    if cls is RandomForestRegressor:
        found = forest.set_params(quantiles=True).fit(X, y).predict_quantiles(-X, [0.1, 0.9])
    else:
        found = forest.set_params(class_weight="balanced_subsample").fit(X, y).apply(-X)
    return fingerprint(forest), values(forest, -X).tobytes(), found.tobytes()


@both_forests
def test_one_seed_gives_the_same_bits_on_1_2_and_7_threads(cls, monkeypatch):
    results = []
    for n_threads in "127":
        monkeypatch.setenv("FASTML_NUM_THREADS", n_threads)
        results.append(fit_and_use(cls))
    assert results[0] == results[1] == results[2]


@both_forests
def test_a_forked_child_gets_the_same_bits_on_no_more_threads(cls, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "2")
    expected = fit_and_use(cls)

    def in_child():
        assert fit_and_use(cls) == expected
        assert 1 < threading.active_count() <= 1 + 2

    assert_passes_in_fork(in_child)


@both_forests
def test_parallel_folds_score_as_serial_ones_do(cls):
    forest, (X, y) = cls(30, random_state=0), problem(cls, 2000)
    with parallel_config("threading"):
        scores = cross_val_score(forest, X, y, n_jobs=2)
    assert_array_equal(scores, cross_val_score(forest, X, y))


@pytest.mark.parametrize(
    "use",
    [
        lambda forest, X: forest.predict(np.tile(X, (200, 1))),
        lambda forest, X: forest.predict_quantiles(X, [0.1, 0.5, 0.9]),
        lambda forest, X: forest.predict_quantiles(X, np.linspace(0, 1, 1000)),
    ],
    ids=["predict", "a few quantiles", "many quantiles"],
)
def test_ctrl_c_ends_a_prediction(use):
    X, y = problem(RandomForestRegressor, 10_000)
    forest = RandomForestRegressor(2, quantiles=True, min_samples_leaf=20, n_jobs=1).fit(X, y)
    forest.estimators_ *= 1000
    expected = forest.predict_quantiles(X[:9], 0.5)
    assert ends_by_ctrl_c(lambda: use(forest, X), after=0.2, n_threads=1)
    assert_array_equal(forest.predict_quantiles(X[:9], 0.5), expected)


def test_ctrl_c_ends_a_long_draw_from_a_small_table():
    forest = RandomForestRegressor(1, max_samples=2**33)
    assert ends_by_ctrl_c(lambda: forest.fit([[0], [1]], [0, 1]), after=0.2, n_threads=1)
    assert not hasattr(forest, "estimators_")
