"""Small regression problems, and their solution by NumPy."""

import numpy as np


def problem(n_rows=120, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (n_rows, n_columns))
    noise = rng.normal(size=n_rows) * (1 + np.abs(X[:, 0]))
    return X, 3 + X @ rng.normal(size=n_columns) + noise


def counts(n_rows):
    return np.random.default_rng(1).integers(0, 4, n_rows)


def fractions(n_rows):
    return np.random.default_rng(1).uniform(0.2, 3, n_rows)


def shortest_fit(X, y, weights=None, alpha=0, fit_intercept=True):
    """Return the coefficients of least norm, and the intercept."""
    weights = np.ones(len(X)) if weights is None else weights
    x_mean, y_mean = (np.average(v, 0, weights) * fit_intercept for v in (X, y))
    scales = np.sqrt(weights)
    left, values, right = np.linalg.svd((X - x_mean) * scales[:, None], full_matrices=False)
    values[values < 1e-10] = np.inf
    coef = right.T @ (left.T @ ((y - y_mean) * scales) / (values + alpha / values))
    return coef, y_mean - x_mean @ coef
