"""The worked examples of Zhou's Machine Learning, chapter 4, and of Quinlan's weather table."""

import json

import numpy as np
import pandas as pd
import pytest

from fastml.tree import C45Classifier, DecisionTreeClassifier, ID3Classifier, split_scores

YES, NO = "是", "否"


@pytest.fixture
def expected(data_folder):
    return json.loads((data_folder / "textbook" / "expected.json").read_text("utf-8"))


@pytest.fixture
def read(data_folder):
    def read_table(name, *, numbered=False):
        folder = data_folder / "textbook" / name.partition("_")[0]
        X = pd.read_csv(folder / f"{name}.csv")
        y = X.pop(X.columns[-1])
        return X if numbered else X.drop(columns="编号", errors="ignore"), y

    return read_table


def assert_values(scores, field, published):
    for name, value in published.items():
        exact = value["recomputed"] if isinstance(value, dict) else value
        assert getattr(scores[name], field) == pytest.approx(exact, rel=1e-12, abs=1e-14), name


def nested(model, labels=None, node=0):
    """The tree in the form that the expected ones have."""
    tree, labels = model.tree_, model.classes_ if labels is None else labels
    majority = labels[tree.value[node].argmax()]
    if tree.is_leaf[node]:
        return majority
    column, children = model.schema_.columns[tree.feature[node]], tree.children(node)
    found = {"split": column.name, "majority": majority}
    if np.ptp(tree.value[node]) == 0:
        found["majority_is_tied"] = True
    if column.is_categorical:
        met = dict(zip(tree.branch_levels[children], children, strict=True))
        names = [str(x).upper() if column.kind == "boolean" else x for x in column.levels]
        branches = {name: met.get(code, children[0]) for code, name in enumerate(names)}
    else:
        found["threshold"] = round(tree.threshold[node], 9)
        branches = dict(zip(["<=", ">"], children, strict=True))
    return found | {"children": {k: nested(model, labels, n) for k, n in branches.items()}}


def test_watermelon_gains(expected, read):
    X, y = read("watermelon_2.0", numbered=True)
    book, scores = (
        expected["watermelon_2.0_gain"],
        split_scores(X, y, categorical_features=["编号"]),
    )
    assert_values(scores, "score", book["gain"])
    assert_values(scores, "intrinsic_value", book["intrinsic_value"])
    entropy = ID3Classifier().fit(X, y).tree_.impurity[0]
    assert entropy == pytest.approx(book["entropy"]["recomputed"])
    clear = X["纹理"] == "清晰"
    scores = split_scores(X[clear], y[clear])
    assert_values(scores, "score", book["gain_within_texture_clear"]["gain"])
    assert scores["纹理"].score == 0


def test_watermelon_gain_ratios_and_gini_indices(expected, read):
    book, (X, y) = expected["watermelon_2.0_other_criteria"], read("watermelon_2.0")
    assert_values(split_scores(X, y, "gain_ratio"), "score", book["gain_ratio"])
    assert_values(split_scores(X, y, "gain_ratio"), "intrinsic_value", book["intrinsic_value"])
    assert_values(split_scores(X, y, "gini"), "child_impurity", book["gini_index_multiway"])


def test_watermelon_thresholds(expected, read):
    book, scores = expected["watermelon_3.0_gain"], split_scores(*read("watermelon_3.0"))
    assert_values(scores, "score", book["gain"])
    assert_values(scores, "threshold", book["threshold"])
    assert scores["纹理"].threshold is None


def test_watermelon_with_gaps(expected, read):
    book, (X, y) = expected["watermelon_2.0_alpha_gain"], read("watermelon_2.0_alpha")
    assert_values(split_scores(X, y), "score", book["gain"])
    known = X["色泽"].notna()
    colour = split_scores(X[known], y[known])["色泽"]
    assert colour.score == pytest.approx(book["gain_of_color_on_known_rows"]["recomputed"])
    assert colour.score + split_scores(X, y)["色泽"].child_impurity == pytest.approx(
        book["entropy_of_rows_with_known_color"]["recomputed"]
    )
    model = ID3Classifier().fit(X, y)
    tree, texture = model.tree_, model.schema_.columns[model.tree_.feature[0]]
    assert texture.name == "纹理"
    for level, child in zip(texture.levels, tree.children(0), strict=True):
        shared = tree.weighted_n_node_samples[child] - (X["纹理"] == level).sum()
        share = book["weights_of_rows_8_and_10_below_root"][level]["recomputed"]
        assert shared == pytest.approx(2 * share)


@pytest.mark.parametrize(
    ("name", "key"),
    [("watermelon_2.0", "watermelon_2.0_id3_tree"), ("watermelon_3.0", "watermelon_3.0_tree")],
)
def test_watermelon_trees(expected, read, name, key):
    X, y = read(name)
    assert nested(ID3Classifier().fit(X, y == NO), [YES, NO]) == expected[key]["tree"]


@pytest.mark.parametrize(
    ("pruning", "name"), [(None, "unpruned"), ("pre", "pre_pruned"), ("post", "post_pruned")]
)
def test_watermelon_pruning(expected, read, pruning, name):
    (X, y), (X_val, y_val) = read("watermelon_2.0_train"), read("watermelon_2.0_valid")

    def fit_and_score(columns, second_class, **limits):
        rows = {"X_val": X_val, "y_val": y_val == second_class} if pruning else {}
        model = ID3Classifier(pruning=pruning, **limits).fit(X[columns], y == second_class, **rows)
        return model, model.score(X_val, y_val == second_class)

    book, columns = expected["watermelon_2.0_pruning"], ["脐部", *X.columns.drop("脐部")]
    accuracies = {key: value["recomputed"] for key, value in book["validation_accuracy"].items()}
    model, accuracy = fit_and_score(columns, NO)
    assert nested(model, [YES, NO]) == book[f"{name}_tree"]
    assert accuracy == pytest.approx(accuracies[name])
    assert fit_and_score(columns, NO, min_samples_split=11)[1] == accuracies["single_leaf"]
    assert_values(split_scores(X, y), "score", book["root_gain_recomputed"])
    for variant in expected["watermelon_2.0_pruning_other_tie_rules"]["variants"].values():
        second_class = NO if variant["class_ties_to"] == YES else YES
        model, accuracy = fit_and_score(variant["column_order"], second_class)
        assert pruning or model.feature_names_in_[model.tree_.feature[0]] == variant["root"]
        assert accuracy == pytest.approx(variant[name])


def test_watermelon_after_the_first_cut(expected, read):
    """The first cut takes the one split at depth 3."""
    (X, y), (X_val, y_val) = read("watermelon_2.0_train"), read("watermelon_2.0_valid")
    model = ID3Classifier(max_depth=3).fit(X[["脐部", *X.columns.drop("脐部")]], y == NO)
    book = expected["watermelon_2.0_pruning"]["validation_accuracy"]
    assert model.score(X_val, y_val == NO) == book["after_first_post_pruning_step"]["recomputed"]


def test_weather_scores(expected, read):
    (X, y), book = read("weather_nominal"), expected["weather_trees"]["nominal"]
    assert_values(split_scores(X, y), "score", expected["weather_gain"]["gain"])
    assert_values(split_scores(X, y), "intrinsic_value", book["intrinsic_value"])
    assert_values(split_scores(X, y, "gain_ratio"), "score", book["gain_ratio"])
    entropy = expected["weather_gain"]["entropy"]["recomputed"]
    assert ID3Classifier().fit(X, y).tree_.impurity[0] == pytest.approx(entropy)


@pytest.mark.parametrize("kind", ["nominal", "numeric"])
@pytest.mark.parametrize(
    "model",
    [
        ID3Classifier(),
        C45Classifier(),
        DecisionTreeClassifier(criterion="entropy", categorical_split="multiway"),
    ],
    ids=repr,
)
def test_weather_trees(expected, read, kind, model):
    assert nested(model.fit(*read(f"weather_{kind}"))) == expected["weather_trees"][kind]["tree"]
