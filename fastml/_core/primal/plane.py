"""A logistic boundary for arrays, for callers that fit thousands of small problems."""

import numpy as np
from numpy.typing import NDArray

from fastml._core.design import Design, Floats
from fastml._core.moments import moments
from fastml._core.primal.newton import minimise
from fastml._core.primal.objective import Objective
from fastml._core.primal.passes import Columns, Kind, Loss, Passes
from fastml._core.table import read_table

_MAX_ITER = 30


def fit_plane(
    X: Floats,
    codes: NDArray[np.int32],
    weights: Floats | None,
    C: float,
    tol: float,
    n_jobs: int | None = None,
) -> tuple[Floats, float]:
    """Return the slopes and the intercept of the log-odds that a row's code is 1, not 0.

    Both codes must have weight. The L2 penalty falls on standardised columns, so that the plane
    does not depend on their units. It never warns: an unconverged plane is still a plane.
    """
    table = read_table(X, n_jobs=n_jobs)
    design = Design(table, table.indicators(), n_jobs)
    columns = Columns(design, weights, moments(design, weights, diagonal=True), True)
    passes, ridge = (
        Passes(columns, codes, 2, Loss(Kind.LOGISTIC)),
        np.append(columns.variances / C, 0),
    )
    theta = minimise(
        Objective(passes, ridge, None, np.zeros(len(ridge), bool)), tol, _MAX_ITER
    ).theta
    return theta[:-1], float(theta[-1] - (theta[:-1] * columns.centre).sum())
