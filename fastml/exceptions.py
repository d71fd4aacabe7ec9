"""The errors and warnings that fastml raises, beyond Python's own.

Once scikit-learn is imported, its `NotFittedError` and `DataConversionWarning` catch ours too.
"""

from fastml._core.errors import DataConversionWarning, InvalidParameterError, NotFittedError

__all__ = ["DataConversionWarning", "InvalidParameterError", "NotFittedError"]
