from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]

def padded_width(n_columns: int) -> int: ...
def add_packed_sums(
    layout: Any, start: int, stop: int, codes: _Codes, weights: _Floats | None, out: _Floats
) -> bool: ...
def add_stored_sums(
    layout: Any, start: int, stop: int, codes: _Codes, weights: _Floats | None, out: _Floats
) -> bool: ...
def count_levels(
    layout: Any,
    start: int,
    stop: int,
    codes: _Codes,
    weights: _Floats | None,
    firsts: NDArray[np.intp],
    out: _Floats,
    odd: NDArray[np.uint8],
) -> None: ...
def add_level_scores(
    layout: Any,
    start: int,
    stop: int,
    firsts: NDArray[np.intp],
    scores: _Floats,
    out: _Floats,
    odd: NDArray[np.uint8],
) -> None: ...
def add_independent_normals(
    layout: Any, start: int, stop: int, centre: _Floats, terms: _Floats, out: _Floats
) -> bool: ...
def add_joint_normals(
    layout: Any,
    start: int,
    stop: int,
    centre: _Floats,
    means: _Floats,
    whiteners: _Floats,
    out: _Floats,
) -> bool: ...
