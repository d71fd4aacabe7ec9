"""Solve dual problems on the rows of one table, within one budget of threads and memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml._core.threads import SHORT_JOB_SECONDS, Job
from fastml._core.values import Array, Floats
from fastml._kernels.expansion import PADDING, SQUARE, fill_square
from fastml._kernels.smo import PROGRESS_UNITS, Solver
from fastml.svm._kernel import Kernel, RowIds

# Threads share one problem from this size on, unless there are plenty of problems for each.
_SHARED_ROWS = 3000
_PLENTY = 8


class Problems(NamedTuple):
    """Problems of `fastml._kernels.smo`, end to end. A row with both bounds 0 is only predicted."""

    places: Array  # among the rows that all problems draw on
    targets: Floats
    lows: Floats
    highs: Floats
    starts: Array  # of each problem, and then the end
    epsilon: float = 0.0


class Solutions(NamedTuple):
    """The support vectors' places and multipliers, and the values at held-out rows, end to end.

    The other arrays have a value for each problem.
    """

    places: Array
    multipliers: Floats
    held_out: Floats
    n_support: Array
    n_held_out: Array
    intercepts: Floats
    gaps: Floats
    n_steps: Array
    outcomes: Array


class Settings(NamedTuple):
    tolerance: float
    most_steps: int  # -1 for a budget that follows the size
    shrinks: bool
    cache_bytes: int
    n_jobs: int | None


def solve_all(
    kernel: Kernel,
    table: Any,
    rows: RowIds,
    posers: Sequence[Callable[[], Problems]],
    shape: tuple[int, int],
    settings: Settings,
) -> Solutions:
    """Solve what the posers make. `shape` counts those problems, and the rows of the largest."""
    n_problems, size = shape
    in_caller = kernel.name == "callable"
    if kernel.is_costly and 8 * len(rows) * (len(rows) + PADDING) <= settings.cache_bytes:
        table = _whole_matrix(kernel, table, rows, settings.n_jobs)
        kernel, in_caller = Kernel("precomputed", np.zeros(1)), False
        rows = np.arange(len(rows), dtype=np.int32)
    # Even a tiny problem can take all of its steps, and must then still heed Ctrl-C.
    cost = max(n_problems * size * size * kernel.seconds, SHORT_JOB_SECONDS)
    total = n_problems * PROGRESS_UNITS
    with Job(settings.n_jobs, cost=cost, label="Fitting", total=total, in_caller=in_caller) as job:
        in_turn = len(posers) == 1 or (
            size >= _SHARED_ROWS and len(posers) < _PLENTY * job.n_threads
        )
        n_at_once = 1 if in_turn else min(job.n_threads, len(posers))
        n_bytes = min(settings.cache_bytes // n_at_once, 8 * (size + PADDING) ** 2)
        n_bytes *= kernel.name != "precomputed"
        caches = [np.empty(n_bytes, np.uint8) for _ in range(n_at_once)]

        def solve(pose: Callable[[], Problems]) -> Solutions:
            problems, cache = pose(), caches.pop()
            solver = Solver(
                kernel,
                table,
                rows[problems.places],
                *problems[1:],
                tolerance=settings.tolerance,
                budgets=_budgets(settings.most_steps, np.diff(problems.starts)),
                narrow_below=kernel.narrow_below,
                shrinks=settings.shrinks,
                cache=cache,
                stop=job.stop,
                progress=job.done,
            )
            if in_turn:
                job.map(Solver.work, [solver] * min(job.n_threads, math.ceil(size / SQUARE)))
            else:
                solver.work()
            caches.append(cache)
            return _solutions(problems, solver)

        parts = list(map(solve, posers)) if in_turn else job.map(solve, posers)
    return Solutions._make(map(np.concatenate, zip(*parts, strict=True)))


def _budgets(most_steps: int, n_rows: Array) -> Array:
    """Allow far more steps than a well-scaled problem takes, and few enough to end in seconds."""
    if most_steps >= 0:
        return np.full(len(n_rows), min(most_steps, 2**62))
    return np.asarray(np.maximum(np.minimum(200_000 * n_rows, 30_000_000), 5000 * n_rows))


def _solutions(problems: Problems, solver: Solver) -> Solutions:
    multipliers, residuals, intercepts, *others = solver.results()
    (support,), (held,) = multipliers.nonzero(), (problems.lows == problems.highs).nonzero()
    n_support, n_held = (np.diff(rows.searchsorted(problems.starts)) for rows in (support, held))
    values = problems.targets[held] - residuals[held] + intercepts.repeat(n_held)
    found = problems.places[support], multipliers[support], values
    return Solutions(*found, n_support, n_held, intercepts, *others)


def _whole_matrix(kernel: Kernel, table: Any, rows: RowIds, n_jobs: int | None) -> Floats:
    if kernel.name == "callable":
        return np.asarray(table(rows, rows))
    matrix = np.empty((len(rows), math.ceil(len(rows) / PADDING) * PADDING))
    starts = range(0, len(rows), SQUARE)
    corners = [(top, left) for top in starts for left in starts if left <= top]
    cost = matrix.size / 2 * kernel.seconds
    with Job(n_jobs, cost=cost, label="Computing the kernel", total=len(corners)) as job:

        def fill(corner: tuple[int, int]) -> None:
            fill_square(kernel, table, rows, *corner, matrix)
            job.advance()

        job.map(fill, corners)
    return matrix
