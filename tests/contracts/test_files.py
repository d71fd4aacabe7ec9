"""Every estimator goes through a model file, and survives any edit to one."""

import copy
import io
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from tests.files.support import forged, json_of, loaded, members_of, places_in, round_trip, saved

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
STRAY_INDICES = [-1, 0, 1, 2, 200, 2**15, 2**31 - 1, -(2**31), 2**62]
STRAY_NUMBERS = {"i": STRAY_INDICES, "u": STRAY_INDICES, "f": [np.nan, np.inf, -1, 0, 1e9, 1e300]}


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


def forge_description(content, rng):
    places = list(places_in(description := json_of(content, "model.json")))
    (container, key), (other, other_key) = rng.sample(places, 2)
    value = copy.deepcopy(rng.choice([other[other_key], rng.choice(STRAY_VALUES)]))
    edit = f"{container[key]!s:.60} became {value!s:.60}"
    container[key] = value
    return forged(content, "model.json", description), edit


def forge_array(content, rng):
    members = members_of(content)
    name = rng.choice([name for name in members if name.endswith(".npy")])
    values = np.load(io.BytesIO(members[name]))
    if values.size and values.dtype.kind in STRAY_NUMBERS:
        number = np.array(rng.choice(STRAY_NUMBERS[values.dtype.kind]))
        values[place := rng.randrange(values.size)] = number.astype(values.dtype)
        edit = f"value {place} of {name} became {values[place]}"
    else:
        values, edit = values[::-1], f"{name} was reversed"
    np.save(member := io.BytesIO(), values)
    return forged(content, name, member.getvalue()), edit


@every_class
@pytest.mark.filterwarnings("ignore")
def test_a_forged_file_neither_crashes_nor_hangs(cls):
    frame, y = mixed_problem(cls, 60)
    content, rng = saved(make(cls, n_estimators=2).fit(frame, y)), random.Random(0)
    has_arrays = "0.npy" in members_of(content)

    def in_child():
        n_refused = 0
        for forge in [forge_description] * N_EDITS + [forge_array] * (N_EDITS // 2 * has_arrays):
            forgery, edit = forge(content, rng)
            print(edit, flush=True)  # After a crash, the last line printed names its cause.
            try:
                model = loaded(forgery)
            except ValueError:
                n_refused += 1
                continue
            with suppress(Exception):
                outputs(model, frame)
        assert n_refused > 0

    assert_passes_in_fork(in_child)
