"""Certify multiway, fractional and gain-ratio trees by the textbook's formulas, node by node."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from fastml.tree import C45Classifier
from tests.tree_oracle import goes_left

# Scores this close, as a share of the node's impurity, may go either way.
SLACK = 1e-9


class Option(NamedTuple):
    gain: float
    information: float
    threshold: float = math.nan


def entropy(sums):
    shares = sums[sums > 0] / sums.sum()
    return -shares @ np.log2(shares)


def impurity(criterion, y, weights):
    if criterion == "squared_error":
        return np.cov(y, aweights=weights, ddof=0) if len(y) > 1 else 0
    if criterion == "absolute_error":
        return (np.abs(y[:, None] - y) @ weights).min() / weights.sum()
    if criterion == "poisson":
        return np.average(kl_div(y, np.average(y, weights=weights)), weights=weights)
    shares = np.bincount(y, weights) / weights.sum()
    if criterion == "gini":
        return 1 - shares @ shares
    return 1 - shares.max() if criterion == "error" else entropy(shares)


class Textbook:
    """One model's rules. The columns `categories` hold level codes."""

    def __init__(self, model, weights, categories):
        self.model, self.categories = model, categories
        self.is_c45 = isinstance(model, C45Classifier)
        self.is_fractional = model.missing == "fractional"
        self.case = 1 if (weights % 1 == 0).all() else weights.mean()
        row = self.case if self.is_c45 else min(self.case, weights.min())
        self.lightest = model.min_samples_leaf * row * (1 - SLACK)

    def rate(self, branches, y, weights, threshold=math.nan):
        """`branches` has each row's branch, or -1 if it is set aside."""
        known, criterion = branches >= 0, self.model.criterion
        sizes = np.bincount(branches[known], weights[known])
        counts = np.bincount(branches[known])
        if (sizes >= self.lightest).sum() < 2 or (
            not self.is_c45 and counts[counts > 0].min() < self.model.min_samples_leaf
        ):
            return None
        if criterion == "poisson" and not np.bincount(branches[known], y[known])[sizes > 0].all():
            return None
        cost = sum(
            sizes[b] * impurity(criterion, y[branches == b], weights[branches == b])
            for b in np.flatnonzero(sizes)
        )
        gain = sizes.sum() * impurity(criterion, y[known], weights[known]) - cost
        return Option(gain / weights.sum(), entropy(np.bincount(branches + 1, weights)), threshold)

    def best_of_column(self, column, x, y, weights):
        is_gap, values = np.isnan(x), np.unique(x[~np.isnan(x)])
        gap_branches = [-1] if self.is_fractional else [1, 0]
        if column in self.categories and self.model.categorical_split == "multiway":
            gaps = -1 if self.is_fractional else len(values)
            return self.rate(np.where(is_gap, gaps, values.searchsorted(x)), y, weights)
        if column in self.categories:
            sides = [
                (~np.isin(x, left), math.nan)
                for size in range(1, len(values) + 1)
                for left in itertools.combinations(values, size)
            ]
        else:
            thresholds = [*(values[:-1] / 2 + values[1:] / 2), math.inf]
            sides = [(x > threshold, threshold) for threshold in thresholds]
        options = [
            self.rate(np.where(is_gap, gaps, goes_right), y, weights, threshold)
            for goes_right, threshold in sides
            for gaps in gap_branches[: 1 + is_gap.any()]
            if not is_gap.all()
        ]
        options = list(filter(None, options))
        if not options:
            return None
        top = max(option.gain for option in options)
        best = next(option for option in options if option.gain >= top - 1e-13)
        if self.is_c45 and column not in self.categories:
            charge = math.log2(len(values) - 1) * self.case / weights.sum()
            best = best._replace(gain=best.gain - charge)
        return best if best.gain > -1e-13 else None

    def best_columns(self, X, y, weights):
        """Return the options of the columns that the node may take."""
        options = {j: self.best_of_column(j, x, y, weights) for j, x in enumerate(X.T)}
        options = {j: option for j, option in options.items() if option}
        scores = {j: option.gain for j, option in options.items()}
        slack = SLACK * impurity(self.model.criterion, y, weights)
        if not options or (self.is_c45 and max(scores.values()) < slack):
            return {}
        if self.model.criterion == "gain_ratio":
            mean = np.mean(list(scores.values()))
            scores = {j: g / options[j].information for j, g in scores.items() if g > mean - slack}
        return {j: options[j] for j in scores if scores[j] >= max(scores.values()) - slack}


def shares_of_children(tree, node, x, weights=None):
    """Return each child's share of each row. In training, `weights` set a gap's shares."""
    children, is_gap = tree.children(node), np.isnan(x)
    if tree.is_multiway and np.isnan(tree.threshold[node]):
        levels = tree.branch_levels[children]
        takes = [x == level if level >= 0 else ~np.isin(x, levels) for level in levels]
    else:
        takes = [goes_left(tree, node, x), ~goes_left(tree, node, x)]
    if not tree.is_fractional:
        sizes = np.equal(children, tree.gap_child(node))
    elif weights is None:
        sizes = tree.weighted_n_node_samples[children]
    else:
        sizes = np.array([weights[take & ~is_gap].sum() for take in takes])
    return {
        child: np.where(is_gap, size / sizes.sum(), take)
        for child, take, size in zip(children, takes, sizes, strict=True)
    }


def shares_by_node(tree, X):
    """Return the share of each row that reaches each node."""
    shares = np.ones((tree.node_count, len(X)))
    for node in np.flatnonzero(~tree.is_leaf):
        for child, share in shares_of_children(tree, node, X[:, tree.feature[node]]).items():
            shares[child] = shares[node] * share
    return shares


def certify_by_textbook(model, X, y, weights, categories):
    tree, rules = model.tree_, Textbook(model, weights, categories)
    pending = [(0, 0, weights, None)]
    while pending:
        node, depth, shared, parent = pending.pop()
        rows = shared > 0
        assert tree.n_node_samples[node] == rows.sum()
        assert math.isclose(tree.weighted_n_node_samples[node], shared.sum(), rel_tol=SLACK)
        if not rows.any():
            np.testing.assert_allclose(tree.value[node], tree.value[parent], atol=SLACK)
            continue
        here = X[rows], y[rows], shared[rows]
        cost = impurity(model.criterion, *here[1:])
        assert math.isclose(tree.impurity[node], cost, abs_tol=SLACK)
        is_open = len(set(y[rows])) > 1 and depth != model.max_depth
        best = rules.best_columns(*here) if is_open else {}
        assert tree.is_leaf[node] == (not best), f"node {node} could split on {best}"
        if best:
            column = tree.feature[node]
            assert column in best, f"node {node} splits on {column}, not on one of {best}"
            if best[column].gain > SLACK:  # otherwise another criterion may choose
                assert column == min(best)
                np.testing.assert_allclose(tree.threshold[node], best[column].threshold)
            for child, share in shares_of_children(tree, node, X[:, column], shared).items():
                pending.append((child, depth + 1, shared * share, node))
