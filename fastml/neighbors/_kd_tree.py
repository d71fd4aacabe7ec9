"""The public KD-tree."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.parameters import N_JOBS, Choice, Integer
from fastml._core.schema import read_table, unseen_reported
from fastml._core.table import Table
from fastml._core.values import Array
from fastml.metrics._space import Space, as_dense, coded_matrix, refuse_categories
from fastml.neighbors._index import Index, as_lists, read_radii


class KDTree:
    """An exact index of points, for the Minkowski metrics. Best in few dimensions.

    Results are sorted by distance, then by row.

    Parameters
    ----------
    X : array or frame of numbers
        The points, which the tree copies.
    leaf_size : int, default=40
        A leaf holds from this many points to twice as many. It changes speed, never results.
    metric : str, default="minkowski"
        One of `valid_metrics`.
    n_jobs : int, optional
        The most threads to build and to search with.
    **params
        The power `p` (2 by default) and column weights `w` of "minkowski".

    Examples
    --------
    >>> KDTree([[0, 0], [3, 4], [1, 0]]).query([[0, 0]], k=2)
    (array([[0., 1.]]), array([[0, 2]]))
    """

    valid_metrics = [
        *("euclidean", "l2", "minkowski", "p"),
        *("manhattan", "cityblock", "l1", "chebyshev", "infinity"),
    ]

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: str = "minkowski",
        *,
        n_jobs: int | None = None,
        **params: Any,
    ) -> None:
        Integer(1).check("The 'leaf_size' parameter of KDTree", leaf_size)
        Choice(*self.valid_metrics).check("The 'metric' parameter of KDTree", metric)
        N_JOBS.check("The 'n_jobs' parameter of KDTree", n_jobs)
        table = read_table(X, None, n_jobs)
        self._schema, self.n_jobs = table.schema, n_jobs
        matrix = self._numbers(table)
        space = Space(metric, params, [matrix], table.schema.n_levels > 0)
        self._index = Index(matrix, space, "kd_tree", int(leaf_size), 1, n_jobs)
        self._unweighted = None if space.units is None else matrix.copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._schema.n_columns != self._index.space.n_columns:
            raise ValueError("This KDTree is damaged: its points do not have its columns.")

    @property
    def data(self) -> Array:
        """A copy of the points."""
        return np.array(self._index.held_points() if self._unweighted is None else self._unweighted)

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Return the distances, unless not wanted, and the rows of each query's k nearest points.

        The last three arguments are scikit-learn's, and change nothing.
        """
        n_points = self._index.n_points
        if not (type(k) is int and 1 <= k <= n_points):
            Integer(1, n_points).check(f"In a tree of {n_points} points, 'k'", k)
        distances, rows = self._index.nearest(self._queries(X), int(k), self.n_jobs)
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: Any,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Return for each query the rows at most `r` away, and then their distances if wanted.

        `r` is one radius, or one a query. With `count_only`, return just how many there are.
        """
        if count_only and return_distance:
            raise ValueError("'count_only' and 'return_distance' cannot both be true.")
        queries = self._queries(X)
        radii = read_radii(r, len(queries), "r")
        if count_only:
            return self._index.count_within(queries, radii, self.n_jobs)
        found = self._index.within(queries, radii, self.n_jobs)
        rows = as_lists(found.rows, found.sizes)
        return (rows, as_lists(found.distances, found.sizes)) if return_distance else rows

    def _queries(self, X: Any) -> Any:
        with nullcontext() if self._schema.is_numeric else unseen_reported():
            table = self._schema.read(X, self.n_jobs)
        return self._index.space.coordinates(self._numbers(table), self.n_jobs)

    @staticmethod
    def _numbers(table: Table) -> Any:
        table.require_finite(allow_missing=False)
        refuse_categories(table.schema, matrix := as_dense(coded_matrix(table)))
        return matrix
