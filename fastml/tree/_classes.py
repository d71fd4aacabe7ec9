"""The two general decision trees."""

from collections.abc import Mapping
from typing import Any, ClassVar

from fastml._core.parameters import Choice, Instance, Real, Rule
from fastml._core.random import RandomState
from fastml.tree._base import ClassifyingTrees, RegressingTrees
from fastml.tree._single import DecisionTree

_SPLIT_PARAMETERS = """\
categorical_split : {"subset", "multiway"}, default="subset"
    Whether an unordered category is split in two, or into a branch for each level.
missing : {"learn", "fractional"}, default="learn"
    Whether a split learns a branch for its gaps, or sends a share of each down every branch.
"""


class DecisionTreeClassifier(DecisionTree, ClassifyingTrees):
    """A classification tree that takes the exact best split at every node.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio", "error"}, default="gini"
        The impurity that splits reduce. "log_loss" is entropy, in bits. "gain_ratio" divides each
        column's drop in entropy by the entropy of its branches' shares.
    splitter : {"best"}, default="best"
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns to draw at each node, of those that vary in it. A float is a share.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. "balanced" evens out the classes' totals.
    pruning : {"pre", "post", "error"} or None, default=None
        Whether to keep a split only if it raises accuracy on validation rows, to cut subtrees where
        that raises it, or to cut them by C4.5's estimate of their error.
    confidence : float, default=0.25
        For `pruning="error"`. A lower value prunes more.
    {shared}

    Attributes
    ----------
    tree_ : Tree
        The nodes, as arrays.
    classes_ : ndarray
    feature_importances_ : ndarray
    n_classes_, n_features_in_, n_outputs_, max_features_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = [["red", 1.5], ["blue", 0.5], ["green", None], ["red", 2.0]]
    >>> DecisionTreeClassifier().fit(X, ["stop", "go", "go", "stop"]).predict([["red", 0.1]])
    array(['stop'], dtype='<U4')
    """

    _shared_parameters = _SPLIT_PARAMETERS + DecisionTree._shared_parameters
    _rules: ClassVar[Mapping[str, Rule]] = {
        **DecisionTree._rules,
        "criterion": Choice("gini", "entropy", "log_loss", "gain_ratio", "error"),
        "pruning": Choice("pre", "post", "error", None),
        "confidence": Real(0, 0.5, closed="right"),
        "class_weight": Instance(dict) | Choice("balanced", None),
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        missing: str = "learn",
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        confidence: float = 0.25,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())


class DecisionTreeRegressor(DecisionTree, RegressingTrees):
    """A regression tree that takes the exact best split at every node.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The impurity that splits reduce. Under "absolute_error" a leaf predicts its median.
        "poisson" is half the Poisson deviance. "friedman_mse" is taken as "squared_error".
    splitter : {"best"}, default="best"
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns to draw at each node, of those that vary in it. A float is a share.
    pruning : {"pre", "post"} or None, default=None
        Whether to keep a split only if it lowers squared error on validation rows, or to cut
        subtrees where that lowers it.
    {shared}

    Attributes
    ----------
    tree_ : Tree
        The nodes, as arrays.
    feature_importances_ : ndarray
    n_features_in_, n_outputs_, max_features_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> DecisionTreeRegressor().fit([[1], [2], [3], [4]], [5, 5, 9, 9]).predict([[2.4], [2.6]])
    array([5., 9.])
    """

    _shared_parameters = _SPLIT_PARAMETERS + DecisionTree._shared_parameters
    _rules: ClassVar[Mapping[str, Rule]] = {**DecisionTree._rules, **RegressingTrees._rules}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        missing: str = "learn",
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())
