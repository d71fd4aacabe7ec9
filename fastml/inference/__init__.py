"""Formulas, tests and diagnostics for linear and logistic models."""

from fastml.inference._anova import anova
from fastml.inference._collinearity import correlation, vif
from fastml.inference._diagnosis import diagnose
from fastml.inference._logit import logit
from fastml.inference._ols import ols

__all__ = ["anova", "correlation", "diagnose", "logit", "ols", "vif"]
