"""Which rows each member of an ensemble is trained on."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.weights import Weights
from fastml._kernels.resample import RowSampler

# A draw takes nanoseconds, so more than this would keep each member waiting for minutes.
MAX_DRAWS = 2**33


class Bootstrap:
    """`n_draws` of `n_rows` rows, with replacement, with chances in proportion to `weights`."""

    def __init__(self, n_rows: int, n_draws: int, weights: Weights | None) -> None:
        self.n_rows, self.n_draws = n_rows, n_draws
        self.weights = None if weights is None else weights.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {"n_rows": self.n_rows, "n_draws": self.n_draws, "weights": self.weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        weights = self.weights
        if not (self.n_rows > 0 and 0 < self.n_draws <= MAX_DRAWS) or not (
            weights is None or (weights.shape == (self.n_rows,) and (weights > 0).any())
        ):
            raise ValueError("The ensemble is damaged: its bootstrap cannot draw any rows.")

    @cached_property
    def sampler(self) -> RowSampler:
        return RowSampler(self.n_rows, self.weights)

    def drop_sampler(self) -> None:
        """Free the sampler's table, which a fitted model seldom needs again."""
        vars(self).pop("sampler", None)


class Draw(NamedTuple):
    """One member's rows, which are drawn again whenever they are needed."""

    bootstrap: Bootstrap
    seed: int

    def counts(self, stop: NDArray[np.int32]) -> Weights:
        """Return how often each row is drawn."""
        return self.bootstrap.sampler.count_draws(self.seed, self.bootstrap.n_draws, stop)
