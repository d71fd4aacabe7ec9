"""Deal the rows of all partitions at random into samples that each fit a worker."""

import math
from operator import itemgetter
from typing import Any

import numpy as np

from fastml._core.targets import group_rows
from fastml.distributed._partitions import Partitions, lazily
from fastml.distributed._parts import Part, joined

# Each piece of a partition is a task. Past this many, dealing twice is quicker than dealing once.
_MOST_HANDS = 12


def draw_samples(
    parts: Partitions[Part], n_samples: int, n_kept: int, seed: list[int]
) -> list[Any]:
    """Deal each partition's rows evenly into `n_samples`, and return the first `n_kept`, lazily."""
    if n_samples == 1:
        return [lazily(_join, *parts.values)]
    width = math.ceil(n_kept / _MOST_HANDS)  # the samples in one hand
    sizes = [min(width, n_kept - first) for first in range(0, n_kept, width)]
    n_hands = len(sizes)

    def deal(part: Part) -> dict[int, Part]:
        generator = np.random.default_rng([*seed, part.number])
        turns = (
            generator.permutation(part.table.n_rows) + generator.integers(n_samples)
        ) % n_samples
        hands = group_rows(np.where(turns < n_kept, turns // width, n_hands), n_hands + 1)
        return {hand: part.subset(rows) for hand, rows in enumerate(hands[:n_hands])}

    dealt, samples = parts.map(deal), []
    for hand, size in enumerate(sizes):
        pieces = dealt.map(itemgetter(hand))
        if size > 1:  # This many pieces are as large as one partition.
            pieces = pieces.grouped(_join, n_samples // width)
        samples += draw_samples(pieces, size, size, [*seed, hand, n_samples])
    return samples


def _join(*pieces: Part | None) -> Part | None:
    present = [piece for piece in pieces if piece is not None]
    return joined(present) if present else None
