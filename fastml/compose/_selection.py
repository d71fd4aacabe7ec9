"""Name some of a table's columns, and take them out of any container."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastml._core.frames import ArrowSource, PandasSource, PolarsSource, open_source
from fastml._core.output import in_sparse_style, is_sparse, to_array
from fastml._core.reshape import as_table, select_columns
from fastml._core.schema import outline
from fastml._core.sources import ArraySource
from fastml._core.table import Table
from fastml._core.values import quote

_KINDS_OF_NAMES = {
    **dict.fromkeys(["category", "object", "str", "string"], "category"),
    **dict.fromkeys(["datetime", "datetime64", "datetimetz"], "date"),
    **dict.fromkeys(["timedelta", "timedelta64"], "duration"),
    "number": "number",
    "bool": "boolean",
}


@dataclass(frozen=True)
class make_column_selector:
    """Choose the columns of a `ColumnTransformer` by name and type, when it is fitted.

    Parameters
    ----------
    pattern : str, optional
        A regular expression that a name must contain.
    dtype_include, dtype_exclude : dtype or list of dtypes, optional
        As for pandas' `select_dtypes`. Other tables take the broad kinds only: "number", "bool",
        "datetime", "timedelta", and "category", "object" or "string" for text and categories alike.
    """

    pattern: str | None = None
    _: KW_ONLY
    dtype_include: Any = None
    dtype_exclude: Any = None

    def __call__(self, df: Any) -> list[str]:
        """Return the names of the chosen columns."""
        names = outline(df).labels
        if names is None:
            raise ValueError("make_column_selector needs a data frame, but X has no column names.")
        if self.dtype_include is not None or self.dtype_exclude is not None:
            names = self._of_right_type(df, names)
        return [name for name in names if re.search(self.pattern or "", name)]

    def _of_right_type(self, frame: Any, names: list[str]) -> list[str]:
        if hasattr(frame, "select_dtypes"):
            chosen = frame.iloc[:1].select_dtypes(self.dtype_include, self.dtype_exclude)
            return list(map(str, chosen.columns))
        wanted, unwanted = _kinds(self.dtype_include), _kinds(self.dtype_exclude)
        kinds = [
            column.kind.replace("empty", "number") for column in as_table(frame).schema.columns
        ]
        return [
            name
            for name, kind in zip(names, kinds, strict=True)
            if (kind in wanted or not wanted) and kind not in unwanted
        ]


def _kinds(dtypes: Any) -> set[str]:
    listed = [] if dtypes is None else dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    names = [getattr(dtype, "__name__", str(dtype)) for dtype in listed]
    if unknown := [name for name in names if name not in _KINDS_OF_NAMES]:
        raise ValueError(
            f"Outside pandas, columns are chosen by the kinds {quote(_KINDS_OF_NAMES, 20)}; got "
            f"{quote(unknown)}."
        )
    return {_KINDS_OF_NAMES[name] for name in names}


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
