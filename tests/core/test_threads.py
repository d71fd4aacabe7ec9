import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastml._core.threads import Cancelled, Job

TINY, SHORT, LONG = 1e-6, 1e-3, 10.0
DEADLINE = 30

every_cost = pytest.mark.parametrize("cost", [TINY, SHORT, LONG])
threaded_costs = pytest.mark.parametrize("cost", [SHORT, LONG])


def run_until_stopped(job):
    """Stand in for a kernel that polls the stop flag."""
    end = time.monotonic() + DEADLINE
    while not job.stop[0] and time.monotonic() < end:
        time.sleep(0.001)
    return bool(job.stop[0])


@pytest.fixture
def press_ctrl_c():
    # A process started in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, inherited)


def output_of(script):
    preamble = "import os, sys, threading, time\nfrom fastml._core.threads import Job\n"
    command = [sys.executable, "-c", preamble + script]
    return subprocess.check_output(command, text=True, timeout=DEADLINE).strip()


@every_cost
@pytest.mark.parametrize("n_jobs", [1, 2, 7])
@pytest.mark.parametrize("n_items", [0, 1, 3, 20_000])
def test_each_item_runs_once_and_results_keep_their_order(cost, n_jobs, n_items):
    seen = []
    with Job(n_jobs, cost=cost) as job:
        results = job.map(lambda item: seen.append(item) or -item, iter(range(n_items)))
    assert results == [-item for item in range(n_items)]
    assert sorted(seen) == list(range(n_items))


def test_a_tiny_job_runs_on_the_callers_thread():
    with Job(7, cost=TINY) as job:
        assert job.n_threads == 1
        assert set(job.map(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_a_long_job_leaves_the_caller_free_even_with_one_thread():
    with Job(1, cost=LONG) as job:
        (thread,) = set(job.map(lambda _: threading.get_ident(), range(9)))
    assert thread != threading.get_ident()


@threaded_costs
def test_a_job_runs_exactly_its_threads_at_once(cost):
    together = threading.Barrier(7, timeout=DEADLINE)

    def meet(_):
        together.wait()
        return threading.get_ident()

    with Job(7, cost=cost) as job:
        assert len(set(job.map(meet, range(21)))) == job.n_threads == 7


@threaded_costs
def test_threads_are_reused(cost):
    with Job(3, cost=cost) as job:
        job.map(abs, range(3))
        before = threading.active_count()
        for _ in range(500):
            job.map(abs, range(3))
    assert threading.active_count() <= before


@every_cost
def test_a_finished_job_keeps_no_data(cost):
    data = np.zeros(3)
    reference = weakref.ref(data)
    with Job(3, cost=cost) as job:
        job.map(data.__getitem__, range(3))
    del data
    assert reference() is None


@every_cost
def test_tasks_follow_the_callers_numpy_error_settings(cost):
    with np.errstate(divide="ignore"), Job(2, cost=cost) as job:
        assert job.map(lambda _: np.geterr()["divide"], range(4)) == ["ignore"] * 4


@every_cost
def test_an_error_drops_the_remaining_items_and_ends_the_job(cost):
    seen = []
    with Job(1, cost=cost) as job:
        with pytest.raises(ZeroDivisionError):
            job.map(lambda item: seen.append(item) or 1 / item, [2, 0, 1])
        with pytest.raises(ZeroDivisionError):
            job.map(seen.append, [5])
    assert seen == [2, 0]


@threaded_costs
def test_the_first_error_is_raised_once_the_other_tasks_have_stopped(cost):
    together = threading.Barrier(3, timeout=DEADLINE)
    stopped = []

    def task(item):
        together.wait()
        if item == 1:
            raise KeyError("first")
        stopped.append(run_until_stopped(job))
        raise ValueError("a consequence")

    with pytest.raises(KeyError, match="first"), Job(3, cost=cost) as job:
        job.map(task, range(3))
    assert stopped == [True, True]


@every_cost
def test_a_stopped_job_never_returns_partial_results(cost):
    with pytest.raises(Cancelled), Job(2, cost=cost) as job:
        job.map(lambda _: job.stop.fill(1), range(4))


@threaded_costs
@pytest.mark.parametrize(
    ("n_tasks", "shares"), [(1, [7]), (2, [3, 4]), (3, [2, 2, 3]), (7, [1] * 7)]
)
@pytest.mark.parametrize("inner_n_jobs", [None, 64])
def test_nested_jobs_divide_the_outer_threads(cost, n_tasks, shares, inner_n_jobs):
    outer_tasks = threading.Barrier(n_tasks, timeout=DEADLINE)
    inner_tasks = threading.Barrier(7, timeout=DEADLINE)

    def task(_):
        outer_tasks.wait()
        with Job(inner_n_jobs, cost=LONG) as inner:
            inner.map(lambda _: inner_tasks.wait(), range(inner.n_threads))
        return inner.n_threads

    with Job(7, cost=cost) as job:
        assert sorted(job.map(task, range(n_tasks))) == shares
    assert Job(5, cost=LONG).n_threads == 5


def test_threads_survive_nested_jobs_that_end_before_they_wake():
    script = """
errors = []
threading.excepthook = errors.append
for _ in range(300):
    Job(4, cost=10).map(lambda _: Job(None, cost=10).map(abs, range(4)), [0])
print(errors)
"""
    assert output_of(script) == "[]"


def test_a_nested_job_keeps_its_own_lower_limit():
    with Job(7, cost=LONG) as job:
        assert job.map(lambda _: Job(2, cost=LONG).n_threads, [0]) == [2]


def test_a_task_may_survive_the_failure_of_a_nested_job():
    def invert(number):
        try:
            with Job(None, cost=LONG) as inner:
                return inner.map(lambda item: 1 / item, [number])[0]
        except ZeroDivisionError:
            return None

    with Job(2, cost=LONG) as job:
        assert job.map(invert, [1, 0, 2, 4]) == [1, None, 0.5, 0.25]


def test_a_nested_job_that_starts_after_the_stop_does_nothing():
    seen = []

    def task(_):
        job.stop[0] = 1
        with Job(None, cost=LONG) as inner:
            inner.map(seen.append, range(3))

    with pytest.raises(Cancelled), Job(2, cost=LONG) as job:
        job.map(task, [0])
    assert seen == []


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_ctrl_c_stops_nested_kernels_before_it_is_raised(n_jobs, press_ctrl_c):
    together = threading.Barrier(n_jobs, action=press_ctrl_c, timeout=DEADLINE)
    stopped = []

    def task(_):
        def kernel(_):
            together.wait()
            stopped.append(run_until_stopped(inner))

        with Job(None, cost=LONG) as inner:
            inner.map(kernel, range(10))

    with pytest.raises(KeyboardInterrupt), Job(n_jobs, cost=LONG) as job:
        job.map(task, range(2))
    assert stopped == [True] * n_jobs


def test_a_second_ctrl_c_abandons_a_stuck_task_and_later_jobs_still_run():
    script = """
import signal
def stuck(_):
    os.kill(os.getpid(), signal.SIGINT)
    while not job.stop[0]:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with Job(1, cost=10) as job:
        job.map(stuck, [0])
except KeyboardInterrupt:
    print(Job(1, cost=10).map(abs, [-1]))
"""
    assert output_of(script) == "[1]"


@threaded_costs
def test_many_threads_run_nested_jobs_at_once(cost):
    def count(depth):
        with Job(3, cost=cost) as job:
            return sum(job.map(count, [depth - 1] * 2)) if depth else 1

    with ThreadPoolExecutor(8) as users:
        assert list(users.map(count, [4] * 64, timeout=DEADLINE)) == [16] * 64


def test_a_child_forked_in_the_middle_of_a_job_has_threads_of_its_own():
    script = """
busy = threading.Barrier(3)
def hold(_):
    busy.wait()
    threading.Event().wait()
threading.Thread(target=Job(2, cost=10).map, args=(hold, range(2)), daemon=True).start()
busy.wait()
if os.fork() == 0:
    pair = threading.Barrier(2, timeout=20)
    print(sorted(Job(2, cost=10).map(lambda _: pair.wait(), range(2))), flush=True)
    os._exit(0)
os.wait()
"""
    assert output_of(script) == "[0, 1]"


def test_jobs_run_at_every_stage_of_the_interpreters_exit():
    script = """
import atexit
def work(number, Job=Job, write=os.write):
    write(1, b"%d" % sum(Job(2, cost=10).map(abs, [-number, 0])))
def outlive_the_main_thread():
    threading.main_thread().join()
    work(2)
class Last:
    def __del__(self, work=work):
        work(4)
last = Last()
work(1)
threading.Thread(target=outlive_the_main_thread).start()
atexit.register(work, 3)
"""
    assert output_of(script) == "1234"


def test_slow_imports_wait_until_they_are_needed():
    script = """
Job(None, cost=1e-6).map(abs, [1])
Job(2, cost=10).map(abs, [1, 2])
print({"joblib", "tqdm", "sklearn"} & sys.modules.keys())
"""
    assert output_of(script) == "set()"
