"""Cross-validation of one estimator."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import clone
from fastml._core.members import widen
from fastml._core.random import RandomState
from fastml._core.rows import Rows
from fastml._core.values import Array, Floats
from fastml.metrics._scorers import METHOD, check_scoring, read_scorers
from fastml.model_selection._draws import Bootstrap
from fastml.model_selection._folds import LeaveOneOut
from fastml.model_selection._paths import has_hook
from fastml.model_selection._splits import Splits
from fastml.model_selection._splitter import Split
from fastml.model_selection._trials import Contest

# The share of the rows that a bootstrap draws at least once, rounded as by Efron (1983).
_DRAWN_SHARE = 0.632


class BootstrapScore(NamedTuple):
    """The .632 estimate of a score, and its parts.

    Attributes
    ----------
    estimate : float
        0.632 times the mean of `out_of_bag`, plus 0.368 times `apparent`.
    out_of_bag : ndarray
        The score of each draw's model on the rows that it did not draw.
    apparent : float
        The score of a model of all the rows on those same rows.
    """

    estimate: float
    out_of_bag: Floats
    apparent: float


def cross_validate(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Fit a copy of the estimator on each split, and return its scores and times.

    Parameters
    ----------
    estimator : estimator
        One of fastml's, or any that follows scikit-learn's conventions.
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,), optional
    sample_weight : array-like of shape (n_rows,), optional
        Used both to fit and to score.
    groups : array-like of shape (n_rows,), optional
        Given to the splitter, and to an estimator that has folds of its own.
    scoring : str, scorer, list of str or dict of either, optional
        By default, the estimator's own `score`.
    cv : int, splitter or list of (train, test), optional
        By default 5 unshuffled folds, stratified for a classifier.
    n_jobs : int or None, default=None
        The most threads, which folds and the fits within them share. None means every usable
        core, but runs foreign estimators and users' callables one at a time.
    verbose : int, default=0
        If positive, write a line to standard error for each fit.
    params : dict, optional
        Further arguments of `fit`. Those with a value for each row are cut to the fold.
    pre_dispatch : int or str
        Has no effect: a fold is only copied when a thread is free for it.
    return_train_score, return_estimator, return_indices : bool, default=False
        Whether to add `train_*`, `estimator` and `indices` to the result.
    error_score : float or "raise", default=NaN
        The score of a split whose fit or scoring fails, which is reported in a warning. If all
        fail, the first error is raised.

    Returns
    -------
    dict of arrays, with a value for each split
        `fit_time`, `score_time`, and `test_score` or, for several scores, `test_<name>`.
    """
    rows = Rows.read(X, y, sample_weight, groups, params)
    splits = Splits.of(cv, estimator, rows)
    pairs = list(splits.pairs) if return_indices else []
    scorers = read_scorers(estimator, scoring)
    contest = Contest(
        [estimator],
        [{}],
        scorers,
        n_jobs,
        error_score,
        return_train_score,
        return_estimator,
        verbose,
    )
    results = contest.run(contest.encode(rows), splits._replace(pairs=iter(pairs or splits.pairs)))
    found: dict[str, Any] = {"fit_time": results.fit_time[0], "score_time": results.score_time[0]}
    found |= {f"test_{name}": scores[0] for name, scores in results.test.items()}
    found |= {f"train_{name}": scores[0] for name, scores in results.train.items()}
    if return_estimator:
        found["estimator"] = results.models[0]
    if return_indices:
        scored = [pair for pair in pairs if rows.weights is None or rows.weights[pair[1]].any()]
        found["indices"] = dict(zip(("train", "test"), zip(*scored, strict=True), strict=True))
    return found


def cross_val_score(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Floats:
    """Return one score for each split. See `cross_validate`.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y = [[1], [2], [3], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> cross_val_score(DecisionTreeClassifier(), X, y, cv=3)
    array([1., 1., 1.])
    """
    rows = Rows.read(X, y, sample_weight, groups, params)
    scorers = {"score": check_scoring(estimator, scoring)}
    contest = Contest([estimator], [{}], scorers, n_jobs, error_score, verbose=verbose)
    results = contest.run(contest.encode(rows), Splits.of(cv, estimator, rows))
    return np.asarray(results.test["score"][0])


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> Array:
    """Return each row's output from the model of the split that tests it.

    The splits must test every row exactly once. `method` is "predict", "predict_proba",
    "predict_log_proba" or "decision_function". A class that a model never saw has probability 0.
    For the rest, see `cross_validate`.
    """
    METHOD.check("method", method)
    rows = Rows.read(X, y, sample_weight, groups, params)
    splits = Splits.of(cv, estimator, rows)
    rows = rows.encoded_for([estimator], n_jobs)
    if type(splits.splitter) is LeaveOneOut and has_hook(estimator, "_predict_left_out"):
        with suppress(Exception):  # Leaves a refusal, or None for no shortcut, to the loop.
            model = rows.fit(clone(estimator))
            (output,) = model._predict_left_out(rows.X, y, rows.weights, None, method)
            return np.asarray(output)

    def predict(split: Split, estimator: Any) -> tuple[Array, Array, Any]:
        train, test = rows.fold(estimator, *split)
        model = train.fit(clone(estimator))
        return split[1], getattr(model, method)(test.X), getattr(model, "classes_", None)

    by_split = splits.map(predict, [estimator], rows, n_jobs=n_jobs, callers=[estimator])
    tests, outputs, classes = zip(*(only for (only,) in by_split), strict=True)
    tested = np.concatenate(tests)
    if len(tested) != rows.n_rows or not np.bincount(tested, minlength=rows.n_rows).all():
        raise ValueError(
            f"cross_val_predict only works for partitions, which test every row exactly once; "
            f"{type(splits.splitter).__name__} does not."
        )
    if method != "predict" and classes[0] is not None:
        every = np.unique(np.concatenate(classes))
        outputs = tuple(widen(*fold, every, method) for fold in zip(outputs, classes, strict=True))
    joined = np.concatenate(outputs)
    in_order = np.empty_like(joined)
    in_order[tested] = joined
    return in_order


def bootstrap_score(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    scoring: Any = None,
    n_splits: int = 100,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> BootstrapScore:
    """Return the .632 bootstrap estimate of a score. See `BootstrapScore` and `cross_validate`.

    It flatters a model that can memorise its rows, such as a full tree or one nearest neighbour.
    """
    rows = Rows.read(X, y, sample_weight, None, None)
    contest = Contest([estimator], [{}], {"score": check_scoring(estimator, scoring)}, n_jobs)
    draws = Splits.of(Bootstrap(n_splits, random_state=random_state), estimator, rows)
    rows, every = contest.encode(rows), np.arange(rows.n_rows)
    out_of_bag = contest.run(rows, draws).test["score"][0]
    apparent = contest.run(rows, Splits.of([(every, every)], estimator, rows)).test["score"].item()
    estimate = _DRAWN_SHARE * out_of_bag.mean() + (1 - _DRAWN_SHARE) * apparent
    return BootstrapScore(float(estimate), out_of_bag, apparent)
