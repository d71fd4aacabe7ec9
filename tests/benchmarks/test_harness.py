import platform
from ctypes import CDLL

import numpy as np
import pytest

from benchmarks import race
from benchmarks.data import codes, frame
from benchmarks.measure import Timing, footprint
from benchmarks.workload import Trial, Workload
from benchmarks.workloads import GROUPS, WORKLOADS
from benchmarks.workloads.trees import FLIGHTS_TEXT_COLUMNS


def test_workload_names_are_unique():
    assert len(WORKLOADS) == sum(map(len, GROUPS.values()))


@pytest.mark.parametrize(("target", "verdict"), [(3, "3x, met"), (4, "4x, **missed**"), (None, "")])
def test_the_target_is_judged_against_the_fastest_peer(target, verdict):
    timings = {"fastml": Timing(2, 0.9), "scikit-learn": Timing(30, 0.9), "onedal": Timing(6, 0.9)}
    assert race.compare(timings, target) == ("3.00x", "15.0x", verdict)


def test_a_contender_that_cannot_run_is_reported_and_the_rest_race_on(
    capsys, monkeypatch, tmp_path
):
    monkeypatch.setenv("FASTML_DATA", str(tmp_path))
    workloads = [WORKLOADS["tree-fit-letter"], WORKLOADS["tree-fit-1k-rows"]]
    race.race(workloads, ["scikit-learn"], budget=0)
    printed = capsys.readouterr().out
    assert "| tree-fit-letter | did not run |" in printed
    assert "- scikit-learn on tree-fit-letter: FileNotFoundError" in printed
    assert printed.count("did not run") == 1
    assert "| tree-fit-1k-rows | " in printed


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads glibc's counters")
@pytest.mark.skipif(hasattr(CDLL(None), "__asan_init"), reason="the sanitizer's own allocator")
def test_footprint_tells_working_memory_from_the_result(monkeypatch):
    def run():
        working = np.ones(5_000_000)
        return working[:2_000_000].copy()

    workload = Workload("copy", {"fastml": lambda: Trial(run, np.sum, n_cells=10)})
    monkeypatch.setitem(WORKLOADS, "copy", workload)
    assert footprint("copy", "fastml") == pytest.approx((56e6, 16e6, 16e6, 40), rel=0.1)


@pytest.mark.usefixtures("data_folder")
def test_flights_codes_stand_for_the_rows_of_the_frame():
    raw, coded = frame("flights"), codes("flights")
    np.testing.assert_array_equal(raw.y, coded.y)
    text = raw.X.iloc[:, FLIGHTS_TEXT_COLUMNS]
    assert list(text) == ["carrier", "tailnum", "origin", "dest"]
    numbers = np.delete(coded.X, FLIGHTS_TEXT_COLUMNS, axis=1)
    np.testing.assert_array_equal(raw.X.drop(columns=list(text)), numbers)
