from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMULAS: tuple[str, ...]

def fill_dense(
    metric: dict[str, Any], queries: NDArray[Any], points: NDArray[Any], out: NDArray[np.float64]
) -> None: ...
def row_sizes(metric: dict[str, Any], rows: Any) -> NDArray[np.float64]: ...
def fill_sparse(
    metric: dict[str, Any],
    queries: Any,
    points: Any,
    by_column: Any,
    sizes: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
