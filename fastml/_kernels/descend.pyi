from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Walker:
    def __init__(
        self,
        trees: Iterable[tuple[NDArray[Any], ...]],
        n_columns: int,
        n_classes: int,
        has_categories: bool,
    ) -> None: ...
    def add_values(
        self,
        data: Any,
        start: int,
        sums: NDArray[np.float64],
        stop: NDArray[np.int32],
        voters: NDArray[np.uint64] | None = None,
    ) -> bool: ...
    def find_leaves(
        self, data: Any, start: int, leaves: NDArray[np.int64], stop: NDArray[np.int32]
    ) -> bool: ...
