"""Three ways from a gradient to a step, each by a quadratic model of the objective.

A model starts from measured curvature, and learns from each step by the BFGS update. All vectors
here are flat.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from fastml._core.triangles import cholesky, routines
from fastml._core.values import Floats
from fastml._kernels.quadratic import descend_coordinates

# More remembered steps give better directions, for four sweeps of the parameters each.
_MEMORY = 10
# What is added to a unit diagonal, in turn, until the matrix can be factored.
_DAMPINGS = (0.0, 1e-13, 1e-10, 1e-7, 1e-4, 1e-1)
# A larger matrix is factored in bands, which threads share and Ctrl-C can part.
_ONE_CALL = 1024
# Rounds of the lasso's subproblem: sweeps find the support, and a direct solve settles on it.
# They end when one adds only a slight share to the gain.
_ROUNDS, _SWEEPS, _SLIGHT = 20, 5, 0.01
# This much damping keeps the digits of an inverse from which values are then removed.
_PROXIMAL = 1e-11

# A step, the change of gradient over it, and their product.
Secant = tuple[Floats, Floats, float]


class Model(Protocol):
    def step(self, theta: Floats, gradient: Floats) -> tuple[Floats, float]:
        """Return a step, and the fall in the objective that its slope promises."""

    def advance(self, theta: Floats, step: Floats) -> Floats:
        """Return where a step, or a part of one, leads."""

    def learn(self, secant: Secant) -> None:
        """Take in the curvature that a step has met."""


class Cholesky:
    """The factor of a matrix with a positive diagonal, which is damped if it is singular."""

    def __init__(self, matrix: Floats, n_jobs: int | None = 1) -> None:
        for damping in _DAMPINGS:
            damped = matrix + np.diag(damping * matrix.diagonal()) if damping else matrix
            if len(matrix) <= _ONE_CALL:
                self._lower, self._failed = routines().dpotrf(damped.T, lower=True)
            else:
                root, scales = cholesky(damped.copy(), n_jobs, least=0)
                root *= scales
                self._lower, self._failed = root.T, not root.diagonal().all()
            if not self._failed:
                break

    def solve(self, values: Floats) -> Floats:
        return np.asarray(routines().dpotrs(self._lower, values, lower=True)[0])

    def inverse(self) -> Floats:
        lower = routines().dpotri(self._lower, lower=True)[0]
        inverse = np.add(lower, lower.T, order="C")
        np.fill_diagonal(inverse, lower.diagonal())
        return np.asarray(inverse)

    def log_determinant(self) -> float:
        return -np.inf if self._failed else 2 * float(np.log(self._lower.diagonal()).sum())


class Smooth:
    """Limited-memory BFGS on top of a measured Hessian."""

    def __init__(self, hessian: Floats, n_jobs: int | None) -> None:
        self._solve = Cholesky(hessian, n_jobs).solve
        self._secants: deque[Secant] = deque(maxlen=4 * _MEMORY)

    def step(self, theta: Floats, gradient: Floats) -> tuple[Floats, float]:
        step = _two_loops(-gradient, self._secants, self._solve)
        return step, -float(gradient @ step)

    def advance(self, theta: Floats, step: Floats) -> Floats:
        return theta + step

    def learn(self, secant: Secant) -> None:
        self._secants.append(secant)


class Thresholded:
    """The proximal Newton step: the exact minimum of the model plus the L1 penalty."""

    def __init__(self, hessian: Floats, lasso: Floats) -> None:
        self._hessian, self._lasso = hessian, lasso

    def step(self, theta: Floats, gradient: Floats) -> tuple[Floats, float]:
        hessian, lasso = self._hessian, self._lasso
        target, slope = theta.copy(), gradient.copy()
        gain = 0.0
        for _ in range(_ROUNDS):
            descend_coordinates(hessian, lasso, target, slope, _SWEEPS)
            self._settle(target, slope)
            step, growth = target - theta, float(lasso @ (np.abs(target) - np.abs(theta)))
            earlier, gain = gain, -float((gradient + slope) @ step / 2 + growth)
            if gain <= (1 + _SLIGHT) * earlier or (np.abs(slope) <= lasso)[target == 0].all():
                break
        return step, -float(gradient @ step + growth)

    def advance(self, theta: Floats, step: Floats) -> Floats:
        return theta + step

    def learn(self, secant: Secant) -> None:
        step, change, product = secant
        expected = self._hessian @ step
        if (curvature := step @ expected) > 0:
            self._hessian += np.outer(change, change / product)
            self._hessian -= np.outer(expected, expected / curvature)

    def _settle(self, target: Floats, slope: Floats) -> None:
        """Go to the minimum over the support, and leave at 0 each value that gets there first."""
        from scipy.linalg.blas import dger

        if not len(support := np.flatnonzero(target)):
            return
        rows, values, lasso = self._hessian[support], target[support], self._lasso[support]
        block = rows[:, support]
        block += np.diag(_PROXIMAL * block.diagonal())
        factor, inverse = Cholesky(block), None
        move = -factor.solve(slope[support] + lasso * np.sign(values))
        while len(crossing := np.flatnonzero((values * (values + move) < 0) & (lasso > 0))):
            shares = -values[crossing] / move[crossing]
            first, share = crossing[shares.argmin()], shares.min()
            values += share * move
            if inverse is None:
                inverse = factor.inverse().T
            column = inverse[:, first].copy()
            move = (1 - share) * (move - column * (move[first] / column[first]))
            inverse = dger(-1 / column[first], column, column, a=inverse, overwrite_a=True)
            values[first] = move[first] = inverse[first] = 0
        values += move
        slope += (values - target[support]) @ rows
        target[support] = values


class Diagonal:
    """Limited-memory BFGS on top of the Hessian's diagonal, for tables too wide for all of it.

    Under an L1 penalty, a step stays within one orthant, as in Andrew and Gao (2007). Otherwise it
    is `levelled`: a softmax's diagonal would stir in a shift of all classes, which is slow to undo.
    """

    def __init__(
        self,
        diagonal: Floats,
        lasso: Floats | None,
        levelled: Callable[[Floats], Floats],
        earlier: Model | None,
    ) -> None:
        self._inverse, self._lasso, self._levelled = 1 / diagonal, lasso, levelled
        self._secants: deque[Secant] = (
            earlier._secants if isinstance(earlier, Diagonal) else deque(maxlen=_MEMORY)
        )

    def step(self, theta: Floats, gradient: Floats) -> tuple[Floats, float]:
        if (lasso := self._lasso) is None:
            step = self._levelled(_scaled_two_loops(-gradient, self._secants, self._inverse))
            return step, -float(gradient @ step)
        free = np.flatnonzero((theta != 0) | (np.abs(gradient) > lasso))
        signs = np.sign(np.where(theta[free] != 0, theta[free], -gradient[free]))
        slope = gradient[free] + lasso[free] * signs
        restricted = [(step[free], change[free]) for step, change, _ in self._secants]
        secants = [(s, y, product) for s, y in restricted if (product := float(s @ y)) > 0]
        move = _scaled_two_loops(-slope, secants, self._inverse[free])
        move[(theta[free] == 0) & (move * signs < 0)] = 0
        step = np.zeros_like(theta)
        step[free] = move
        return step, -float(slope @ move)

    def advance(self, theta: Floats, step: Floats) -> Floats:
        target = theta + step
        if self._lasso is not None:
            target[(target * theta < 0) & (self._lasso > 0)] = 0
        return target

    def learn(self, secant: Secant) -> None:
        self._secants.append(secant)


def _scaled_two_loops(vector: Floats, secants: Sequence[Secant], inverse: Floats) -> Floats:
    """Apply the inverse model, with the diagonal scaled to agree with the latest step."""
    if secants:
        _, change, product = secants[-1]
        inverse = inverse * (product / (change @ (inverse * change)))
    return _two_loops(vector, secants, inverse.__mul__)


def _two_loops(
    vector: Floats, secants: Sequence[Secant], solve: Callable[[Floats], Floats]
) -> Floats:
    """Apply the inverse model to `vector`, which is overwritten."""
    from scipy.linalg.blas import daxpy

    shares = []
    for step, change, product in reversed(secants):
        shares.append(step @ vector / product)
        vector = daxpy(change, vector, a=-shares[-1])
    vector = solve(vector)
    for step, change, product in secants:
        vector = daxpy(step, vector, a=shares.pop() - change @ vector / product)
    return vector
