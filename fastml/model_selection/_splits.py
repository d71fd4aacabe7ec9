"""Running tasks over the splits of some rows."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from fastml._core.errors import warn
from fastml._core.interop import (
    estimator_type,
    fits_job,
    uses_groups,
)
from fastml._core.members import count_cells
from fastml._core.rows import Rows
from fastml._core.schema import unseen_reported
from fastml._core.threads import Job
from fastml._core.workers import selected_workers
from fastml.model_selection._folds import GivenSplits, check_cv
from fastml.model_selection._splitter import Split

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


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

        def run(split: Split, item: _Item) -> _Result:
            with unseen_reported():  # A rare level that one fold lacks is no cause to warn.
                return task(split, item)

        work = ((split, item) for split in self._counted() for item in items)
        n_tasks = self.n_splits * len(items)
        job = fits_job(n_jobs, callers, n_tasks, count_cells(rows.X), "Fitting folds")
        if workers := selected_workers(n_jobs):
            pairs = islice(work, n_tasks)
            results = workers.map(lambda pair: run(*pair), pairs, n_tasks, "Fitting folds")
        else:
            results = _map_on_threads(run, work, n_tasks, job)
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
