"""A damaged tree is refused when it is loaded, before any kernel follows its indices."""

import pickle

import numpy as np
import pytest

from fastml.tree import DecisionTreeClassifier
from fastml.tree._layout import COLUMN_SHIFT, KIND_MASK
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


def test_a_tree_from_another_model_is_refused(model, X):
    for columns, categories, n_classes in [(X[:, :2], [1], 3), (X, [1], 3), (X, [1, 2], 4)]:
        other = DecisionTreeClassifier(categorical_features=categories)
        other.fit(columns, np.arange(len(X)) % n_classes).tree_ = model.tree_
        with pytest.raises(ValueError, match="do not match its columns and classes"):
            reloaded(other)


def test_any_flipped_bit_is_refused_or_harmless(model, X):
    rng, state = generator("bits"), model.tree_.__getstate__()
    names = [name for name, value in state.items() if isinstance(value, np.ndarray)]

    def load_each():
        n_refused = 0
        for name in names * 100:
            damaged, tree = state[name].copy(), Tree.__new__(Tree)
            damaged.view(np.uint8)[rng.integers(damaged.nbytes)] ^= 1 << rng.integers(8)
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
