"""How far to go along a step.

A whole step stands if the objective falls. A shortened one must also reach where the slope has
flattened: short of that, the next Hessian would again miss the rows that stopped this step.
"""

from typing import NamedTuple

from fastml._core.primal.objective import Objective, Point
from fastml._core.primal.passes import Curvature, Kind
from fastml._core.primal.steps import Model
from fastml._core.values import Floats

# Objectives closer than this share are the same but for rounding.
ROUNDING = 1e-13
# Ill-conditioned columns can blur it by this much, and then the slope tells a fall more surely.
_NOISE = 1e-8
# The shares of its promise that a step must deliver, and of its slope that it may leave.
_SUFFICIENT, _FLATTENED = 1e-4, 0.7
# Past the first number of trials any fall will do, and past the second the search fails.
_CHOOSY_TRIALS, _TRIALS = 12, 40


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


def search(
    objective: Objective,
    start: Point,
    model: Model,
    step: Floats,
    curvature: Curvature,
    grain: float,
) -> tuple[Point | None, float, int]:
    """Return the point found, if any, its share of the step, and the number of passes made.

    Only the whole step measures the `curvature`.
    """
    length, short, long = 1.0, None, None
    for n_trials in range(1, _TRIALS + 1):
        theta = model.advance(start.theta, length * step)
        found = objective.at(theta, curvature if length == 1 else "none", grain)
        moved = theta - start.theta
        promise = float(start.gradient @ moved)
        promise = min(promise + objective.l1_norm(theta) - objective.l1_norm(start.theta), 0)
        falls = found.value - start.value <= _SUFFICIENT * promise + ROUNDING * abs(start.value)
        if not falls and found.value - start.value <= _NOISE * abs(start.value):
            falls = objective.slope(found, moved) <= -_FLATTENED * promise
        if falls and (length == 1 or n_trials > _CHOOSY_TRIALS):
            return found, length, n_trials
        trial = _Trial(length, found.value, objective.slope(found, moved) / length)
        if not falls:
            long = trial
        elif trial.slope * length >= _FLATTENED * promise:
            return found, length, n_trials
        else:
            short = trial
        assert long is not None
        length = _between(short or _Trial(0, start.value, promise / length), long)
    return None, 0.0, _TRIALS


def last_step(objective: Objective, start: Point, theta: Floats) -> Floats:
    """Return `theta`, which no search has tried, or else the start if `theta` is worse.

    Where the logistic loss is flat, a step that promises almost nothing can be of any length. One
    that moves no row's log-odds by much is taken on trust, which saves a pass.
    """
    passes = objective.passes
    squared_moves = objective.squares @ (theta - start.theta) ** 2
    if passes.loss.kind != Kind.LOGISTIC or squared_moves <= passes.columns.weight / passes.n_rows:
        return theta
    falls = objective.at(theta).value <= start.value + _NOISE * abs(start.value)
    return theta if falls else start.theta


def _between(short: _Trial, long: _Trial) -> float:
    """Guess the minimum, for an objective that runs straight on from `short` and then bends."""
    width, jump = long.length - short.length, long.slope - short.slope
    excess = long.value - short.value - short.slope * width
    share = 0.1
    if excess > 0 and jump > 0:
        bent = min(2 * excess / jump / width, 1)
        share = 1 - bent - short.slope * width * bent**2 / (2 * excess)
    return short.length + width * (min(share, 0.9) if share > 0.1 else 0.1)
