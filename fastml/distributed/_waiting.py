"""Wait for a cluster's tasks, but not for ever."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from fastml._core.threads import Job

_SECONDS_A_REDRAW = 0.2
# A worker pauses when it is nearly full, and resumes once it has moved enough to disk. If all stay
# paused for this long, there is nothing left to move.
MOST_PAUSED_SECONDS = 120


def as_finished(client: Any, futures: Iterable[Any], job: Job) -> Iterator[Any]:
    """Yield each future when it is done, and keep the job's bar moving."""
    pending, last_running = list(futures), monotonic()
    while pending:
        with suppress(TimeoutError):
            pending[0].exception(timeout=_SECONDS_A_REDRAW)
        if done := [future for future in pending if future.done()]:
            pending, last_running = [f for f in pending if f not in done], monotonic()
            yield from done
            continue
        job.advance(0)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        if {worker["status"] for worker in workers} != {"paused"}:
            last_running = monotonic()
        elif monotonic() - last_running > MOST_PAUSED_SECONDS:
            client.cancel(pending)
            raise MemoryError(
                f"Every Dask worker has been paused for {MOST_PAUSED_SECONDS} seconds, for want of "
                "memory. Raise their memory_limit, or use smaller partitions or sample_rows."
            )
