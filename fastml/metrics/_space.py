"""Metrics by name, each reduced to a change of coordinates and one of the kernels' formulas."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastml._core.blas import single_threaded_blas
from fastml._core.blocks import map_blocks
from fastml._core.memory import require_memory
from fastml._core.output import is_sparse
from fastml._core.parameters import Choice, Real, Satisfies
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.values import Array, quote
from fastml._kernels.distances import FORMULAS, fill_dense, normalise_dense, normalise_sparse

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "p": "minkowski"}
_ALIASES |= {"infinity": "chebyshev"}
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
# Each metric's formula, and the parameters that it takes.
_METRICS: dict[str, tuple[str | None, tuple[str, ...]]] = {
    "euclidean": ("euclidean", ()),
    "sqeuclidean": ("sqeuclidean", ()),
    "manhattan": ("manhattan", ()),
    "chebyshev": ("chebyshev", ()),
    "minkowski": ("minkowski", ("p", "w")),
    "seuclidean": ("euclidean", ("V",)),
    "mahalanobis": ("euclidean", ("V", "VI")),
    "cosine": ("sqeuclidean", ()),
    "correlation": ("sqeuclidean", ()),
    "hamming": ("hamming", ()),
    "jaccard": ("jaccard", ()),
    "gower": ("gower", ()),
    "precomputed": (None, ()),
}
_NEED_DENSE = ("correlation", "gower", "mahalanobis", "seuclidean")

METRIC = Choice(*_METRICS, *_ALIASES) | Satisfies(callable, "a callable")
POWER = Real(0, math.inf, closed="right")
# These compare categories as they are, and read `coded_matrix`.
CATEGORICAL_METRICS = ("gower", "hamming")


class Space:
    """Coordinates in which a metric is a plain formula.

    What the parameters leave open, such as ranges or a covariance, is learned from the rows of
    `matrices`. `categorical` marks the columns that hold codes.
    """

    def __init__(
        self, metric: Any, params: Mapping[str, Any], matrices: Sequence[Any], categorical: Array
    ) -> None:
        self.metric, self.params = resolve(metric, params)
        self.n_columns = matrices[0].shape[1]
        self.sparse = is_sparse(matrices[0]) and self.metric not in _NEED_DENSE
        self.formula = None if callable(metric) else _METRICS[self.metric][0]
        self.p = float(self.params.get("p", 2)) if self.formula == "minkowski" else 2.0
        self.origin: Array | None = None
        self.units: Array | None = None
        self.axes: Array | None = None
        if self.formula == "minkowski":
            self.formula = _BY_POWER.get(self.p, "minkowski")
        if self.metric in ("gower", "mahalanobis", "seuclidean") or (
            self.metric == "minkowski" and "w" in self.params
        ):
            self._learn(matrices, categorical)

    @property
    def n_coordinates(self) -> int:
        return int(self.n_columns + (self.metric in ("cosine", "correlation")))

    def kernel_metric(self, fused: bool = False) -> dict[str, Any]:
        divisor = {"cosine": 2, "correlation": 2, "hamming": self.n_columns}.get(self.metric, 1)
        formula = FORMULAS.index(self.formula)
        return {"formula": formula, "p": self.p, "divisor": divisor, "fused": fused}

    def coordinates(self, matrix: Any, n_jobs: int | None) -> Any:
        """Return the rows in this space.

        It is `matrix` if it needs no change. Otherwise only sparse rows share its memory.
        """
        matrix = _as_sparse(matrix) if self.sparse else as_dense(matrix)
        if self.metric in ("cosine", "correlation"):
            return _on_sphere(matrix, self.metric == "correlation", n_jobs)
        if self.metric == "jaccard":
            return (matrix != 0).astype(np.float32 if self.sparse else np.uint8)
        if self.metric == "hamming" and not self.sparse and matrix.dtype.kind == "f":
            return np.nan_to_num(matrix, nan=-1)  # A missing category is a level of its own.
        if self.units is None:
            return matrix
        if self.origin is None:  # as for sparse rows, which a shift would fill
            return _with_values(matrix, matrix.data / self.units[matrix.indices])
        shifted = np.subtract(matrix, self.origin, dtype=np.float64)
        # A unit of 0 marks a column that only matches or differs.
        scaled = np.divide(shifted, self.units, out=np.sign(shifted), where=self.units > 0)
        if self.axes is None:
            return scaled
        # BLAS would round a row differently from one batch to another.
        product = self.kernel_metric(fused=True) | {"formula": FORMULAS.index("product")}
        fill_dense(product, scaled, self.axes, rotated := np.empty(scaled.shape))
        return rotated

    def is_intact(self) -> bool:
        """Say whether the learned arrays have the shapes that `coordinates` relies on."""
        parts = (self.origin, 1), (self.units, 1), (self.axes, 2)
        return all(
            array is None or (array.shape == (self.n_columns,) * ndim and array.dtype == np.float64)
            for array, ndim in parts
        )

    def _learn(self, matrices: Sequence[Any], categorical: Array) -> None:
        params, n_columns = self.params, self.n_columns
        if not self.sparse:
            rows = np.concatenate([as_dense(matrix) for matrix in matrices], dtype=np.float64)
            self.origin = np.nan_to_num(np.fmin.reduce(rows))
            rows -= self.origin
        with np.errstate(divide="ignore"):  # A column of no weight has an infinite unit.
            if self.metric == "gower":
                self.units = np.where(categorical, 1, np.nan_to_num(np.fmax.reduce(rows)))
            elif self.metric == "minkowski":
                weights = _read_parameter(params, "w", (n_columns,), lowest=0)
                self.units = np.where(weights > 0, weights ** (-1 / self.p), np.inf)
            elif self.metric == "mahalanobis":
                self.units, self.axes = _whitening(params, rows)
            elif "V" in params:
                self.units = np.sqrt(_read_parameter(params, "V", (n_columns,), lowest=5e-324))
            else:
                spreads = rows.std(axis=0, ddof=int(len(rows) > 1))
                self.units = np.where(spreads > 0, spreads, np.inf)


def resolve(metric: Any, params: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return a metric's plainest name and its checked parameters."""
    if callable(metric):
        return metric, dict(params)
    name = _ALIASES.get(metric, metric)
    given = {key: value for key, value in params.items() if value is not None}
    allowed = _METRICS[name][1]
    if unknown := given.keys() - allowed:
        raise ValueError(
            f"The metric {metric!r} takes {quote(allowed) or 'no parameters'}; "
            f"got {quote(sorted(unknown))}."
        )
    if name == "minkowski":
        POWER.check("The power 'p'", p := given.setdefault("p", 2))
        if p in _BY_POWER and "w" not in given:
            return _BY_POWER[p], {}
    return name, given


def coded_matrix(table: Table) -> Any:
    """Return a table as one matrix: booleans as 0 and 1, and unseen categories with new codes."""
    if table.schema.is_numeric and not isinstance(table.data, list):
        return table.data
    matrix = np.column_stack([table.column(index) for index in range(table.n_columns)])
    for index, column in table.schema.special.items():
        values, is_boolean = matrix[:, index], column.kind == "boolean"
        if (unseen := table.unseen.get(index)) is not None:
            new = unseen.codes >= 0
            values[new] = 1 if is_boolean else unseen.codes[new] + np.intp(len(column.levels))
        if is_boolean and column.levels.tolist() == [True]:
            values[:] = 1 - values
    return matrix


def refuse_categories(schema: Schema, matrix: Any) -> None:
    for index, column in schema.special.items():
        has_gaps = column.kind == "boolean" and np.isnan(matrix[:, index]).any()
        if column.kind == "category" or has_gaps:
            raise ValueError(
                f"Column {column.name!r} holds categories, which only the metrics 'gower' and "
                "'hamming' compare. Choose one of those, or encode the column."
            )


def as_dense(matrix: Any) -> Any:
    if not is_sparse(matrix):
        return matrix
    n_rows, n_columns = matrix.shape
    require_memory(8 * n_rows * n_columns, f"A dense copy of {n_rows:,} x {n_columns:,} cells")
    return matrix.toarray()


def _as_sparse(matrix: Any) -> Any:
    from scipy import sparse

    return matrix if is_sparse(matrix) else sparse.csr_array(matrix, dtype=np.float64)


def _with_values(matrix: Any, values: Array) -> Any:
    return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _on_sphere(matrix: Any, centred: bool, n_jobs: int | None) -> Any:
    """Scale each row to length 1, where half the squared distance is 1 - cosine.

    Unlike that difference, it keeps the digits of small angles. Rows of zeros get an axis of their
    own, which puts them at 0 from each other and at 1 from the rest.
    """
    n_rows, n_columns = matrix.shape
    result = (
        matrix.data.astype(np.float64) if is_sparse(matrix) else np.empty((n_rows, n_columns + 1))
    )

    def normalise(rows: slice) -> None:
        if is_sparse(matrix):
            normalise_sparse(result, matrix.indptr[rows.start : rows.stop + 1])
        else:
            normalise_dense(matrix[rows], centred, result[rows])

    map_blocks(normalise, n_rows, result.size, "Scaling rows", n_jobs)
    if not is_sparse(matrix):
        return result
    columns, starts = matrix.indices, matrix.indptr
    if (blank := starts[1:] == starts[:-1]).any():
        result = np.insert(result, starts[1:][blank], 1)
        columns = np.insert(columns, starts[1:][blank], n_columns)
        starts = starts + np.append(0, blank.cumsum())
    return type(matrix)((result, columns, starts), shape=(n_rows, n_columns + 1))


@single_threaded_blas()
def _whitening(params: Mapping[str, Any], rows: Array) -> tuple[Array, Array]:
    """Return column units, and axes on which the Mahalanobis distance is Euclidean.

    A direction with no variance is left out. That is judged on the correlations, so no column's
    unit matters.
    """
    n_columns = rows.shape[1]
    if len(params) > 1:
        raise ValueError("The metric 'mahalanobis' takes 'V' or its inverse 'VI', not both.")
    name = next(iter(params), None)
    if name is None:
        matrix = np.atleast_2d(np.cov(rows.T, ddof=int(len(rows) > 1)))
    else:
        matrix = _read_parameter(params, name, (n_columns, n_columns), lowest=-np.inf)
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / scales / scales[:, None])
    noise = 8 * n_columns * np.spacing(np.abs(values).max())
    if name is not None and values[0] < -math.sqrt(noise):
        raise ValueError(f"The metric's parameter {name!r} must be positive semi-definite.")
    kept = values > noise
    stretches = np.zeros(n_columns)
    stretches[kept] = values[kept] ** (0.5 if name == "VI" else -0.5)
    return 1 / scales if name == "VI" else scales, np.ascontiguousarray((vectors * stretches).T)


def _read_parameter(
    params: Mapping[str, Any], name: str, shape: tuple[int, ...], lowest: float
) -> Array:
    values = np.asarray(params[name], dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"The metric's parameter {name!r} must have shape {shape}; got {values.shape}."
        )
    if (refused := ~np.isfinite(values) | (values < lowest)).any():
        raise ValueError(f"The metric's parameter {name!r} cannot hold {values[refused][0]}.")
    return values
