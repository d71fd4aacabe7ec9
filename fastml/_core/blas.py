"""BLAS and LAPACK inside the thread budget.

A BLAS library's own threads would add to ours, and its results vary with their number. So every
call is made on one thread, and large products are shared out in pieces of a fixed size. Most
libraries have one limit for the process; MKL, and OpenBLAS on OpenMP, have one for each thread.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.threads import Job, tasks_within

# Narrower panels share out more evenly; wider ones run nearer to BLAS's peak.
_PANEL = 384
_SECONDS_A_PRODUCT = 5e-11


class _Libraries(NamedTuple):
    """The loaded BLAS libraries, by the reach of their limit."""

    per_process: list[Any]
    per_thread: list[Any]


class _Limit:
    """The process-wide limit: set by the first thread to need it, and lifted by the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.former: dict[str, tuple[Any, int]] = {}

    def acquire(self, libraries: list[Any]) -> None:
        with self.lock:
            self.n_users += 1
            for library in libraries:
                if library.filepath not in self.former:
                    self.former[library.filepath] = library, library.num_threads
                    _set_for_process(library, 1)

    def release(self) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                self.lift()

    def lift(self) -> None:
        for library, n_threads in self.former.values():
            _set_for_process(library, n_threads)
        self.former = {}


_limit = _Limit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Import `scipy.linalg` first if you use it: it has its own BLAS."""
    limit = _limit  # In a forked child, a guard from before the fork must not count.
    per_process, per_thread = _libraries("scipy.linalg" in sys.modules)
    try:
        limit.acquire(per_process)
        if per_thread:
            with _limit_in_thread(per_thread), tasks_within(partial(_limit_in_thread, per_thread)):
                yield
        else:
            yield
    finally:
        limit.release()


def gram(matrix: NDArray[np.float64], n_jobs: int | None = None) -> NDArray[np.float64]:
    """Return `matrix.T @ matrix`, with the same bits at any thread count."""
    n_rows, p = matrix.shape
    out = np.empty((p, p))
    n_panels = max(1, round(p / _PANEL))
    panels = [slice(p * i // n_panels, p * (i + 1) // n_panels) for i in range(n_panels)]

    def multiply(pair: tuple[slice, slice]) -> None:
        left, right = pair
        np.matmul(matrix[:, left].T, matrix[:, right], out=out[left, right])
        if left != right:
            out[right, left] = out[left, right].T

    cost = n_rows * p * p / 2 * _SECONDS_A_PRODUCT
    with single_threaded_blas(), Job(n_jobs, cost=cost, label="Multiplying") as job:
        job.map(multiply, combinations_with_replacement(panels, 2))
    return out


def transformed(
    square: NDArray[np.float64], matrix: NDArray[np.float64], n_jobs: int | None = None
) -> NDArray[np.float64]:
    """Return `matrix.T @ square @ matrix` for a symmetric `square`, likewise."""
    n_rows, p = matrix.shape
    out = np.empty((p, p))

    def multiply(start: int) -> None:
        panel, rest = slice(start, start + _PANEL), slice(start, None)
        out[panel, rest] = block = matrix[:, panel].T @ square @ matrix[:, rest]
        out[rest, panel] = block.T

    cost = n_rows * p * (n_rows + p / 2) * _SECONDS_A_PRODUCT
    with single_threaded_blas(), Job(n_jobs, cost=cost, label="Multiplying") as job:
        job.map(multiply, range(0, p, _PANEL))
    return out


@cache
def _libraries(with_scipy: bool) -> _Libraries:
    """Find the loaded BLAS libraries. That is slow, so only SciPy's arrival repeats it."""
    from threadpoolctl import ThreadpoolController

    found = _Libraries([], [])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        api = library.internal_api
        is_per_thread = api == "mkl" or (api == "openblas" and library.threading_layer == "openmp")
        (found.per_thread if is_per_thread else found.per_process).append(library)
    return found


def _set_for_process(library: Any, n_threads: int) -> None:
    # threadpoolctl lets the first thread that sets OpenBLAS's limit own it, and ignores the others.
    # Any of our threads may be the next to set it, and none must shut out the user's.
    if is_owned := library.internal_api == "openblas":
        library.clear_controlling_thread(force=True)
    library.set_num_threads(n_threads)
    if is_owned:
        library.clear_controlling_thread()


@contextmanager
def _limit_in_thread(libraries: list[Any]) -> Iterator[None]:
    former = [library.num_threads for library in libraries]
    try:
        for library in libraries:
            library.set_num_threads(1)
        yield
    finally:
        for library, n_threads in zip(libraries, former, strict=True):
            library.set_num_threads(n_threads)


def _reset_in_child() -> None:
    global _limit
    inherited, _limit = _limit, _Limit()
    inherited.lock = threading.Lock()
    inherited.lift()


os.register_at_fork(after_in_child=_reset_in_child)
