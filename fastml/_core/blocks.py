"""One pass over a table's rows, in blocks, on all threads."""

from collections.abc import Callable
from math import ceil
from typing import TypeVar

from fastml._core.threads import Job

_Result = TypeVar("_Result")

# Smaller blocks share out more evenly; larger ones fill whole memory pages and cost less Python.
BLOCK_CELLS = 2**19
# A sparse table's entry, or its row, takes about as long to read as this many dense cells.
CELLS_AN_ENTRY = 3
# BLAS multiplies by this many cells while a loop over stored entries does by one.
PRODUCTS_AN_ENTRY = 6
_LEAST_ROWS = 64
_SECONDS_A_CELL = 2e-9


def map_blocks(
    task: Callable[[slice], _Result],
    n_rows: int,
    n_cells: int,
    label: str,
    n_jobs: int | None = None,
    block_cells: int = BLOCK_CELLS,
) -> list[_Result]:
    """Return `task(rows)` for each block of rows. The blocks do not depend on the thread count."""
    if n_cells <= block_cells:
        return [task(slice(0, n_rows))]
    n_blocks = 2 * ceil(n_cells / block_cells / 2)  # Three would keep one of two threads waiting.
    step = max(_LEAST_ROWS, ceil(n_rows / n_blocks))
    with Job(n_jobs, cost=n_cells * _SECONDS_A_CELL, label=label, total=n_rows) as job:

        def run(start: int) -> _Result:
            stop = min(start + step, n_rows)
            result = task(slice(start, stop))
            job.advance(stop - start)
            return result

        return job.map(run, range(0, n_rows, step))


def divide_rows(n_rows: int, length: float) -> list[tuple[int, int]]:
    """Divide the rows evenly into a power of two of chunks, of at least this length."""
    count = 1 << max(int(n_rows / max(length, 1)).bit_length() - 1, 0)
    return [(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
