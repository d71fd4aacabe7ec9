"""Parallel work under one thread budget, with cancellation and progress.

Python threads drive kernels that release the GIL. Only the main thread sees Ctrl-C, and only
between kernels, so it stays out of any long job: it waits, draws the bar, and on Ctrl-C sets
the flag that the kernels poll.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from fastml._core.budget import thread_budget
from fastml._core.pool import Crew
from fastml._core.progress import Progress

__all__ = [
    "Cancelled",
    "Job",
    "is_nested",
    "nested",
    "raise_if_cancelled",
    "tasks_within",
    "thread_budget",
]

# The least work that repays waking a thread.
SECONDS_PER_THREAD = 1e-4
# In a shorter job the caller works too, which saves two wake-ups a map. Ctrl-C still gets
# through within half a second when the job takes 50 times its estimate.
SHORT_JOB_SECONDS = 8e-3

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Setting = Callable[[], AbstractContextManager[None]]

# The job whose task is running, and that task's share of its threads.
_enclosing: ContextVar[tuple["Job | None", int]] = ContextVar("enclosing", default=(None, 0))
# What a thread enters before it works for a job; see `tasks_within`.
_setting: ContextVar[_Setting] = ContextVar("setting", default=nullcontext)


class Cancelled(BaseException):
    """Unwinds a task whose job has stopped. Like Ctrl-C, it passes `except Exception`."""


class Job:
    """The threads, stop flag and progress of one call. Use it as a context manager.

    Parameters
    ----------
    n_jobs : int or None
        The user's limit on threads; see `thread_budget`.
    cost : float
        An estimate of the seconds that all of the work would take on one thread.
    label : str
        The caption of the progress bar.
    total : int, optional
        The units of progress in all of the work.
    in_caller : bool, default=False
        Run the tasks one at a time on the calling thread, and leave the threads to their own jobs.

    Attributes
    ----------
    n_threads : int
        How many tasks may run at once. Inside another job's task, at most that task's share.
    stop : ndarray of one int32
        Non-zero after Ctrl-C or an error, in this job or one around it. Kernels poll it.
    done : ndarray of one int64
        Units of progress, which kernels add atomically.
    """

    def __init__(
        self,
        n_jobs: int | None,
        *,
        cost: float,
        label: str = "Working",
        total: int | None = None,
        in_caller: bool = False,
    ) -> None:
        self.stop = np.zeros(1, np.int32)
        self.done = np.zeros(1, np.int64)
        self.n_threads = 1
        self._advanced = 0
        self._error: BaseException | None = None
        self._progress: Progress | None = None
        self._inner: set[Job] = set()
        self._outer, share = _enclosing.get()
        # No other thread can run once the interpreter is being torn down.
        self._inline = in_caller or cost < 2 * SECONDS_PER_THREAD or sys.is_finalizing()
        if in_caller and self._outer is None:
            self._progress = Progress(label, total)
        if self._inline:
            return
        if self._outer is None:
            limit = thread_budget(n_jobs)
            if cost >= SHORT_JOB_SECONDS:
                self._progress = Progress(label, total)
        else:
            limit = share if n_jobs in (None, -1) else min(share, thread_budget(n_jobs))
        self.n_threads = int(min(limit, cost / SECONDS_PER_THREAD))

    def __enter__(self) -> Self:
        if self._outer is not None:
            self._outer._inner.add(self)
            self.stop |= self._outer.stop
        return self

    def __exit__(self, *exception: object) -> None:
        self._error = None  # Its traceback refers to this job, and holds the work's arrays.
        if self._outer is not None:
            self._outer._inner.discard(self)
        if self._progress is not None:
            self._progress.close()

    def advance(self, units: int = 1) -> None:
        """Report progress made in Python."""
        self._advanced += units  # Apart from `done`, where it would race with the kernels.
        if self._inline:
            self._show_progress()

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Return `function(item)` for each item, in order.

        Items are claimed in order by whichever thread is free, so a task must never wait for
        a later one to start. The first error stops the job, and is raised when the running
        tasks have ended.
        """
        items = list(items)
        results: list[Any] = [None] * len(items)
        unclaimed = enumerate(items)

        def drain() -> None:
            try:
                for index, item in unclaimed:
                    if self.stop[0]:
                        break
                    results[index] = function(item)
            except BaseException as error:
                self._fail(error)

        if self._inline:
            drain()
        elif items:
            self._run(drain, min(self.n_threads, len(items)))
        if self.stop[0]:
            raise self._error or Cancelled()
        return results

    def map_alike(
        self, function: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Do as `map` for equally long tasks. Those that are left over share all of the threads."""
        n_full = len(items) - len(items) % self.n_threads
        return self.map(function, items[:n_full]) + self.map(function, items[n_full:])

    def raise_if_stopped(self) -> None:
        """End a task whose kernel may have stopped early, before its output is used."""
        if self.stop[0]:
            raise Cancelled

    def _run(self, drain: Callable[[], None], n_workers: int) -> None:
        """Run `drain` on several threads, and return when none is in it or can enter it."""
        shares = [(self.n_threads + worker) // n_workers for worker in range(n_workers)]
        own_share = shares.pop() if self._progress is None else 0
        crew = Crew([partial(copy_context().run, self._work, drain, share) for share in shares])
        try:
            crew.start()
            if own_share:
                copy_context().run(self._work, drain, own_share)
            else:
                crew.await_first(self._show_progress)
            crew.dismiss(self._show_progress)
        except BaseException as error:
            self._fail(error)
            crew.dismiss(lambda: None)
        self._show_progress()

    def _work(self, drain: Callable[[], None], share: int) -> None:
        _enclosing.set((self, share))
        with _setting.get()():
            drain()

    def _show_progress(self) -> None:
        if self._progress is not None:
            self._progress.show(int(self.done[0]) + self._advanced)

    def _fail(self, error: BaseException) -> None:
        if self._error is None or isinstance(error, KeyboardInterrupt):
            self._error = error
        self._cancel()

    def _cancel(self) -> None:
        # The flag travels inwards only: a task may catch an inner job's error and carry on.
        self.stop[0] = 1
        for job in tuple(self._inner):
            job._cancel()


def is_nested() -> bool:
    """Say whether this code runs in a task of some job, which has shared out the threads."""
    return _enclosing.get()[0] is not None


def raise_if_cancelled() -> None:
    """End the task that this code runs in, if there is one and its job has stopped."""
    if (job := _enclosing.get()[0]) is not None:
        job.raise_if_stopped()


@contextmanager
def nested() -> Iterator[None]:
    """Run a block as the task of a job in another process: within the budget, and with no bar."""
    token = _enclosing.set((Job(None, cost=0), thread_budget()))
    try:
        yield
    finally:
        _enclosing.reset(token)


@contextmanager
def tasks_within(setting: _Setting) -> Iterator[None]:
    """Have each thread that works for this block's jobs enter a setting that is a thread's own."""
    token = _setting.set(setting)
    try:
        yield
    finally:
        _setting.reset(token)
