import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def descend_coordinates(
    hessian: _Floats, lasso: _Floats, point: _Floats, slope: _Floats, n_sweeps: int
) -> None: ...
