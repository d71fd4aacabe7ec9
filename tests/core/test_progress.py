import io
import time
from contextlib import redirect_stderr

import pytest

from fastml._core import progress
from fastml._core.threads import Job


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.delenv("FASTML_PROGRESS", raising=False)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)


def run_job(screen, task=abs, total=4):
    with redirect_stderr(screen), Job(1, cost=10, label="Growing", total=total) as job:
        return job.map(task, [0])


@pytest.mark.parametrize("screen_class", [Terminal, Notebook])
def test_the_bar_follows_kernels_and_python_then_is_erased(screen_class):
    screen = screen_class()

    def appears(text):
        end = time.monotonic() + 30
        while text not in screen.getvalue() and time.monotonic() < end:
            time.sleep(0.01)
        return text in screen.getvalue()

    def task(_):
        job.done[0] = 1
        assert appears("Growing:  25%")
        job.advance(2)
        assert appears("Growing:  75%")
        job.advance(50)
        assert appears("Growing: 100%")

    with redirect_stderr(screen), Job(1, cost=10, label="Growing", total=4) as job:
        job.map(task, [0])
    assert screen.getvalue().endswith(" \r")


def test_work_of_unknown_size_shows_its_label():
    run_job(screen := Terminal(), total=None)
    assert "Growing: 00:00" in screen.getvalue()


def test_only_the_outermost_job_has_a_bar():
    def task(_):
        with Job(None, cost=10, label="Inner", total=1) as inner:
            inner.map(abs, [0])

    run_job(screen := Terminal(), task)
    assert "Growing" in screen.getvalue()
    assert "Inner" not in screen.getvalue()


def test_a_log_file_gets_nothing():
    run_job(log := io.StringIO())
    assert log.getvalue() == ""


def test_a_quick_call_shows_nothing(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 3600)
    run_job(screen := Terminal())
    assert screen.getvalue() == ""


def test_the_bar_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("FASTML_PROGRESS", "0")
    run_job(screen := Terminal())
    assert screen.getvalue() == ""


def test_a_process_without_stderr_works():
    (closed := io.StringIO()).close()
    assert run_job(None) == run_job(closed) == [0]
