"""Every library's form of a column gives the same schema and the same codes."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastml._core.dates import format_days
from fastml._core.frames import SMALL_FRAME_ROWS
from fastml._core.schema import FEW_CELLS, FEW_ROWS, read_table

nan = np.nan
each_library = pytest.mark.parametrize(
    "library", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)


def forms(values, pandas=(), polars=(), arrow=(), numpy=()):
    """Return a one-column table of the values in each of these dtypes, and as plain objects."""
    return {
        "lists": [[value] for value in values],
        "lazy": pl.LazyFrame({"a": values}),
        "batch": pa.record_batch({"a": values}),
        "chunks": pa.concat_tables(
            [pa.table({"a": values}).slice(i, 1) for i in range(len(values))]
        ),
        "slice": pa.table({"a": values * 5}).slice(3 * len(values), len(values)),
        "arrow-backed": pa.table({"a": values}).to_pandas(types_mapper=pd.ArrowDtype),
        **{
            f"pandas {t!r}": pd.DataFrame({"a": pd.Series(values, dtype=t)})
            for t in (object, *pandas)
        },
        **{f"polars {t}": pl.DataFrame({"a": pl.Series(values, dtype=t)}) for t in (None, *polars)},
        **{f"arrow {t}": pa.table({"a": pa.array(values, t)}) for t in arrow},
        **{f"numpy {t}": np.array(values, t)[:, None] for t in numpy},
    }


NOON = datetime(2024, 1, 2, 12)
TOKYO = NOON.replace(tzinfo=UTC).astimezone(ZoneInfo("Asia/Tokyo"))
TEXT = {
    "pandas": ["str", "string[python]", "string[pyarrow]", "category"],
    "polars": [pl.Categorical],
    "arrow": [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
}
# name: (kind, levels, encoded values, forms)
COLUMNS = {
    "text": (
        "category",
        ["blue", "red"],
        [1, 0, 1],
        forms(["red", "blue", "red"], **TEXT, numpy=["U", ">U9", "S", "T"]),
    ),
    "text with gaps": (
        "category",
        ["blue", "r\u00e9d"],
        [nan, 1, 0],
        forms([None, "r\u00e9d", "blue"], **TEXT),
    ),
    "booleans": (
        "boolean",
        [False, True],
        [1, 0],
        forms([True, False], [bool, "boolean", "category", "Sparse[bool]"]),
    ),
    "booleans with gaps": (
        "boolean",
        [False, True],
        [nan, 1, 0],
        forms([None, True, False], ["boolean", "category"]),
    ),
    "integers": (
        "number",
        [],
        [3, nan, 1],
        forms(
            [3, None, 1],
            [float, "Int8", "UInt64", "Float32", "Sparse[float]"],
            [pl.UInt8, pl.Int128, pl.Float32],
            [pa.uint64(), pa.float16()],
        ),
    ),
    "decimals": ("number", [], [0.1, nan], forms([Decimal("0.1"), None])),
    "dates": (
        "date",
        [],
        [19724, nan, -1],
        forms(
            [date(2024, 1, 2), None, date(1969, 12, 31)],
            ["M8[s]"],
            arrow=[pa.date64()],
            numpy=["M8[D]", ">M8[h]"],
        ),
    ),
    "times": (
        "date",
        [],
        [nan, 19724.5],
        forms([None, NOON], ["M8[ns]", "M8[ms]"], [pl.Datetime("ns")], numpy=["M8[m]"]),
    ),
    "zoned times": ("date", [], [19724.5, nan], forms([TOKYO, None], [None])),
    "durations": (
        "duration",
        [],
        [-1.5, nan],
        forms([timedelta(hours=-36), None], ["m8[s]", "m8[ns]"], numpy=["m8[h]"]),
    ),
    "no values": (
        "empty",
        [],
        [nan, nan],
        forms(
            [None, None],
            [float, "str", "category", "Int64", "boolean", "M8[s]"],
            [pl.String, pl.Int8, pl.Categorical],
            [pa.string()],
            [float],
        ),
    ),
}


@pytest.mark.parametrize(
    ("name", "form"), [(name, form) for name, case in COLUMNS.items() for form in case[-1]]
)
def test_every_form_of_a_column_reads_alike(name, form):
    kind, levels, encoded, given = COLUMNS[name]
    table = read_table(given[form])
    column = table.schema.columns[0]
    assert (column.kind, repr(column.levels.tolist())) == (kind, repr(levels))
    assert_array_equal(table.column(0), encoded)
    for other in given.values():
        assert_array_equal(table.schema.read(other).column(0), encoded)
    for nothing in COLUMNS["no values"][-1].values():
        assert_array_equal(table.schema.read(nothing).column(0), [nan, nan])


@pytest.mark.parametrize("n_rows", [1, FEW_ROWS, FEW_ROWS + 1, SMALL_FRAME_ROWS + 1, 60_000])
@each_library
def test_a_mixed_frame_of_any_length_matches_a_sort(library, n_rows):
    rng = np.random.default_rng(0)
    words = np.char.add("w", rng.integers(n_rows // 10 + 1, size=n_rows).astype(str))
    columns = {"word": words.tolist(), "x": rng.random(n_rows), "n": rng.integers(9, size=n_rows)}
    levels, codes = np.unique(words, return_inverse=True)
    table = read_table(library(columns))
    assert_array_equal(table.schema.columns[0].levels, levels)
    for read in table, table.schema.read(library(dict(reversed(columns.items())))):
        for index, expected in enumerate([codes, columns["x"], columns["n"]]):
            assert_array_equal(read.column(index), expected)


@each_library
def test_numeric_columns_are_views(library):
    n_rows = SMALL_FRAME_ROWS + 1
    frame = library({"a": np.arange(n_rows), "b": np.ones(n_rows, "f4"), "c": np.ones(n_rows)})
    table = read_table(frame)
    for index, name in enumerate("abc"):
        assert np.shares_memory(table.column(index), np.asarray(frame[name]))


def test_a_long_polars_frame_in_one_buffer_is_taken_whole_unless_it_has_gaps():
    X = np.asfortranarray(np.random.default_rng(0).random((SMALL_FRAME_ROWS + 1, 3)))
    frame = pl.DataFrame(X, orient="row")
    assert_array_equal(read_table(frame).data, X, strict=True)
    frame[7, 1] = None
    assert np.isnan(read_table(frame).column(1)).nonzero()[0].tolist() == [7]


@pytest.mark.parametrize("n_rows", [1, FEW_ROWS + 1])
@pytest.mark.parametrize(
    "form",
    [
        lambda red: pd.DataFrame({"a": pd.Categorical(red)}),
        lambda red: pd.DataFrame({"a": pd.Categorical(red, ["red", "pink", "green", "blue"])}),
        lambda red: pd.DataFrame({"a": red}),
        lambda red: pl.DataFrame({"a": red}, {"a": pl.Categorical}),
        lambda red: pl.DataFrame({"a": red}, {"a": pl.Enum(["red", "blue"])}),
    ],
    ids=["one level", "other levels", "text", "polars categorical", "polars enum"],
)
def test_categories_are_matched_by_value(form, n_rows):
    schema = read_table(pd.DataFrame({"a": ["blue", "green", "red"]})).schema
    assert_array_equal(schema.read(form(["red"] * n_rows)).column(0), [2] * n_rows)


ORDER = ["low", "mid", "high"]
ORDERED = pd.DataFrame({"a": pd.Categorical(["high", "low"], ORDER, ordered=True)})


@pytest.mark.parametrize(
    "given",
    [ORDERED, pa.table(ORDERED), pl.DataFrame({"a": ["high", "low"]}, {"a": pl.Enum(ORDER)})],
)
def test_ordered_categories_keep_their_order(given):
    table = read_table(given)
    assert table.schema.columns[0].state() == ("a", "category", ["low", "high"], True)
    assert_array_equal(table.column(0), [1, 0])


def test_chunks_with_different_dictionaries_are_joined():
    chunks = [pa.array(words).dictionary_encode() for words in (["b", "a"], ["c", "b"])]
    assert_array_equal(
        read_table(pa.table({"a": pa.chunked_array(chunks)})).column(0), [1, 0, 2, 1]
    )


def test_intervals_are_categories_named_by_their_text():
    frame = pd.DataFrame({"a": pd.cut([12, 1, 7], [0, 5, 10, 15])})
    schema = read_table(frame).schema
    assert schema.columns[0].levels.tolist() == ["(0, 5]", "(5, 10]", "(10, 15]"]
    assert_array_equal(schema.read(frame).column(0), [2, 0, 1])


def test_dates_may_be_declared_categories():
    schema = read_table([[date(2024, 1, 2)], [NOON]], [0]).schema
    assert schema.columns[0].levels.tolist() == ["2024-01-02", "2024-01-02T12:00"]
    assert_array_equal(schema.read(pl.DataFrame({"a": [TOKYO]})).column(0), [1])


@pytest.mark.parametrize("n_rows", [1, FEW_ROWS])
def test_integer_categories_match_floats(n_rows):
    schema = read_table(np.array([[0], [20]]), [0]).schema
    floats = np.tile([[20.0], [nan], [-0.0]], (n_rows, 1))
    assert_array_equal(schema.read(floats).column(0), [1, nan, 0] * n_rows)


def test_an_instant_has_the_same_bits_in_every_unit():
    times = np.random.default_rng(0).integers(-4 * 10**12, 4 * 10**12, (200, 1)).astype("M8[ms]")
    days = read_table(times).column(0)
    for other in times.astype("M8[ns]"), times.tolist(), pd.DataFrame(times).astype(object):
        assert_array_equal(read_table(other).column(0), days)
    assert_array_equal(format_days(days).astype("M8[ms]"), times[:, 0])


def test_every_kind_of_gap_is_missing():
    gaps = [None, nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), np.float32("nan"), Decimal("nan")]
    for value, code in [("a", 0), (2, 2), (True, 0), (NOON, 19724.5)]:
        assert_array_equal(read_table([[v] for v in [*gaps, value]]).column(0), [nan] * 7 + [code])


def test_unseen_categories_give_one_warning():
    schema = read_table(pd.DataFrame({"a": ["x", "y"], "b": [True, True]})).schema
    with pytest.warns(UserWarning, match="'a' has 'z'; column 'b' has False") as caught:
        table = schema.read(pd.DataFrame({"a": ["z", "y"], "b": [False, True]}))
    assert len(caught) == 1
    assert_array_equal(table.data, [[nan, 1], [nan, 0]])


def test_a_column_that_was_empty_takes_anything():
    schema = read_table([[None, 1], [None, 2]]).schema
    assert_array_equal(schema.read([["late", 3]]).data, [[nan], [3]])


@each_library
def test_columns_are_matched_by_name(library):
    schema = read_table(library({"a": [0.0], "b": [1.0]})).schema
    assert schema.names.tolist() == ["a", "b"]
    table = schema.read(library({"b": [1.0], "spare": [[1, 2]], "a": [0.0]}))
    assert (table.column(0), table.column(1)) == (0, 1)
    with pytest.raises(ValueError, match="lacks columns that the model was fitted on: 'a'"):
        schema.read(library({"b": [1.0], "c": [0.0]}))


@pytest.mark.parametrize("labels", [[0, 1], [2020, 2021], [("a", 1), ("a", 2)], ["a", 1]])
def test_labels_need_not_be_strings(labels):
    frame = pd.DataFrame([[5, 6]], columns=labels)
    table = read_table(frame).schema.read(frame.iloc[:, ::-1])
    assert (table.column(0), table.column(1)) == (5, 6)


def test_repeated_names_work_only_in_the_same_order():
    frame = pd.DataFrame([[1, "x", 3]], columns=["a", "a", "b"])
    schema = read_table(frame).schema
    assert_array_equal(schema.read(frame).data, [[1, 0, 3]])
    with pytest.raises(ValueError, match="several are called 'a'"):
        schema.read(frame.iloc[:, ::-1])


def test_a_structured_array_has_named_columns():
    table = read_table(np.array([("b", 1.5), ("a", 2.5)], dtype=[("word", "U1"), ("x", "f8")]))
    assert table.schema.names.tolist() == ["word", "x"]
    assert_array_equal(table.data, [[1, 0], [1.5, 2.5]])


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (1.5, ["2", "n/a"], "held numbers in fit, but now holds text: 'n/a'"),
        (1.5, ["2"], "held numbers in fit, but now holds text: '2'"),
        (1.5, [NOON], "held numbers in fit, but now holds dates"),
        (NOON, ["2024-01-02"], "held dates in fit, but now holds text"),
        (NOON, [3], "held dates in fit, but now holds numbers"),
    ],
)
@each_library
def test_a_column_that_changes_kind_is_refused(library, fitted, given, message):
    schema = read_table(library({"a": [fitted]})).schema
    with pytest.raises(ValueError, match=f"'a' {message}"):
        schema.read(library({"a": given}))


@each_library
def test_a_row_alone_reads_as_it_does_in_a_batch(library):
    n_rows = FEW_ROWS + 1
    steps = np.arange(n_rows)
    columns = {
        "id": 2**60 + steps,
        "x": steps / 3,
        "word": ["a", None, "b"] * (n_rows // 3),
        "flag": steps % 2 == 0,
        "span": steps.astype("m8[us]") * 10**9,
        "time": (steps * 12_345_678_901).astype("M8[ns]"),
    }
    for width in range(2, len(columns) + 1):
        frame = library(dict(list(columns.items())[:width]))
        table = read_table(frame, ["id"])
        for row in range(3):
            alone = table.schema.read(frame[row : row + 1])
            for index in range(width):
                assert_array_equal(alone.column(index), table.column(index)[row])


@each_library
@pytest.mark.parametrize("n_rows", [2, FEW_CELLS, SMALL_FRAME_ROWS + 1])
def test_numeric_columns_of_several_dtypes_keep_their_values(library, n_rows):
    columns = {"a": np.full(n_rows, 2**24 + 1, "i4"), "b": np.full(n_rows, 0.1, "f4")}
    table = read_table(library(columns))
    for read in table, table.schema.read(library(columns)):
        assert_array_equal([read.column(0), read.column(1)], list(columns.values()))
    with pytest.raises(ValueError, match="'a' holds integers"):
        read_table(library(columns | {"a": 2**60 + np.arange(n_rows)}))
