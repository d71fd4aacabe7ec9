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
