"""Text that was not meant as categories is refused by name."""

from io import StringIO

import pandas as pd
import pytest

from fastml._core.schema import read_table
from fastml._core.text import IDENTIFIER_ROWS

NUMBERS = [
    "1,5",
    "1 234,5",
    "1\u00a0234,5",
    "1,234.50",
    "1'234",
    "12%",
    "12.5 kg",
    "21\u00b0C",
    "12,5 %",
    "$5",
    "-$5",
    "5 \u20ac",
    "(5.00)",
    "\u22123",
    " 7 ",
    "1e-3",
    "007",
    "<0.5",
]
DATES = [
    "2024-01-02",
    "2024-01-02T03:04:05Z",
    "2024-01-02 03:04:05+01:00",
    "1/2/2024",
    "02.01.2024",
    "1/2/24 3:04 PM",
    "2 Jan 2024",
    "January 2, 2024",
    "02-Jan-24",
    "12:30",
]
WORDS = [
    "N14228",
    "9E",
    "5th-6th",
    "10th",
    "18-25",
    "36 months",
    "<=50K",
    "May",
    "A1",
]


def read(values, **options):
    return read_table(pd.DataFrame({"price": values}), **options)


@pytest.mark.parametrize(
    ("text", "form"), [(v, "numbers") for v in NUMBERS] + [(v, "dates") for v in DATES]
)
def test_numbers_and_dates_as_text_are_refused_unless_declared(text, form):
    with pytest.raises(ValueError, match=f"'price' is text, but holds mostly {form}") as error:
        read([text, text, "other"])
    assert repr(text) in str(error.value)
    assert read([text], categorical_features=["price"]).schema.n_levels == 1
    assert read(pd.Categorical([text])).schema.n_levels == 1


@pytest.mark.parametrize("word", WORDS)
def test_words_are_categories(word):
    assert read([word, word, "1"]).schema.n_levels == 2


def test_markers_of_gaps_among_words_are_levels():
    assert read(["?", "?", "none", "", "red"]).schema.n_levels == 4


@pytest.mark.parametrize("values", [["1", "2", "n/a"], [1.5, 2, "n/a"], ["1", "n/a", "n/a", "n/a"]])
def test_the_stray_value_among_numbers_is_shown(values):
    with pytest.raises(ValueError, match=r"mostly numbers.*other values are 'n/a'.*na_values"):
        read(values)


def test_identifiers_are_refused_over_hundreds_of_rows():
    names = [f"user{row}" for row in range(IDENTIFIER_ROWS)]
    with pytest.raises(ValueError, match="'price' is text that is nearly all unique"):
        read(names)
    assert read(names[1:]).schema.n_levels == IDENTIFIER_ROWS - 1
    assert read(names * 2).take(range(IDENTIFIER_ROWS)).schema.n_levels == IDENTIFIER_ROWS


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("town;price\nA;1,5\nB;1200\n", {"decimal": ","}),
        ("town;price\nA;1.5\nB;1,200\n", {"thousands": ","}),
        ("town;price\nA;1.5\nB;1200\nC;-\n", {"na_values": "-"}),
    ],
)
def test_a_misread_csv_is_refused_and_the_remedy_works(text, remedy):
    with pytest.raises(ValueError, match=f"'price'.*{next(iter(remedy))}="):
        read_table(pd.read_csv(StringIO(text), sep=";"))
    table = read_table(pd.read_csv(StringIO(text), sep=";", **remedy))
    assert table.column(1)[:2].tolist() == [1.5, 1200]


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("price", ["1.5", "1,5"])
def test_a_csv_read_with_the_wrong_separator_is_refused(separator, price):
    text = f"town count price\nA 2 {price}\n".replace(" ", separator)
    with pytest.raises(ValueError, match="not to have been split"):
        read_table(pd.read_csv(StringIO(text)))


def test_both_spellings_of_an_accent_are_one_level():
    table = read(["Z\u00fcrich", "Zu\u0308rich", "Bern"])
    assert table.column(0).tolist() == [1, 1, 0]
    assert table.schema.read([["Zu\u0308rich"]]).column(0) == 1


def test_many_rare_numbers_outvote_one_common_word():
    numbers = [str(number) for number in range(10)]
    assert read(["free"] * 10 + numbers).schema.n_levels == 11
    with pytest.raises(ValueError, match="mostly numbers"):
        read(["free"] * 9 + numbers)


@pytest.mark.parametrize("stray", ["red ", " red", "red\u00a0", "red\r"])
def test_a_stray_space_does_not_make_a_new_category(stray):
    frame = pd.DataFrame({"colour": ["red", "blue", stray, "red"]})
    with pytest.raises(ValueError, match=r"'colour' has values that differ only in .*str\.strip"):
        read_table(frame)
    for table in read_table(frame, ["colour"]), read_table(frame.astype("category")):
        assert set(table.schema.special[0].levels) == {"red", "blue", stray}


def test_spaces_around_every_value_do_no_harm():
    table = read_table(pd.read_csv(StringIO("size, colour\n1, red\n2, blue\n3, red\n")))
    assert table.schema.special[1].levels.tolist() == [" blue", " red"]
