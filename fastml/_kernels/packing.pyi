from typing import Any

import numpy as np
from numpy.typing import NDArray

def part_nodes(
    words: NDArray[np.uint64], impurity: NDArray[np.float64]
) -> dict[str, NDArray[Any]]: ...
def join_nodes(
    right: NDArray[np.int32],
    tests: NDArray[np.uint32],
    payloads: NDArray[np.uint64],
    impurities: NDArray[np.float64],
    n_splits: int,
) -> tuple[NDArray[np.uint64], NDArray[np.float64]]: ...
