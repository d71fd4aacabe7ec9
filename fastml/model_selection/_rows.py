"""The rows that models are fitted and scored on, and running tasks over their splits."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple, Self, TypeVar

from fastml._core.errors import warn
from fastml._core.estimator import clone
from fastml._core.interop import (
    count_rows,
    estimator_type,
    fit_weighted,
    fits_job,
    is_pairwise,
    shared_input,
    take_params,
    take_rows,
    uses_groups,
)
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.weights import Weights, read_weights
from fastml._core.workers import selected_workers
from fastml.model_selection._folds import GivenSplits, check_cv
from fastml.model_selection._splitter import Split

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Rows:
    """A table, and all that goes with its rows. `params` are further arguments of `fit`."""

    X: Any
    y: Any
    weights: Weights | None
    groups: Any
    params: dict[str, Any]

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, params: Mapping[str, Any] | None
    ) -> Self:
        """Check that the lengths agree. Weights and groups may come among the `params`."""
        params = dict(params or {})
        sample_weight = params.pop("sample_weight", sample_weight)
        groups = params.pop("groups", groups)
        n_rows = count_rows(X)
        for name, values in ("y", y), ("groups", groups):
            if values is not None and (length := count_rows(values)) != n_rows:
                raise ValueError(
                    f"Found inconsistent numbers of samples: {name} has {length:,} values for "
                    f"{n_rows:,} rows."
                )
        return cls(X, y, read_weights(sample_weight, n_rows), groups, params)

    @property
    def n_rows(self) -> int:
        return count_rows(self.X)

    @property
    def n_cells(self) -> int:
        if isinstance(self.X, Table):
            return self.X.n_rows * self.X.n_columns
        return int(math.prod(getattr(self.X, "shape", [self.n_rows])))

    def encoded_for(self, models: Sequence[Any], n_jobs: int | None) -> "Rows":
        """Encode the table once, if all of the models can share it."""
        if any(map(is_pairwise, models)):
            return self
        return replace(self, X=shared_input(models, self.X, n_jobs))

    def take(self, rows: Any) -> "Rows":
        parts = (take_rows(part, rows) for part in (self.X, self.y, self.weights, self.groups))
        X, y, weights, groups = parts
        return Rows(X, y, weights, groups, take_params(self.params, self.n_rows, rows))

    def fold(self, model: Any, train: Any, test: Any) -> tuple["Rows", "Rows"]:
        """Return both sides of a split. A table of pairs keeps only the training rows' columns."""
        sides = self.take(train), self.take(test)
        if not is_pairwise(model):
            return sides
        if self.n_cells != self.n_rows**2:
            raise ValueError("With a precomputed kernel or metric, X must be a square matrix.")
        first, second = (replace(side, X=take_rows(side.X.T, train).T) for side in sides)
        return first, second

    def fit(self, model: Any) -> Any:
        """Return a fitted copy of the model."""
        return fit_weighted(clone(model), self.X, self.y, self.weights, self.groups, **self.params)


class Splits(NamedTuple):
    """Splits that are made only as they are needed, since together they may be huge."""

    splitter: Any
    n_splits: int
    pairs: Iterator[Split]

    @classmethod
    def of(cls, cv: Any, model: Any, rows: Rows) -> "Splits":
        """Split the rows as a `cv=` argument says."""
        if isinstance(model, type):
            raise TypeError(f"The estimator must be an instance, such as {model.__name__}().")
        splitter = check_cv(cv, rows.y, classifier=estimator_type(model) == "classifier")
        groups = None if _ignores_groups(splitter) else rows.groups
        if groups is not rows.groups and not uses_groups(model):
            warn(
                f"groups is ignored by {type(splitter).__name__}, so a group's rows may be both "
                "trained on and tested. Pass cv=GroupKFold() to keep each group whole."
            )
        arguments = rows.X, rows.y, groups
        if not hasattr(splitter, "get_n_splits"):
            splitter = check_cv(splitter.split(*arguments))
        if not (count := splitter.get_n_splits(*arguments)):
            raise ValueError("cv has no splits. If it is a generator, it may have been used up.")
        pairs = iter(splitter.split(*arguments))
        # The first is made here, so that the splitter's errors and warnings reach the caller.
        return cls(splitter, count, chain([next(pairs)], pairs))

    def map(
        self,
        task: Callable[[Split, _Item], _Result],
        items: Sequence[_Item],
        rows: Rows,
        *,
        n_jobs: int | None,
        callers: Iterable[Any],
    ) -> list[list[_Result]]:
        """Return `task(split, item)` by split and then by item, all under one budget and one bar.

        `callers` are the estimators and metrics that the tasks run.
        """
        work = ((split, item) for split in self._counted() for item in items)
        n_tasks = self.n_splits * len(items)
        job = fits_job(n_jobs, callers, n_tasks, rows.n_cells, "Fitting folds")
        if workers := selected_workers(n_jobs):
            pairs = islice(work, n_tasks)
            results = workers.map(lambda pair: task(*pair), pairs, n_tasks, "Fitting folds")
        else:
            results = _map_on_threads(task, work, n_tasks, job)
        next(work, None)  # Completes the count.
        return [results[start : start + len(items)] for start in range(0, n_tasks, len(items))]

    def _counted(self) -> Iterator[Split]:
        n_made = 0
        for n_made, split in enumerate(self.pairs, 1):
            if n_made > self.n_splits:
                break
            yield split
        if n_made != self.n_splits:
            raise ValueError(f"cv.split does not make the {self.n_splits} splits of get_n_splits.")


def _map_on_threads(
    task: Callable[[Split, _Item], _Result],
    work: Iterator[tuple[Split, _Item]],
    n_tasks: int,
    job: Job,
) -> list[_Result]:
    numbered, lock = enumerate(work), threading.Lock()
    results: list[Any] = [None] * n_tasks

    def run_next(_: int) -> None:
        with lock:
            place, (split, item) = next(numbered)
        results[place] = task(split, item)
        job.advance()

    with job:
        job.map_alike(run_next, range(n_tasks))
    return results


def _ignores_groups(splitter: Any) -> bool:
    """Say whether this is one of our splitters or scikit-learn's, and takes no notice of groups."""
    kind = type(splitter)
    is_known = kind.__module__.startswith(("fastml.", "sklearn.")) and kind is not GivenSplits
    return is_known and "Group" not in kind.__name__
