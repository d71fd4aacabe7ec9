"""Coarse tasks in other processes: those of the joblib back end that the caller has selected."""

import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from fastml._core.budget import dask_worker
from fastml._core.errors import held_warnings, warn
from fastml._core.estimator import Estimator
from fastml._core.threads import Job, is_nested, nested
from fastml._core.values import Array

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Model = TypeVar("_Model", bound=Estimator)

# A larger array travels beside its pickle, uncopied. This is the size from which loky maps files.
_MOST_INLINE_BYTES = 2**20


@dataclass(frozen=True)
class Workers:
    """The processes of a joblib back end, which run `count` tasks at a time."""

    count: int
    backend: Any

    def map(
        self, task: Callable[[_Item], _Result], items: Iterable[_Item], total: int, label: str
    ) -> list[_Result]:
        """Return `task(item)` for each of `total` items. A worker receives the task only once."""
        results, warnings = [], []
        with Job(None, cost=0, label=label, total=total, in_caller=True) as job:
            for result, held in self._outcomes(_pack(task), items):
                results.append(result)
                warnings += held
                job.advance()
        for warning in warnings:
            warn(str(warning), type(warning))
        return results

    def map_batches(
        self, task: Callable[[range], list[_Result]], total: int, label: str
    ) -> list[_Result]:
        """Share out `range(total)` evenly, for a task that has much to prepare at each call."""
        n_batches = min(self.count, total)
        edges = [total * index // n_batches for index in range(n_batches + 1)]
        batches = [range(*span) for span in pairwise(edges)]
        return list(chain.from_iterable(self.map(task, batches, n_batches, label)))

    def _outcomes(self, parcel: list[Array], items: Iterable[Any]) -> Iterable[Any]:
        import joblib

        if client := getattr(self.backend, "client", None):
            # joblib would give the parcel, and so all tasks, to one worker.
            parcel = client.scatter(parcel, broadcast=True, hash=False)
            if self.count == 1:  # joblib would run the tasks in this process.
                return (client.submit(_run, parcel, item, pure=False).result() for item in items)
        mode = "generator" if self.backend.supports_return_generator else "list"
        parallel = joblib.Parallel(self.count, return_as=mode, mmap_mode="c")
        outcomes: Iterable[Any] = parallel(joblib.delayed(_run)(parcel, item) for item in items)
        return outcomes


class Draft(Generic[_Model]):
    """An estimator in the middle of `fit`, packed to travel: unpickling would call it damaged."""

    def __init__(self, model: _Model, **changes: Any) -> None:
        self._class, self._state = type(model), model._state() | changes
        self._state.pop("_previous", None)

    def open(self) -> _Model:
        model = object.__new__(self._class)
        vars(model).update(self._state)
        return model


def selected_workers(n_jobs: int | None) -> Workers | None:
    """Return the workers of `joblib.parallel_config`, or None if the work is for our threads."""
    joblib: Any = sys.modules.get("joblib")  # Another thread may be half way through importing it.
    if not hasattr(joblib, "Parallel") or is_nested() or dask_worker():
        return None
    # Only a back end that the caller has named overrules this preference.
    backend, configured = joblib.parallel.get_active_backend(prefer="threads")
    n_jobs = n_jobs or configured or -1
    if n_jobs == 1 or getattr(backend, "uses_threads", False):
        return None
    count = backend.effective_n_jobs(n_jobs)
    return Workers(count, backend) if count > 1 or hasattr(backend, "client") else None


def _pack(task: Callable[[Any], Any]) -> list[Array]:
    """Return a pickle and then its large arrays, which all of a worker's tasks can share."""
    import cloudpickle

    large: list[memoryview] = []

    def is_inline(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := buffer.raw().nbytes <= _MOST_INLINE_BYTES):
            large.append(buffer.raw())
        return is_small

    stream = cloudpickle.dumps(task, protocol=5, buffer_callback=is_inline)
    return [np.frombuffer(part, np.uint8) for part in (stream, *large)]


def _run(parcel: list[Array], item: Any) -> tuple[Any, list[Warning]]:
    import joblib

    task = pickle.loads(parcel[0].data, buffers=parcel[1:])
    # A foreign estimator would otherwise hand its own work back to the cluster.
    with joblib.parallel_config("threading"), nested(), held_warnings() as held:
        return task(item), held
