"""Models made of many others."""

from fastml.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._bagging import BaggingClassifier, BaggingRegressor
from fastml.ensemble._forest import RandomForestClassifier, RandomForestRegressor
from fastml.ensemble._stacking import StackingClassifier, StackingRegressor
from fastml.ensemble._voting import VotingClassifier, VotingRegressor, majority_vote_error

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "majority_vote_error",
]
