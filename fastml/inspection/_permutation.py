"""How much a fitted model's score rests on each column."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import Named
from fastml._core.editing import Editor
from fastml._core.frames import open_source
from fastml._core.interop import count_rows, fits_job
from fastml._core.parameters import RANDOM_STATE, Integer, Real
from fastml._core.random import RandomState, draw_seeds
from fastml._core.rows import Rows
from fastml._core.values import Array
from fastml._core.weights import Weights
from fastml.inspection._input import encoded_once
from fastml.metrics._scorers import apply_scorers, metrics_of, need_only_outputs, read_scorers

_MAX_SAMPLES = Integer(1) | Real(0, 1, closed="right")


def permutation_importance(
    estimator: Any,
    X: Any,
    y: ArrayLike | None,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    sample_weight: ArrayLike | None = None,
    max_samples: float = 1.0,
) -> Named:
    """Return how much a fitted model's score falls when each column is shuffled.

    Parameters
    ----------
    estimator : fitted estimator
    X : array or data frame of shape (n_rows, n_columns)
        Best, rows that the model was not fitted on. A text column is shuffled as one.
    y : array-like of shape (n_rows,)
    scoring : str, scorer, list of str or dict of either, optional
    n_repeats : int, default=5
        The shuffles of each column.
    n_jobs : int or None, default=None
    random_state : int, RandomState, Generator or None, default=None
    sample_weight : array-like of shape (n_rows,), optional
    max_samples : int or float, default=1.0
        Use only a random count, or share, of the rows.

    Returns
    -------
    dict, whose items are also attributes
        `importances` of shape (n_columns, n_repeats), `importances_mean`, `importances_std`, and a
        frame's `feature_names` or else None. With several scores, one such dict for each, by name.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y = [[0, 5], [1, 5]] * 50, [0, 1] * 50
    >>> model = DecisionTreeClassifier().fit(X, y)
    >>> permutation_importance(model, X, y, random_state=0).importances_mean.round(1)
    array([0.5, 0. ])
    """
    Integer(1).check("n_repeats", n_repeats)
    _MAX_SAMPLES.check("max_samples", max_samples)
    RANDOM_STATE.check("random_state", random_state)
    scorers, source = read_scorers(estimator, scoring), open_source(X)
    rows, seed = Rows.read(X, y, sample_weight, None, None), draw_seeds(random_state, 1)[0]
    if need_only_outputs(scorers):
        rows = rows._replace(X=encoded_once(estimator, X, source))
    kept = _sample(source.n_rows, rows.weights, max_samples, seed)
    X, y, weights, *_ = rows if kept is None else rows.take(kept)
    n_rows, n_columns = count_rows(X), source.n_columns
    baseline = apply_scorers(scorers, estimator, X, y, weights)
    callers = [estimator, *metrics_of(scorers)]

    with fits_job(n_jobs, callers, n_columns * n_repeats, n_rows * n_columns, "Shuffling") as job:

        def score_shuffled(column: int) -> list[dict[str, float]]:
            editor, generator, scores = Editor(X), np.random.default_rng([seed, column + 1]), []
            for _ in range(n_repeats):
                job.raise_if_stopped()
                editor.copy_rows(column, generator.permutation(n_rows))
                scores.append(apply_scorers(scorers, estimator, editor.X, y, weights))
                job.advance()
            return scores

        shuffled = job.map(score_shuffled, range(n_columns))
    results = Named()
    for name, score in baseline.items():
        drops = score - np.array([[scores[name] for scores in column] for column in shuffled])
        results[name] = Named(
            importances_mean=drops.mean(1),
            importances_std=drops.std(1),
            importances=drops,
            feature_names=source.labels,
        )
    return Named(results["score"]) if list(results) == ["score"] else results


def _sample(n_rows: int, weights: Weights | None, size: float, seed: np.uint64) -> Array | None:
    """Choose among the rows that have weight. None stands for every row."""
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    count = int(size) if isinstance(size, int | np.integer) else max(1, int(size * len(rows)))
    if count > len(rows):
        raise ValueError(f"max_samples={size} is more than the {len(rows):,} rows.")
    if count < len(rows):
        return np.random.default_rng(seed).choice(rows, count, replace=False)
    return None if count == n_rows else rows
