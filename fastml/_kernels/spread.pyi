from typing import Any

import numpy as np
from numpy.typing import NDArray

def summarise(
    data: Any,
    start: int,
    stop: int,
    weights: NDArray[np.float64] | None,
    units: NDArray[np.float64],
) -> NDArray[np.float64]: ...
def merge_into(total: NDArray[np.float64], part: NDArray[np.float64]) -> None: ...
