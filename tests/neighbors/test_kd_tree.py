"""The public KD-tree."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial

from fastml.neighbors import KDTree
from tests.contracts.support import put_together, take_apart
from tests.neighbors.oracle import all_distances, draw, nearest


@pytest.mark.parametrize(
    ("settings", "p"),
    [({}, 2), ({"metric": "l1"}, 1), ({"metric": "infinity"}, np.inf), ({"p": 3}, 3)],
)
def test_many_queries_on_threads_match_scipy(settings, p, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "3")
    points, queries = draw("normal", 40_000, 3000, 3)
    tree, peer = KDTree(points, **settings), spatial.KDTree(points)
    distances, rows = tree.query(queries, k=4)
    expected = peer.query(queries, 4, p=p)
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0], rtol=1e-14)
    within = peer.query_ball_point(queries, 0.1, p=p, return_sorted=True)
    assert [sorted(rows) for rows in tree.query_radius(queries, 0.1)] == within.tolist()
    assert tree.query_radius(queries, 0.1, count_only=True).tolist() == list(map(len, within))


def test_a_radius_query_gives_rows_then_distances():
    tree = KDTree([[0], [3], [1]])
    rows, distances = tree.query_radius([[3], [9]], [2, 1], return_distance=True)
    assert [part.tolist() for part in (*rows, *distances)] == [[1, 2], [], [0, 2], []]


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize(
    ("values", "rows", "gap"),
    [
        (np.arange(300_000) % 3, [1, 4], 0.25),
        (np.arange(300_000), [1, 0], [0.25, 0.75]),
        (np.ones(300_000), [0, 1], 0.25),
    ],
    ids=["three values", "sorted", "all equal"],
)
def test_duplicates_and_sorted_rows_are_searched_in_few_steps(values, rows, gap, n_columns):
    tree = KDTree(np.tile(values[:, None], n_columns), metric="chebyshev")
    query = np.full((1, n_columns), 0.75)
    distances, found = tree.query(query, k=2)
    assert_array_equal(found[0], rows)
    assert_array_equal(distances[0], gap)
    assert tree._index.finder(1, 2, None).panels_read(query, 2) < 100


def test_a_tree_owns_its_points_and_survives_pickling():
    points, queries = draw("decimals", 500, 20, 2)
    expected = nearest(all_distances(queries, points), 6)
    tree = KDTree(given := points.copy())
    given.fill(0)
    for twin in tree, pickle.loads(pickle.dumps(tree)):
        assert_array_equal(twin.query(queries, 6), expected)
        assert_array_equal(twin.data, points)


def test_column_weights_leave_the_data_as_given():
    tree = KDTree([[1.0, 5], [2, 7]], w=[4, 0])
    assert_array_equal(tree.query([[0, 0]], 2)[0], [[2, 4]])
    assert_array_equal(tree.data, [[1, 5], [2, 7]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tree: KDTree([[np.nan]]), "'x0' has missing"),
        (lambda tree: KDTree(pd.DataFrame({"eyes": ["blue"]})), "'eyes' holds categories"),
        (lambda tree: KDTree([[1]], metric="cosine"), "'metric'.*got 'cosine'"),
        (lambda tree: KDTree([[1]], leaf_size=0), "'leaf_size'"),
        (lambda tree: tree.query([[np.inf]]), "'x0' holds infinity"),
        (lambda tree: tree.query([[1, 2]]), "2 features"),
        (lambda tree: tree.query([[1]], k=3), "2 points, 'k'.*got 3"),
        (lambda tree: tree.query_radius([[1]], -1), "'r' must be 0 or more"),
        (lambda tree: tree.query_radius([[1]], np.nan), "'r' must be.*nan"),
        (lambda tree: tree.query_radius([[1]], [1, 2]), "one for each of the 1 queries"),
        (lambda tree: tree.query_radius([[1]], 1, True, True), "count_only"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(KDTree([[0], [1]]))


def test_damaged_points_are_refused_on_loading():
    tree = KDTree(np.ones((9, 2)))
    skeleton, arrays, _ = take_apart(tree)
    for damage in (lambda array: array[..., :1]), (lambda array: array[:0]), np.ravel:
        with pytest.raises(ValueError, match=r"damaged|0 sample"):
            put_together(skeleton, [damage(array) for array in arrays])
    tree._index = KDTree(np.ones((9, 3)))._index
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(tree))
