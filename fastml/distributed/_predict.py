"""Lazy predictions of any fitted model, partition by partition."""

import copy
import uuid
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
            values = np.asarray(getattr(model, self.method)(X), self.dtype)
        if values.size != np.prod(shape):
            raise ValueError(
                f"{type(model).__name__}.{self.method} gave the shape {values.shape}, where its "
                f"attributes promise {shape}. Call it through Dask's map_blocks or map_partitions."
            )
        return values.reshape(shape)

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
    _require(model, "predict")
    if (classes := getattr(model, "classes_", None)) is not None:
        return _lazy(_Answer("predict", np.asarray(classes).dtype, None), model, X)
    n_targets = _count_targets(model)
    columns = np.arange(n_targets) if n_targets > 1 else None
    return _lazy(_Answer("predict", np.float64, columns), model, X)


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
    _require(model, "predict_proba")
    return _lazy(_Answer("predict_proba", np.float64, np.asarray(model.classes_)), model, X)


def _require(model: Any, method: str) -> None:
    if isinstance(model, Estimator):
        model._check_fitted()
    if not hasattr(model, method):
        raise TypeError(f"This {type(model).__name__} has no {method} method.")


def _count_targets(model: Any) -> int:
    """Read the number of a regressor's targets off the model that finally predicts them."""
    if hasattr(model, "steps"):
        return _count_targets(model.steps[-1][1])
    for name in "best_estimator_", "regressor_":
        if hasattr(model, name):
            return _count_targets(getattr(model, name))
    shape = np.shape(getattr(model, "coef_", []))
    return int(shape[0] if len(shape) == 2 else getattr(model, "n_outputs_", 1))


def _lazy(answer: _Answer, model: Any, X: Any) -> Any:
    from dask.delayed import delayed

    # One node of the graph, so that a worker gets it once; a copy, which no later fit can change.
    shared = delayed(copy.deepcopy(model), f"model-{uuid.uuid4().hex}", traverse=False)
    if not is_array(X, "X"):
        meta = answer.of_frame(X._meta, model)
        return X.map_partitions(answer.of_frame, shared, meta=meta, enforce_metadata=False)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but has {X.ndim}.")
    X, meta = in_whole_rows(X), answer.of_array(np.empty(0), model)
    shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], meta.shape[1:])}
    return X.map_blocks(answer.of_array, shared, dtype=meta.dtype, meta=meta, **shape)
