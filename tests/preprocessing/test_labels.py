import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import preprocessing

from fastml.exceptions import NotFittedError
from fastml.preprocessing import LabelEncoder
from tests.files.support import round_trip


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series], ids=repr)
@pytest.mark.parametrize("labels", [["b", "a", "c", "a"], [7, -1, 7], [0.5, 0.25], [True, False]])
def test_codes_and_classes_are_scikit_learns(labels, container):
    ours, theirs = LabelEncoder(), preprocessing.LabelEncoder()
    codes = ours.fit_transform(container(labels))
    assert_array_equal(codes, theirs.fit_transform(labels), strict=True)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_array_equal(round_trip(ours).transform(container(labels[:1])), codes[:1])
    assert ours.inverse_transform(codes).tolist() == labels


def test_what_has_no_code_or_no_class_is_named():
    with pytest.raises(NotFittedError):
        LabelEncoder().transform(["a"])
    encoder = LabelEncoder().fit(["a", "b"])
    with pytest.raises(ValueError, match="unseen labels: 'c'"):
        encoder.transform(["a", "c"])
    with pytest.raises(ValueError, match="below 2; got -1, 2"):
        encoder.inverse_transform([0, 2, -1])
    with pytest.raises(ValueError, match="missing labels"):
        encoder.fit(["a", None])
