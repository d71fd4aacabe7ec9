from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._kernels.scan import _Floats, _Found

MAX_COLUMNS: int

class Screen:
    radius: float
    def __init__(
        self, points: NDArray[Any], centre: _Floats, radius: float, byte_radius: float = 0
    ) -> None: ...
    def round_points(self, start: int, end: int) -> None: ...
    def search(
        self,
        metric: dict[str, Any],
        queries: NDArray[Any],
        k: int,
        radii: _Floats,
        stop: NDArray[np.int32],
    ) -> tuple[_Found, NDArray[np.bool_]]: ...
