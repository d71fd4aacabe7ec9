"""BLAS and LAPACK inside the thread budget.

A BLAS library's own threads would add to ours, and its results vary with their number. So every
call is made on one thread, and large products are shared out in pieces of a fixed size.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.threads import Job

# Narrower panels share out more evenly; wider ones run nearer to BLAS's peak.
_PANEL = 384
_SECONDS_A_PRODUCT = 5e-11


class _Limit:
    """The process-wide limit: set by the first thread to need it, and lifted by the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.former: dict[str, tuple[Any, int]] = {}

    def acquire(self) -> None:
        with self.lock:
            self.n_users += 1
            for library in _libraries("scipy.linalg" in sys.modules):
                if library.filepath not in self.former:
                    self.former[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)

    def release(self) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                self.lift()

    def lift(self) -> None:
        for library, n_threads in self.former.values():
            library.set_num_threads(n_threads)
        self.former = {}


_limit = _Limit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Import `scipy.linalg` first if you use it: it has its own BLAS."""
    limit = _limit  # In a forked child, a guard from before the fork must not count.
    try:
        limit.acquire()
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
def _libraries(with_scipy: bool) -> list[Any]:
    """Find the loaded BLAS libraries. That is slow, so only SciPy's arrival repeats it."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _reset_in_child() -> None:
    global _limit
    inherited, _limit = _limit, _Limit()
    inherited.lock = threading.Lock()
    inherited.lift()


os.register_at_fork(after_in_child=_reset_in_child)
