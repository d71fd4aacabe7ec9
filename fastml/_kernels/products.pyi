from typing import Any

import numpy as np
from numpy.typing import NDArray

def multiply_dense(
    data: Any,
    start: int,
    starts: NDArray[np.int64],
    follows: NDArray[np.int64],
    first: int,
    bias: bool,
    out: NDArray[Any],
) -> bool: ...
def multiply_sparse(
    data: Any,
    start: int,
    stop: int,
    starts: NDArray[np.int64],
    follows: NDArray[np.int64],
    first: int,
    bias: bool,
    indices: NDArray[Any],
    values: NDArray[Any],
) -> bool: ...
