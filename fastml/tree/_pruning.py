"""Cost-complexity pruning, and the cutting that every kind of pruning ends in."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._kernels.nodes import COLUMN_SHIFT, NODE, OBLIQUE
from fastml._kernels.subtrees import cut_weakest_links
from fastml.tree._structure import Tree


class PruningPath(dict[str, Floats]):
    """The subtrees that pruning passes through. Its two items are also attributes.

    Attributes
    ----------
    ccp_alphas : ndarray
        The least `ccp_alpha` that gives each subtree, from 0 up.
    impurities : ndarray
        Each subtree's impurity: the mean over its leaves, by weight.
    """

    @property
    def ccp_alphas(self) -> Floats:
        return self["ccp_alphas"]

    @property
    def impurities(self) -> Floats:
        return self["impurities"]


def pruning_path(tree: Tree, job: Job) -> PruningPath:
    risks = tree.risks()
    _, alphas, costs = cut_weakest_links(tree.nodes["right"], risks, math.inf, job.stop)
    impurities = np.concatenate([[risks[tree.is_leaf].sum()], costs]).cumsum()
    return PruningPath(ccp_alphas=np.concatenate([[0], alphas]), impurities=impurities)


def prune(tree: Tree, alpha: float, job: Job) -> Tree:
    """Return the smallest subtree that minimises its risk plus `alpha` for each leaf."""
    return next(prune_each(tree, [alpha], job))


def prune_each(tree: Tree, alphas: Sequence[float], job: Job) -> Iterator[Tree]:
    """Find the weakest links once, and cut as `prune` would for each of the ascending `alphas`."""
    cuts, prices, _ = cut_weakest_links(tree.nodes["right"], tree.risks(), alphas[-1], job.stop)
    job.raise_if_stopped()
    counts = (prices.searchsorted(alpha, "right") if alpha else 0 for alpha in alphas)
    return (cut(tree, cuts[:count]) if count else tree for count in counts)


def cut(tree: Tree, cuts: NDArray[np.int64]) -> Tree:
    """Return the tree with each of the nodes `cuts` made a leaf."""
    ends = tree.subtree_ends()[cuts]
    size = tree.node_count + 1
    cuts_above = (np.bincount(cuts + 1, None, size) - np.bincount(ends, None, size)).cumsum()[:-1]
    kept = np.flatnonzero(cuts_above == 0)
    rights = tree.nodes["right"].copy()
    rights[cuts] = 0
    words = tree.words[kept]
    nodes = words.view(NODE)[:, 0]
    nodes["right"] = np.searchsorted(kept, kept + rights[kept]) - np.arange(len(kept))
    is_leaf = nodes["right"] == 0
    leaves = kept[is_leaf]
    nodes["test"][is_leaf] = 0

    all_values = tree.node_values()
    values = all_values[leaves]
    classes, shares = np.empty(0, np.int32), np.empty(0)
    if tree.class_count:
        is_listed = values > 0
        is_listed[is_listed.sum(axis=1) == 1] = False
        lengths = is_listed.sum(axis=1)
        classes, shares = is_listed.nonzero()[1].astype(np.int32), values[is_listed]
        nodes["first"][is_leaf] = np.where(lengths, lengths.cumsum() - lengths, values.argmax(1))
        nodes["second"][is_leaf] = lengths
    else:
        nodes["number"][is_leaf] = values[:, 0]
    counts, extras = tree.node_counts(), tree.extras()
    if len(tree.branch_levels):
        extras["branch_levels"] = tree.branch_levels[kept]
    if len(tree.split_counts):
        extras["split_counts"] = counts[kept[~is_leaf]].astype(np.int32)
    if len(tree.split_values):
        extras["split_values"] = all_values[kept[~is_leaf], 0]
    if len(tree.terms):
        is_oblique = (tree.kinds[kept] == OBLIQUE) & ~is_leaf
        used = nodes["test"][is_oblique] >> COLUMN_SHIFT
        extras |= {"term_columns": tree.term_columns[used], "terms": tree.terms[used]}
        nodes["test"][is_oblique] = np.arange(len(used)) << COLUMN_SHIFT | OBLIQUE
    return Tree(
        tree.schema,
        tree.class_count,
        nodes=words,
        impurity=tree.impurity[kept],
        leaf_weights=tree.sum_leaves(tree.leaf_weights)[leaves],
        leaf_counts=counts[leaves].astype(np.int32),
        leaf_classes=classes,
        leaf_shares=shares,
        level_ranks=tree.level_ranks,
        **extras,
    )
