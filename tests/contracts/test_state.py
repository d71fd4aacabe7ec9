"""Fitted state is plain arrays, and is checked when it is loaded."""

import copy
import enum
import pickle
import types

import joblib
import numpy as np
import pytest

from .support import (
    assert_identical,
    assert_passes_in_fork,
    every_estimator,
    make,
    mixed_problem,
    outputs,
    put_together,
    take_apart,
)

PLAIN_VALUES = (
    types.NoneType,
    int,
    float,
    str,
    tuple,
    list,
    dict,
    np.ndarray,
    np.generic,
    np.dtype,
)
NAMES = (type, types.FunctionType, types.BuiltinFunctionType, enum.Enum)


def damaged_versions(array):
    yield "cut short", array[:-1]
    yield "emptied", array[:0]
    yield "given another axis", array[..., None]
    yield "given another dtype", array.astype(np.float64 if array.dtype.kind in "iu" else bool)
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        for value in (0, 1, limits.min, limits.max):
            yield f"filled with {value}", np.full_like(array, value)
        yield "shifted by one", array + 1
        yield "reversed", array[::-1]


@every_estimator
def test_copies_predict_the_same(cls, tmp_path):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        assert_identical(outputs(twin, frame), outputs(model, frame))


@every_estimator
def test_state_is_plain_arrays_in_python_objects(cls):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    outputs(model, frame)
    _, arrays, kinds = take_apart(model)
    assert [array.dtype for array in arrays if array.dtype.kind == "V"] == []
    for kind in kinds:
        ours = kind.__module__.startswith("fastml.") and "_kernels" not in kind.__module__
        assert ours or issubclass(kind, PLAIN_VALUES + NAMES), kind


@every_estimator
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_model_is_refused_on_loading_or_still_works(cls):
    frame, y = mixed_problem(cls)
    skeleton, arrays, _ = take_apart(make(cls, n_estimators=2).fit(frame, y))

    def in_child():
        n_refused = 0
        for index, array in enumerate(arrays):
            if array.ndim == 0 or array.dtype.kind not in "biuf":
                continue
            for how, damaged in damaged_versions(array):
                # After a crash, the last line printed names its cause.
                print(f"array {index} ({array.dtype}, {array.shape}) {how}", flush=True)
                try:
                    model = put_together(skeleton, [*arrays[:index], damaged, *arrays[index + 1 :]])
                except ValueError:
                    n_refused += 1
                else:
                    assert all(len(values) == len(y) for values in outputs(model, frame).values())
        assert n_refused > 0

    assert_passes_in_fork(in_child)
