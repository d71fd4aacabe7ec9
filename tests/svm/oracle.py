"""Slow kernels, the dual's optimality conditions, and small problems."""

import numpy as np
from scipy.spatial.distance import cdist

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "gamma": 0.1, "coef0": 1.0, "degree": 3},
    "rbf": {"kernel": "rbf", "gamma": 0.2},
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5},
}


def kernel_matrix(A, B, kernel, gamma=None, coef0=0, degree=3):
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "linear":
        return A @ B.T
    products = gamma * A @ B.T + coef0
    return products**degree if kernel == "poly" else np.tanh(products)


def multipliers_of(model, n_rows):
    """Return the signed multiplier of each row, for a model with one machine."""
    multipliers = np.zeros(n_rows)
    multipliers[model.support_] = model.dual_coef_[0]
    return multipliers


def objective(K, targets, multipliers, epsilon=0):
    linear = targets @ multipliers - epsilon * np.abs(multipliers).sum()
    return multipliers @ K @ multipliers / 2 - linear


def assert_optimal(K, targets, lows, highs, epsilon, multipliers, intercept, tol):
    """No pair of feasible moves gains more than `tol`, and the intercept lies among their rates."""
    assert (lows <= multipliers).all()
    assert (multipliers <= highs).all()
    assert abs(multipliers.sum()) <= 1e-11 * np.abs(multipliers).sum()
    residuals = targets - K @ multipliers
    rising = (residuals - np.where(multipliers >= 0, epsilon, -epsilon))[multipliers < highs].max()
    falling = (residuals - np.where(multipliers > 0, epsilon, -epsilon))[multipliers > lows].min()
    allowed = tol + 1e-14 * (np.abs(K) @ np.abs(multipliers)).max()
    assert rising - falling <= allowed
    assert rising - allowed <= intercept <= falling + allowed


def assert_optimal_classifier(model, K, y, weights=1):
    signs = np.where(y == model.classes_[1], 1.0, -1.0)
    bounds = model.C * weights * signs
    multipliers, intercept = multipliers_of(model, len(y)), model.intercept_[0]
    assert_optimal(
        K, signs, bounds.clip(max=0), bounds.clip(0), 0, multipliers, intercept, model.tol
    )


def assert_optimal_regressor(model, K, y, weights=1):
    bounds = model.C * weights * np.ones(len(y))
    multipliers, intercept = multipliers_of(model, len(y)), model.intercept_[0]
    assert_optimal(K, y, -bounds, bounds, model.epsilon, multipliers, intercept, model.tol)


def noisy(n_rows=300, n_columns=6, n_classes=2, density=1.0, seed=0):
    """Return rows, labels and targets. A tenth of the rows repeat others, and often contradict."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    X /= np.sqrt(max(1, n_columns * density / 6))
    X[: n_rows // 10] = X[n_rows - n_rows // 10 :]
    targets = X @ rng.normal(size=n_columns) + X[:, 0] ** 2 + rng.normal(size=n_rows)
    edges = np.quantile(targets, np.arange(1, n_classes) / n_classes)
    return X, np.digitize(targets, edges), targets
