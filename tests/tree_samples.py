"""Seeded tables, targets, weights and limits that are awkward for a tree."""

import numpy as np
import pytest
from scipy.sparse import csr_array

# A criterion and its number of classes. Gini on two classes has its own route, like regression.
TASKS = [("squared_error", 0), ("gini", 2), ("entropy", 2), ("gini", 5), ("entropy", 4)]
each_task = pytest.mark.parametrize(("criterion", "n_classes"), TASKS)

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "few": lambda rng, n: rng.integers(-2, 3, n),
    "some": lambda rng, n: rng.integers(0, rng.integers(10, 600), n),
    "binary": lambda rng, n: rng.random(n) < rng.random(),
    "constant": lambda rng, n: np.full(n, 3),
    "sorted": lambda rng, n: np.arange(n),
    "spike": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.2),
    "shifted": lambda rng, n: 1.7e9 + rng.integers(0, n, n),
    "adjacent": lambda rng, n: 1 + rng.integers(0, n, n) * 2.0**-52,
    "denormal": lambda rng, n: rng.integers(-n, n, n) * 5e-324,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "wild": lambda rng, n: rng.normal(size=n) * 10 ** rng.uniform(-200, 200, n),
}

WEIGHTS = {
    "none": lambda rng, n: None,
    "integer": lambda rng, n: np.append(1.0, rng.poisson(1, n - 1)),
    "real": lambda rng, n: rng.exponential(size=n),
    "tiny": lambda rng, n: rng.exponential(size=n) * 1e-200,
    "huge": lambda rng, n: rng.exponential(size=n) * 1e200,
    "spread": lambda rng, n: 10 ** rng.uniform(-4, 4, n),
}
# Here some rows weigh less than the rounding error of the others' sum.
LOPSIDED_WEIGHTS = {
    "wild": lambda rng, n: 10 ** rng.uniform(-30, 30, n),
    "one heavy": lambda rng, n: rng.permutation(np.append(1e18, rng.exponential(size=n - 1))),
}


def generator(*keys):
    """A different stream for each case of each test."""
    return np.random.default_rng(list(repr(keys).encode()))


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def draw_weights(rng, n_rows, kinds=WEIGHTS):
    return pick(rng, kinds.values())(rng, n_rows)


def add_gaps(rng, X):
    """Leave half of the columns whole, and blank a few, many or all of each other's values."""
    shares = rng.choice([0, 0, 0, 0, 0.02, 0.2, 0.6, 1], X.shape[1])
    return np.where(rng.random(X.shape) < shares, np.nan, X)


def draw_table(rng, n_rows, n_columns):
    X = np.column_stack([pick(rng, COLUMNS.values())(rng, n_rows) for _ in range(n_columns)])
    X = X.astype(np.float64)
    if rng.random() < 0.5:
        X = add_gaps(rng, X)
    if rng.random() < 0.3:  # a copy or a mirror image ties with its column at every split
        X[:, rng.integers(n_columns)] = X[:, rng.integers(n_columns)] * rng.choice([-1, 1])
    return X[rng.integers(0, n_rows, n_rows)] if rng.random() < 0.2 else X


def draw_targets(rng, X, n_classes, noise=None):
    """Targets that follow the order of up to three columns, with none to all of them noise."""
    n_rows = len(X)
    used = X[:, rng.integers(0, X.shape[1], 3)]
    places = np.column_stack([np.searchsorted(np.sort(x), x) / n_rows for x in used.T])
    signal = np.sin(places * rng.uniform(1, 9, 3) + rng.uniform(0, 6, 3)).sum(axis=1)
    y = signal + (pick(rng, [0, 0.1, 1, 100]) if noise is None else noise) * rng.normal(size=n_rows)
    if n_classes:
        return np.searchsorted(np.quantile(y, np.sort(rng.random(n_classes - 1))), y)
    y = pick(rng, [y, y, y.round(), np.exp(5 * y / (y.std() or 1) % 30)])
    return pick(rng, [y, y, y + 1e9, y * 1e-9, y * 1e-100, y * 1e100])


def draw_limits(rng):
    choices = {
        "max_depth": [1, 3, 6],
        "min_samples_split": [3, 10, 0.2],
        "min_samples_leaf": [2, 5, 17, 0.1],
        "min_weight_fraction_leaf": [0.01, 0.125, 0.3],
        "min_impurity_decrease": [1e-3, 0.02],
        "max_leaf_nodes": [2, 9],
    }
    return {name: pick(rng, values) for name, values in choices.items() if rng.random() < 0.15}


CATEGORIES = [0, 2, 4]


def draw_mixed(rng, n_rows, n_classes):
    """Five columns, of which `CATEGORIES` hold codes and all but one have gaps, and targets."""
    X = rng.normal(size=(n_rows, 5)).round(1)
    for column, n_levels in zip(CATEGORIES, [3, 5, 2], strict=True):
        X[:, column] = rng.permutation(n_rows) % n_levels
    y = np.sin(2 * X).sum(axis=1) + rng.normal(0, 0.5, n_rows)
    X[rng.random(X.shape) < [0.15, 0.15, 0.1, 0, 0.3]] = np.nan
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def draw_sparse(rng, n_rows, n_columns):
    """A table with one stored value in about 25 cells, among them zeros, and its dense twin."""
    shares = np.full(n_columns, 0.015)
    shares[rng.integers(0, n_columns, 2)] = rng.random(), 1
    rows, columns = np.nonzero(rng.random((n_rows, n_columns)) < shares)
    values = rng.normal(pick(rng, [0, 2]), 2, len(rows)).round(pick(rng, [0, 1, 9]))
    values[rng.random(len(rows)) < 0.05] = 0
    values[rng.random(len(rows)) < pick(rng, [0, 0.1])] = np.nan
    sparse = csr_array((values, (rows, columns)), (n_rows, n_columns))
    dense = sparse.toarray()
    return sparse, dense, dense[:, np.argsort(-shares)[:3]]
