"""Models made of many others."""

from fastml.ensemble._forest import RandomForestClassifier, RandomForestRegressor
from fastml.ensemble._voting import VotingClassifier, VotingRegressor, majority_vote_error

__all__ = [
    "RandomForestClassifier",
    "RandomForestRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "majority_vote_error",
]
