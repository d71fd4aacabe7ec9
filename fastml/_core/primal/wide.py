"""A wide table's problem, restated on as many columns as it has rows.

Under an L2 penalty the slopes lie in the span of the rows. With Z the columns over the roots of
their penalties, and Z Z' = L L', the same loss on the columns of L has the same minimum.
"""

import numpy as np

from fastml._core.blas import gram
from fastml._core.design import Design
from fastml._core.moments import moments
from fastml._core.primal.objective import Objective
from fastml._core.primal.passes import Columns, Kind, Passes
from fastml._core.schema import read_table
from fastml._core.triangles import lapack, routines
from fastml._core.values import Floats

# Z Z' costs about a pass for every 30 rows, which more rows or fewer columns than this never repay.
_MOST_ROWS, _COLUMNS_A_ROW = 2048, 2
# Sparse rows are written out only for the squared hinge, whose kink costs many steps, and only
# if they are few enough for the small solver.
_MOST_SPARSE_ROWS, _MOST_SPARSE_CELLS = 127, 2**21


class RowSpace:
    """The span of an objective's rows. It serves any other with the same columns and penalty."""

    def __init__(self, whole: Objective) -> None:
        passes, (ridge, _, _) = whole.passes, whole.penalty
        design, weights = passes.columns.design, passes.columns.weights
        self._roots = np.sqrt(ridge[:-1])
        self._rows = design.rows(slice(None), passes.columns.centre)
        self._rows /= self._roots
        if weights is not None:
            self._rows[weights == 0] = 0
        with lapack():
            products = gram(self._rows.T, design.n_jobs)
            factor, pivots, rank, _ = routines().dpstrf(products, lower=True)
        lower, self._pivots = np.tril(factor[:, :rank]), pivots[:rank] - 1
        self._triangle = lower[:rank]
        table = read_table(lower[np.argsort(pivots)])
        small = Design(table, table.indicators(), design.n_jobs)
        self._columns = Columns(small, weights, moments(small, weights, diagonal=True), False)

    def restate(self, whole: Objective) -> Objective:
        """Return the small problem."""
        passes, (ridge, _, fixed), rank = whole.passes, whole.penalty, len(self._pivots)
        objective = Objective(
            Passes(self._columns, passes.codes, len(passes.class_weights), passes.loss),
            np.append(np.ones(rank), ridge[-1]),
            None,
            np.append(np.zeros(rank, bool), fixed[-1]),
        )
        if passes.loss.kind != Kind.LOGISTIC:
            objective.patience = 0  # Nearly all rows lie near the kink, which misleads BFGS.
        return objective

    @staticmethod
    def suits(objective: Objective) -> bool:
        columns, (ridge, lasso, _) = objective.passes.columns, objective.penalty
        design = columns.design
        may_write_out = not design.is_sparse or (
            objective.passes.loss.kind == Kind.SQUARED_HINGE
            and design.n_rows <= min(_MOST_SPARSE_ROWS, _MOST_SPARSE_CELLS / design.n_columns)
        )
        return bool(
            design.n_rows <= min(_MOST_ROWS, design.n_columns / _COLUMNS_A_ROW)
            and objective.passes.has_rows
            and objective.patience
            and may_write_out
            and lasso is None
            and ridge[:-1].all()
            and columns.squares[:-1].any()
        )

    def expand(self, theta: Floats) -> Floats:
        """Take a solution of the small problem back."""
        from scipy.linalg import solve_triangular

        theta = theta.reshape(len(self._pivots) + 1, -1)
        shares = np.zeros((len(self._rows), theta.shape[1]))
        shares[self._pivots] = solve_triangular(self._triangle, theta[:-1], "T", lower=True)
        return np.vstack([self._rows.T @ shares / self._roots[:, None], theta[-1]])
