"""The dual problem of a support vector machine, for classes and for numbers alike:

    minimise  b'K b / 2 - y'b + epsilon |b|_1,  where  sum(b) = 0  and  lows <= b <= highs.

A classifier has y = +-1, epsilon = 0, and bounds of 0 and y C. The residuals are r = y - K b.

A round chooses a working set (active.pxd), improves it on its own block of K (block.pxd), and
updates the residuals from the lines of the rows that moved (sweep.pxd, cache.pxd). Rows that look
settled drop out on the way, and K may be float32. Both only steer: when the gap looks closed, every
residual is brought up to date in float64, and the rounds resume unless that gap is closed too.
"""

from libc.math cimport INFINITY, fabs, isnan, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from fastml._kernels.containers cimport refill
from fastml._kernels.dual.active cimport (
    Active, Problem, activate_all, choose_rows, find_intercept, is_free, keep_active,
    list_unsettled, measure_gap, retain, set_multiplier,
)
from fastml._kernels.dual.block cimport MOST_ROWS, Block, load_block, optimise
from fastml._kernels.dual.cache cimport Cache, admit, clear, find, keep_rows
from fastml._kernels.dual.points cimport UNIT, Points, Source, borrow_source, pack
from fastml._kernels.dual.sweep cimport Move, Sweep, adds_up, apply_moves
from fastml._kernels.dual.team cimport Team, assist, dismiss, is_stopped
from fastml._kernels.metric cimport round_up
from fastml._kernels.simd cimport RELAXED, aligned, atomic_add

import numpy as np

cpdef enum Outcome:
    SOLVED
    UNFINISHED  # out of steps, or of digits
    UNBOUNDED
    OVERFLOWED

cdef enum:
    PROGRESS = 1000  # units that one problem reports
    # A working set has room for the free rows, and for this fraction of the active ones. A larger
    # one takes fewer rounds, and has a dearer block.
    CHOSEN_FRACTION = 12
    FEWEST_ROWS = 64
    ONE_BLOCK = 256  # rows that are simply taken whole
    STEPS_A_ROW = 20  # in one round at most
    SETTLED_TOGETHER = 1536  # rows that are packed at a time for the float64 pass

PROGRESS_UNITS = PROGRESS

# A round narrows the gap to this share, since rows outside the working set would undo more.
cdef double NARROWING = 0.2
cdef double NARROWING_OF_ALL = 1e-4
# Rows drop out once no more than this share would stay.
cdef double SHRUNK_SHARE = 0.7
# A hard margin narrower than this, squared and in units of K, is lost in K's rounding.
cdef double THINNEST_MARGIN = 1e-13


cdef class Solver:
    """Problems on the rows `ids` of a table, which lie end to end from their `starts`.

    They are solved in turn. Any number of threads may call `work`.
    """

    cdef double[::1] multipliers, residuals  # for each row
    cdef double[::1] intercepts, gaps  # for each problem
    cdef int64_t[::1] step_counts, outcomes

    cdef tuple borrowed
    cdef Source source
    cdef Problem whole, problem
    cdef const int64_t[::1] starts, budgets
    cdef Outcome outcome
    cdef Active active
    cdef Points points
    cdef Block block
    cdef Cache cache
    cdef Sweep sweep
    cdef Team team
    cdef vector[double] settled, exact  # multipliers, and their residuals
    cdef vector[int32_t] kept
    cdef double tolerance, narrow_below, first_gap, gap
    cdef int64_t n_steps, most_steps, n_reported
    cdef int64_t* progress
    cdef bint is_narrow, is_costly, may_shrink, is_hard, has_leader

    def __cinit__(
        self, kernel, table, const int32_t[::1] ids, const double[::1] targets,
        const double[::1] lows, const double[::1] highs, const int64_t[::1] starts, double epsilon,
        *, double tolerance, const int64_t[::1] budgets, double narrow_below, bint shrinks,
        uint8_t[::1] cache, const int32_t[::1] stop, int64_t[::1] progress,
    ):
        self.multipliers, self.residuals = np.zeros((2, ids.shape[0]))
        self.intercepts, self.gaps = np.zeros((2, budgets.shape[0]))
        self.step_counts, self.outcomes = np.zeros((2, budgets.shape[0]), np.int64)
        self.borrowed = kernel, table, ids, targets, lows, highs, cache, stop, progress
        borrow_source(kernel, table, &self.source)
        self.whole = Problem(
            ids.shape[0], &ids[0], &targets[0], &lows[0], &highs[0], epsilon, &self.multipliers[0]
        )
        if cache.shape[0] > 2 * UNIT and not adds_up(&self.source):
            self.cache.memory = <char*>aligned(&cache[0])
            self.cache.n_bytes = cache.shape[0] - 2 * UNIT
        self.starts, self.budgets, self.tolerance = starts, budgets, tolerance
        self.narrow_below, self.may_shrink, self.is_costly = narrow_below, shrinks, kernel.is_costly
        self.team.stop, self.progress = &stop[0], &progress[0]

    def work(self):
        """Solve the problems, or help the thread that came first."""
        cdef bint leads = not self.has_leader
        cdef Py_ssize_t index
        self.has_leader = True
        with nogil:
            if not leads:
                assist(&self.team)
            else:
                try:
                    for index in range(self.budgets.shape[0]):
                        self.pose(index)
                        self.solve()
                        if is_stopped(&self.team):
                            break
                        self.record(index)
                finally:
                    dismiss(&self.team)

    def results(self):
        """Return the multipliers and residuals, then the intercepts, gaps, steps and outcomes."""
        return (
            self.multipliers.base, self.residuals.base, self.intercepts.base, self.gaps.base,
            self.step_counts.base, self.outcomes.base,
        )

    cdef int pose(self, Py_ssize_t index) except -1 nogil:
        cdef Py_ssize_t first = self.starts[index], n_rows = self.starts[index + 1] - first, i
        cdef Problem* problem = &self.problem
        cdef double bound = 0, target = 0
        problem[0] = Problem(
            n_rows, self.whole.ids + first, self.whole.targets + first, self.whole.lows + first,
            self.whole.highs + first, self.whole.epsilon, self.whole.multipliers + first,
        )
        refill(&self.settled, n_rows, 0)
        refill(&self.exact, round_up(n_rows, UNIT), 0)
        for i in range(n_rows):
            self.exact[i] = problem.targets[i]
            bound = max(bound, problem.highs[i], -problem.lows[i])
            target = max(target, fabs(problem.targets[i]))
        self.is_hard = bound == INFINITY
        # A few rows would not repay the float64 pass at the end.
        self.is_narrow = bound < self.narrow_below * target and n_rows > UNIT
        self.most_steps, self.outcome = self.budgets[index], SOLVED
        self.n_steps = self.n_reported = 0
        self.block.largest = 0
        return 0

    cdef void record(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.problem.n_rows):
            self.residuals[self.starts[index] + i] = self.exact[i]
        self.intercepts[index], self.gaps[index] = find_intercept(&self.active), self.gap
        self.step_counts[index], self.outcomes[index] = self.n_steps, self.outcome
        atomic_add(self.progress, PROGRESS - self.n_reported, RELAXED)

    cdef int solve(self) except -1 nogil:
        cdef double drift, last_drift = INFINITY
        activate_all(&self.active, &self.problem, self.exact.data())
        self.first_gap = self.gap = measure_gap(&self.active)
        while self.gap > self.tolerance and self.outcome == SOLVED:
            self.descend()
            if is_stopped(&self.team):
                return 0
            drift = self.settle()
            if self.is_narrow and (
                self.outcome == UNFINISHED or drift > max(last_drift / 2, self.tolerance / 10)
            ):
                self.is_narrow, self.outcome = False, SOLVED
            last_drift = drift
        if isnan(self.gap):
            self.outcome = OVERFLOWED
        elif self.gap <= self.tolerance:
            self.outcome = SOLVED
        return 0

    cdef int descend(self) except -1 nogil:
        """Run rounds until the active rows' gap is closed, with room for float32's drift."""
        cdef double goal = 0.9 * self.tolerance if self.is_narrow else self.tolerance
        cdef bint shrinks = self.may_shrink and not self.is_hard
        clear(&self.cache, self.problem.n_rows, self.is_narrow)
        self.pack_active()
        while self.gap > goal and self.outcome == SOLVED and not is_stopped(&self.team):
            if shrinks and self.active.rows.size() > <size_t>ONE_BLOCK:
                self.shrink()
            self.solve_block(goal)
            if not self.take_moves():
                self.outcome = UNFINISHED
            elif self.is_hard:
                self.stretch()
            self.gap = measure_gap(&self.active)
            self.report()
        return 0

    cdef int pack_active(self) except -1 nogil:
        cdef const vector[int32_t]* ids = &self.active.ids
        return pack(&self.points, &self.source, ids.const_data(), ids.size(), self.is_narrow, True)

    cdef int shrink(self) except -1 nogil:
        if list_unsettled(&self.active, &self.kept) > SHRUNK_SHARE * self.active.rows.size():
            return 0
        if not self.is_costly:  # Computing the lines again is as quick as cutting them down.
            clear(&self.cache, self.kept.size(), self.is_narrow)
        elif self.is_narrow:
            keep_rows(<float*>NULL, &self.cache, self.kept)
        else:
            keep_rows(<double*>NULL, &self.cache, self.kept)
        keep_active(&self.active, &self.problem, self.kept)
        return self.pack_active()

    cdef int solve_block(self, double goal) except -1 nogil:
        cdef Active* active = &self.active
        cdef Block* block = &self.block
        cdef Py_ssize_t n_active = active.rows.size()
        cdef Py_ssize_t size = max(n_active // CHOSEN_FRACTION, active.n_free, FEWEST_ROWS)
        size = n_active if n_active <= ONE_BLOCK else min(round_up(size, UNIT), MOST_ROWS)
        choose_rows(active, size)
        load_block(block, &self.source, &self.problem, active, self.is_narrow, &self.team)
        cdef int64_t steps = min(STEPS_A_ROW * size, self.most_steps - self.n_steps)
        cdef double epsilon = self.problem.epsilon
        goal = max(goal / 2, self.gap * (NARROWING if size < n_active else NARROWING_OF_ALL))
        if self.is_narrow:
            self.n_steps += optimise(<float*>NULL, block, active, epsilon, goal, steps)
        else:
            self.n_steps += optimise(<double*>NULL, block, active, epsilon, goal, steps)
        return 0

    cdef int take_moves(self) except -1 nogil:
        """Adopt the block's multipliers and update the residuals. Say whether anything moved."""
        cdef Active* active = &self.active
        cdef Py_ssize_t k, i
        cdef double change
        cdef bint was_free, is_known
        cdef void* line
        self.cache.now += 1
        for k in range(self.block.count):  # First, so that no line is evicted before it is read.
            find(&self.cache, active.chosen[k])
        for k in range(self.block.count):
            i, was_free = active.chosen[k], is_free(active, active.chosen[k])
            change = set_multiplier(active, &self.problem, i, self.block.multipliers[k])
            if not change:
                continue
            line = find(&self.cache, i)
            is_known = line != NULL
            if is_free(active, i):  # Rows at a bound seldom move again.
                retain(active, i, change)
                if not is_known and (was_free or self.is_costly):
                    line = admit(&self.cache, i)
            self.sweep.moves.push_back(Move(active.ids[i], change, line, is_known))
        return apply_moves(&self.sweep, &self.points, active.residuals.data(), &self.team)

    cdef void stretch(self) noexcept nogil:
        """With no bounds, move to the best multiple of b. If none is best, it grows quickly."""
        cdef const Problem* problem = &self.problem
        cdef double* residuals = self.active.residuals.data()
        cdef double gain = 0, square = 0, size = 0, b, factor
        cdef Py_ssize_t i
        for i in range(problem.n_rows):
            b = problem.multipliers[i]
            gain += problem.targets[i] * b - problem.epsilon * fabs(b)
            square += (problem.targets[i] - residuals[i]) * b
            size += fabs(b)
        # square / size^2 bounds the squared margin from above.
        if not square / size / size > THINNEST_MARGIN * self.block.largest:
            self.outcome = UNBOUNDED
            return
        factor = gain / square
        if factor > 1.01:
            for i in range(problem.n_rows):
                problem.multipliers[i] *= factor
                residuals[i] += (factor - 1) * (residuals[i] - problem.targets[i])

    cdef double settle(self) except? -1 nogil:
        """Make every row active, with its float64 residual. Return how far they had drifted."""
        cdef const Problem* problem = &self.problem
        cdef Active* active = &self.active
        cdef Py_ssize_t i
        cdef double change, drift = 0
        if not self.is_narrow and <Py_ssize_t>active.rows.size() == problem.n_rows:
            for i in range(problem.n_rows):
                self.exact[i], self.settled[i] = active.residuals[i], problem.multipliers[i]
            return 0
        pack(&self.points, &self.source, problem.ids, problem.n_rows, False, True)
        for i in range(problem.n_rows):
            change = problem.multipliers[i] - self.settled[i]
            self.settled[i] = problem.multipliers[i]
            if change:
                self.sweep.moves.push_back(Move(problem.ids[i], change, NULL, False))
            if self.sweep.moves.size() == SETTLED_TOGETHER or i + 1 == problem.n_rows:
                apply_moves(&self.sweep, &self.points, self.exact.data(), &self.team)
        for i in range(<Py_ssize_t>active.rows.size()):
            drift = max(drift, fabs(active.residuals[i] - self.exact[active.rows[i]]))
        activate_all(active, problem, self.exact.data())
        self.gap = measure_gap(active)
        return drift

    cdef void report(self) noexcept nogil:
        """Count the digits by which the gap has narrowed, or else the steps spent."""
        cdef double share = max(
            log(self.first_gap / self.gap) / log(self.first_gap / self.tolerance),
            <double>self.n_steps / self.most_steps,
        )
        if self.n_reported < share * PROGRESS < PROGRESS:
            atomic_add(self.progress, <int64_t>(share * PROGRESS) - self.n_reported, RELAXED)
            self.n_reported = <int64_t>(share * PROGRESS)
