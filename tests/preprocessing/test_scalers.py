from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing

from fastml.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

rng = np.random.default_rng(0)
X = rng.integers(-4, 9, (300, 4)) * [1.0, 10, 0.5, 0]
X[::7, 1] = np.nan
WEIGHTS = rng.random(300)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (StandardScaler, {}),
        (StandardScaler, {"with_mean": False}),
        (StandardScaler, {"with_std": False}),
        (StandardScaler, {"with_mean": False, "with_std": False}),
        (MinMaxScaler, {}),
        (MinMaxScaler, {"feature_range": (-2, 5), "clip": True}),
    ],
)
def test_values_are_scikit_learns(cls, settings):
    # scikit-learn's uses weights only where it finds means.
    weighted = cls is StandardScaler and len(settings) < 2
    arguments = {"sample_weight": WEIGHTS} if weighted else {}
    ours = cls(**settings).fit(X, **arguments)
    theirs = getattr(preprocessing, cls.__name__)(**settings).fit(X, **arguments)
    close = partial(assert_allclose, rtol=1e-12, atol=1e-12)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert (found is None) == (expected is None)
        close(found if found is not None else 0, expected if found is not None else 0)
    close(ours.transform(3 * X - 1), theirs.transform(3 * X - 1))
    close(ours.inverse_transform(X), theirs.inverse_transform(X))


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e200, 0)])
def test_units_do_not_matter(cls, scale, shift):
    found = cls().fit_transform(X * scale + shift)
    assert_allclose(found, cls().fit_transform(X), atol=np.spacing(shift) + 1e-14)


@pytest.mark.parametrize("cls", [StandardScaler, MinMaxScaler])
def test_batches_give_the_whole(cls):
    frame, model = pd.DataFrame(X).assign(c=["a", "b", "z"] * 100).rename(columns=str), cls()
    for rows in (slice(0, 1), slice(1, 100), slice(100, None)):
        model.partial_fit(frame[rows], sample_weight=WEIGHTS[rows])
    found = model.transform(frame)
    assert_allclose(found[:, :4].astype(float), cls().fit_transform(X, None, WEIGHTS), atol=1e-13)
    assert found[:, 4].tolist() == frame["c"].tolist()


def test_sparse_tables_stay_sparse_and_cannot_be_centred():
    model = StandardScaler(with_mean=False)
    found = model.fit_transform(sparse.csc_matrix(X))
    assert isinstance(found, sparse.csr_matrix)
    assert_allclose(model.inverse_transform(found).toarray(), X)
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(sparse.csr_array(X))


def test_booleans_and_dates_are_scaled_and_categories_are_left():
    size = pd.Categorical(["S", "L"], ["S", "L"], ordered=True)
    frame = pd.DataFrame({"on": [False, True], "day": pd.date_range("2020", periods=2), "n": size})
    model = StandardScaler().set_output(transform="pandas")
    expected = pd.DataFrame({"on": [-1.0, 1.0], "day": [-1.0, 1.0], "n": size})
    pd.testing.assert_frame_equal(model.fit_transform(frame), expected)
    assert model.inverse_transform(expected).tolist() == [[0, 18262, "S"], [1, 18263, "L"]]


def test_a_function_gets_the_table_as_it_came():
    frame = pd.DataFrame({"a": [1.0, 4.0]})
    model = FunctionTransformer(np.sqrt, np.square, feature_names_out=lambda _, names: names + "!")
    pd.testing.assert_frame_equal(model.fit_transform(frame), (frame**0.5).add_suffix("!"))
    assert_array_equal(model.inverse_transform(frame), frame**2)
    assert list(model.set_output(transform="pandas").transform(frame)) == ["a!"]
    assert type(FunctionTransformer(validate=True).fit_transform(frame)) is np.ndarray
    with pytest.warns(UserWarning, match="not strictly inverse"):
        FunctionTransformer(np.sqrt, np.exp).fit(frame)
