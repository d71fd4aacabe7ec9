import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from fastml._core.blas import gram, single_threaded_blas
from tests.contracts.support import assert_passes_in_fork


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_the_last_guard_to_end_restores_the_limit():
    with threadpool_limits(2):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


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
