import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import inspection as theirs
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastml.compose import TransformedTargetRegressor
from fastml.dummy import DummyRegressor
from fastml.inspection import partial_dependence, permutation_importance
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(400, 2)), rng.integers(0, 3, 400)]
Y = 3 * X[:, 0] + 5 * X[:, 2]
WEIGHTS = rng.integers(1, 4, 400)
COLUMNS = {"a": X[:, 0], "b": X[:, 1], "c": np.array(["x", "y", "z"])[X[:, 2].astype(int)]}
FRAME = pd.DataFrame(COLUMNS, index=rng.permutation(400))


def foreign_model(frame):
    encoder = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression()).fit(frame, Y)


@pytest.mark.parametrize(
    "table", [X, FRAME, pl.DataFrame(COLUMNS)], ids=["array", "pandas", "polars"]
)
def test_shuffling_a_linear_term_costs_twice_its_variance(table):
    model = LinearRegression().fit(X, Y) if table is X else foreign_model(table)
    options = {"scoring": "neg_mean_squared_error", "n_repeats": 8, "random_state": 0}
    found = permutation_importance(model, table, Y, **options)
    assert_allclose(found.importances_mean, 2 * X.var(0) * [9, 0, 25], rtol=0.06, atol=1e-9)


def test_importances_do_not_depend_on_threads_or_encoding():
    model, before = DecisionTreeRegressor().fit(FRAME, Y), FRAME.copy()
    first, *others = (
        permutation_importance(model, FRAME, Y, random_state=0, max_samples=0.8, **options)
        for options in (
            {},
            {"n_jobs": 2},
            {"scoring": lambda model, X, y: model.score(X.iloc[:], y)},
        )
    )
    for other in others:
        assert_array_equal(other.importances, first.importances)
    assert FRAME.equals(before)
    turned = permutation_importance(model, FRAME[["b", "c", "a"]], Y, scoring=["r2"])
    assert turned["r2"].importances_mean.argmin() == 0


def test_a_row_of_weight_zero_lends_no_values():
    model, kept = LinearRegression().fit(X, Y), WEIGHTS > 1
    found = permutation_importance(model, X, Y, sample_weight=kept, random_state=0)
    expected = permutation_importance(model, X[kept], Y[kept], random_state=0)
    assert_allclose(found.importances, expected.importances, atol=1e-12)


@pytest.mark.parametrize("features", [[0], [2], [0, 2]])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeRegressor(), Y),
        (DecisionTreeClassifier(), Y > 5),
        (LogisticRegression(), X[:, 2]),
    ],
    ids=["regressor", "two classes", "foreign"],
)
def test_partial_dependence_equals_scikit_learns(model, y, features):
    model.fit(X, y)
    for options in {"kind": "both"}, {"sample_weight": WEIGHTS, "custom_values": {0: [-1.0, 2.5]}}:
        found = partial_dependence(model, X, features, grid_resolution=5, n_jobs=2, **options)
        expected = theirs.partial_dependence(model, X, features, grid_resolution=5, **options)
        assert found.keys() == expected.keys()
        assert_allclose(np.hstack(found.pop("grid_values")), np.hstack(expected["grid_values"]))
        for name in found:
            assert_allclose(found[name], expected[name])


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.astype({"c": "category"}), pl.DataFrame(COLUMNS)],
    ids=["text", "category", "polars"],
)
def test_a_text_columns_grid_is_its_levels(frame):
    found = partial_dependence(foreign_model(frame), frame, ["c", "a"], custom_values={"a": [0, 1]})
    assert found.grid_values[0].tolist() == ["x", "y", "z"]
    assert_allclose(found.average[0], [[0, 3], [5, 8], [10, 13]], atol=1e-9)
    ours = partial_dependence(DecisionTreeRegressor().fit(frame, 5 * X[:, 2]), frame, "c")
    assert_allclose(ours.average, [[0, 5, 10]])


def test_an_integer_table_takes_fractional_grid_values():
    whole = (10 * X).astype(int)
    model = LinearRegression().fit(whole, whole[:, 0])
    assert_allclose(partial_dependence(model, whole, 0, custom_values={0: [0.5]}).average, 0.5)


def test_errors_name_their_cause():
    model = DecisionTreeRegressor().fit(X, Y)
    with pytest.raises(ValueError, match="features has 7, which is no column"):
        partial_dependence(model, X, 7)
    with pytest.raises(ValueError, match="y has 399 values for 400 rows"):
        permutation_importance(model, X, Y[1:])
    with pytest.raises(TypeError, match="X is sparse"):
        permutation_importance(model, sparse.csr_array(X), Y)


def test_wrappers_and_baselines_are_inspected_on_frames_with_text():
    tree = DecisionTreeRegressor(max_depth=3).fit(FRAME, Y)
    wrapped = TransformedTargetRegressor(tree, func=np.negative, inverse_func=np.negative)
    wrapped.fit(FRAME, Y)
    found, expected = (partial_dependence(m, FRAME, "c").average for m in (wrapped, tree))
    assert_allclose(found, expected)
    drops = permutation_importance(DummyRegressor().fit(FRAME, Y), FRAME, Y).importances_mean
    assert_array_equal(drops, [0, 0, 0])
