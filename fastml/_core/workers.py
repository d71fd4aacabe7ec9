"""Coarse tasks in other processes: those of the joblib back end that the caller has selected."""

import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from fastml._core.budget import dask_worker
from fastml._core.errors import held_warnings, warn
from fastml._core.estimator import Estimator
from fastml._core.threads import Job, is_nested, nested
from fastml._core.values import Array

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Model = TypeVar("_Model", bound=Estimator)

# Tasks that are running in this process, so that its threads share one copy of a table.
_unpacked: WeakValueDictionary[str, Callable[[Any], Any]] = WeakValueDictionary()
_unpacking = threading.Lock()


@dataclass(frozen=True)
class Workers:
    """The processes of a joblib back end, which run `count` tasks at a time."""

    count: int

    def map(
        self, task: Callable[[_Item], _Result], items: Iterable[_Item], total: int, label: str
    ) -> list[_Result]:
        """Return `task(item)` for each of `total` items. A worker receives the task only once."""
        import joblib

        # As one array, which loky maps into the memory of all of its workers.
        wrapped = joblib.wrap_non_picklable_objects(task, keep_wrapper=False)
        parcel, name = np.frombuffer(pickle.dumps(wrapped), np.uint8), uuid.uuid4().hex
        backend = joblib.parallel.get_active_backend()[0]
        if hasattr(backend, "client"):  # joblib would give it, and so all tasks, to one worker.
            parcel = backend.client.scatter(parcel, broadcast=True, hash=False)
        streams = backend.supports_return_generator
        parallel = joblib.Parallel(self.count, return_as="generator" if streams else "list")
        calls = (joblib.delayed(_run)(name, parcel, item) for item in items)
        results, warnings = [], []
        with Job(None, cost=0, label=label, total=total, in_caller=True) as job:
            for result, held in parallel(calls):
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
    if getattr(backend, "uses_threads", False):
        return None
    count = backend.effective_n_jobs(n_jobs or configured or -1)
    return Workers(count) if count > 1 and n_jobs != 1 else None


def _run(name: str, parcel: Array, item: Any) -> tuple[Any, list[Warning]]:
    import joblib

    with _unpacking:
        if (task := _unpacked.get(name)) is None:
            task = _unpacked[name] = pickle.loads(parcel.data)
    # A foreign estimator would otherwise hand its own work back to the cluster.
    with joblib.parallel_config("threading"), nested(), held_warnings() as held:
        return task(item), held
