"""Scores along one parameter, and along the number of training rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.random import RandomState
from fastml._core.rows import Rows
from fastml._core.values import Array, Floats
from fastml.metrics import check_scoring
from fastml.model_selection._paths import configure
from fastml.model_selection._splits import Splits
from fastml.model_selection._splitter import Split, make_shuffler
from fastml.model_selection._trials import Contest


def validation_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    param_name: str,
    param_range: Iterable[Any],
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: float | str = np.nan,
    params: Mapping[str, Any] | None = None,
) -> tuple[Floats, Floats]:
    """Return the training and the test scores for each value of one parameter.

    Each has a row for each value in `param_range`, and a column for each split. For the rest, see
    `cross_validate`.
    """
    rows = Rows.read(X, y, sample_weight, groups, params)
    if not (settings := [{param_name: value} for value in param_range]):
        raise ValueError("param_range is empty.")
    models = [configure(estimator, setting) for setting in settings]
    scorers = {"score": check_scoring(estimator, scoring)}
    contest = Contest(
        models, settings, scorers, n_jobs, error_score, scores_training=True, verbose=verbose
    )
    results = contest.run(contest.encode(rows), Splits.of(cv, estimator, rows))
    return results.train["score"], results.test["score"]


def learning_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    train_sizes: ArrayLike = (0.1, 0.325, 0.55, 0.775, 1.0),
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: RandomState = None,
    error_score: float | str = np.nan,
    return_times: bool = False,
    params: Mapping[str, Any] | None = None,
) -> tuple[Array, ...]:
    """Return the sizes, and the training and test scores, of fits on more and more of each fold.

    The scores have a row for each size, and a column for each split.

    Parameters
    ----------
    train_sizes : array-like of ints or floats
        Counts of rows, or shares of the first split's training rows.
    exploit_incremental_learning : bool, default=False
        True is not supported: every size is a fresh fit.
    shuffle : bool, default=False
        Whether to take the training rows in a random order, seeded by `random_state`.
    return_times : bool, default=False
        Whether to return the times of fitting and of scoring too.
    estimator, X, y, sample_weight, groups, cv, scoring, n_jobs, verbose, error_score, params
        As in `cross_validate`.
    """
    if exploit_incremental_learning:
        raise ValueError("exploit_incremental_learning=True is not supported. Leave it out.")
    rows = Rows.read(X, y, sample_weight, groups, params)
    splits = Splits.of(cv, estimator, rows)
    first = next(splits.pairs)
    sizes = _count_sizes(train_sizes, len(first[0]))

    def growing_splits() -> Iterator[Split]:
        shuffler = make_shuffler(random_state) if shuffle else None
        for train, test in chain([first], splits.pairs):
            order = train if shuffler is None else train[shuffler.permutation(len(train))]
            yield from ((order[:size], test) for size in sizes)

    scorers = {"score": check_scoring(estimator, scoring)}
    contest = Contest(
        [estimator], [{}], scorers, n_jobs, error_score, scores_training=True, verbose=verbose
    )
    growing = Splits(None, splits.n_splits * len(sizes), growing_splits())
    results = contest.run(contest.encode(rows), growing)
    tables = [results.train["score"], results.test["score"]]
    tables += [results.fit_time, results.score_time] if return_times else []
    return sizes, *(table.reshape(-1, len(sizes)).T for table in tables)


def _count_sizes(train_sizes: ArrayLike, n_rows: int) -> Array:
    sizes = np.ravel(train_sizes)
    are_shares = sizes.dtype.kind == "f"
    if not (len(sizes) and sizes.min() > 0 and sizes.max() <= (1 if are_shares else n_rows)):
        raise ValueError(
            f"train_sizes must be shares in (0, 1], or counts from 1 to the {n_rows} training "
            f"rows; got {sizes.tolist()}."
        )
    return np.unique((sizes * n_rows).astype(int).clip(1) if are_shares else sizes)
