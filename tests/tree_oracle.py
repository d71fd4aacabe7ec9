"""Certify a fitted tree node by node, by scoring every split that the node could have had.

Nothing here is shared with the grower: each node sorts each column, and adds up each side of each
threshold from its own end, in extended precision where the platform has it.
"""

import math

import numpy as np
from scipy.special import xlogy

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

# Ties are gains within "about" 1e-12 of a node's cost. Between these two, either answer is right.
SURELY_TIED, SURELY_WORSE = 0.25e-12, 4e-12
# The best subset is promised for up to this many levels in a node.
MOST_ENUMERATED = 10


def new_tree(criterion, **parameters):
    kind = DecisionTreeRegressor if criterion in REGRESSIONS else DecisionTreeClassifier
    return kind(criterion=criterion, **parameters)


def assert_same_splits(tree, other):
    for name in ("children_right", "feature", "threshold", "missing_go_to_left", "n_node_samples"):
        np.testing.assert_array_equal(getattr(tree, name), getattr(other, name), err_msg=name)


def goes_left(tree, node, values):
    """Route one column's values (codes, for a category) by the tree's public arrays."""
    is_gap = np.isnan(values)
    if np.isnan(tree.threshold[node]):
        left = tree.left_levels(node)[np.where(is_gap, 0, values).astype(int)]
    else:
        left = values <= tree.threshold[node]
    return np.where(is_gap, tree.missing_go_to_left[node] == 1, left)


def rows_by_node(tree, X):
    """Yield each node, with its depth and the rows of X that reach it."""
    stack = [(0, 0, np.arange(len(X)))]
    while stack:
        node, depth, rows = stack.pop()
        yield node, depth, rows
        if tree.children_left[node] >= 0:
            left = goes_left(tree, node, X[rows, tree.feature[node]].astype(np.float64))
            stack.append((tree.children_right[node], depth + 1, rows[~left]))
            stack.append((tree.children_left[node], depth + 1, rows[left]))


def certify(model, X, y, weights=None, *, categories=()):
    """Assert that every node of `model` is right. Columns `categories` of X hold level codes."""
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, np.float64)
    is_classifier = isinstance(model, DecisionTreeClassifier)
    y = np.searchsorted(model.classes_, y) if is_classifier else np.asarray(y, np.float64)
    X, y, weights = (part[weights > 0] for part in (np.asarray(X, np.float64), y, weights))
    tree, limits = model.tree_, Limits(model, weights)
    visited = 0
    for node, depth, rows in rows_by_node(tree, X):
        try:
            assert tree.n_node_samples[node] == len(rows) > 0, "count"
            summary = REGRESSIONS.get(model.criterion, Classes)(model, y[rows], weights[rows])
            summary.check(tree, node)
            is_open = not summary.is_pure and limits.may_split(depth, len(rows))
            if tree.children_left[node] >= 0:
                assert is_open, "a node that must be a leaf was split"
                search = Search(X[rows], summary, limits, categories)
                if model.criterion == "absolute_error" and not _has_gained(model, node, search):
                    summary = Targets(model, y[rows], weights[rows])
                    search = Search(X[rows], summary, limits, categories)
                _check_split(model, node, search)
            elif is_open and tree.n_leaves != model.max_leaf_nodes:
                _check_leaf(model, Search(X[rows], summary, limits, categories))
        except AssertionError as error:
            error.add_note(f"at node {node}, of depth {depth} and {len(rows)} rows, in {model}")
            raise
        visited += 1
    assert visited == tree.node_count


class Limits:
    def __init__(self, model, weights):
        def count(value):
            return value if isinstance(value, int) else math.ceil(value * len(weights))

        self.depth = model.max_depth or math.inf
        self.split_rows = count(model.min_samples_split)
        self.leaf_rows = count(model.min_samples_leaf)
        self.leaf_weight = model.min_weight_fraction_leaf * weights.sum() * (1 - 1e-12)
        self.gain = model.min_impurity_decrease * weights.sum()

    def may_split(self, depth, n_rows):
        return depth < self.depth and n_rows >= self.split_rows


class Summary:
    """A node's rows as `stats` that add up: a count, a weight, and what the criterion needs.

    Weights are in units of a power of two near the heaviest, and `cost` is weight times impurity.
    """

    def __init__(self, targets, weights):
        self.is_pure = (targets == targets[0]).all()
        self.weight_unit = math.ldexp(1, math.frexp(weights.max())[1])
        self.weights = (weights / self.weight_unit).astype(np.longdouble)
        self.total = self.weights.sum()

    def stack(self, columns):
        return np.column_stack([np.ones(len(self.weights)), self.weights, columns])

    def check(self, tree, node):
        weight, impurity = tree.weighted_n_node_samples[node], tree.impurity[node]
        assert math.isclose(weight, self.total * self.weight_unit, rel_tol=1e-11), "weight"
        expected = self.cost / self.total * self.impurity_unit
        assert math.isclose(impurity, expected, rel_tol=1e-10), f"impurity {impurity}, {expected}"
        error = np.abs(tree.value[node, 0] - self.value)
        assert (error <= self.value_slack).all(), f"value {tree.value[node, 0]}, {self.value}"


class Classes(Summary):
    impurity_unit = 1

    def __init__(self, model, labels, weights):
        super().__init__(labels, weights)
        self.is_gini = model.criterion == "gini"
        parts = (labels[:, None] == np.arange(model.n_classes_)) * self.weights[:, None]
        totals = parts.sum(axis=0)
        self.value = totals / self.total
        self.value_slack = 1e-11 * self.value
        self.stats = self.stack(parts[:, totals > 0])
        self.others = 1 - np.eye(np.count_nonzero(totals))
        self.cost = self.cost_of(self.stats.sum(axis=0).astype(np.float64))

    def cost_of(self, side):
        parts = side[..., 2:]
        others = parts @ self.others  # not total - parts, which would cancel
        if self.is_gini:
            return (parts * others).sum(axis=-1) / side[..., 1]
        return (parts * np.log1p(others / np.where(parts > 0, parts, 1))).sum(axis=-1) / math.log(2)

    def gain(self, left, right):
        return self.cost - (self.cost_of(left) + self.cost_of(right))


class Targets(Summary):
    def __init__(self, model, targets, weights):
        super().__init__(targets, weights)
        origin = targets[weights.argmax()]
        offsets = targets.astype(np.longdouble) - origin
        spread = np.abs(offsets).max() or 1
        mean = (self.weights * offsets).sum() / self.total
        centred = (offsets - mean) / spread
        self.value = origin + mean
        self.value_slack = 1e-12 * np.abs(targets) @ self.weights / self.total
        self.impurity_unit = spread**2
        self.stats = self.stack(self.weights * centred)
        self.cost = (self.weights * centred**2).sum()

    def gain(self, left, right):
        return left[..., 2] ** 2 / left[..., 1] + right[..., 2] ** 2 / right[..., 1]


class Counts(Targets):
    """Half the Poisson deviance. The stats are sums of target / mean, less 1 and as it is."""

    def __init__(self, model, targets, weights):
        super().__init__(model, targets, weights)
        self.impurity_unit = mean = self.weights @ targets / self.total or 1
        offsets = targets.astype(np.longdouble) - targets[np.abs(targets - mean).argmin()]
        excess = (offsets - self.weights @ offsets / self.total) / mean
        self.stats = self.stack(self.weights[:, None] * np.column_stack([excess, targets / mean]))
        self.cost = self.saving(self.stats.astype(np.float64)).sum()

    def saving(self, side):
        excess, ratio = side[..., 2] / side[..., 1], side[..., 3] / side[..., 1]
        series = sum((-excess.clip(-1, 1)) ** k / (k * (k - 1)) for k in range(2, 18))
        return side[..., 1] * np.where(abs(excess) < 0.1, series, xlogy(ratio, ratio) - excess)

    def gain(self, left, right):
        has_zeros_only = (left[..., 3] == 0) | (right[..., 3] == 0)
        return np.where(has_zeros_only, -np.inf, self.saving(left) + self.saving(right))


class Deviations(Summary):
    """Absolute error. The stats are the errors of predicting each distinct target."""

    def __init__(self, model, targets, weights):
        super().__init__(targets, weights)
        guesses, slots = np.unique(targets, return_inverse=True)
        self.impurity_unit = np.ptp(targets) or 1
        errors = np.abs(targets[:, None] - guesses) / self.impurity_unit
        self.stats = self.stack(self.weights[:, None] * errors)
        self.cost = self.stats[:, 2:].sum(axis=0).min()
        shares = np.bincount(slots, weights / self.weight_unit).cumsum() / self.total
        self.value = guesses[shares.searchsorted([0.5 - 1e-13, 0.5 + 1e-13])].mean()
        self.value_slack = 0

    def gain(self, left, right):
        return self.cost - (left[..., 2:].min(axis=-1) + right[..., 2:].min(axis=-1))


REGRESSIONS = {"squared_error": Targets, "poisson": Counts, "absolute_error": Deviations}


class Search:
    """Every allowed split of one node: `gains`, and where each is."""

    def __init__(self, X, summary, limits, categories):
        self.X, self.summary, self.limits, self.categories = X, summary, limits, categories
        self.least_gain = limits.gain / summary.weight_unit / summary.impurity_unit
        numbers = np.array([j for j in range(X.shape[1]) if j not in categories], int)
        with_gaps = numbers[np.isnan(X[:, numbers]).any(axis=0)]
        found = [self.thresholds(numbers, gaps_left=False)]
        if len(with_gaps):
            found.append(self.thresholds(with_gaps, gaps_left=True))
        found += [self.subsets(column) for column in categories]
        self.gains, self.columns, self.lasts, self.gaps_left = map(
            np.concatenate, zip(*found, strict=True)
        )

    def score(self, left, right):
        left, right = left.astype(np.float64), right.astype(np.float64)
        lighter = np.minimum(left[..., :2], right[..., :2])
        is_allowed = (lighter[..., 0] >= self.limits.leaf_rows) & (
            lighter[..., 1] >= self.limits.leaf_weight / self.summary.weight_unit
        )
        return np.where(is_allowed, self.summary.gain(left, right), -np.inf)

    def thresholds(self, columns, gaps_left):
        """Each split is named by the last value on its left."""
        values = self.X[:, columns].T
        values = np.where(np.isnan(values), -np.inf if gaps_left else np.inf, values)
        stats = self.summary.stats[values.argsort(axis=1)]
        values.sort(axis=1)
        lane, edge = np.nonzero((values[:, :-1] < values[:, 1:]) & (values[:, :-1] > -np.inf))
        left, right = stats.cumsum(axis=1), stats[:, ::-1].cumsum(axis=1)[:, ::-1]
        gains = self.score(left[lane, edge], right[lane, edge + 1])
        return gains, columns[lane], values[lane, edge], np.full(len(lane), gaps_left)

    def subsets(self, column):
        """All subsets of a few levels; of more, the prefixes in order of each stat's mean."""
        levels, codes = np.unique(self.X[:, column], return_inverse=True)
        sums = (codes == np.arange(len(levels))[:, None]) @ self.summary.stats
        if len(levels) <= MOST_ENUMERATED:
            masks = np.arange(1, 2 ** (len(levels) - 1))[:, None] >> np.arange(len(levels)) & 1 == 1
        else:
            places = (sums[:, 2:] / sums[:, 1:2]).T.argsort(axis=1).argsort(axis=1)
            masks = (places[:, None] < np.arange(1, len(levels))[:, None]).reshape(-1, len(levels))
        gains = self.score(masks @ sums, ~masks @ sums)
        return gains, np.full(len(gains), column), np.zeros(len(gains)), np.zeros(len(gains), bool)


def _check_leaf(model, search):
    gains, cost = search.gains, search.summary.cost
    is_worthwhile = gains > (
        search.least_gain + SURELY_WORSE * cost if search.least_gain else -np.inf
    )
    if model.max_features_ < model.n_features_in_:
        # The draw may have met only columns that vary and yet cannot be split.
        barren = np.setdiff1d(search.columns, search.columns[is_worthwhile])
        if len(barren) >= model.max_features_:
            return
    assert not is_worthwhile.any(), f"a leaf could gain {gains.max() / cost} of its cost"


def _has_gained(model, node, search):
    """Whether absolute error chose the split. If none gains anything, squared error must."""
    gains = search.gains
    if model.max_features_ < model.n_features_in_:
        gains = gains[search.columns == model.tree_.feature[node]]
    return gains.max() > 1e-12 * search.summary.cost


def _check_split(model, node, search):
    tree, summary = model.tree_, search.summary
    column, threshold = tree.feature[node], tree.threshold[node]
    values, gaps_left = search.X[:, column], bool(tree.missing_go_to_left[node])
    left, is_gap = goes_left(tree, node, values), np.isnan(values)
    assert 0 < left.sum() < len(left), "a child is empty"
    left_stats, right_stats = summary.stats[left].sum(axis=0), summary.stats[~left].sum(axis=0)
    gain = search.score(left_stats, right_stats)
    assert gain > -np.inf, "a child is too small"
    assert gain >= search.least_gain - SURELY_WORSE * summary.cost, "the gain is too small"

    gains = search.gains
    if model.max_features_ < model.n_features_in_:
        gains = np.where(search.columns == column, gains, -np.inf)
    best = gains.argmax()
    assert gain >= gains[best] - SURELY_WORSE * summary.cost, (
        f"column {column} at {threshold} is {(gains[best] - gain) / summary.cost:.3g} of the cost "
        f"behind column {search.columns[best]} after {search.lasts[best]}"
    )
    is_earlier = search.columns < column
    if column not in search.categories:
        last = values[left & ~is_gap].max()
        _check_threshold(threshold, last, values[~left & ~is_gap].min(initial=np.inf))
        is_earlier |= (search.columns == column) & (
            (search.lasts < last) | (search.lasts == last) & (search.gaps_left < gaps_left)
        )
        if not is_gap.any():
            is_earlier &= (search.columns != column) | (search.lasts != last)
    missed = np.flatnonzero(is_earlier & (gains >= gains[best] - SURELY_TIED * summary.cost))
    assert not len(missed), (
        f"column {column} at {threshold} won a tie with "
        f"columns {search.columns[missed]} after {search.lasts[missed]}"
    )
    if not is_gap.any() and not math.isclose(left_stats[1], right_stats[1], rel_tol=1e-12):
        assert gaps_left == (left_stats[1] > right_stats[1]), "new gaps must join the heavier child"


def _check_threshold(threshold, last, following):
    if following == np.inf:
        assert threshold == np.inf, "gaps are split from values at infinity"
    else:
        assert last <= threshold < following, f"{threshold} is outside [{last}, {following})"
        error = abs(threshold - (last / 2 + following / 2))
        assert error <= math.ulp(threshold), f"{threshold} is not midway from {last} to {following}"
