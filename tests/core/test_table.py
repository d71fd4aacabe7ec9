"""Reading arrays and sparse matrices, and what a table offers afterwards."""

import pickle
import subprocess
import sys
import tracemalloc
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._core.schema import Schema, read_table, unseen_reported
from fastml._core.values import KERNEL_DTYPES

nan = np.nan
X = np.array([[1.0, 0, 3], [0, 5, 6], [7, 0, 0], [2, 4, 9]])


def dense(table):
    return np.column_stack([table.column(j) for j in range(table.n_columns)])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    **{t: X.astype(t) for t in [">f8", ">i4", ">u8", "f2", "f4", "g", "i1", "u2", "i8", "u8", "O"]},
    "fortran": np.asfortranarray(X),
    "negative strides": X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only(X),
    "unaligned": np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "matrix": X.view(np.matrix),
    "masked": np.ma.array(X),
    "lists": X.tolist(),
    "arrays": list(X),
    "tuples": tuple(map(tuple, X)),
    "unnamed frame": pd.DataFrame(X),
    "sparse frame": pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    **{
        f: sparse.coo_array(X).asformat(f)
        for f in ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]
    },
    "integer csr": sparse.csr_matrix(X.astype(int)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_table_and_is_left_alone(layout):
    given, schema = LAYOUTS[layout], read_table(X).schema
    before = pickle.dumps(given)
    for table in read_table(given), schema.read(given):
        assert table.schema == schema
        assert_array_equal(dense(table), X)
        assert table.column(0).dtype in KERNEL_DTYPES
        assert table.column(0).flags.aligned
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_takes_declared_categories(layout):
    table = read_table(LAYOUTS[layout], [1])
    assert table.schema.columns[1].levels.tolist() == [0, 4, 5]
    assert_array_equal(table.column(1), [0, 2, 0, 1])
    assert_array_equal(dense(table.schema.read(LAYOUTS[layout])), dense(table))


def test_a_memory_map_is_read_in_place(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(read_table(mapped).data, mapped)


@pytest.mark.parametrize("dtype", ["f4", "i2", "i8", "u8"])
@pytest.mark.parametrize("wrap", [np.asarray, lambda values: pd.DataFrame(values, copy=False)])
def test_numbers_are_not_copied(dtype, wrap):
    values = np.ones((2000, 3), dtype)
    table = read_table(wrap(values))
    assert np.shares_memory(table.column(0), values)


def test_a_boolean_matrix_is_zeros_and_ones():
    table = read_table(X > 0)
    assert table.schema == read_table(X).schema
    assert_array_equal(table.data, np.sign(X))


def test_a_wide_table_costs_no_object_a_column():
    wide = sparse.eye_array(10, 100_000, format="csr")
    read_table(wide)
    tracemalloc.start()
    table = read_table(wide)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 24 * 100_000
    assert table.schema.columns[-1].name == "x99999"


@pytest.mark.parametrize("dtype", ["f4", "i1", "i8", "O"])
def test_masked_cells_are_missing(dtype):
    masked = np.ma.array(X.astype(dtype), mask=X == 5)
    for given in masked, list(masked):
        assert_array_equal(dense(read_table(given)), np.where(X == 5, nan, X))


def test_untidy_sparse_entries_are_summed_and_sorted_in_a_copy():
    data, indices = np.array([3.0, 0.5, 0.5, 0, 2]), np.array([2, 0, 0, 1, 1], np.int64)
    given = sparse.csr_array((data.copy(), indices.copy(), np.array([0, 4, 5])), shape=(2, 3))
    given.has_canonical_format = True  # a stale flag
    tidy = read_table(given).data
    assert (tidy.data.tolist(), tidy.indices.tolist()) == ([1, 3, 2], [0, 2, 1])
    assert_array_equal(given.data, data)
    assert_array_equal(given.indices, indices)


@pytest.mark.parametrize(
    ("layout", "damage"),
    [
        ("csr", lambda m: m.indices.put(0, 10**6)),
        ("csc", lambda m: m.indices.put(0, -1)),
        ("bsr", lambda m: m.indices.put(0, 10**6)),
        ("csr", lambda m: m.indptr.put(1, 10**6)),
        ("csr", lambda m: m.indptr.put(-1, 10**6)),
        ("csc", lambda m: m.indptr.put(-1, 0)),
        ("csr", lambda m: setattr(m, "data", m.data[:2])),
        ("coo", lambda m: m.row.put(0, 10**6)),
        ("lil", lambda m: m.rows[0].__setitem__(0, 10**6)),
        ("lil", lambda m: m.data[0].append(1.0)),
        ("dia", lambda m: setattr(m, "offsets", m.offsets[:1])),
    ],
    ids=count(),
)
def test_malformed_sparse_matrices_are_refused(layout, damage):
    matrix = sparse.coo_array(X).asformat(layout)
    damage(matrix)
    with pytest.raises(ValueError, match=f"malformed sparse {layout}"):
        read_table(matrix)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        ([1, 2], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (sparse.coo_array(np.ones(3)), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, r"2-D.*\(2, 2, 2\)"),
        (np.ones((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.ones((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        ([[1, 2], [3]], ValueError, "differ in length, from 1 to 2"),
        (X + 1j, ValueError, "Complex data not supported"),
        ([[1j]], ValueError, "Complex data not supported"),
        (sparse.csr_array(X + 1j), ValueError, "Complex data not supported"),
        ([[10**400]], ValueError, "'x0' holds a number too large"),
        ([[1, {}], [1, 2]], TypeError, "'x1' holds a value of type dict"),
        ([["a"], [{}]], TypeError, "'x0' holds a value of type dict"),
        ([[1], [np.datetime64("2020")]], TypeError, "'x0' mixes dates and numbers"),
        (None, TypeError, "got NoneType"),
        ("data.csv", TypeError, "got str"),
    ],
)
def test_bad_input_is_refused_with_its_cause(given, error, message):
    with pytest.raises(error, match=message):
        read_table(given)


@pytest.mark.parametrize("given", [X[:, :2], X[:, :2].tolist(), sparse.csr_array(X[:, :2])])
def test_a_wrong_column_count_is_refused(given):
    with pytest.raises(ValueError, match="X has 2 features, but fastml is expecting 3"):
        read_table(X).schema.read(given)


HUGE = [[0, 2**60], [0, 2**60 + 1]]


@pytest.mark.parametrize(
    "given",
    [
        HUGE,
        np.array(HUGE),
        np.array(HUGE, np.uint64),
        np.ma.array([*HUGE, [0, 0]], mask=[[0, 0], [0, 0], [0, 1]]),
        sparse.csr_array(HUGE),
        pd.DataFrame(HUGE).astype({0: float}),
        pd.DataFrame(HUGE).astype({0: pd.SparseDtype(float, 0), 1: pd.SparseDtype(int, 0)}),
        pd.DataFrame([*HUGE, [0, None]], dtype="Int64"),
        [[0.5, 2**70], [0.5, 2**70 + 1], [0.5, None]],
    ],
)
def test_integers_that_would_merge_are_refused_unless_they_are_categories(given):
    with pytest.raises(ValueError, match="'x1' holds integers that float64 cannot tell apart"):
        read_table(given)
    assert_array_equal(read_table(given, [1]).column(1)[:2], [0, 1])


def test_huge_integers_that_stay_apart_are_numbers():
    assert_array_equal(read_table(np.array([[2**63], [1]], np.uint64)).column(0), [2.0**63, 1])


@pytest.mark.parametrize("features", [["b"], "b", [1], [-1], np.array([1]), [False, True]])
def test_categorical_features_are_names_positions_or_a_mask(features):
    frame = pd.DataFrame({"a": [1, 2], "b": [7, 3]})
    assert read_table(frame, features).schema.n_levels.tolist() == [0, 2]
    assert read_table(read_table(frame), features).schema.n_levels.tolist() == [0, 2]


@pytest.mark.parametrize("features", [["c"], [2], [0.5], [True]])
def test_categorical_features_must_be_columns(features):
    with pytest.raises(ValueError, match="categorical_features"):
        read_table(pd.DataFrame({"a": [1], "b": [7]}), features)


@pytest.mark.parametrize("n_rows", [4, 200_000])
@pytest.mark.parametrize(
    "wrap",
    [np.asarray, np.asfortranarray, sparse.csr_array, lambda a: pd.DataFrame(a).astype({0: "f4"})],
)
def test_infinity_and_gaps_are_reported_by_column(wrap, n_rows):
    values = np.ones((n_rows, 3))
    read_table(wrap(values)).require_finite(allow_missing=False)
    values[-1, 1] = nan
    read_table(wrap(values)).require_finite()
    with pytest.raises(
        ValueError, match=f"'x1' has missing values .NaN., first in row {n_rows - 1}"
    ):
        read_table(wrap(values)).require_finite(allow_missing=False)
    read_table(wrap(values), [1]).require_finite(allow_missing=False)
    values[-2, 2] = -np.inf
    with pytest.raises(ValueError, match="'x2' holds infinity"):
        read_table(wrap(values)).require_finite()


FRAME = pd.DataFrame(
    {
        "colour": ["red", "blue", None, "green", "red"],
        "size": [1.0, 2, 3, 4, 5],
        "day": pd.date_range("2024-01-01", periods=5),
    }
)


@pytest.mark.parametrize("rows", [[4, 2, 3], np.array([0, 0, 1, 1, 1], bool), slice(2, None)])
def test_a_subset_is_what_its_rows_alone_would_give(rows):
    subset, alone = read_table(FRAME).take(rows), read_table(FRAME.iloc[rows])
    assert subset.schema == alone.schema
    assert subset.n_rows == 3
    assert_array_equal(dense(subset), dense(alone))


@pytest.mark.parametrize("given", [X, sparse.csr_array(X)])
def test_a_numeric_subset_keeps_its_form_and_passes_through(given):
    table = read_table(given)
    subset = table.take([3, 0])
    assert type(subset.data) is type(given)
    assert_array_equal(dense(subset), X[[3, 0]])
    assert table.schema.read(subset) is subset
    assert read_table(subset) is subset


def test_one_fold_is_read_by_the_levels_of_another():
    table = read_table(FRAME)
    train, test = table.take([0, 3]), table.take([0, 1, 2])
    with pytest.warns(UserWarning, match="'colour' has 'blue'"):
        read = train.schema.read(test)
    assert_array_equal(read.column(0), [1, nan, nan])
    assert_array_equal(dense(read)[:, 1:], dense(table)[:3, 1:])
    assert_array_equal(table.schema.read(read).column(0), [2, 0, nan])


def test_indicators_have_a_level_for_gaps_and_average_the_unknown():
    table = read_table(FRAME[["colour", "size"]])
    indicators = table.indicators()
    assert list(indicators.names) == [
        "colour_blue",
        "colour_green",
        "colour_red",
        "colour_nan",
        "size",
    ]
    assert indicators.sources.tolist() == [0, 0, 0, 0, 1]
    with unseen_reported():
        new = table.schema.read([["red", 7], [None, 8], ["pink", 9]])
    expected = np.array([[0, 0, 1, 0, 7], [0, 0, 0, 1, 8], [0.2, 0.2, 0.4, 0.2, 9]])
    assert_allclose(indicators.matrix(new), expected)
    assert_allclose(table.indicators(drop_first=True).matrix(new), expected[:, 1:])


def test_indicators_count_weights_as_repeated_rows():
    table, weights = read_table(FRAME), np.array([2, 0, 0, 1, 1])
    repeated = table.take(np.repeat(np.arange(5), weights))
    with unseen_reported():
        same = repeated.schema.read(table)
    assert_allclose(table.indicators(weights).matrix(table), repeated.indicators().matrix(same))


def test_a_numeric_table_needs_no_indicators():
    table = read_table(X)
    assert table.indicators().matrix(table) is X


def test_a_schema_survives_pickling_and_later_changes_to_the_data():
    cells = np.array([["a", 1], ["b", 2]], dtype=object)
    schema = read_table(cells).schema
    cells[:, 0] = "z"
    for copy in schema, pickle.loads(pickle.dumps(schema)):
        assert_array_equal(dense(copy.read([["b", 3]])), [[1, 3]])
        assert copy.n_levels.tolist() == [2, 0]


@pytest.mark.parametrize(
    "damage",
    [
        {"labels": ["a"]},
        {"special": {9: ("a", "date", [], False)}},
        {"special": {0: ("a", "shape", [], False)}},
        {"special": {0: ("a", "category", ["x", "x"], False)}},
    ],
)
def test_a_damaged_schema_is_refused_on_loading(damage):
    state = read_table(X).schema.__getstate__() | damage
    with pytest.raises(ValueError, match="damaged"):
        Schema.__new__(Schema).__setstate__(state)


@pytest.mark.parametrize(
    ("setup", "allowed"),
    [
        ("X = [[1, 'a'], [None, 'b']]; y = ['u', 'v']", []),
        (
            "import polars; X = polars.DataFrame({'a': [1, None], 'b': ['a', 'b']}); y = X['b']",
            ["polars"],
        ),
        (
            "import io, pyarrow.csv; text = b'a,b,c\\n1,x,2020-01-01\\n,y,2020-01-02'; "
            "X = pyarrow.csv.read_csv(io.BytesIO(text)); y = X['b']",
            ["pyarrow"],
        ),
    ],
)
def test_no_table_library_is_imported_for_the_caller(setup, allowed):
    script = f"""{setup}
import sys
from fastml._core.schema import read_table
from fastml._core.targets import encode_labels
read_table(X).schema.read(X), encode_labels(y, 2)
print([m for m in ("narwhals", "pandas", "polars", "pyarrow", "scipy.sparse") if m in sys.modules])
"""
    output = subprocess.check_output([sys.executable, "-P", "-c", script], text=True)
    assert output.strip() == str(allowed)
