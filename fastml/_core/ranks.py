"""A table as ranks, which is all that a tree needs to know of its values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._kernels.ranks import ColumnRanker, interleave

SECONDS_A_CELL = 4e-9

# Kernels read whole vectors, which may reach this many ranks past the last.
_PADDING = 16
_MOST_NARROW = 2**16 - 1
# Neighbouring columns share cache lines, so a thread takes several at a time.
_TASKS_A_THREAD = 4
# Only nodes of thousands of rows read a sketch.
_FEWEST_SKETCHED = 4096


class Sketch(NamedTuple):
    """Ranks cut down to a byte, column by column: (rank - 1) / 2^shift, rounded up."""

    codes: NDArray[np.uint8]
    shifts: NDArray[np.uint8]

    def draw(self, column: int, ranks: NDArray[np.uint32], highest: int) -> None:
        self.shifts[column] = shift = (max(highest - 2, 0) // 255).bit_length()
        self.codes[column] = (ranks - 1 + (2**shift - 1)) >> shift


@dataclass(frozen=True)
class Ranks:
    """Each value's place, from 1, among the distinct values of its column; NaN comes last.

    A category's rank is its code plus 1.

    A dense table's ranks lie row by row, in the fewest bytes that hold them, lowest first.
    A sparse table's stored values are ranked all together, and with the zero that is not stored. A
    long dense table with no gaps or categories may have a sketch as well.
    """

    padded: NDArray[np.uint8]  # [rank][byte]
    gap_ranks: NDArray[np.int32]
    has_gaps: bool
    zero_rank: int = 0
    sketch: Sketch | None = None


def rank_table(table: Table, job: Job, *, sketches: bool = True) -> Ranks:
    """Rank a table, or refuse it if it holds infinity."""
    if table.is_sparse:
        return job.map(_rank_sparse, [table])[0]
    shape, size = (table.n_rows, table.n_columns), table.n_rows * table.n_columns
    # Until it is written to, the wide table takes no memory. Columns that need it go in a few
    # at a time; the others wait in two bytes a row, since they may all fit a narrower one.
    highest = max(table.n_rows, table.schema.n_levels.max()) + 1
    wide = np.empty((size + _PADDING, _size_of(highest)), np.uint8)
    narrow: list[NDArray[np.uint16] | None] = [None] * table.n_columns
    gap_ranks = np.empty(table.n_columns, np.int32)
    has_gaps = np.empty(table.n_columns, bool)
    sketch = None
    if sketches and table.n_rows >= _FEWEST_SKETCHED and not table.schema.n_levels.any():
        sketch = Sketch(np.empty(shape[::-1], np.uint8), np.empty(table.n_columns, np.uint8))
    unclaimed = iter(_ranges(table.n_columns, _TASKS_A_THREAD * job.n_threads))

    def rank_column(ranker: ColumnRanker, column: int) -> NDArray[np.uint32]:
        values, n_levels = table.column(column), int(table.schema.n_levels[column])
        if n_levels:  # A level keeps its place even where no row has it.
            ranks: NDArray[np.uint32] = np.fmin(values, n_levels).astype(np.uint32) + np.uint32(1)
            gap_ranks[column], has_gaps[column] = n_levels + 1, ranks.max() > n_levels
        else:
            ranks = _rank(ranker, values, table)
            gap_ranks[column], has_gaps[column] = ranker.n_distinct + 1, ranker.has_gaps
            if sketch:
                sketch.draw(column, ranks, ranker.n_distinct)
        return ranks

    def rank_columns(_: int) -> None:
        ranker = ColumnRanker(table.n_rows)
        for columns in unclaimed:
            waiting: list[NDArray[np.uint32] | None] = [None] * table.n_columns
            for column in columns:
                if job.stop[0]:
                    return
                ranks = rank_column(ranker, column)
                if gap_ranks[column] <= _MOST_NARROW:
                    narrow[column] = ranks.astype(np.uint16)
                else:
                    waiting[column] = ranks.copy()
            interleave(waiting, wide[:size].reshape(*shape, -1), 0, table.n_rows)

    job.map(rank_columns, range(job.n_threads))
    n_bytes = _size_of(gap_ranks.max())
    padded = wide if n_bytes > 2 else np.empty((size + _PADDING, n_bytes), np.uint8)
    job.map(
        lambda rows: interleave(narrow, padded[:size].reshape(*shape, -1), rows.start, rows.stop),
        _ranges(table.n_rows, job.n_threads + size // 2**24),
    )
    any_gaps = bool(has_gaps.any())
    return Ranks(padded, gap_ranks, any_gaps, sketch=None if any_gaps else sketch)


def _rank_sparse(table: Table) -> Ranks:
    values = np.concatenate([table.data.data, np.zeros(_PADDING, table.data.dtype)])
    ranker = ColumnRanker(len(values))
    ranks = _rank(ranker, values, table)
    gap_rank = ranker.n_distinct + 1
    padded = ranks.astype(np.min_scalar_type(gap_rank), copy=False)[:, None].view(np.uint8)
    gap_ranks = np.full(table.n_columns, gap_rank, np.int32)
    return Ranks(padded, gap_ranks, ranker.has_gaps, int(ranks[-1]))


def _rank(ranker: ColumnRanker, values: NDArray[Any], table: Table) -> NDArray[np.uint32]:
    ranks = ranker.rank(values)
    if ranker.has_infinity:
        table.require_finite()
    return ranks


def _size_of(rank: int) -> int:
    return (int(rank).bit_length() + 7) // 8


def _ranges(size: int, count: int) -> list[range]:
    """Cut `range(size)` into at most `count` parts of nearly equal length."""
    step = -(-size // count)
    return [range(start, min(start + step, size)) for start in range(0, size, step)]
