from typing import Any

import numpy as np
from numpy.typing import NDArray

class Jury:
    def __init__(
        self,
        ends: NDArray[np.int64],
        values: NDArray[np.float64],
        guesses: NDArray[np.float64],
        has_classes: bool,
        parts: tuple[NDArray[Any], ...],
        targets: NDArray[np.float64],
        weights: NDArray[np.float64],
    ) -> None: ...
    def cut_from_leaves(self, stop: NDArray[np.int32]) -> NDArray[np.bool_]: ...
    def cut_from_root(self, stop: NDArray[np.int32]) -> NDArray[np.bool_]: ...
