"""A probability for each level of each categorical column in each class, skipping gaps."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.design import CELLS_A_RESULT, PlainColumns
from fastml._core.memory import require_memory
from fastml._core.moments import Codes
from fastml._core.values import Array, Floats
from fastml._kernels.likelihoods import add_level_scores, count_levels


class LevelCounts(NamedTuple):
    """A row for each level and a column for each class. A column's levels start at its `firsts`."""

    firsts: Array
    counts: Floats

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        """Add two sets of counts, of which either may have more levels."""
        firsts = _firsts(np.maximum(np.diff(self.firsts), np.diff(other.firsts)))
        counts = np.zeros((firsts[-1], self.counts.shape[1]))
        for part in (self, other):
            moves = np.repeat((firsts - part.firsts)[:-1], np.diff(part.firsts))
            counts[np.arange(len(moves)) + moves] += part.counts
        return LevelCounts(firsts, counts)

    def moved(self, places: list[Array]) -> "LevelCounts":
        """Return the counts with each column's levels under these new codes."""
        firsts = _firsts(np.array([codes.max(initial=-1) + 1 for codes in places]))
        counts = np.zeros((firsts[-1], self.counts.shape[1]))
        counts[np.concatenate(list(map(np.add, places, firsts)))] = self.counts
        return LevelCounts(firsts, counts)

    def log_probabilities(self, alpha: Floats, keeps_empty: Array) -> Floats:
        """Smooth the counts. A level without rows scores 0, unless its column `keeps_empty`."""
        columns = np.repeat(np.arange(len(keeps_empty)), np.diff(self.firsts))
        known = (self.counts.any(axis=1) | keeps_empty[columns])[:, None]
        smoothed = (self.counts + alpha) * known
        totals = np.column_stack([np.bincount(columns, counts) for counts in smoothed.T])
        scores = np.log(np.where(known, smoothed, 1)) - np.log(np.where(known, totals[columns], 1))
        return np.ascontiguousarray(scores)

    def by_column(self, values: Floats) -> list[Floats]:
        """Split values like `counts` into a (classes, levels) array for each column."""
        return [values[start:stop].T for start, stop in pairwise(self.firsts)]


def measure_levels(
    design: PlainColumns, n_levels: Array, codes: Codes, n_classes: int, weights: Floats | None
) -> tuple[LevelCounts, Array]:
    """Count the levels. Also return the positions of the columns that hold anything else."""
    firsts = _firsts(n_levels)
    shape = firsts[-1], n_classes
    require_memory(64 * shape[0] * shape[1], f"Counting {shape[0]:,} categories")
    odd = np.zeros(design.n_columns, np.uint8)

    def count(rows: slice) -> Floats:
        out = np.zeros(shape)
        count_levels(design.layout, rows.start, rows.stop, codes, weights, firsts, out, odd)
        return out

    work, least = design.n_rows * len(odd), max(BLOCK_CELLS, CELLS_A_RESULT * shape[0] * shape[1])
    parts = map_blocks(count, design.n_rows, work, "Counting", design.n_jobs, least)
    return LevelCounts(firsts, sum(parts[1:], parts[0])), np.flatnonzero(odd)


def add_scores_of_levels(design: PlainColumns, firsts: Array, scores: Floats, out: Floats) -> Array:
    """Add the scores of each row's levels. Return the columns that hold anything else."""
    odd = np.zeros(design.n_columns, np.uint8)

    def score(rows: slice) -> None:
        add_level_scores(design.layout, rows.start, rows.stop, firsts, scores, out, odd)

    map_blocks(score, design.n_rows, out.size * len(odd), "Predicting", design.n_jobs)
    return np.flatnonzero(odd)


def _firsts(n_levels: Array) -> Array:
    return np.concatenate([[0], np.cumsum(n_levels, dtype=np.intp)])
