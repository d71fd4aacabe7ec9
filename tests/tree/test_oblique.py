"""Trees that split on linear combinations of columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastml
from fastml.tree import DecisionTreeClassifier, ObliqueTreeClassifier, export_rules
from tests.tree_samples import LOPSIDED_WEIGHTS, draw_table, draw_targets, draw_weights, generator


def slanted(n_rows, n_columns, n_classes):
    rng = generator(n_rows, n_columns, n_classes)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (
        X[:, -3:] @ rng.normal(size=(3, n_classes))
        + rng.normal(0, 0.2, (n_rows, 1)) * rng.normal(size=n_classes)
    ).argmax(axis=1)


def test_one_slanted_split_survives_export_pickling_and_saving(tmp_path):
    X = np.array([[0, 2], [1, 1], [2, 0], [0, 3], [1.5, 1.5], [3, 0]])
    model = ObliqueTreeClassifier().fit(X, [0, 0, 0, 1, 1, 1])
    assert export_rules(model, feature_names=["a", "b"]) == (
        "if a + b <= 2.50 then 0 (support 3, confidence 100.0%)\n"
        "if a + b > 2.50 then 1 (support 3, confidence 100.0%)\n"
    )
    fastml.save(model, tmp_path / "tree")
    queries = generator("queries").uniform(0, 3, (200, 2))
    for twin in (model, pickle.loads(pickle.dumps(model)), fastml.load(tmp_path / "tree")):
        assert_array_equal(twin.predict(queries), queries.sum(axis=1) > 2.5)
    assert_allclose(model.feature_importances_, [0.5, 0.5])


def test_the_direction_between_two_classes_is_the_linear_discriminant():
    X, y = slanted(20_000, 6, 2)
    X = X @ (np.eye(6) + 0.3)
    found = ObliqueTreeClassifier(max_depth=1).fit(X, y).tree_.coefficients(0)
    expected = LinearDiscriminantAnalysis().fit(X, y).coef_[0]
    assert_allclose(found * (expected @ expected) / (found @ expected), expected, atol=0.01)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_columns", "n_classes"), [(3, 2), (9, 6), (17, 3), (45, 4)])
def test_an_oblique_split_is_the_best_on_its_line_and_beats_every_column(
    criterion, n_columns, n_classes
):
    X, y = slanted(700, n_columns, n_classes)
    weights, limits = generator(n_columns).uniform(1, 3, 700), {"min_samples_leaf": 4}
    model = ObliqueTreeClassifier(criterion=criterion, **limits).fit(X, y, weights)
    tree, paths = model.tree_, model.decision_path(X).toarray().T == 1
    assert_array_equal(paths.sum(axis=1), tree.n_node_samples)
    assert tree.feature[0] == -3

    def cost_after(tree, node):
        return (tree.impurity * tree.weighted_n_node_samples)[tree.children(node)].sum()

    def stump(columns, rows):
        model = DecisionTreeClassifier(criterion=criterion, max_depth=1, **limits)
        return model.fit(columns[rows], y[rows], weights[rows]).tree_

    for node in np.flatnonzero(~tree.is_leaf):
        rows, cost = paths[node], cost_after(tree, node)
        if tree.feature[node] >= 0:
            assert cost == pytest.approx(cost_after(stump(X, rows), 0))
            continue
        assert cost < cost_after(stump(X, rows), 0)
        along = stump(X @ tree.coefficients(node)[:, None], rows)
        assert cost == pytest.approx(cost_after(along, 0))
        assert tree.threshold[node] == pytest.approx(along.threshold[0])


def test_a_column_that_does_as_well_alone_is_preferred():
    X = generator("alone").normal(size=(300, 4))
    assert ObliqueTreeClassifier().fit(X, X[:, 2] > 0).tree_.feature.tolist() == [2, -2, -2]


@pytest.mark.parametrize(
    ("scales", "shift"), [(1e-9, 0), (1, 1e9), ([1e-200, -1, 1e200, 1e5, 1e-5], 0)]
)
def test_units_do_not_matter(scales, shift):
    X, y = slanted(1000, 5, 4)
    X, model = (X * 1024).round(), ObliqueTreeClassifier(min_samples_leaf=10)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X * scales + shift, y).predict_proba(X * scales + shift), expected)


def test_categories_split_alone_and_a_gap_counts_as_its_columns_mean():
    X, y = slanted(2000, 3, 2)
    frame = pd.DataFrame(X).assign(kind=np.where(np.arange(2000) % 4, "usual", "odd"))
    frame.iloc[::9, 0] = np.nan
    model = ObliqueTreeClassifier(max_depth=2).fit(frame, np.where(frame.kind == "odd", 2, y))
    assert model.tree_.feature[[0, 1, 2]].tolist() == [3, -2, -3]
    assert model.tree_.coefficients(2)[3] == 0
    filled = frame.fillna({0: frame[0][frame.kind == "usual"].mean()})
    assert_array_equal(model.apply(frame), model.apply(filled))
    with pytest.raises(ValueError, match="Node 0 is not an oblique split"):
        model.tree_.coefficients(0)


@pytest.mark.parametrize("seed", range(30))
def test_training_rows_of_awkward_tables_reach_their_own_leaves(seed):
    rng = generator("awkward", seed)
    X = draw_table(rng, 200, rng.integers(1, 40))
    weights = draw_weights(rng, 200) if seed % 3 else draw_weights(rng, 200, LOPSIDED_WEIGHTS)
    model = ObliqueTreeClassifier().fit(X, draw_targets(rng, X, 4), weights)
    reached = model.decision_path(X if weights is None else X[weights > 0]).sum(axis=0)
    assert_array_equal(np.ravel(reached), model.tree_.n_node_samples)
    assert np.isfinite(model.feature_importances_).all()
    assert export_rules(model).count("\n") == model.get_n_leaves()


def test_at_depth_five_it_clearly_beats_the_ordinary_tree_on_letter(data_folder):
    X = pd.read_csv(data_folder / "tables" / "letter.csv.gz")
    y, n_train = X.pop("letter"), 16_000
    oblique, ordinary = (
        cls(max_depth=5).fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])
        for cls in (ObliqueTreeClassifier, DecisionTreeClassifier)
    )
    assert oblique > ordinary + 0.1
