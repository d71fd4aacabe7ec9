"""What a stack's members say of rows that they were not fitted on."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.rows import Rows
from fastml._core.steps import splits_any_rows
from fastml._core.values import Array
from fastml.model_selection._folds import GroupKFold, check_cv
from fastml.model_selection._splits import Splits
from fastml.model_selection._splitter import Split


def out_of_fold(
    rows: Rows,
    members: Sequence[Any],
    answer: Callable[[Rows, Any], list[Array]],
    cv: Any,
    *,
    stratified: bool,
    n_jobs: int | None,
) -> tuple[Rows, list[Array]]:
    """Return the rows that some split tests, and each member's mean output for them.

    `answer(train, X)` fits every member on some rows, and returns their outputs for others.
    """
    if rows.weights is not None and not rows.weights.all() and splits_any_rows(cv):
        rows = rows.fold(members[0], *[np.flatnonzero(rows.weights)] * 2)[0]
    if rows.groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = GroupKFold(int(cv or 5))
    splits = Splits.of(check_cv(cv, rows.y, classifier=stratified), members[0], rows)

    def run(split: Split, _: None) -> tuple[Array, list[Array]]:
        train, test = rows.fold(members[0], *split)
        return split[1], answer(train, test.X)

    # One task fits all of the members, so a fold is copied once and the tasks are equally long.
    folds = [only for (only,) in splits.map(run, [None], rows, n_jobs=n_jobs, callers=members)]
    places = np.concatenate([test for test, _ in folds])
    times = np.bincount(places, minlength=rows.n_rows)
    tested = np.flatnonzero(times)
    outputs = [
        _means(np.concatenate(parts), places, times)
        for parts in zip(*(outputs for _, outputs in folds), strict=True)
    ]
    if len(tested) == rows.n_rows:
        return rows, outputs
    return rows.take(tested), [output[tested] for output in outputs]


def _means(values: Array, places: Array, times: Array) -> Array:
    """Return, for each place, the mean of the rows of `values` that belong there."""
    totals = np.array([np.bincount(places, column, len(times)) for column in values.T])
    return np.asarray((totals / np.maximum(times, 1)).T)
