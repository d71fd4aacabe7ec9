import io
import itertools
import json
import operator
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

from fastml.ensemble import RandomForestRegressor
from fastml.exceptions import NotFittedError
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text

both_exports = pytest.mark.parametrize("export", [export_text, export_graphviz])
NAN = np.nan


def branches(column, y, **options):
    """Return the conditions in the text of a tree on one column, called x."""
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"x": column}), y)
    return re.findall(r"--- (x .*)", export_text(tree, **options))


@pytest.fixture(scope="module", params=["DecisionTreeClassifier", "DecisionTreeRegressor"])
def twins(request):
    """The same tree, from fastml and from scikit-learn."""
    rng = np.random.default_rng(0)
    X = rng.integers(10, 200, (600, 3)) / 2
    y, weights = X @ [3, 2, 1] + rng.normal(0, 60, 600), None
    if request.param == "DecisionTreeClassifier":
        y, weights = np.array(["a", "b", "c"])[np.digitize(y, [260, 370])], rng.uniform(1, 2, 600)
    classes = globals()[request.param], getattr(sklearn.tree, request.param)
    return [cls(max_depth=3, min_samples_leaf=40).fit(X, y, weights) for cls in classes]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 0},
        {"max_depth": 1, "spacing": 1},
        {"decimals": 4, "show_weights": True},
        {"feature_names": np.array(["u", "v", "w"]), "class_names": ["A", "B", "C"]},
    ],
    ids=str,
)
def test_text_of_a_numeric_tree_is_scikit_learns(twins, options):
    assert export_text(twins[0], **options) == sklearn.tree.export_text(twins[1], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"class_names": True},
        {"class_names": True, "special_characters": True, "node_ids": True},
        {"class_names": ["A", "B", "C"], "feature_names": ["u", "v", "w"], "label": "root"},
        {"class_names": True, "label": "none", "impurity": False, "proportion": True},
        {"class_names": True, "rotate": True, "rounded": True, "precision": 5, "fontname": "Times"},
        {"class_names": True, "filled": True, "leaves_parallel": True, "max_depth": 1},
        {"class_names": True, "filled": True, "leaves_parallel": True},
    ],
    ids=str,
)
def test_dot_of_a_numeric_tree_is_scikit_learns_to_a_shade(twins, options):
    ours = export_graphviz(twins[0], **options)
    theirs = sklearn.tree.export_graphviz(twins[1], **options).replace("-0.0", "0.0")
    colour = re.compile(r'fillcolor="#(\w+)"')
    assert colour.sub("", ours) == colour.sub("", theirs)
    shades = [list(bytes.fromhex("".join(colour.findall(text)))) for text in (ours, theirs)]
    assert shades[0] == pytest.approx(shades[1], abs=1)


@both_exports
def test_the_models_own_names_are_the_default(export):
    frame = pd.DataFrame({"length": 1, "colour": ["red", "blue"]})
    frame["colour"] = pd.Categorical(frame["colour"], ordered=True)
    text = export(DecisionTreeClassifier().fit(frame, ["stop", "go"]))
    assert re.search(r"colour <= blue.*class(:| =) go.*class(:| =) stop", text, re.DOTALL)


def test_graphviz_can_leave_classes_out():
    tree = DecisionTreeClassifier().fit([[0], [1]], ["stop", "go"])
    assert "class" not in export_graphviz(tree, class_names=False)


@pytest.mark.parametrize(
    ("column", "y", "expected"),
    [
        (list("abcd"), [0, 1, 0, 1], ["x in {a, c}", "x in {b, d}"]),
        (list("abc"), [0, 1, 9], ["x in {a, b}", "x = a", "x = b", "x = c"]),
        (["a,b", "", " c", "{d}"], [0, 0, 0, 1], ["x in {'', ' c', 'a,b'}", "x = '{d}'"]),
        ([True, False], [1, 0], ["x = False", "x = True"]),
        ([True, False], [0, 1], ["x = True", "x = False"]),
        (
            pd.Categorical(["S", "M", "L"], ["XS", "S", "M", "L"], ordered=True),
            [0, 0, 1],
            ["x <= M", "x >  M"],
        ),
        (
            pd.to_datetime(["2024-02-28", "2024-03-01"]),
            [0, 1],
            ["x <= 2024-02-29", "x >  2024-02-29"],
        ),
        (
            pd.to_datetime(["1969-07-20 20:00", "1969-07-20 20:34"]),
            [0, 1],
            ["x <= 1969-07-20T20:17", "x >  1969-07-20T20:17"],
        ),
        (pd.to_timedelta([1, 2], "D"), [0, 1], ["x <= 1.50 days", "x >  1.50 days"]),
        (pd.to_timedelta([-9, -1], "min"), [0, 1], ["x <= -5.00 minutes", "x >  -5.00 minutes"]),
        (pd.to_timedelta([2, 4], "ms"), [0, 1], ["x <= 0.003 seconds", "x >  0.003 seconds"]),
    ],
)
def test_each_kind_of_column_is_written_in_its_own_terms(column, y, expected):
    assert branches(column, y) == expected


@pytest.mark.parametrize("n_levels", [30, 100])
def test_long_lists_of_levels_are_turned_round_or_cut(n_levels):
    codes = np.arange(n_levels).repeat(20)
    column = pd.Categorical(codes)
    assert branches(column, codes < 2) == ["x not in {0, 1}", "x in {0, 1}"]
    listed = "{0, 1, 2, 3, 4, 5, 6, 7, ... 4 more}"
    assert branches(column, codes < 12) == [f"x not in {listed}", f"x in {listed}"]


@pytest.mark.parametrize(
    ("column", "y", "expected"),
    [
        ([1, 5, 5], [0, 1, 1], ["x <= 3.00", "x >  3.00"]),
        ([1, NAN, 5, 5], [0, 0, 1, 1], ["x <= 3.00 or missing", "x >  3.00"]),
        ([1, 1, 1, 5, NAN], [0, 0, 0, 1, 1], ["x <= 3.00", "x >  3.00 or missing"]),
        ([7, 7, NAN, NAN], [0, 0, 1, 1], ["x is not missing", "x is missing"]),
        (["a", "b", None], [1, 1, 0], ["x is missing", "x is not missing"]),
        (["a", None, "b", "b"], [0, 0, 1, 1], ["x = a or missing", "x = b"]),
        ([1, 5, NAN], [0, 1, 9], ["x is not missing", "x <= 3.00", "x >  3.00", "x is missing"]),
    ],
)
def test_gaps_are_mentioned_where_they_were_learned_and_can_arrive(column, y, expected):
    assert branches(column, y) == expected


def test_show_missing_mentions_gaps_everywhere():
    assert branches([1, 1, 5], [0, 0, 1], show_missing=True) == [
        "x <= 3.00 or missing",
        "x >  3.00",
    ]


def holds(condition, row):
    """Read one line of text as a person would."""
    name, relation, value, gaps = re.fullmatch(
        r"(\w+) (<=|> |=|in|not in|is not|is) (.+?)( or missing)?", condition
    ).groups()
    if value == "missing":
        return pd.isna(row[name]) == (relation == "is")
    if pd.isna(row[name]):
        return bool(gaps)
    if relation in ("<=", "> "):
        return (operator.le if relation == "<=" else operator.gt)(row[name], float(value))
    return (str(row[name]) in value.strip("{}").split(", ")) != (relation == "not in")


def test_following_the_text_gives_the_trees_predictions():
    rng = np.random.default_rng(0)
    grid = itertools.product([*"abcdefghijkl", None], [0, 1, 2, 3, NAN], [True, False, None])
    rows = pd.DataFrame(grid, columns=["letter", "number", "flag"])
    seen = rows.sample(120, random_state=0)
    tree = DecisionTreeRegressor().fit(seen, rng.integers(10, 99, 120))
    lines = export_text(tree, max_depth=None, show_missing=True).splitlines()
    for row, prediction in zip(rows.to_dict("records"), tree.predict(rows), strict=True):
        depth, found = 0, []
        for line in lines:
            indent, text = line.split("|--- ")
            depth = min(depth, len(indent) // 4)
            if depth == len(indent) // 4:
                if text.startswith("value"):
                    found.append(float(text[8:-1]))
                else:
                    depth += holds(text, row)
        assert found == [pytest.approx(prediction, abs=0.005)]


@pytest.mark.parametrize(
    ("column", "decimals", "expected"),
    [
        ([2e-9, 3e-9], 2, "2.5e-09"),
        ([-0.004, -0.002], 2, "-0.003"),
        ([1.7e9 + 1, 1.7e9 + 2], 2, "1700000001.50"),
        ([1e300, 3e300], 2, "2e+300"),
        ([0, 1], 0, "0.5"),
        ([-1, 1], 1, "0.0"),
        ([1.2341, 1.2343], 2, "1.23"),
    ],
)
def test_thresholds_get_the_digits_that_they_need(column, decimals, expected):
    assert branches(column, [0, 1], decimals=decimals)[0] == f"x <= {expected}"


def test_thresholds_on_one_path_stay_apart():
    found = branches(50 + np.array([0, 2, 4]) / 1000, [0, 1, 9])
    assert found == ["x <= 50.003", "x <= 50.001", "x >  50.001", "x >  50.003"]


@both_exports
def test_tiny_targets_do_not_print_as_zero(export):
    text = export(DecisionTreeRegressor().fit([[2e-9], [3e-9]], [4e-12, 7e-12]))
    assert re.search(r"<= 2\.5e-09.*4e-12.*7e-12", text, re.DOTALL)


def test_a_tree_of_one_leaf():
    tree = DecisionTreeClassifier().fit([[0]], ["only"])
    assert export_text(tree) == "|--- class: only\n"
    assert 'class = only", fillcolor="#e68139"' in export_graphviz(tree, filled=True)


def test_a_tree_deeper_than_the_recursion_limit():
    depth = sys.getrecursionlimit() + 200
    tree = DecisionTreeClassifier().fit(np.arange(depth + 1)[:, None], np.arange(depth + 1) % 2)
    assert tree.get_depth() == depth
    assert export_text(tree, max_depth=None).count("class") == depth + 1
    assert f"truncated branch of depth {depth}" in export_text(tree, max_depth=0)
    assert export_graphviz(tree).count("->") == 2 * depth


AWKWARD = ['say "hi"', "back\\", r"\N \n \l \\", "<b>&amp;</b> & &#35;", "{0}|]", "größe 'ü' 名"]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("special_characters", [False, True])
@pytest.mark.parametrize("text", [*AWKWARD, "two\nlines", "\nbell\a\x00\r"], ids=ascii)
def test_graphviz_draws_the_users_text_as_it_is(text, special_characters):
    frame = pd.DataFrame({text: pd.Categorical([f"a{text}a", "b"], ordered=True), "other": 0})
    tree = DecisionTreeClassifier().fit(frame, [f"a{text}a", "b"])
    dot = export_graphviz(tree, special_characters=special_characters, fontname=text)
    drawn = subprocess.run(["dot", "-Tjson"], input=dot.encode(), capture_output=True, check=True)
    root = json.loads(drawn.stdout)["objects"][0]
    rows = "\n".join(step["text"] for step in root["_ldraw_"] if step["op"] == "T")
    shown = text.replace("\a\x00\r", r"\x07\x00\r")
    level = f"a{shown}a".replace("\n", r"\n")
    assert re.match(f"{re.escape(shown.strip())} (<=|≤) '?{re.escape(level)}'?\n", rows)
    assert rows.endswith(f"class = a{shown}a")


def test_text_keeps_one_line_a_branch():
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"a\nb": ["c\rd", "e\\"]}), ["f\u2028", "{}"])
    assert sorted(export_text(tree).splitlines()) == [
        r"|   |--- class: f\u2028",
        "|   |--- class: {}",
        r"|--- a\nb = c\rd",
        "|--- a\\nb = e\\",
    ]


def test_dot_goes_to_a_path_or_an_open_file(tmp_path):
    tree, file = DecisionTreeClassifier().fit([[0], [1]], ["né", "名"]), io.StringIO()
    for target in (tmp_path / "a.dot", str(tmp_path / "b.dot"), file):
        assert export_graphviz(tree, target) is None
    written = [path.read_text("utf-8") for path in tmp_path.iterdir()]
    assert [*written, file.getvalue()] == [export_graphviz(tree)] * 3


@both_exports
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_names": ["a", "b"]}, "feature_names has 2 names, but the tree has 1 columns"),
        ({"feature_names": "a"}, "feature_names must be a list"),
        ({"class_names": ["a"]}, "class_names has 1 names, but the tree has 2 classes"),
        ({"max_depth": -1}, "'max_depth' parameter of export_"),
    ],
)
def test_bad_options_are_refused_by_name(export, options, message):
    with pytest.raises(ValueError, match=message):
        export(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), **options)


@both_exports
def test_only_a_fitted_tree_is_taken(export):
    with pytest.raises(NotFittedError):
        export(DecisionTreeRegressor())
    with pytest.raises(TypeError, match="estimators_"):
        export(RandomForestRegressor(1).fit([[0]], [0]))
