"""Exact, fast supervised learning on large tables, with scikit-learn's interface."""

from fastml import _kernels  # noqa: F401  (an unbuilt folder or a bad FASTML_CPU fails here)

__version__ = "0.1.0"
