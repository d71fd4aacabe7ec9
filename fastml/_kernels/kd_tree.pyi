from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._kernels.scan import _Floats, _Found

PANEL_ROWS: int

class Tree:
    panels: NDArray[Any]
    rows: NDArray[np.int32]
    def __init__(self, points: NDArray[Any], depth: int, metric: dict[str, Any]) -> None: ...
    def grow(
        self, points: NDArray[Any], keys: NDArray[np.int64], node: int, whole: bool
    ) -> None: ...
    def enclose_branches(self) -> None: ...
    def find_homes(self, queries: _Floats, depth: int, homes: NDArray[np.uint16]) -> None: ...
    def search(
        self, queries: NDArray[Any], k: int, radii: _Floats, stop: NDArray[np.int32]
    ) -> tuple[_Found, int]: ...
