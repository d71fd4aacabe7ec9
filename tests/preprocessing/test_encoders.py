import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import preprocessing

from fastml.preprocessing import OneHotEncoder, OrdinalEncoder


def table(seed, n_rows=120, extra=()):
    rng = np.random.default_rng(seed)
    words = np.array([*"aaaaabbbbcccdde", np.nan, *extra], object)
    return pd.DataFrame(
        {
            "word": pd.Series(rng.choice(words, n_rows), dtype=object),
            "count": rng.geometric(0.5, n_rows).clip(max=5 + len(extra)),
            "real": rng.choice([0.5, 1.0, -2.0, np.nan], n_rows),
            "flag": rng.random(n_rows) < 0.3,
        }
    )


def as_text(values):
    return [repr(np.asarray(part, object).tolist()) for part in values]


def assert_like_scikit_learn(cls, settings, queries):
    ours = cls(**settings).fit(table(0))
    theirs = getattr(preprocessing, cls.__name__)(**settings).fit(table(0))
    assert as_text(ours.categories_) == as_text(theirs.categories_)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_array_equal(getattr(ours, "drop_idx_", 0), getattr(theirs, "drop_idx_", 0))
    rare = [as_text(getattr(model, "infrequent_categories_", [])) for model in (ours, theirs)]
    assert rare[0] == rare[1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        expected = theirs.transform(queries)
        n_warnings = len(caught)
        found = ours.transform(queries)
    assert len(caught) == 2 * n_warnings
    assert type(found) is type(expected)
    pair = [m.toarray() if sparse.issparse(m) else m for m in (found, expected)]
    assert_array_equal(*pair, strict=True)
    return ours, theirs, found


POOLING = pytest.mark.parametrize(
    "pooling",
    [{}, {"min_frequency": 10}, {"min_frequency": 0.2}, {"max_categories": 3}],
    ids=str,
)


@POOLING
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
@pytest.mark.parametrize("handle_unknown", ["error", "ignore", "infrequent_if_exist", "warn"])
def test_one_hot_is_scikit_learns(pooling, drop, handle_unknown):
    queries = table(1, extra=() if handle_unknown == "error" else ["z"])
    settings = {"drop": drop, "handle_unknown": handle_unknown, "sparse_output": drop != "first"}
    *models, found = assert_like_scikit_learn(OneHotEncoder, settings | pooling, queries)
    pd.testing.assert_frame_equal(*(pd.DataFrame(m.inverse_transform(found)) for m in models))


@POOLING
@pytest.mark.parametrize(
    "settings",
    [{}, {"encoded_missing_value": -2, "dtype": np.int16}],
    ids=["floats", "integers"],
)
def test_ordinal_is_scikit_learns(pooling, settings):
    settings = settings | {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    queries = table(1, extra=["z"])
    ours, _, found = assert_like_scikit_learn(OrdinalEncoder, settings | pooling, queries)
    rare = getattr(ours, "infrequent_categories_", [()])[0]
    words = {"z": None} | dict.fromkeys(rare, "infrequent_sklearn")
    expected = [words.get(word, word) for word in queries["word"]]
    assert repr(ours.inverse_transform(found)[:, 0].tolist()) == repr(expected)


def test_given_categories_and_drops_are_scikit_learns():
    categories = [[*"edcbaq", np.nan], [1, 2, 3, 4, 5, 9], [-2, 0.5, 1, np.nan], [False, True]]
    settings = {"categories": categories, "drop": np.array(["c", 9, np.nan, True], object)}
    found = OneHotEncoder(**settings).fit_transform(table(0))
    expected = preprocessing.OneHotEncoder(**settings).fit_transform(table(0))
    assert_array_equal(found.toarray(), expected.toarray())


@pytest.mark.parametrize(
    "sizes",
    [
        pd.DataFrame({"size": pd.Categorical([*"LSM"], [*"SML"], ordered=True)}),
        pl.DataFrame({"size": pl.Series([*"LSM"], dtype=pl.Enum([*"SML"]))}),
    ],
    ids=["pandas", "polars"],
)
def test_ordered_categories_keep_their_order(sizes):
    assert OrdinalEncoder().fit_transform(sizes).ravel().tolist() == [2, 0, 1]
    names = OneHotEncoder().fit(sizes).get_feature_names_out().tolist()
    assert names == ["size_S", "size_M", "size_L"]


def test_anything_may_be_a_category():
    frame = pd.DataFrame({"zip": ["01", "1"], "id": [2**60, 2**60 + 1], "nothing": [None, None]})
    model = OneHotEncoder(handle_unknown="ignore").fit(frame)
    assert model.transform(frame).toarray().tolist() == [[1, 0, 1, 0, 1], [0, 1, 0, 1, 1]]
    assert model.transform(frame.assign(nothing="x"))[:, 4].nnz == 0


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (OneHotEncoder(), "during transform: column 'c' has 'z', nan"),
        (OneHotEncoder(categories=[["a"]]), "during fit: column 'c' has 'b'"),
        (OneHotEncoder(categories=[["a", "b", "a"]]), "must all differ"),
        (OneHotEncoder(categories=[["a"], ["b"]]), "2 lists, but X has 1"),
        (OneHotEncoder(drop=["q"]), "Cannot drop 'q' from column 'c'"),
        (OrdinalEncoder(unknown_value=-1), "exactly when"),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=1), "already"),
        (
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, dtype=int),
            "unknown_value is nan, which dtype int64 cannot hold",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(pd.DataFrame({"c": ["a", "b"]})).transform(pd.DataFrame({"c": ["z", None]}))


def test_codes_never_wrap_around():
    with pytest.raises(ValueError, match="the last code is 299, which dtype uint8 cannot hold"):
        OrdinalEncoder(dtype=np.uint8).fit(np.arange(300)[:, None])
