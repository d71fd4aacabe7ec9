"""Plots of models and their scores. Each takes `ax=`, and returns the axes that it drew on.

They need matplotlib, which the extra `plot` installs.
"""

from fastml.plot._classes import confusion, sankey
from fastml.plot._rankings import cost_curve, precision_recall, roc
from fastml.plot._regions import decision_regions
from fastml.plot._regression import correlation, diagnostics, rss_contours
from fastml.plot._selection import importances, learning_curve, validation_curve
from fastml.tree import plot_tree

__all__ = [
    "confusion",
    "correlation",
    "cost_curve",
    "decision_regions",
    "diagnostics",
    "importances",
    "learning_curve",
    "plot_tree",
    "precision_recall",
    "roc",
    "rss_contours",
    "sankey",
    "validation_curve",
]
