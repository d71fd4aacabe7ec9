"""What the estimators that combine other estimators' predictions share."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import Estimator, Traits, fitting, has_params
from fastml._core.interop import (
    THREADED_CELLS,
    count_rows,
    fits_job,
    runs_users_code,
    shared_input,
)
from fastml._core.output import is_sparse
from fastml._core.parameters import Satisfies
from fastml._core.rows import Rows
from fastml._core.schema import outline, require_cells
from fastml._core.table import Table
from fastml._core.targets import encode_labels, positions, read_targets
from fastml._core.values import Array, Plain, factorize, quote

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Wrapper(Estimator):
    """An estimator whose members all get the same columns: encoded once, if all can take that."""

    _traits = Traits(missing=True, sparse=True)

    n_jobs: int | None = None
    classes_: Array
    _encodes: bool

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : whatever table the members take
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent. The members get the weights, or rows drawn by them.
        groups : array-like of shape (n_rows,), optional
            Given to whatever splits rows by them.
        **fit_params
            Further arguments of the members' `fit`, cut to their rows if they have a value a row.
            Where members have names, `name__key` goes to one, and `key` to each that takes it.
        """
        self._fit(Rows(X, y, sample_weight, groups, fit_params))
        return self

    def _fit(self, rows: Rows) -> None:
        """Set the fitted attributes from the caller's rows, which are not yet checked."""
        raise NotImplementedError

    def _learn_input(self, rows: Rows, members: Sequence[Any]) -> Rows:
        """Return checked rows, with X as the members take it. Without members, X stays as it is."""
        X = shared_input(members, rows.X, self.n_jobs) if members else rows.X
        self._encodes = isinstance(X, Table)
        schema = X.schema if self._encodes else outline(X)
        require_cells(count_rows(X), schema.n_columns)
        rows = rows._replace(X=X).checked()
        if self._encodes and rows.weights is not None and not rows.weights.all():
            rows = rows._replace(X=X.with_levels_of(rows.weights > 0))
        self._adopt_schema(rows.X.schema if self._encodes else schema)
        return rows

    def _learn_targets(self, rows: Rows) -> tuple[Rows, Array]:
        """Learn any classes. Return the rows with y as members take it, and y as numbers."""
        if self._estimator_type != "classifier":
            targets = read_targets(rows.y, rows.n_rows)
            return rows._replace(y=targets), targets
        self.classes_, codes = encode_labels(rows.y, rows.n_rows)
        # Only its own dtype may mark fractions or intervals as classes.
        is_vector = getattr(rows.y, "ndim", 0) == 1
        return rows if is_vector else rows._replace(y=self._labels(codes)), codes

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
            f"{method} cannot be matched with the others'. Use stratified folds, and merge or "
            "drop any class of one row."
        )
    wide = np.full(
        (len(output), len(classes)), 0 if method == "predict_proba" else np.finfo(float).min, float
    )
    wide[:, _places(known, classes)] = output
    return wide


def class_scores(member: Any, X: Any, classes: Array, method: str = "predict_proba") -> Array:
    """Return a member's probabilities or decision values, with the columns of `classes`."""
    known = np.asarray(getattr(member, "classes_", classes))
    scores = np.asarray(getattr(member, method)(X), np.float64)
    if scores.ndim == 1 and len(known) == 2 < len(classes):  # one margin speaks for both classes
        scores = np.column_stack([-scores, scores])
    return widen(scores, known, classes, method)


def _places(labels: Array, classes: Array) -> Array:
    places = positions(labels, classes)
    if places.min() < 0:
        raise ValueError(
            f"A member predicts {quote(labels[places < 0])}, but the classes in y are "
            f"{quote(classes, 20)}."
        )
    return places
