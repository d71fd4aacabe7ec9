import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def part_by_class(values: _Floats, is_positive: NDArray[np.uint8]) -> tuple[_Floats, _Floats]: ...
def count_pairs_below(lower: _Floats, upper: _Floats) -> int: ...
def sweep(
    negatives: _Floats,
    negative_weights: _Floats | None,
    positives: _Floats,
    positive_weights: _Floats | None,
) -> _Floats: ...
def upper_hull(x: _Floats, y: _Floats) -> NDArray[np.int64]: ...
