"""Check a loaded tree, since the kernels trust every index in it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._kernels.subtrees import is_preorder
from fastml.tree._layout import COLUMN_SHIFT, KIND_MASK
from fastml.tree._levels import level_starts, split_kinds

if TYPE_CHECKING:
    from fastml.tree._structure import Tree


def check_arrays(tree: "Tree") -> None:
    """Raise `ValueError` unless the arrays make one whole tree on the tree's schema."""
    _require(isinstance(tree.class_count, int) and tree.class_count >= 0, "class_count")
    starts, n_leaves = level_starts(tree.schema), (tree.node_count + 1) // 2
    for name, dtype, size in (
        ("impurity", np.float64, tree.node_count),
        ("leaf_weights", np.float64, n_leaves),
        ("leaf_counts", np.int32, n_leaves),
        ("leaf_classes", np.int32, tree.leaf_classes.size),
        ("leaf_shares", np.float64, tree.leaf_classes.size),
        ("level_ranks", np.int32, starts[-1]),
    ):
        array = getattr(tree, name)
        _require(array.dtype == dtype and array.shape == (size,), f"the type or shape of {name}")
    _require(is_preorder(tree.nodes["right"]), "a child's index")

    is_leaf, nodes = tree.is_leaf, tree.nodes
    _require(not (nodes["test"] * is_leaf).any(), "a leaf")
    columns = nodes["test"] >> COLUMN_SHIFT
    _require(columns.max() < tree.n_features, "a split's column")
    kinds = nodes["test"] & KIND_MASK
    _require(((kinds == split_kinds(tree.schema)[columns]) | is_leaf).all(), "a split's kind")
    if tree.class_count:
        firsts, lengths = nodes["first"][is_leaf], nodes["second"][is_leaf].astype(np.int64)
        classes = np.concatenate([firsts[lengths == 0], tree.leaf_classes])
        _require(((classes >= 0) & (classes < tree.class_count)).all(), "a leaf's class")
        in_order = (firsts == lengths.cumsum() - lengths) | (lengths == 0)
        is_whole = lengths.min() >= 0 and lengths.sum() == len(tree.leaf_shares)
        _require(is_whole and in_order.all(), "a leaf's range of classes")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The tree is damaged: {what} is wrong.")
