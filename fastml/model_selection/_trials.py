"""Fit and score candidates on splits: the one loop behind cross-validation, searches and curves."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from fastml._core.errors import FitFailedWarning, warn
from fastml._core.estimator import clone
from fastml._core.parameters import Choice, Instance
from fastml._core.rows import Rows
from fastml._core.values import Array, Floats
from fastml.metrics._scorers import Scorer, apply_scorers, metrics_of, need_only_outputs
from fastml.model_selection._folds import LeaveOneOut
from fastml.model_selection._paths import (
    Family,
    as_output_scorers,
    find_families,
    has_hook,
    score_each_row,
)
from fastml.model_selection._splits import Splits
from fastml.model_selection._splitter import Split

ERROR_SCORE = Instance(float, int) | Choice("raise")

_MOST_REPORTED = 5


class Trial(NamedTuple):
    """One candidate on one split."""

    test: Mapping[str, float] = {}
    train: Mapping[str, float] = {}
    fit_time: float = 0
    score_time: float = 0
    model: Any = None
    error: Exception | None = None


class Results(NamedTuple):
    """Scores by name, and times. Each is an array with a row a candidate and a column a split."""

    test: dict[str, Floats]
    train: dict[str, Floats]
    fit_time: Floats
    score_time: Floats
    errors: dict[int, Exception]  # the first of each candidate that has any
    models: list[list[Any]]


@dataclass
class Contest:
    """Unfitted candidates, and how to score them. `settings` describe each in reports."""

    models: Sequence[Any]
    settings: Sequence[Mapping[str, Any]]
    scorers: Mapping[str, Any]
    n_jobs: int | None = None
    error_score: float | str = np.nan
    scores_training: bool = False
    keeps_models: bool = False
    verbose: int = 0

    def encode(self, rows: Rows) -> Rows:
        """Encode the table once, unless a model or a scorer needs the caller's own."""
        if not need_only_outputs(self.scorers):
            return rows
        return rows.encoded_for(self.models, self.n_jobs)

    def run(self, rows: Rows, splits: Splits) -> Results:
        """Score each candidate on each split. A split that tests no weight is left out."""
        ERROR_SCORE.check("error_score", self.error_score)
        families = find_families(self.models, self.settings)
        if type(splits.splitter) is LeaveOneOut and (results := self._leave_out(families, rows)):
            return results

        def try_family(split: Split, family: Family) -> list[Trial]:
            train, test = rows.fold(family.model, *split)
            if test.weights is not None and not test.weights.any():
                return []
            trials = self._try_path(family, train, test) or [
                self._try(self.models[member], train, test) for member in family.members
            ]
            for member, trial in zip(family.members, trials, strict=True):
                if self.verbose:
                    sys.stderr.write(f"{self._name(member)}: {trial.error or trial.test}\n")
            return trials

        callers = [*self.models, *metrics_of(self.scorers)]
        by_split = splits.map(try_family, families, rows, n_jobs=self.n_jobs, callers=callers)
        flat = [[trial for trials in split for trial in trials] for split in by_split if split[0]]
        if not flat:
            raise ValueError("sample_weight is zero in all of the test rows of every split.")
        order = np.argsort([member for family in families for member in family.members])
        return self._gather([[trials[place] for trials in flat] for place in order])

    def _try(self, model: Any, train: Rows, test: Rows) -> Trial:
        start, fitted = perf_counter(), None
        try:
            model = train.fit(clone(model))
            fitted = perf_counter()
            scores = self._score(model, test)
            times = fitted - start, perf_counter() - fitted
            train_scores = self._score(model, train) if self.scores_training else {}
        except Exception as error:
            if self.error_score == "raise":
                raise
            error.__traceback__ = None  # Its frames hold the fold's copy of the table.
            end = perf_counter()
            return Trial({}, {}, (fitted or end) - start, end - (fitted or end), error=error)
        return Trial(scores, train_scores, *times, model if self.keeps_models else None)

    def _score(self, model: Any, rows: Rows) -> dict[str, float]:
        return apply_scorers(self.scorers, model, rows.X, rows.y, rows.weights)

    def _try_path(self, family: Family, train: Rows, test: Rows) -> list[Trial] | None:
        """Score a family from one fit. On any error, leave it to the loop to find who fails."""
        model, size = family.model, len(family.members)
        if family.values is None or not (scorers := as_output_scorers(self.scorers, model)):
            return None

        def score(rows: Rows) -> list[dict[str, float]]:
            def predict(method: str) -> Any:
                return model._predict_path(rows.X, family.values, method)

            return [
                {n: s.judge(model, outputs[n], rows.y, rows.weights) for n, s in scorers.items()}
                for outputs in _stages(scorers, model, predict)
            ]

        start = perf_counter()
        try:
            model = train.fit(clone(model))
            fitted = perf_counter()
            scores = score(test)
            times = (fitted - start) / size, (perf_counter() - fitted) / size
            train_scores = score(train) if self.scores_training else [{}] * size
        except Exception:
            return None
        return [Trial(*pair, *times) for pair in zip(scores, train_scores, strict=True)]

    def _leave_out(self, families: list[Family], rows: Rows) -> Results | None:
        """Score leave-one-out from one fit a family, if every family can."""
        if self.scores_training or self.keeps_models:
            return None
        shape = len(self.models), rows.n_rows
        scores, times = {name: np.empty(shape) for name in self.scorers}, np.zeros(shape)
        for family in families:
            start = perf_counter()
            if not (staged := self._score_left_out(family, rows)):
                return None
            for member, stage in zip(family.members, staged, strict=True):
                for name, values in stage.items():
                    scores[name][member] = values
            times[family.members] = (perf_counter() - start) / times[family.members].size
        tested = slice(None) if rows.weights is None else rows.weights > 0
        scores, times = (
            {name: values[:, tested] for name, values in scores.items()},
            times[:, tested],
        )
        return Results(scores, {}, times, np.zeros_like(times), {}, [])

    def _score_left_out(self, family: Family, rows: Rows) -> list[dict[str, Floats]] | None:
        model = family.model
        scorers = has_hook(model, "_predict_left_out") and as_output_scorers(self.scorers, model)
        if not scorers:
            return None

        def predict(method: str) -> Any:
            return model._predict_left_out(rows.X, rows.y, rows.weights, family.values, method)

        try:
            model = rows.fit(clone(model))
            return [
                {n: score_each_row(s, model, outputs[n], rows.y) for n, s in scorers.items()}
                for outputs in _stages(scorers, model, predict)
            ]
        except Exception:
            return None

    def _gather(self, trials: list[list[Trial]]) -> Results:
        every = [trial for row in trials for trial in row]
        if all(trial.error for trial in every):
            # Bad rows fail one split's scoring and the others' fits, which explain them better.
            error = min(every, key=lambda trial: trial.score_time > 0).error
            assert error is not None
            error.add_note(
                "Every split failed; error_score='raise' shows where. Row numbers are a fold's own."
            )
            raise error
        errors = {
            index: failures[0]
            for index, row in enumerate(trials)
            if (failures := [trial.error for trial in row if trial.error])
        }
        if errors:
            lines = [f"{self._name(i)}: {type(e).__name__}: {e}" for i, e in errors.items()]
            message = (
                f"{sum(bool(trial.error) for trial in every)} of {len(every)} fits failed, and "
                f"score {self.error_score}. error_score='raise' shows where.\n"
            )
            warn(message + "\n".join(lines[:_MOST_REPORTED]), FitFailedWarning)

        def table(values: Iterable[Any]) -> Floats:
            return np.fromiter(values, float).reshape(len(trials), -1)

        def tables(scores: list[Mapping[str, float]]) -> dict[str, Floats]:
            names = max(scores, key=len)
            return {n: table(found.get(n, self.error_score) for found in scores) for n in names}

        test, train = tables([t.test for t in every]), tables([t.train for t in every])
        times = table(t.fit_time for t in every), table(t.score_time for t in every)
        models = [[trial.model for trial in row] for row in trials]
        return Results(test, train, *times, errors, models)

    def _name(self, candidate: int) -> str:
        return repr(self.settings[candidate] or self.models[candidate])


def rank(means: Floats, failed: list[int]) -> Array:
    """Rank from 1 for the greatest. Equals share the better rank; failures and NaN come last."""
    keys = [
        (bool(np.isnan(mean)), index in failed, 0 if np.isnan(mean) else -mean)
        for index, mean in enumerate(means)
    ]
    first_place = {key: place for place, key in reversed(list(enumerate(sorted(keys), 1)))}
    return np.array([first_place[key] for key in keys], np.int32)


def _stages(
    scorers: Mapping[str, Scorer], model: Any, predict: Callable[[str], Any]
) -> Iterator[dict[str, Any]]:
    """Yield each scorer's input at each stage, asking once for each method; nothing for None."""
    method_of = {name: scorer.method_of(model) for name, scorer in scorers.items()}
    staged = {method: predict(method) for method in set(method_of.values())}
    if all(outputs is not None for outputs in staged.values()):
        for outputs in zip(*staged.values(), strict=True):
            output_of = dict(zip(staged, outputs, strict=True))
            yield {name: output_of[method] for name, method in method_of.items()}
