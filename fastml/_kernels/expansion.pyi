from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMULAS: tuple[str, ...]
PADDING: int
SQUARE: int

def longest_squared(kernel: Any, table: Any, ids: NDArray[np.int32]) -> float: ...
def fill_square(
    kernel: Any, table: Any, ids: NDArray[np.int32], top: int, left: int, out: NDArray[np.float64]
) -> None: ...

class Expansion:
    def __init__(
        self,
        kernel: Any,
        table: Any,
        ids: NDArray[np.integer],
        sizes: NDArray[np.intp],
        coefficients: NDArray[np.float64],
    ) -> None: ...
    def add_sums(
        self, kernel: Any, table: Any, first: int, out: NDArray[np.float64], stop: NDArray[np.int32]
    ) -> None: ...
