import os
import subprocess
import sys

import joblib
import pytest

from fastml._core import budget
from fastml._core.threads import thread_budget


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("FASTML_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    budget._usable_cores.cache_clear()
    yield
    budget._usable_cores.cache_clear()


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("n_jobs", "environment", "expected"),
    [
        (None, {}, 8),
        (-1, {}, 8),
        (-3, {}, 6),
        (-100, {}, 1),
        (3, {}, 3),
        (20, {}, 20),
        (None, {"OMP_NUM_THREADS": "2"}, 2),
        (None, {"OMP_NUM_THREADS": "4,2"}, 4),
        (None, {"OMP_NUM_THREADS": "64"}, 8),
        (None, {"OMP_NUM_THREADS": "many"}, 8),
        (None, {"FASTML_NUM_THREADS": ""}, 8),
        (None, {"FASTML_NUM_THREADS": "12", "OMP_NUM_THREADS": "2"}, 12),
        (-2, {"FASTML_NUM_THREADS": "4"}, 3),
        (5, {"FASTML_NUM_THREADS": "2"}, 5),
    ],
)
def test_thread_count(monkeypatch, n_jobs, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert thread_budget(n_jobs) == expected


@pytest.mark.parametrize("setting", ["0", "-1", "1.5", "all"])
def test_a_bad_setting_is_named(monkeypatch, setting):
    monkeypatch.setenv("FASTML_NUM_THREADS", setting)
    with pytest.raises(ValueError, match=f"FASTML_NUM_THREADS must be a positive .*'{setting}'"):
        thread_budget(None)


@pytest.mark.usefixtures("eight_cores")
def test_a_two_core_quota_on_a_large_host_gives_two_threads(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    assert thread_budget(None) == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.usefixtures("eight_cores")
def test_a_forked_child_follows_its_own_affinity():
    script = """
import os
from fastml._core.threads import thread_budget
thread_budget()
if os.fork() == 0:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(thread_budget(), flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "1\n"
