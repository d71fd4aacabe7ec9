"""Exact, fast supervised learning on large tables, with scikit-learn's interface."""

from fastml import _kernels  # noqa: F401  (first, so that an unbuilt folder is reported as such)
from fastml._core.estimator import clone
from fastml._core.versions import show_versions
from fastml._files import load, save

__all__ = ["clone", "load", "save", "show_versions"]
__version__ = "0.1.0"
