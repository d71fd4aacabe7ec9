"""Which rows each member of an ensemble is trained on.

A member keeps only a seed, and its rows are drawn again whenever they are needed.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.errors import warn
from fastml._core.threads import Job
from fastml._core.weights import Weights
from fastml._kernels.resample import RowSampler
from fastml.tree._base import is_count

# More than this would keep each member waiting for minutes.
MAX_DRAWS = 2**33

_SECONDS_A_DRAW = 5e-9
# Weights scaled to a small sum leave a share of them almost no rows, which is seldom meant.
_FEW_DRAWS = 100


@dataclass(frozen=True, eq=False)
class Sampling:
    """`n_draws` of `n_rows` rows, with chances in proportion to `weights`.

    Unless it `replaces` them, all rows that have any weight have the same chance.
    """

    n_rows: int
    targets_digest: int
    n_draws: int | None  # None takes every row once
    weights: Weights | None
    replaces: bool = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        weights = self.weights
        if not (self.n_rows > 0 and 0 <= (self.n_draws or 0) <= MAX_DRAWS) or not (
            weights is None or (weights.shape == (self.n_rows,) and (weights > 0).any())
        ):
            raise ValueError("The ensemble is damaged: its bootstrap cannot draw any rows.")

    def covers(self, other: "Sampling") -> bool:
        """Say whether `other` draws from the same rows, as far as their targets can tell."""
        same_rows = (self.n_rows, self.targets_digest) == (other.n_rows, other.targets_digest)
        return same_rows and other.n_draws is not None and other.replaces


class Draw(NamedTuple):
    """One member's rows."""

    sampling: Sampling
    seed: int


class Drawer:
    """Makes some draws, on any number of threads, with one sampler for all that can share it."""

    def __init__(self, draws: Sequence[Draw]) -> None:
        samplings = [draw.sampling for draw in draws]
        self._samplers = {one: RowSampler(one.n_rows, one.weights) for one in set(samplings)}
        self.n_draws = sum(one.n_draws or one.n_rows for one in samplings)
        self.cost = sum(max(one.n_draws or 0, one.n_rows) for one in samplings) * _SECONDS_A_DRAW

    def counts(self, draw: Draw, job: Job) -> Weights:
        """Return how often each row is drawn."""
        sampling, seed = draw
        if sampling.n_draws is None:
            return np.ones(sampling.n_rows)
        if not sampling.replaces:
            weights, counts = sampling.weights, np.zeros(sampling.n_rows)
            rows = sampling.n_rows if weights is None else np.flatnonzero(weights)
            generator = np.random.default_rng(seed)
            counts[generator.choice(rows, sampling.n_draws, replace=False, shuffle=False)] = 1
            return counts
        counts = self._samplers[sampling].count_draws(seed, sampling.n_draws, job.stop)
        job.raise_if_stopped()
        return counts

    def rows(self, draw: Draw, job: Job) -> NDArray[np.intp]:
        """Return the rows in order, each as often as it is drawn."""
        return np.arange(draw.sampling.n_rows).repeat(self.counts(draw, job).astype(np.intp))


def digest(targets: NDArray[Any]) -> int:
    return zlib.crc32(targets.data)


def count_draws(max_samples: float | None, n_rows: int, weights: Weights | None) -> int:
    """Turn `max_samples` into the number of rows that each member draws, of so many present."""
    if max_samples is None:
        return n_rows
    total = n_rows if weights is None else float(weights.sum())
    wanted = max_samples if is_count(max_samples) else float(max_samples) * total
    if wanted > MAX_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} asks each member to draw more than {MAX_DRAWS:,} rows. "
            f"An integer is a count, and a float is a share of the total weight, {total:g}."
        )
    n_draws = max(1, int(wanted))
    if not is_count(max_samples) and n_draws < min(_FEW_DRAWS, max_samples * n_rows / 10):
        warn(
            f"max_samples={max_samples} is a share of the total weight, {total:g}, so each member "
            f"draws only {n_draws} of {n_rows:,} rows. Give max_samples as a count instead."
        )
    return n_draws
