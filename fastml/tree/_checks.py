"""Check a loaded tree, since the kernels trust every index in it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.schema import Schema
from fastml._kernels.nodes import MULTIWAY
from fastml._kernels.soundness import check_nodes
from fastml._kernels.subtrees import find_parents
from fastml.tree._levels import level_starts

if TYPE_CHECKING:
    from fastml.tree._structure import Tree


def check_arrays(tree: "Tree") -> None:
    """Raise `ValueError` unless the arrays make one whole tree on the tree's schema."""
    _require(type(tree.schema) is Schema, "the schema")
    _require(isinstance(tree.class_count, int) and 0 <= tree.class_count < 2**31, "class_count")
    for name in ("is_multiway", "is_fractional"):
        _require(isinstance(getattr(tree, name), bool), name)
    n_nodes, kinds, schema = tree.node_count, tree.column_kinds, tree.schema
    n_listed = np.size(tree.leaf_classes)
    _require_arrays(
        tree,
        branch_levels=(np.int32, n_nodes * (tree.is_multiway and MULTIWAY in kinds)),
        leaf_classes=(np.int32, n_listed),
    )
    parents, listed = find_parents(tree.nodes["right"]), tree.leaf_classes
    n_leaves, n_oblique = check_nodes(
        tree.words, parents, kinds, schema.n_levels, tree.branch_levels, listed, tree.class_count
    )
    n_terms = tree.term_columns.shape[-1] if np.ndim(tree.term_columns) else 0
    _require_arrays(
        tree,
        impurity=(np.float64, n_nodes),
        leaf_weights=(np.float64, n_leaves),
        leaf_counts=(np.int32, n_leaves),
        leaf_shares=(np.float64, n_listed),
        level_ranks=(np.int32, level_starts(schema, kinds)[-1] if schema.special else 0),
        split_counts=(np.int32, (n_nodes - n_leaves) * bool(np.size(tree.split_counts))),
        term_columns=(np.int32, n_oblique, n_terms),
        terms=(np.float64, n_oblique, n_terms, 3),
    )
    if n_oblique:
        columns = tree.term_columns
        _require(n_terms and 0 <= columns.min() <= columns.max() < len(kinds), "a term's column")
    _require(tree.leaf_weights.min() >= 0 and tree.leaf_weights.max() > 0, "a leaf's weight")


def _require_arrays(tree: "Tree", **layouts: tuple[Any, ...]) -> None:
    """Check attributes against their dtype, followed by their shape."""
    for name, layout in layouts.items():
        array = getattr(tree, name)
        if not isinstance(array, np.ndarray) or (array.dtype, *array.shape) != layout:
            raise ValueError(f"The tree is damaged: the type or shape of {name} is wrong.")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"The tree is damaged: {what} is wrong.")
