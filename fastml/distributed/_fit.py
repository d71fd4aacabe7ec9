"""Fit an estimator to a Dask collection, by whichever road its family has."""

from functools import partial
from typing import Any, TypeVar

from fastml._core.estimator import Estimator, fitting
from fastml._core.generative import Generative
from fastml._core.interop import is_ours
from fastml._core.parameters import Choice, Integer
from fastml.distributed._forests import fit_forest
from fastml.distributed._logistic import fit_logistic
from fastml.distributed._merged import fit_generative, fit_least_squares, fit_scaler
from fastml.distributed._partitions import open_partitions
from fastml.distributed._survey import Survey
from fastml.ensemble._bagged_trees import Forest
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.preprocessing._scalers import RunningScaler

_Model = TypeVar("_Model", bound=Estimator)

_FAMILIES = LinearRegression, Ridge, LogisticRegression, Generative, RunningScaler, Forest
_SAMPLE_ROWS = Integer(1) | Choice(None)


def fit(
    estimator: _Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    sample_rows: int | None = None,
) -> _Model:
    """Fit an estimator on the current `distributed.Client`, a few partitions at a time.

    All but forests give the model that their own `fit` would. A forest grows each tree on a random
    sample of the rows of all partitions, as large as a worker can hold.

    Parameters
    ----------
    estimator : estimator
        Least squares, ridge, logistic regression, discriminant analysis, naive Bayes,
        `StandardScaler`, `MinMaxScaler` or a random forest.
    X : Dask array or frame of shape (n_rows, n_columns)
        It may hold text, categories and dates.
    y, sample_weight : Dask array or series, optional
        Partitioned as X is. Rows are matched by position.
    sample_rows : int, optional
        For a forest, the rows in a sample. By default, the workers' memory decides.

    Returns
    -------
    estimator
        The same object, fitted. It holds nothing of the cluster.
    """
    name = type(estimator).__name__
    if not (is_ours(estimator) and isinstance(estimator, _FAMILIES)):
        raise TypeError(
            f"{name} cannot be fitted across partitions. fastml's least squares, Ridge, "
            "LogisticRegression, discriminant analysis, naive Bayes, StandardScaler, MinMaxScaler "
            "and random forests can. Fit it on a sample; distributed.predict takes any model."
        )
    _SAMPLE_ROWS.check("sample_rows", sample_rows)
    if sample_rows is not None and not isinstance(estimator, Forest):
        raise ValueError(f"sample_rows is for forests; {name} learns from every row.")
    if isinstance(estimator, RunningScaler):
        y = None
    elif y is None:
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    _fit_draft(estimator, X, y, sample_weight, sample_rows)
    return estimator


@fitting
def _fit_draft(model: Any, X: Any, y: Any, sample_weight: Any, sample_rows: int | None) -> None:
    _refuse_settings(model)
    raw = open_partitions(X, y, sample_weight)
    survey = raw.total(
        partial(
            Survey.of,
            categorical_features=getattr(model, "categorical_features", None),
            has_classes=model._estimator_type == "classifier",
        )
    )
    if not survey.weight:
        raise ValueError("sample_weight is zero in every row; at least one must be positive.")
    if isinstance(model, Forest):
        fit_forest(model, raw, survey, sample_rows)
    elif isinstance(model, LogisticRegression):
        fit_logistic(model, raw, survey)
    elif isinstance(model, Generative):
        fit_generative(model, raw, survey)
    elif isinstance(model, RunningScaler):
        fit_scaler(model, raw, survey)
    else:
        fit_least_squares(model, raw, survey, is_flat=y.ndim == 1)


def _refuse_settings(model: Estimator) -> None:
    """Refuse what cannot work, before any partition is read."""
    if isinstance(model, Generative):
        model._check_mergeable()
    elif isinstance(model, LogisticRegression):
        model._strengths()
    elif isinstance(model, Forest):
        model._check_bootstrap()
        for name in "oob_score", "warm_start":
            if getattr(model, name):
                raise ValueError(f"A forest that is fitted across partitions cannot use {name}.")
