"""The errors and warnings that fastml raises, beyond Python's own.

Once scikit-learn is imported, its namesakes of all but `InvalidParameterError` catch ours too.
"""

from fastml._core.errors import (
    ConvergenceWarning,
    DataConversionWarning,
    FitFailedWarning,
    InvalidParameterError,
    NotFittedError,
    UndefinedMetricWarning,
)

__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "FitFailedWarning",
    "InvalidParameterError",
    "NotFittedError",
    "UndefinedMetricWarning",
]
