"""Small problems for the forests."""

import numpy as np
import pytest

from fastml.ensemble import RandomForestClassifier, RandomForestRegressor

both_forests = pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])


def problem(cls, n_rows=200, n_columns=5, seed=0):
    """Return X and y, which depends on the first two columns alone."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(0, 0.5, n_rows)
    return X, np.digitize(y, [0, 2]) if cls is RandomForestClassifier else y


def values(model, X):
    """Return a tree's or a forest's class shares, or its prediction, as a row for each row."""
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)[:, None]


def draw_counts(forest, n_rows):
    """Return how often each tree drew each row."""
    return np.array([np.bincount(rows, minlength=n_rows) for rows in forest.estimators_samples_])
