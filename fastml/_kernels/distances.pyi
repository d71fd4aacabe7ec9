from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMULAS: tuple[str, ...]

def fill_dense(
    metric: dict[str, Any], queries: NDArray[Any], points: NDArray[Any], out: NDArray[np.float64]
) -> None: ...
def index_columns(
    metric: dict[str, Any],
    cells: NDArray[Any],
    columns: NDArray[Any],
    row_starts: NDArray[Any],
    n_columns: int,
) -> tuple[NDArray[Any], ...]: ...
def fill_sparse(
    metric: dict[str, Any],
    queries: Any,
    points: Any,
    by_column: tuple[NDArray[Any], ...],
    out: NDArray[np.float64],
) -> None: ...
def normalise_dense(rows: NDArray[Any], centred: bool, out: NDArray[np.float64]) -> None: ...
def normalise_sparse(cells: NDArray[np.float64], row_starts: NDArray[Any]) -> None: ...
