import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.class_weight import compute_class_weight

from fastml._core.targets import encode_labels
from fastml._core.weights import class_weights, read_weights

LABELS = np.array(["01", "01", "01", "1", "2"])
CLASSES, CODES = encode_labels(LABELS, 5)


@pytest.mark.parametrize(
    "given", [2, [2, 2], np.array([2, 2], "u1"), pd.Series([2, 2], dtype="Int8")]
)
def test_weights_are_float64(given):
    weights = read_weights(given, 2)
    assert (weights.dtype, weights.tolist()) == (np.float64, [2, 2])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, -2], "negative, but is -2.0 in row 1"),
        ([0, 0], "zero in every row"),
        ([1, None], "NaN"),
        ([1, np.inf], "infinity"),
        ([1e308, 1e308], "too large"),
        ([1], "1 values for 2 rows"),
        (np.ones((2, 2)), r"shape \(2, 2\)"),
        (["a", "b"], "text"),
    ],
)
def test_bad_weights_are_refused(given, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        read_weights(given, 2)


@pytest.mark.parametrize("weights", [None, np.array([1, 2, 0, 4, 0.5])])
def test_balanced_class_weights_match_scikit_learn(weights):
    words = np.array(["a", "b", "c"])
    expected = compute_class_weight(
        "balanced", classes=words, y=words[CODES], sample_weight=weights
    )
    assert_allclose(class_weights("balanced", CLASSES, CODES, weights), expected)


def test_a_class_with_no_weight_is_absent_from_the_balance():
    factors = class_weights("balanced", CLASSES, CODES, np.array([1.0, 1, 1, 1, 0]))
    assert_allclose(factors, [2 / 3, 2, 0])


def test_class_weights_go_by_label():
    assert class_weights({"1": 3}, CLASSES, CODES, None).tolist() == [1, 3, 1]
    every = {"01": 2, "1": 3, "2": 0, "not in this fold": 9}
    assert class_weights(every, CLASSES, CODES, None).tolist() == [2, 3, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({1: 2}, "names 1, but the classes in y are '01', '1', '2'"),
        ({"1": -1}, "got -1 for '1'"),
        ({"1": np.nan}, "got nan"),
        (dict.fromkeys(LABELS, 0), "weight of zero"),
        ("even", "got 'even'"),
    ],
)
def test_bad_class_weights_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        class_weights(given, CLASSES, CODES, None)
