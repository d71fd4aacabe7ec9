import numpy as np
from numpy.typing import NDArray

def check_shapes(
    starts: NDArray[np.int64], right: NDArray[np.int32], tests: NDArray[np.uint32]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def check_splits(
    right: NDArray[np.int32],
    tests: NDArray[np.uint32],
    split_payloads: NDArray[np.uint64],
    ends: NDArray[np.int32],
    column_kinds: NDArray[np.uint8],
    n_levels: NDArray[np.int32],
    branch_levels: NDArray[np.int32],
) -> int: ...
def check_classes(
    leaf_starts: NDArray[np.int64], leaf_payloads: NDArray[np.uint64], n_classes: int
) -> NDArray[np.int64]: ...
