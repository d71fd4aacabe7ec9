"""Ctrl-C reaches the kernels that a model's default fit does not run for long."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis
from fastml.ensemble import AdaBoostRegressor
from fastml.feature_selection import BestSubsetSelector
from fastml.imbalance import SMOTE
from fastml.linear_model import LinearRegression, LogisticRegression, RidgeCV
from fastml.metrics import pairwise_distances
from fastml.naive_bayes import GaussianNB
from fastml.preprocessing import OrdinalEncoder
from fastml.svm import LinearSVC
from tests.ctrl_c import ends_by_ctrl_c


def alike_columns(n_rows, n_columns):
    """Return nearly collinear columns and labels of pure noise, which slow every solver."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 1)) + 1e-5 * rng.random((n_rows, n_columns))
    return X, (rng.random(n_rows) < 0.4).astype(int)


ENDLESS = {"C": 1e12, "tol": 1e-300, "max_iter": 10**6}
LONG_FITS = {
    "best subsets": (BestSubsetSelector(n_features_to_select=30, max_nodes=2**60), 200, 64),
    "lasso": (LogisticRegression(l1_ratio=1, **ENDLESS), 3_000, 1_500),
    "hinge": (LinearSVC(loss="hinge", **ENDLESS), 20_000, 300),
    "Firth": (LogisticRegression(firth=True), 10_000, 1_000),
    "QR": (LinearRegression(), 10_000, 2_000),
    "non-negative": (LinearRegression(positive=True), 4_000, 2_000),
    "left-out errors": (RidgeCV(), 4_000, 3_000),
}


@pytest.mark.parametrize("case", LONG_FITS)
def test_ctrl_c_ends_the_fit_and_its_threads(case):
    model, *shape = LONG_FITS[case]
    X, y = alike_columns(*shape)
    assert ends_by_ctrl_c(lambda: model.fit(X, y), after=0.5, n_threads=2)


def long_prediction(model, n_classes, n_rows, n_columns):
    X = np.random.default_rng(0).random((n_rows, n_columns), np.float32)
    model.fit(X[:2_000], (n_classes * X[:2_000, 0]).astype(int))
    return partial(model.predict, X)


def long_search():
    X, y = alike_columns(300_000, 30)
    return partial(SMOTE().fit_resample, X - X[:, :1], y)


def long_distances():
    return partial(pairwise_distances, alike_columns(2_000, 1_000)[0], metric="minkowski", p=3)


def long_texts():
    """Equal texts that are distinct objects must be compared to their ends."""
    cells = np.array([f"{'a' * 10_000}{number % 2}" for number in range(10_000)], object)
    return partial(OrdinalEncoder().fit, np.tile(cells, 1_000)[:, None])


def long_small_hinges():
    X = np.random.default_rng(0).normal(size=(2_000, 30))
    return partial(LinearSVC(loss="hinge", **ENDLESS).fit, X, np.arange(2_000) % 900)


def long_ascent():
    X, y = alike_columns(2_000, 100)
    X = sparse.hstack([X, sparse.csr_array((2_000, 10_000))], format="csr")
    return partial(LinearSVC(loss="hinge", **ENDLESS).fit, X, y)


LONG_CALLS = {
    "small hinges": long_small_hinges,
    "ascent": long_ascent,
    "SMOTE": long_search,
    "distances": long_distances,
    "text": long_texts,
    "boosted medians": partial(
        long_prediction,
        AdaBoostRegressor(n_estimators=300, learning_rate=0.01),
        1_000,
        4 * 10**6,
        2,
    ),
    "normal likelihoods": partial(long_prediction, GaussianNB(), 400, 40_000, 1_000),
    "quadratic scores": partial(
        long_prediction, QuadraticDiscriminantAnalysis(reg_param=0.5), 100, 100_000, 200
    ),
}


@pytest.mark.parametrize("case", LONG_CALLS)
def test_ctrl_c_ends_the_call_and_its_threads(case):
    assert ends_by_ctrl_c(LONG_CALLS[case](), after=0.3, n_threads=2)
