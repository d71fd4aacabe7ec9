"""Multiway splits, fractional gaps, and the trees that are made of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array

from fastml.ensemble import AdaBoostClassifier, BaggingClassifier
from fastml.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    ObliqueTreeClassifier,
    split_scores,
)
from tests.family_oracle import shares_by_node
from tests.tree_oracle import assert_same_splits, new_tree
from tests.tree_samples import CATEGORIES, draw_mixed, generator

COLOURS = pd.DataFrame({"colour": ["red", "red", "blue", "blue", "blue"]}), [0, 0, 1, 1, 1]


def test_an_unseen_level_takes_every_branch():
    model, green = ID3Classifier().fit(*COLOURS), pd.DataFrame({"colour": ["green"]})
    with pytest.warns(UserWarning, match="colour"):
        label, shares = model.predict(green), model.predict_proba(green)
    assert label == [1]
    assert_allclose(shares, [[0.4, 0.6]])
    assert split_scores(*COLOURS)["colour"].score == pytest.approx(0.970951, abs=1e-6)
    assert split_scores(*COLOURS, "gain_ratio")["colour"].score == pytest.approx(1)


def test_levels_with_no_rows_in_a_split_share_a_leaf_that_predicts_as_the_split_does():
    X = [["x", "a"]] * 3 + [["x", "b"]] + [["y", level] for level in "aaaaaabbcd"]
    model = ID3Classifier().fit(X, [0, 0, 0, 1] + [2] * 10)
    assert_allclose(model.predict_proba([["x", "c"], ["x", "d"]]), [[0.75, 0.25, 0]] * 2)
    assert (model.get_n_leaves(), model.get_depth()) == (4, 2)
    assert model.tree_.children(1) == [2, 3, 4]
    assert_array_equal(model.tree_.branch_levels[2:5], [-1, 0, 1])
    assert_array_equal(model.decision_path([["x", "b"], ["x", "d"]]).indices, [0, 1, 4, 0, 1, 2])
    assert_allclose(
        model.feature_importances_ * model.tree_.impurity[0], [0.863121, 0.231794], 1e-5
    )


def test_learned_gaps_get_a_branch_or_follow_the_heaviest():
    model, X = DecisionTreeRegressor(categorical_split="multiway"), [["a"], ["b"], ["b"], ["c"]]
    assert model.fit(X, [1, 2, 2, 3]).predict([[None]]) == [2]
    assert model.fit([*X, [None]], [1, 2, 2, 3, 9]).predict([[None]]) == [9]


def test_an_ordered_category_keeps_its_thresholds():
    X = pd.DataFrame({"size": pd.Categorical(list("SML"), list("SML"), ordered=True)})
    assert ID3Classifier().fit(X, [0, 0, 1]).tree_.threshold[0] == 1.5


def test_thousands_of_levels_each_get_a_branch():
    codes = generator("levels").permutation(9000)[:, None] % 3000
    model = ID3Classifier(categorical_features=[0]).fit(codes, codes[:, 0] % 7)
    assert model.get_n_leaves() == 3000
    assert_array_equal(model.predict(codes), codes[:, 0] % 7)


@pytest.mark.parametrize("limit", [2, 3, 7, 20])
def test_multiway_splits_keep_within_the_most_leaves(limit):
    X, y = draw_mixed(generator("leaves"), 500, 3)
    model = ID3Classifier(max_leaf_nodes=limit, categorical_features=CATEGORIES).fit(X, y)
    assert limit - 4 <= model.get_n_leaves() <= limit


def test_c45_wants_two_rows_in_two_branches_and_counts_whole_weights_as_rows():
    X, y, model = [["a"]] * 9 + [["b"], ["c"]], [0] * 9 + [1, 1], C45Classifier(pruning=None)
    assert model.fit(X, y).get_n_leaves() == 1
    assert model.fit(X, y, [1] * 10 + [2]).get_n_leaves() == 3
    assert model.fit([*X, ["c"]], [*y, 1], np.full(12, 1e-3)).get_n_leaves() == 3


def test_c45_does_not_split_noise_on_a_column_of_many_thresholds():
    rng = generator("charge")
    X, y = rng.normal(size=(500, 1)), rng.integers(0, 2, 500)
    assert C45Classifier(pruning=None).fit(X, y).get_n_leaves() == 1
    assert DecisionTreeClassifier(criterion="gain_ratio").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])
def test_a_large_tree_is_the_same_on_any_threads(cls):
    X, y = draw_mixed(generator("threads"), 20_000, 3)
    one, many = (cls(categorical_features=CATEGORIES, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_same_splits(one.tree_, many.tree_)
    assert_array_equal(one.predict_proba(X), many.predict_proba(X))


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("squared_error", 0)])
@pytest.mark.parametrize("n_levels", [2, 300])
def test_half_missing_tables_are_not_multiplied_without_end(criterion, n_classes, n_levels):
    rng, n_rows = generator("half", n_levels), 30_000
    X = rng.integers(0, n_levels, (n_rows, 14)).astype(float)
    y = X[:, 0] % 2 + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.5] = np.nan
    model = new_tree(criterion, missing="fractional", categorical_split="multiway")
    tree = (
        model.set_params(categorical_features=[*range(14)])
        .fit(X, y > 0.5 if n_classes else y)
        .tree_
    )
    assert tree.leaf_counts.sum() < 1.5 * 2**20
    assert tree.n_node_samples[0] == n_rows
    assert tree.weighted_n_node_samples[0] == pytest.approx(n_rows)
    mean = [np.mean(y <= 0.5), np.mean(y > 0.5)] if n_classes else [y.mean()]
    # Pooling keeps class weights, but samples a regressor's targets: half of the weight is left to
    # as few as 2**20 / 300 rows.
    error = 1e-9 if n_classes else 4 * 0.5 * y.std() / np.sqrt(2**20 / 300)
    assert_allclose(tree.predict(np.full((1, 14), np.nan))[0], mean, rtol=0, atol=error)


def test_slight_parts_of_a_row_change_little_by_stopping_early():
    rng = generator("slight")
    X = rng.normal(size=(6000, 10))
    tree = DecisionTreeClassifier(missing="fractional").fit(X, rng.integers(0, 2, 6000)).tree_
    queries = np.where(rng.random((50, 10)) < 0.8, np.nan, X[:50])
    exact = shares_by_node(tree, queries)[tree.is_leaf].T @ tree.value[tree.is_leaf, 0]
    assert_allclose(tree.predict(queries), exact, atol=0.01)


@pytest.mark.parametrize("model", [ID3Classifier(), C45Classifier(pruning=None)], ids=repr)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_sparse_table_gives_the_dense_tree(model, has_gaps):
    X = random_array((600, 40), density=0.05, format="csr", rng=0)
    y = X[:, :20].sum(axis=1) > 0.5
    X.data[:: 9 if has_gaps else len(X.data)] = np.nan if has_gaps else 1
    assert_array_equal(
        model.fit(X, y).predict_proba(X), model.fit(X.toarray(), y).predict_proba(X.toarray())
    )


def test_drawn_columns_take_part_in_gain_ratio():
    X, y = draw_mixed(generator("drawn"), 300, 2)
    model = DecisionTreeClassifier(criterion="gain_ratio", max_features=1, max_depth=1)
    roots = {model.set_params(random_state=s).fit(X, y).tree_.feature[0] for s in range(40)}
    assert roots == {0, 1, 2, 3, 4}


def test_scores_of_columns_that_cannot_split_or_gain():
    scores = split_scores([[1, "a", None], [1, "b", None]], [0, 0], "gain_ratio")
    assert [(s.score, s.threshold, s.intrinsic_value) for s in scores.values()] == [
        (0, None, 0),
        (0, None, 1),
        (0, None, 0),
    ]
    with pytest.raises(ValueError, match="'missing' parameter of split_scores"):
        split_scores(*COLOURS, missing="drop")


def test_c45_on_raw_adult(data_folder):
    X = pd.read_csv(data_folder / "tables" / "adult.csv.gz")
    y, n_train = X.pop("income"), 32_561
    assert C45Classifier().fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:]) >= 0.85


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cls", [ID3Classifier, ObliqueTreeClassifier])
def test_a_row_gets_the_same_prediction_beside_rows_with_and_without_gaps(cls, dtype):
    X, y = draw_mixed(generator("beside"), 400, 3)
    X, whole = X.astype(dtype), ~np.isnan(X).any(axis=1)
    model = cls().fit(X, y)
    expected = model.predict_proba(np.asfortranarray(X))
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.predict_proba(X[whole]), expected[whole])


def test_c45_can_be_bagged_and_boosted():
    X, y = draw_mixed(generator("members"), 1200, 2)
    tree = C45Classifier(categorical_features=CATEGORIES)
    alone = tree.fit(X[:600], y[:600]).score(X[600:], y[600:])
    for cls in (BaggingClassifier, AdaBoostClassifier):
        model = cls(tree, n_estimators=20, random_state=0).fit(X[:600], y[:600])
        assert model.score(X[600:], y[600:]) > alone - 0.02 > 0.6
