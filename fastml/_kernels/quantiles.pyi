from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def list_by_leaf(
    leaves: NDArray[np.int64],
    targets: NDArray[np.float64],
    weights: NDArray[np.float64],
    n_nodes: int,
) -> NDArray[np.float64]: ...

class LeafMixer:
    def __init__(self, trees: Iterable[tuple[NDArray[Any], ...]]) -> None: ...
    def find_quantiles(
        self,
        leaves: NDArray[np.int64],
        levels: NDArray[np.float64],
        quantiles: NDArray[np.float64],
        stop: NDArray[np.int32],
    ) -> None: ...
