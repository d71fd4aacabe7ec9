"""What NearestNeighbors finds, under every metric, and what that costs in memory."""

import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

from fastml.metrics import pairwise_distances
from fastml.neighbors import NearestNeighbors, _index
from fastml.neighbors._tree import TreeFinder
from tests.contracts.support import HANG_SECONDS, assert_passes_in_fork
from tests.ctrl_c import ends_by_ctrl_c
from tests.neighbors.oracle import all_distances, draw, nearest

every_algorithm = pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree", "brute"])
every_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@every_algorithm
@pytest.mark.parametrize("n_queries", [1, 5000])
def test_near_points_far_from_the_origin(algorithm, n_queries):
    model = NearestNeighbors(algorithm=algorithm).fit(1e9 + np.array([[0], [1], [3]]))
    distances, rows = model.kneighbors(np.full((n_queries, 1), 1e9 + 2.75), 3)
    assert_array_equal(rows, [[2, 1, 0]] * n_queries)
    assert_array_equal(distances, [[0.25, 1.75, 2.75]] * n_queries)


@every_form
@pytest.mark.parametrize(
    "metric",
    [
        "sqeuclidean",
        "cityblock",
        "chebyshev",
        "seuclidean",
        "mahalanobis",
        "cosine",
        "correlation",
        "hamming",
        "jaccard",
    ],
)
def test_every_metric_gives_one_answer_by_any_route(metric, form):
    points, queries = draw("tied", 700, 30, 12)
    points = points.astype(float)
    learned = {
        "seuclidean": {"V": points.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(points.T))},
    }
    pair = (queries > 0, points > 0) if metric == "jaccard" else (queries, points)
    expected = cdist(*pair, metric, **learned.get(metric, {}))
    distances, rows = (
        NearestNeighbors(metric=metric, algorithm="kd_tree").fit(points).kneighbors(queries)
    )
    assert_allclose(distances, nearest(expected, 5)[0], atol=1e-14)
    assert_allclose(distances, np.take_along_axis(expected, rows, 1), atol=1e-14)
    brute = NearestNeighbors(metric=metric, algorithm="brute").fit(form(points))
    assert_array_equal(brute.kneighbors(queries[7:9]), (distances[7:9], rows[7:9]))
    assert_array_equal(brute.kneighbors(form(queries)), (distances, rows))
    assert_array_equal(brute.kneighbors(queries[7:8]), (distances[7:8], rows[7:8]))


def test_gower_takes_categories_and_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.random(90), "eyes": rng.choice(["blue", "grey", None], 90)})
    frame.loc[1::9, "age"] = np.nan
    frame.loc[1::9, "eyes"] = "blue"
    found = NearestNeighbors(metric="gower").fit(frame).kneighbors(frame)
    assert_array_equal(found, nearest(pairwise_distances(frame, metric="gower"), 5))


@every_form
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["manhattan", "precomputed", lambda a, b: abs(a - b).sum()])
def test_a_training_row_is_not_its_own_neighbour_but_its_copies_are(metric, weighted, form):
    points = draw("tied", 30, 0, 1)[0].astype(float)
    weights = np.arange(30) % 3 if weighted else np.ones(30)
    distances = all_distances(points, points, p=1)
    X = distances if metric == "precomputed" else form(points)
    model = NearestNeighbors(metric=metric).fit(X, sample_weight=weights)
    distances[:, weights == 0] = np.inf
    assert_array_equal(model.kneighbors(np.nan_to_num(X, posinf=0), 4), nearest(distances, 4))
    np.fill_diagonal(distances, np.inf)
    assert_array_equal(model.kneighbors(n_neighbors=4), nearest(distances, 4))
    assert_array_equal(model.radius_neighbors_graph(radius=1).toarray(), distances <= 1)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("graph", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_are_scikit_learns(graph, mode):
    points, queries = draw("normal", 200, 30, 3)
    for X in None, queries:
        found = getattr(NearestNeighbors().fit(points), graph)(X, mode=mode)
        expected = getattr(neighbors.NearestNeighbors().fit(points), graph)(X, mode=mode)
        assert (found.format, found.nnz) == ("csr", expected.nnz)
        assert_allclose(found.toarray(), expected.toarray())


@every_form
def test_a_pickled_model_finds_the_same(form):
    points, queries = draw("tied", 300, 10, 6)
    model = NearestNeighbors(metric="cosine").fit(form(points), sample_weight=np.arange(300) % 2)
    for X in None, queries:
        assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(X), model.kneighbors(X))


@every_form
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_changed_before_the_first_query_do_not_change_the_model(metric, form):
    points, queries = draw("normal", 300, 40, 20)
    expected = NearestNeighbors(metric=metric).fit(points).kneighbors(queries)
    X = form(points.copy())
    model = NearestNeighbors(metric=metric).fit(X)
    for array in (X.data, X.indices) if sparse.issparse(X) else [X]:
        array[...] = 0
    assert_array_equal(model.kneighbors(queries), expected)


@every_form
def test_threads_share_one_index_and_a_fork_meanwhile_makes_its_own(form, monkeypatch):
    points, queries = draw("normal", 300, 40, 20)
    model = NearestNeighbors().fit(form(points))
    build, builds = _index.brute_finder, []
    started, may_finish = threading.Event(), threading.Event()

    def build_slowly_once(*arguments):
        builds.append(arguments)
        started.set()
        assert len(builds) > 1 or may_finish.wait(HANG_SECONDS)
        return build(*arguments)

    def check():
        assert_array_equal(model.kneighbors(queries), nearest(all_distances(queries, points), 5))

    monkeypatch.setattr(_index, "brute_finder", build_slowly_once)
    with ThreadPoolExecutor(4) as users:
        checks = [users.submit(check) for _ in range(4)]
        assert started.wait(HANG_SECONDS)
        assert_passes_in_fork(check)
        may_finish.set()
    assert [done.exception() for done in checks] == [None] * 4
    assert len(builds) == 1


def test_ctrl_c_while_a_loaded_model_builds_its_tree_leaves_it_sound():
    points, queries = draw("normal", 1_000_000, 40, 2)
    model = NearestNeighbors().fit(points)
    loaded = pickle.loads(pickle.dumps(model))
    assert ends_by_ctrl_c(lambda: loaded.kneighbors(points), after=0.02, n_threads=1)
    assert_array_equal(loaded.kneighbors(queries), model.kneighbors(queries))


@pytest.mark.parametrize(
    ("kind", "n_columns", "algorithm"),
    [("normal", 3, "kd_tree"), ("normal", 30, "brute"), ("unscaled", 30, "kd_tree")],
)
def test_auto_goes_by_the_columns_that_count(kind, n_columns, algorithm):
    model = NearestNeighbors().fit(draw(kind, 30_000, 0, n_columns)[0])
    assert isinstance(model._index.finder(1000, 5, None), TreeFinder) == (algorithm == "kd_tree")


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("kind", ["normal", "float32"])
def test_a_model_holds_under_twice_the_table_and_a_search_no_matrix(algorithm, kind):
    points, queries = draw(kind, 30_000, 2000, 4)
    tracemalloc.start()
    model = NearestNeighbors(algorithm=algorithm).fit(points)
    model.kneighbors(queries)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert points.nbytes < held < 2 * points.nbytes
    assert peak < 5 * points.nbytes


def test_results_too_large_for_memory_are_refused_with_their_size():
    points = np.zeros((200_000, 1))
    model = NearestNeighbors().fit(points)
    with pytest.raises(MemoryError, match=r"40,000,000,000 neighbours.*GiB"):
        model.radius_neighbors(points)
    with pytest.raises(MemoryError, match=r"190,000 nearest.*GiB"):
        model.kneighbors(points, 190_000)


@pytest.mark.parametrize(
    ("settings", "form"),
    [
        ({"algorithm": "kd_tree"}, np.asarray),
        ({"algorithm": "brute"}, np.asarray),
        ({"algorithm": "brute", "p": 3}, np.asarray),
        ({}, sparse.csr_array),
        ({"metric": lambda a, b: abs(a - b).sum()}, np.asarray),
    ],
)
def test_ctrl_c_ends_a_search(settings, form):
    points = form(draw("normal", 100_000, 0, 30)[0])
    model = NearestNeighbors(n_jobs=1, **settings).fit(points)
    assert ends_by_ctrl_c(lambda: model.kneighbors(points), after=0.2, n_threads=1)


@pytest.mark.parametrize(
    ("settings", "call", "cause"),
    [
        ({}, lambda model: model.kneighbors([[0]], 4), "n_neighbors is 4.* only 3"),
        ({}, lambda model: model.kneighbors(None, 3), "n_neighbors is 3.* only 2"),
        ({}, lambda model: model.kneighbors([[0]], 0), "'n_neighbors' must be"),
        ({}, lambda model: model.kneighbors([[np.nan]], 1), "'x0' has missing"),
        ({}, lambda model: model.radius_neighbors([[0]], -1), "'radius' must be"),
        ({}, lambda model: model.kneighbors_graph(mode="dense"), "'mode' must be"),
        ({"metric": "taxi"}, None, "'metric'.*got 'taxi'"),
        ({"metric_params": {"V": 1}}, None, "takes 'p', 'w'; got 'V'"),
        ({"metric": "precomputed"}, None, r"3 points; got shape \(3, 1\)"),
        ({"metric": lambda a, b: np.nan}, lambda model: model.kneighbors(None, 1), "returned nan"),
    ],
)
def test_bad_input_names_its_cause(settings, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(NearestNeighbors(**settings).fit([[0], [1], [2]]))
