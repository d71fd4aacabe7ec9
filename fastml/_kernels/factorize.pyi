from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def factorize_rows(
    items: NDArray[np.unsignedinteger[Any]],
) -> tuple[NDArray[np.int32], NDArray[np.intp]]: ...
def factorize_objects(
    items: NDArray[np.object_], poll: Callable[[], object]
) -> tuple[NDArray[np.int32], NDArray[np.intp]]: ...
def look_up(
    codes: NDArray[Any], values: NDArray[np.unsignedinteger[Any]], out: NDArray[Any]
) -> None: ...
def add_weights(
    codes: NDArray[Any], weights: NDArray[np.float64] | None, totals: NDArray[np.float64]
) -> None: ...
