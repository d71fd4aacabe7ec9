"""Take columns out of any container, without reading the others."""

from typing import Any

import numpy as np

from fastml._core.frames import ArrowSource, PandasSource, PolarsSource, open_source
from fastml._core.output import in_sparse_style, is_sparse, to_array
from fastml._core.reshape import as_table, select_columns
from fastml._core.sources import ArraySource
from fastml._core.table import Table


def selectable(X: Any) -> Any:
    """Return X in a container from which `take_columns` can select, and unread if possible."""
    if isinstance(X, Table):
        return X
    source = open_source(X)
    if is_sparse(X):
        return in_sparse_style(source.matrix(), X)
    if isinstance(source, ArraySource):
        if isinstance(X, np.ndarray):
            return X
        numbers = source.matrix()
        return np.array(X, dtype=object) if numbers is None else numbers
    direct = isinstance(source, PandasSource | PolarsSource | ArrowSource) and hasattr(X, "shape")
    return X if direct else as_table(X)


def take_columns(X: Any, positions: list[int], as_vector: bool, encoded: bool) -> Any:
    """Return some columns, or the only one `as_vector`. A table stays one only if `encoded`."""
    if isinstance(X, Table):
        X = select_columns(X, positions)
        return to_array(X)[:, 0] if as_vector else X if encoded else to_array(X)
    if hasattr(X, "column_names"):  # Arrow
        return X.column(positions[0]) if as_vector else X.select(positions)
    key: Any = positions[0] if as_vector else positions
    if not as_vector and positions == list(range(positions[0], positions[-1] + 1)):
        key = slice(positions[0], positions[-1] + 1)  # a view, where a list would copy
    return getattr(X, "iloc", X)[:, key]
