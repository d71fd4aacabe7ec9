from typing import Any

import numpy as np
from numpy.typing import NDArray

def summarise_dense(
    data: Any,
    start: int,
    stop: int,
    weights: NDArray[np.float64] | None,
    units: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
def summarise_sparse(
    values: NDArray[Any],
    columns: NDArray[Any],
    row_starts: NDArray[Any],
    start: int,
    stop: int,
    weights: NDArray[np.float64] | None,
    units: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
def merge_into(total: NDArray[np.float64], part: NDArray[np.float64]) -> None: ...
