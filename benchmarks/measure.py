"""Time and memory of one contender on one workload."""

import ctypes
import gc
import logging
import multiprocessing
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple, TypeVar

from joblib.externals.loky import get_reusable_executor

from benchmarks.resident import peak_resident, reset_peak
from benchmarks.workload import Trial
from benchmarks.workloads import WORKLOADS

_Result = TypeVar("_Result")


class Timing(NamedTuple):
    seconds: float
    score: float


class Footprint(NamedTuple):
    """Sizes in bytes. `peak` is the rise in resident memory during the call, result included."""

    peak: int
    result: int
    pickled: int
    table_as_float32: int


def in_own_process(function: Callable[..., _Result], *arguments: object) -> _Result:
    # These pin OpenBLAS to a slower kernel, which would hold the peers back.
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def best_time(workload: str, contender: str, budget: float) -> Timing:
    """Discard the first call, then keep the best of those that start within `budget` seconds."""
    with _refusing_fallback():
        trial = WORKLOADS[workload].contenders[contender]()
        score = trial.score(trial.run())
    seconds = least_seconds(trial.run, budget)
    # A peer's idle workers would keep this process from ending for five minutes.
    get_reusable_executor(reuse=True).shutdown()
    return Timing(seconds, score)


def least_seconds(run: Callable[[], object], budget: float) -> float:
    """Return the best time of the calls that start within `budget` seconds: one at least."""
    times: list[float] = []
    deadline = perf_counter() + budget
    while not times or perf_counter() < deadline:
        start = perf_counter()
        result = run()
        times.append(perf_counter() - start)
        del result  # Freeing a model is no part of the call.
    return min(times)


def footprint(workload: str, contender: str) -> Footprint:
    return footprint_of(WORKLOADS[workload].contenders[contender]())


def footprint_of(trial: Trial) -> Footprint:
    """Measure the second call, since the first pays for imports. Needs Linux and glibc."""
    trial.score(trial.run())
    gc.collect()
    allocated = _allocated()
    result, peak = with_peak(trial.run)
    gc.collect()
    kept = _allocated() - allocated
    return Footprint(peak, kept, len(pickle.dumps(result)), 4 * trial.n_cells)


def with_peak(run: Callable[[], _Result]) -> tuple[_Result, int]:
    """Return the result, and the peak rise in resident bytes. Needs Linux and glibc."""
    # Memory that is free but still resident would hide new allocations.
    ctypes.CDLL(None).malloc_trim(0)
    reset_peak()
    resident = peak_resident()
    return run(), peak_resident() - resident


@contextmanager
def _refusing_fallback() -> Iterator[None]:
    """Raise if scikit-learn-intelex hands a fit to scikit-learn, which it says only in its log."""

    def inspect(record: logging.LogRecord) -> bool:
        if ".fit: fallback" in record.getMessage():
            raise NotImplementedError("oneDAL fell back to scikit-learn")
        return False

    os.environ["SKLEARNEX_VERBOSE"] = "INFO"  # It sets the level when it is imported.
    (log := logging.getLogger("sklearnex")).addFilter(inspect)
    yield
    log.setLevel(logging.WARNING)


class _Mallinfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def _allocated() -> int:
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Mallinfo
    _, _, _, _, in_own_mappings, _, _, in_heaps, _, _ = mallinfo().counts
    return int(in_own_mappings + in_heaps)
