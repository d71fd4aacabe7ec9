from typing import Any

import numpy as np
from numpy.typing import NDArray

class ColumnRanker:
    n_distinct: int
    has_gaps: bool
    has_infinity: bool
    def __init__(self, n_rows: int) -> None: ...
    def rank(self, values: NDArray[Any]) -> NDArray[np.uint32]: ...

def interleave(
    columns: list[NDArray[Any] | None], table: NDArray[np.uint8], start: int, stop: int
) -> None: ...
