import numpy as np
from numpy.typing import NDArray

def add_stakes(
    margins: NDArray[np.float64],
    members: NDArray[np.intp],
    classes: NDArray[np.intp],
    sides: NDArray[np.int8],
    wins: NDArray[np.float64],
    confidence: NDArray[np.float64],
) -> None: ...
def add_votes(votes: NDArray[np.intp], weight: float, totals: NDArray[np.float64]) -> None: ...
def first_best(
    scores: NDArray[np.float64], divisors: NDArray[np.float64] | None = None
) -> NDArray[np.intp]: ...
def as_shares(
    chances: NDArray[np.float64], divisors: NDArray[np.float64] | None = None
) -> NDArray[np.float64]: ...
