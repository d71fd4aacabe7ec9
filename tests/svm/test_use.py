"""Kernels that the user supplies, bad input, and the limits on steps and memory."""

import io
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml._core.threads import Job
from fastml.exceptions import ConvergenceWarning
from fastml.model_selection import KFold, cross_val_predict
from fastml.svm import SVC, SVR
from tests.ctrl_c import ends_by_ctrl_c

from .oracle import assert_optimal_classifier, kernel_matrix, noisy

gaussian = partial(kernel_matrix, kernel="rbf", gamma=0.2)


@pytest.mark.parametrize("cache_size", [0.1, 200])
def test_precomputed_and_callable_kernels_give_the_named_one_s_model(cache_size):
    X, y, _ = noisy(600, n_classes=3)
    queries, weights = noisy(50, seed=1)[0], np.arange(600) % 3
    make = partial(SVC, tol=1e-9, cache_size=cache_size)
    expected = make(gamma=0.2).fit(X, y, weights).decision_function(queries)
    sizes = []

    def counted(A, B):
        sizes.append(len(A) * len(B))
        return gaussian(A, B)

    called = make(kernel=counted).fit(X, y, weights)
    whole = np.count_nonzero(weights) ** 2
    assert (max(sizes) == whole) == (8 * whole <= cache_size * 2**20)
    assert_allclose(called.decision_function(queries), expected, atol=1e-6)
    given = make(kernel="precomputed").fit(gaussian(X, X), y, weights)
    assert_allclose(given.decision_function(gaussian(queries, X)), expected, atol=1e-6)


def test_a_precomputed_kernel_may_have_any_type_and_layout():
    X, y, _ = noisy()
    K = gaussian(X, X).astype(np.float32, order="F")
    model = SVC(kernel="precomputed").fit(pd.DataFrame(K), y)
    assert_optimal_classifier(model, K.astype(float), y)


@pytest.mark.parametrize(
    "predict",
    [cross_val_predict, sklearn.model_selection.cross_val_predict],
    ids=["ours", "theirs"],
)
def test_a_precomputed_kernel_is_cut_both_ways_in_cross_validation(predict):
    X, _, y = noisy()
    found = predict(SVR(kernel="precomputed", tol=1e-9), gaussian(X, X), y, cv=KFold(3))
    assert_allclose(found, predict(SVR(gamma=0.2, tol=1e-9), X, y, cv=KFold(3)), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "X", "y", "cause"),
    [
        ({}, [[0], [1]], [1, 1], "one class"),
        ({"class_weight": {0: 0}}, [[0], [1]], [0, 1], "one class"),
        ({"kernel": "precomputed"}, np.ones((2, 3)), [0, 1], r"square.*\(2, 3\)"),
        ({"kernel": "precomputed"}, sparse.eye_array(2), [0, 1], "dense"),
        ({"kernel": "poly", "gamma": 1, "degree": 200}, [[0], [100]], [0, 1], "overflows"),
        ({"kernel": "linear"}, [[0], [1e200]], [0, 1], "overflows"),
        ({"kernel": lambda A, B: A}, [[0], [1]], [0, 1], r"shape \(2, 1\)"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, [[0], [1]], [0, 1], "NaN"),
        ({"C": 0}, [[0], [1]], [0, 1], "'C'"),
        ({"C": -1.0}, [[0], [1]], [0, 1], "'C'"),
    ],
)
def test_errors_name_their_cause(settings, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(**settings).fit(X, y)


def test_a_query_that_overflows_the_kernel_is_named():
    X, y, _ = noisy()
    queries = X[:3] * [[1], [1e200], [1]]
    with pytest.raises(ValueError, match="overflows in row 1"):
        SVC(kernel="poly").fit(X, y).predict(queries)
    model = SVC().fit(X, y)
    assert model.decision_function(queries)[1] == model.intercept_[0]


@pytest.mark.parametrize(
    ("settings", "unit"), [({"kernel": "poly", "gamma": 1}, 100), ({"kernel": "linear"}, 1e5)]
)
def test_a_hopeless_unscaled_problem_ends_with_a_warning(settings, unit):
    with pytest.warns(ConvergenceWarning, match="scaling"):
        model = SVC(**settings).fit(np.c_[[1, 2, 3, 4]] * unit, [0, 1, 0, 1])
    assert model.fit_status_ == 1
    assert model.n_iter_[0] < 1_000_000


def tiny_but_endless():
    X, y, _ = noisy(100)
    return partial(SVC(kernel="linear", max_iter=10**9).fit, 1e6 * X, y)


def long_prediction():
    X, _, y = noisy(4000)
    return partial(SVR().fit(X, y).predict, np.broadcast_to(X[0], (10**7, 6)))


def long_fit(**settings):
    return lambda: partial(SVC(**settings).fit, *noisy(200_000)[:2])


@pytest.mark.parametrize(
    "prepare",
    [tiny_but_endless, long_prediction, long_fit(kernel="poly"), long_fit(kernel=gaussian)],
    ids=["tiny but endless", "prediction", "polynomial", "callable"],
)
def test_ctrl_c_ends_the_call_and_its_threads(prepare):
    assert ends_by_ctrl_c(prepare(), after=0.5, n_threads=2)


def test_weights_that_take_c_out_of_range_are_refused():
    with pytest.raises(ValueError, match="Scale the weights"):
        SVC(C=1e10).fit([[0], [1]], [0, 1], sample_weight=[1, 1e300])


def test_max_iter_counts_steps():
    with pytest.warns(ConvergenceWarning, match="after 7 steps"):
        assert SVC(max_iter=7).fit(*noisy()[:2]).n_iter_ == [7]


def test_a_tube_that_holds_every_target_needs_no_support():
    X, _, y = noisy()
    for kernel in ("rbf", "linear"):
        model = SVR(kernel=kernel, epsilon=100).fit(X, y)
        assert model.support_.size == 0
        assert_allclose(model.predict(X[:2]), (y.min() + y.max()) / 2)


def test_a_class_of_no_weight_is_absent():
    X, y, _ = noisy(n_classes=3)
    model = SVC(class_weight={1: 0}, tol=1e-10).fit(X, y)
    expected = SVC(tol=1e-10).fit(X[y != 1], y[y != 1])
    assert_array_equal(model.classes_, [0, 2])
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-7)


def test_tied_votes_go_by_class_order_or_by_margins():
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(60, 2)), rng.normal(size=(2000, 2))
    model = SVC(gamma=2).fit(X, np.arange(60) % 3)
    scores = model.decision_function(queries)
    tied = (scores.round() == 1).all(axis=1)
    assert scores[tied].argmax(axis=1).any()
    assert not model.predict(queries[tied]).any()
    assert_array_equal(model.set_params(break_ties=True).predict(queries), scores.argmax(axis=1))


@pytest.mark.parametrize("n_columns", [6, 130])
def test_pairs_have_the_same_bits_however_threads_divide_the_cache(n_columns):
    X, y, _ = noisy(1200, n_columns, n_classes=3)
    one, three = (SVC(C=10, cache_size=0.5, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)


@pytest.mark.parametrize(("n_columns", "n_classes"), [(6, 2), (6, 4), (130, 2)])
def test_the_cache_is_one_budget_for_all_threads(n_columns, n_classes):
    X, y, _ = noisy(2500, n_columns, n_classes)
    SVC().fit(X[::10], y[::10])  # imports
    tracemalloc.start()
    try:
        SVC(cache_size=4, n_jobs=4).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * 2**20 + 2 * X.nbytes


def test_progress_rises_with_the_gap_to_its_total(monkeypatch):
    jobs, seen, enter = [], [], Job.__enter__
    monkeypatch.setattr(Job, "__enter__", lambda job: jobs.append(job) or enter(job))

    def watched(A, B):
        seen.append(int(jobs[-1].done[0]))
        return gaussian(A, B)

    SVC(kernel=watched, cache_size=0.01).fit(*noisy(500)[:2])
    assert seen == sorted(seen)
    assert len(set(seen)) > 2
    assert jobs[-1].done[0] == 1000


@pytest.mark.parametrize("kind", ["sparse", "precomputed", "probabilities"])
def test_every_kind_of_model_survives_a_file_and_a_pickle(kind):
    X, y, _ = noisy(100, 200, 3, density=0.05)
    X = {"sparse": sparse.csr_array(X), "precomputed": gaussian(X, X), "probabilities": X}[kind]
    kernel = "precomputed" if kind == "precomputed" else "linear"
    model = SVC(kernel=kernel, probability=kind == "probabilities").fit(X, y)
    fastml.save(model, stream := io.BytesIO())
    stream.seek(0)
    for twin in (fastml.load(stream), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.decision_function(X), model.decision_function(X))
        assert_array_equal(twin.predict(X), model.predict(X))


def test_a_raw_census_frame_needs_no_preparation(data_folder):
    X = pd.read_csv(data_folder / "tables" / "adult.csv.gz").sample(12_000, random_state=0)
    X = X[X.groupby("native_country", dropna=False)["age"].transform("size") > 20]
    y = X.pop(X.columns[-1])
    assert SVC().fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) > 0.84


@pytest.mark.parametrize("C", [1, np.inf])
def test_many_small_classes_get_the_machines_that_each_pair_gets_alone(C):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(20), rng.integers(1, 40, size=20))
    X = rng.normal(size=(len(y), 5))
    model = SVC(C=C, gamma=0.5, decision_function_shape="ovo", tol=1e-6)
    margins = model.fit(X, y).decision_function(X)
    for pair, classes in list(enumerate(np.transpose(np.triu_indices(20, 1))))[::7]:
        rows = np.isin(y, classes)
        assert_allclose(
            margins[:, pair], -model.fit(X[rows], y[rows]).decision_function(X), atol=1e-3
        )
