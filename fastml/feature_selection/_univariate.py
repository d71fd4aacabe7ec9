"""Tests of each column alone, and selection by them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.blocks import map_blocks
from fastml._core.design import Design
from fastml._core.errors import warn
from fastml._core.estimator import Traits
from fastml._core.interop import takes_argument
from fastml._core.moments import class_moments, moments
from fastml._core.output import to_array
from fastml._core.parameters import Choice, Integer, Satisfies
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml._core.targets import encode_labels, read_targets
from fastml._core.values import Array, Floats
from fastml._core.weights import Weights, read_weights
from fastml.feature_selection._criteria import count_observations
from fastml.feature_selection._selector import Selector

# A column that leaves less than this share of the variation unexplained leaves only rounding.
_PERFECT = 1e-14
# A p-value takes as long as reading this many cells.
_CELLS_A_TEST = 400


def f_regression(
    X: Any,
    y: ArrayLike,
    *,
    center: bool = True,
    force_finite: bool = True,
    sample_weight: ArrayLike | None = None,
) -> tuple[Floats, Floats]:
    """Test each column by the F statistic of a least-squares fit on that column alone.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
        A column of text or categories gets one test for all of its levels.
    y : array-like of shape (n_rows,)
    center : bool, default=True
        Whether each fit has an intercept.
    force_finite : bool, default=True
        Give a constant column F = 0 and p = 1, and a perfect one the largest float, in place of
        NaN and infinity.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    f_statistic, p_values : ndarray of shape (n_columns,)

    Examples
    --------
    >>> f_regression([[1], [2], [3], [4], [5]], [2, 4, 5, 4, 5])[1].round(6).tolist()
    [0.124027]
    """
    table = read_table(X)
    weights, targets = read_weights(sample_weight, table.n_rows), read_targets(y, table.n_rows)
    indicators = table.indicators(weights)
    spread = moments(Design(table, indicators, extras=targets), weights, diagonal=True)
    squares = spread.products + (not center) * spread.weight * spread.mean**2
    values = targets - spread.origin[-1] - spread.offset[-1] if center else targets
    values = values if weights is None else values * weights
    # The values add up to 0, so a centre only keeps the digits of columns that lie far from it.
    is_far = (spread.weight * spread.mean**2 > squares)[:-1].any()
    centre = spread.mean[:-1] if center and is_far else None
    sums = Design(table, indicators).transposed_product(values, centre)

    # A category's levels are orthogonal before they are centred, so their shares add up.
    is_level = np.isin(indicators.sources, list(indicators.shares))
    lengths = np.sqrt(np.where(is_level, spread.mean[:-1] * spread.weight, squares[:-1]))
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (sums / lengths / np.sqrt(squares[-1])) ** 2
    df = np.bincount(indicators.sources)
    df[list(indicators.shares)] -= center
    df_resid = count_observations(weights, table.n_rows) - center - df
    f_statistic, p_values = _f_test(np.bincount(indicators.sources, shares), df, df_resid)
    if force_finite:
        return np.nan_to_num(f_statistic), np.nan_to_num(p_values, nan=1.0)
    return f_statistic, p_values


def f_classif(
    X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """Test whether each column's mean differs between the classes, by analysis of variance.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
        A column of text or categories gets one test for all of its levels, by Pillai's trace.
    y : array-like of shape (n_rows,)
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    f_statistic, p_values : ndarray of shape (n_columns,)
        Both are NaN for a constant column.
    """
    table = read_table(X)
    weights = read_weights(sample_weight, table.n_rows)
    classes, codes = encode_labels(y, table.n_rows)
    indicators = table.indicators(weights)
    design = Design(table, indicators)
    spread = class_moments(design, codes, len(classes), weights, "diagonal")
    totals = spread.weight[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        means = (spread.origin - spread.origin[spread.weight.argmax()]) + spread.offset
        between = (totals * (means - np.average(means, 0, spread.weight)) ** 2).sum(axis=0)
    design.require_finite(between)
    is_level = np.isin(indicators.sources, list(indicators.shares))
    whole = np.where(is_level, (totals * spread.mean).sum(0), between + spread.products.sum(0))
    n_groups, n = np.count_nonzero(totals), count_observations(weights, table.n_rows)
    width = np.bincount(indicators.sources)
    width[list(indicators.shares)] -= 1
    n_roots = np.minimum(width, n_groups - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.bincount(indicators.sources, between / whole) / n_roots
    return _f_test(share, width * (n_groups - 1), n_roots * (n - n_groups + n_roots - width))


def _f_test(share: Array, df: Array, df_resid: Array) -> tuple[Floats, Floats]:
    """Return F and p, given the share of the variation that is explained."""
    from scipy.special import fdtrc

    rest = np.where(1 - share < _PERFECT, 0, 1 - share)
    with np.errstate(divide="ignore", invalid="ignore"):
        f_statistic = np.where((df > 0) & (df_resid > 0), share / rest * df_resid / df, np.nan)

    def test(part: slice) -> Floats:
        return np.asarray(fdtrc(df[part], df_resid[part], f_statistic[part]))

    return f_statistic, np.concatenate(
        map_blocks(test, len(df), len(df) * _CELLS_A_TEST, "Testing")
    )


class SelectKBest(Selector):
    """Keep the `k` columns that score highest, each on its own.

    Parameters
    ----------
    score_func : callable, default=f_classif
        Takes X and y, and returns a score for each column, or those and their p-values.
    k : int or "all", default=10
        Of columns with equal scores, the later is kept, as in scikit-learn.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (n_columns,)
    scores_ : ndarray of shape (n_columns,)
    pvalues_ : ndarray of shape (n_columns,), or None

    Examples
    --------
    >>> X, y = [[1, 0], [2, 1], [1, 5], [2, 6]], ["a", "a", "b", "b"]
    >>> SelectKBest(k=1).fit_transform(X, y).ravel().tolist()
    [0.0, 1.0, 5.0, 6.0]
    """

    _traits = Traits(sparse=True)
    _rules = {"score_func": Satisfies(callable, "a function"), "k": Integer(0) | Choice("all")}

    def __init__(self, score_func: Callable[..., Any] = f_classif, *, k: Any = 10) -> None:
        self.score_func = score_func
        self.k = k

    def _choose(self, table: Table, y: Any, weights: Weights | None) -> Array:
        weighting = {} if weights is None else {"sample_weight": weights}
        if weighting and not takes_argument(self.score_func, "sample_weight"):
            raise TypeError("score_func takes no sample_weight, so the weights would be ignored.")
        X = table if self.score_func in (f_classif, f_regression) else to_array(table)
        result = self.score_func(X, y, **weighting)
        scores, p_values = result if isinstance(result, tuple | list) else (result, None)
        self.scores_ = np.asarray(scores, np.float64)
        self.pvalues_ = None if p_values is None else np.asarray(p_values)
        if self.scores_.shape != (table.n_columns,):
            raise ValueError(
                f"score_func must score each of {table.n_columns} columns, but gave scores of "
                f"shape {self.scores_.shape}."
            )
        k = table.n_columns if self.k == "all" else self.k
        if k > table.n_columns:
            warn(f"k={k} is greater than n_features={table.n_columns}, so all are kept.")
        order = np.argsort(np.nan_to_num(self.scores_, nan=-np.inf), kind="stable")
        return np.isin(np.arange(table.n_columns), order[::-1][:k])
