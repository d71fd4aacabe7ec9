"""Rules, and how each export describes multiway, fractional and oblique splits."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from fastml.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    ObliqueTreeClassifier,
    export_graphviz,
    export_rules,
    export_text,
)
from tests.tree_samples import CATEGORIES, draw_mixed, generator


@pytest.fixture(scope="module")
def melons():
    rows = (
        [("清晰", "青绿")] * 3
        + [("清晰", "乌黑")]
        + [("模糊", c) for c in ["青绿"] * 8 + ["浅白", "红"]]
    )
    X = pd.DataFrame(rows, columns=["纹理", "色泽"])
    return ID3Classifier().fit(X, list("好好好中") + ["坏"] * 10)


def test_text_of_a_multiway_tree(melons):
    assert export_text(melons).splitlines() == [
        "|--- 纹理 = 模糊",
        "|   |--- class: 坏",
        "|--- 纹理 = 清晰",
        "|   |--- 色泽 = 乌黑",
        "|   |   |--- class: 中",
        "|   |--- 色泽 = 青绿",
        "|   |   |--- class: 好",
        "|   |--- 色泽 in {浅白, 红}",
        "|   |   |--- class: 好",
    ]
    assert "truncated branch of depth 2" in export_text(melons, max_depth=0)
    assert export_text(melons, show_missing=True).count("or missing") == 4


def test_rules_of_a_multiway_tree(melons):
    assert export_rules(melons).splitlines() == [
        "if 纹理 = 模糊 then 坏 (support 10, confidence 100.0%)",
        "if 纹理 = 清晰 and 色泽 = 乌黑 then 中 (support 1, confidence 100.0%)",
        "if 纹理 = 清晰 and 色泽 = 青绿 then 好 (support 3, confidence 100.0%)",
        "if 纹理 = 清晰 and 色泽 in {浅白, 红} then 好 (support 0, confidence 75.0%)",
    ]


def test_rules_of_a_regressor_and_of_a_lone_leaf():
    tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [np.nan]], [1, 2, 9], [1, 1, 0.5])
    assert export_rules(tree, decimals=1).splitlines() == [
        "if feature_0 is not missing then 1.5 (support 2, deviation 0.5)",
        "if feature_0 is missing then 9.0 (support 0.5, deviation 0.0)",
    ]
    leaf = ID3Classifier().fit([[0]] * 4, [0, 1, 1, 1])
    assert export_rules(leaf, class_names=["n", "y"]) == "always y (support 4, confidence 75.0%)\n"


def rows_that_meet(clause, frame):
    """Read one condition of a rule as Python."""
    clause = clause.strip("()")
    clause = re.sub(r"^(.*?)(\w)((?: not)? \S+ [^a-z]*) or missing$", r"\1\2\3 or \2 != \2", clause)
    clause = re.sub(
        r"(\w) is (not )?missing", lambda m: f"{m[1]} {'!='[bool(m[2])]}= {m[1]}", clause
    )
    clause = re.sub(r"(\w) not in ([^}]*})", r"(\1 == \1 and \1 not in \2)", clause)
    code = compile(clause.replace(" = ", " == "), "rule", "eval")
    return np.array([eval(code, row) for row in frame.to_dict("records")])


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeRegressor(max_depth=6),
        DecisionTreeClassifier(categorical_split="multiway"),
        ObliqueTreeClassifier(min_samples_leaf=3),
    ],
    ids=repr,
)
def test_each_rule_picks_out_the_rows_of_its_leaf(model):
    X, y = draw_mixed(generator("rules"), 200, 3)
    frame = pd.DataFrame(X, columns=list("abcde"))
    if isinstance(model, ObliqueTreeClassifier):
        frame["b"] = 1e6 + 300 * frame["b"].fillna(0)
    model.set_params(categorical_features=CATEGORIES).fit(frame, y)
    leaves, found = model.apply(frame), []
    for rule in export_rules(model, show_missing=True).splitlines():
        clauses = re.match("if (.*) then", rule)[1].split(" and ")
        subjects = re.findall(r"\b[a-e]\b", " ".join(c for c in clauses if " * " not in c))
        assert len(subjects) == len(set(subjects)), rule
        rows = np.all([rows_that_meet(c, frame) for c in clauses], axis=0)
        assert f"support {rows.sum()}," in rule
        found += set(leaves[rows])
    assert sorted(found) == sorted(set(leaves))


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("special_characters", [False, True])
def test_graphviz_draws_odd_names_as_they_are(special_characters):
    def drawn(model):
        dot = export_graphviz(model, special_characters=special_characters, filled=True)
        layout = subprocess.run(
            ["dot", "-Tjson"], input=dot.encode(), capture_output=True, check=True
        )
        parts = json.loads(layout.stdout)
        steps = [
            step for part in parts["objects"] + parts["edges"] for step in part.get("_ldraw_", [])
        ]
        return {step["text"] for step in steps if "text" in step}

    name, levels = '"名" [a] <b>', ['x"] ; y', "<i>é</i>", "\\N &amp;"]
    assert {name, *levels} <= drawn(ID3Classifier().fit(pd.DataFrame({name: levels}), [0, 1, 2]))
    X = pd.DataFrame({name: [0, 1, 2, 0, 1.5, 3], "]\\": [2, 1, 0, 3, 1.5, 0]})
    texts = drawn(ObliqueTreeClassifier().fit(X, [0, 0, 0, 1, 1, 1]))
    assert any(text.startswith(f"{name} + ]\\ ") for text in texts)


def test_graphviz_names_a_multiway_column_in_its_box_and_its_levels_on_the_arrows(melons):
    dot = export_graphviz(melons)
    assert '0 [label="纹理\\nentropy = ' in dot
    arrows = re.findall(r'-> \d+ \[label="(.*)"\]', dot)
    assert arrows == ["模糊", "清晰", "乌黑", "青绿", "in {浅白, 红}"]
