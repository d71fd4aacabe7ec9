"""A grown tree: compact arrays, and scikit-learn's view of them on demand."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.schema import Schema
from fastml._kernels.subtrees import find_depths, find_paths, sum_up
from fastml.tree._checks import check_arrays
from fastml.tree._descent import Descent
from fastml.tree._layout import (
    COLUMN_SHIFT,
    GAPS_LEFT,
    KIND_MASK,
    NODE,
    REORDERED,
    SUBSET,
    THRESHOLD,
)
from fastml.tree._levels import level_starts

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

LEAF = -1
UNDEFINED = -2

_NODE_FIELDS = ("payload", "right", "test")
_ARRAYS = ("impurity", "leaf_weights", "leaf_counts", "leaf_classes", "leaf_shares", "level_ranks")


class Tree:
    """The nodes of a tree, in preorder: the root is node 0, and a left child follows its parent.

    Only what cannot be derived is stored: 24 bytes a node and 12 more a leaf. The arrays that
    scikit-learn's `tree_` has are worked out when first asked for; changing them changes nothing.

    Attributes
    ----------
    node_count, n_leaves, max_depth : int
    children_left, children_right : ndarray
        -1 at a leaf.
    feature, threshold : ndarray
        A row goes left if its value is at most the threshold. Both are -2 at a leaf. A threshold is
        infinite where gaps are split from all values, and NaN for an unordered category: see
        `left_levels`. An ordered category's counts levels, and a date's days since 1970.
    missing_go_to_left : ndarray
        Where gaps and unseen categories go.
    impurity, n_node_samples, weighted_n_node_samples : ndarray
    value : ndarray of shape (node_count, 1, n_classes or 1)
        Each node's class shares, or its mean target.
    """

    n_outputs = 1

    def __init__(
        self,
        schema: Schema,
        class_count: int,
        *,
        nodes: NDArray[np.uint64],
        impurity: Floats,
        leaf_weights: Floats,
        leaf_counts: NDArray[np.int32],
        leaf_classes: NDArray[np.int32],
        leaf_shares: Floats,
        level_ranks: NDArray[np.int32],
    ) -> None:
        self.schema, self.class_count = schema, class_count
        self.words, self.impurity, self.level_ranks = nodes, impurity, level_ranks
        self.leaf_weights, self.leaf_counts = leaf_weights, leaf_counts
        self.leaf_classes, self.leaf_shares = leaf_classes, leaf_shares

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("schema", "class_count", *_ARRAYS)}
        return state | {field: self.nodes[field].copy() for field in _NODE_FIELDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.schema, self.class_count = state["schema"], state["class_count"]
        self.words = np.empty((np.size(state["right"]), 2), np.uint64)
        for field in _NODE_FIELDS:
            if np.shape(state[field]) != (self.node_count,):
                raise ValueError(f"The tree is damaged: {field} has the wrong shape.")
            self.nodes[field] = state[field]
        for name in _ARRAYS:
            setattr(self, name, np.ascontiguousarray(state[name]))
        check_arrays(self)

    @property
    def nodes(self) -> NDArray[np.void]:
        return self.words.view(NODE)[:, 0]

    @property
    def node_count(self) -> int:
        return len(self.words)

    @property
    def n_leaves(self) -> int:
        return len(self.leaf_weights)

    @property
    def n_features(self) -> int:
        return self.schema.n_columns

    @property
    def max_n_classes(self) -> int:
        return max(self.class_count, 1)

    @property
    def n_classes(self) -> Indices:
        return np.array([self.max_n_classes])

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        return np.asarray(self.nodes["right"] == 0)

    capacity = node_count

    @cached_property
    def max_depth(self) -> int:
        return int(find_depths(self.nodes["right"]).max())

    @cached_property
    def children_left(self) -> Indices:
        return np.where(self.is_leaf, LEAF, np.arange(1, self.node_count + 1))

    @cached_property
    def children_right(self) -> Indices:
        return np.where(self.is_leaf, LEAF, np.arange(self.node_count) + self.nodes["right"])

    @cached_property
    def feature(self) -> Indices:
        return np.where(self.is_leaf, UNDEFINED, self.nodes["test"].astype(np.intp) >> COLUMN_SHIFT)

    @cached_property
    def threshold(self) -> Floats:
        is_number = self.nodes["test"] & KIND_MASK == THRESHOLD
        return np.where(self.is_leaf, UNDEFINED, np.where(is_number, self.nodes["number"], np.nan))

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        return np.asarray(self.nodes["test"] & GAPS_LEFT, np.uint8)

    @cached_property
    def n_node_samples(self) -> Indices:
        return self.sum_leaves(self.leaf_counts).astype(np.intp)

    @cached_property
    def weighted_n_node_samples(self) -> Floats:
        return self.sum_leaves(self.leaf_weights)

    @cached_property
    def value(self) -> Floats:
        return self.node_values()[:, None, :]

    def left_levels(self, node: int) -> NDArray[np.bool_]:
        """For a split on a category: whether each of the column's levels goes left."""
        record = self.nodes[node]
        column = record["test"] >> COLUMN_SHIFT
        codes = np.arange(self.schema.n_levels[column])
        if record["test"] & KIND_MASK == SUBSET:
            return np.asarray(record["levels"] >> codes.astype(np.uint64) & 1 == 1)
        if record["test"] & KIND_MASK == REORDERED:
            codes = self.level_ranks[level_starts(self.schema)[column] + codes]
        return np.asarray(codes <= record["number"])

    def sum_leaves(self, values: NDArray[Any]) -> Floats:
        """Given a number or a row for each leaf, return for each node the sum over its leaves."""
        sums = np.empty((self.node_count, *values.shape[1:]))
        sums[self.is_leaf] = values
        sum_up(self.nodes["right"], sums.reshape(self.node_count, -1))
        return sums

    def subtree_ends(self) -> Indices:
        """Return for each node the index that follows the last node of its subtree."""
        n_leaves = self.sum_leaves(np.ones(self.n_leaves)).astype(np.intp)
        return np.arange(self.node_count) + 2 * n_leaves - 1

    def node_values(self) -> Floats:
        """Return each node's class shares, or its mean target, as a row."""
        is_leaf = self.is_leaf
        if self.class_count:
            leaves = self._class_shares(self.nodes["first"][is_leaf], self.nodes["second"][is_leaf])
        else:
            leaves = self.nodes["number"][is_leaf, None]
        weights = self.leaf_weights / self.leaf_weights.max()
        values = self.sum_leaves(leaves * weights[:, None])
        np.divide(values, self.sum_leaves(weights)[:, None], out=values, where=~is_leaf[:, None])
        values[is_leaf] = leaves
        return values

    def risks(self) -> Floats:
        """Return each node's impurity times its share of the weight."""
        weights = self.sum_leaves(self.leaf_weights)
        return np.asarray(weights / weights[0] * self.impurity)

    def compute_node_depths(self) -> NDArray[np.int64]:
        """Return each node's depth, counting the root as 1."""
        return find_depths(self.nodes["right"]) + 1

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return each column's total drop in risk; if `normalize`, as shares of all of it."""
        risks, splits = self.risks(), np.flatnonzero(self.nodes["right"])
        gains = risks[splits] - risks[splits + 1] - risks[splits + self.nodes["right"][splits]]
        columns = self.nodes["test"][splits] >> COLUMN_SHIFT
        totals = np.bincount(columns, np.maximum(gains, 0), self.n_features).astype(np.float64)
        return totals / (totals.sum() or 1) if normalize else totals

    def predict(self, X: Any) -> Floats:
        """Return the row of `value` of each row's leaf."""
        return Descent([self]).mean_values(self.schema.read(X), None)

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return each row's leaf."""
        return Descent([self]).leaves(self.schema.read(X), None)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a CSR matrix that marks the nodes that each row passes."""
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: NDArray[np.int64]) -> Any:
        """Return a CSR matrix that marks the nodes from the root to each of `leaves`."""
        from scipy.sparse import csr_matrix

        starts = np.concatenate([[0], self.compute_node_depths()[leaves].cumsum()])
        require_memory(20 * starts[-1], f"the paths of {len(leaves):,} rows")
        paths = np.empty(starts[-1], np.int64)
        find_paths(self.nodes["right"], leaves, paths)
        return csr_matrix((np.ones_like(paths), paths, starts), (len(leaves), self.node_count))

    def _class_shares(self, firsts: NDArray[np.int32], lengths: NDArray[np.int32]) -> Floats:
        require_memory(24 * len(firsts) * self.class_count, "a value for each node and class")
        shares = np.zeros((len(firsts), self.class_count))
        is_pure = lengths == 0
        shares[is_pure, firsts[is_pure]] = 1
        shares[np.repeat(np.arange(len(firsts)), lengths), self.leaf_classes] = self.leaf_shares
        return shares
