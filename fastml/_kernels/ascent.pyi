from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

PASSES_A_ROUND: int

def ascend(
    layout: Any,
    squared: bool,
    signed_weights: _Floats,
    slope_share: float,
    intercept_share: float,
    duals: _Floats,
    theta: _Floats,
    share: float,
    budget: int,
    stopped: NDArray[np.int32],
    done: NDArray[np.int64],
) -> tuple[int, bool]: ...
