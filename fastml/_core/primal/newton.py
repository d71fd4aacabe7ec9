"""Newton's method, with the Hessian renewed only as often as it pays.

Between renewals, BFGS corrects the last Hessian. A renewal is due when the steps since the last
have cost as much as it does, so neither kind of work can be more than half of the time. Where a
Hessian costs many steps, its diagonal serves until that many have been taken.

The solver stops when the fall that a step promises, the squared Newton decrement of the gradient
over all rows, is at most tol^2 times the objective. No column's unit changes either.
"""

import math
from importlib import import_module
from typing import NamedTuple

import numpy as np

from fastml._core.blas import single_threaded_blas
from fastml._core.design import Floats
from fastml._core.primal.objective import Objective, Point
from fastml._core.primal.passes import Curvature, Kind, Loss
from fastml._core.primal.steps import Diagonal, Model, Smooth, Thresholded
from fastml._core.threads import Job

# A Hessian that costs more steps than this is put off.
_MOST_PATIENCE = 20
# A Hessian is kept while each step cuts the promised fall to this share.
_BRISK = 0.02
# The most steps on one diagonal, which make one iteration.
_STEPS_A_DIAGONAL = 50
# The thinning of a softmax's first Hessian, and the factor for each later one.
_GRAIN, _REFINEMENT = 0.05, 0.7
# A tall table starts from the fit to a sample, if that has this many rows a parameter. The step
# is a prime, which few patterns in the order of the rows share.
_SAMPLE_STEP, _SAMPLE_ROWS, _SAMPLE_TOL, _SAMPLE_ITERATIONS = 17, 40, 1e-2, 10
# A step must deliver this share of what it promised. It is shortened at most so many times.
_SUFFICIENT, _TRIALS = 1e-4, 40
# Objectives closer than this share are the same but for rounding.
_ROUNDING = 1e-13
# The hinge's smoothing is renewed once the promised fall is this share of its slack. It narrows
# by a factor if a round leaves more than a share of the duality gap.
_SETTLED, _NARROWING, _STALLED = 0.05, 0.3, 0.1


class Solution(NamedTuple):
    theta: Floats
    n_iter: int
    converged: bool


class Solver:
    """One minimisation. `n_iter` counts renewals of the curvature, up to `max_iter`."""

    def __init__(self, objective: Objective, max_iter: int, job: Job) -> None:
        self.objective, self.max_iter, self._job = objective, max_iter, job
        self.n_iter = self._n_steps = 0
        self._model: Model | None = None
        self._grain = _GRAIN if objective.patience else 0.0

    def run(self, theta: Floats, tol: float, floor: float = 0.0) -> tuple[Point, Floats, float]:
        """Return the last point, where its step leads, and the fall that the step promises.

        The tolerance is relative to the objective plus `floor`.
        """
        point = self.objective.at(theta, self._best_curvature(), self._grain)
        age, earlier_fall, model = 0, math.inf, self._model
        while True:
            spent = point.curvature is not None and self.n_iter >= self.max_iter
            if model is None or (point.curvature is not None and not spent):
                model, age = self._renew(point), 0
            step, fall = model.step(point.theta, point.gradient)
            if fall <= tol**2 * (abs(point.value) + floor) + _SETTLED * point.slack:
                return point, model.advance(point.theta, step), 0.0 if not point.slack else fall
            age, self._n_steps = age + 1, self._n_steps + 1
            due = self._is_due(age, fall <= _BRISK * earlier_fall)
            found = None if spent else self._search(point, model, step, due)
            if found is None:
                return point, point.theta, fall
            if self.objective.patience:
                moved, change = found.theta - point.theta, found.gradient - point.gradient
                if (product := float(moved @ change)) > 0:
                    model.learn((moved, change, product))
            point, earlier_fall = found, fall
            self._job.advance()

    @property
    def has_hessian(self) -> bool:
        return not isinstance(self._model, Diagonal)

    def _best_curvature(self) -> Curvature:
        affordable = self.objective.patience <= max(_MOST_PATIENCE, self._n_steps)
        return "full" if affordable else "diagonal"

    def _is_due(self, age: int, brisk: bool) -> bool:
        patience = self.objective.patience
        if not self.has_hessian:
            return age >= min(self._n_steps / 2, _STEPS_A_DIAGONAL) or self._n_steps >= patience
        return not patience or (age >= patience and not brisk)

    def _renew(self, point: Point) -> Model:
        curvature, lasso = point.curvature, self.objective.lasso
        assert curvature is not None
        self.n_iter += 1
        if curvature.ndim == 1:
            self._model = Diagonal(curvature, lasso, self._model)
        else:
            self._model = Smooth(curvature) if lasso is None else Thresholded(curvature, lasso)
            self._grain *= _REFINEMENT
        return self._model

    def _search(self, point: Point, model: Model, step: Floats, renew: bool) -> Point | None:
        """Shorten the step until the objective falls. Return None if it never does."""
        objective, curvature = self.objective, self._best_curvature() if renew else "none"
        for _ in range(_TRIALS):
            theta = model.advance(point.theta, step)
            found = objective.at(theta, curvature, self._grain)
            slope = float(point.gradient @ (theta - point.theta))
            slope += objective.l1_norm(theta) - objective.l1_norm(point.theta)
            rise = found.value - point.value
            if rise <= _SUFFICIENT * min(slope, 0) + _ROUNDING * abs(point.value):
                return found
            # To the minimum of the parabola through both points, within limits.
            step = step * (min(max(slope / (slope - rise) / 2, 0.1), 0.5) if rise > slope else 0.1)
            if objective.patience:
                curvature = "none"
        return None


def minimise(
    objective: Objective, tol: float, max_iter: int, start: Floats | None = None, floor: float = 0.0
) -> Solution:
    """Minimise the objective, from `start` if given."""
    import_module("scipy.linalg")
    tol = max(tol, _ROUNDING)
    with (
        single_threaded_blas(),
        np.errstate(over="ignore", invalid="ignore"),
        Job(None, cost=0, label="Fitting", in_caller=True) as job,
    ):
        solver = Solver(objective, max_iter, job)
        theta = _start(objective, job) if start is None else objective.origin(start)
        if objective.passes.loss.kind == Kind.HINGE:
            return _close_the_gap(solver, theta, tol)
        _, theta, fall = solver.run(theta, tol, floor)
    return Solution(theta, solver.n_iter, fall == 0)


def _start(objective: Objective, job: Job) -> Floats:
    """Return the fit to a sample of a tall table, or else the origin."""
    least = _SAMPLE_STEP * _SAMPLE_ROWS * len(objective.ridge)
    if not objective.patience or objective.passes.n_rows < least:
        return objective.origin()
    sample = objective.sample(_SAMPLE_STEP)
    return Solver(sample, _SAMPLE_ITERATIONS, job).run(_start(sample, job), _SAMPLE_TOL)[1]


def _close_the_gap(solver: Solver, theta: Floats, tol: float) -> Solution:
    """Minimise the hinge by the method of multipliers.

    The smoothed objective's minimum bounds the true one from below, so the duality gap is the
    smoothing's slack plus what the smoothed objective can still fall.
    """
    passes, earlier_gap = solver.objective.passes, math.inf
    while True:
        point, theta, fall = solver.run(theta, tol)
        gap = point.slack + fall
        converged = gap <= tol * (point.value + point.slack) / 10
        if converged or solver.n_iter >= solver.max_iter:
            return Solution(point.theta, solver.n_iter, converged)
        kind, width, anchors, duals = passes.loss
        width *= _NARROWING if gap > _STALLED * earlier_gap and solver.has_hessian else 1
        passes.loss, earlier_gap = Loss(kind, width, duals, anchors), gap
