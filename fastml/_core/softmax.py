"""From class scores to probabilities and choices."""

import numpy as np
from numpy.typing import NDArray

from fastml._core.blocks import map_blocks
from fastml._kernels.softmax import normalise
from fastml._kernels.votes import first_best

# An exponential takes about as long as reading this many cells.
_CELLS_A_SCORE = 4


def softmax(
    scores: NDArray[np.float64], n_jobs: int | None = None, *, log: bool = False
) -> NDArray[np.float64]:
    """Return each row's probabilities, or their logarithms. 1-D scores are log-odds."""
    out = np.empty((len(scores), 2) if scores.ndim == 1 else scores.shape)
    matrix = np.ascontiguousarray(scores).reshape(len(scores), -1)

    def convert(rows: slice) -> None:
        normalise(matrix[rows], log, out[rows])

    map_blocks(convert, len(out), out.size * _CELLS_A_SCORE, "Predicting", n_jobs)
    return out


def best_classes(scores: NDArray[np.float64], n_jobs: int | None = None) -> NDArray[np.intp]:
    """Return the position of each row's first highest score. 1-D scores are log-odds."""
    if scores.ndim == 1:
        return (scores > 0).astype(np.intp)
    parts = map_blocks(
        lambda rows: first_best(scores[rows]), len(scores), scores.size, "Predicting", n_jobs
    )
    return np.concatenate(parts)
