from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._core.errors import DataConversionWarning
from fastml._core.targets import encode_labels, read_targets

CONTAINERS = {
    "list": list,
    "numpy": np.array,
    "objects": lambda values: np.array(values, object),
    "strided": lambda values: np.array(values[::-1])[::-1],
    "pandas": pd.Series,
    "nullable": pd.array,
    "categorical": pd.Categorical,
    "index": pd.Index,
    "polars": pl.Series,
    "arrow": pa.array,
}
each_container = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


@each_container
@pytest.mark.parametrize(
    "labels",
    [
        ["1", "01", "1"],
        [7, -1, 7],
        [2**60 + 1, 2**60, 2**60 + 1],
        [2.0, -0.0, 2.0],
        [True, False, True],
    ],
)
def test_labels_come_back_with_their_own_values_and_type(container, labels):
    classes, codes = encode_labels(container(labels), 3)
    assert codes.dtype == np.int32
    assert codes.tolist() == [1, 0, 1]
    assert repr(classes[codes].tolist()) == repr(labels)
    assert classes.dtype != object or isinstance(labels[0], str)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "f2", "f4", "g", "U3", "S3", "T", "M8[D]"])
def test_labels_keep_their_dtype_and_match_a_sort(dtype):
    y = np.random.default_rng(0).integers(100, size=2000).astype(dtype)[::-2]
    classes, codes = encode_labels(y, 1000)
    assert classes.dtype == y.dtype
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[codes], y)


@pytest.mark.parametrize(
    "labels",
    [[date(2024, 1, 2), date(2020, 1, 1)], [Decimal(2), Decimal(1)], pd.cut([7, 1], [0, 5, 9, 20])],
)
def test_labels_may_be_objects(labels):
    classes, codes = encode_labels(labels, 2)
    assert classes.tolist() == [labels[1], labels[0]]
    assert codes.tolist() == [1, 0]


def test_integer_labels_never_become_floats():
    labels = [-1, 2**63, 2**63 + 1]
    assert encode_labels(labels, 3)[0].tolist() == labels


def test_only_observed_categories_are_classes():
    classes, codes = encode_labels(pd.Categorical([1.5, 0.5], [2.5, 1.5, 0.5]), 2)
    assert (classes.tolist(), codes.tolist()) == ([0.5, 1.5], [1, 0])


@each_container
@pytest.mark.parametrize("label", ["a", 1, 1.0, True])
def test_a_missing_label_is_refused(container, label):
    with pytest.raises(ValueError, match=r"missing labels.*first in row 1"):
        encode_labels(container([label, None, label]), 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1.0], "Unknown label type: y is continuous, with values such as 0.5"),
        (np.array([1, 0.5], object), "continuous"),
        ([np.inf, 1.0], "inf"),
        ([1, "a"], "Unknown label type: y mixes int and str"),
        (["a", np.nan], "missing labels"),
    ],
)
def test_values_that_are_not_classes_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y, 2)


@pytest.mark.parametrize("read", [encode_labels, read_targets])
@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (None, ValueError, "requires y to be passed"),
        ([1, 2, 3], ValueError, "3 values for 2 rows"),
        (np.ones((2, 2)), ValueError, "Several targets"),
        (pd.DataFrame(np.ones((2, 2))), ValueError, "Several targets"),
        ([1j, 2j], ValueError, "Complex data not supported"),
        ([1, np.nan], ValueError, "NaN"),
        ([np.nan, np.nan], ValueError, "NaN"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "NaN"),
        ("label", TypeError, "got str"),
        (sparse.csr_array(np.ones((2, 1))), TypeError, "dense"),
    ],
)
def test_a_bad_y_is_refused(read, y, error, message):
    with pytest.raises(error, match=message):
        read(y, 2)


@pytest.mark.parametrize(
    "container", [list, np.array, pd.DataFrame, lambda y: pl.DataFrame(np.array(y))]
)
def test_a_column_vector_is_taken_with_a_warning(container):
    with pytest.warns(DataConversionWarning, match="A column-vector y"):
        assert read_targets(container([[3], [4]]), 2).tolist() == [3, 4]


@each_container
def test_targets_are_contiguous_float64(container):
    y = read_targets(container([3, 4]), 2)
    assert (y.dtype, y.flags.c_contiguous, y.tolist()) == (np.float64, True, [3, 4])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["1", "1,5"], "has text: '1,5'"),
        ([1, np.inf], "infinity, first in row 1"),
        ([date.min] * 2, "dates"),
    ],
)
def test_targets_must_be_finite_numbers(y, message):
    with pytest.raises(ValueError, match=message):
        read_targets(y, 2)
