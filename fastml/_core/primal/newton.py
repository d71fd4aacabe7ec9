"""Newton's method, with the Hessian renewed only as often as it pays.

Between renewals, BFGS corrects the last Hessian. A renewal is due when the steps since the last
have cost as much as it does, so neither kind of work can be more than half of the time. Where a
Hessian costs many steps, its diagonal serves until that many have been taken.

The solver stops when the fall that a step promises, the squared Newton decrement of the gradient
over all rows, is at most tol^2 times the objective. No column's unit changes either.
"""

import math
from collections import deque
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from fastml._core.blas import single_threaded_blas
from fastml._core.primal.dual import ascend_duals, suits_ascent
from fastml._core.primal.objective import Objective, Point
from fastml._core.primal.passes import Curvature, Kind, Loss
from fastml._core.primal.search import ROUNDING, last_step, search
from fastml._core.primal.steps import Diagonal, Model, Smooth, Thresholded
from fastml._core.primal.wide import RowSpace
from fastml._core.threads import Job, raise_if_cancelled
from fastml._core.values import Floats
from fastml._kernels.hinges import descend

# A first Hessian waits this much longer if the promised falls, at the pace of their last few, reach
# the goal within as many more.
_GRACE, _PACE_STEPS = 1.5, 16
# A Hessian is kept while each step cuts the promised fall to this share.
_BRISK = 0.02
# The most steps on one diagonal, which make one iteration.
_STEPS_A_DIAGONAL = 50
# The thinning of a softmax's first Hessian, and the factor for each later one.
_GRAIN, _REFINEMENT = 0.05, 0.7
# After this many shortened steps the classes are nearly separated, and the curvature changes too
# quickly for BFGS. Each step then gets a Hessian, and each shortened one thins it much less.
_MOST_SHORTENED, _SHARP_REFINEMENT = 8, 0.1
# A tall table starts from the fit to a sample, if that has this many rows a parameter. The step
# is a prime, which few patterns in the order of the rows share.
_SAMPLE_STEP, _SAMPLE_ROWS, _SAMPLE_TOL, _SAMPLE_ITERATIONS = 17, 40, 1e-2, 10
# What a full step leaves of the damping.
_RELAXATION = 0.15
# The hinge's smoothing is renewed once the promised fall is this share of its slack and drift.
# It narrows by a factor if a round leaves more than a share of the duality gap.
_SETTLED, _NARROWING, _STALLED = 0.05, 0.3, 0.1
# Narrower than this, the smoothing is too sharp for steps without a Hessian.
_NARROW = 0.1
# The duality gap may be this share of tol, times the objective.
_GAP = 0.1
# Within these, a step takes less time than Python does to drive it, and a call ends soon enough
# for Ctrl-C.
_SMALL_SIZE, _SMALL_CELLS, _SMALL_STEPS = 128, 2**16, 200


class Solution(NamedTuple):
    theta: Floats
    n_iter: int
    converged: bool


class Outcome(NamedTuple):
    """The last point, where its step leads, and the fall that the step promises."""

    point: Point
    theta: Floats
    fall: float
    converged: bool


class Solver:
    """One minimisation. `n_iter` counts measurements of the curvature, up to `max_iter`.

    Where rows lie far on one side, the logistic loss is flat and Newton's step too long. So a step
    that was shortened damps later Hessians by a share of the columns' squares, as Levenberg did.
    """

    def __init__(self, objective: Objective, max_iter: int, job: Job) -> None:
        self.objective, self.max_iter, self._job = objective, max_iter, job
        self.n_iter = self._n_steps = self._n_shortened = 0
        self._model: Model | None = None
        self._grain = _GRAIN if objective.patience else 0.0
        self._damping, self._is_ending = 0.0, False

    @property
    def has_hessian(self) -> bool:
        return not isinstance(self._model, Diagonal)

    def run(self, theta: Floats, tol: float, floor: float = 0.0) -> Outcome:
        """Descend from `theta`. The tolerance is relative to the objective plus `floor`."""
        point = self.objective.at(theta, self._best_curvature(), self._grain)
        age, length, earlier_fall, spent = 0, 1.0, math.inf, self.n_iter >= self.max_iter
        assert point.curvature is not None
        self._damping = 0.0
        curvature, model, damped = point.curvature, self._renew(point.curvature), False
        self.n_iter += not spent
        falls: deque[float] = deque(maxlen=_PACE_STEPS)
        while True:
            step, fall = model.step(point.theta, point.gradient)
            goal = tol**2 * (abs(point.value) + floor)
            falls.append(fall)
            has_pace = len(falls) == _PACE_STEPS and not self.has_hessian
            self._is_ending = has_pace and fall * fall <= goal * falls[0]
            if fall <= goal + _SETTLED * min(point.slack, point.drift):
                if not damped:
                    theta = last_step(self.objective, point, model.advance(point.theta, step))
                    return Outcome(point, theta, fall, True)
                self._damping = 0.0
                model, damped = self._renew(curvature), False
                continue
            if spent:
                return Outcome(point, point.theta, fall, False)
            age += 1
            due = self._is_due(age, fall <= _BRISK * earlier_fall)
            # A step that is likely to stand measures the curvature in the same pass.
            hopeful = due and length == 1
            asked = self._best_curvature() if hopeful else "none"
            found, length, n_trials = search(self.objective, point, model, step, asked, self._grain)
            if found is None:
                return Outcome(point, point.theta, fall, False)
            self._n_steps += n_trials
            if self.has_hessian:
                age += n_trials - 1
            self._adapt(length, step, fall)
            if found.curvature is None and self._is_due(age, length == 1 and not due):
                found = self.objective.at(found.theta, self._best_curvature(), self._grain)
            if self.objective.patience:
                moved, change = found.theta - point.theta, found.gradient - point.gradient
                if (product := float(moved @ change)) > 0:
                    model.learn((moved, change, product))
            point, earlier_fall = found, fall
            if point.curvature is not None and not (spent := self.n_iter >= self.max_iter):
                curvature, model = point.curvature, self._renew(point.curvature)
                self.n_iter, age, damped = self.n_iter + 1, 0, self._damping > 0
            self._job.advance()

    def _adapt(self, length: float, step: Floats, fall: float) -> None:
        """Trust the Hessians less after a step that was shortened, and more after a whole one."""
        objective = self.objective
        if length == 1 or not self.has_hessian or objective.passes.loss.kind != Kind.LOGISTIC:
            self._damping *= _RELAXATION
            return
        self._damping += (1 / length - 1) * fall / (objective.squares @ step**2)
        self._n_shortened += 1
        if self._n_shortened >= _MOST_SHORTENED:
            objective.patience = objective.least_patience
            self._grain *= _SHARP_REFINEMENT

    def _best_curvature(self) -> Curvature:
        is_paid_for = self._n_steps >= self.objective.patience * (_GRACE if self._is_ending else 1)
        return "full" if is_paid_for or not self.objective.puts_off_hessian else "diagonal"

    def _is_due(self, age: int, brisk: bool) -> bool:
        patience = self.objective.patience
        if not self.has_hessian:
            is_stale = age >= min(self._n_steps / 2, _STEPS_A_DIAGONAL)
            return is_stale or self._best_curvature() == "full"
        return not patience or (age >= patience and not brisk)

    def _renew(self, curvature: Floats) -> Model:
        lasso = self.objective.lasso
        if curvature.ndim == 1:
            self._model = Diagonal(curvature, lasso, self.objective.levelled, self._model)
            return self._model
        if self._damping:
            curvature = curvature + np.diag(self._damping * self.objective.squares)
        n_jobs = self.objective.passes.columns.design.n_jobs
        self._model = Smooth(curvature, n_jobs) if lasso is None else Thresholded(curvature, lasso)
        self._grain *= _REFINEMENT
        return self._model


class SmallSolver(Solver):
    """Takes a small table's steps in a kernel. If rounding stops them, `Solver` goes on."""

    @staticmethod
    def suits(objective: Objective) -> bool:
        passes, size = objective.passes, len(objective.ridge)
        return (
            passes.loss.kind != Kind.LOGISTIC
            and objective.lasso is None
            and passes.has_rows
            and size <= _SMALL_SIZE
            and passes.n_rows * size <= _SMALL_CELLS
        )

    def run(self, theta: Floats, tol: float, floor: float = 0.0) -> Outcome:
        objective, state = self.objective, np.array([theta] * 3)
        passes, columns = objective.passes, objective.passes.columns
        rows = columns.design.layout, columns.centre, (passes.codes, columns.weights), passes.loss
        budget = min(self.max_iter - self.n_iter, _SMALL_STEPS)
        value, slack, drift, fall, n_steps, converged = descend(
            *rows, objective.ridge, objective.fixed, state, tol, _SETTLED, budget
        )
        self.n_iter += n_steps
        raise_if_cancelled()
        self._job.advance(n_steps)
        theta, gradient, step = state
        if not converged:
            return super().run(theta, tol, floor)
        return Outcome(Point(theta, value, gradient, None, slack, drift), theta + step, fall, True)


def minimise(
    objective: Objective,
    tol: float,
    max_iter: int,
    start: Floats | None = None,
    floor: float = 0.0,
    span: Callable[[], RowSpace] | None = None,
) -> Solution:
    """Minimise the objective, from `start` if given. Fits to the same rows may share a `span`."""
    import_module("scipy.linalg")
    tol = max(tol, ROUNDING)
    with (
        single_threaded_blas(),
        np.errstate(over="ignore", invalid="ignore"),
        Job(None, cost=0, label="Fitting", in_caller=True) as job,
    ):
        solver = (SmallSolver if SmallSolver.suits(objective) else Solver)(objective, max_iter, job)
        is_restated = start is None and RowSpace.suits(objective)
        if start is None and suits_ascent(objective):
            share = _GAP * tol if objective.passes.loss.kind == Kind.HINGE else tol**2 / 2
            start, solver.n_iter, converged = ascend_duals(objective, share, max_iter // 2)
            if converged:
                return Solution(start, solver.n_iter, True)
        if is_restated:
            # Only a start, since Z Z' loses the columns that are far smaller than the rest.
            space = span() if span else RowSpace(objective)
            restated = space.restate(objective)
            small = minimise(restated, tol / 10, max_iter - solver.n_iter, restated.origin())
            start, objective.passes.loss = space.expand(small.theta), restated.passes.loss
            solver.n_iter += small.n_iter
        theta = _start(objective, job) if start is None else objective.origin(start)
        if objective.passes.loss.kind == Kind.HINGE:
            return _close_the_gap(solver, theta, tol)
        if is_restated and objective.is_settled(theta, tol):
            return Solution(theta, solver.n_iter, True)
        outcome = solver.run(theta, tol, floor)
    return Solution(outcome.theta, solver.n_iter, outcome.converged)


def _start(objective: Objective, job: Job) -> Floats:
    """Return the fit to a sample of a tall table, or else the origin."""
    least = _SAMPLE_ROWS * len(objective.ridge)
    if not objective.patience or objective.passes.sample(_SAMPLE_STEP).n_rows < least:
        return objective.origin()
    sample = objective.sample(_SAMPLE_STEP)
    return Solver(sample, _SAMPLE_ITERATIONS, job).run(_start(sample, job), _SAMPLE_TOL).theta


def _close_the_gap(solver: Solver, theta: Floats, tol: float) -> Solution:
    """Minimise the hinge by the method of multipliers.

    The smoothed objective's minimum bounds the true one from below, so the duality gap is the
    smoothing's slack plus what the smoothed objective can still fall.
    """
    passes, earlier_gap = solver.objective.passes, math.inf
    while True:
        point, theta, fall, _ = solver.run(theta, tol)
        gap = point.slack + fall
        converged = gap <= _GAP * tol * (point.value + point.slack)
        if converged or solver.n_iter >= solver.max_iter:
            return Solution(point.theta, solver.n_iter, converged)
        kind, width, anchors, duals = passes.loss
        if gap > _STALLED * earlier_gap and (solver.has_hessian or width > _NARROW):
            width *= _NARROWING
        passes.loss, earlier_gap = Loss(kind, width, duals, anchors), gap
