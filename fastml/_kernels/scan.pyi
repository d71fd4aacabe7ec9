from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Found = tuple[NDArray[np.int64], _Floats, NDArray[np.int64]]

def scan_dense(
    metric: dict[str, Any],
    queries: NDArray[Any],
    points: NDArray[Any],
    k: int,
    radii: _Floats,
    stop: NDArray[np.int32],
) -> _Found: ...
def scan_sparse(
    metric: dict[str, Any],
    queries: Any,
    points: Any,
    by_column: tuple[NDArray[Any], ...] | None,
    k: int,
    radii: _Floats,
    stop: NDArray[np.int32],
) -> _Found: ...
def scan_given(distances: _Floats, k: int, radii: _Floats) -> _Found: ...
def place_found(part: _Found, ends: NDArray[np.int64], whole: _Found) -> None: ...
