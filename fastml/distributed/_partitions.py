"""A Dask collection as a list of lazy partitions, and running tasks over them."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import starmap
from typing import Any, Generic, NamedTuple, TypeVar

from fastml._core.threads import Job, nested
from fastml.distributed._waiting import as_finished

_Value = TypeVar("_Value")
_Result = TypeVar("_Result")

# How many results one task merges: more make fewer tasks, and hold more in memory at once.
_FAN_IN = 8


class Raw(NamedTuple):
    """One partition of the caller's arguments."""

    number: int
    X: Any
    y: Any
    sample_weight: Any


class Partitions(Generic[_Value]):
    """A lazy value for each partition. None stands for no rows, and tasks pass it by.

    Dask knows how each value is made, so it makes again whatever a lost worker held.
    """

    def __init__(self, client: Any, values: list[Any]) -> None:
        self.client, self.values = client, values

    def map(self, task: Callable[[_Value], _Result | None]) -> "Partitions[_Result]":
        values = [lazily(partial(_visit, task, i), value) for i, value in enumerate(self.values)]
        return Partitions(self.client, values)

    def grouped(self, combine: Callable[..., Any], size: int) -> "Partitions[_Value]":
        """Return `combine(*values)` for each run of `size` partitions."""
        runs = (self.values[start : start + size] for start in range(0, len(self.values), size))
        return Partitions(self.client, [lazily(combine, *run) for run in runs])

    def kept(self) -> "Partitions[_Value]":
        """Compute the values once for many passes. Workers move to disk what does not fit."""
        return Partitions(self.client, self.client.persist(self.values))

    def total(
        self,
        task: Callable[[_Value], _Result],
        merge: Callable[[_Result, _Result], _Result] = lambda a, b: a.merge(b),  # type: ignore[attr-defined]
    ) -> _Result:
        """Merge every partition's `task(value)`, in an order that no cluster changes."""
        results = self.map(task)
        while len(results.values) > 1:
            results = results.grouped(partial(_merged, merge), _FAN_IN)
        with Job(None, cost=0, label="Reading partitions", in_caller=True) as job:
            (future,) = as_finished(self.client, self.client.compute(results.values), job)
        total: _Result | None = future.result()
        if total is None:
            raise ValueError("X has 0 rows in all of its partitions, but at least 1 is required.")
        return total


def open_partitions(X: Any, y: Any, sample_weight: Any) -> Partitions[Raw]:
    """Pair up the partitions of the arguments, of which only X is required."""
    from distributed import get_client

    named = {"X": X, "y": y, "sample_weight": sample_weight}
    given = [(values, name) for name, values in named.items() if values is not None]
    if all(starmap(is_array, given)) and len({values.numblocks[0] for values, _ in given}) > 1:
        # Dask joins a file's partitions by the columns in use, so even one frame's arrays differ.
        X, y, sample_weight = (_with_lengths(values) for values in named.values())
    blocks = _blocks(X, "X")
    others = []
    for name, values in ("y", y), ("sample_weight", sample_weight):
        others.append([None] * len(blocks) if values is None else _blocks(values, name, X))
        if len(others[-1]) != len(blocks):
            raise ValueError(
                f"{name} has {len(others[-1]):,} partitions, but X has {len(blocks):,}. Take both "
                "as columns of one frame, or both as arrays."
            )
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "fastml.distributed.fit needs a cluster. distributed.Client() starts a local one."
        ) from None
    rows = enumerate(zip(blocks, *others, strict=True))
    return Partitions(client, [lazily(partial(_pair_up, i), *parts) for i, parts in rows])


def lazily(task: Callable[..., Any], *values: Any) -> Any:
    """Return the lazy `task(*values)`."""
    from dask.delayed import delayed

    return delayed(task, pure=False)(*values)


def is_array(collection: Any, name: str) -> bool:
    """Tell a Dask array from a Dask frame or series, and refuse all else."""
    if not (hasattr(collection, "to_delayed") and hasattr(collection, "ndim")):
        raise TypeError(
            f"{name} must be a Dask array, frame or series; got {type(collection).__name__}. For "
            "data in memory, call the estimator's own method."
        )
    return hasattr(collection, "chunks") and not hasattr(collection, "map_partitions")


def in_whole_rows(array: Any) -> Any:
    """Return a Dask array that is divided only between its rows."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _with_lengths(array: Any) -> Any:
    is_known = array is None or not math.isnan(array.shape[0])
    return array if is_known else array.copy().compute_chunk_sizes()


def _blocks(collection: Any, name: str, X: Any = None) -> list[Any]:
    if not is_array(collection, name):
        # The optimiser joins a file's partitions by the columns in use, so y would not match X.
        return list(collection.to_delayed(optimize_graph=False))
    # An unknown length is NaN, which equals nothing.
    if X is not None and is_array(X, "X") and collection.shape[0] == X.shape[0]:
        collection = collection.rechunk({0: X.chunks[0]})
    return list(in_whole_rows(collection).to_delayed().ravel())


def _pair_up(number: int, X: Any, y: Any, sample_weight: Any) -> Raw | None:
    for name, values in ("y", y), ("sample_weight", sample_weight):
        if values is not None and values.shape[0] != X.shape[0]:
            raise ValueError(
                f"In partition {number}, {name} has {values.shape[0]:,} values for "
                f"{X.shape[0]:,} rows. It must be partitioned as X is."
            )
    return Raw(number, X, y, sample_weight) if X.shape[0] else None


def _visit(task: Callable[[Any], Any], number: int, value: Any) -> Any:
    try:
        with nested():
            return None if value is None else task(value)
    except ValueError as error:
        error.add_note(f"This is in partition {number}, and row numbers are its own.")
        raise


def _merged(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return reduce(merge, present) if present else None
