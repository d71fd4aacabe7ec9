"""Linear discriminant analysis, as a classifier and as Fisher's projection."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.blas import gram, single_threaded_blas
from fastml._core.memory import require_memory
from fastml._core.moments import Codes, Moments, centred_rows, class_members, class_moments
from fastml._core.parameters import Choice, Integer
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.transformer import Transformer
from fastml._core.values import Floats
from fastml.discriminant_analysis._base import Discriminant
from fastml.discriminant_analysis._covariance import (
    Inverse,
    ledoit_wolf,
    overall_variances,
    shrunk,
    solve_wide,
)

# A direction that parts the classes this much less than the best one does is only rounding.
_NEGLIGIBLE = 1e-13


class Scatter(NamedTuple):
    """The classes' means and pooled products.

    A table with more columns than rows keeps its centred rows as `roots` instead. The products are
    then roots' roots, plus the diagonal `ridge` that shrinkage has taken out of them.
    """

    moments: Moments
    roots: Floats | None = None
    ridge: Floats | None = None

    @property
    def pooled(self) -> Moments:
        if self.roots is None:
            return self.moments
        p = self.roots.shape[1]
        require_memory(16 * p * p, f"The covariance of {p:,} columns")
        return _with_products(self.moments, gram(self.roots))

    def merge(self, other: "Scatter") -> "Scatter":
        return Scatter(self.pooled.merge(other.pooled))


class LinearDiscriminantAnalysis(Discriminant[Scatter], Transformer):
    """Normal classes that share one covariance, so that linear boundaries part them.

    `transform` projects rows on the directions that best separate the classes.

    Parameters
    ----------
    solver : "svd", "lsqr" or "eigen", default="svd"
        A hint: all give the same model, and all allow shrinkage and `transform`.
    n_components : int, optional
        The directions that `transform` keeps. By default all: one fewer than the classes, or as
        many as the columns.
    {shared}

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The linear score of each class or, for two classes, the log-odds of the second.
    priors_, means_, xbar_ : ndarray
        Each class's probability and mean, and the mean of those means.
    covariance_ : ndarray of shape (n_terms, n_terms)
        The covariance within the classes, pooled by weight, and shrunk.
    scalings_ : ndarray of shape (n_terms, n_directions)
        Fisher's directions, best first, each with variance 1 within the classes.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the variance between the classes.
    indicators_ : Indicators
        Its `names` are those of the terms: the columns, with categories as indicators.

    Examples
    --------
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], ["a", "a", "b", "b"])
    >>> model.predict([[2.9], [3.1]]).tolist()
    ['a', 'b']
    >>> model.transform([[5]]).round(6).tolist()
    [[2.0]]
    """

    _rules = {
        **Discriminant._rules,
        "solver": Choice("svd", "lsqr", "eigen"),
        "n_components": Integer(1) | Choice(None),
    }

    n_components: int | None

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def decision_function(self, X: Any) -> Floats:
        """Return each class's score or, for two classes, the log-odds of the second."""
        return self._scores(self._read_rows(X))

    def transform(self, X: Any) -> Any:
        """Return each row's position along Fisher's directions, relative to `xbar_`."""
        design = self._design(self._read_rows(X))
        n_components = len(self.explained_variance_ratio_)
        directions = self.scalings_[:, :n_components] / self._column_units[:, None]
        middle = np.einsum("j,jk", self._middle, directions)
        return self._present(design.product(directions, -middle, self._centre), X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """Fit, and transform the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    @cached_property
    def covariance_(self) -> Floats:
        self._check_fitted()
        units = self._column_units
        return self._shrunk(self._statistics.pooled) / units / units[:, None]

    def _measure(self, table: Table, codes: Codes, weights: Floats | None) -> Scatter:
        design, n_classes = self._design(table), len(self.classes_)
        is_wide = design.n_rows < design.n_columns
        intensities = np.zeros(n_classes)
        if self.shrinkage == "auto":
            means, intensities = ledoit_wolf(design, codes, n_classes, weights)
            weights = (1 - intensities)[codes] * (1 if weights is None else weights)
        elif is_wide:
            means = class_moments(design, codes, n_classes, weights, "diagonal")
        else:
            return Scatter(class_moments(design, codes, n_classes, weights, "pooled"))
        if not is_wide:
            lowered = class_moments(design, codes, n_classes, weights, "pooled")
            return Scatter(_with_products(means, lowered.products))
        shape = design.n_rows, design.n_columns
        require_memory(16 * shape[0] * shape[1], f"Centring a table of shape {shape}")
        rows = np.concatenate(class_members(design.n_rows, codes, n_classes, weights))
        roots = centred_rows(design, rows, codes, weights, means)
        return Scatter(means, roots, np.einsum("k,kj", intensities, means.products))

    def _widen(self, earlier: Schema, batch: Table, weights: Floats | None) -> Scatter:
        return Scatter(self._widen_moments(self._statistics.pooled, batch, weights))

    def _solve(self) -> None:
        means, log_priors = self._describe_classes(self._statistics.moments)
        shares = np.exp(log_priors) / np.exp(log_priors).sum()
        self._middle = np.einsum("k,kj", shares, means)
        self._intensity = self._fixed_shrinkage
        gaps = means - self._middle
        solved = self._solve_covariance(means, gaps.T)
        units = self._column_units
        self.xbar_ = (self._centre + self._middle) / units

        coef = solved.T
        offsets = log_priors - np.einsum("kj,kj->k", coef, self._middle + gaps / 2)
        if len(coef) == 2:
            coef, offsets = np.diff(coef, axis=0), np.diff(offsets)
        self._coef, self._offsets = np.ascontiguousarray(coef.T), offsets
        self.coef_, self.intercept_ = coef * units, offsets - np.einsum("kj,j", coef, self._centre)
        roots = np.sqrt(shares)
        self._find_directions(gaps * roots[:, None], solved * roots)

    def _solve_covariance(self, means: Floats, right: Floats) -> Floats:
        moments, roots, ridge = self._statistics
        squares = moments.squares if roots is None else moments.squares.sum(axis=0)
        overall = overall_variances(moments.weight, means, squares)
        if roots is None or ridge is None:
            return Inverse(self._shrunk(moments), overall, self.tol, self.n_jobs).times(right)
        total, kept = moments.weight.sum(), 1 - self._intensity
        ridge = kept * ridge + self._intensity * squares.mean()
        roots = roots * np.sqrt(kept / total)
        return solve_wide(roots, ridge / total, overall, self.tol, right, self.n_jobs)

    def _shrunk(self, pooled: Moments) -> Floats:
        return shrunk(pooled.products / pooled.weight.sum(), self._intensity)

    def _find_directions(self, gaps: Floats, solved: Floats) -> None:
        """Solve Fisher's eigenproblem among the classes, since their means span its solutions."""
        n_classes, p = gaps.shape
        n_directions = min(n_classes - 1, p)
        if (self.n_components or 0) > n_directions:
            raise ValueError(
                f"n_components is {self.n_components}, but {n_classes} classes in {p} columns give "
                f"at most {n_directions}."
            )
        with single_threaded_blas():
            values, vectors = np.linalg.eigh(gaps @ solved)
            values, vectors = values[::-1][:n_directions], vectors[:, ::-1][:, :n_directions]
            values = np.where(values > _NEGLIGIBLE * values.max(initial=0), values, 0)
            # The first class that has a place lies on the negative side, in any units.
            signs = np.where(vectors[gaps.any(axis=1).argmax()] > 0, -1, 1) * (values > 0)
            directions = solved @ (vectors * signs / np.sqrt(np.where(values > 0, values, 1)))
        self.scalings_ = directions * self._column_units[:, None]
        self.explained_variance_ratio_ = values[: self.n_components] / (values.sum() or 1)

    def _scores(self, table: Table) -> Floats:
        scores = self._design(table).product(self._coef, self._offsets, self._centre)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _names_out(self, names: list[str]) -> list[str]:
        prefix = type(self).__name__.lower()
        return [f"{prefix}{index}" for index in range(len(self.explained_variance_ratio_))]

    def _check_state(self) -> None:
        super()._check_state()
        p, n_classes = len(self._centre), len(self.classes_)
        n_scores = 1 if n_classes == 2 else n_classes
        self._require_shapes(
            (self._coef, (p, n_scores)),
            (self._offsets, (n_scores,)),
            (self._middle, (p,)),
            (self.scalings_, (p, min(n_classes - 1, p))),
        )


def _with_products(means: Moments, products: Floats) -> Moments:
    """Pool diagonal moments with these products, whose own diagonal shrinkage may have lowered."""
    products = np.array(products)
    np.fill_diagonal(products, means.products.sum(axis=0))
    return means._replace(products=products, form="pooled")
