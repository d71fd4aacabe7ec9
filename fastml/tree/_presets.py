"""Named classification trees: `DecisionTreeClassifier` with some choices made."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from fastml._core.parameters import Choice, Rule
from fastml._core.random import RandomState
from fastml.tree._base import Examples
from fastml.tree._classes import DecisionTreeClassifier
from fastml.tree._growing import Settings


def _rules_without(*fixed: str) -> dict[str, Rule]:
    fixed += ("splitter", "max_features", "monotonic_cst", "categorical_split", "missing")
    return {name: rule for name, rule in DecisionTreeClassifier._rules.items() if name not in fixed}


class ID3Classifier(DecisionTreeClassifier):
    """Quinlan's ID3: information gain, a branch for each level, and fractional gaps.

    Its parameters and attributes are those of `DecisionTreeClassifier`.

    Examples
    --------
    >>> from fastml.tree import ID3Classifier
    >>> X, y = [["red"], ["red"], ["blue"], ["blue"], ["blue"]], [0, 0, 1, 1, 1]
    >>> ID3Classifier().fit(X, y).predict_proba([["red"], [None]])
    array([[1. , 0. ],
           [0.4, 0.6]])
    """

    _rules: ClassVar[Mapping[str, Rule]] = _rules_without("criterion")

    criterion = "entropy"
    categorical_split = "multiway"
    missing = "fractional"
    max_features = None

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        confidence: float = 0.25,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())


class C45Classifier(DecisionTreeClassifier):
    """Quinlan's C4.5: gain ratio, a branch for each level, fractional gaps and error-based pruning.

    A split must gain something, and a threshold is charged for the number of them that it was
    chosen from. The parameters and attributes are those of `DecisionTreeClassifier`, but for these.

    Parameters
    ----------
    min_samples_leaf : int or float, default=2
        The fewest rows in each of two branches of a split. A whole weight counts as so many rows.
    pruning : {"pre", "post", "error"} or None, default="error"

    Examples
    --------
    >>> from fastml.tree import C45Classifier
    >>> X, y = [["red"]] * 5 + [["blue"]] * 5 + [["pink"]], [0] * 5 + [1] * 6
    >>> C45Classifier().fit(X, y).get_n_leaves()
    3
    """

    _rules: ClassVar[Mapping[str, Rule]] = _rules_without("criterion")

    criterion = "gain_ratio"
    categorical_split = "multiway"
    missing = "fractional"
    max_features = None

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 2,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        pruning: str | None = "error",
        validation_fraction: float = 0.25,
        confidence: float = 0.25,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _settings(self, examples: Examples, *, ties_by_seed: bool) -> Settings:
        return replace(super()._settings(examples, ties_by_seed=ties_by_seed), follows_quinlan=True)


class ObliqueTreeClassifier(DecisionTreeClassifier):
    """A tree whose nodes may split on a linear combination of the numeric columns.

    A node fits a linear discriminant to its classes, and finds the best threshold along it. It
    takes that split only if it beats the best one on a single column. The other parameters and the
    attributes are those of `DecisionTreeClassifier`.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"

    Examples
    --------
    >>> from fastml.tree import ObliqueTreeClassifier, export_text
    >>> X, y = [[0, 2], [1, 1], [2, 0], [0, 3], [1.5, 1.5], [3, 0]], [0, 0, 0, 1, 1, 1]
    >>> print(export_text(ObliqueTreeClassifier().fit(X, y), feature_names=["a", "b"]), end="")
    |--- a + b <= 2.50
    |   |--- class: 0
    |--- a + b >  2.50
    |   |--- class: 1
    """

    _rules: ClassVar[Mapping[str, Rule]] = _rules_without() | {
        "criterion": Choice("gini", "entropy", "log_loss")
    }

    categorical_split = "subset"
    missing = "learn"
    max_features = None

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        confidence: float = 0.25,
        categorical_features: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _settings(self, examples: Examples, *, ties_by_seed: bool) -> Settings:
        return replace(super()._settings(examples, ties_by_seed=ties_by_seed), is_oblique=True)
