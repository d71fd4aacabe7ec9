"""Support vector machines."""

from fastml.svm._classifier import SVC
from fastml.svm._linear import LinearSVC
from fastml.svm._regressor import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
