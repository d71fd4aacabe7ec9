"""Neighbour queries with no target."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import fitting
from fastml._core.parameters import Real
from fastml._core.weights import read_weights
from fastml.neighbors._base import GRAPH_MODE, Neighbors
from fastml.neighbors._finder import Found
from fastml.neighbors._index import as_lists, read_radii


class NearestNeighbors(Neighbors):
    """Finds the training rows nearest to a query, exactly.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    {shared}

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors(return_distance=False)
    array([[1],
           [0],
           [1]])
    """

    _rules = {**Neighbors._rules, "radius": Real(0, math.inf)}

    radius: float

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        standardize: bool | str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows of X. A row of weight 0 is never a neighbour, and y is ignored."""
        table = self._learn_table(X, self.categorical_features)
        self._fit_index(table, read_weights(sample_weight, table.n_rows))
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return the distances, unless not wanted, and the training rows at most `radius` away.

        Each is an object array with one array a query, always sorted by distance and then by row.
        With no X, each training row is the query, and is not its own neighbour.
        """
        found = self._within(X, radius)
        rows = as_lists(found.rows, found.sizes)
        return (as_lists(found.distances, found.sizes), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a CSR matrix of ones, or of distances."""
        GRAPH_MODE.check("'mode'", mode)
        return self._graph(self._within(X, radius), mode)

    def _within(self, X: Any, radius: ArrayLike | None) -> Found:
        self._check_fitted()
        queries = self._queries(X)
        radii = read_radii(self.radius if radius is None else radius, queries.shape[0], "radius")
        sizes, distances, places = self._index.within(queries, radii, self.n_jobs)
        rows = self._rows_at(places)
        if X is not None:
            return Found(sizes, distances, rows)
        others = rows != np.arange(len(sizes)).repeat(sizes)
        sizes[rows[~others]] -= 1
        return Found(sizes, distances[others], rows[others])
