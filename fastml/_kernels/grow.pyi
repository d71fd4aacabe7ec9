from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_SUBSET_LEVELS: int

def thread_bytes(n_rows: int, n_classes: int, criterion: str) -> int: ...

class Grower:
    def __init__(
        self,
        data: Any,
        ranks: Any,
        kinds: NDArray[np.uint8],
        level_starts: NDArray[np.int32],
        targets: NDArray[Any],
        n_classes: int,
        settings: Any,
        n_threads: int,
        is_number: NDArray[np.uint8] | None = None,
        target_ranks: NDArray[np.uint32] | None = None,
    ) -> None: ...
    def prepare_rounds(self, outputs: NDArray[np.float64], job: Any) -> None: ...
    def start(
        self,
        weights: NDArray[np.float64] | None,
        level_ranks: NDArray[np.int32],
        seed: int,
        is_shared: bool,
        stop: NDArray[np.int32],
        progress: NDArray[np.int64],
    ) -> None: ...
    def work(self, thread: int) -> None: ...
    def rate_columns(self) -> NDArray[np.float64]: ...
    def finish(self) -> dict[str, NDArray[Any]]: ...
