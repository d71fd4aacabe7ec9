from benchmarks.sweep import CASES, LIBRARIES, build, sweep
from benchmarks.workload import OURS, REFERENCE


def test_both_libraries_have_every_case():
    for name, case in CASES.items():
        assert {type(build(case, library)).__name__ for library in LIBRARIES.values()} == {name}


def test_sizes_beyond_the_budget_are_skipped():
    seconds = sweep(OURS, ["Ridge"], ["polars"], [100, 200], budget=0)
    assert list(seconds) == [("Ridge", method, "polars", 100) for method in ("fit", "predict")]


def test_sparse_input_that_a_peer_refuses_is_left_out():
    seconds = sweep(REFERENCE, ["GaussianNB"], ["sparse", "numpy"], [100], budget=0)
    assert {key.form for key in seconds} == {"numpy"}
