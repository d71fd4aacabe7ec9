"""Several estimators side by side, on the same folds."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.interop import estimator_type
from fastml._core.random import RandomState
from fastml._core.rows import Rows
from fastml.dummy import DummyClassifier, DummyRegressor
from fastml.metrics._scorers import read_scorers
from fastml.model_selection._folds import GroupKFold, check_cv
from fastml.model_selection._splits import Splits
from fastml.model_selection._trials import Contest, Results, rank

BASELINE = "baseline"


class Comparison(dict[str, Any]):
    """The columns of a table with a row for each model, best first. It prints as text and HTML.

    The columns are `model`; `mean_<score>` and `std_<score>`, over the splits, for each score; and
    the mean `fit_time` and `score_time` in seconds. `pandas.DataFrame(comparison)` makes a frame.

    Attributes
    ----------
    scores : dict
        For each score, each model's value on each split, to compare models split by split.
    """

    def __init__(self, names: list[str], results: Results) -> None:
        first = next(iter(results.test.values()))
        order = rank(first.mean(1), list(results.errors)).argsort(kind="stable")
        self["model"] = [names[place] for place in order]
        self.scores = {}
        for score, unordered in results.test.items():
            values = unordered[order]
            self[f"mean_{score}"], self[f"std_{score}"] = values.mean(1), values.std(1)
            self.scores[score] = dict(zip(self["model"], values, strict=True))
        self["fit_time"] = results.fit_time[order].mean(1)
        self["score_time"] = results.score_time[order].mean(1)

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        )

    def _repr_html_(self) -> str:
        def line(row: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

        head, *body = self._cells()
        return f"<table>{line(head, 'th')}{''.join(line(row, 'td') for row in body)}</table>"

    def _cells(self) -> list[list[str]]:
        rows = zip(*self.values(), strict=True)
        return [list(self), *([str(name), *(f"{v:#.4g}" for v in rest)] for name, *rest in rows)]


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = 5,
    scoring: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate several estimators on the same folds, beside a constant baseline.

    Parameters
    ----------
    estimators : dict
        Classifiers, or regressors, by name. One called "baseline" replaces the default, which
        predicts the classes' shares or the mean.
    cv : int, splitter or list of (train, test), default=5
        A number of folds is shuffled, and stratified for classifiers; given `groups`, it keeps
        each group whole instead.
    random_state : int, RandomState, Generator or None, default=0
        Seeds that shuffle.
    X, y, scoring, sample_weight, groups, n_jobs
        As in `cross_validate`. The first score orders the table.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> table = compare({"tree": DecisionTreeClassifier()}, [[0], [1]] * 10, ["no", "yes"] * 10)
    >>> table["model"], table["mean_score"]
    (['tree', 'baseline'], array([1. , 0.5]))
    """
    if not isinstance(estimators, Mapping):
        raise TypeError(f"estimators must be a dict by name; got a {type(estimators).__name__}.")
    kinds = {name: estimator_type(estimator) for name, estimator in estimators.items()}
    if set(kinds.values()) not in ({"classifier"}, {"regressor"}):
        raise ValueError(f"estimators must be all classifiers or all regressors; got {kinds}.")
    classifies = "classifier" in kinds.values()
    baseline = estimators.get(BASELINE, DummyClassifier() if classifies else DummyRegressor())
    entrants = {**estimators, BASELINE: baseline}
    if isinstance(cv, int | np.integer):
        shuffled: dict[str, Any] = {"shuffle": True, "random_state": random_state}
        if groups is None:
            cv = check_cv(cv, y, classifier=classifies, **shuffled)
        else:
            cv = GroupKFold(int(cv), **shuffled)
    rows = Rows.read(X, y, sample_weight, groups, None)
    settings = [{"model": name} for name in entrants]
    contest = Contest(list(entrants.values()), settings, read_scorers(baseline, scoring), n_jobs)
    results = contest.run(contest.encode(rows), Splits.of(cv, baseline, rows))
    if BASELINE not in estimators and results.errors.keys() >= set(range(len(estimators))):
        raise results.errors[0]
    return Comparison(list(entrants), results)
