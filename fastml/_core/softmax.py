"""From class scores to probabilities and choices."""

import numpy as np

from fastml._core.blocks import map_blocks
from fastml._core.values import Array, Floats
from fastml._kernels.softmax import normalise
from fastml._kernels.votes import first_best

# An exponential takes about as long as reading this many cells.
_CELLS_A_SCORE = 4


def softmax(scores: Floats, n_jobs: int | None = None, *, log: bool = False) -> Floats:
    """Return each row's probabilities, or their logarithms. 1-D scores are log-odds."""
    out = np.empty((len(scores), 2) if scores.ndim == 1 else scores.shape)
    matrix = np.ascontiguousarray(scores).reshape(len(scores), -1)

    def convert(rows: slice) -> None:
        normalise(matrix[rows], log, out[rows])

    map_blocks(convert, len(out), out.size * _CELLS_A_SCORE, "Predicting", n_jobs)
    return out


def best_classes(scores: Floats, classes: Array, n_jobs: int | None = None) -> Array:
    """Return the class of each row's first highest score. 1-D scores are log-odds."""
    out = np.empty(len(scores), classes.dtype)

    def choose(rows: slice) -> None:
        best = first_best(scores[rows]) if scores.ndim == 2 else scores[rows] > 0
        classes.take(best, out=out[rows], mode="clip")  # The default mode would buffer `out`.

    map_blocks(choose, len(out), scores.size + out.size, "Predicting", n_jobs)
    return out
