from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def measure_packed(
    layout: Any,
    start: int,
    stop: int,
    weights: _Floats | None,
    codes: NDArray[np.int32] | None,
    n_classes: int,
    pooled: bool,
    diagonal: bool,
    stopped: NDArray[np.int32],
) -> tuple[_Floats, _Floats, _Floats, _Floats]: ...
def add_stored(
    stored_layout: Any,
    packed_layout: Any,
    start: int,
    stop: int,
    low: int,
    high: int,
    weights: _Floats | None,
    codes: NDArray[np.int32] | None,
    means: _Floats,
    sums: _Floats,
    products: _Floats,
    crossed: _Floats,
) -> None: ...
def add_stored_squares(
    layout: Any,
    start: int,
    stop: int,
    weights: _Floats | None,
    codes: NDArray[np.int32] | None,
    sums: _Floats,
) -> None: ...
def centre_stored(products: _Floats, sums: _Floats, means: _Floats) -> None: ...
