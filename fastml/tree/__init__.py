"""Exact decision trees."""

from fastml.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._graphviz import export_graphviz
from fastml.tree._text import export_text

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_graphviz", "export_text"]
