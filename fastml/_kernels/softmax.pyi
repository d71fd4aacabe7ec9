import numpy as np
from numpy.typing import NDArray

def normalise(scores: NDArray[np.float64], logarithms: bool, out: NDArray[np.float64]) -> None: ...
