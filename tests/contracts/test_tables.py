"""Real tables go straight in, and every container gives the same model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._core.estimator import Regressor

from .support import (
    assert_identical,
    every_classifier,
    every_estimator,
    fingerprint,
    for_estimators,
    is_linear,
    make,
    mixed_problem,
    numeric_problem,
    outputs,
    parameters_of,
)


def read_only(X):
    return np.broadcast_to(X, X.shape)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


def named_columns(X):
    return {f"c{index}": column for index, column in enumerate(X.T)}


def untidy_csr(X):
    """Store each cell as two halves, zeros too, in falling column order, with int64 indices."""
    n_rows, n_columns = X.shape
    columns = np.tile(np.arange(n_columns)[::-1], 2)
    matrix = sparse.csr_array(X.shape)
    matrix.data = (X[:, columns] / 2).ravel()
    matrix.indices = np.tile(columns, n_rows).astype(np.int64)
    matrix.indptr = np.arange(n_rows + 1, dtype=np.int64) * len(columns)
    return matrix


DENSE = {
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in (">f8", "f4", "f2", "i1", "u1", ">i2", "i4", "i8", "u8", "O")
    },
    "Fortran order": np.asfortranarray,
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "every other cell": lambda X: X.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(named_columns(X)),
    "pandas, nullable": lambda X: pd.DataFrame(named_columns(X)).convert_dtypes(),
    "pandas, mixed widths": lambda X: pd.DataFrame(named_columns(X)).astype(
        {"c0": "u1", "c1": "f4"}
    ),
    "polars": lambda X: pl.DataFrame(named_columns(X)),
    "Arrow": lambda X: pa.table(named_columns(X)),
}
SPARSE = {
    "CSR": sparse.csr_array,
    "CSR matrix, float32": lambda X: sparse.csr_matrix(X, dtype=np.float32),
    "CSC, integers": lambda X: sparse.csc_array(X, dtype=np.int16),
    "COO": sparse.coo_array,
    "untidy CSR": untidy_csr,
}


def assert_same_model_from(cls, convert):
    X, y, queries = numeric_problem(cls)
    expected = outputs(make(cls).fit(X, y), queries)
    given = convert(X), convert(queries)
    before = pickle.dumps(given)
    assert_identical(outputs(make(cls).fit(given[0], y), given[1]), expected)
    assert pickle.dumps(given) == before


@every_estimator
@pytest.mark.parametrize("container", DENSE)
def test_dense_containers_give_the_same_model_and_stay_untouched(cls, container):
    assert_same_model_from(cls, DENSE[container])


@for_estimators(lambda cls: cls._traits.sparse)
@pytest.mark.parametrize("container", SPARSE)
def test_sparse_containers_give_the_same_model_and_stay_untouched(cls, container):
    assert_same_model_from(cls, SPARSE[container])


@every_estimator
def test_a_memory_map_gives_the_same_model(cls, tmp_path):
    def mapped(X):
        np.save(path := tmp_path / f"{len(X)}.npy", X)
        return np.load(path, mmap_mode="r")

    assert_same_model_from(cls, mapped)


@every_estimator
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"colour": object, "day": "datetime64[s]"}),
        lambda frame: frame.astype({"colour": pd.CategoricalDtype(["red", "x", "green", "blue"])}),
    ],
    ids=["polars", "Arrow", "nullable", "objects and seconds", "categorical"],
)
def test_mixed_frames_give_the_same_model_and_are_interchangeable(cls, convert):
    frame, y = mixed_problem(cls)
    reference = make(cls).fit(frame, y)
    expected = outputs(reference, frame)
    assert_identical(outputs(reference, convert(frame)), expected)
    assert_identical(outputs(make(cls).fit(convert(frame), y), frame), expected)


@every_estimator
@pytest.mark.parametrize(
    "red",
    [
        pd.Series(["red"], dtype="category"),
        pd.Series(["red"], dtype=pd.CategoricalDtype(["red", "green", "blue"])),
        pd.Series(["red"]),
        pl.Series(["red"], dtype=pl.Categorical),
        pl.Series(["red"], dtype=pl.Enum(["red", "blue"])),
    ],
    ids=["one level", "levels reversed", "text", "polars Categorical", "polars Enum"],
)
def test_categories_are_matched_by_value(cls, red):
    frame = pd.DataFrame({"colour": pd.Categorical(["blue", "green", "red"] * 20)})
    model = make(cls).fit(frame, [0, 10, 20] * 20)
    expected = [20]
    if issubclass(cls, Regressor) and (is_linear(cls) or "epsilon" in parameters_of(cls)):
        expected = model.predict(frame[2:3])  # Rounding, a penalty or a tube keeps it off 20.
        assert expected.round() == 20
    assert_array_equal(model.predict(red.to_frame("colour")), expected)


@every_estimator
def test_an_unseen_category_warns_once_with_its_column(cls):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    with pytest.warns(UserWarning, match="colour") as caught:
        predicted = model.predict(frame.assign(colour="mauve"))
    assert len(caught) == 1
    assert np.isfinite(predicted).all()


@every_estimator
def test_columns_are_matched_by_name(cls):
    frame = pd.DataFrame({"first": [0, 1] * 10, "second": [1, 0] * 10})
    model = make(cls).fit(frame, frame["first"])
    assert_array_equal(model.feature_names_in_, ["first", "second"])
    assert_identical(outputs(model, frame[["second", "first"]]), outputs(model, frame))
    with pytest.raises(ValueError, match="first"):
        model.predict(frame[["second"]])


@every_classifier
@pytest.mark.parametrize(
    "labels",
    [
        ["01", "1"],
        pd.array([False, True], dtype="boolean"),
        pd.Categorical(["yes", "no"]),
        np.array([200, 3], dtype=np.uint8),
        [2**60, 2**60 + 1],
    ],
    ids=["digits as text", "nullable booleans", "categorical", "uint8", "large integers"],
)
def test_labels_come_back_as_given(cls, labels):
    X, y = [[0], [1]] * 20, pd.Series(labels).iloc[[0, 1] * 20]
    if cls.__name__ in ("MultinomialNB", "ComplementNB"):  # They compare the columns' shares.
        X = [[0, 1], [1, 0]] * 20
    model = make(cls, class_weight="balanced").fit(X, y)
    assert repr(model.predict(X).tolist()) == repr(y.tolist())
    assert model.classes_.tolist() == sorted(set(y.tolist()))
    assert model.score(X, y) == 1


@every_estimator
def test_changing_the_callers_arrays_later_does_not_change_the_model(cls):
    X, y, queries = numeric_problem(cls)
    weights = 1.0 + np.arange(len(y)) % 3
    given = [X.copy(), y.copy(), weights.copy()]
    model = make(cls).fit(*given)
    for array, original in zip(given, (X, y, weights), strict=True):
        assert_array_equal(array, original)
    reference = make(cls).fit(X, y, weights)
    for array in [*given, *outputs(model, queries).values()]:
        array.fill(7)
    assert fingerprint(model) == fingerprint(reference)
    assert_identical(outputs(model, queries), outputs(reference, queries))
