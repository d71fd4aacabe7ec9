"""Choose the columns that a model should use."""

from fastml.feature_selection._best_subset import BestSubsetSelector
from fastml.feature_selection._stepwise import StepwiseSelector
from fastml.feature_selection._univariate import SelectKBest, f_classif, f_regression

__all__ = ["BestSubsetSelector", "SelectKBest", "StepwiseSelector", "f_classif", "f_regression"]
