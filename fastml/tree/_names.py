"""The checks and the names that the exports share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastml._core.errors import InvalidParameterError
from fastml._core.parameters import Rule
from fastml.tree._base import ClassifyingTrees
from fastml.tree._single import DecisionTree


def check_export(function: str, rules: Mapping[str, Rule], arguments: Mapping[str, Any]) -> None:
    """Check an export's arguments, of which `decision_tree` must be one fitted tree."""
    if not isinstance(model := arguments["decision_tree"], DecisionTree):
        kind = type(model)
        raise InvalidParameterError(
            f"{function} takes one of fastml's decision trees; got a {kind.__name__} from "
            f"{kind.__module__.partition('.')[0]}. A forest's trees are in its estimators_."
        )
    model._check_fitted()
    for name, rule in rules.items():
        rule.check(f"The {name!r} parameter of {function}", arguments[name])


def column_namer(
    model: DecisionTree, given: Any, escape: Callable[[str], str], unnamed: str
) -> Callable[[int], str]:
    """Return what names a column: as `given`, as in training, or by the template `unnamed`."""
    names = model.schema_.names if given is None else given
    if names is None:
        return unnamed.format
    texts = _read_names(names, "feature_names", model.n_features_in_, "columns")
    return lambda column: escape(texts[column])


def name_classes(model: DecisionTree, given: Any) -> list[str]:
    """Return the name of each class, as `given` or as in training. A regressor has none."""
    if not isinstance(model, ClassifyingTrees):
        return []
    names = model.classes_ if given is None else given
    return _read_names(names, "class_names", model.n_classes_, "classes")


def _read_names(names: Any, parameter: str, count: int, things: str) -> list[str]:
    if isinstance(names, str) or not np.iterable(names):
        raise InvalidParameterError(f"{parameter} must be a list of names; got {names!r}.")
    texts = [str(name) for name in names]
    if len(texts) != count:
        raise ValueError(f"{parameter} has {len(texts)} names, but the tree has {count} {things}.")
    return texts
