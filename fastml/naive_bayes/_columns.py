"""Naive Bayes with a distribution for each column: normal, categorical, or each as it fits."""

from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.batches import moved_levels
from fastml._core.design import PlainColumns
from fastml._core.errors import warn
from fastml._core.estimator import Traits
from fastml._core.generative import PRIORS, are_amounts, log
from fastml._core.moments import Codes, Moments
from fastml._core.parameters import Choice, Integer, Real, Satisfies
from fastml._core.schema import Schema
from fastml._core.spread import column_spread
from fastml._core.table import Table
from fastml._core.values import Array, Floats, quote
from fastml.naive_bayes._base import INPUT, SMOOTHING, Naive, Smoothed, class_totals, smoothing
from fastml.naive_bayes._levels import LevelCounts, add_scores_of_levels, measure_levels
from fastml.naive_bayes._normals import Normals, add_normal_scores, measure_normals, solve_normals

# A larger code is surely a measurement or an identifier, and every code below it takes memory.
MAX_CODE = 2**24

_SHARED = f"""priors : array-like of shape (n_classes,), optional
    The probability of each class. By default, its share of the weight.
var_smoothing : float, default=1e-9
    The share of each column's overall variance that is added to its variance in every class.
{INPUT}

Attributes
----------
class_count_, class_prior_ : ndarray of shape (n_classes,)
    Each class's weight and probability.
theta_, var_ : ndarray of shape (n_classes, n_numeric_columns)
    Each numeric column's mean and smoothed variance in each class.
epsilon_ : ndarray of shape (n_numeric_columns,)
    What smoothing added to each column's variances.
category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_levels)
    For each categorical column, the weight and the log-probability of each level."""


class ColumnStatistics(NamedTuple):
    class_counts: Floats
    normals: Moments | None
    levels: LevelCounts | None

    def merge(self, other: Any) -> "ColumnStatistics":
        return ColumnStatistics(
            self.class_counts + other.class_counts,
            self.normals and self.normals.merge(other.normals),
            self.levels and self.levels.merge(other.levels),
        )


class _Columnwise(Naive[ColumnStatistics]):
    """Takes the columns in `_numeric` to be normal, and those in `_categorical` to have levels."""

    _log_priors: Floats
    _normals: Normals
    _level_scores: Floats

    @cached_property
    def _is_categorical(self) -> Array:
        """Which columns the schema holds as categories."""
        marks = np.zeros(self.n_features_in_, bool)
        marks[[j for j, column in self.schema_.special.items() if column.is_categorical]] = True
        return marks

    @cached_property
    def _numeric(self) -> Array:
        return np.flatnonzero(~self._is_categorical)

    @cached_property
    def _categorical(self) -> Array:
        return np.flatnonzero(self._is_categorical)

    @property
    def category_count_(self) -> list[Floats]:
        levels = self._statistics.levels
        return levels.by_column(levels.counts) if levels else []

    @property
    def feature_log_prob_(self) -> list[Floats]:
        levels = self._statistics.levels
        return levels.by_column(self._level_scores) if levels else []

    def _measure(self, table: Table, codes: Codes, weights: Floats | None) -> ColumnStatistics:
        rows = codes, len(self.classes_), weights
        normals = levels = None
        if len(self._numeric):
            normals = measure_normals(table, self._numeric, *rows, self.n_jobs)
        if len(self._categorical):
            design = PlainColumns(table, self._categorical, self.n_jobs)
            levels, odd = measure_levels(design, self._count_levels(table, weights), *rows)
            _require_codes(table, self._categorical[odd])
        return ColumnStatistics(class_totals(*rows), normals, levels)

    def _count_levels(self, table: Table, weights: Floats | None) -> Array:
        return self.schema_.n_levels[self._categorical]

    def _widen(self, earlier: Schema, batch: Table, weights: Floats | None) -> ColumnStatistics:
        if (levels := self._statistics.levels) is None or earlier is batch.schema:
            return self._statistics
        places = [
            moved_levels(earlier, batch.schema, j) if self._is_categorical[j] else np.arange(n)
            for j, n in zip(self._categorical.tolist(), np.diff(levels.firsts), strict=True)
        ]
        return self._statistics._replace(levels=levels.moved(places))

    def _solve_levels(self, alpha: Floats) -> None:
        if levels := self._statistics.levels:
            are_codes = ~self._is_categorical[self._categorical]
            self._level_scores = levels.log_probabilities(alpha, are_codes)

    @cached_property
    def _terms(self) -> Floats:
        return self._normals.terms()

    def _scores(self, table: Table) -> Floats:
        out = np.tile(self._log_priors, (table.n_rows, 1))
        if len(self._numeric):
            design = PlainColumns(table, self._numeric, self.n_jobs)
            add_normal_scores(design, self._normals.centre, self._terms, out)
        if levels := self._statistics.levels:
            design = PlainColumns(table, self._categorical, self.n_jobs)
            odd = add_scores_of_levels(design, levels.firsts, self._level_scores, out)
            if len(odd):
                _require_codes(table, self._categorical[odd])
                names = quote(table.schema.columns[j].name for j in self._categorical[odd])
                warn(f"Categories not seen in fit are taken as unknown, in the columns {names}.")
        return out

    def _check_state(self) -> None:
        super()._check_state()
        n_classes = len(self.classes_)
        self._require_shapes((self._log_priors, (n_classes,)))
        if p := len(self._numeric):
            self._require(type(self._normals) is Normals)
            centre, means, variances, _ = self._normals
            self._require_shapes((centre, (p,)), (means, (n_classes, p)), (variances, means.shape))
        if levels := self._statistics.levels:
            firsts = levels.firsts
            self._require(firsts.dtype == np.intp and firsts.shape == (len(self._categorical) + 1,))
            self._require(firsts[0] == 0 and bool((firsts[1:] >= firsts[:-1]).all()))
            self._require_shapes((self._level_scores, (firsts[-1], n_classes)))


class NaiveBayes(_Columnwise):
    """Naive Bayes for mixed tables: numbers are normal, and categories are counted.

    A gap or an unseen category is skipped, so the row's other columns decide.

    Parameters
    ----------
    alpha : float, default=1.0
        The count added to every level in every class, so that none is impossible.
    {shared}

    Examples
    --------
    >>> X = [[1.0, "red"], [2.0, "red"], [8.0, "blue"], [9.0, None]]
    >>> NaiveBayes().fit(X, [0, 0, 1, 1]).predict([[None, "blue"], [1.5, None]]).tolist()
    [1, 0]
    """

    _rules = {**Naive._rules, "alpha": Real(0), "priors": PRIORS, "var_smoothing": Real(0)}
    _shared_parameters = _SHARED
    _traits = Traits(missing=True, sparse=True)

    alpha: float
    var_smoothing: float

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _solve(self) -> None:
        self.class_count_, moments, _ = self._statistics
        self.class_prior_ = self._priors("priors", self.class_count_)
        self._log_priors = log(self.class_prior_)
        self._solve_levels(smoothing(self.alpha))
        if moments is None:
            self.theta_ = self.var_ = np.empty((len(self.classes_), 0))
            self.epsilon_ = np.empty(0)
            return
        centre, means, variances, added = self._normals = solve_normals(moments, self.var_smoothing)
        _ = self._terms  # now, so that predicting changes nothing
        units = 1 if self._units is None else self._units[self._numeric]
        with np.errstate(over="ignore"):
            self.theta_ = (centre + means) / units
            self.var_, self.epsilon_ = variances / units / units, added / units / units


class GaussianNB(NaiveBayes):
    """Naive Bayes in which each numeric column is normal within each class.

    This is `NaiveBayes` under scikit-learn's name and parameters: it too skips gaps, and counts the
    levels of any categorical column, with 1 added.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> GaussianNB().fit([[0], [2], [4], [6]], [0, 0, 1, 1]).theta_.tolist()
    [[1.0], [5.0]]
    """

    alpha = 1.0

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())


def _are_counts(value: Any) -> bool:
    return are_amounts(value) and all(
        isinstance(count, Integral) and int(count) <= MAX_CODE + 1 for count in value
    )


class CategoricalNB(_Columnwise, Smoothed[ColumnStatistics]):
    """Naive Bayes in which every column is categorical.

    A numeric column holds codes: whole numbers from 0, each a level up to the largest seen. A gap
    or an unseen category is skipped, so the row's other columns decide.

    Parameters
    ----------
    min_categories : int or list of int, optional
        The fewest levels that each column of codes has.
    {shared}

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        Each class's weight and log-probability.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_levels)
        For each column, the weight and the log-probability of each level.
    n_categories_ : ndarray of shape (n_columns,)
        The number of levels in each column.

    Examples
    --------
    >>> model = CategoricalNB().fit([["red"], ["red"], ["blue"], ["blue"]], [0, 0, 1, 1])
    >>> model.predict_proba([["red"]]).round(6).tolist()
    [[0.75, 0.25]]
    """

    _rules = {
        **Smoothed._rules,
        "min_categories": Integer(1, MAX_CODE + 1)
        | Satisfies(_are_counts, "a list of them")
        | Choice(None),
    }
    _shared_parameters = f"{SMOOTHING}\n{INPUT}"
    _traits = Traits(missing=True)

    min_categories: Any

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        min_categories: ArrayLike | None = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @cached_property
    def _numeric(self) -> Array:
        return np.arange(0)

    @cached_property
    def _categorical(self) -> Array:
        return np.arange(self.n_features_in_)

    def _count_levels(self, table: Table, weights: Floats | None) -> Array:
        if table.is_sparse:
            raise TypeError("CategoricalNB needs dense data, but X is sparse. Pass X.toarray().")
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if least.shape not in ((), (table.n_columns,)):
            raise ValueError(
                f"min_categories has {len(least)} values, but X has {table.n_columns} columns."
            )
        if self._is_categorical.all():
            return self.schema_.n_levels
        largest = np.nan_to_num(column_spread(table, weights, self.n_jobs).high, nan=-1)
        n_codes = np.maximum(largest.clip(-1, MAX_CODE).astype(np.intp) + 1, least)
        _require_codes(table, np.flatnonzero(largest > MAX_CODE))
        return np.where(self._is_categorical, self.schema_.n_levels, n_codes)

    def _solve(self) -> None:
        self._set_priors(self._statistics.class_counts)
        self._log_priors = self.class_log_prior_
        self._solve_levels(self._smoothing)
        self.n_categories_ = np.array([counts.shape[1] for counts in self.category_count_])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


def _require_codes(table: Table, suspects: Array) -> None:
    """Refuse any value in these columns that could not be a category's code."""
    if len(suspects):
        table.require_finite()
    for fault, differs in (
        ("Negative values in data", np.less),
        ("Fractions and huge numbers", np.greater),
    ):
        for index in suspects.tolist():
            values = table.column(index).astype(np.float64)
            if (wrong := differs(values, np.floor(values.clip(0, MAX_CODE)))).any():
                raise ValueError(
                    f"{fault} cannot be codes: column {table.schema.columns[index].name!r} holds "
                    f"{values[wrong][0]} in row {wrong.argmax()}. Codes are whole numbers from 0 "
                    f"to {MAX_CODE:,}. Name the column in categorical_features if its values are "
                    "categories, or use NaiveBayes if they are measurements."
                )
