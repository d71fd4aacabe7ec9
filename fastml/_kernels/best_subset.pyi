import numpy as np
from numpy.typing import NDArray

class SubsetSearch:
    def __init__(
        self,
        factor: NDArray[np.float64],
        starts: NDArray[np.int64],
        factors: NDArray[np.float64],
        offsets: NDArray[np.float64],
        fewest: int,
        most: int,
        aliased: float,
        independence: float,
    ) -> None: ...
    def run(self, max_nodes: int, stop: NDArray[np.int32]) -> tuple[int, bool]: ...
