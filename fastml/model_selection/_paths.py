"""Score many candidates, or every left-out row, from one fit.

An estimator opts in with private methods, so that nothing here knows any estimator by name:

`_path()`
    Before fitting: the parameter whose values one fit serves, and a function, such as `max`,
    that picks from the values the one to fit with; or None.
`_predict_path(X, values, method)`
    Once fitted so: for each of the ascending `values`, exactly what `method` would return had the
    model been fitted with it. If this raises, each candidate is fitted on its own.
`_predict_left_out(X, y, sample_weight, values, method)`
    Once fitted on these rows: for each of `values`, or once for None, each row's output from the
    model fitted without that row; or None where one fit cannot give that exactly.

Such an estimator's `score` is accuracy or R^2.
"""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastml._core.estimator import clone
from fastml._core.interop import count_rows, estimator_type, is_ours, take_rows
from fastml._core.values import Array, Floats
from fastml.metrics import (
    accuracy_score,
    error_rate,
    get_scorer,
    mean_absolute_error,
    mean_squared_error,
    root_mean_squared_error,
)
from fastml.metrics._inputs import read_truth
from fastml.metrics._scorers import Scorer, own_score


class Family(NamedTuple):
    """Candidates that one fit of `model` serves. `members[i]` has `values[i]`, on a path."""

    model: Any
    members: list[int]
    values: list[Any] | None = None


def configure(estimator: Any, settings: Mapping[str, Any]) -> Any:
    """Return an unfitted copy of the estimator with copies of these parameters."""
    return clone(estimator).set_params(**clone(dict(settings), safe=False))


def find_families(models: Sequence[Any], settings: Sequence[Mapping[str, Any]]) -> list[Family]:
    """Group the models whose `settings` differ only in the parameter of a path."""
    paths: dict[Hashable, dict[Any, int]] = {}
    for index, (model, params) in enumerate(zip(models, settings, strict=True)):
        path = model._path() if has_hook(model, "_path") else None
        if path is not None and isinstance(params.get(path[0]), Real) and _is_valid(model):
            others = frozenset((k, _identity(v)) for k, v in params.items() if k != path[0])
            paths.setdefault(others, {}).setdefault(params[path[0]], index)
    families = []
    for index_of in paths.values():
        if len(values := sorted(index_of)) > 1:
            members = [index_of[value] for value in values]
            name, pick = (model := models[members[0]])._path()
            families.append(Family(configure(model, {name: pick(values)}), members, values))
    served = {member for family in families for member in family.members}
    families += [Family(model, [i]) for i, model in enumerate(models) if i not in served]
    return sorted(families, key=lambda family: min(family.members))


def has_hook(model: Any, name: str) -> bool:
    """Say whether the model offers a shortcut. A user's subclass may have changed its answers."""
    return is_ours(model) and hasattr(model, name)


def as_output_scorers(scorers: Mapping[str, Any], model: Any) -> dict[str, Scorer] | None:
    """Return scorers that need only the output of a model with hooks, or None if some need more."""
    default = get_scorer("accuracy" if estimator_type(model) == "classifier" else "r2")
    resolved = {name: default if one is own_score else one for name, one in scorers.items()}
    return resolved if all(isinstance(one, Scorer) for one in resolved.values()) else None


def score_each_row(scorer: Scorer, model: Any, output: Array, y: Any) -> Floats:
    """Return what the scorer makes of each row on its own."""
    if scorer.methods == ("predict",) and not scorer.options:
        if scorer.metric in (accuracy_score, error_rate):
            truth = read_truth(y, None)
            is_right = truth.classes.take(truth.codes) == output
            return np.where(is_right == (scorer.metric is accuracy_score), float(scorer.sign), 0)
        if scorer.metric in (mean_squared_error, mean_absolute_error, root_mean_squared_error):
            sizes = np.abs(np.asarray(y, float).reshape(output.shape) - output)
            sizes = sizes**2 if scorer.metric is mean_squared_error else sizes
            return np.asarray(scorer.sign * sizes.reshape(len(sizes), -1).mean(1))
    rows = range(count_rows(y))
    return np.array([scorer.judge(model, output[[i]], take_rows(y, [i]), None) for i in rows])


def _identity(value: Any) -> Any:
    return (type(value), value) if isinstance(value, str | Real) else id(value)


def _is_valid(model: Any) -> bool:
    """Say whether `fit` would take the parameters. A candidate that it would refuse must fail."""
    try:
        model._check_params()
    except ValueError:
        return False
    return all(map(_is_valid, filter(is_ours, model._parts())))
