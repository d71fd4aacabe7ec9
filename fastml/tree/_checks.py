"""Check a loaded tree, since the kernels trust every index in it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastml._kernels.nodes import COLUMN_SHIFT, MULTIWAY, OBLIQUE, UNMET
from fastml._kernels.subtrees import find_parents
from fastml.tree._levels import level_starts

if TYPE_CHECKING:
    from fastml.tree._structure import Tree


def check_arrays(tree: "Tree") -> None:
    """Raise `ValueError` unless the arrays make one whole tree on the tree's schema."""
    _require(isinstance(tree.class_count, int) and tree.class_count >= 0, "class_count")
    for name in ("is_multiway", "is_fractional"):
        _require(isinstance(getattr(tree, name), bool), name)
    parents = find_parents(tree.nodes["right"])
    n_children = np.bincount(parents[1:], minlength=tree.node_count)
    _require(((n_children == 2) | tree.is_leaf | (tree.kinds == MULTIWAY)).all(), "a child's index")
    _check_shapes(tree)
    _check_splits(tree, n_children)
    if len(tree.branch_levels):
        _check_branches(tree, parents)
    _check_leaves(tree)


def _check_shapes(tree: "Tree") -> None:
    n_nodes, n_leaves = tree.node_count, int(tree.is_leaf.sum())
    kinds, column_kinds = tree.kinds, tree.column_kinds
    terms = (int((kinds == OBLIQUE).sum()), *np.shape(tree.term_columns)[1:2])
    _require(len(terms) == 2 and (terms[1] or not terms[0]), "the type or shape of term_columns")
    for name, dtype, shape in (
        ("impurity", np.float64, (n_nodes,)),
        ("leaf_weights", np.float64, (n_leaves,)),
        ("leaf_counts", np.int32, (n_leaves,)),
        ("leaf_classes", np.int32, (tree.leaf_classes.size,)),
        ("leaf_shares", np.float64, (tree.leaf_classes.size,)),
        ("level_ranks", np.int32, (level_starts(tree.schema, column_kinds)[-1],)),
        ("branch_levels", np.int32, (n_nodes * (MULTIWAY in column_kinds),)),
        ("split_counts", np.int32, ((n_nodes - n_leaves) * bool(np.size(tree.split_counts)),)),
        ("term_columns", np.int32, terms),
        ("terms", np.float64, (*terms, 3)),
    ):
        array = getattr(tree, name)
        is_right = isinstance(array, np.ndarray) and (array.dtype, array.shape) == (dtype, shape)
        _require(is_right, f"the type or shape of {name}")


def _check_splits(tree: "Tree", n_children: NDArray[np.intp]) -> None:
    is_leaf, kinds, tests = tree.is_leaf, tree.kinds, tree.nodes["test"]
    _require(not (tests * is_leaf).any(), "a leaf")
    is_oblique, columns = kinds == OBLIQUE, tests >> COLUMN_SHIFT
    _require((columns[is_oblique] == np.arange(len(tree.terms))).all(), "an oblique split")
    columns[is_oblique] = 0
    _require(columns.max() < tree.n_features, "a split's column")
    _require(((kinds == tree.column_kinds[columns]) | is_leaf | is_oblique).all(), "a split's kind")
    term_columns = tree.term_columns
    _require(((term_columns >= 0) & (term_columns < tree.n_features)).all(), "a term's column")
    for_gaps = tree.nodes["first"]
    has_it = (for_gaps >= 0) & (for_gaps < n_children) & (n_children >= 2)
    _require(has_it[kinds == MULTIWAY].all(), "a multiway split's child for gaps")


def _check_branches(tree: "Tree", parents: NDArray[np.int32]) -> None:
    children = np.flatnonzero(tree.kinds[parents[1:]] == MULTIWAY) + 1
    children = children[parents[children].argsort(kind="stable")]
    levels, parents = tree.branch_levels[children], parents[children]
    n_levels = tree.schema.n_levels[tree.nodes["test"][parents] >> COLUMN_SHIFT]
    rises = (levels[1:] > levels[:-1]) | (parents[1:] != parents[:-1])
    _require(((levels >= UNMET) & (levels <= n_levels)).all() and rises.all(), "a branch's level")


def _check_leaves(tree: "Tree") -> None:
    weights = tree.leaf_weights
    _require(weights.min() >= 0 and weights.max() > 0, "a leaf's weight")
    if tree.class_count:
        nodes, is_leaf = tree.nodes, tree.is_leaf
        firsts, lengths = nodes["first"][is_leaf], nodes["second"][is_leaf].astype(np.int64)
        classes = np.concatenate([firsts[lengths == 0], tree.leaf_classes])
        _require(((classes >= 0) & (classes < tree.class_count)).all(), "a leaf's class")
        in_order = (firsts == lengths.cumsum() - lengths) | (lengths == 0)
        is_whole = lengths.min() >= 0 and lengths.sum() == len(tree.leaf_shares)
        _require(is_whole and in_order.all(), "a leaf's range of classes")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The tree is damaged: {what} is wrong.")
