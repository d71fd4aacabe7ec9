"""Lazy predictions."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression as ForeignLogistic
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsRegressor as ForeignNeighbors
from sklearn.tree import DecisionTreeClassifier as ForeignTree

from fastml import distributed
from fastml.ensemble import RandomForestClassifier
from fastml.exceptions import NotFittedError
from fastml.linear_model import Ridge
from fastml.pipeline import make_pipeline
from fastml.preprocessing import OneHotEncoder, StandardScaler
from fastml.svm import SVC
from tests.distributed.support import scattered, uneven_table

pytestmark = pytest.mark.usefixtures("client")

X, LABELS, NUMBERS, _ = uneven_table()
ARRAY = np.random.default_rng(0).normal(size=(len(X), 4))


def test_a_frame_gives_a_series_and_a_frame_with_its_index():
    forest, table = RandomForestClassifier(5).fit(X, LABELS), X.set_axis(X.index + 7)
    labels = distributed.predict(forest, scattered(table))
    expected = pd.Series(forest.predict(X), table.index)
    assert labels.dtype == expected.dtype
    pd.testing.assert_series_equal(labels.compute(), expected)
    pd.testing.assert_frame_equal(
        distributed.predict_proba(forest, scattered(table)).compute(),
        pd.DataFrame(forest.predict_proba(X), table.index, forest.classes_),
    )


@pytest.mark.parametrize("spread", [scattered(ARRAY), da.from_array(ARRAY, (250, 3))])
def test_an_array_gives_arrays_even_for_a_foreign_model(spread):
    model = ForeignLogistic().fit(ARRAY, LABELS.to_numpy(str))
    labels, shares = distributed.predict(model, spread), distributed.predict_proba(model, spread)
    assert (labels.shape, labels.dtype, shares.shape) == ((600,), model.classes_.dtype, (600, 3))
    assert_array_equal(labels.compute(), model.predict(ARRAY))
    assert_allclose(shares.compute(), model.predict_proba(ARRAY))


def test_several_targets_give_a_column_each():
    model = make_pipeline(StandardScaler(), Ridge()).fit(ARRAY, ARRAY[:, :2])
    assert_allclose(distributed.predict(model, scattered(ARRAY)).compute(), model.predict(ARRAY))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (ForeignNeighbors(), "predict"),
        (ForeignTree(), "predict"),
        (GaussianMixture(3, random_state=0), "predict"),
        (GaussianMixture(3, random_state=0), "predict_proba"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("table", [ARRAY, pd.DataFrame(ARRAY)], ids=["array", "frame"])
def test_a_model_need_not_declare_what_it_gives(model, method, table):
    expected = getattr(model.fit(table, (ARRAY[:, :2] > 0) * 1), method)(table)
    found = np.asarray(getattr(distributed, method)(model, scattered(table)).compute())
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected)


def test_a_model_that_takes_only_real_rows_is_judged_by_its_attributes():
    def strict(model, y):
        return make_pipeline(OneHotEncoder(handle_unknown="error"), model).fit(table, y)

    table = pd.DataFrame({"label": LABELS})
    for model in strict(Ridge(), ARRAY[:, :2]), strict(Ridge(), NUMBERS):
        lazy = distributed.predict(model, scattered(table))
        assert_allclose(lazy.compute(), model.predict(table))
    model = strict(RandomForestClassifier(5), LABELS)
    assert_array_equal(distributed.predict(model, scattered(table)).compute(), LABELS)
    assert list(distributed.predict_proba(model, scattered(table))) == ["maybe", "no", "yes"]
    with pytest.raises(ValueError, match=r"gave the shape \(\d+, 2\)"):
        distributed.predict(strict(ForeignNeighbors(), ARRAY[:, :2]), scattered(table)).compute()


def test_labels_of_any_length_stay_whole():
    class Sign:
        def predict(self, X):
            return np.array(["up" if value > 0 else "down" for value in X[:, 0]])

    lazy = distributed.predict(Sign(), scattered(ARRAY))
    assert_array_equal(lazy.compute(), Sign().predict(ARRAY))


def test_nothing_is_read_until_it_is_asked_for_and_a_later_fit_changes_nothing(tmp_path):
    def read(block):
        (tmp_path / "read").touch()
        return block

    model = Ridge().fit(ARRAY, NUMBERS)
    lazy = distributed.predict(model, scattered(ARRAY).map_blocks(read, meta=ARRAY[:0]))
    expected = model.predict(ARRAY)
    model.fit(ARRAY, -NUMBERS)
    assert not (tmp_path / "read").exists()
    assert_allclose(lazy.compute(), expected)


def test_mistakes_are_refused_at_once():
    with pytest.raises(NotFittedError):
        distributed.predict(Ridge(), scattered(ARRAY))
    model = SVC().fit(ARRAY, LABELS)
    with pytest.raises(TypeError, match="SVC has no predict_proba"):
        distributed.predict_proba(model, scattered(ARRAY))
    with pytest.raises(TypeError, match="must be a Dask array"):
        distributed.predict(model, ARRAY)
    with pytest.raises(ValueError, match="must have 2 dimensions"):
        distributed.predict(model, scattered(ARRAY[:, 0]))
