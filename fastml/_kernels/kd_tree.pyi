from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._kernels.scan import _Floats, _Found

PANEL_ROWS: int

def grow(
    tree: Any,
    panels: NDArray[Any],
    points: NDArray[Any],
    keys: NDArray[np.int64],
    node: int,
    whole: bool,
) -> None: ...
def enclose_branches(tree: Any, panels: NDArray[Any]) -> None: ...
def find_homes(
    axes: NDArray[np.int32], cuts: _Floats, queries: _Floats, depth: int, homes: NDArray[np.uint16]
) -> None: ...
def search(
    tree: Any,
    panels: NDArray[Any],
    metric: dict[str, Any],
    queries: NDArray[Any],
    k: int,
    radii: _Floats,
    stop: NDArray[np.int32],
) -> tuple[_Found, int]: ...
