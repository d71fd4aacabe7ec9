"""The columns that an argument picks: by name, by position, by a slice or by a mask."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.values import quote

if TYPE_CHECKING:
    from fastml._core.schema import Schema


def pick_columns(key: Any, schema: "Schema", what: str) -> list[int]:
    """Return the positions that `key` picks, in its order. Errors call it `what`."""
    n_columns = schema.n_columns
    if isinstance(key, slice):
        start, stop = key.start, key.stop
        start = _place(start, schema, what) if isinstance(start, str) else start
        stop = _place(stop, schema, what) + 1 if isinstance(stop, str) else stop
        return list(range(n_columns)[start : stop : key.step])
    items = [key] if isinstance(key, str) or not np.iterable(key) else list(key)
    if not (items and all(isinstance(item, bool | np.bool_) for item in items)):
        return [_place(item, schema, what) for item in items]
    if len(items) != n_columns:
        raise ValueError(f"{what} is a mask of length {len(items)}, but X has {n_columns} columns.")
    return np.flatnonzero(items).tolist()


def declared_positions(categorical_features: Any, schema: "Schema") -> set[int]:
    """Resolve `categorical_features`, which may also be None, or `...` for all."""
    if categorical_features is None:
        return set()
    key = slice(None) if categorical_features is ... else categorical_features
    return set(pick_columns(key, schema, "categorical_features"))


def _place(item: Any, schema: "Schema", what: str) -> int:
    labels, n_columns = schema.labels or [], schema.n_columns
    if isinstance(item, int | np.integer) and -n_columns <= item < n_columns:
        return int(item) % n_columns
    if isinstance(item, str) and (count := labels.count(item)):
        if count > 1:
            raise ValueError(f"X has {count} columns called {item!r}. Rename them.")
        return labels.index(item)
    names = f" or the names {quote(labels, 20)}" if labels else ", or pass a frame to use names"
    raise ValueError(
        f"{what} has {quote([item])}, which is no column of X. "
        f"Use the positions 0 to {n_columns - 1}{names}."
    )
