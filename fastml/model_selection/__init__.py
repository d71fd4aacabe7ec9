"""Splits, cross-validation, searches, and comparisons of models."""

from fastml.model_selection._bias_variance import BiasVariance, bias_variance
from fastml.model_selection._compare import Comparison, compare
from fastml.model_selection._curves import learning_curve, validation_curve
from fastml.model_selection._draws import (
    Bootstrap,
    GroupShuffleSplit,
    ShuffleSplit,
    StratifiedShuffleSplit,
    train_test_split,
)
from fastml.model_selection._folds import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)
from fastml.model_selection._grids import ParameterGrid, ParameterSampler
from fastml.model_selection._search import GridSearchCV, RandomizedSearchCV
from fastml.model_selection._validation import (
    BootstrapScore,
    bootstrap_score,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)

__all__ = [
    "BiasVariance",
    "Bootstrap",
    "BootstrapScore",
    "Comparison",
    "GridSearchCV",
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "ParameterGrid",
    "ParameterSampler",
    "PredefinedSplit",
    "RandomizedSearchCV",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
    "bias_variance",
    "bootstrap_score",
    "check_cv",
    "compare",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "learning_curve",
    "train_test_split",
    "validation_curve",
]
