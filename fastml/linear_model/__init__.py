"""Linear models, with standard errors, tests and intervals from the same fit."""

from fastml.linear_model._logistic import LogisticRegression

__all__ = ["LogisticRegression"]
