"""Running out of memory is an ordinary error, and a fit gives back all that it took."""

import ctypes
import gc
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from .support import (
    assert_passes_in_fork,
    every_class,
    fingerprint,
    for_classes,
    make,
    numeric_problem,
    outputs,
)

C_LIBRARY = ctypes.CDLL(None)
pytestmark = [
    pytest.mark.skipif(not hasattr(C_LIBRARY, "mallinfo2"), reason="needs glibc's allocator"),
    pytest.mark.skipif(
        hasattr(C_LIBRARY, "__asan_init"),
        reason="the address sanitizer replaces the allocator, and aborts when `new` fails",
    ),
]
KIB = 1024
NUMPY_BUFFER = 66 * KIB
FITS_IN_A_BATCH = 20


def cap_memory(spare):
    """Let the process map only `spare` more bytes."""
    mapped = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * KIB
    resource.setrlimit(resource.RLIMIT_DATA, (mapped + spare, resource.RLIM_INFINITY))


def lift_cap():
    resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)


def runs_within(spare, work):
    """Say whether `work` ends without `MemoryError` when its large arrays have `spare` bytes."""
    # The ballast takes up what the allocator has mapped already and could hand out again.
    ballast = [np.empty(NUMPY_BUFFER, np.uint8) for _ in range(400)]
    cap_memory(0)
    with suppress(MemoryError):
        while True:
            ballast.append(np.empty(NUMPY_BUFFER, np.uint8))
    lift_cap()
    del ballast[::2]  # NumPy crashes if it cannot allocate a buffer, so leave holes for those.
    cap_memory(spare)
    try:
        work()
    except MemoryError:
        return False
    finally:
        lift_cap()
    return True


@for_classes(lambda cls: cls._traits.reads_values)
def test_a_fit_under_a_memory_cap_raises_and_the_process_lives(cls, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "1")
    X, y, _ = numeric_problem(cls, n_rows=10_000)

    def work():
        model = make(cls, epsilon=30.0).fit(X, y)
        outputs(model, X)
        return model

    def in_child():
        expected, spare = fingerprint(work()), 0
        while not runs_within(spare, work):
            spare += 64 * KIB + spare // 2
        assert fingerprint(work()) == expected

    assert_passes_in_fork(in_child)


class HeapReport(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [
        ("of_arenas", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("of_fast_bins", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("free", ctypes.c_size_t * 2),
    ]


def held():
    """Count the C heap's bytes in use, and Python's small objects."""
    gc.collect()
    C_LIBRARY.mallinfo2.restype = HeapReport
    heap = C_LIBRARY.mallinfo2()
    return heap.in_use + heap.mapped, sys.getallocatedblocks()


@pytest.fixture
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@every_class
@pytest.mark.usefixtures("quick_collections")
def test_repeated_fits_do_not_grow_the_process(cls):
    X, y, _ = numeric_problem(cls, n_rows=60)
    # Caches fill and then stop, but a leak adds at least one allocation at every fit.
    least_leak = FITS_IN_A_BATCH * np.array([32, 1])
    for _ in range(1000 // FITS_IN_A_BATCH):
        before = held()
        for _ in range(FITS_IN_A_BATCH):
            outputs(make(cls).fit(X.copy(), y.copy()), X)
        if ((growth := np.subtract(held(), before)) < least_leak / 2).all():
            return
    pytest.fail(f"still growing after a thousand fits, by {growth} bytes and objects a batch")
