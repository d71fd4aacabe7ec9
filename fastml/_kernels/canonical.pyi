from typing import Any

from numpy.typing import NDArray

def is_canonical(
    values: NDArray[Any], columns: NDArray[Any], row_starts: NDArray[Any], n_columns: int
) -> bool: ...
