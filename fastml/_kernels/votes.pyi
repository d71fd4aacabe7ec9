import numpy as np
from numpy.typing import NDArray

def add_stakes(
    margins: NDArray[np.float64],
    members: NDArray[np.intp],
    classes: NDArray[np.intp],
    sides: NDArray[np.int8],
    wins: NDArray[np.float64],
    confidence: NDArray[np.float64],
) -> None: ...
