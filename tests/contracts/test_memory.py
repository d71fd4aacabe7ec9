"""Running out of memory is an ordinary error, and a fit gives back all that it took."""

import ctypes
import gc
import pickle
import re
import resource
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from fastml.ensemble import RandomForestClassifier
from fastml.svm import SVC

from .support import (
    assert_passes_in_fork,
    every_class,
    fingerprint,
    for_classes,
    make,
    mixed_problem,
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
SMALLEST_MALLOC = 32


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
    # The cache of methods keeps up to 4,096 names alive. Python 3.13 renamed the call.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    gc.collect()
    C_LIBRARY.mallinfo2.restype = HeapReport
    heap = C_LIBRARY.mallinfo2()
    return heap.in_use + heap.mapped, sys.getallocatedblocks()


def grows(work, n_calls):
    """Make every call, in five batches. Say whether the median batch keeps memory.

    A cache fills once, but a leak keeps at least one allocation at each call.
    """
    batch = n_calls // 5
    gc.freeze()  # This makes collections quick.
    try:
        sizes = [held()]
        for _ in range(5):
            for _ in range(batch):
                work()
            sizes.append(held())
    finally:
        gc.unfreeze()
    n_bytes, n_objects = np.median(np.diff(sizes, axis=0), axis=0) / batch
    return n_bytes >= SMALLEST_MALLOC / 2 or n_objects >= 1 / 2


def test_the_least_leak_is_noticed():
    kept = deque()
    assert grows(lambda: kept.append(object()), 100)
    assert grows(lambda: C_LIBRARY.malloc(1), 1000)


@every_class
def test_repeated_fits_do_not_grow_the_process(cls):
    X, y, _ = numeric_problem(cls, n_rows=60)

    def work():
        outputs(make(cls).fit(X.copy(), y.copy()), X)

    # A hundred fits show any leak, but the allocators' caches may take longer than that to fill.
    assert not grows(work, 100) or not grows(work, 1000)


@pytest.mark.parametrize("cls", [RandomForestClassifier, SVC])
def test_a_thousand_fits_on_new_frames_do_not_grow_the_process(cls):
    stored = pickle.dumps(mixed_problem(cls, n_rows=60))  # pandas keeps track of its copies.

    def work():
        frame, y = pickle.loads(stored)
        make(cls).fit(frame, y).predict(frame)

    assert not grows(work, 1000)
