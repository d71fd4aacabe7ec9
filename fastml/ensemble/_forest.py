"""The random forest estimators."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.parameters import Boolean, Choice, Instance, Rule
from fastml._core.random import RandomState
from fastml._core.values import Floats
from fastml._core.weights import Weights, class_weights
from fastml.ensemble._bagged_trees import Forest
from fastml.ensemble._quantiles import QuantileFinder
from fastml.tree._base import ClassifyingTrees, RegressingTrees
from fastml.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor


class RandomForestClassifier(Forest, ClassifyingTrees):
    """The mean of the class shares of many exact trees, each on its own draw of rows and columns.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are the same, in bits.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many columns to draw at each node, of those that vary in it. A float is a share.
    class_weight : dict, {"balanced", "balanced_subsample"} or None, default=None
        A factor on the weights of each class's rows. "balanced" evens out the classes' totals in
        the table, and "balanced_subsample" in each tree's rows once they are drawn.
    {shared}

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
    classes_ : ndarray
    feature_importances_ : ndarray
    n_classes_, n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`: each row's class shares from the trees that did not draw it, or NaN.
    oob_score_ : float
        With `oob_score`: the accuracy of those, or the given metric's value.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestClassifier
    >>> X, y = [[1], [2], [3], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[0], [10]])
    array([0, 1])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Forest._rules,
        **ClassifyingTrees._rules,
        "class_weight": Instance(dict) | Choice("balanced", "balanced_subsample", None),
    }
    _member_class = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        categorical_features: Any = None,
    ) -> None:
        self._keep_params(locals())

    def _class_weight_of_table(self) -> Any:
        if self.class_weight == "balanced_subsample":
            return None if self.bootstrap else "balanced"
        return self.class_weight

    def _weigh_drawn_rows(self, counts: Weights, targets: NDArray[Any]) -> Weights:
        balance = "balanced" if self.class_weight == "balanced_subsample" else None
        factors = class_weights(balance, self.classes_, targets, counts)
        return counts if factors is None else counts * factors[targets]

    def _check_trees(self) -> None:
        super()._check_trees()
        for index, member in enumerate(self.estimators_):
            own = vars(member).get("classes_", ())
            if own is not self.classes_ and not np.array_equal(own, self.classes_):
                raise ValueError(f"estimators_[{index}] does not have this forest's classes.")


class RandomForestRegressor(Forest, RegressingTrees):
    """The mean of many exact regression trees, each on its own draw of rows and columns.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The impurity that splits reduce. Under "absolute_error" a leaf predicts its median.
        "poisson" is half the Poisson deviance. "friedman_mse" is taken as "squared_error".
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        How many columns to draw at each node, of those that vary in it. A float is a share.
    quantiles : bool, default=False
        Whether the leaves keep their rows' targets, for `predict_quantiles`.
    {shared}

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
    feature_importances_ : ndarray
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.
    oob_prediction_ : ndarray of shape (n_rows,)
        With `oob_score`: each row's prediction from the trees that did not draw it, or NaN.
    oob_score_ : float
        With `oob_score`: the R^2 of those, or the given metric's value.

    Examples
    --------
    >>> from fastml.ensemble import RandomForestRegressor
    >>> X, y = [[0]] * 50 + [[1]] * 50, [1, 3] * 25 + [10, 30] * 25
    >>> forest = RandomForestRegressor(quantiles=True, random_state=0).fit(X, y)
    >>> forest.predict_quantiles([[0], [1]], [0.05, 0.95])
    array([[ 1.,  3.],
           [10., 30.]])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Forest._rules,
        **RegressingTrees._rules,
        "quantiles": Boolean(),
    }
    _member_class = DecisionTreeRegressor

    quantiles: bool

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        categorical_features: Any = None,
        quantiles: bool = False,
    ) -> None:
        self._keep_params(locals())

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> Floats:
        """Return quantiles of the training targets in the leaves that each row reaches.

        Each tree has an equal say, which it shares among its leaf's rows by weight, so the mean of
        this distribution is `predict`, unless leaves predict medians. A quantile is the least
        target whose cumulative share reaches the level.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
        quantiles : float or list of floats
            Levels from 0 to 1.

        Returns
        -------
        ndarray of shape (n_rows, n_levels), or (n_rows,) for a single number.
        """
        table = self._read_table(X)
        descent = self._descent  # first, since it notices if `estimators_` has changed
        return self._quantile_finder.find(descent, table, quantiles, self.n_jobs)

    @property
    def _keeps_targets(self) -> bool:
        return self.quantiles

    @cached_property
    def _quantile_finder(self) -> QuantileFinder:
        origins = self._origins()
        kept = [origin.leaf_targets for origin in origins if origin.leaf_targets is not None]
        if len(kept) < len(origins):
            raise ValueError("predict_quantiles needs every tree to be fitted with quantiles=True.")
        return QuantileFinder(self._trees(), kept)
