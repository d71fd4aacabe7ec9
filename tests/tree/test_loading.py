"""A damaged tree is refused when it is loaded, before any kernel follows its indices."""

import pickle

import numpy as np
import pytest

from fastml._kernels.nodes import COLUMN_SHIFT, KIND_MASK, MULTIWAY, OBLIQUE
from fastml.tree import DecisionTreeClassifier, ID3Classifier, ObliqueTreeClassifier
from fastml.tree._structure import Tree
from tests.contracts.support import assert_passes_in_fork
from tests.tree_samples import generator


@pytest.fixture(scope="module")
def X():
    rng = generator("loading")
    return np.column_stack([rng.normal(size=400), np.arange(400) % 7, np.arange(400) % 80])


@pytest.fixture
def model(X):
    """It has splits of every kind, and both pure and mixed leaves."""
    y = generator("labels").integers(0, 3, len(X))
    return DecisionTreeClassifier(categorical_features=[1, 2], max_depth=7).fit(X, y)


@pytest.fixture
def models(model, X):
    y, with_gaps = generator("labels").integers(0, 3, len(X)), X.copy()
    with_gaps[::11, 1] = with_gaps[::13, 2] = np.nan
    return {
        "two-way": model,
        "multiway": ID3Classifier(categorical_features=[1, 2], max_depth=3).fit(with_gaps, y),
        "oblique": ObliqueTreeClassifier(max_depth=5).fit(with_gaps, y),
    }


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    ("kind", "field", "value", "cause"),
    [
        ("number", "right", 10**6, "child's index"),
        ("number", "right", -1, "child's index"),
        ("number", "right", 0, "child's index"),
        ("number", "right", 1, "child's index"),
        ("pure leaf", "right", 2, "child's index"),
        ("number", "test", 3 << COLUMN_SHIFT, "split's column"),
        ("number", "test", KIND_MASK, "split's kind"),
        ("number", "test", 1 << COLUMN_SHIFT, "split's kind"),
        ("many levels", "test", 2 << COLUMN_SHIFT, "split's kind"),
        ("pure leaf", "test", 1 << COLUMN_SHIFT, "a leaf"),
        ("pure leaf", "first", 3, "leaf's class"),
        ("pure leaf", "first", -1, "leaf's class"),
        ("mixed leaf", "first", 10**6, "range of classes"),
        ("mixed leaf", "second", 10**6, "range of classes"),
        ("mixed leaf", "second", -2, "range of classes"),
    ],
)
def test_a_damaged_node_is_named(model, kind, field, value, cause):
    tree = model.tree_
    is_kind = {
        "number": tree.feature == 0,
        "many levels": tree.feature == 2,
        "pure leaf": tree.is_leaf & (tree.nodes["second"] == 0),
        "mixed leaf": tree.is_leaf & (tree.nodes["second"] > 0),
    }
    tree.nodes[field][np.flatnonzero(is_kind[kind])[0]] = value
    with pytest.raises(ValueError, match=f"damaged: .*{cause}"):
        reloaded(model)


@pytest.mark.parametrize(
    "name", ["impurity", "leaf_weights", "leaf_counts", "leaf_shares", "level_ranks"]
)
def test_a_short_array_is_named(model, name):
    setattr(model.tree_, name, getattr(model.tree_, name)[:-1])
    with pytest.raises(ValueError, match=f"damaged: .*{name}"):
        reloaded(model)


@pytest.mark.parametrize(
    ("kind", "name", "damage", "cause"),
    [
        ("multiway", "is_multiway", lambda _: False, "shape of"),
        ("multiway", "is_fractional", lambda _: "yes", "is_fractional"),
        ("multiway", "branch_levels", lambda levels: levels[:0], "branch_levels"),
        ("multiway", "branch_levels", lambda levels: levels + 99, "branch's level"),
        ("multiway", "branch_levels", lambda levels: levels * 0, "level is"),
        ("multiway", "split_counts", lambda counts: counts[1:], "split_counts"),
        ("multiway", "leaf_weights", lambda weights: -weights, "leaf's weight"),
        ("oblique", "terms", lambda terms: terms[:-1], "terms"),
        ("oblique", "terms", lambda terms: terms.tolist(), "type or shape of terms"),
        ("oblique", "term_columns", lambda columns: columns.ravel(), "term_columns"),
        ("oblique", "term_columns", lambda columns: columns + 1, "term's column"),
        ("oblique", "term_columns", lambda columns: columns - 1, "a term's column"),
    ],
)
def test_a_damaged_extra_is_named(models, kind, name, damage, cause):
    tree = models[kind].tree_
    setattr(tree, name, damage(getattr(tree, name)))
    with pytest.raises(ValueError, match=f"damaged: .*{cause}"):
        reloaded(models[kind])


@pytest.mark.parametrize(
    ("kind", "field", "value", "cause"),
    [
        ("multiway", "first", 999, "child for gaps"),
        ("multiway", "first", -1, "child for gaps"),
        ("oblique", "test", 999 << COLUMN_SHIFT | OBLIQUE, "oblique split"),
    ],
)
def test_a_damaged_multiway_or_oblique_split_is_named(models, kind, field, value, cause):
    tree = models[kind].tree_
    tree.nodes[field][np.isin(tree.kinds, [MULTIWAY, OBLIQUE]).argmax()] = value
    with pytest.raises(ValueError, match=f"damaged: .*{cause}"):
        reloaded(models[kind])


def test_a_tree_from_another_model_is_refused(model, X):
    for columns, categories, n_classes in [(X[:, :2], [1], 3), (X, [1], 3), (X, [1, 2], 4)]:
        other = DecisionTreeClassifier(categorical_features=categories)
        other.fit(columns, np.arange(len(X)) % n_classes).tree_ = model.tree_
        with pytest.raises(ValueError, match="do not match its columns and classes"):
            reloaded(other)


@pytest.mark.parametrize("kind", ["two-way", "multiway", "oblique"])
def test_any_flipped_bit_is_refused_or_harmless(models, X, kind):
    rng, state = generator("bits"), models[kind].tree_.__getstate__()
    names = [name for name, value in state.items() if isinstance(value, np.ndarray) and value.size]
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X)

    def load_each():
        n_refused = 0
        for name in names * 100:
            damaged, tree = state[name].copy(), Tree.__new__(Tree)
            damaged.ravel().view(np.uint8)[rng.integers(damaged.nbytes)] ^= 1 << rng.integers(8)
            try:
                tree.__setstate__(state | {name: damaged})
            except ValueError:
                n_refused += 1
            else:
                assert tree.is_leaf[tree.apply(X)].all()
                assert tree.predict(X).shape == (len(X), 3)
        assert n_refused > 0

    assert_passes_in_fork(load_each)


def test_editing_the_public_arrays_changes_nothing(model, X):
    expected = model.predict_proba(X)
    for name in ("children_left", "children_right", "feature", "threshold", "value"):
        getattr(model.tree_, name)[:] = 10**6
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_array_equal(reloaded(model).predict_proba(X), expected)
