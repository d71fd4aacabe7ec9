"""Probabilities from margins: a sigmoid for each pair of classes, and the coupling of the pairs."""

import numpy as np

from fastml._core.blas import single_threaded_blas
from fastml._core.values import Array, Floats
from fastml.svm._pairs import Pairs

_MOST_STEPS = 100
_MOST_HALVINGS = 30
# A Newton step that promises less than this, of a loss near 1, is the last.
_SETTLED = 1e-12
# No pair is ever certain, which keeps the coupling's equations regular.
_LEAST_DOUBT = 1e-12


def fit_sigmoid(margins: Floats, is_positive: Array, weights: Floats) -> tuple[float, float]:
    """Return the most likely slope, which is never negative, and intercept of the log-odds.

    As Platt (1999) proposes, a class of n rows is taken to be right n + 1 times in n + 2, so that
    separated margins still give a finite slope.
    """
    n_positive = np.count_nonzero(is_positive)
    n_negative = len(margins) - n_positive
    targets = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    weights = weights / weights.sum()
    rate, centre = (weights * targets).sum(), (weights * margins).sum()
    line = np.array([0, np.log(rate / (1 - rate))])
    width = np.ptp(margins)
    # The loss is convex, so its best slope is positive just if it falls from a slope of 0.
    if width == 0 or (weights * (targets - rate) * (margins - centre)).sum() <= 0:
        return 0.0, float(line[1])
    x = (margins - centre) / width

    def loss_at(line: Floats) -> float:
        logits = line[0] * x + line[1]
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return float((weights * (softplus - targets * logits)).sum())

    loss = loss_at(line)
    for _ in range(_MOST_STEPS):
        chances = sigmoid(line[0] * x + line[1])
        errors, spreads = weights * (targets - chances), weights * chances * (1 - chances)
        # About the curvature's own centre, slope and intercept part.
        pivot = (spreads * x).sum() / spreads.sum()
        pull, lift = (errors * (x - pivot)).sum(), errors.sum()
        turn, rise = pull / (spreads * (x - pivot) ** 2).sum(), lift / spreads.sum()
        step = np.array([turn, rise - turn * pivot])
        if not pull * turn + lift * rise > _SETTLED:
            break
        for _ in range(_MOST_HALVINGS):
            if (lower := loss_at(line + step)) < loss:
                line, loss = line + step, lower
                break
            step /= 2
    slope = max(line[0], 0) / width
    return float(slope), float(line[1] - slope * centre)


def sigmoid(logits: Floats) -> Floats:
    small = np.exp(-np.abs(logits))
    return np.asarray(np.where(logits >= 0, 1, small) / (1 + small))


def couple(logits: Floats, pairs: Pairs) -> Floats:
    """Return the classes' probabilities, from each pair's log-odds of its first class.

    With r[i, j] the chance of i against j, they minimise the sum of (r[j, i] p[i] - r[i, j] p[j])^2
    and add up to 1: the second method of Wu, Lin and Weng (2004).
    """
    wins, losses = sigmoid(logits), sigmoid(-logits)
    n_rows, n_classes = len(logits), len(pairs.of_class)
    if n_classes == 2:
        return np.hstack([wins, losses])
    wins, losses = np.maximum(wins, _LEAST_DOUBT), np.maximum(losses, _LEAST_DOUBT)
    # Adding 1 to every cell of the quadratic form makes it definite, and moves no minimum.
    form = np.empty((n_rows, n_classes, n_classes))
    form[:, pairs.first, pairs.second] = form[:, pairs.second, pairs.first] = 1 - wins * losses
    lost = np.where(pairs.is_first, losses.take(pairs.of_class, 1), wins.take(pairs.of_class, 1))
    classes = np.arange(n_classes)
    form[:, classes, classes] = 1 + (lost * lost).sum(axis=2)
    with single_threaded_blas():
        shares = np.linalg.solve(form, np.ones(n_classes)).clip(0)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
