"""Refusal of work that cannot fit in memory.

Linux grants almost any allocation and kills the process later, when the pages are touched, so
waiting for the allocator's own `MemoryError` is not enough.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(n_bytes: float, what: str) -> None:
    """Raise `MemoryError` if `what`, a noun phrase, needs more than the process could ever have."""
    if n_bytes > (limit := _memory_limit()):
        raise MemoryError(
            f"{what[:1].upper()}{what[1:]} would need {_in_gibibytes(n_bytes)} of memory, "
            f"but this process can have at most {_in_gibibytes(limit)}."
        )


@cache
def _memory_limit() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # No container, or one whose limit reads "max".
        return min(installed, int(_CONTAINER_LIMIT.read_text()))
    return installed


def _in_gibibytes(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB"
