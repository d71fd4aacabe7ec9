"""How each column is split, and the order of the levels of a category that has very many.

A free choice among thousands of levels fits noise: deep in a tree nearly every row has a level of
its own, so some subset is always perfect. Such a column is instead put in one order for the whole
tree, and split like a number. The order comes from a random-effects model of the levels' mean
targets. A level moves only if its own mean is more signal than noise, and then to its shrunken
mean; the others stay in the middle, in order of their codes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.codes import integer_codes
from fastml._core.schema import Schema
from fastml._core.values import Floats
from fastml._kernels.grow import MAX_SUBSET_LEVELS
from fastml._kernels.nodes import MULTIWAY, REORDERED, SUBSET, THRESHOLD

_LEAST_RELIABILITY = 0.5
_POWER_STEPS = 20


def split_kinds(schema: Schema, is_multiway: bool) -> NDArray[np.uint8]:
    kinds = np.full(schema.n_columns, THRESHOLD, np.uint8)
    for index, column in schema.special.items():
        if column.is_categorical and not column.ordered:
            two_way = SUBSET if len(column.levels) <= MAX_SUBSET_LEVELS else REORDERED
            kinds[index] = MULTIWAY if is_multiway else two_way
    return kinds


def level_starts(schema: Schema, kinds: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Where each column's part of a tree's `level_ranks` starts, and then where the last ends."""
    sizes = np.where(kinds == REORDERED, schema.n_levels + 1, 0)
    return np.concatenate([[0], sizes]).cumsum(dtype=np.int32)


def rank_levels(
    codes: NDArray[np.floating],
    n_levels: int,
    targets: NDArray[Any],
    weights: Floats | None,
    are_repeats: bool,
) -> NDArray[np.int32]:
    """Return the rank, from 1, of each level and then of a gap.

    Integer `targets` are classes. If `are_repeats`, a weight counts independent rows; otherwise it
    stresses one row, as a bootstrap's counts do, which makes a level's mean noisier.
    """
    levels = integer_codes(codes) + 1
    if weights is None:
        weights = noise = np.ones(len(levels))
    elif are_repeats:
        noise = weights
    else:
        weights = weights / weights.max()
        noise = weights * weights
    if targets.dtype.kind == "i":
        targets = _class_scores(levels, n_levels + 1, targets, weights)[targets]
    scores = _shrunken_means(levels, n_levels + 1, targets, weights, noise)[1:]
    ranks = np.full(n_levels + 1, n_levels + 1, np.int32)
    ranks[np.argsort(scores, kind="stable")] = np.arange(1, n_levels + 1)
    return ranks


def _class_scores(
    levels: NDArray[np.intp], n_levels: int, labels: NDArray[np.int32], weights: Floats
) -> Floats:
    """Score the classes along the direction in which the levels' class shares differ most.

    This is the first principal component of those shares (Coppersmith, Hong and Hosking 1999).
    """
    n_classes = int(labels.max()) + 1
    scores = np.arange(n_classes, dtype=np.float64)
    if n_classes <= 2:
        return scores
    from scipy.sparse import csr_array

    sums = csr_array((weights, (levels, labels)), (n_levels, n_classes))
    level_weights, priors = sums.sum(axis=1), sums.sum(axis=0) / weights.sum()
    scores = np.sqrt(scores)  # Unevenly spaced, so that no symmetry hides a direction.
    for _ in range(_POWER_STEPS):
        scores = sums.T @ _ratio(sums @ (scores - priors @ scores), level_weights)
        scores /= np.abs(scores).max() or 1
    return scores


def _shrunken_means(
    levels: NDArray[np.intp], n_levels: int, targets: Floats, weights: Floats, noise: Floats
) -> Floats:
    """Return each reliable level's best estimate of its offset from the mean, and 0 for others."""
    total = weights.sum()
    centred = targets - targets[weights.argmax()]
    centred /= np.abs(centred).max() or 1
    weighted = weights * centred
    mean = weighted.sum() / total
    level_weights = np.bincount(levels, weights, n_levels)
    offsets = _ratio(np.bincount(levels, weighted, n_levels), level_weights) - mean
    # The variance of a level's mean, times its weight, for rows of unit variance.
    spreads = _ratio(np.bincount(levels, noise, n_levels), level_weights)
    between = (level_weights * offsets**2).sum()
    within = max((weighted * centred).sum() - total * mean**2 - between, 0)
    freedom = total - spreads.sum()
    contrast = total - (level_weights**2).sum() / total
    if min(freedom, contrast) <= 1e-9 * total:  # One row a level, or one level.
        return np.zeros(n_levels)
    row_variance = within / freedom
    expected = row_variance * (spreads.sum() - noise.sum() / total)
    signal = level_weights * max(between - expected, 0) / contrast
    reliability = _ratio(signal, signal + row_variance * spreads)
    # Rounded, so that levels that tie are not ordered by the errors of their sums.
    return np.where(reliability >= _LEAST_RELIABILITY, np.round(reliability * offsets, 12), 0)


def _ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0))
