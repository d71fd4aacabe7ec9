"""Exact decision trees."""

from fastml.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._graphviz import export_graphviz
from fastml.tree._plot import plot_tree
from fastml.tree._presets import C45Classifier, ID3Classifier, ObliqueTreeClassifier
from fastml.tree._scores import split_scores
from fastml.tree._text import export_rules, export_text

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "ObliqueTreeClassifier",
    "export_graphviz",
    "export_rules",
    "export_text",
    "plot_tree",
    "split_scores",
]
