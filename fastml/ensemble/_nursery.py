"""Grow an ensemble's trees, and walk them, together: without calling each one's methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._core.estimator import clone
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.weights import Weights, class_weights
from fastml.ensemble._copies import Lesson
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._growing import Training, growing_cost
from fastml.tree._structure import Tree


def is_plain_tree(model: Any) -> bool:
    """Say whether the grower alone fits this model. A subclass may do more."""
    kinds = (DecisionTreeClassifier, DecisionTreeRegressor)
    return type(model) in kinds and model._is_plain


def plain_trees(members: Sequence[Any]) -> list[Tree] | None:
    """Return the members' trees, if one descent can walk them all."""
    if not all(map(is_plain_tree, members)):
        return None
    trees, first = [member.tree_ for member in members], members[0]
    classes = vars(first).get("classes_")
    for member in members:
        own = vars(member).get("classes_")
        same_classes = own is classes or np.array_equal(own, classes)
        if not (
            same_classes and (member.schema_ is first.schema_ or member.schema_ == first.schema_)
        ):
            return None
    return trees


class Nursery:
    """A plain tree's parameters and a lesson, read once for any number of trees."""

    def __init__(self, template: Any, lesson: Lesson, *, ties_by_seed: bool) -> None:
        self._model = model = clone(template)
        model._check_params()
        self._params = model.get_params()
        self.table: Table = read_table(lesson.X, model.categorical_features)
        self.examples = model._learn_examples(
            self.table, lesson.y, lesson.weights, self.table.schema
        )
        self.settings = model._settings(self.examples, ties_by_seed=ties_by_seed)

    def cost(self, n_trees: int) -> float:
        return growing_cost(self.table, self.settings, n_trees)

    def train(self, job: Job) -> Training:
        examples = self.examples
        return Training(self.table, examples.targets, examples.n_classes, self.settings, job)

    def weigh_classes(self, weights: Weights) -> Weights:
        """Return the weights times the tree's class weights."""
        model, codes = self._model, self.examples.targets
        if not self.examples.n_classes:
            return weights
        factors = class_weights(model.class_weight, model.classes_, codes, weights)
        return weights if factors is None else weights * factors[codes]

    def adopt(self, tree: Tree, seed: int) -> Any:
        """Return a fitted member that holds the tree."""
        member = type(self._model)(**self._params | {"random_state": seed >> 32})
        member._adopt_tree(tree, self.settings, self._model, None)
        return member
