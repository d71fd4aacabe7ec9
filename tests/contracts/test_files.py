"""Every estimator goes through a model file, and survives any edit to one."""

import copy
import random
from contextlib import suppress

import pandas as pd
import pytest

from tests.files.support import forged, json_of, loaded, places_in, round_trip, saved

from .support import (
    assert_passes_in_fork,
    every_class,
    make,
    mixed_problem,
    numeric_problem,
    outputs,
)

N_EDITS = 100
STRAY_VALUES = [None, True, -1, 0, 1, 7, 2**31, 2**70, 0.5, {"float": "nan"}, "", "auto", []]


@every_class
def test_an_unfitted_estimator_keeps_its_parameters(cls):
    assert repr(round_trip(make(cls))) == repr(make(cls))


@every_class
@pytest.mark.parametrize("problem", [mixed_problem, numeric_problem])
def test_a_loaded_model_is_the_same_model(cls, problem):
    X, y, *_ = problem(cls)
    model = make(cls, sparse_output=False).fit(X, y)
    expected, twin = outputs(model, X), round_trip(model)
    for name, found in outputs(twin, X).items():
        assert pd.DataFrame(found).equals(pd.DataFrame(expected[name])), name
    assert saved(twin) == saved(model)


@every_class
@pytest.mark.filterwarnings("ignore")
def test_a_forged_description_neither_crashes_nor_hangs(cls):
    frame, y = mixed_problem(cls, 60)
    content = saved(make(cls, n_estimators=2).fit(frame, y))
    original, rng = json_of(content, "model.json"), random.Random(0)

    def in_child():
        n_refused = 0
        for _ in range(N_EDITS):
            places = list(places_in(description := copy.deepcopy(original)))
            (container, key), (other, other_key) = rng.sample(places, 2)
            value = copy.deepcopy(rng.choice([other[other_key], rng.choice(STRAY_VALUES)]))
            # After a crash, the last line printed names its cause.
            print(f"{container[key]!s:.60} became {value!s:.60}", flush=True)
            container[key] = value
            try:
                model = loaded(forged(content, "model.json", description))
            except ValueError:
                n_refused += 1
                continue
            with suppress(Exception):
                outputs(model, frame)
        assert n_refused > 0

    assert_passes_in_fork(in_child)
