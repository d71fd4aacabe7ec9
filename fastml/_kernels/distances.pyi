from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMULAS: tuple[str, ...]

def fill_dense(
    metric: dict[str, Any], queries: NDArray[Any], points: NDArray[Any], out: NDArray[np.float64]
) -> None: ...
def index_columns(metric: dict[str, Any], points: Any) -> tuple[NDArray[Any], ...]: ...
def fill_sparse(
    metric: dict[str, Any],
    queries: Any,
    points: Any,
    by_column: tuple[NDArray[Any], ...],
    out: NDArray[np.float64],
) -> None: ...
