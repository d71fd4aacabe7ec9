"""Neighbours by NumPy, in float64, and points that are hard to search."""

import numpy as np


def all_distances(queries, points, p=2):
    """Add the columns in order, as the one formula does."""
    total = np.zeros((len(queries), len(points)))
    with np.errstate(over="ignore"):
        for a, b in zip(np.asarray(queries, float).T, np.asarray(points, float).T, strict=True):
            gaps = abs(a[:, None] - b)
            total = np.maximum(total, gaps) if p == np.inf else total + gaps**p
    return total if p == np.inf else total ** (1 / p)


def nearest(distances, k):
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def with_outliers(rng, shape):
    points = rng.normal(size=shape)
    points[rng.random(shape[0]) < 0.01] *= 1e7
    return points


POINTS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "tied": lambda rng, shape: rng.integers(0, 3, shape, dtype=np.uint8),
    "decimals": lambda rng, shape: rng.integers(0, 9, shape) / 10,
    "equal": lambda rng, shape: np.full(shape, 0.1),
    "sorted": lambda rng, shape: np.sort(rng.random(shape), axis=0),
    "far": lambda rng, shape: 1e9 + rng.normal(size=shape) * 1e-5,
    "unscaled": lambda rng, shape: rng.normal(size=shape) * np.logspace(9, -9, shape[1]),
    "clusters": lambda rng, shape: rng.normal(size=shape) + 1e6 * rng.integers(0, 2, (shape[0], 1)),
    "tight clusters": lambda rng, shape: rng.normal(size=shape) + 3e3 * rng.integers(0, 3, shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "outliers": with_outliers,
    "vanishing": lambda rng, shape: rng.normal(size=shape) * 1e-161,
    "overflowing": lambda rng, shape: rng.normal(size=shape) * 1e154,
}


def draw(kind, n_points, n_queries, n_columns, seed=0):
    """Return points and queries. A few queries are points too."""
    rows = POINTS[kind](np.random.default_rng(seed), (n_points + n_queries, n_columns))
    return rows[:n_points], rows[max(n_points - 3, 0) :]
