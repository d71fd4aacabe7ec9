import numpy as np
from numpy.typing import NDArray

from fastml._core.layout import Layout

def fold_design(
    layout: Layout,
    start: int,
    stop: int,
    weights: NDArray[np.float64] | None,
    origin: NDArray[np.float64],
    offset: NDArray[np.float64],
    root: NDArray[np.float64],
    stopped: NDArray[np.int32],
) -> None: ...
def fold_rows(rows: NDArray[np.float64], root: NDArray[np.float64]) -> None: ...
