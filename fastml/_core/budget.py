"""How many threads a call may use."""

import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any


def thread_budget(n_jobs: int | None = None) -> int:
    """Return the number of threads that `n_jobs` stands for.

    A positive number is taken as given. None and -1 mean every core that the process may use,
    -2 all but one, and so on.
    """
    if n_jobs is None:
        return _default_budget()
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, _default_budget() + 1 + int(n_jobs))


def dask_worker() -> Any:
    """Return the Dask worker whose task this thread is running, or None."""
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with suppress(ValueError):
            return get_worker()
    return None


def _default_budget() -> int:
    if setting := os.environ.get("FASTML_NUM_THREADS"):
        if (count := _positive_integer(setting)) is None:
            raise ValueError(f"FASTML_NUM_THREADS must be a positive integer; got {setting!r}.")
        return count
    if worker := dask_worker():  # Its OMP_NUM_THREADS is 1, however many cores it was given.
        cores: int = min(worker.state.nthreads, _usable_cores())
        return max(1, cores // max(1, int(worker.state.executing_count)))
    # OpenMP takes a list, one count for each level of nesting. A malformed value is not ours
    # to refuse.
    limit = _positive_integer(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    return _usable_cores() if limit is None else min(limit, _usable_cores())


def _positive_integer(text: str) -> int | None:
    return int(text) if text.strip().isdecimal() and int(text) > 0 else None


@cache
def _usable_cores() -> int:
    """Count the cores that the affinity mask and the container's quota leave."""
    import joblib  # Slow to import, and not needed by small calls.

    return int(joblib.cpu_count())


# A worker process is often pinned to fewer cores than its parent.
os.register_at_fork(after_in_child=_usable_cores.cache_clear)
