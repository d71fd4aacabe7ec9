from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def descend(
    layout: Any,
    centre: _Floats,
    examples: tuple[NDArray[np.int32], _Floats | None],
    loss: tuple[int, float, _Floats | None, _Floats | None],
    ridge: _Floats,
    fixed: NDArray[np.intp],
    state: _Floats,
    tol: float,
    settled: float,
    budget: int,
) -> tuple[float, float, float, float, int, bool]: ...
