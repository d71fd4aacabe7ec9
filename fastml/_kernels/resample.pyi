import numpy as np
from numpy.typing import NDArray

class RowSampler:
    def __init__(self, n_rows: int, weights: NDArray[np.float64] | None = None) -> None: ...
    def count_draws(
        self, seed: int, n_draws: int, stop: NDArray[np.int32]
    ) -> NDArray[np.float64]: ...
