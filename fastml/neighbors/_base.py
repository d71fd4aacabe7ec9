"""What the neighbour estimators share: fitting, and the k nearest training rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.estimator import Estimator, Traits
from fastml._core.features import STANDARDIZE, Features
from fastml._core.parameters import CATEGORICAL_FEATURES, N_JOBS, Choice, Instance, Integer
from fastml._core.reshape import with_booleans_as_numbers
from fastml._core.table import Table
from fastml._core.values import Array, Floats
from fastml.metrics._space import CATEGORICAL_METRICS, METRIC, POWER, Space, coded_matrix
from fastml.metrics.pairwise import read_distances
from fastml.neighbors._finder import Found, Rows
from fastml.neighbors._index import Index, require_within_limit

_SHARED_PARAMETERS = """\
algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
    A hint: results are the same. "auto" tries a small tree on a sample of the rows, and
    "ball_tree" means the KD-tree.
leaf_size : int, default=30
    A leaf of the KD-tree holds from this many rows to twice as many.
metric : str or callable, default="minkowski"
    Any metric of `pairwise_distances`. With "precomputed", X holds the distances to the
    training rows.
p : float, default=2
    The power of "minkowski".
metric_params : dict, optional
    The metric's other parameters.
standardize : bool or "auto", default="auto"
    Whether numeric columns get mean 0 and variance 1. "auto" does so if the table has
    categories or dates. Gower, Hamming and Jaccard distances never do.
categorical_features : list, optional
    Columns of numbers that stand for categories.
n_jobs : int, optional
    The most threads to use. A callable metric runs on one, unless this is given."""

GRAPH_MODE = Choice("connectivity", "distance")


class Neighbors(Estimator):
    """The base of the neighbour estimators."""

    _rules = {
        "n_neighbors": Integer(1),
        "algorithm": Choice("auto", "kd_tree", "ball_tree", "brute"),
        "leaf_size": Integer(1),
        "metric": METRIC,
        "p": POWER | Choice(None),
        "metric_params": Instance(dict) | Choice(None),
        "standardize": STANDARDIZE,
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
    }
    _traits = Traits(sparse=True)
    _shared_parameters = _SHARED_PARAMETERS

    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: str | Callable[..., float]
    p: float | None
    metric_params: dict[str, Any] | None
    standardize: bool | str
    categorical_features: Any
    n_jobs: int | None

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances, unless not wanted, and the rows of the nearest training rows.

        They are sorted by distance, then by row. With no X, each training row is the query, and
        is not its own neighbour.
        """
        self._check_fitted()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        Integer(1).check("'n_neighbors'", k)
        available = self._index.n_points - (X is None)
        if k > available:
            raise ValueError(
                f"n_neighbors is {k}, but each query has only {available} training rows to choose "
                f"from (n_samples_fit = {self._index.n_points}, not counting rows of weight 0)."
            )
        distances, places = self._index.nearest(self._queries(X), int(k) + (X is None), self.n_jobs)
        rows = self._rows_at(places)
        if X is None:
            distances, rows = _without_own_rows(distances, rows)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a CSR matrix of ones, or with `mode="distance"` of distances."""
        GRAPH_MODE.check("'mode'", mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        sizes = np.full(len(rows), rows.shape[1])
        return self._graph(Found(sizes, distances.ravel(), rows.ravel()), mode)

    def _learn_table(self, X: Any, categorical_features: Any = None) -> Table:
        table = super()._learn_table(X, categorical_features)
        require_within_limit(table.n_rows)  # before y and the rows are copied
        return table

    def _fit_index(self, table: Table, weights: Floats | None) -> None:
        """Index the rows of positive weight, and keep the others only as queries."""
        self._features = None
        if self.metric in ("jaccard", "cosine", "correlation"):
            # An indicator of False would count what two rows both lack as something in common.
            table = with_booleans_as_numbers(table)
            self._adopt_schema(table.schema)
        if self.metric not in (*CATEGORICAL_METRICS, "precomputed"):
            table.require_finite(allow_missing=False)
            standardize = self.metric != "jaccard" and self.standardize
            self._features = Features(table, weights, standardize, self.n_jobs)
            matrix = self._features.matrix(table)
        else:
            matrix = self._matrix(table, self.metric, table.n_rows)
        self.n_samples_fit_ = table.n_rows
        self._present = None if weights is None or weights.all() else weights > 0
        self._absent_points: Any = None
        absent = None
        if self._present is not None:
            matrix = self._present_columns(matrix, self.metric)
            matrix, absent = matrix[self._present], matrix[~self._present]
        params = {"p": self.p} if self.metric in ("minkowski", "p") else {}
        params |= self.metric_params or {}
        space = Space(self.metric, params, [matrix], table.schema.n_levels > 0)
        self.effective_metric_, self.effective_metric_params_ = space.metric, space.params
        hints = self.algorithm, int(self.leaf_size), int(self.n_neighbors), self.n_jobs
        self._index = Index(matrix, space, *hints)
        if absent is not None:
            self._absent_points = space.coordinates(absent, self.n_jobs)

    def _matrix(self, table: Table, metric: Any, n_points: int) -> Any:
        if metric == "precomputed":
            return read_distances(table, n_points)
        table.require_finite(allow_missing=metric == "gower")
        return coded_matrix(table) if self._features is None else self._features.matrix(table)

    def _present_columns(self, matrix: Any, metric: Any) -> Any:
        needs_cut = metric == "precomputed" and self._present is not None
        return matrix[:, self._present] if needs_cut else matrix

    def _queries(self, X: Any) -> Any:
        """Return the coordinates of X, or of every training row."""
        space = self._index.space
        if X is not None:
            matrix = self._matrix(self._read_table(X), space.metric, self.n_samples_fit_)
            return space.coordinates(self._present_columns(matrix, space.metric), self.n_jobs)
        points = self._index.held_points()
        if self._present is None:
            return points
        from scipy import sparse

        stacked = (sparse.vstack if space.sparse else np.vstack)([points, self._absent_points])
        return stacked[np.argsort(~self._present, kind="stable").argsort()]

    def _rows_at(self, places: Rows) -> Rows:
        """Turn positions in the index into training rows."""
        return places if self._present is None else np.flatnonzero(self._present)[places]

    def _graph(self, found: Found, mode: str) -> Any:
        from scipy import sparse

        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        starts = np.append(0, found.sizes.cumsum())
        return sparse.csr_matrix(
            (values, found.rows, starts), (len(found.sizes), self.n_samples_fit_)
        )

    def _check_state(self) -> None:
        super()._check_state()
        if not self._is_intact():
            raise self._damaged("its arrays do not agree")

    def _is_intact(self) -> bool:
        index, features, present = self._index, self._features, self._present
        n_absent = self.n_samples_fit_ - index.n_points
        n_columns = self.n_features_in_ if features is None else features.n_columns
        if index.space.metric == "precomputed":
            n_columns = index.n_points
        if n_columns != index.space.n_columns or not (features is None or features.is_intact()):
            return False
        if present is None:
            return bool(n_absent == 0)
        return (
            self._is_by_row(present, np.bool_)
            and present.sum() == index.n_points
            and self._absent_points.shape == (n_absent, index.space.n_coordinates)
        )

    def _is_by_row(self, array: Array, dtype: Any) -> bool:
        return bool(array.shape == (self.n_samples_fit_,) and array.dtype == dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs, given = tags.input_tags, self.metric == "precomputed"
        inputs.pairwise, inputs.positive_only, inputs.sparse = given, given, not given
        inputs.allow_nan = self.metric == "gower"
        return tags


def _without_own_rows(distances: Floats, rows: Rows) -> tuple[Floats, Rows]:
    """Drop from each training row's neighbours the row itself or, if it is not there, the last."""
    others = rows != np.arange(len(rows))[:, None]
    others[others.all(axis=1), -1] = False
    return distances[others].reshape(len(rows), -1), rows[others].reshape(len(rows), -1)
