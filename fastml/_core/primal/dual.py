"""Either hinge on a sparse table of many columns, by coordinate ascent on its dual.

Such rows are nearly at right angles, so their duals hardly disturb each other, and many soon rest
at a bound.
"""

from functools import partial

import numpy as np

from fastml._core.primal.objective import Objective
from fastml._core.primal.passes import Kind
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.ascent import PASSES_A_ROUND, ascend

# The rounds may cost as much as this many Hessians.
_HESSIANS = 2
# The squared hinge is smooth, so steps without a Hessian would need no more passes than these take.
_MOST_SQUARED_ROUNDS = 100


def suits_ascent(objective: Objective) -> bool:
    """On more rows than columns, ascent is quicker only for the hinge with no Hessian at hand."""
    passes, ridge, design = objective.passes, objective.ridge, objective.passes.columns.design
    is_wide, kind = design.n_rows <= design.n_columns, passes.loss.kind
    return bool(
        kind != Kind.LOGISTIC
        and design.table.is_sparse
        and design.is_sparse
        and (is_wide or (kind == Kind.HINGE and objective.puts_off_hessian))
        and not passes.columns.centre.any()
        and ridge.all()
        and (ridge[:-1] == ridge[0]).all()
    )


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
    seconds = PASSES_A_ROUND * design.n_rows * passes.row_seconds
    affordable = _HESSIANS * objective.hessian_seconds / seconds
    budget = int(min(budget, affordable, _MOST_SQUARED_ROUNDS if squared else budget))
    problem = design.layout, squared, signed_weights, *shares
    with Job(design.n_jobs, cost=budget * seconds, label="Fitting") as job:
        task = partial(ascend, *problem, duals, theta, share, budget, job.stop)
        [(n_rounds, converged)] = job.map(task, [job.done])
    return theta, n_rounds, converged
