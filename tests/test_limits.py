"""Input just past each limit of docs/limits.md is refused before any memory is spent on it."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from fastml.ensemble import AdaBoostClassifier, BaggingRegressor, RandomForestRegressor
from fastml.feature_selection import BestSubsetSelector
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.naive_bayes import CategoricalNB
from fastml.neighbors import KNeighborsRegressor, NearestNeighbors
from fastml.preprocessing import PolynomialFeatures
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

SMALL = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
HUGE_NUMBERS = [[0.0], [1e155], [2.0], [-1e155]], SMALL[1]


def tall(n_rows):
    """Return X and y that take no memory."""
    return np.broadcast_to(1.0, (n_rows, 1)), np.broadcast_to(1.0, n_rows)


def wide(n_columns):
    return np.random.default_rng(0).random((4, n_columns)), SMALL[1]


CASES = {
    "columns": (LinearRegression(), (sparse.csr_array((4, 2**28 + 1)), SMALL[1]), "268,435,456"),
    "rows of a regression tree": (DecisionTreeRegressor(), tall(2**30 + 1), "1,073,741,824"),
    "rows of a classifying tree": (DecisionTreeClassifier(), tall(2**30 + 1), "1,073,741,824"),
    "rows of a forest": (RandomForestRegressor(), tall(2**30 + 1), "1,073,741,824"),
    "targets": (DecisionTreeRegressor(), (SMALL[0], [0, 0, 0, 2e140]), r"1e\+140"),
    "trees": (RandomForestRegressor(10**6 + 1), SMALL, "1000000"),
    "rounds": (AdaBoostClassifier(n_estimators=10**6 + 1), SMALL, "1000000"),
    "draws": (BaggingRegressor(max_samples=2**33 + 1), SMALL, "8,589,934,592"),
    "points": (NearestNeighbors(), tall(2**31 - 1), "2,147,483,646"),
    "voters": (KNeighborsRegressor(), tall(2**31 - 1), "2,147,483,646"),
    "squares": (LinearRegression(), HUGE_NUMBERS, "overflow"),
    "Firth's coefficients": (LogisticRegression(firth=True), wide(4096), "4,096"),
    "codes": (CategoricalNB(), ([[0], [2**24 + 1]], [0, 1]), "16,777,216"),
    "categories": (CategoricalNB(min_categories=2**70), SMALL, "16777217"),
    "subsets": (BestSubsetSelector(), wide(65), "64 columns"),
    "degree": (PolynomialFeatures(1025), SMALL, "1024"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_at_no_cost(case):
    model, arguments, limit = CASES[case]
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=limit):
            model.fit(*arguments)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**25
