from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Walker:
    def __init__(
        self,
        trees: Iterable[tuple[NDArray[Any], ...]],
        kinds: NDArray[np.uint8],
        level_starts: NDArray[np.int32],
        n_classes: int,
        routes: list[Any],
    ) -> None: ...
    def add_values(
        self,
        data: Any,
        start: int,
        sums: NDArray[np.float64],
        stop: NDArray[np.int32],
        voters: NDArray[np.uint64] | None = None,
    ) -> bool: ...
    def find_parts(
        self, data: Any, weights: NDArray[np.float64], stop: NDArray[np.int32]
    ) -> tuple[NDArray[Any], ...] | None: ...
    def find_leaves(
        self, data: Any, start: int, leaves: NDArray[np.int64], stop: NDArray[np.int32]
    ) -> bool: ...
