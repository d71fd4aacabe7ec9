import pkgutil
from importlib import import_module

import pytest

import fastml
from benchmarks import sweep as sweeping
from benchmarks.calls import CASES
from benchmarks.sweep import Key, Plan, sweep


def test_every_public_estimator_has_a_case():
    modules = [m.name for m in pkgutil.iter_modules(fastml.__path__) if m.name[0] != "_"]
    public = [import_module(f"fastml.{name}") for name in modules]
    fitted = {n for module in public for n in module.__all__ if hasattr(getattr(module, n), "fit")}
    assert fitted <= CASES.keys()


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "KFold", "RandomUnderSampler"])
def test_both_sides_make_the_same_calls(name):
    ours, theirs = (sweep(side, [name], ["numpy"], Plan([100], 0)) for side in (True, False))
    assert ours.keys() == theirs.keys() != set()


def test_sizes_beyond_the_budget_are_shown_as_skipped(monkeypatch):
    monkeypatch.setattr(sweeping, "MODEL_ROWS", 100)
    costs = sweep(True, ["Ridge"], ["polars"], Plan([100, 200], budget=0))
    assert costs[Key("Ridge", "fit", "polars", 100)].seconds > 0
    assert costs[Key("Ridge", "fit", "polars", 200)] is None


def test_sparse_input_that_a_peer_refuses_is_left_out():
    costs = sweep(False, ["GaussianNB"], ["sparse", "numpy"], Plan([100], 0))
    assert {key.form for key in costs} == {"numpy"}
