"""Prune by an estimate of the error on new rows: from validation rows, or by C4.5's formula."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._core.weights import Weights
from fastml._kernels.holdout import Jury
from fastml._kernels.subtrees import cut_costly
from fastml.tree._descent import Descent
from fastml.tree._pruning import cut
from fastml.tree._structure import Tree

# C4.5 prefers a leaf to a subtree that saves no more than this many errors.
_LEAST_SAVING = 0.1


class Validation(NamedTuple):
    """Rows to prune by. Where there are classes, `targets` are their codes, or -1."""

    table: Table
    targets: NDArray[Any]
    weights: Weights


def hold_out(
    strata: NDArray[Any], is_present: NDArray[np.bool_], share: float, seed: int
) -> NDArray[np.bool_]:
    """Mark that share of each stratum's present rows, rounded down, at random."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_present))
    rows = rows[strata[rows].argsort(kind="stable")]
    sizes = np.bincount(strata[rows])
    places = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    is_held = np.zeros(len(strata), bool)
    is_held[rows] = places < np.repeat((sizes * share).astype(np.intp), sizes)
    return is_held


def prune_by_validation(tree: Tree, validation: Validation, when: str, job: Job) -> Tree:
    """Keep only the splits that lower the loss ("pre"), or cut wherever that lowers it ("post")."""
    values, targets = tree.node_values(), validation.targets.astype(np.float64)
    if tree.class_count:
        guesses = values.argmax(axis=1).astype(np.float64)
    else:  # In these units, no square overflows or vanishes.
        unit = np.abs(np.append(targets, values) - values[0, 0]).max() or 1
        values, targets = (values - values[0, 0]) / unit, (targets - values[0, 0]) / unit
        guesses = values[:, 0]
    weights = validation.weights / validation.weights.max()
    parts = Descent([tree], is_routed=True).parts(validation.table, weights, job)
    jury = Jury(tree.subtree_ends(), values, guesses, tree.class_count > 0, parts, targets, weights)
    choose = jury.cut_from_root if when == "pre" else jury.cut_from_leaves
    return _cut_marked(tree, choose(job.stop))


def prune_by_error(tree: Tree, confidence: float, n_cases: float) -> Tree:
    """From the leaves up, cut each split whose pessimistic error is no higher as a leaf."""
    shares = tree.sum_leaves(tree.leaf_weights / tree.leaf_weights.max())
    cases = shares * (n_cases / shares[0])
    errors = pessimistic_errors(cases, cases * (1 - tree.node_values().max(axis=1)), confidence)
    return _cut_marked(tree, cut_costly(tree.nodes["right"], errors, _LEAST_SAVING))


def pessimistic_errors(cases: Floats, errors: Floats, confidence: float) -> Floats:
    """Return the most errors that could, with chance `confidence`, show as few as were seen.

    As in C4.5 (Quinlan 1993), the limit is exact for no errors, Wilson's with a correction for
    continuity from one error on, and a straight line between.
    """
    from statistics import NormalDist

    z = -NormalDist().inv_cdf(confidence)
    cases = np.maximum(cases, 1e-300)
    flawless = cases * -np.expm1(np.log(confidence) / cases)
    seen = np.minimum(np.maximum(errors, 1) + 0.5, cases)
    reach = z * np.sqrt(seen * (1 - seen / cases) + z * z / 4)
    flawed = (seen + z * z / 2 + reach) * cases / (cases + z * z)
    return np.asarray(flawless + np.minimum(errors, 1) * (flawed - flawless))


def _cut_marked(tree: Tree, is_marked: NDArray[np.bool_]) -> Tree:
    cuts = np.flatnonzero(is_marked & ~tree.is_leaf)
    return cut(tree, cuts) if len(cuts) else tree
