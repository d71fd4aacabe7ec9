import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from fastml._core import blas
from fastml._core.blas import gram, single_threaded_blas
from fastml._core.threads import Job
from tests.contracts.support import HANG_SECONDS, assert_passes_in_fork


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def threads_in_tasks(read):
    """Return what `read` finds on each of two pool threads."""
    both = threading.Barrier(2)

    def task(_):
        both.wait(HANG_SECONDS)
        return read()

    with Job(2, cost=10) as job:
        return job.map(task, range(2))


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "2")


def test_the_last_guard_to_end_restores_the_limit_from_any_thread():
    first, second = single_threaded_blas(), single_threaded_blas()
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        assert other.submit(blas_threads).result() == {1}
        with second:
            other.submit(first.__exit__, None, None, None).result()
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_a_guard_on_a_pool_thread_leaves_the_user_in_control():
    def guarded():
        with single_threaded_blas():
            return blas_threads()

    assert threads_in_tasks(guarded) == [{1}, {1}]
    for limit in 1, 2:
        with threadpool_limits(limit):
            assert blas_threads() == {limit}


def test_a_limit_that_is_each_threads_own_reaches_the_tasks(monkeypatch):
    class LikeMKL(threading.local):
        num_threads = 4

        def set_num_threads(self, n_threads):
            self.num_threads = n_threads

    library = LikeMKL()
    monkeypatch.setattr(blas, "_libraries", lambda _: ([], [library]))
    with single_threaded_blas():
        assert library.num_threads == 1
        assert threads_in_tasks(lambda: library.num_threads) == [1, 1]
    assert library.num_threads == 4
    assert threads_in_tasks(lambda: library.num_threads) == [4, 4]


def test_a_child_forked_under_the_guard_is_free_of_it():
    def in_child():
        assert blas_threads() == {2}
        with single_threaded_blas():
            assert blas_threads() == {1}
        assert blas_threads() == {2}

    with threadpool_limits(2), single_threaded_blas():
        assert_passes_in_fork(in_child)


def test_gram_has_the_same_bits_at_any_thread_count():
    matrix = np.random.default_rng(0).normal(size=(60, 900))
    assert_array_equal(gram(matrix, 1), gram(matrix, 3))
    assert_allclose(gram(matrix), matrix.T @ matrix, atol=1e-11)
