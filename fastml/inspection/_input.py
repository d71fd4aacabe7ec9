"""The table that a model is asked about many times over."""

from typing import Any

from fastml._core.interop import takes_tables
from fastml._core.sources import Source


def encoded_once(estimator: Any, X: Any, source: Source) -> Any:
    """Return X encoded once for all of the predictions, if the estimator can take it so."""
    if hasattr(X, "tocsr"):
        raise TypeError("X is sparse, but its columns must be rewritten. Pass X.toarray().")
    # The schema of a wrapper or a baseline has only the columns' names, not their kinds.
    knows_kinds = takes_tables(estimator) and estimator._traits.reads_values
    schema = getattr(estimator, "schema_", None) if knows_kinds and not estimator._parts() else None
    return schema.read(X) if schema is not None and source.labels in (None, schema.labels) else X
