"""Choose a table's columns by name and type."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastml._core.reshape import as_table
from fastml._core.schema import outline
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
