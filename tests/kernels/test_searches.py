"""The KD-tree and brute force give NumPy's rows and bits, at every vector width."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._kernels.screen import Screen
from fastml.neighbors import NearestNeighbors
from fastml.neighbors._brute import BYTE_QUERIES, BYTE_ROWS
from fastml.neighbors._index import ARRANGING_COST
from tests.neighbors.oracle import POINTS, all_distances, draw, nearest

every_algorithm = pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])


def assert_exact(model, queries, distances, k):
    expected = nearest(distances, k)
    # On a new model, the first query is answered plainly and the crowd after it from an index.
    for chosen in [0], np.arange(max(len(queries), ARRANGING_COST)) % len(queries):
        found = model.kneighbors(queries[chosen], k)
        assert_array_equal(found[1], expected[1][chosen])
        assert_array_equal(found[0], expected[0][chosen])
    radii = expected[0][:, -1]  # Each has a point exactly on it.
    found = model.radius_neighbors(queries, radii)
    for to_all, radius, near, rows in zip(distances, radii, *found, strict=True):
        assert_array_equal(rows, to_all.argsort(kind="stable")[: (to_all <= radius).sum()])
        assert_array_equal(near, to_all[rows])


@every_algorithm
@pytest.mark.parametrize("kind", POINTS)
@pytest.mark.parametrize("n_columns", [1, 3, 18])
def test_hard_points(algorithm, kind, n_columns):
    points, queries = draw(kind, 2500, 17, n_columns)
    model = NearestNeighbors(algorithm=algorithm).fit(points)
    distances = all_distances(queries, points)
    for k in (1, 7, 32, 33, 400):
        assert_exact(model, queries, distances, k)


@given(
    st.sampled_from(list(POINTS)),
    st.integers(1, 600),
    st.integers(1, 9),
    st.sampled_from([1, 2, np.inf]),
    st.integers(1, 70),
    st.integers(1, 70),
)
def test_any_size(kind, n_points, n_columns, p, k, leaf_size):
    points, queries = draw(kind, n_points, 5, n_columns)
    distances, k = all_distances(queries, points, p), min(k, n_points)
    for algorithm, form in (
        ("kd_tree", np.asarray),
        ("brute", np.asarray),
        ("auto", sparse.csr_array),
    ):
        model = NearestNeighbors(algorithm=algorithm, p=p, leaf_size=leaf_size).fit(form(points))
        assert_exact(model, queries, distances, k)


@pytest.mark.parametrize("p", [0.5, 1.5, 1.7, 3, 6])
@pytest.mark.parametrize("kind", ["normal", "tied"])
def test_other_powers_agree_to_the_bit(kind, p):
    points, queries = draw(kind, 900, 20, 4)
    tree = NearestNeighbors(algorithm="kd_tree", p=p).fit(points).kneighbors(queries, 12)
    assert_allclose(tree[0], nearest(all_distances(queries, points, p), 12)[0], rtol=1e-14)
    for given_points in points, sparse.csr_array(points):
        brute = NearestNeighbors(algorithm="brute", p=p).fit(given_points)
        assert_array_equal(brute.kneighbors(queries[:1], 12), np.array(tree)[:, :1])
        assert_array_equal(brute.kneighbors(queries, 12), tree)


@pytest.mark.parametrize("radius", [3, 5, 100, 1e3])
@pytest.mark.parametrize("n_columns", [2, 9])
def test_the_screen_is_exact_however_coarse_or_tight_its_ball(radius, n_columns):
    points, queries = draw("normal", 3000, 100, n_columns)
    screen = Screen(points, np.zeros(n_columns), radius)
    screen.round_points(0, len(points))
    metric = {"formula": 0, "p": 2, "divisor": 1, "fused": False}
    radii, stop = np.full(len(queries), np.inf), np.zeros(1, np.int32)
    (_, _, rows), left = screen.search(metric, queries, 5, radii, stop)
    assert left[np.linalg.norm(queries, axis=1) > radius].all()
    assert not left.all()
    assert_array_equal(rows.reshape(-1, 5), nearest(all_distances(queries[~left], points), 5)[1])


@pytest.mark.parametrize("kind", ["normal", "tied", "clusters", "heavy tails"])
@pytest.mark.parametrize("n_columns", [65, 130])
def test_bytes_lose_no_neighbour_however_coarse_or_tight_their_ball(kind, n_columns):
    points, queries = draw(kind, 3001, 40, n_columns)
    centre = np.median(points, axis=0)
    lengths = np.linalg.norm(points - centre, axis=1)
    expected = nearest(all_distances(queries, points), 2)
    metric = {"formula": 0, "p": 2, "divisor": 1, "fused": False}
    for byte_radius in np.median(lengths) * np.array([0.3, 1, 1.2, 2, 30]):
        screen = Screen(points, centre, 3 * np.quantile(lengths, 0.9), byte_radius)
        screen.round_points(0, len(points))
        for k, radii in (2, np.full(len(queries), np.inf)), (len(points), expected[0][:, -1]):
            (sizes, _, rows), left = screen.search(metric, queries, k, radii, np.zeros(1, np.int32))
            firsts = (sizes.cumsum() - sizes)[~left]
            assert_array_equal(rows[firsts[:, None] + [0, 1]], expected[1][~left])
            assert kind == "clusters" or not left.all()


def test_a_crowd_of_queries_after_a_few_gets_bytes_and_the_same_neighbours():
    points, queries = draw("float32", BYTE_ROWS, BYTE_QUERIES, 64)
    model = NearestNeighbors(algorithm="brute").fit(points)
    few = model.kneighbors(queries[:100])
    first_finder = model._index.finder(1, 5, None)
    assert_array_equal(np.array(model.kneighbors(queries))[:, :100], few)
    assert model._index.finder(1, 5, None) is not first_finder
    assert_array_equal(np.array(few)[:, :9], nearest(all_distances(queries[:9], points), 5))


def test_far_clusters_get_screens_of_their_own():
    points, queries = draw("clusters", 4000, 150, 8)
    queries[-1] *= -50
    model = NearestNeighbors(algorithm="brute", n_jobs=1).fit(points)
    assert_exact(model, queries, all_distances(queries, points), 5)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("k", [1, 5, 40])
def test_sparse_columns_from_empty_to_full_give_exact_neighbours(p, k):
    rng = np.random.default_rng(0)
    rows = rng.integers(-3, 4, (330, 24)) * (rng.random((330, 24)) < np.linspace(0, 1, 24) ** 2)
    points, queries = np.split(rows.astype(float), [300])
    model = NearestNeighbors(p=p).fit(sparse.csr_array(points))
    assert_exact(model, queries, all_distances(queries, points, p), k)
