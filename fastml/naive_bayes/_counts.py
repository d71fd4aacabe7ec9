"""Naive Bayes on counts or presences, as of words in documents. Its scores are linear."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.batches import Widening
from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.design import CELLS_A_RESULT, Design
from fastml._core.estimator import Traits
from fastml._core.generative import are_amounts
from fastml._core.indicators import Indicators
from fastml._core.memory import require_memory
from fastml._core.moments import Codes
from fastml._core.parameters import Boolean, Choice, Real, Satisfies
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.values import Floats
from fastml._kernels.likelihoods import add_packed_sums, add_stored_sums
from fastml.naive_bayes._base import INPUT, SMOOTHING, Smoothed, class_totals

# Sums of weights in different orders may differ by this share.
_ROUNDING = 1e-9

_SMOOTHING = SMOOTHING.replace("alpha : float,", "alpha : float or array-like of shape (n_terms,),")
_SHARED = f"""{_SMOOTHING}
{INPUT}

Attributes
----------
class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    Each class's weight and log-probability.
feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_terms)
    Each term's weighted sum in each class, and its smoothed log-probability.
indicators_ : Indicators
    Its `names` are those of the terms: the columns, with categories as indicators."""


class TermCounts(NamedTuple):
    class_counts: Floats
    term_counts: Floats

    def merge(self, other: "TermCounts") -> "TermCounts":
        return TermCounts(*map(np.add, self, other))


class _Counting(Smoothed[TermCounts]):
    """A subclass has `_weigh_terms`, which sets `feature_log_prob_` and the linear scores."""

    _rules = {**Smoothed._rules, "alpha": Real(0) | Satisfies(are_amounts, "a list of them")}
    _shared_parameters = _SHARED
    _traits = Traits(sparse=True)

    indicators_: Indicators
    feature_count_: Floats
    feature_log_prob_: Floats

    def _prepare(self, table: Table, weights: Floats | None) -> None:
        self.indicators_ = table.indicators(weights)

    def _design(self, table: Table) -> Design:
        return Design(table, self.indicators_, self.n_jobs)

    def _measure(self, table: Table, codes: Codes, weights: Floats | None) -> TermCounts:
        design = self._design(table)
        shape = len(self.classes_), design.n_columns
        size = shape[0] * shape[1]
        require_memory(40 * size, f"Counting {shape[1]:,} columns in {shape[0]:,} classes")
        add = add_stored_sums if design.is_sparse else add_packed_sums

        def count(rows: slice) -> Floats:
            out = np.zeros(shape)
            if add(design.layout, rows.start, rows.stop, codes, weights, out):
                self._refuse_negative(table)
            return out

        least = max(BLOCK_CELLS, CELLS_A_RESULT * size)
        parts = map_blocks(count, table.n_rows, table.n_cells, "Counting", self.n_jobs, least)
        with np.errstate(over="ignore"):
            counts = sum(parts[1:], parts[0])
            if not np.isfinite(counts.sum()):
                table.require_finite(allow_missing=False)
                raise ValueError("The counts in X sum to more than float64 holds. Scale them down.")
        return TermCounts(class_totals(codes, shape[0], weights), counts)

    def _widen(self, earlier: Schema, batch: Table, weights: Floats | None) -> TermCounts:
        class_counts, term_counts = self._statistics
        widening = Widening(self.indicators_, class_counts.sum(), batch, weights)
        self.indicators_ = widening.indicators
        return TermCounts(class_counts, widening.restate(term_counts))

    def _refuse_negative(self, table: Table) -> None:
        if table.is_sparse:
            index = int(table.data.indices[(table.data.data < 0).argmax()])
        else:
            index = next(j for j in range(table.n_columns) if (table.column(j) < 0).any())
        raise ValueError(
            "Negative values in data are no counts, but column "
            f"{table.schema.columns[index].name!r} holds {np.nanmin(table.column(index))}. "
            "Use GaussianNB for measurements."
        )

    def _solve(self) -> None:
        class_counts, self.feature_count_ = self._statistics
        self._set_priors(class_counts)
        alpha, n_terms = self._smoothing, self.feature_count_.shape[1]
        if alpha.shape not in ((), (n_terms,)):
            raise ValueError(f"alpha has {len(alpha)} values, but X has {n_terms} terms.")
        self._weigh_terms(alpha)
        _ = self._coefficients  # now, so that predicting changes nothing

    def _weigh_terms(self, alpha: Floats) -> None:
        raise NotImplementedError

    def _linear_form(self) -> tuple[Floats, Floats]:
        """Return each class's coefficients and intercept."""
        return self.feature_log_prob_, self.class_log_prior_

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats]:
        coef, intercept = self._linear_form()
        return np.ascontiguousarray(coef.T), intercept

    def _scores(self, table: Table) -> Floats:
        return self._design(table).product(*self._coefficients)

    def _check_state(self) -> None:
        super()._check_state()
        n_classes, n_terms = len(self.classes_), self._require_indicators(self.indicators_)
        self._require_shapes(
            (self.feature_log_prob_, (n_classes, n_terms)), (self.class_log_prior_, (n_classes,))
        )


class MultinomialNB(_Counting):
    """Naive Bayes in which a row counts draws from its class's shares of the columns.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 3]], ["a", "b"]).predict([[1, 2]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _weigh_terms(self, alpha: Floats) -> None:
        self.feature_log_prob_ = _log_shares(self.feature_count_ + alpha)


class ComplementNB(_Counting):
    """Multinomial naive Bayes that scores a class by how badly all the others fit.

    It suits classes of unequal size (Rennie, Shih, Teevan and Karger, 2003). Priors have no say.

    Parameters
    ----------
    norm : bool, default=False
        Whether to scale each class's coefficients to sum to 1.
    {shared}
    feature_all_ : ndarray of shape (n_terms,)
        Each term's weighted sum over all classes.
    """

    _rules = {**_Counting._rules, "norm": Boolean()}

    norm: bool

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _weigh_terms(self, alpha: Floats) -> None:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        scores = -_log_shares(self.feature_all_ - self.feature_count_ + alpha)
        totals = scores.sum(axis=1, keepdims=True)
        self.feature_log_prob_ = scores / np.where(totals > 0, totals, 1) if self.norm else scores

    def _linear_form(self) -> tuple[Floats, Floats]:
        return self.feature_log_prob_, np.where(np.isinf(self.class_log_prior_), -np.inf, 0)


class BernoulliNB(_Counting):
    """Naive Bayes in which each column is present or absent, and absence counts too.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A number above this is present. None says that the columns already lie between 0 and 1.
    {shared}
    """

    _rules = {**_Counting._rules, "binarize": Real(0) | Choice(None)}

    binarize: float | None

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _design(self, table: Table) -> Design:
        design = super()._design(table)
        design.layout = design.layout._replace(threshold=self.binarize)
        return design

    def _weigh_terms(self, alpha: Floats) -> None:
        totals = self.class_count_[:, None]
        absent = totals - self.feature_count_
        if (absent < -_ROUNDING * totals).any():
            raise ValueError("With binarize=None, X must lie between 0 and 1, but it exceeds 1.")
        log_totals = np.log(totals + 2 * alpha)
        self.feature_log_prob_ = np.log(self.feature_count_ + alpha) - log_totals
        self._log_absent = np.log(np.maximum(absent, 0) + alpha) - log_totals

    def _linear_form(self) -> tuple[Floats, Floats]:
        intercept = self.class_log_prior_ + self._log_absent.sum(axis=1)
        return self.feature_log_prob_ - self._log_absent, intercept

    def _check_state(self) -> None:
        super()._check_state()
        self._require_shapes((self._log_absent, self.feature_log_prob_.shape))
        self._require(self._rules["binarize"].accepts(self.binarize))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags


def _log_shares(counts: Floats) -> Floats:
    return np.asarray(np.log(counts) - np.log(counts.sum(axis=1, keepdims=True)))
