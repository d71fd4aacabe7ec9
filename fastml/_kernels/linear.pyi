from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

FEW_OUTPUTS: int

def write_rows(
    layout: Any,
    rows: NDArray[np.intp],
    centre: _Floats | None,
    scales: _Floats | None,
    out: _Floats,
) -> None: ...
def multiply_packed(
    layout: Any,
    start: int,
    stop: int,
    centre: _Floats | None,
    coef: _Floats,
    intercept: _Floats,
    out: _Floats,
) -> bool: ...
def multiply_columns(
    data: Any, start: int, centre: _Floats | None, coef: _Floats, intercept: _Floats, out: _Floats
) -> bool: ...
def add_factor_product(layout: Any, start: int, stop: int, coef: _Floats, out: _Floats) -> None: ...
def add_sparse_product(
    values: NDArray[np.floating],
    columns: NDArray[np.integer],
    row_starts: NDArray[np.integer],
    binarize: float | None,
    coef: _Floats,
    out: _Floats,
) -> bool: ...
def transpose_packed(
    layout: Any, start: int, stop: int, centre: _Floats | None, values: _Floats, out: _Floats
) -> None: ...
def add_stored_transposed(
    layout: Any, start: int, stop: int, values: _Floats, out: _Floats
) -> None: ...
