import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import compose
from sklearn import preprocessing as their_preprocessing
from sklearn.feature_extraction.text import CountVectorizer

from fastml import preprocessing
from fastml.compose import ColumnTransformer, make_column_selector, make_column_transformer
from fastml.pipeline import make_pipeline
from fastml.preprocessing import OneHotEncoder, StandardScaler
from fastml.tree import DecisionTreeRegressor

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": rng.normal(size=60),
        "b": rng.integers(0, 9, 60),
        "word": rng.choice([*"pqrstuvwxyz"], 60),
        "c": rng.normal(size=60),
    }
)


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


@pytest.mark.parametrize(
    "key",
    [["b", "a"], [1, -4], slice("a", "b"), slice(2), [True, True, False, False], lambda X: [0], []],
    ids=["names", "positions", "name slice", "slice", "mask", "function", "none"],
)
@pytest.mark.parametrize(
    "settings",
    [
        {"remainder": "passthrough", "n_jobs": 2},
        {"sparse_threshold": 0, "transformer_weights": {"words": 3}},
        {"verbose_feature_names_out": "{feature_name}@{transformer_name}"},
    ],
    ids=["remainder", "weights", "names"],
)
def test_output_is_scikit_learns(key, settings):
    ours, theirs = (
        cls(
            [
                ("numbers", module.StandardScaler(), key),
                ("words", module.OneHotEncoder(), ["word"]),
            ],
            **settings | ({"n_jobs": None} if module is their_preprocessing else {}),
        )
        for cls, module in [
            (ColumnTransformer, preprocessing),
            (compose.ColumnTransformer, their_preprocessing),
        ]
    )
    found, expected = ours.fit_transform(FRAME), theirs.fit_transform(FRAME)
    assert type(found) is type(expected)
    assert_allclose(dense(found), dense(expected), atol=1e-14)
    assert_array_equal(dense(ours.transform(FRAME)), dense(found))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.output_indices_ == theirs.output_indices_


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table], ids=["pandas", "polars", "Arrow"]
)
def test_columns_are_chosen_by_type_in_any_frame(convert):
    model = make_column_transformer(
        (StandardScaler(), make_column_selector("a|b", dtype_include=np.number)),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    ).fit(convert(FRAME))
    assert [key for *_, key in model.transformers_] == [["a", "b"], ["word"], ["c"]]


def test_dropped_columns_are_never_read_and_may_be_absent():
    model = make_column_transformer((StandardScaler(), ["a"])).fit(FRAME.assign(c=[[1]] * 60))
    assert_array_equal(model.transform(FRAME[["b", "a"]]), model.transform(FRAME))


def test_a_bare_name_passes_a_vector_and_sparse_output_reaches_the_model_with_names():
    frame = FRAME.assign(word=FRAME["word"] * 2)
    columns = ColumnTransformer([("text", CountVectorizer(), "word")], remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeRegressor()).fit(frame, frame["a"])
    assert columns.sparse_output_
    assert model[-1].feature_names_in_[[0, -1]].tolist() == ["text__pp", "remainder__c"]
    assert_allclose(model.predict(frame), frame["a"])


def test_categories_keep_the_output_dense():
    columns = make_column_transformer((OneHotEncoder(), ["b", "a"]), remainder="passthrough")
    model = make_pipeline(columns, DecisionTreeRegressor()).fit(FRAME, FRAME["a"])
    assert model[-1].schema_.columns[-2].kind == "category"
    assert columns.transform(FRAME)[:, -2].tolist() == FRAME["word"].tolist()


def test_passed_columns_keep_their_dtypes_in_a_frame():
    frame = FRAME.assign(c=pd.date_range("2020", periods=60, tz="Asia/Tokyo")).set_axis([7] * 60)
    model = make_column_transformer(
        (StandardScaler(), ["a"]), remainder="passthrough", verbose_feature_names_out=False
    )
    found = model.set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(found.drop(columns="a"), frame.drop(columns="a"))


@pytest.mark.parametrize(
    ("part", "key", "cause"),
    [
        (StandardScaler(), ["z"], "'z', which is no column of X"),
        (StandardScaler(), [4], "positions 0 to 3"),
        (StandardScaler(), [True], "mask of length 1"),
        (StandardScaler(), "a", "must be 2-D"),
        ("keep", ["a"], "'part' must be 'drop', 'passthrough' or a transformer"),
        (preprocessing.FunctionTransformer(np.ravel), ["a"], "output of 'part' must be 2-D"),
    ],
    ids=["name", "position", "mask", "vector", "word", "output"],
)
def test_errors_name_the_cause(part, key, cause):
    with pytest.raises(ValueError, match=cause):
        ColumnTransformer([("part", part, key)]).fit(FRAME)


def test_a_category_of_no_weight_is_absent():
    model = make_column_transformer((OneHotEncoder(), ["word"]))
    model.fit(FRAME, sample_weight=FRAME["word"] < "r")
    assert model["onehotencoder"].categories_[0].tolist() == ["p", "q"]


def test_a_part_that_cannot_name_its_output_gets_its_frames_names_or_numbers():
    model = ColumnTransformer(
        [
            ("frame", preprocessing.FunctionTransformer(np.abs), ["a"]),
            ("array", preprocessing.FunctionTransformer(np.asarray), ["c"]),
        ]
    )
    assert model.fit(FRAME).get_feature_names_out().tolist() == ["frame__a", "array__c_0"]
