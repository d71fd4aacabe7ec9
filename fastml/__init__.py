"""Exact, fast supervised learning on large tables, with scikit-learn's interface."""

from fastml._core.versions import show_versions

__all__ = ["show_versions"]
__version__ = "0.1.0"
