import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, model_selection, neighbors, pipeline, preprocessing

from fastml._core.interop import (
    count_rows,
    estimator_type,
    shared_input,
    take_rows,
    takes_tables,
)
from fastml._core.rows import Rows
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml.tree import DecisionTreeClassifier

X = np.arange(24.0).reshape(12, 2) ** 2
y = np.arange(12.0) % 5
WEIGHTS = np.arange(12) % 3


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.masked_invalid,
        sparse.csc_array,
        read_table,
        lambda X: pd.DataFrame(X, index=range(12, 0, -1)),
        pl.DataFrame,
        pytest.param(lambda X: pa.table({"a": X[:, 0], "b": X[:, 1]}), id="Arrow"),
    ],
)
def test_rows_are_taken_by_position_and_keep_their_container(convert):
    rows = np.array([7, 0, 7])
    taken = take_rows(convert(X), rows)
    assert type(taken) is type(convert(X))
    assert count_rows(taken) == 3
    assert_array_equal(read_table(taken).column(1), X[rows, 1])


def test_only_our_own_estimators_share_an_encoded_table():
    class Custom(DecisionTreeClassifier):
        pass

    plain, declared = DecisionTreeClassifier(), DecisionTreeClassifier(categorical_features=[0])
    assert not takes_tables(Custom())
    assert isinstance(shared_input([plain], X), Table)
    assert shared_input([declared], X).schema.n_levels.tolist() == [12, 0]
    assert shared_input([plain, declared], X) is X
    assert shared_input([plain, linear_model.Ridge()], X) is X


def test_estimator_types():
    assert estimator_type(DecisionTreeClassifier()) == "classifier"
    assert estimator_type(pipeline.make_pipeline(linear_model.Ridge())) == "regressor"


def test_weights_reach_each_step_of_a_foreign_pipeline():
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
    expected = model.fit(X.repeat(WEIGHTS, 0), y.repeat(WEIGHTS)).predict(X)
    assert_allclose(Rows(X, y, WEIGHTS).fit(model).predict(X), expected)


def test_weights_and_groups_reach_a_foreign_search():
    search = model_selection.GridSearchCV(
        linear_model.Ridge(), {}, cv=model_selection.GroupKFold(2)
    )
    Rows(X, y, WEIGHTS, np.arange(12) // 6).fit(search)
    assert_allclose(search.best_estimator_.coef_, linear_model.Ridge().fit(X, y, WEIGHTS).coef_)


def test_a_transformer_without_weights_gets_the_rows_of_positive_weight():
    assert_array_equal(Rows(X, y, WEIGHTS).fit(preprocessing.MinMaxScaler()).data_min_, X[1])


def test_a_model_without_weights_is_refused_by_name():
    with pytest.raises(TypeError, match=r"KNeighborsRegressor\.fit takes no sample_weight"):
        Rows(X, y, WEIGHTS).fit(neighbors.KNeighborsRegressor())
