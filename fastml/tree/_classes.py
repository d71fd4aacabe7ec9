"""The decision tree estimators."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.estimator import clone, fitting
from fastml._core.parameters import Choice, Instance, Rule
from fastml._core.random import RandomState, draw_seeds
from fastml._core.threads import Job
from fastml.tree._base import ClassifyingTrees, RegressingTrees, TreeModel
from fastml.tree._descent import Descent
from fastml.tree._growing import Settings, Training, growing_cost
from fastml.tree._pruning import PruningPath, prune_each, pruning_path
from fastml.tree._structure import Tree

_SECONDS_A_PRUNED_NODE = 3e-7


class DecisionTree(TreeModel):
    """One tree, for either task."""

    _rules: ClassVar[Mapping[str, Rule]] = {**TreeModel._rules, "splitter": Choice("best")}

    tree_: Tree
    max_features_: int
    _origin: Any = None  # in a member of an ensemble: what the ensemble knows of its rows

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            It may hold text, categories, dates and gaps.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent, and an integer weight repeats a row.
        """
        examples = self._learn_examples(X, y, sample_weight)
        table, settings = examples.table, self._settings(examples, ties_by_seed=False)
        draws_columns = settings.max_features < table.n_columns
        seed = int(draw_seeds(self.random_state, 1)[0]) if draws_columns else 0
        cost = growing_cost(table, settings)
        with Job(self.n_jobs, cost=cost, label="Growing a tree", total=examples.n_present) as job:
            training = Training(table, examples.targets, examples.n_classes, settings, job)
            self.tree_ = training.grow_together(examples.weights, seed)
        self.max_features_ = settings.max_features
        self._descent = Descent([self.tree_])  # now, so that predicting changes nothing
        return self

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the index in `tree_` of each row's leaf."""
        table = self._read_table(X)
        return self._descent.leaves(table, self.n_jobs)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a CSR matrix of shape (n_rows, n_nodes) that marks the nodes each row passes."""
        leaves = self.apply(X)
        return self.tree_.paths_to(leaves)

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> PruningPath:
        """Grow an unpruned copy, and return each `ccp_alpha` at which it would lose a subtree."""
        tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
        with _pruning_job(tree) as job:
            return job.map(lambda tree: pruning_path(tree, job), [tree])[0]

    def _path(self) -> tuple[str, Callable[..., Any]]:
        """Let a search score every `ccp_alpha` from the unpruned tree."""
        return "ccp_alpha", lambda alphas: 0.0

    def _predict_path(self, X: Any, values: list[float], method: str) -> Iterator[NDArray[Any]]:
        table = self._read_table(X)
        with _pruning_job(self.tree_) as job:
            (trees,) = job.map(lambda tree: prune_each(tree, values, job), [self.tree_])
        return (self._output(Descent([t]).mean_values(table, self.n_jobs), method) for t in trees)

    def _adopt_tree(self, tree: Tree, settings: Settings, ensemble: TreeModel, origin: Any) -> None:
        """Become a fitted member of `ensemble`, which grew the tree."""
        unfitted = len(vars(self))
        self._adopt_schema(tree.schema)
        self._origin = origin
        self.tree_, self.max_features_ = tree, settings.max_features
        for name in self._target_attributes:
            setattr(self, name, getattr(ensemble, name))
        self._learned = tuple(vars(self))[unfitted:]

    def _trees(self) -> list[Tree]:
        return [self.tree_]


class DecisionTreeClassifier(DecisionTree, ClassifyingTrees):
    """A classification tree that takes the exact best split at every node.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are the same, in bits.
    splitter : {"best"}, default="best"
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns to draw at each node, of those that vary in it. A float is a share.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. "balanced" evens out the classes' totals.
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

    _rules: ClassVar[Mapping[str, Rule]] = {
        **DecisionTree._rules,
        **ClassifyingTrees._rules,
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
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())


class DecisionTreeRegressor(DecisionTree, RegressingTrees):
    """A regression tree that takes the exact best split at every node.

    Parameters
    ----------
    criterion : {"squared_error", "friedman_mse"}, default="squared_error"
        The impurity that splits reduce. The two are the same.
    splitter : {"best"}, default="best"
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns to draw at each node, of those that vary in it. A float is a share.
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
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())


def _pruning_job(tree: Tree) -> Job:
    return Job(1, cost=tree.node_count * _SECONDS_A_PRUNED_NODE, label="Pruning")
