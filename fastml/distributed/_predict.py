"""Lazy predictions of any fitted model, partition by partition."""

import copy
import uuid
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastml._core.estimator import Estimator
from fastml._core.threads import nested
from fastml._core.values import Array
from fastml.distributed._partitions import in_whole_rows, is_array


class _Answer(NamedTuple):
    """A method, and what it gives a row: one value, or one for each of `columns`."""

    method: str
    dtype: Any
    columns: Array | None

    def of_array(self, X: Any, model: Any) -> Array:
        shape = (X.shape[0],) if self.columns is None else (X.shape[0], len(self.columns))
        if not shape[0]:
            return np.empty(shape, self.dtype)
        with nested():
            values = np.asarray(getattr(model, self.method)(X))
        if values.size != np.prod(shape):
            raise ValueError(
                f"{type(model).__name__}.{self.method} gave the shape {values.shape}, where "
                f"{shape} was expected. Call it through Dask's map_blocks or map_partitions."
            )
        return values.reshape(shape).astype(self.dtype, casting="same_kind", copy=False)

    def of_frame(self, X: Any, model: Any) -> Any:
        import pandas as pd

        values = self.of_array(X, model)
        if self.columns is None:
            # Text would get one dtype in an empty partition, and another elsewhere.
            labels = pd.Series(getattr(model, "classes_", values))
            return pd.Series(values, X.index, labels.dtype)
        return pd.DataFrame(values, X.index, self.columns)


def predict(model: Any, X: Any) -> Any:
    """Return a fitted model's predictions, without computing them yet.

    Parameters
    ----------
    model : estimator
        One of fastml's, or any that follows scikit-learn's conventions.
    X : Dask array or frame of shape (n_rows, n_columns)

    Returns
    -------
    Dask array, or for a frame a series with its index
        Several targets give a column each.
    """
    return _lazy(model, "predict", X)


def predict_proba(model: Any, X: Any) -> Any:
    """Return a fitted classifier's probabilities, without computing them yet.

    Parameters
    ----------
    model : estimator
        One of fastml's, or any that follows scikit-learn's conventions.
    X : Dask array or frame of shape (n_rows, n_columns)

    Returns
    -------
    Dask array, or for a frame a frame with its index
        It has a column for each of `classes_`.
    """
    return _lazy(model, "predict_proba", X)


def _foresee(model: Any, method: str, X: Any) -> _Answer:
    """Say what a method will give, without reading X."""
    classes = getattr(model, "classes_", None)
    if (trial := _try_made_up_row(model, method, X)) is not None:
        dtype, width = trial.dtype, trial.size
        if dtype.kind == "U":  # One label does not show how long the others are.
            dtype = classes.dtype if isinstance(classes, np.ndarray) else np.dtype(object)
    elif classes is None:
        dtype, width = np.dtype(np.float64), _count_targets(model)
    elif method == "predict":
        dtype, width = np.asarray(classes).dtype, 1
    else:
        dtype, width = np.dtype(np.float64), len(classes)
    if method == "predict":
        return _Answer(method, dtype, np.arange(width) if width > 1 else None)
    return _Answer(method, dtype, np.arange(width) if classes is None else np.asarray(classes))


def _try_made_up_row(model: Any, method: str, X: Any) -> Array | None:
    """Return the answer for a row of X's types, or None if the model refuses its values."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        row = np.ones((1, X.shape[1]), X.dtype) if is_array(X, "X") else X._meta_nonempty.iloc[:1]
        return np.asarray(getattr(model, method)(row))
    return None


def _count_targets(model: Any) -> int:
    """Read the number of a regressor's targets off the model that finally predicts them."""
    if hasattr(model, "steps"):
        return _count_targets(model.steps[-1][1])
    for name in "best_estimator_", "regressor_":
        if hasattr(model, name):
            return _count_targets(getattr(model, name))
    shape = np.shape(getattr(model, "coef_", []))
    return int(shape[0] if len(shape) == 2 else getattr(model, "n_outputs_", 1))


def _lazy(model: Any, method: str, X: Any) -> Any:
    from dask.delayed import delayed

    if isinstance(model, Estimator):
        model._check_fitted()
    if not hasattr(model, method):
        raise TypeError(f"This {type(model).__name__} has no {method} method.")
    if is_array(X, "X") and X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but has {X.ndim}.")
    answer = _foresee(model, method, X)
    # One node of the graph, so that a worker gets it once; a copy, which no later fit can change.
    shared = delayed(copy.deepcopy(model), f"model-{uuid.uuid4().hex}", traverse=False)
    if not is_array(X, "X"):
        meta = answer.of_frame(X._meta, model)
        return X.map_partitions(answer.of_frame, shared, meta=meta, enforce_metadata=False)
    X, meta = in_whole_rows(X), answer.of_array(np.empty(0), model)
    shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], meta.shape[1:])}
    return X.map_blocks(answer.of_array, shared, dtype=meta.dtype, meta=meta, **shape)
