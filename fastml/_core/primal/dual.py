"""Either hinge on a table of many columns, by coordinate ascent on its dual.

Sparse or centred rows are then nearly at right angles, so their duals hardly disturb each other,
and many soon rest at a bound.
"""

from functools import partial

import numpy as np

from fastml._core.primal.objective import Objective
from fastml._core.primal.passes import Kind, Passes
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.ascent import PASSES_A_ROUND, ascend

# The rounds may cost as much as this many Hessians.
_HESSIANS = 2
# The squared hinge is smooth, so steps without a Hessian would need no more passes than these take.
_MOST_SQUARED_ROUNDS = 100
# Each fit copies a dense table, so that must be small.
_MOST_DENSE_CELLS = 2**23
# For n dense rows of p columns, a round takes as long as the products of this many of the n rows,
# and Newton's steps in their span take as long as this many times n^2 / p rounds.
_ROWS_A_ROUND, _ROUNDS_IN_SPAN = 160, 0.15
# What the smallest fit in the span takes.
_SPAN_SECONDS = 2e-3
# Fewer rounds seldom suffice.
_FEW_ROUNDS = 10


def suits_ascent(objective: Objective) -> bool:
    """On more rows than columns, ascent is quicker only for the hinge with no Hessian at hand."""
    columns, ridge, kind = objective.passes.columns, objective.ridge, objective.passes.loss.kind
    if kind == Kind.LOGISTIC or columns.centre.any() or not ridge.all():
        return False
    design, is_even = columns.design, bool((ridge[:-1] == ridge[0]).all())
    is_wide = design.n_rows <= design.n_columns
    if design.table.is_sparse:
        is_slow = kind == Kind.HINGE and objective.puts_off_hessian
        return is_even and design.is_sparse and (is_wide or is_slow)
    is_centred = bool(columns.mean @ columns.mean <= columns.variances.sum())
    is_small = design.n_rows * design.n_columns <= _MOST_DENSE_CELLS
    return is_even and is_wide and is_centred and is_small and _affordable(objective) >= _FEW_ROUNDS


def ascend_duals(objective: Objective, share: float, budget: int) -> tuple[Floats, int, bool]:
    """Return theta, the rounds used, and whether the gap is within `share` of the objective.

    A hinge's duals are left as the loss's anchors, from which Newton's method can go on.
    """
    passes, ridge, anchors = objective.passes, objective.ridge, objective.passes.loss.anchors
    design, weights = passes.columns.design, passes.columns.weights
    squared = passes.loss.kind == Kind.SQUARED_HINGE
    signed_weights = (2.0 * passes.codes - 1) * (1 if weights is None else weights)
    shares = 1 / ridge[0], 0 if len(ridge) - 1 in objective.fixed else 1 / ridge[-1]
    theta, duals = np.zeros(len(ridge)), np.zeros(design.n_rows) if anchors is None else anchors
    budget = int(min(budget, _affordable(objective), _MOST_SQUARED_ROUNDS if squared else budget))
    problem = design.layout, squared, signed_weights, *shares
    with Job(design.n_jobs, cost=budget * _round_seconds(passes), label="Fitting") as job:
        task = partial(ascend, *problem, duals, theta, share, budget, job.stop)
        [(n_rounds, converged)] = job.map(task, [job.done])
    return theta, n_rounds, converged


def _affordable(objective: Objective) -> float:
    """Return how many rounds cost about as much as what would take their place."""
    design, seconds = objective.passes.columns.design, _round_seconds(objective.passes)
    if design.table.is_sparse:
        return _HESSIANS * objective.hessian_seconds / seconds
    n, p = design.n_rows, design.n_columns
    return n / _ROWS_A_ROUND + _ROUNDS_IN_SPAN * n * n / p + _SPAN_SECONDS / seconds


def _round_seconds(passes: Passes) -> float:
    return PASSES_A_ROUND * passes.n_rows * passes.row_seconds
