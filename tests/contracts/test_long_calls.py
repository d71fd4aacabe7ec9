"""Ctrl-C reaches the kernels that a model's default fit does not run for long."""

import time

import numpy as np
import pytest

from fastml.feature_selection import BestSubsetSelector
from fastml.linear_model import LinearRegression, LogisticRegression, RidgeCV
from fastml.svm import LinearSVC

from .test_guest import ctrl_c_at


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
def test_ctrl_c_ends_the_fit_and_its_threads(case, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "2")
    model, *shape = LONG_FITS[case]
    X, y = alike_columns(*shape)
    pressed = time.process_time() + 0.5
    with pytest.raises(KeyboardInterrupt), ctrl_c_at(pressed):
        model.fit(X, y)
    time.sleep(0.2)
    assert time.process_time() < pressed + 1
