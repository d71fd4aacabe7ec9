"""A fitted model's mean output along some of its columns."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.column import Column, learn_column
from fastml._core.composite import Named
from fastml._core.editing import Editor
from fastml._core.frames import open_source
from fastml._core.interop import estimator_type, fits_job
from fastml._core.memory import require_memory
from fastml._core.parameters import Choice, Integer
from fastml._core.picking import declared_positions, pick_columns
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import read_weights
from fastml.inspection._input import encoded_once


def partial_dependence(
    estimator: Any,
    X: Any,
    features: int | str | Sequence[int | str],
    *,
    sample_weight: ArrayLike | None = None,
    categorical_features: Any = None,
    feature_names: Sequence[str] | None = None,
    response_method: str = "auto",
    percentiles: tuple[float, float] = (0.05, 0.95),
    grid_resolution: int = 100,
    custom_values: Mapping[int | str, ArrayLike] | None = None,
    method: str = "auto",
    kind: str = "average",
    n_jobs: int | None = None,
) -> Named:
    """Return a fitted model's mean output as some columns are set to each point of a grid.

    Parameters
    ----------
    estimator : fitted classifier or regressor
    X : array or data frame of shape (n_rows, n_columns)
    features : int or str, or a list of them
        The columns to vary together.
    sample_weight : array-like of shape (n_rows,), optional
    categorical_features : list, optional
        Columns of numbers whose grid is their distinct values, as it always is for text.
    feature_names : list of str, optional
        Names for an array's columns.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        A classifier's output. "auto" is the first of these that it has.
    percentiles : pair of floats, default=(0.05, 0.95)
        The ends of the grid.
    grid_resolution : int, default=100
        The points on it. A column with fewer distinct values has those as its grid.
    custom_values : dict, optional
        The grids of some of the `features`.
    method : {"auto", "brute", "recursion"}, default="auto"
        Has no effect: the mean is always taken over the rows of `X`.
    kind : {"average", "individual", "both"}, default="average"
    n_jobs : int or None, default=None

    Returns
    -------
    dict, whose items are also attributes
        `grid_values`, an array for each feature; `average`, of shape (n_outputs, ...); and
        `individual`, of shape (n_outputs, n_rows, ...). Two classes have one output, the later's.
        The grid of a column of dates counts days since 1970.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y = [["a", 0], ["a", 1], ["b", 0], ["b", 1]], [0, 2, 10, 12]
    >>> partial_dependence(DecisionTreeRegressor().fit(X, y), X, 0).average
    array([[ 1., 11.]])
    """
    Choice("average", "individual", "both").check("kind", kind)
    Choice("auto", "brute", "recursion").check("method", method)
    Integer(2).check("grid_resolution", grid_resolution)
    if not (len(percentiles) == 2 and 0 <= percentiles[0] < percentiles[1] <= 1):
        raise ValueError(f"percentiles must be two rising numbers in [0, 1]; got {percentiles}.")
    respond, source = _response(estimator, response_method), open_source(X)
    weights = read_weights(sample_weight, source.n_rows)
    names = source.labels if feature_names is None else list(feature_names)
    schema = Schema(source.n_columns, names, {})
    keys = [features] if isinstance(features, int | str | np.integer) else list(features)
    columns = [_locate(key, schema) for key in keys]
    declared = declared_positions(categorical_features, schema)
    custom = {_locate(key, schema): values for key, values in (custom_values or {}).items()}
    X = encoded_once(estimator, X, source)
    if isinstance(X, Table):
        declared |= set(np.flatnonzero(X.schema.n_levels).tolist())
    present = slice(None) if weights is None else weights > 0
    grids, setters = [], []
    for j in columns:
        column, values = learn_column(schema.columns[j].name, source.column(j), j in declared)
        grid = custom.get(j)
        if grid is None:
            grid = _make_grid(column, values[present], percentiles, grid_resolution)
        grids.append(np.asarray(grid))
        setters.append([_setter(j, column, values, value) for value in grids[-1].tolist()])

    shape, n_cells = tuple(map(len, grids)), source.n_rows * source.n_columns
    if kind != "average":
        require_memory(8 * source.n_rows * math.prod(shape), "a curve for each row")
    points = list(product(*setters))
    with fits_job(n_jobs, [estimator], len(points), n_cells, "Predicting") as job:

        def respond_at(run: Array) -> list[Floats]:
            editor, outputs = Editor(X), []
            for point in run:
                job.raise_if_stopped()
                for set_column in points[point]:
                    set_column(editor)
                output = np.array(respond(editor.X).T, order="C")
                outputs.append(np.average(output, 1, weights) if kind == "average" else output)
                job.advance()
            return outputs

        runs = job.map(respond_at, np.array_split(np.arange(len(points)), job.n_threads))
    outputs = np.stack([output for run in runs for output in run], axis=-1)
    outputs = outputs.reshape(*outputs.shape[:-1], *shape)
    result = Named(grid_values=grids)
    if kind != "individual":
        result["average"] = outputs if kind == "average" else np.average(outputs, 1, weights)
    if kind != "average":
        result["individual"] = outputs
    return result


def _response(estimator: Any, wanted: str) -> Callable[[Any], Floats]:
    """Return a function that gives the estimator's outputs, with a column for each."""
    Choice("auto", "predict_proba", "decision_function").check("response_method", wanted)
    classifies = estimator_type(estimator) == "classifier"
    automatic = ["predict_proba", "decision_function"] if classifies else ["predict"]
    methods = automatic if wanted == "auto" else [wanted]
    if not (method := next((name for name in methods if hasattr(estimator, name)), None)):
        raise ValueError(f"{type(estimator).__name__} has no {' or '.join(methods)}.")

    def respond(X: Any) -> Floats:
        output = np.asarray(getattr(estimator, method)(X))
        output = output.reshape(len(output), -1)
        return output[:, 1:] if classifies and output.shape[1] == 2 else output

    return respond


def _locate(key: int | str, schema: Schema) -> int:
    return pick_columns([key], schema, "features")[0]


def _make_grid(
    column: Column, values: Array, percentiles: tuple[float, float], resolution: int
) -> Array:
    known = np.sort(values[~np.isnan(values)])
    distinct = np.unique(known)
    if not len(distinct):
        raise ValueError(f"Column {column.name!r} has only missing values, so it has no grid.")
    if column.is_categorical:
        return column.levels[distinct.astype(np.intp)]
    if len(distinct) >= resolution:
        # Cunnane's plotting positions, as in scikit-learn.
        places = np.multiply(percentiles, len(known) + 0.2) - 0.6
        low, high = np.interp(places, np.arange(len(known)), known)
        if low == high:
            raise ValueError(
                f"Column {column.name!r} is {low} at both percentiles {percentiles}. Widen them."
            )
        grid = np.linspace(low, high, resolution)
        distinct = grid if column.kind == "number" else np.unique(known[known.searchsorted(grid)])
    return distinct


def _setter(index: int, column: Column, values: Array, value: Any) -> Callable[[Editor], None]:
    """Return a function that sets a column to `value`. Only a row can lend a level or a date."""
    if column.kind == "number":
        return lambda editor: editor.fill(index, value)
    matches = values == (column.code_of.get(value, np.nan) if column.is_categorical else value)
    if not matches.any():
        raise ValueError(f"No row of X has {quote([value])} in column {column.name!r}.")
    row = matches.argmax()
    return lambda editor: editor.copy_rows(index, np.full(len(values), row))
