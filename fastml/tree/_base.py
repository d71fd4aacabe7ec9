"""What single trees and forests share: parameters, reading the training data, and predicting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.estimator import Classifier, Estimator, Regressor, Traits
from fastml._core.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Choice,
    Integer,
    Real,
    Rule,
)
from fastml._core.random import RandomState
from fastml._core.schema import Schema, read_table
from fastml._core.table import Table
from fastml._core.targets import encode_column, encode_labels, read_targets
from fastml._core.values import Floats, quote
from fastml._core.vectors import read_finite_numbers, read_vector
from fastml._core.weights import Weights, class_weights, counts_rows, read_weights
from fastml.tree._descent import Descent
from fastml.tree._growing import Settings, require_within_limits
from fastml.tree._structure import Tree

_CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}

_SHARED_PARAMETERS = """\
max_depth : int or None, default=None
    The most splits between the root and a leaf.
min_samples_split : int or float, default=2
    The fewest rows that a node needs to be split. A float is a share of all rows.
min_samples_leaf : int or float, default=1
    The fewest rows in a leaf. A float is a share of all rows.
min_weight_fraction_leaf : float, default=0.0
    The least share of the total weight in a leaf.
max_leaf_nodes : int or None, default=None
    The most leaves. With a limit, the split with the highest gain is always made next.
min_impurity_decrease : float, default=0.0
    The least drop in impurity, times the node's share of the weight, that earns a split.
ccp_alpha : float, default=0.0
    The price of a leaf in cost-complexity pruning; 0 prunes nothing.
monotonic_cst : None
    Monotonic constraints are not supported.
categorical_features : list or None, default=None
    Columns of numbers to take as categories: names, positions or a mask. Text, categorical and
    boolean columns always are.
random_state : int, RandomState, Generator or None, default=None
    Seeds the random draws. One seed gives the same model on any number of threads.
n_jobs : int or None, default=None
    The most threads to use; None means every usable core."""


@dataclass(frozen=True)
class Examples:
    """The training data, read and checked. Where there are classes, `targets` are their codes."""

    table: Table
    targets: NDArray[Any]
    n_classes: int
    sample_weights: Weights | None
    weights: Weights | None  # the sample weights times the class weights

    @property
    def n_present(self) -> int:
        return self.table.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def n_cases(self) -> float:
        """The number of observations: a whole weight repeats its row, and any other stresses it."""
        counts, weights = self.sample_weights, self.weights
        if counts is None or weights is None or not counts_rows(counts):
            return self.n_present
        return float(counts.sum(where=weights > 0))


class TreeModel(Estimator):
    """An estimator made of one or more trees."""

    _shared_parameters = _SHARED_PARAMETERS
    _traits = Traits(missing=True, sparse=True)
    _rules: ClassVar[Mapping[str, Rule]] = {
        "max_depth": Integer(1) | Choice(None),
        "min_samples_split": Integer(2) | Real(0, 1, closed="right"),
        "min_samples_leaf": Integer(1) | Real(0, 1, closed="neither"),
        "min_weight_fraction_leaf": Real(0, 0.5),
        "max_features": Integer(1) | Real(0, 1, closed="right") | Choice("sqrt", "log2", None),
        "max_leaf_nodes": Integer(2) | Choice(None),
        "min_impurity_decrease": Real(0),
        "ccp_alpha": Real(0),
        "monotonic_cst": Choice(None),
        "categorical_features": CATEGORICAL_FEATURES,
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    categorical_features: Any
    random_state: RandomState
    n_jobs: int | None

    # What `fit` learns of the targets; an ensemble's members take these from it.
    _target_attributes: ClassVar[tuple[str, ...]] = ("n_outputs_",)
    n_outputs_: int

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the drop in impurity that the splits bring."""
        self._check_fitted()
        totals = np.zeros(self.n_features_in_)
        for tree in self._trees():
            totals += tree.compute_feature_importances()
        return totals / (totals.sum() or 1)

    def _trees(self) -> list[Tree]:
        raise NotImplementedError

    def _learn_targets(
        self, y: ArrayLike, weights: Weights | None, n_rows: int
    ) -> tuple[NDArray[Any], Weights | None]:
        """Return the targets as the grower takes them, and the weights with any class weights."""
        raise NotImplementedError

    def _read_validation_targets(
        self, y: ArrayLike, n_rows: int, examples: Examples
    ) -> tuple[NDArray[Any], Weights]:
        """Return `y_val` as the grower would take it, and its rows' class weights."""
        raise NotImplementedError

    def _output(self, means: Floats, method: str) -> NDArray[Any]:
        """Return what `method` makes of the trees' mean values."""
        raise NotImplementedError

    @property
    def _class_count(self) -> int:
        return 0

    @cached_property
    def _descent(self) -> Descent:
        return Descent(self._trees())

    def _learn_examples(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, schema: Schema | None = None
    ) -> Examples:
        """Read the data; by `schema`, if the model must keep one that it has."""
        if schema is None:
            table = read_table(X, self.categorical_features, self.n_jobs)
        else:
            table = schema.read(X, self.n_jobs)
        require_within_limits(table)
        sample_weights = read_weights(sample_weight, table.n_rows)
        targets, weights = self._learn_targets(y, sample_weights, table.n_rows)
        if schema is None and weights is not None and not weights.all():
            table = table.with_levels_of(weights > 0)
        self._adopt_schema(table.schema)
        self.n_outputs_ = 1
        return Examples(table, targets, self._class_count, sample_weights, weights)

    def _settings(self, examples: Examples, *, ties_by_seed: bool) -> Settings:
        n_rows = examples.n_present
        return Settings(
            criterion=_CRITERION_ALIASES.get(self.criterion, self.criterion),
            max_depth=self.max_depth,
            min_samples_split=max(2, _as_count(self.min_samples_split, n_rows)),
            min_samples_leaf=_as_count(self.min_samples_leaf, n_rows),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            max_features=self._count_features(examples.table.n_columns),
            max_leaf_nodes=self.max_leaf_nodes,
            min_impurity_decrease=self.min_impurity_decrease,
            ccp_alpha=self.ccp_alpha,
            ties_by_seed=ties_by_seed,
            n_cases=examples.n_cases,
        )

    def _count_features(self, n_columns: int) -> int:
        wanted = self.max_features
        if wanted is None:
            return n_columns
        if isinstance(wanted, str):
            return max(1, math.isqrt(n_columns) if wanted == "sqrt" else int(math.log2(n_columns)))
        return int(wanted) if is_count(wanted) else max(1, int(wanted * n_columns))

    def _check_state(self) -> None:
        super()._check_state()
        self._check_trees()

    def _check_trees(self) -> None:
        trees = self._trees()
        if not trees or any(
            type(tree) is not Tree
            or tree.class_count != self._class_count
            or (tree.schema is not self.schema_ and tree.schema != self.schema_)
            for tree in trees
        ):
            raise ValueError(
                f"The trees of this {type(self).__name__} do not match its columns and classes."
            )


class ClassifyingTrees(TreeModel, Classifier):
    """Trees whose leaves hold the shares of classes."""

    _rules: ClassVar[Mapping[str, Rule]] = {"criterion": Choice("gini", "entropy", "log_loss")}
    _target_attributes = ("n_outputs_", "classes_", "n_classes_")

    class_weight: Any
    n_classes_: int

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class; the first in `classes_` wins a tie."""
        table = self._read_table(X)
        return self.classes_.take(self._descent.likeliest(table, self.n_jobs))

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's share of the weight in each row's leaf, averaged over the trees."""
        table = self._read_table(X)
        return self._descent.mean_values(table, self.n_jobs)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return self._output(self.predict_proba(X), "predict_log_proba")

    @property
    def _class_count(self) -> int:
        return len(self.classes_)

    def _output(self, means: Floats, method: str) -> NDArray[Any]:
        if method == "predict_log_proba":
            with np.errstate(divide="ignore"):
                return np.log(means)
        return means if method == "predict_proba" else self.classes_[means.argmax(axis=1)]

    def _class_weight_of_table(self) -> Any:
        return self.class_weight

    def _learn_targets(
        self, y: ArrayLike, weights: Weights | None, n_rows: int
    ) -> tuple[NDArray[Any], Weights | None]:
        self.classes_, codes = encode_labels(y, n_rows)
        self.n_classes_ = len(self.classes_)
        factors = class_weights(self._class_weight_of_table(), self.classes_, codes, weights)
        if factors is None:
            return codes, weights
        with np.errstate(over="ignore"):
            return codes, read_weights(factors[codes] * (1 if weights is None else weights), n_rows)

    def _read_validation_targets(
        self, y: ArrayLike, n_rows: int, examples: Examples
    ) -> tuple[NDArray[Any], Weights]:
        labels, positions = encode_column(read_vector(y, n_rows, "y_val"), "y_val")
        code_of = {label: code for code, label in enumerate(self.classes_.tolist())}
        codes = np.array([code_of.get(label, -1) for label in labels.tolist()])[positions]
        if codes.max() < 0:
            raise ValueError(f"y_val has none of the classes of y, such as {quote(self.classes_)}.")
        factors = class_weights(
            self.class_weight, self.classes_, examples.targets, examples.sample_weights
        )
        return codes, np.ones(n_rows) if factors is None else np.append(factors, 1)[codes]


class RegressingTrees(TreeModel, Regressor):
    """Trees whose leaves hold a mean or median target."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "criterion": Choice("squared_error", "friedman_mse", "absolute_error", "poisson")
    }

    def predict(self, X: Any) -> Floats:
        """Return the value of each row's leaf, averaged over the trees."""
        table = self._read_table(X)
        return self._descent.mean_values(table, self.n_jobs)[:, 0]

    def _output(self, means: Floats, method: str) -> Floats:
        return means[:, 0]

    def _learn_targets(
        self, y: ArrayLike, weights: Weights | None, n_rows: int
    ) -> tuple[NDArray[Any], Weights | None]:
        targets = read_targets(y, n_rows)
        if self.criterion == "poisson":
            _require_counts(targets if weights is None else targets[weights > 0])
        return targets, weights

    def _read_validation_targets(
        self, y: ArrayLike, n_rows: int, examples: Examples
    ) -> tuple[NDArray[Any], Weights]:
        return read_finite_numbers(y, n_rows, "y_val"), np.ones(n_rows)


def _require_counts(targets: Floats) -> None:
    if (lowest := targets.min()) < 0:
        raise ValueError(f"criterion='poisson' takes no negative targets, but y has {lowest:g}.")
    if not targets.any():
        raise ValueError("criterion='poisson' needs a positive target, but all of y is 0.")


def is_count(value: object) -> bool:
    """Whether a parameter that may be a count or a share is a count."""
    return isinstance(value, int | np.integer)


def _as_count(value: float, n_rows: int) -> int:
    return int(value) if is_count(value) else math.ceil(value * n_rows)
