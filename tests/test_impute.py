import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute

from fastml.impute import SimpleImputer

rng = np.random.default_rng(0)
X = rng.integers(0, 12, (200, 4)) * (rng.random((200, 4)) < [0.3, 0.9, 1, 1]) * 1.0
X[:, :3][rng.random((200, 3)) < 0.2] = np.nan
STRATEGIES = ["mean", "median", "most_frequent", "constant"]


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


@pytest.mark.parametrize("strategy", [*STRATEGIES, np.max])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("marker", [np.nan, -1])
def test_values_are_scikit_learns(strategy, convert, marker):
    given = convert(np.nan_to_num(X, nan=marker))
    settings = {"strategy": strategy, "missing_values": marker, "add_indicator": True}
    ours, theirs = SimpleImputer(**settings), impute.SimpleImputer(**settings)
    found = ours.fit_transform(given)
    assert sparse.issparse(found) == sparse.issparse(given)
    assert_allclose(dense(found), dense(theirs.fit_transform(given)))
    assert_allclose(ours.statistics_, theirs.statistics_.astype(float))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_array_equal(dense(ours.inverse_transform(found)), dense(given))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1, 1 / 8])
def test_weights_repeat_rows_in_any_unit(strategy, convert, unit):
    counts = np.random.default_rng(1).integers(0, 4, len(X))
    found = SimpleImputer(strategy=strategy).fit(convert(X), sample_weight=counts * unit)
    expected = impute.SimpleImputer(strategy=strategy).fit(X.repeat(counts, 0))
    assert_allclose(found.statistics_, expected.statistics_.astype(float))


def test_each_column_keeps_its_kind():
    frame = pd.DataFrame(
        {
            "x": [1, None, 2, 6],
            "size": pd.Categorical(["L", None, "L", "S"], ["S", "L"], ordered=True),
            "day": pd.to_datetime(["2020-01-01", None, "2020-01-02", "2020-01-06"]),
        }
    )
    found = SimpleImputer().set_output(transform="pandas").fit_transform(frame)
    expected = frame.fillna({"x": 3, "size": "L", "day": pd.Timestamp("2020-01-03")})
    pd.testing.assert_frame_equal(found, expected)


def test_text_markers_constants_and_unseen_categories():
    model = SimpleImputer(missing_values="?", strategy="constant").fit([["a"], ["?"]])
    found = model.transform([["?"], [None], ["new"]])
    assert found.ravel().tolist() == ["missing_value", "missing_value", "new"]


def test_a_text_filling_passes_numbers_through_until_they_have_a_gap():
    model = SimpleImputer(strategy="constant", fill_value="none")
    assert model.fit_transform([["a", 1], [None, 2]]).tolist() == [["a", 1], ["none", 2]]
    for use in model.transform, model.fit:
        with pytest.raises(ValueError, match="cannot fill column 'x1', which holds numbers"):
            use([["a", 1], ["a", None]])


def test_empty_columns_are_dropped_with_a_warning_or_kept():
    frame = pd.DataFrame({"a": [1, None], "b": [None, None]})
    with pytest.warns(UserWarning, match="without any observed values: 'b'"):
        model = SimpleImputer().fit(frame)
    assert model.transform(frame).tolist() == [[1], [1]]
    model = SimpleImputer(keep_empty_features=True).fit(frame)
    assert model.transform(frame.assign(b=[5, None])).tolist() == [[1, 5], [1, 0]]
    model.set_params(strategy="constant", fill_value="x").fit(frame[["b"]])
    assert model.transform(pd.DataFrame({"b": ["y", None]})).tolist() == [["y"], ["x"]]


def test_a_constant_of_nan_turns_markers_into_gaps():
    model = SimpleImputer(missing_values=-1, strategy="constant", fill_value=np.nan)
    assert_array_equal(model.fit_transform([[1], [-1]]), [[1], [np.nan]])


@pytest.mark.parametrize(
    "column",
    [
        lambda values: np.array(values, object)[:, None],
        lambda values: pd.DataFrame({"a": values}, dtype=object),
        lambda values: pd.DataFrame({"a": values}, dtype="string"),
        lambda values: pd.DataFrame({"a": values}, dtype="category"),
        lambda values: pl.DataFrame({"a": values}, {"a": pl.String}),
        lambda values: pa.table({"a": pa.array(values, pa.string())}),
    ],
    ids=["numpy", "object", "string", "category", "polars", "arrow"],
)
def test_a_text_column_that_was_empty_takes_text_later(column):
    model = SimpleImputer(strategy="constant", keep_empty_features=True)
    assert model.fit_transform(column([None, None])).tolist() == [["missing_value"]] * 2
    assert model.transform(column(["red", None])).tolist() == [["red"], ["missing_value"]]


@pytest.mark.parametrize(
    "empty",
    [
        [[np.nan], [np.nan]],
        pd.DataFrame({"a": [None, None]}, dtype="Int64"),
        pl.DataFrame({"a": [None, None]}, {"a": pl.Int64}),
    ],
)
def test_an_empty_column_of_numbers_is_filled_with_zero(empty):
    model = SimpleImputer(strategy="constant", keep_empty_features=True)
    assert model.fit_transform(empty).tolist() == [[0], [0]]
