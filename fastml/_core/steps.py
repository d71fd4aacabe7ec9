"""Fit and apply the transformers and samplers inside a pipeline, whoever made them."""

import sys
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.interop import (
    count_rows,
    fit_arguments,
    is_ours,
    take_rows,
    takes_argument,
    takes_tables,
    takes_weights,
)
from fastml._core.output import is_sparse
from fastml._core.reshape import columns_of, with_unseen_as_levels
from fastml._core.rows import Rows
from fastml._core.table import Table


def fit_transform_step(step: Any, rows: Rows, encoded: bool) -> Any:
    """Fit a transformer, and return its output: if `encoded`, perhaps as a table."""
    X, y, weights, groups, params = rows
    if _passes_tables(step):
        return step._fit_transform(X, y, weights, groups, encoded, **params)
    if not hasattr(step, "fit_transform"):
        return rows.fit(step).transform(X)
    if weights is None or takes_weights(step):
        return step.fit_transform(X, y, **fit_arguments(step, weights, groups), **params)

    def unweighted(rows: Rows) -> Any:
        return fit_transform_step(step, rows._replace(weights=None), False)

    if np.asarray(weights).all():
        return unweighted(rows)
    if is_ours(step):
        return rows.fit(step).transform(X)
    return fit_transform_present(step, rows, unweighted, lambda X: step.transform(X))


def fit_transform_present(
    step: Any, rows: Rows, fit_transform: Callable[[Rows], Any], transform: Callable[[Any], Any]
) -> Any:
    """Return `fit_transform` for the rows of positive weight, and `transform` for the others.

    A step's own `fit_transform` may keep each row's target out of that row's output.
    """
    _require_separable(step)
    own = fit_transform(rows.present())
    whole, kept = transform(rows.X), np.flatnonzero(np.asarray(rows.weights, np.float64))
    if _layout(own) != _layout(whole) or count_rows(own) != len(kept):
        raise _refusal(step, "its fit_transform and transform give outputs of different forms")
    order = np.arange(count_rows(whole))
    order[kept] = len(order) + np.arange(len(kept))
    merged = take_rows(_stack(whole, own), order)
    return merged.set_axis(whole.index) if hasattr(whole, "iloc") else merged


def resample_step(sampler: Any, rows: Rows, params: dict[str, Any]) -> Rows:
    """Return the rows that a sampler draws, given its own `params`."""
    weights = None
    if rows.weights is not None and takes_argument(sampler.fit_resample, "sample_weight"):
        X, y, weights = sampler.fit_resample(rows.X, rows.y, sample_weight=rows.weights, **params)
    else:
        X, y = sampler.fit_resample(rows.X, rows.y, **params)
    if hasattr(sampler, "sample_indices_"):
        drawn = rows.checked().follow(sampler.sample_indices_, X, y)
        return drawn if weights is None else drawn._replace(weights=weights)
    if rows.groups is not None or (rows.weights is not None and weights is None):
        raise TypeError(
            f"{type(sampler).__name__} does not say which rows it drew (sample_indices_), so "
            f"{'sample_weight' if rows.groups is None else 'groups'} cannot follow them."
        )
    return Rows(X, y, weights, None, rows.params)


def transform_step(step: Any, X: Any, encoded: bool, **params: Any) -> Any:
    """Return a fitted transformer's output: if `encoded`, perhaps as a table."""
    if _passes_tables(step) and not params:
        return step._transform(X, encoded)
    return step.transform(X, **params)


def is_transformer(step: Any) -> bool:
    """Say whether the step can be fitted and then transform."""
    return hasattr(step, "fit") and (hasattr(step, "transform") or hasattr(step, "fit_transform"))


def is_sampler(step: Any) -> bool:
    """Say whether the step draws new training rows, as imbalanced-learn's samplers do."""
    return hasattr(step, "fit_resample")


def splits_any_rows(cv: Any) -> bool:
    """Say whether folds are made for the rows at hand, and not given as positions."""
    return cv is None or isinstance(cv, Integral) or hasattr(cv, "n_splits")


def reads_tables(step: Any) -> bool:
    """Say whether the step before this one may hand it an encoded table."""
    return is_ours(step) and (getattr(step, "_reads_tables", False) or takes_tables(step))


def _passes_tables(step: Any) -> bool:
    return is_ours(step) and hasattr(step, "_fit_transform")


def _require_separable(step: Any) -> None:
    """Refuse a step that cannot learn from some rows and then transform the others."""
    last = step.steps[-1][1] if hasattr(step, "steps") else step
    if hasattr(last, "fit") and not hasattr(last, "transform"):
        raise _refusal(last, "it has no transform to apply to them")
    cv = getattr(step, "cv", None)
    if hasattr(cv, "test_fold") or (np.iterable(cv) and not isinstance(cv, str)):
        raise _refusal(step, "its cv gives rows by position, and the positions would shift")


def _refusal(step: Any, reason: str) -> ValueError:
    return ValueError(
        f"{type(step).__name__} cannot leave out the rows of weight 0, because {reason}. "
        "Drop those rows first."
    )


def _layout(output: Any) -> tuple[Any, ...]:
    if isinstance(output, Table):
        return output.is_sparse, output.n_columns
    return is_sparse(output) or type(output), getattr(output, "shape", ())[1:]


def _stack(top: Any, bottom: Any) -> Any:
    """Join the rows of two outputs of one layout. Of tables, `top` has all of the categories."""
    if isinstance(top, Table):
        top = with_unseen_as_levels(top)
        bottom = top.schema.read(with_unseen_as_levels(bottom))
        if top.is_sparse:
            data = _stack(top.data, bottom.data)
        else:
            data = list(map(_stack, columns_of(top), columns_of(bottom)))
        return Table(top.schema, data, top.n_rows + bottom.n_rows)
    if is_sparse(top):
        return sys.modules["scipy.sparse"].vstack([top, bottom], format="csr")
    if isinstance(top, list | tuple):
        return [*top, *bottom]
    if hasattr(top, "iloc"):
        return sys.modules["pandas"].concat([top, bottom])
    if hasattr(top, "column_names"):
        return sys.modules["pyarrow"].concat_tables([top, bottom])
    if type(top).__module__.startswith("polars."):
        return sys.modules["polars"].concat([top, bottom])
    return np.concatenate([top, bottom])
