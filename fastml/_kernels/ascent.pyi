from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def ascend(
    layout: Any,
    signed_weights: _Floats,
    slope_share: float,
    intercept_share: float,
    rows: NDArray[np.intp],
    duals: _Floats,
    lengths: _Floats,
    theta: _Floats,
    goal: float,
    most_visits: int,
    seed: int,
    stopped: NDArray[np.int32],
) -> None: ...
