"""How far a table's columns repeat each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.design import Design
from fastml._core.moments import moments
from fastml._core.schema import read_table
from fastml._core.triangles import lapack
from fastml._core.values import Array, Floats
from fastml._core.weights import read_weights
from fastml.linear_model._factor import Factor, factorize
from fastml.linear_model._submodel import Submodel
from fastml.linear_model._summary import Report


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Correlation(Report):
    """The correlation `matrix` of the columns in `names`. `table["a", "b"]` is one entry."""

    names: list[str]
    matrix: Floats

    def __getitem__(self, pair: tuple[str, str]) -> float:
        return float(self.matrix[tuple(map(self.names.index, pair))])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype, copy=copy)

    def _cells(self) -> list[list[str]]:
        rows = zip(self.names, self.matrix.tolist(), strict=True)
        return [["", *self.names], *([name, *map("{:.4f}".format, row)] for name, row in rows)]


def correlation(
    X: Any, *, sample_weight: ArrayLike | None = None, n_jobs: int | None = None
) -> Correlation:
    """Return Pearson's correlation of each pair of columns.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
        A column of text or categories gives an indicator for each level.
    sample_weight : array-like of shape (n_rows,), optional
    n_jobs : int or None, default=None

    Returns
    -------
    table
        With `names` and `matrix`, which is NaN for a constant column. It prints as text and HTML.

    Examples
    --------
    >>> round(correlation([[1, 2], [2, 4], [3, 5], [4, 4], [5, 5]])["x0", "x1"], 4)
    0.7746
    """
    table = read_table(X, n_jobs=n_jobs)
    weights = read_weights(sample_weight, table.n_rows)
    indicators = table.indicators(weights)
    matrix = moments(Design(table, indicators, n_jobs), weights).products
    lengths = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.nan))
    matrix /= np.outer(lengths, lengths)
    np.fill_diagonal(matrix.clip(-1, 1, out=matrix), lengths / lengths)
    return Correlation(title="Correlations", names=indicators.names.tolist(), matrix=matrix)


def vif(
    X: Any, *, sample_weight: ArrayLike | None = None, n_jobs: int | None = None
) -> dict[str, float]:
    """Return how many times the other columns inflate the variance of each one's coefficient.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
        The predictors, without a column of ones: the intercept is implied.
    sample_weight : array-like of shape (n_rows,), optional
    n_jobs : int or None, default=None

    Returns
    -------
    dict
        The factor of each column by name, which is infinite if the column is aliased or constant.
        A categorical column gets one generalised factor for all of its levels.

    Examples
    --------
    >>> round(vif([[1, 2], [2, 4], [3, 5], [4, 4], [5, 5]])["x0"], 6)
    2.5
    """
    table = read_table(X, n_jobs=n_jobs)
    weights = read_weights(sample_weight, table.n_rows)
    indicators = table.indicators(weights, drop_first=True)
    names = [column.name for column in table.schema.columns]
    if len(set(names)) < len(names):
        raise ValueError("vif reports by name, but several columns share one. Rename them.")
    factor = factorize(Design(table, indicators, n_jobs), weights)
    return dict(zip(names, inflation(factor, indicators.sources, len(names)).tolist(), strict=True))


def inflation(factor: Factor, owners: Array, n_terms: int) -> Floats:
    """Return each term's generalised VIF, given the term of each of the factor's first columns."""
    if not len(owners):
        return np.full(n_terms, np.inf)
    columns = [*range(len(owners)), 0]  # any column will do as the target
    root, noise = factor.root(True)[:, columns], factor.noise(True)[columns]
    terms, widths = np.arange(n_terms), np.bincount(owners, minlength=n_terms)
    with lapack():
        model = Submodel(root, noise, owners, n_terms)
        model.add(terms)
        ranks = widths if model.rank == len(owners) else model.losses(terms).ranks
        return np.where((ranks == widths) & (widths > 0), model.inflation(), np.inf)
