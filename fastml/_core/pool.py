"""The process's worker threads.

`concurrent.futures` does not fit: its executors do not survive `fork`, refuse work once the
main thread has ended, and hold up the interpreter's exit.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from threading import Lock, RLock, Thread

# How often a waiting caller looks for signals and redraws its progress bar.
POLL_SECONDS = 0.05


class _Pool:
    """Daemon threads, as many as were ever reserved at once, so no task waits for another."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = Lock()
        self._n_threads = 0
        self._reserved: dict[object, int] = {}

    def start(self, owner: object, tasks: Sequence[Callable[[], None]]) -> None:
        """Reserve a thread for each task and start it. A task must not raise."""
        with self._lock:
            self._reserved[owner] = len(tasks)
            while self._n_threads < sum(self._reserved.values()):
                Thread(target=self._serve, name=f"fastml-{self._n_threads}", daemon=True).start()
                self._n_threads += 1
        for task in tasks:
            self._tasks.put(task)

    def release(self, owner: object) -> None:
        """End a reservation, if it still stands. Tasks that never end must keep theirs."""
        with self._lock:
            self._reserved.pop(owner, None)

    def _serve(self) -> None:
        while True:
            self._tasks.get()()  # No name for the task: an idle thread must not keep its data.


_POOL = _Pool()


class Crew:
    """Pool threads that share one piece of work, which any of them could finish alone.

    Each works while it holds its seat. The caller ends the work by taking all the seats, so it
    waits for the threads that are busy and not for those that have yet to wake.
    """

    def __init__(self, tasks: Sequence[Callable[[], None]]) -> None:
        self._tasks = tasks
        # Re-entrant, so that `dismiss` can start again after Ctrl-C.
        self._seats = [RLock() for _ in tasks]
        self._finished: SimpleQueue[None] = SimpleQueue()

    def start(self) -> None:
        """Hand the tasks to the pool."""
        _POOL.start(self, [partial(self._attend, member) for member in range(len(self._tasks))])

    def await_first(self, meanwhile: Callable[[], None]) -> None:
        """Wait until one task has ended, calling `meanwhile` now and then."""
        while True:
            try:
                return self._finished.get(timeout=POLL_SECONDS)
            except Empty:
                pass
            meanwhile()

    def dismiss(self, meanwhile: Callable[[], None]) -> None:
        """Wait for the running tasks and drop the rest, calling `meanwhile` now and then."""
        for seat in self._seats:
            while not seat.acquire(timeout=POLL_SECONDS):
                meanwhile()
        self._tasks = ()  # A thread that wakes late must not keep the work's data alive.
        _POOL.release(self)

    def _attend(self, member: int) -> None:
        # The seat alone would not keep out the pool thread that itself dismissed a nested crew.
        if self._tasks and self._seats[member].acquire(blocking=False):
            self._tasks[member]()
            self._seats[member].release()
            self._finished.put(None)
