import numpy as np
from numpy.typing import NDArray

def check_nodes(
    words: NDArray[np.uint64],
    parents: NDArray[np.int32],
    column_kinds: NDArray[np.uint8],
    n_levels: NDArray[np.int32],
    branch_levels: NDArray[np.int32],
    leaf_classes: NDArray[np.int32],
    n_classes: int,
) -> tuple[int, int]: ...
