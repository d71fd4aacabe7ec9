"""The hinge on a sparse table of many columns, by coordinate ascent on its dual.

Such rows are nearly at right angles, so their duals hardly disturb each other, and most soon rest
at a bound. Each round measures the duality gap over all rows, and then sweeps those that may move.
"""

from functools import partial

import numpy as np

from fastml._core.primal.objective import Objective
from fastml._core.primal.passes import Kind
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.ascent import ascend

# A round narrows the gap to this share, since the rows that it leaves out may have come loose.
_NARROWING = 0.1
# A round costs at most this many passes.
_PASSES_A_ROUND = 8


def suits_ascent(objective: Objective) -> bool:
    passes, ridge = objective.passes, objective.ridge
    return bool(
        passes.loss.kind == Kind.HINGE
        and passes.columns.design.table.is_sparse
        and passes.columns.design.is_sparse
        and not passes.columns.centre.any()
        and ridge.all()
        and (ridge[:-1] == ridge[0]).all()
    )


def ascend_duals(objective: Objective, share: float, budget: int) -> tuple[Floats, int, bool]:
    """Return theta, the rounds used, and whether the gap is within `share` of the objective.

    The duals are left as the loss's anchors, from which Newton's method can go on. It takes over
    once the rounds have cost a Hessian or two.
    """
    passes, ridge, duals = objective.passes, objective.ridge, objective.passes.loss.anchors
    assert duals is not None
    design, weights, signs = passes.columns.design, passes.columns.weights, 2.0 * passes.codes - 1
    weights = np.ones(design.n_rows) if weights is None else weights
    theta, lengths = np.zeros(len(ridge)), np.zeros(design.n_rows)
    shares = 1 / ridge[0], 0 if len(ridge) - 1 in objective.fixed else 1 / ridge[-1]
    sweep = partial(ascend, design.layout, signs * weights, *shares)
    budget, n_visits = int(min(budget, objective.patience / 4)), _PASSES_A_ROUND * design.n_rows
    with Job(design.n_jobs, cost=n_visits * passes.row_seconds, label="Fitting") as job:
        for n_rounds in range(budget):
            shortfalls = 1 - signs * design.product(theta[:-1], theta[-1])
            loss = weights @ np.maximum(shortfalls, 0)
            gap, allowed = (
                loss - (weights * duals) @ shortfalls,
                share * (loss + ridge @ theta**2 / 2),
            )
            if gap <= allowed:
                return theta, n_rounds, True
            sizes, rests = np.abs(shortfalls), duals == (shortfalls > 0)
            leeway = sizes.max(where=~rests & (weights > 0), initial=0)
            rows = np.flatnonzero((sizes <= leeway) & (weights > 0))
            goal = max(_NARROWING * gap, allowed / 2)
            task = partial(sweep, rows, duals, lengths, theta, goal, n_visits, n_rounds)
            job.map(task, [job.stop])
            job.advance()
    return theta, budget, False
