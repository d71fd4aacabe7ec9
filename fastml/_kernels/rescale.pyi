from typing import Any

import numpy as np
from numpy.typing import NDArray

def rescale_rows(data: NDArray[Any], recipe: NDArray[np.float64], out: NDArray[Any]) -> bool: ...
def rescale_columns(
    data: Any, start: int, recipe: NDArray[np.float64], out: NDArray[Any]
) -> bool: ...
def rescale_stored(
    values: NDArray[Any], columns: NDArray[Any], recipe: NDArray[np.float64], out: NDArray[Any]
) -> bool: ...
