"""What the estimators that combine other estimators' predictions share."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np

from fastml._core.estimator import Estimator, Traits, has_params
from fastml._core.interop import (
    THREADED_CELLS,
    count_rows,
    fits_job,
    is_pairwise,
    runs_users_code,
    shared_input,
)
from fastml._core.output import is_sparse
from fastml._core.parameters import Satisfies
from fastml._core.schema import outline, require_cells
from fastml._core.table import Table
from fastml._core.targets import encode_labels, positions, read_targets
from fastml._core.values import Array, Plain, factorize, quote
from fastml._core.weights import Weights, read_weights

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Wrapper(Estimator):
    """An estimator whose members all get the same columns: encoded once, if all can take that."""

    _traits = Traits(missing=True, sparse=True)

    n_jobs: int | None = None
    classes_: Array
    _encodes: bool

    def _learn_input(
        self, X: Any, sample_weight: Any, members: Sequence[Any]
    ) -> tuple[Any, Weights | None]:
        """Return X as the members take it, and the weights. Without members, X stays as it is."""
        if members and not any(map(is_pairwise, members)):
            X = shared_input(members, X, self.n_jobs)
        self._encodes = isinstance(X, Table)
        schema = X.schema if self._encodes else outline(X)
        require_cells(n_rows := count_rows(X), schema.n_columns)
        weights = read_weights(sample_weight, n_rows)
        if self._encodes and weights is not None and not weights.all():
            X = X.with_levels_of(weights > 0)
        self._adopt_schema(X.schema if self._encodes else schema)
        return X, weights

    def _learn_targets(self, y: Any, X: Any) -> tuple[Any, Array]:
        """Learn any classes. Return y as the members take it, and as numbers or positions."""
        if self._estimator_type != "classifier":
            return (targets := read_targets(y, count_rows(X))), targets
        self.classes_, codes = encode_labels(y, count_rows(X))
        # Only its own dtype may mark fractions or intervals as classes.
        return y if getattr(y, "ndim", 0) == 1 else self._labels(codes), codes

    def _read_input(self, X: Any) -> Any:
        """Return new rows as the members take them."""
        self._check_fitted()
        return self.schema_.read(X, self.n_jobs) if self._encodes else X

    def _labels(self, places: Array) -> Array:
        """Return the classes at some positions."""
        return np.asarray(self.classes_.take(places))

    def _map(
        self, task: Callable[[_Item], _Result], items: Sequence[_Item], X: Any, *, alike: bool
    ) -> list[_Result]:
        """Return `task(item)` for each item, which stands for a call of a member on X.

        Our members use threads themselves, so they only run side by side if they are `alike`.
        """
        n_cells = count_cells(X)
        if self.n_jobs is None and (n_cells < THREADED_CELLS or not alike):
            return list(map(task, items))
        parts = self._parts()
        with fits_job(self.n_jobs, parts, len(items), n_cells, "Running members") as job:

            def run(item: _Item) -> _Result:
                result = task(item)
                job.advance()
                return result

            if not (alike or any(map(runs_users_code, parts))):
                return job.map(lambda every: list(map(run, every)), [items])[0]
            return job.map_alike(run, items)

    def _check_classes(self, members: Sequence[Any]) -> None:
        """Refuse loaded state in which a member knows a class that the wrapper does not."""
        known = [np.asarray(getattr(member, "classes_", [])) for member in members]
        if any(labels.ndim != 1 for labels in (self.classes_, *known)) or any(
            -1 in positions(labels, self.classes_) for labels in known
        ):
            raise self._damaged("see classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        parts = [part for part in self._parts() if hasattr(part, "__sklearn_tags__")]
        inputs = [part.__sklearn_tags__().input_tags for part in parts]
        for name, combine in ("allow_nan", all), ("sparse", all), ("pairwise", any):
            setattr(tags.input_tags, name, combine(getattr(each, name) for each in inputs))
        return tags


def member_rule(phrase: str, method: str = "predict") -> Satisfies:
    """Return the rule for an estimator that can be fitted and has a method."""
    return Satisfies(
        lambda value: has_params(value) and hasattr(value, "fit") and hasattr(value, method),
        f"{phrase} (an instance with fit and {method})",
    )


def count_cells(X: Any) -> int:
    """Return the number of values that any table stores."""
    if isinstance(X, Table):
        return X.n_cells
    return int(X.nnz if is_sparse(X) else prod(getattr(X, "shape", [count_rows(X)])))


def predict_positions(member: Any, X: Any, classes: Array) -> Array:
    """Return where each label that a member predicts stands in `classes`."""
    predicted = np.ravel(member.predict(X))
    are_positions = predicted.dtype.kind in "iu" and classes.tolist() == list(range(len(classes)))
    if are_positions and 0 <= predicted.min() <= predicted.max() < len(classes):
        return predicted.astype(np.intp, copy=False)
    labels, codes, *_ = factorize(Plain(predicted))
    return _places(labels, classes).take(codes)


def widen(output: Array, known: Array, classes: Array, method: str = "predict_proba") -> Array:
    """Give the output of a model of the `known` classes a column for each of `classes`."""
    if known.tolist() == classes.tolist():
        return output
    if output.shape[1:] != (len(known),):
        raise ValueError(
            f"A training fold has only {len(known)} of the {len(classes)} classes, so its "
            f"{method} cannot be matched with the others'. Use stratified folds."
        )
    wide = np.full(
        (len(output), len(classes)), 0 if method == "predict_proba" else np.finfo(float).min, float
    )
    wide[:, _places(known, classes)] = output
    return wide


def class_scores(member: Any, X: Any, classes: Array, method: str = "predict_proba") -> Array:
    """Return a member's probabilities or decision values, with the columns of `classes`."""
    known = np.asarray(getattr(member, "classes_", classes))
    return widen(np.asarray(getattr(member, method)(X), np.float64), known, classes, method)


def _places(labels: Array, classes: Array) -> Array:
    places = positions(labels, classes)
    if places.min() < 0:
        raise ValueError(
            f"A member predicts {quote(labels[places < 0])}, but the classes in y are "
            f"{quote(classes, 20)}."
        )
    return places
