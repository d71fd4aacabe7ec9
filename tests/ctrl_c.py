"""Interrupt a call as Ctrl-C does, by processor time, which a busy machine does not stretch."""

import signal
import time

import pytest

PROMPT_SECONDS = 0.5


def ends_by_ctrl_c(call, after, n_threads):
    """Interrupt `after` so many seconds, and say whether that was in time. A late end fails."""
    deadline = time.process_time() + after + PROMPT_SECONDS * n_threads
    # Unlike a thread, a timer fires even while a kernel holds the GIL.
    usual = signal.signal(signal.SIGPROF, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASTML_NUM_THREADS", str(n_threads))
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, after)
                call()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
            interrupted = False
        except KeyboardInterrupt:
            interrupted, raised = True, time.process_time()
            time.sleep(0.2)
            assert time.process_time() < raised + 0.1, "a worker is still running"
        finally:
            signal.signal(signal.SIGPROF, usual)
    assert time.process_time() < deadline
    return interrupted
