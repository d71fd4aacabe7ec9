"""Show how each column would score as the split of a node."""

from dataclasses import replace
from math import isnan
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from fastml._core.threads import Job
from fastml.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._growing import Training, growing_cost


class SplitScore(NamedTuple):
    """One column's best split. Entropies are in bits.

    Attributes
    ----------
    score : float
        The gain or, under `criterion="gain_ratio"`, the gain over the intrinsic value.
    threshold : float or None
        As in `tree_.threshold`; None for an unordered category.
    intrinsic_value : float
        The entropy of the branches' shares of the weight. Fractional gaps count as a branch.
    child_impurity : float
        The branches' mean impurity, by weight; NaN if the column cannot be split.
    gain : float
        The drop in impurity. With fractional gaps it is that among the rows that have the column,
        times their share of the weight.
    """

    score: float
    threshold: float | None
    intrinsic_value: float
    child_impurity: float
    gain: float


def split_scores(
    X: Any,
    y: ArrayLike,
    criterion: str = "entropy",
    categorical_split: str = "multiway",
    missing: str = "fractional",
    *,
    sample_weight: ArrayLike | None = None,
    categorical_features: Any = None,
    n_jobs: int | None = None,
) -> dict[Any, SplitScore]:
    """Score each column as a tree would at a node that holds these rows.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    criterion : str, default="entropy"
        Any that `DecisionTreeClassifier` or `DecisionTreeRegressor` takes.
    categorical_split, missing, sample_weight, categorical_features, n_jobs
        As for `DecisionTreeClassifier`.

    Returns
    -------
    dict
        A `SplitScore` for each column, by its name or, if it has none, its position.

    Examples
    --------
    >>> from fastml.tree import split_scores
    >>> X, y = [["red", 1], ["red", 4], ["blue", 2], ["blue", 3]], [0, 0, 1, 1]
    >>> scores = split_scores(X, y)
    >>> round(scores[0].score, 3), round(scores[1].score, 3), scores[1].threshold
    (1.0, 0.311, 1.5)
    """
    is_regression = DecisionTreeRegressor._rules["criterion"].accepts(criterion)
    model = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(
        criterion=criterion,
        max_depth=1,
        categorical_split=categorical_split,
        missing=missing,
        categorical_features=categorical_features,
        n_jobs=n_jobs,
    )
    for name, rule in model._rules.items():
        rule.check(f"The {name!r} parameter of split_scores", getattr(model, name))
    examples = model._learn_examples(X, y, sample_weight)
    table = examples.table
    settings = replace(model._settings(examples, ties_by_seed=False), rates_columns=True)
    with Job(n_jobs, cost=growing_cost(table, settings), label="Scoring columns") as job:
        training = Training(table, examples.targets, examples.n_classes, settings, job)
        ratings = training.rate_columns(examples.weights).tolist()
    names = range(table.n_columns) if table.schema.names is None else table.schema.names
    return {name: _score(criterion, *row) for name, row in zip(names, ratings, strict=True)}


def _score(
    criterion: str, gain: float, threshold: float, information: float, impurity: float
) -> SplitScore:
    if isnan(gain):
        return SplitScore(0.0, None, 0.0, impurity, 0.0)
    score = gain / information if criterion == "gain_ratio" else gain
    return SplitScore(score, None if isnan(threshold) else threshold, information, impurity, gain)
