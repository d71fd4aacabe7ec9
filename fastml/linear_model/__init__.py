"""Linear models, with standard errors, tests and intervals from the same fit."""

from fastml.linear_model._least_squares import LinearRegression, LogLinearRegression
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._ridge import Ridge, RidgeCV

__all__ = ["LinearRegression", "LogLinearRegression", "LogisticRegression", "Ridge", "RidgeCV"]
