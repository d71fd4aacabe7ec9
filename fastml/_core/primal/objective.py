"""The weighted loss of the rows, plus ridge . theta^2 / 2 + lasso . |theta|."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.primal.passes import Curvature, Kind, Passes
from fastml._core.values import Floats
from fastml._kernels.margins import assemble

# Past this many parameters, the Hessian is never formed: it would take 128 MiB.
MOST_PARAMETERS = 4096
# A Hessian that takes less than this is exact, and renewed at every step.
_CHEAP_SECONDS = 3e-4
# One that costs more steps than this is put off.
_MOST_PATIENCE = 10
_SECONDS_A_CALL, _SECONDS_A_PARAMETER = 3e-5, 2e-8
_SECONDS_A_CELL, _SECONDS_A_PRODUCT = 5e-9, 6e-11
# A parameter that no row bends gets this share of its column's squares as its curvature.
_FLAT = 1e-6
# Columns share much of their curvature, so the diagonal overstates it in most directions. It is
# the better guide with the penalty counted this many times more.
_SHARED = 24
# The least curvature, as a share of a column's squares. Less asks for steps too long to search.
_FLATTEST = 1e-18
# The solver's remembered steps and work space, in copies of the parameters.
_COPIES = 32


class Point(NamedTuple):
    """The objective at `theta`. The gradient and the curvature leave out the L1 penalty."""

    theta: Floats
    value: float
    gradient: Floats
    curvature: Floats | None = None
    slack: float = 0.0
    drift: float = 0.0


class Objective:
    """`ridge`, `lasso` and `fixed` have a value for each column, and last for the intercept.

    Parameters that are `fixed` stay at 0, as does a softmax's first class if it is the `baseline`.
    `patience` is the cost of a Hessian, counted in steps that do without.
    """

    least_patience = 0.0

    def __init__(
        self,
        passes: Passes,
        ridge: Floats,
        lasso: Floats | None,
        fixed: NDArray[np.bool_],
        baseline: bool = False,
    ) -> None:
        self.passes, self.penalty = passes, (ridge, lasso, fixed)
        k, squares = passes.n_margins, passes.columns.squares
        self.shape, size = (len(ridge), k), len(ridge) * k
        require_memory(8 * _COPIES * size, f"A model of {size:,} coefficients")
        fixed = fixed | (squares == 0)
        self._baseline = baseline and k > 1
        self.ridge, held = ridge.repeat(k), fixed.repeat(k)
        held[::k] |= self._baseline
        self.fixed = np.flatnonzero(held)
        self.lasso = None if lasso is None else lasso.repeat(k)
        self.squares = squares.repeat(k)
        # Adding one vector to every class changes no probability. Unless an L1 penalty cares for
        # that direction, the gradient has no part in it, and any curvature may be given to it.
        self._level = np.flatnonzero(~held[::k] if lasso is None else ~held[::k] & (lasso == 0))
        hessian = passes.n_rows * passes.hessian_seconds
        hessian += size**2 * (_SECONDS_A_CELL + size / 6 * _SECONDS_A_PRODUCT)
        step = passes.n_rows * passes.row_seconds + _SECONDS_A_CALL + size * _SECONDS_A_PARAMETER
        self.hessian_seconds = hessian if size <= MOST_PARAMETERS else math.inf
        self.patience = 0.0 if hessian < _CHEAP_SECONDS else self.hessian_seconds / step

    @property
    def puts_off_hessian(self) -> bool:
        return self.patience > _MOST_PATIENCE

    def sample(self, step: int) -> "Objective":
        """Return the objective on every `step`-th row.

        A row's worth of ridge holds the coefficients that those rows say too little about.
        """
        passes, (ridge, lasso, fixed) = self.passes.sample(step), self.penalty
        prior = passes.columns.squares / passes.n_rows / 4
        return Objective(passes, ridge + prior, lasso, fixed, self._baseline)

    def origin(self, start: Floats | None = None) -> Floats:
        """Return `start`, or else the classes' shares as intercepts, with fixed parameters at 0."""
        theta = np.zeros(self.shape) if start is None else start.reshape(self.shape).copy()
        if start is None and self.passes.loss.kind == Kind.LOGISTIC:
            logs = np.log(self.passes.class_weights)
            theta[-1] = logs[1] - logs[0] if len(logs) == 2 else logs - logs.mean()
        if self._baseline:
            theta = theta - theta[:, :1]
        theta.flat[self.fixed] = 0
        return self.levelled(theta.ravel())

    def levelled(self, theta: Floats) -> Floats:
        """Take from `theta`, in place, what a softmax's classes have in common, if that is free."""
        k = self.shape[1]
        if k > 1 and self.lasso is None and not self._baseline:
            by_class = theta.reshape(-1, k)
            by_class -= (by_class @ np.full(k, 1 / k))[:, None]
        return theta

    def at(self, theta: Floats, curvature: Curvature = "none", grain: float = 0.0) -> Point:
        """Pass over the rows."""
        sums = self.passes.sweep(theta.reshape(self.shape), curvature, grain)
        pull = self.ridge * theta
        gradient = sums.gradient.ravel()
        gradient += pull
        gradient[self.fixed] = 0
        value = sums.loss + float(pull @ theta) / 2 + self.l1_norm(theta)
        if sums.curvature is None:
            return Point(theta, value, gradient, None, sums.slack, sums.drift)
        if curvature == "full":
            bends = self._hessian(sums.curvature)
            diagonal = bends.ravel()[:: len(bends) + 1]
        else:
            bends = diagonal = sums.curvature.ravel()
            diagonal += _SHARED * self.ridge
        diagonal += self.ridge
        np.multiply(self.squares, _FLAT, out=diagonal, where=diagonal == 0)
        np.maximum(diagonal, self.squares * _FLATTEST, out=diagonal)
        diagonal[self.fixed] = 1
        return Point(theta, value, gradient, bends, sums.slack, sums.drift)

    def slope(self, point: Point, direction: Floats) -> float:
        """Return the derivative along `direction`, on arriving at `point`."""
        slope = float(point.gradient @ direction)
        if self.lasso is None:
            return slope
        signs = np.sign(np.where(point.theta == 0, -direction, point.theta))
        return slope + float(self.lasso @ (signs * direction))

    def is_settled(self, theta: Floats, tol: float) -> bool:
        """Whether a smooth objective is within `tol` even if only the ridge curves it."""
        least = self.ridge.copy()
        least[self.fixed] = 1
        if not least.all():
            return False
        point = self.at(theta)
        return bool(point.gradient @ (point.gradient / least) <= tol**2 * point.value)

    def l1_norm(self, theta: Floats) -> float:
        return 0.0 if self.lasso is None else float(self.lasso @ np.abs(theta))

    def _hessian(self, pairs: Floats) -> Floats:
        size, k = self.shape
        blocks = np.zeros((size, k, size, k))
        assemble(pairs, blocks)
        if k > 1:
            level = self._level
            blocks[level, :, level] += np.einsum("jkjk->j", blocks)[level, None, None] / k**2
        hessian = blocks.reshape(size * k, size * k)
        if len(self.fixed):
            hessian[self.fixed] = hessian[:, self.fixed] = 0
        return hessian
