"""Exact nearest neighbours."""

from fastml.neighbors._kd_tree import KDTree
from fastml.neighbors._predictors import KNeighborsClassifier, KNeighborsRegressor
from fastml.neighbors._unsupervised import NearestNeighbors

__all__ = ["KDTree", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
