from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def sweep(
    columns: tuple[Any, NDArray[np.intp], _Floats, Any],
    examples: tuple[NDArray[np.int32], _Floats | None],
    loss: tuple[int, float, _Floats | None, _Floats | None],
    theta: _Floats,
    start: int,
    stop: int,
    step: int,
    gradient: _Floats,
    diagonal: _Floats | None,
    pairs: _Floats | None,
    thinning: tuple[_Floats, _Floats],
    cancelled: NDArray[np.int32],
) -> tuple[float, float, float]: ...
def assemble(pairs: _Floats, hessian: _Floats) -> None: ...
