"""What every way of searching offers."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.scan import place_found

Rows = NDArray[np.int64]
Flag = NDArray[np.int32]

NO_STOP = np.zeros(1, np.int32)


class Found(NamedTuple):
    """The neighbours of some queries, end to end. Each query's go by distance, then by row."""

    sizes: Rows
    distances: Floats
    rows: Rows


def join(parts: list[tuple[Any, Found]], n_queries: int) -> Found:
    """Put parts in order. Each comes with the positions of its queries, or a slice of them.

    A query that is in several parts has neighbours in one at most.
    """
    sizes = np.zeros(n_queries, np.int64)
    for queries, part in parts:
        sizes[queries] += part.sizes
    ends = sizes.cumsum()
    whole = Found(sizes, np.empty(ends[-1]), np.empty(ends[-1], np.int64))
    for queries, part in parts:
        place_found(part, np.ascontiguousarray(ends[queries]), whole)
    return whole


class Finder(ABC):
    """Some points, arranged for searching. Whatever the kind, answers are equal."""

    # The estimated cost of a query, and the most queries that a search should be given at once.
    seconds_a_query: float
    batch_size: int
    # A call with this many queries would repay a better arrangement.
    outgrown_by: float = math.inf
    _points: Any

    def points(self) -> Any:
        """Return the points in their first order. Never write to them."""
        return self._points

    @abstractmethod
    def search(self, queries: Any, k: int, radii: Floats, stop: Flag) -> Found:
        """Return up to k neighbours of each query, within its radius; or fewer, after `stop`."""

    def order(self, queries: Any, job: Job) -> NDArray[np.intp] | None:
        """Return the order in which the queries are quickest to answer, if it matters."""
        return None
