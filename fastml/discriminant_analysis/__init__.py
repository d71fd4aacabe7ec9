"""Classifiers that take each class to be normally distributed."""

from fastml.discriminant_analysis._linear import LinearDiscriminantAnalysis
from fastml.discriminant_analysis._quadratic import QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]
