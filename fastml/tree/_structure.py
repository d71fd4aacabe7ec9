"""A grown tree: compact arrays, and scikit-learn's view of them on demand."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.memory import require_memory
from fastml._core.schema import Schema
from fastml._core.values import Floats
from fastml._kernels.nodes import (
    COLUMN_SHIFT,
    GAPS_LEFT,
    KIND_MASK,
    MULTIWAY,
    NODE,
    OBLIQUE,
    REORDERED,
    SUBSET,
    THRESHOLD,
)
from fastml._kernels.subtrees import find_depths, find_ends, find_parents, find_paths, sum_up
from fastml.tree._descent import Descent
from fastml.tree._levels import level_starts, split_kinds
from fastml.tree._packing import EXTRAS, pack, unpack

Indices = NDArray[np.intp]

LEAF = -1
UNDEFINED = -2
COMBINED = -3


class Tree:
    """The nodes of a tree, in preorder: the root is node 0, and a first child follows its parent.

    Only what cannot be derived is stored: 24 bytes a node and 12 more a leaf. The arrays that
    scikit-learn's `tree_` has are worked out when first asked for; changing them changes nothing.

    Attributes
    ----------
    node_count, n_leaves, max_depth : int
    children_left, children_right : ndarray
        -1 at a leaf. For a multiway split, the first and last of its `children`.
    feature, threshold : ndarray
        A row goes left if its value is at most the threshold. Both are -2 at a leaf. A threshold is
        infinite where gaps are split from all values, and NaN for an unordered category: see
        `left_levels`. An ordered category's counts levels, and a date's days since 1970.
        The feature of an oblique split is -3: see `coefficients`.
    branch_levels : ndarray
        In a tree with multiway splits, the code of the level that leads to each of their children:
        the number of levels for gaps, and -1 for all the levels that had no rows in the split.
    missing_go_to_left : ndarray
        Where gaps and unseen categories go at a two-way split, unless they take both branches.
    impurity, n_node_samples, weighted_n_node_samples : ndarray
    value : ndarray of shape (node_count, 1, n_classes or 1)
        Each node's class shares, or its mean target; under absolute error, its median.
    """

    n_outputs = 1

    is_multiway = False
    is_fractional = False
    branch_levels: NDArray[np.int32] = np.empty(0, np.int32)
    # The rows that reach each split. Where gaps were shared, those of its leaves add up to more.
    split_counts: NDArray[np.int32] = np.empty(0, np.int32)
    # Each split's median, under absolute error. A mean follows from those of the leaves.
    split_values: Floats = np.empty(0)
    # For each oblique split and each of its terms: the column; its weight, mean and deviation.
    term_columns: NDArray[np.int32] = np.empty((0, 0), np.int32)
    terms: Floats = np.empty((0, 0, 3))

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
        **extras: Any,
    ) -> None:
        self.schema, self.class_count = schema, class_count
        self.words, self.impurity, self.level_ranks = nodes, impurity, level_ranks
        self.leaf_weights, self.leaf_counts = leaf_weights, leaf_counts
        self.leaf_classes, self.leaf_shares = leaf_classes, leaf_shares
        vars(self).update(extras)

    def __getstate__(self) -> dict[str, Any]:
        return pack([self])

    def __setstate__(self, state: dict[str, Any]) -> None:
        (self.__dict__,) = unpack(state)

    def extras(self) -> dict[str, Any]:
        """Return what the tree stores beyond what every tree does."""
        return {name: vars(self)[name] for name in EXTRAS if name in vars(self)}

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

    @property
    def kinds(self) -> NDArray[np.uint32]:
        """The kind of each node's split; that of a leaf is `THRESHOLD`."""
        return np.asarray(self.nodes["test"] & KIND_MASK)

    @property
    def column_kinds(self) -> NDArray[np.uint8]:
        return split_kinds(self.schema, self.is_multiway)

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
        columns = self.nodes["test"].astype(np.intp) >> COLUMN_SHIFT
        return np.select([self.is_leaf, self.kinds == OBLIQUE], [UNDEFINED, COMBINED], columns)

    @cached_property
    def threshold(self) -> Floats:
        kinds, numbers = self.kinds, self.nodes["number"]
        thresholds = np.select([self.is_leaf, kinds == THRESHOLD], [UNDEFINED, numbers], np.nan)
        offsets = (self.terms[..., 0] * self.terms[..., 1]).sum(axis=1)
        thresholds[kinds == OBLIQUE] = numbers[kinds == OBLIQUE] + offsets
        return thresholds

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        return np.asarray(self.nodes["test"] & GAPS_LEFT, np.uint8)

    @cached_property
    def n_node_samples(self) -> Indices:
        return self.node_counts()

    @cached_property
    def weighted_n_node_samples(self) -> Floats:
        return self.sum_leaves(self.leaf_weights)

    @cached_property
    def value(self) -> Floats:
        return self.node_values()[:, None, :]

    def children(self, node: int) -> list[int]:
        """Return a node's children, in order."""
        children, child = [], node + 1
        while child < self._ends[node]:
            children.append(child)
            child = int(self._ends[child])
        return children

    def gap_child(self, node: int) -> int:
        """Return the child that a gap follows; in a fractional tree, only in `apply`."""
        record = self.nodes[node]
        if record["test"] & KIND_MASK == MULTIWAY:
            return self.children(node)[int(record["first"])]
        return node + (1 if record["test"] & GAPS_LEFT else int(record["right"]))

    def coefficients(self, node: int) -> Floats:
        """For an oblique split: a row goes left if `row @ coefficients <= threshold`."""
        if self.feature[node] != COMBINED:
            raise ValueError(f"Node {node} is not an oblique split.")
        index = self.nodes["test"][node] >> COLUMN_SHIFT
        weights = self.terms[index, :, 0]
        return np.bincount(self.term_columns[index], weights, self.n_features).astype(np.float64)

    def left_levels(self, node: int) -> NDArray[np.bool_]:
        """For a two-way split on a category: whether each of the column's levels goes left."""
        record = self.nodes[node]
        column, kind = int(record["test"]) >> COLUMN_SHIFT, int(record["test"]) & KIND_MASK
        codes = np.arange(self.schema.n_levels[column])
        if kind == SUBSET:
            return np.asarray(record["levels"] >> codes.astype(np.uint64) & 1 == 1)
        if kind == REORDERED:
            codes = self.level_ranks[level_starts(self.schema, self.column_kinds)[column] + codes]
        return np.asarray(codes <= record["number"])

    def sum_leaves(self, values: NDArray[Any]) -> Floats:
        """Given a number or a row for each leaf, return for each node the sum over its leaves."""
        sums = np.zeros((self.node_count, *values.shape[1:]))
        sums[self.is_leaf] = values
        sum_up(self.nodes["right"], sums.reshape(self.node_count, -1))
        return sums

    def subtree_ends(self) -> Indices:
        """Return for each node the index that follows the last node of its subtree."""
        return find_ends(self.nodes["right"])

    def sum_children(self, values: Floats) -> Floats:
        """Given a number for each node, return for each the sum over its children."""
        parents = find_parents(self.nodes["right"])
        return np.bincount(parents[1:], values[1:], self.node_count).astype(np.float64)

    def node_counts(self) -> Indices:
        """Return the number of rows that reach each node, whole or in part."""
        counts = self.sum_leaves(self.leaf_counts).astype(np.intp)
        if len(self.split_counts):
            counts[~self.is_leaf] = self.split_counts
        return counts

    def node_values(self) -> Floats:
        """Return each node's class shares, or its mean or median target, as a row."""
        is_leaf = self.is_leaf
        if self.class_count:
            leaves = self._class_shares(self.nodes["first"][is_leaf], self.nodes["second"][is_leaf])
        else:
            leaves = self.nodes["number"][is_leaf, None]
        weights = self.leaf_weights / self.leaf_weights.max()
        values = self.sum_leaves(leaves * weights[:, None])
        np.divide(values, self.sum_leaves(weights)[:, None], out=values, where=~is_leaf[:, None])
        if self.class_count:  # Classes that tie must not be parted by the rounding of these sums.
            highest = values.max(axis=1, keepdims=True)
            np.copyto(values, highest, where=values > highest * (1 - 1e-13))
        values[is_leaf] = leaves
        if len(self.split_values):
            values[~is_leaf, 0] = self.split_values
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
        risks, is_oblique = self.risks(), self.kinds == OBLIQUE
        gains = np.maximum(risks - self.sum_children(risks), 0)
        is_plain = ~(self.is_leaf | is_oblique)
        effects = np.abs(self.terms[..., 0] * self.terms[..., 2])
        shared = gains[is_oblique, None] * effects / effects.sum(axis=1, keepdims=True)
        totals = np.bincount(
            np.append(self.nodes["test"][is_plain] >> COLUMN_SHIFT, self.term_columns),
            np.append(gains[is_plain], shared),
            self.n_features,
        ).astype(np.float64)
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

    @cached_property
    def _ends(self) -> Indices:
        return self.subtree_ends()

    def _class_shares(self, firsts: NDArray[np.int32], lengths: NDArray[np.int32]) -> Floats:
        require_memory(24 * len(firsts) * self.class_count, "a value for each node and class")
        shares = np.zeros((len(firsts), self.class_count))
        is_pure = lengths == 0
        shares[is_pure, firsts[is_pure]] = 1
        shares[np.repeat(np.arange(len(firsts)), lengths), self.leaf_classes] = self.leaf_shares
        return shares
