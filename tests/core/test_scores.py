import numpy as np
import pytest
from sklearn.metrics import accuracy_score, r2_score

from fastml._core.scores import accuracy, r_squared

rng = np.random.default_rng(0)
TARGETS, PREDICTED = rng.integers(0, 4, (2, 50)).astype(float)
every_weighting = pytest.mark.parametrize("weights", [None, rng.integers(0, 3, 50) / 7])


@every_weighting
def test_accuracy_equals_scikit_learns(weights):
    expected = accuracy_score(TARGETS, PREDICTED, sample_weight=weights)
    assert accuracy(TARGETS, PREDICTED, weights) == pytest.approx(expected)


def test_text_labels_are_not_scored_against_numbers():
    with pytest.raises(ValueError, match=r"labels such as '1', but .* labels such as 1\."):
        accuracy(np.array(["1"], dtype=object), np.array([1]), None)


@every_weighting
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e15), (1e-200, 0), (1e200, 0)])
def test_r_squared_equals_scikit_learns_in_any_units(weights, scale, shift):
    found = r_squared(TARGETS * scale + shift, PREDICTED * scale + shift, weights)
    assert found == pytest.approx(r2_score(TARGETS, PREDICTED, sample_weight=weights), rel=1e-12)


@pytest.mark.parametrize(("prediction", "expected"), [(0.1, 1), (0.2, 0)])
def test_r_squared_of_constant_targets_ignores_absent_rows(prediction, expected):
    targets, weights = np.array([9, 0.1, 0.1, 0.1]), np.array([0, 0.3, 0.7, 1.1])
    assert r_squared(targets, np.full(4, prediction), weights) == expected


def test_r_squared_of_one_row_is_undefined():
    with pytest.warns(UserWarning, match="fewer than two rows"):
        assert np.isnan(r_squared(np.ones(1), np.ones(1), None))
