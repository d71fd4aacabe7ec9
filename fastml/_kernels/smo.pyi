from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROGRESS_UNITS: int

class Outcome(IntEnum):
    SOLVED = 0
    UNFINISHED = 1
    UNBOUNDED = 2
    OVERFLOWED = 3

class Solver:
    def __init__(
        self,
        kernel: Any,
        table: Any,
        ids: NDArray[np.int32],
        targets: NDArray[np.float64],
        lows: NDArray[np.float64],
        highs: NDArray[np.float64],
        starts: NDArray[np.int64],
        epsilon: float,
        *,
        tolerance: float,
        budgets: NDArray[np.int64],
        narrow_below: float,
        shrinks: bool,
        cache: NDArray[np.uint8],
        stop: NDArray[np.int32],
        progress: NDArray[np.int64],
    ) -> None: ...
    def work(self) -> None: ...
    def results(self) -> tuple[NDArray[Any], ...]: ...
