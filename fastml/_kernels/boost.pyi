import numpy as np
from numpy.typing import NDArray

class RowWeights:
    weights: NDArray[np.float64]
    def __init__(
        self, first: NDArray[np.float64], targets: NDArray[np.float64], loss: str
    ) -> None: ...
    def judge(self, outputs: NDArray[np.float64]) -> float: ...
    def reweigh(self, step: float) -> None: ...

def weighted_medians(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]: ...
