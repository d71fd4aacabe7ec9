"""How neighbours vote."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.model_selection import cross_val_predict

from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor
from tests.neighbors.oracle import all_distances, draw


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_predictions_are_scikit_learns_where_nothing_ties(weights):
    points, queries = draw("normal", 300, 50, 4)
    y = np.random.default_rng(1).integers(0, 4, 300)
    for cls, method in (KNeighborsClassifier, "predict_proba"), (KNeighborsRegressor, "predict"):
        ours = cls(weights=weights).fit(points, y)
        theirs = getattr(neighbors, cls.__name__)(weights=weights).fit(points, y)
        for X in queries, None:
            assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X))


@pytest.mark.parametrize("weights", ["distance", lambda d: np.where(d > 0, 1, np.inf)])
def test_exact_matches_share_the_whole_vote(weights):
    model = KNeighborsRegressor(3, weights=weights).fit([[0], [0], [1]], [2, 6, 99], [3, 1, 1])
    assert_array_equal(model.predict([[0]]), [3])


def test_a_weight_multiplies_the_vote_and_zero_frees_the_place():
    model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], list("aabc"), [1, 0, 2, 5])
    assert_array_equal(model.predict_proba([[0]]), [[1 / 8, 2 / 8, 5 / 8]])
    assert_array_equal(model.kneighbors([[0]])[1], [[0, 2, 3]])


def test_precomputed_distances_cross_validate_like_the_points():
    points, _ = draw("normal", 90, 0, 3)
    given = KNeighborsRegressor(metric="precomputed")
    assert_array_equal(
        cross_val_predict(given, all_distances(points, points), points[:, 0]),
        cross_val_predict(KNeighborsRegressor(), points, points[:, 0]),
    )


@pytest.mark.parametrize("standardize", ["auto", True, False])
@pytest.mark.parametrize("with_text", [False, True])
def test_numbers_are_standardised_beside_categories(standardize, with_text):
    frame = pd.DataFrame({"pay": [0, 4000, 0, 4000], "job": list("aabb") if with_text else 7})
    model = KNeighborsRegressor(4, standardize=standardize).fit(frame, range(4))
    pay = 2 if standardize is True or (standardize and with_text) else 4000
    job = np.sqrt(2) * with_text
    assert_allclose(model.kneighbors(frame[:1])[0][0], sorted([0, pay, job, np.hypot(pay, job)]))


@pytest.mark.parametrize("fit_form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("query_form", [np.asarray, sparse.csr_array])
def test_sparse_columns_are_standardised_too(fit_form, query_form):
    points, queries = draw("unscaled", 100, 20, 3)
    model = KNeighborsRegressor(standardize=True).fit(fit_form(points), range(100))
    scaled = KNeighborsRegressor().fit(points / points.std(axis=0), range(100))
    expected = scaled.kneighbors(queries / points.std(axis=0))
    assert_allclose(model.kneighbors(query_form(queries)), expected)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [(lambda d: d[0], "shape"), (lambda d: -1 - d, "0 or more"), (lambda d: 0 * d, "0 for every")],
)
def test_bad_votes_name_their_cause(weights, cause):
    with pytest.raises(ValueError, match=f"'weights'.*{cause}"):
        KNeighborsClassifier(1, weights=weights).fit([[0], [1]], [0, 1]).predict([[0]])


def test_raw_adult_needs_no_preparation(data_folder):
    X = pd.read_csv(data_folder / "tables" / "adult.csv.gz")
    y, n_train = X.pop("income"), 32_561
    assert (
        KNeighborsClassifier().fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:]) > 0.82
    )


def test_the_textbooks_stock_market_values(data_folder):
    expected = json.loads((data_folder / "textbook" / "expected.json").read_text("utf-8"))
    expected = expected["islr_lab_smarket_knn"]
    days = pd.read_csv(data_folder / "textbook" / expected["file"])
    train, test = days[days.Year < 2005], days[days.Year == 2005]
    X, X_test = train[expected["features"]], test[expected["features"]]
    predicted = KNeighborsClassifier(1).fit(X, train.Direction).predict(X_test)
    confusion = pd.crosstab(predicted, test.Direction.to_numpy())
    assert_array_equal(confusion, expected["confusion_test_k1"]["published"])
    accuracy = KNeighborsClassifier(3).fit(X, train.Direction).score(X_test, test.Direction)
    assert accuracy == pytest.approx(expected["accuracy_k3"]["published"], abs=1e-10)


@pytest.mark.parametrize("metric", ["jaccard", "cosine", "correlation"])
def test_what_two_rows_of_booleans_both_lack_is_nothing_in_common(metric):
    baskets = np.random.default_rng(0).permuted(
        np.arange(9) < np.arange(30)[:, None] % 4 + 1, axis=1
    )
    frame = pd.DataFrame(baskets).add_prefix("item ")
    model = KNeighborsRegressor(20, metric=metric).fit(frame[:20], range(20))
    expected = np.sort(cdist(baskets[20:], baskets[:20], metric))
    assert_allclose(model.kneighbors(frame[20:])[0], expected, atol=1e-12)
