from typing import Any

import numpy as np
from numpy.typing import NDArray

def add_pairs(
    truth: NDArray[Any],
    predicted: NDArray[Any],
    weights: NDArray[np.float64] | None,
    table: NDArray[np.float64],
    first_true: int,
    first_predicted: int,
) -> bool: ...
def mean_errors(
    targets: NDArray[np.float64],
    predicted: NDArray[np.float64] | None,
    weights: NDArray[np.float64] | None,
    scale: float = 1,
    centre: float = 0,
) -> tuple[float, float, float, float]: ...
