"""Predict each training row with only the trees that did not draw it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._core.weights import Weights
from fastml.ensemble._bootstrap import Draw, Drawer
from fastml.tree._descent import Descent
from fastml.tree._structure import Tree

_WORD = 64  # trees whose votes one word a row can mark


def sum_out_of_bag(
    trees: Sequence[Tree],
    draws: Sequence[Draw],
    table: Table,
    weights: Weights | None,
    n_jobs: int | None,
) -> tuple[Floats, Floats]:
    """Return the sum of those trees' values for each row that has weight, and their number."""
    width = trees[0].max_n_classes
    require_memory(8 * table.n_rows * width, "an out-of-bag probability for each row and class")
    sums = np.zeros((table.n_rows, width))
    n_votes = np.zeros(table.n_rows)
    for start in range(0, len(trees), _WORD):
        group = slice(start, start + _WORD)
        voters = _mark_voters(draws[group], table.n_rows, n_jobs)
        if weights is not None:
            voters[weights == 0] = 0
        Descent(trees[group]).add_votes(table, voters, sums, n_jobs)
        n_votes += np.bitwise_count(voters)
    return sums, n_votes


def call_metric(
    metric: Callable[..., float], truth: Any, predicted: Any, weights: Weights | None
) -> float:
    """Call the user's metric, with the rows' weights if it takes any."""
    if weights is not None and "sample_weight" in inspect.signature(metric).parameters:
        return metric(truth, predicted, sample_weight=weights)
    return metric(truth, predicted)


def _mark_voters(draws: Sequence[Draw], n_rows: int, n_jobs: int | None) -> NDArray[np.uint64]:
    """Return a word for each row, with a bit for each of `draws` that passed the row over."""
    drawer, marks = Drawer(draws), np.zeros((n_rows, _WORD // 8), np.uint8)

    def mark_byte(byte: int) -> None:
        bits = np.zeros(n_rows, np.uint8)
        for bit, draw in enumerate(draws[8 * byte : 8 * byte + 8]):
            bits |= (drawer.counts(draw, job) == 0).view(np.uint8) << bit
        marks[:, byte] = bits

    with Job(n_jobs, cost=drawer.cost, label="Redrawing rows") as job:
        job.map(mark_byte, range(_WORD // 8))
    return marks.view(np.uint64)[:, 0]
